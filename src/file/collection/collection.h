/* Files with parts. A part is a data file that is opened as a file in its own right: a shard that
 * an index names, a split of a GGUF model, one of the numbered files of a table.
 *
 * A format that knows how its parts fit together opens them with tslt_file_add_parts, and stays in
 * charge. A collection is only the sum of its parts. It reports their format, but it has no
 * `state`, so that format's hooks run on the parts and never on the collection. */
#ifndef TSLT_FILE_COLLECTION_COLLECTION_H
#define TSLT_FILE_COLLECTION_COLLECTION_H

#include "file/format.h"

/* ---- Parts ---- */

/* Opens the files at `locations` as `format`, or if that is NULL as their content says, and lists
 * them as data files. `out` gets one for each: its `part`, or else its fault, which is no failure.
 * Parts live as long as `file`, and have no parts themselves. */
tslt_status tslt_file_add_parts(tslt_file *file, const tslt_format *format,
                                const tslt_string *locations, size_t count, tslt_companion **out,
                                tslt_error *error);

/* Records that a part which has opened is of no use after all. `caught` is a fault of the content.
 */
tslt_status tslt_file_reject_part(tslt_file *file, tslt_companion *companion, tslt_error *caught,
                                  tslt_error *error);

/* ---- Reading a collection ---- */

typedef struct tslt_collection {
    /* For each tensor, the place of its part among the companions. Empty in a diffusers tree. */
    TSLT_LIST(size_t) homes;
    bool has_index;         /* as the file's source */
    size_t indexed_count;   /* the tensors after these are in no entry of the index */
    int64_t total_size;     /* -1 if the index gives none */
    bool has_other_members; /* in the index, besides metadata and weight_map */
    bool metadata_differs;  /* between the parts */
    tslt_map extras;        /* those that the file has taken from its parts */
} tslt_collection;

tslt_status tslt_collection_start(tslt_file *file, tslt_error *error);

/* Opens shards, which all have one format, and gives the file that format if it has none yet. */
tslt_status tslt_collection_add_shards(tslt_file *file, const tslt_string *locations, size_t count,
                                       tslt_error *error);

/* Lists the tensors of the shards that the file does not list yet. */
tslt_status tslt_collection_add_unlisted(tslt_file *file, tslt_error *error);

/* Gives the file the metadata and extras of a part. */
tslt_status tslt_collection_take_description(tslt_file *file, const tslt_file *part,
                                             tslt_error *error);

/* Records whether the file already has another value for this key. */
void tslt_collection_compare_metadata(tslt_file *file, tslt_pair entry);

/* How much the source looks like an index of shards. */
tslt_match tslt_index_probe(const tslt_source *source);
/* Reads the file's source as an index. */
tslt_status tslt_index_open(tslt_file *file, tslt_error *error);
void tslt_index_verify(const tslt_file *file, tslt_findings *findings);

/* The format of an index's shards: `known` or that of `path`, or else the default.
 */
const tslt_format *tslt_index_format(const tslt_format *known, const char *path);

/* Runs the `verify` hook of the file's format: on each part, if the file is a collection. */
tslt_status tslt_file_verify_format(const tslt_file *file, tslt_findings *findings,
                                    tslt_error *error);

/* ---- Writing, in a format that `has_index` or in any other ---- */

/* Gives the output the name of an index if it is to have `shards`, and names its twins. */
tslt_status tslt_shards_name_output(tslt_output *output, const tslt_format *format, bool shards,
                                    tslt_error *error);

/* Whether the output has the name of an index, so that no `rewrite` hook can write it. */
bool tslt_shards_are_wanted(const tslt_format *format, const tslt_output *output);

/* Runs the format's `write` hook: once, or for each shard if the output is an index. */
tslt_status tslt_shards_write(const tslt_contents *contents, const tslt_format *format,
                              const tslt_options *options, tslt_output *output, tslt_error *error);

/* Appends ", " and a phrase for each thing that only the collection `file` holds, and that
 * tslt_shards_write would lose. */
void tslt_shards_list_losses(const tslt_file *file, const tslt_contents *contents,
                             const tslt_format *format, const tslt_options *options,
                             const tslt_output *output, tslt_buffer *list);

#endif
