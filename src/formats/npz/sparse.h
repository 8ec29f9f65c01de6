/* The members in which SciPy and pydata/sparse keep one sparse array. */
#ifndef TSLT_FORMATS_NPZ_SPARSE_H
#define TSLT_FORMATS_NPZ_SPARSE_H

#include "formats/npz/npz.h"
#include "tensor/sparse/kernels.h"

typedef enum tslt_npz_scheme {
    TSLT_NPZ_COO,
    TSLT_NPZ_CSR,
    TSLT_NPZ_CSC,
    TSLT_NPZ_BSR,
    TSLT_NPZ_DIA,
    TSLT_NPZ_GCXS,
    TSLT_NPZ_SCHEME_COUNT
} tslt_npz_scheme;

typedef enum tslt_npz_part {
    TSLT_NPZ_DATA,
    TSLT_NPZ_COORDS,
    TSLT_NPZ_ROW,
    TSLT_NPZ_COL,
    TSLT_NPZ_INDICES,
    TSLT_NPZ_INDPTR,
    TSLT_NPZ_OFFSETS,
    TSLT_NPZ_ARRAY_COUNT, /* the parts from here on are small, and are read on opening */
    TSLT_NPZ_FORMAT = TSLT_NPZ_ARRAY_COUNT,
    TSLT_NPZ_SHAPE,
    TSLT_NPZ_FILL_VALUE,
    TSLT_NPZ_COMPRESSED_AXES,
    TSLT_NPZ_IS_ARRAY,
    TSLT_NPZ_PART_COUNT
} tslt_npz_part;

extern const char *const tslt_npz_scheme_names[TSLT_NPZ_SCHEME_COUNT];
extern const char *const tslt_npz_part_names[TSLT_NPZ_PART_COUNT];

typedef struct tslt_npz_sparse {
    tslt_npz_scheme scheme;
    const tslt_tensor *parts[TSLT_NPZ_PART_COUNT]; /* their ranks and types are checked */
    /* Compressed rows stand for the first `row_axes` of these axes, and columns for the rest. */
    size_t axes[TSLT_MAX_RANK];
    size_t row_axes;
} tslt_npz_sparse;

/* A `load` function, whose state is a tslt_npz_sparse. */
tslt_status tslt_npz_load_sparse(tslt_tensor *tensor, tslt_error *error);

/* The columns from `*first` to `*end` are where a stored diagonal lies inside the matrix. */
void tslt_npz_diagonal_span(const tslt_tensor *matrix, const tslt_tensor *data, int64_t offset,
                            int64_t *first, int64_t *end);

#endif
