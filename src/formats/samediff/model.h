/* An open SameDiff file. */
#ifndef TSLT_FORMATS_SAMEDIFF_MODEL_H
#define TSLT_FORMATS_SAMEDIFF_MODEL_H

#include "file/format.h"
#include "tenslate/samediff.h"

extern const tslt_format tslt_format_samediff;

/* The verified root. It lies in the file's mapping, between the weights: to keep those from
 * becoming resident, touch a tslt_resident with each variable and node, and copy the names you
 * keep.
 */
const tslt_samediff_graph *tslt_samediff_file_graph(const tslt_file *file);

/* The tensor, perhaps a broken one, of any array of the file. NULL for NULL. */
const tslt_tensor *tslt_samediff_file_tensor(const tslt_file *file,
                                             const tslt_samediff_array *array);

/* TSLT_DTYPE_UNKNOWN for a DType that ND4J does not use. */
tslt_dtype tslt_samediff_dtype(int64_t code);

#endif
