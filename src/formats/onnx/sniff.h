/* Telling which ONNX message a file holds, from the tags of its first fields. */
#ifndef TSLT_FORMATS_ONNX_SNIFF_H
#define TSLT_FORMATS_ONNX_SNIFF_H

#include "file/format.h"
#include "graph/walk.h"

tslt_match tslt_onnx_probe_model(const tslt_source *source);
tslt_match tslt_onnx_probe_value(const tslt_source *source);

/* Which message a .pb file holds. An optional that has a value reads as a sequence of one, since
 * their bytes are the same. */
tslt_onnx_part tslt_onnx_sniff_value(const tslt_source *source);

#endif
