/* PyTorch's files: a pickle that describes tensors as views of storages, which lie outside it.
 * docs/torch.md has the layouts. */
#ifndef TSLT_FORMATS_TORCH_TORCH_H
#define TSLT_FORMATS_TORCH_TORCH_H

#include "file/format.h"
#include "file/zip/zip.h"
#include "wire/pickle/pickle.h"

/* The attribute of a state dict in which we write metadata. A key would break load_state_dict. */
#define TSLT_TORCH_METADATA "metadata"

typedef struct tslt_torch_type {
    const char *name;    /* "torch.float32" */
    const char *storage; /* "torch.FloatStorage"; NULL for a type that uses untyped storage */
    tslt_dtype dtype;
    uint8_t width;       /* in bytes; float4_e2m1fn_x2 counts pairs */
    uint8_t export_code; /* its number in a .pt2 file, or 0 */
    bool is_quantised;
} tslt_torch_type;

typedef struct tslt_torch_storage {
    tslt_tensor *content; /* its bytes as a lazy tensor, with their check, or their fault */
    uint64_t size;
    bool big_endian;
    bool has_parts; /* some tensor is not the whole of it */
} tslt_torch_storage;

/* A storage, or a view of one, as a pickle refers to it. */
typedef struct tslt_torch_reference {
    tslt_torch_storage *storage;
    const tslt_torch_type *type;
    uint64_t first, size; /* in bytes */
} tslt_torch_reference;

/* A storage that lies in a bytes value. */
typedef struct tslt_torch_embedded {
    tslt_torch_reference reference;
    tslt_fault fault;
} tslt_torch_embedded;

/* What listing a pickle's content notes about each value. */
enum {
    TSLT_TORCH_SEEN = 1,
    TSLT_TORCH_SEEN_TWICE = 2,
    TSLT_TORCH_OPEN = 4,      /* the walk is inside it */
    TSLT_TORCH_NO_TENSORS = 8 /* it is an object in which the walk found none */
};

/* Where a pickle's storages are: the members of a zip archive, or the end of a legacy stream. */
typedef struct tslt_torch_container {
    tslt_file *file;
    tslt_zip zip;     /* `source` is NULL unless it is an archive */
    tslt_string root; /* the folder that holds all members, with its slash */
    tslt_map names;   /* indices of members, by name in lower case below the root; or of keys */
    TSLT_LIST(tslt_torch_storage *) storages; /* by that index; NULL until one is needed */
    bool big_endian;
    bool has_checksums;
} tslt_torch_container;

typedef struct tslt_torch_pickle {
    tslt_pickle records;
    tslt_torch_container *container; /* NULL for a plain pickle */
    const char *folder;              /* of its storages, in an archive */
    const tslt_check *check;         /* of its own bytes, or NULL */
    tslt_torch_embedded **embedded;  /* by value number, as is the next */
    uint8_t *marks;
} tslt_torch_pickle;

/* Where a tensor or a plain value is in the main pickle. */
typedef struct tslt_torch_place {
    const tslt_pickle_value *holder; /* a dict or a sequence; NULL if it cannot be changed there */
    size_t index;                    /* in the holder's list */
    size_t key_start;                /* where its own key starts in its name, or SIZE_MAX */
    const tslt_pickle_value *record; /* the value, or the call that makes the tensor; may be NULL */
} tslt_torch_place;

typedef struct tslt_torch_warning {
    const char *code, *message;
} tslt_torch_warning;

/* The `state` of an open file. */
typedef struct tslt_torch_file {
    tslt_torch_pickle *main; /* NULL if there is none that an edit could write again */
    bool is_restricted;      /* its pickles have only what weights_only=True takes */
    bool is_script;
    bool is_nested;
    TSLT_LIST(tslt_torch_place) tensor_places, metadata_places;
    tslt_pairs objects; /* the name and the class of each that is no container or tensor */
    TSLT_LIST(tslt_torch_warning) warnings;
    TSLT_LIST(tslt_torch_container *) archives;
    uint64_t stored_bytes, viewed_bytes; /* of all storages and of all tensors so far */
} tslt_torch_file;

/* ---- types.c ---- */

#define TSLT_TORCH_UNTYPED "torch.storage.UntypedStorage"

/* Each gives NULL for a type that tenslate lacks. */
const tslt_torch_type *tslt_torch_type_named(tslt_string name);
const tslt_torch_type *tslt_torch_type_of_storage(tslt_string storage_class);
const tslt_torch_type *tslt_torch_type_of_dtype(tslt_dtype dtype);
const tslt_torch_type *tslt_torch_type_of_code(int64_t export_code);

/* ---- imports.c ---- */

/* Reads a pickle, and lists its imports in the file. */
tslt_status tslt_torch_read_pickle(tslt_file *file, tslt_blob input, uint64_t origin,
                                   tslt_pickle *out, tslt_error *error);

/* Keeps a warning for `verify`, unless it has one of that code. `message` is borrowed. */
tslt_status tslt_torch_warn(tslt_file *file, const char *code, const char *message,
                            tslt_error *error);

/* Whether torch.load(weights_only=True) takes a global. */
bool tslt_torch_allows(tslt_string global);

/* ---- storage.c ---- */

bool tslt_torch_is_storage(const tslt_pickle_value *value);
tslt_status tslt_torch_find_storage(tslt_file *file, tslt_torch_pickle *pickle,
                                    const tslt_pickle_value *value, tslt_torch_reference *out,
                                    tslt_error *error);

/* The same by a persistent id. Once the file is open, this changes nothing. */
tslt_status tslt_torch_find_persistent(const tslt_torch_pickle *pickle, const tslt_pickle_value *id,
                                       tslt_torch_reference *out, tslt_error *error);

/* A storage of `size` bytes, whose content you have yet to give. NULL if memory runs out. */
tslt_torch_storage *tslt_torch_storage_new(tslt_file *file, uint64_t size);

/* The size that a persistent id declares, and its type. */
tslt_status tslt_torch_declared_size(const tslt_pickle_value *id, tslt_torch_reference *out,
                                     tslt_error *error);

/* ---- archive.c ---- */

tslt_match tslt_torch_probe_archive(const tslt_source *source);

/* Lists the content of an archive under the name `prefix`, which may be empty. With
 * `imports_only` it lists only the imports. */
tslt_status tslt_torch_read_archive(tslt_file *file, const tslt_source *source, tslt_string prefix,
                                    bool imports_only, tslt_error *error);

/* The member called `folder` and then `name`, or NULL. */
const tslt_zip_member *tslt_torch_member(const tslt_torch_container *archive, const char *folder,
                                         tslt_string name);

/* The same as a storage; its absence is a fault. */
tslt_status tslt_torch_member_storage(tslt_torch_container *archive, const char *folder,
                                      tslt_string name, tslt_torch_storage **out,
                                      tslt_error *error);

/* A member's bytes, which allow reads at any offset, and their check or NULL. */
tslt_status tslt_torch_member_bytes(tslt_arena *arena, const tslt_torch_container *archive,
                                    const tslt_zip_member *member, tslt_blob *out,
                                    const tslt_check **check, tslt_error *error);

/* ---- legacy.c ---- */

bool tslt_torch_is_legacy(tslt_string head);
tslt_status tslt_torch_read_legacy(tslt_file *file, tslt_blob input, uint64_t origin,
                                   tslt_torch_pickle *out, tslt_error *error);

/* ---- exported.c and distributed.c ---- */

tslt_status tslt_torch_read_exported(tslt_torch_container *archive, tslt_error *error);

bool tslt_torch_is_distributed(const tslt_pickle_value *root);
tslt_status tslt_torch_read_distributed(tslt_file *file, const tslt_pickle_value *root,
                                        tslt_error *error);

/* ---- view.c ---- */

/* A dense tensor in PyTorch's terms: `first` and `strides` count elements. */
typedef struct tslt_torch_view {
    tslt_torch_reference stored; /* its `type` is the view's */
    int64_t first;
    size_t rank;
    int64_t shape[TSLT_MAX_RANK], strides[TSLT_MAX_RANK];
    bool conjugated, negated;
} tslt_torch_view;

/* Checks the view against its storage and the limits, and reads nothing. */
tslt_status tslt_torch_set_view(tslt_file *file, tslt_tensor *tensor, const tslt_torch_view *view,
                                tslt_error *error);

/* Gives a tensor its shape, in elements of `type` if there is one, and otherwise the fault of an
 * unknown type called `name`. */
tslt_status tslt_torch_set_shape(tslt_tensor *tensor, const tslt_torch_type *type, tslt_string name,
                                 size_t rank, const int64_t *shape, tslt_error *error);

/* Counts a tensor towards the limit on how much a file's views may repeat. */
tslt_status tslt_torch_count_view(tslt_file *file, uint64_t size, tslt_error *error);

/* ---- tensors.c and numpy.c ---- */

/* A tuple, list or torch.Size of at most TSLT_MAX_RANK integers. */
tslt_status tslt_torch_read_lengths(const tslt_pickle_value *value, int64_t *out, size_t *count,
                                    tslt_error *error);

/* Describes the tensor that torch's `function` would make of `arguments`. */
tslt_status tslt_torch_describe(tslt_file *file, tslt_torch_pickle *pickle, tslt_string function,
                                const tslt_pickle_value *arguments, tslt_tensor *tensor,
                                tslt_error *error);

/* Describes a storage that stands alone. */
tslt_status tslt_torch_describe_storage(tslt_file *file, tslt_torch_pickle *pickle,
                                        const tslt_pickle_value *value, tslt_tensor *tensor,
                                        tslt_error *error);

bool tslt_numpy_is_array(const tslt_pickle_value *value);
bool tslt_numpy_is_scalar(const tslt_pickle_value *value);
/* The items of an array of Python objects, or NULL. */
const tslt_pickle_value *tslt_numpy_objects(const tslt_pickle_value *value);
/* For an array or a scalar. */
tslt_status tslt_numpy_describe(const tslt_pickle_value *value, tslt_tensor *tensor,
                                tslt_error *error);

/* ---- list.c and plain.c ---- */

/* Lists the pickle's tensors and plain values, with names that start with `prefix`. */
tslt_status tslt_torch_list(tslt_file *file, tslt_torch_pickle *pickle, tslt_string prefix,
                            tslt_role role, tslt_error *error);

/* Lists a tensor that has yet to be described. Its name is copied, and may be empty. */
tslt_status tslt_torch_add_tensor(tslt_file *file, tslt_string name, tslt_role role,
                                  tslt_torch_place place, tslt_tensor **out, tslt_error *error);

/* Whether it is one value of metadata: a scalar, bytes, or a sequence of scalars of one type. */
bool tslt_torch_is_plain(const tslt_pickle_value *value);
/* Its typed value, or NULL for text. */
tslt_status tslt_torch_plain_value(tslt_arena *arena, const tslt_pickle_value *value,
                                   const tslt_tensor **out, tslt_error *error);
tslt_status tslt_torch_set_plain(tslt_file *file, tslt_string key, const tslt_pickle_value *value,
                                 tslt_error *error);

/* Appends a scalar as Python's str() would. False if it is none. */
bool tslt_torch_append_scalar(tslt_buffer *text, const tslt_pickle_value *value);

/* ---- format.c ---- */

extern const tslt_format tslt_format_torch;

/* Gives a new file its state. */
tslt_status tslt_torch_start(tslt_file *file, tslt_error *error);

#endif
