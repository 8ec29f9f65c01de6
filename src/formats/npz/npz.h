/* NumPy's archive: a zip of .npy members. */
#ifndef TSLT_FORMATS_NPZ_H
#define TSLT_FORMATS_NPZ_H

#include "file/format.h"

/* Lists each .npy member as a dense tensor. */
tslt_status tslt_npz_open_arrays(tslt_file *file, tslt_error *error);

/* Writes resolved, dense tensors as members called after them. */
tslt_status tslt_npz_write_arrays(const tslt_tensor *const *tensors, size_t count,
                                  tslt_output *output, tslt_error *error);

/* If the listed members are a sparse array of SciPy or pydata/sparse, lists that in their place. */
tslt_status tslt_npz_join_sparse(tslt_file *file, tslt_error *error);

/* Writes a resolved COO, CSR or CSC tensor as SciPy does. */
tslt_status tslt_npz_write_sparse(const tslt_tensor *tensor, tslt_output *output,
                                  tslt_error *error);

#endif
