/* Turning one format's graph into another's: SameDiff and DL4J into ONNX.
 *
 * samediff/ and dl4j/ each walk their own kind of graph. ir/ builds and writes the ONNX graph, and
 * layers/ has the convolutions, pools and recurrences that both need. */
#ifndef TSLT_TRANSLATE_TRANSLATE_H
#define TSLT_TRANSLATE_TRANSLATE_H

#include "file/format.h"

/* `*out` is NULL if no translation leads from the file's format to `target`. */
tslt_status tslt_translate(const tslt_file *file, const tslt_format *target,
                           const tslt_options *options, tslt_file **out, tslt_error *error);

#endif
