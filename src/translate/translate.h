/* Turning one format's graph into another's: so far, SameDiff into ONNX.
 *
 * source.c reads the SameDiff graph, regions.c finds its branches and loops, and outputs.c picks
 * its results. translate.c then visits the nodes in order, and control.c or a rule in rules/ adds
 * the ONNX nodes for each to the graph that ir/ builds and writes. */
#ifndef TSLT_TRANSLATE_TRANSLATE_H
#define TSLT_TRANSLATE_TRANSLATE_H

#include "file/format.h"

/* `*out` is NULL if no translation leads from the file's format to `target`. */
tslt_status tslt_translate(const tslt_file *file, const tslt_format *target,
                           const tslt_options *options, tslt_file **out, tslt_error *error);

#endif
