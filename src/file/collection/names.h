/* How the files of a sharded model are named, on the Hugging Face Hub and by those who follow it:
 *
 *   single file   model.safetensors                  model.fp16.safetensors
 *   index         model.safetensors.index.json       model.safetensors.index.fp16.json
 *   shard         model-00001-of-00003.safetensors   model.fp16-00001-of-00003.safetensors */
#ifndef TSLT_FILE_COLLECTION_NAMES_H
#define TSLT_FILE_COLLECTION_NAMES_H

#include "base/arena.h"

#define TSLT_INDEX_SUFFIX ".index.json"

/* The base name of a single file or an index, in pieces that point into it. */
typedef struct tslt_model_name {
    tslt_string stem;      /* "model"; of a single file, with any variant */
    tslt_string variant;   /* "fp16", from the name of an index */
    tslt_string extension; /* ".safetensors"; empty if there is none */
    bool is_index;
} tslt_model_name;

tslt_model_name tslt_model_name_of(const char *path);

static inline bool tslt_is_index_name(const char *path) {
    return tslt_model_name_of(path).is_index;
}

/* These give NULL if memory runs out. */
const char *tslt_single_name(tslt_arena *arena, tslt_model_name name);
const char *tslt_index_name(tslt_arena *arena, tslt_model_name name);
const char *tslt_shard_name(tslt_arena *arena, tslt_model_name name, size_t number, size_t count);

/* The same name with the last dotted word of its stem, if it has one, as the variant. */
tslt_model_name tslt_model_name_split_variant(tslt_model_name name);

typedef struct tslt_shard_number {
    tslt_string stem, extension; /* what comes before and after "-00001-of-00003" */
    uint64_t number, count;
} tslt_shard_number;

/* False unless the base name of `path` is that of a shard. */
bool tslt_shard_number_of(const char *path, tslt_shard_number *out);

/* The name of another shard of the set of `name`. NULL if memory runs out. */
const char *tslt_shard_renumbered(tslt_arena *arena, const char *name, uint64_t number);

/* Whether `name` is that of a shard of `model`: a single file, an index or a first shard. */
bool tslt_is_shard_of(const char *name, const char *model);

#endif
