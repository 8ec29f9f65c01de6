/* What a format provides. Each is one folder and one row of the table in table.c. */
#ifndef TSLT_FILE_FORMAT_H
#define TSLT_FILE_FORMAT_H

#include "base/findings.h"
#include "base/output.h"
#include "file/facts.h"
#include "file/file.h"
#include "tenslate/core/graph.h"

struct json_t;

/* The best match wins, and the extension breaks ties. */
typedef enum tslt_match {
    TSLT_MATCH_NONE,
    TSLT_MATCH_POSSIBLE, /* counts only under the format's own extension: say, a damaged start */
    TSLT_MATCH_LIKELY,   /* no magic number, but the structure fits */
    TSLT_MATCH_CERTAIN
} tslt_match;

/* What a format can hold. Jobs refuse, convert or note the rest before they call `write`. */
typedef struct tslt_capacity {
    tslt_dtype_set dtypes;
    tslt_dtype_set sparse_dtypes;
    /* A sparse tensor in another layout arrives in the first of these that suits its rank. */
    uint32_t layouts;
    bool many; /* more tensors than one, or none */
    bool metadata;
    bool dim_names;
    bool pads_strings;   /* with NULs, to the length of the longest */
    bool any_names;      /* names and metadata need not be UTF-8 */
    bool external_data;  /* --external and --inline mean something */
    bool optional_state; /* a graph does without its tensors of the role state */
    bool shards;         /* `write` splits by --shard-size itself; or see `has_index` */
    bool typed_metadata; /* otherwise typed values arrive as JSON text */
    bool encodings;      /* it copies the blocks of an encoded tensor; others need --dtype */
    bool framework; /* its loaders want the `framework` of the input, under TSLT_FRAMEWORK_KEY */
} tslt_capacity;

#define TSLT_FRAMEWORK_KEY "format"

/* Which tensor of the input a written one stands for. */
typedef struct tslt_provenance {
    size_t index;
    bool is_unchanged; /* but perhaps for its name */
} tslt_provenance;

/* What `write` is given. Names are unique, and tensors are resolved and outlive the output. */
typedef struct tslt_contents {
    const tslt_tensor *const *tensors;
    size_t tensor_count;
    const tslt_pair *metadata;
    size_t metadata_count;
    /* The input, if it has the same format and these are its tensors one for one, changed or not. A
     * writer may keep its arrangement. */
    const tslt_file *origin;
    tslt_pairs new_metadata; /* the changes that `metadata` has had: see metadata.h */
    bool in_place;           /* the output replaces `origin`, so unchanged shards stay put */
    /* NULL, or for each key its typed value or NULL, as in metadata.h. */
    const tslt_tensor *const *metadata_values;
    /* Instead of `origin`, an input of any format that is a collection. It is not for `write`. */
    const tslt_file *collection;
    /* The input, if it has the same format, though some of its tensors may be left out; and then
     * an item for each of `tensors`. */
    const tslt_file *input;
    const tslt_provenance *provenance;
    /* This is an edit of `input`, or replaces it. So the writer keeps all that the format's own
     * reader sees, such as compression and the class of an array, or else refuses. */
    bool keeps_form;
    const bool *kept; /* NULL, or for each tensor whether --keep names it */
} tslt_contents;

/* Which of --dtype and --layout leave a tensor as it is. */
typedef struct tslt_exemption {
    bool from_dtype, from_layout;
} tslt_exemption;

/* What becomes of one tensor in a `rewrite`. */
typedef struct tslt_change {
    const tslt_tensor *tensor; /* its new, resolved content; NULL if it stays as it is */
    tslt_string name;          /* its new name; `data` is NULL if it keeps its own */
    bool is_left_out;          /* only ever of a table, or of optional state */
} tslt_change;

typedef struct tslt_changes {
    const tslt_change *tensors; /* one for each tensor of the file */
    /* Old and new names of graph values that are not tensors. An old name that the graph lacks, or
     * a new one that it has (here or in `tensors`), is an error. */
    const tslt_pair *renames;
    size_t rename_count;
    const tslt_pair *metadata; /* keys to set, or to delete where the value has no `data` */
    size_t metadata_count;
    bool is_edit;  /* contents are replaced, with the same type, shape and layout */
    bool in_place; /* the output replaces the input, so unchanged external data stays put */
} tslt_changes;

/* See file/graph.h. */
typedef struct tslt_graph_builder tslt_graph_builder;

enum {
    TSLT_LOADER_TRANSFORMERS,
    TSLT_LOADER_DIFFUSERS,
    TSLT_LOADER_PEFT,
    TSLT_LOADER_COUNT
};

/* Any function but `probe` and `open` may be NULL. */
struct tslt_format {
    const char *name;
    const char *extensions[5]; /* with their dots; a NULL ends each list */
    const char *variants[8];   /* what may follow "NAME:" in --from and --to */
    const char *framework;     /* whose weights its files hold, such as "pt" */
    tslt_capacity holds;
    /* If set, an archive under its extension is an error of this code: a download still packed.
     * Other legal content there is only a warning. */
    const char *archive_code;
    bool has_data_facts; /* `facts` may list some with TSLT_FACT_ANYWHERE */
    bool is_text;        /* plain or gzipped */
    /* Its files can be the shards of a JSON index. Its hooks then see one shard at a time. */
    bool has_index;
    /* What each loader calls a model in this format. */
    const char *usual_names[TSLT_LOADER_COUNT];

    /* Runs on every input, so it looks at a few bytes only. The source is not empty. */
    tslt_match (*probe)(const tslt_source *source);
    /* What `open` will read first, judging by the head. Remote shards fetch it side by side. */
    tslt_extent (*locate_header)(const tslt_source *source);
    /* Reads metadata only. A fault in one tensor marks that tensor, and the file still opens. */
    tslt_status (*open)(tslt_file *file, tslt_error *error);
    /* Adds what only the format knows. The job itself reports tensor faults, loads each tensor,
     * decodes sequential content, tests booleans and runs checks. */
    tslt_status (*verify)(const tslt_file *file, tslt_findings *findings, tslt_error *error);
    /* For a format that has a convention for whole folders. The best match opens a folder that
     * holds no model under a usual name. The file then has a `store`, but no `source` unless the
     * reader gives it one; it opens what it needs as data files or parts. */
    tslt_match (*probe_folder)(const tslt_store_entries *entries);
    tslt_status (*open_folder)(tslt_file *file, const tslt_store_entries *entries,
                               tslt_error *error);
    /* Refuses what `holds` cannot express, in all the shards together. */
    tslt_status (*check)(const tslt_contents *contents, tslt_error *error);
    /* Makes any other refusal before it writes a byte. The job runs the tensors' checks and
     * commits. */
    tslt_status (*write)(const tslt_contents *contents, const tslt_options *options,
                         tslt_output *output, tslt_error *error);

    /* Whether `write` keeps the `extras` of `contents->input`. */
    bool (*keeps_extras)(const tslt_contents *contents);

    /* Before a model is written again in its own format under --dtype or --layout, exempts more
     * tensors: those whose change would spoil the model or gain nothing. There is one entry for
     * each tensor. */
    tslt_status (*exempt)(const tslt_file *file, const tslt_options *options,
                          tslt_exemption *exemptions, tslt_error *error);
    /* Writes the file again with the changes, and keeps all the rest. It runs the check of each
     * tensor that it copies or takes, after flushing. */
    tslt_status (*rewrite)(const tslt_file *file, const tslt_changes *changes,
                           const tslt_options *options, tslt_output *output, tslt_error *error);
    tslt_status (*graph)(const tslt_file *file, tslt_graph_builder *graph, tslt_error *error);
    /* Lists all else that can change what the file means: `diff` says equal only of what it has
     * compared. It may fail for content that it cannot list. */
    tslt_status (*facts)(const tslt_file *file, tslt_facts *facts, tslt_error *error);

    /* Write and read the "data" member of the JSON view. */
    tslt_status (*dump)(const tslt_file *file, tslt_sink *sink, tslt_error *error);
    tslt_status (*pack)(const char *message, const struct json_t *data, tslt_output *output,
                        tslt_error *error);
};

/* NULL past the end. */
const tslt_format *tslt_format_at(size_t index);

/* The format of a folder or an index where nothing names another. */
const tslt_format *tslt_format_default(void);

/* Parses "NAME" or "NAME:VARIANT". */
tslt_status tslt_format_parse(const char *text, tslt_format_choice *out, tslt_error *error);

/* Whether the path has one of the format's extensions, or is an index of such files. */
bool tslt_format_claims(const tslt_format *format, const char *path);

/* The format that the extension selects, or NULL. Of several that claim it, that is the one whose
 * usual name the path starts like, as in pytorch_model-v2.bin; or else the first in the table. */
const tslt_format *tslt_format_of_path(const char *path);

#endif
