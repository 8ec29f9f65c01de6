/* NumPy's archive: a zip of .npy members. */
#ifndef TSLT_FORMATS_NPZ_H
#define TSLT_FORMATS_NPZ_H

#include "file/zip/zip.h"
#include "formats/npy/npy.h"

#define TSLT_NPZ_SUFFIX ".npy"

typedef struct tslt_npz_flaw {
    const tslt_zip_member *member;
    const tslt_npy_flaw *what;
} tslt_npz_flaw;

/* The state of an open file. */
typedef struct tslt_npz_archive {
    tslt_zip zip;
    tslt_map last_named; /* the index of the last member with each name */
    TSLT_LIST(tslt_npz_flaw) flaws;
    const struct tslt_npz_sparse *sparse; /* if some members are the parts of a sparse array */
} tslt_npz_archive;

bool tslt_npz_names_array(tslt_string member_name);

/* Lists each .npy member as a dense tensor. */
tslt_status tslt_npz_open_arrays(tslt_file *file, tslt_error *error);

/* The member that holds a dense tensor of the archive. NULL gives NULL. */
const tslt_zip_member *tslt_npz_stored_member(const tslt_npz_archive *archive,
                                              const tslt_tensor *tensor);

tslt_status tslt_npz_read_header(const tslt_zip *zip, const tslt_zip_member *member,
                                 tslt_npy_header *header, tslt_error *error);

/* If the listed members are a sparse array of SciPy or pydata/sparse, lists that in their place. */
tslt_status tslt_npz_join_sparse(tslt_file *file, tslt_error *error);

/* A resolved, dense tensor to write, and the member of the input that it stands for, if any. */
typedef struct tslt_npz_member {
    const tslt_tensor *tensor, *replaced;
    bool is_unchanged;
} tslt_npz_member;

tslt_status tslt_npz_write_members(const tslt_contents *contents, const tslt_npz_member *members,
                                   size_t count, tslt_output *output, tslt_error *error);

/* For contents that are all dense. */
tslt_status tslt_npz_write_dense(const tslt_contents *contents, tslt_output *output,
                                 tslt_error *error);

/* For contents of one COO, CSR or CSC tensor. */
tslt_status tslt_npz_write_sparse(const tslt_contents *contents, const tslt_options *options,
                                  tslt_output *output, tslt_error *error);

#endif
