/* An open file, as a format's reader fills it in. */
#ifndef TSLT_FILE_FILE_H
#define TSLT_FILE_FILE_H

#include "base/map.h"
#include "file/options.h"
#include "store/store.h"
#include "tensor/tensor.h"

typedef struct tslt_format tslt_format;
typedef struct tslt_table tslt_table;

typedef struct tslt_companion {
    tslt_data_file about;
    const tslt_source *source; /* NULL if it cannot be opened */
    const tslt_file *part;     /* if it is open as a file in its own right: see collection.h */
    tslt_fault fault;
} tslt_companion;

struct tslt_file {
    /* Set before the reader runs. */
    tslt_arena *arena; /* owns the file, its sources and its tensors */
    const tslt_format *format;
    const tslt_source *source;  /* NULL for a composed file */
    const char *name;           /* for messages */
    const char *path;           /* as given; NULL for memory and standard input */
    tslt_string stem;           /* the name of a tensor that the format stores no name for */
    const char *variant;        /* from --from FORMAT:VARIANT, or NULL */
    bool is_format_given;       /* by --from */
    const tslt_store *store;    /* its folder; NULL for memory and standard input */
    bool is_part;               /* of another file: it has no path, and no data files of its own */
    struct tslt_folder *folder; /* if a folder was opened, and this is its model */
    unsigned source_flags;
    bool notes_losses; /* from the options; otherwise a reader notes the data that it skips */

    /* Filled in by the reader. */
    TSLT_LIST(const tslt_tensor *) tensors;
    tslt_pairs metadata, properties, inputs, outputs;
    TSLT_LIST(const tslt_tensor *) metadata_values; /* see metadata.h */
    tslt_pairs state_keys; /* of metadata with the role state, as changes that delete them */
    TSLT_LIST(tslt_string) imports; /* of its pickles */
    /* What a conversion to another format loses besides metadata and axis names, each as a phrase:
     * "the graph", "the column 'label'". */
    tslt_texts extras;

    bool has_graph;
    /* If some tensors are parts of one stored array: the file with that array in their place. */
    const tslt_file *uncut;
    const tslt_table *table; /* if its tensors are columns; see table/table.h */
    const char *message;     /* the root's type, for `dump`: "ModelProto" */
    void *state;             /* the reader's own */

    struct tslt_collection *collection; /* if the file is only the sum of its parts */
    TSLT_LIST(tslt_companion *) companions;
    tslt_map tensor_names, companion_names, metadata_keys, import_names;
    bool has_paths; /* some tensor's path is not its name */
};

/* An empty file in an arena of its own. NULL if memory runs out. */
tslt_file *tslt_file_new(const tslt_format *format, const char *name);

/* Makes the file that `input` leads to the file's source. */
tslt_status tslt_file_take_input(tslt_file *file, const tslt_input *input, tslt_error *error);

/* Reads the file's source: as its format if it has one, or else as the content says. */
tslt_status tslt_file_read(tslt_file *file, tslt_error *error);

/* Opens a local file only to list its data files. Nothing is read of one that can have none. */
tslt_status tslt_file_open_for_data_files(const char *path, tslt_file **out, tslt_error *error);

/* Hands over a file, or closes it on failure and names it in the error. */
tslt_status tslt_file_deliver(tslt_file *file, tslt_status status, tslt_file **out,
                              tslt_error *error);

/* Makes a tensor in the file's arena and lists it. It goes by its path if `name` is empty or taken.
 * Both strings are borrowed; they should not point into a large mapping, which listing would then
 * make resident. */
tslt_status tslt_file_add_tensor(tslt_file *file, tslt_string name, tslt_string path,
                                 tslt_tensor **out, tslt_error *error);

/* Lists a tensor that already has its name, and fails if that is taken. */
tslt_status tslt_file_add_named(tslt_file *file, const tslt_tensor *tensor, tslt_error *error);

/* Both copy the text. A later value for a metadata key replaces the earlier one. */
tslt_status tslt_file_set_metadata(tslt_file *file, tslt_pair entry, tslt_error *error);
tslt_status tslt_file_add_pair(tslt_file *file, tslt_pairs *list, tslt_pair pair,
                               tslt_error *error);

/* Lists an import, unless it is listed. The name is borrowed. */
tslt_status tslt_file_add_import(tslt_file *file, tslt_string name, tslt_error *error);

/* The index of the tensor with this name or else this path, or TSLT_ABSENT. */
size_t tslt_file_index_of(const tslt_file *file, tslt_string name);

/* Fails with "truncated" if the file or a companion has shrunk. A job on a file that the caller
 * opened begins with it, since graphs and sparse arrays point into the mappings. */
tslt_status tslt_file_check_sizes(const tslt_file *file, tslt_error *error);

/* Opens, once, a data file or shard that the file refers to, through tslt_store_open. One that
 * cannot be read is listed with its fault, which is also returned: one of the store's, lfs_pointer
 * or web_page. */
tslt_status tslt_file_open_companion(tslt_file *file, tslt_string location, const tslt_source **out,
                                     tslt_error *error);

#endif
