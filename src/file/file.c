/* What an open file holds. */
#include "base/bytes.h"
#include "base/float_mode.h"
#include "base/text.h"
#include "file/format.h"
#include "file/tensor_limit.h"

static const tslt_format composed_format = {"memory", .holds = {.metadata = true}};

#include <stdlib.h>

tslt_file *tslt_file_new(const tslt_format *format, const char *name) {
    tslt_arena *arena = tslt_arena_new();
    if (!arena)
        return NULL;
    /* A new arena has room for this. */
    tslt_file *file = tslt_arena_allocate(arena, sizeof *file);
    *file = (tslt_file){arena, format, .name = name, .stem = TSLT_LITERAL("tensor")};
    if (name && !(file->name = tslt_arena_string(arena, tslt_string_of(name)).data)) {
        tslt_arena_release(arena);
        return NULL;
    }
    return file;
}

void tslt_file_close(tslt_file *file) {
    if (file)
        tslt_arena_release(file->arena);
}

tslt_status tslt_file_deliver(tslt_file *file, tslt_status status, tslt_file **out,
                              tslt_error *error) {
    *out = status == TSLT_OK ? file : NULL;
    if (status != TSLT_OK) {
        tslt_in_file(status, file->name, error);
        tslt_file_close(file);
    }
    return status;
}

/* Lists the tensor, or sets `*taken` if another has its name. */
static tslt_status list(tslt_file *file, const tslt_tensor *tensor, bool *taken,
                        tslt_error *error) {
    TSLT_TRY(tslt_admit_tensors(file->tensors.count + 1, error));
    size_t *index = tslt_map_at(&file->tensor_names, file->arena, tensor->name);
    TSLT_NEED(index, error);
    *taken = *index != TSLT_ABSENT;
    if (!*taken) {
        TSLT_NEED(TSLT_PUSH(file->arena, file->tensors, tensor), error);
        *index = file->tensors.count - 1;
    }
    return TSLT_OK;
}

tslt_status tslt_file_add_tensor(tslt_file *file, tslt_string name, tslt_string path,
                                 tslt_tensor **out, tslt_error *error) {
    tslt_tensor *tensor = *out = tslt_tensor_new(file->arena, file->name);
    TSLT_NEED(tensor, error);
    tensor->name = name.size ? name : path;
    tensor->path = path;
    file->has_paths |= path.data != tensor->name.data;
    bool taken;
    TSLT_TRY(list(file, tensor, &taken, error));
    for (size_t number = 0; taken; number = number ? number + 1 : file->tensors.count + 1) {
        tensor->name = number ? tslt_arena_printf(file->arena, "%.*s#%zu", (int)path.size,
                                                  path.size ? path.data : "", number)
                              : path;
        TSLT_NEED(!number || tensor->name.data, error);
        TSLT_TRY(list(file, tensor, &taken, error));
    }
    return TSLT_OK;
}

tslt_status tslt_file_add_named(tslt_file *file, const tslt_tensor *tensor, tslt_error *error) {
    bool taken;
    TSLT_TRY(list(file, tensor, &taken, error));
    file->has_paths |= tensor->path.data != tensor->name.data;
    return taken ? tslt_fail_invalid(error, "duplicate_name", "two tensors are called %s",
                                     tslt_quote(tensor->name).text)
                 : TSLT_OK;
}

tslt_status tslt_file_add_pair(tslt_file *file, tslt_pairs *pairs, tslt_pair pair,
                               tslt_error *error) {
    pair = (tslt_pair){tslt_arena_string(file->arena, pair.key),
                       tslt_arena_string(file->arena, pair.value)};
    TSLT_NEED(pair.key.data && pair.value.data && TSLT_PUSH(file->arena, *pairs, pair), error);
    return TSLT_OK;
}

static tslt_status fill_composed(tslt_file *file, const tslt_contents *contents,
                                 tslt_error *error) {
    TSLT_NEED(tslt_map_reserve(&file->tensor_names, file->arena, contents->tensor_count), error);
    for (size_t i = 0; i < contents->tensor_count; i++) {
        TSLT_NEED(tslt_arena_hold(file->arena, contents->tensors[i]->arena), error);
        TSLT_TRY(tslt_file_add_named(file, contents->tensors[i], error));
    }
    for (size_t i = 0; i < contents->metadata_count; i++)
        TSLT_TRY(tslt_file_set_metadata(file, contents->metadata[i], error));
    return TSLT_OK;
}

tslt_status tslt_file_compose(const tslt_tensor *const *tensors, size_t tensor_count,
                              const tslt_pair *metadata, size_t metadata_count, tslt_file **out,
                              tslt_error *error) {
    TSLT_DEFAULT_FLOAT_MODE;
    tslt_file *file = tslt_file_new(&composed_format, NULL);
    TSLT_NEED(file, error);
    tslt_contents contents = {tensors, tensor_count, metadata, metadata_count};
    return tslt_file_deliver(file, fill_composed(file, &contents, error), out, error);
}

const char *tslt_file_format(const tslt_file *file) {
    return file->format->name;
}

size_t tslt_file_tensor_count(const tslt_file *file) {
    return file->tensors.count;
}

const tslt_tensor *tslt_file_tensor_at(const tslt_file *file, size_t index) {
    return index < file->tensors.count ? file->tensors.items[index] : NULL;
}

size_t tslt_file_index_of(const tslt_file *file, tslt_string name) {
    size_t index = tslt_map_get(&file->tensor_names, name);
    if (index != TSLT_ABSENT || !file->has_paths)
        return index;
    for (size_t i = 0; i < file->tensors.count; i++)
        if (tslt_string_equal(file->tensors.items[i]->path, name))
            return i;
    return TSLT_ABSENT;
}

tslt_status tslt_file_only_tensor(const tslt_file *file, const tslt_tensor **out,
                                  tslt_error *error) {
    TSLT_DEFAULT_FLOAT_MODE;
    *out = file->tensors.count == 1 ? file->tensors.items[0] : NULL;
    if (*out)
        return TSLT_OK;
    return tslt_in_file(tslt_fail_argument(error, "there are %zu tensors%s", file->tensors.count,
                                           file->tensors.count ? "; name one" : ""),
                        file->name, error);
}

tslt_status tslt_file_find(const tslt_file *file, tslt_string name, const tslt_tensor **out,
                           tslt_error *error) {
    *out = tslt_file_tensor_at(file, tslt_file_index_of(file, name));
    if (!*out && file->uncut)
        *out = tslt_file_tensor_at(file->uncut, tslt_file_index_of(file->uncut, name));
    if (*out)
        return TSLT_OK;
    return tslt_in_file(tslt_fail(error, TSLT_ERROR_NOT_FOUND, "not_found",
                                  "there is no tensor called %s", tslt_quote(name).text),
                        file->name, error);
}

tslt_status tslt_file_add_import(tslt_file *file, tslt_string name, tslt_error *error) {
    size_t *index = tslt_map_at(&file->import_names, file->arena, name);
    TSLT_NEED(index, error);
    if (*index == TSLT_ABSENT) {
        *index = file->imports.count;
        TSLT_NEED(TSLT_PUSH(file->arena, file->imports, name), error);
    }
    return TSLT_OK;
}

const tslt_string *tslt_file_imports(const tslt_file *file, size_t *count) {
    *count = file->imports.count;
    return file->imports.items;
}

const tslt_pair *tslt_file_properties(const tslt_file *file, size_t *count) {
    *count = file->properties.count;
    return file->properties.items;
}

const tslt_pair *tslt_file_inputs(const tslt_file *file, size_t *count) {
    *count = file->inputs.count;
    return file->inputs.items;
}

const tslt_pair *tslt_file_outputs(const tslt_file *file, size_t *count) {
    *count = file->outputs.count;
    return file->outputs.items;
}

size_t tslt_file_data_file_count(const tslt_file *file) {
    return file->companions.count;
}

const tslt_data_file *tslt_file_data_file_at(const tslt_file *file, size_t index) {
    return index < file->companions.count ? &file->companions.items[index]->about : NULL;
}

static uint64_t stamp_source(const tslt_source *source, uint64_t stamp) {
    if (!source)
        return tslt_hash("", 0, stamp);
    /* Not the inode, which may differ between machines that mount one file. */
    uint64_t facts[] = {source->size, (uint64_t)source->modified, (uint64_t)source->changed};
    return tslt_hash(source->head.data, source->head.size, tslt_hash(facts, sizeof facts, stamp));
}

uint64_t tslt_file_stamp(const tslt_file *file) {
    uint64_t stamp = stamp_source(file->source, 0);
    for (size_t i = 0; i < file->companions.count; i++)
        stamp = stamp_source(file->companions.items[i]->source, stamp);
    return stamp;
}

tslt_status tslt_file_check_sizes(const tslt_file *file, tslt_error *error) {
    for (size_t i = 0; i < file->companions.count; i++)
        TSLT_TRY(tslt_source_check_size(file->companions.items[i]->source, error));
    return tslt_source_check_size(file->source, error);
}

tslt_status tslt_file_url(const tslt_file *file, char **out, tslt_error *error) {
    TSLT_DEFAULT_FLOAT_MODE;
    *out = NULL;
    if (!file->store || !file->store->address)
        return TSLT_OK;
    tslt_arena *scratch = tslt_arena_new();
    const char *url = scratch ? file->store->address(file->store, scratch) : NULL;
    if (url && (*out = malloc(strlen(url) + 1)))
        memcpy(*out, url, strlen(url) + 1);
    tslt_arena_release(scratch);
    TSLT_NEED(*out, error);
    return TSLT_OK;
}
