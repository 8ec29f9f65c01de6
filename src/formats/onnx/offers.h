/* Which tensors of a model take the type of --dtype and the layout of --layout. */
#ifndef TSLT_FORMATS_ONNX_OFFERS_H
#define TSLT_FORMATS_ONNX_OFFERS_H

#include "formats/onnx/reader.h"

/* `offers` has an entry, which may be NULL, for each tensor of the file. Each becomes as much of
 * the offer as lets the model still run and gain by it, or NULL for none of it. */
tslt_status tslt_onnx_weigh_offers(tslt_arena *arena, const tslt_file *file,
                                   const tslt_options *options, const tslt_tensor **offers,
                                   tslt_error *error);

#endif
