/* The .metadata pickle of torch.distributed.checkpoint. It cuts each tensor into chunks, and says
 * in which range of which file each chunk lies, as a whole file of torch.save. */
#include "base/bytes.h"
#include "formats/torch/torch.h"
#include "tensor/concatenate.h"

#include <stdlib.h>

typedef tslt_pickle_value value;

typedef struct chunk {
    tslt_blob archive;
    const int64_t *starts, *lengths;
    size_t rank;
} chunk;

typedef struct chunked {
    TSLT_LIST(chunk) chunks;
} chunked;

typedef struct reader {
    tslt_file *file;
    tslt_map places; /* from a name and a chunk's start to an index in `stored` */
    const value *stored;
    uint64_t room; /* of the data files so far, less the ranges that were taken from them */
} reader;

bool tslt_torch_is_distributed(const value *root) {
    return tslt_string_starts(tslt_pickle_callable(root), "torch.distributed.") &&
           tslt_pickle_is(tslt_pickle_find(root, "state_dict_metadata"), TSLT_PICKLE_DICT);
}

static tslt_status fail_chunks(tslt_error *error) {
    return tslt_fail_invalid(error, "size_mismatch",
                             "the tensor's chunks do not fill it once, or are not what the "
                             "metadata says");
}

static tslt_status open_chunk(tslt_tensor *whole, const chunk *part, const tslt_tensor **out,
                              tslt_error *error) {
    tslt_file *file = tslt_file_new(&tslt_format_torch, NULL);
    TSLT_NEED(file && tslt_arena_adopt(whole->arena, file->arena), error);
    file->name = part->archive.source->name;
    TSLT_TRY(tslt_source_of_blob(file->arena, part->archive, file->name, &file->source, error));
    TSLT_TRY(tslt_torch_start(file, error));
    TSLT_TRY(tslt_torch_read_archive(file, file->source, whole->name, false, error));
    const tslt_tensor *found = file->tensors.count == 1 ? file->tensors.items[0] : NULL;
    if (found)
        TSLT_TRY(tslt_tensor_resolve(found, out, error));
    return found && found->dtype == whole->dtype && found->layout == TSLT_DENSE &&
                   found->rank == part->rank &&
                   memcmp(found->shape, part->lengths, part->rank * sizeof *found->shape) == 0
               ? TSLT_OK
               : fail_chunks(error);
}

/* Joins sorted chunks that agree on their starts before `axis`: first along the later axes. */
static tslt_status assemble(tslt_tensor *whole, const chunk *chunks, size_t count, size_t axis,
                            const tslt_tensor **out, tslt_error *error) {
    if (axis == whole->rank)
        return count == 1 ? open_chunk(whole, chunks, out, error) : fail_chunks(error);
    TSLT_LIST(const tslt_tensor *) slabs = {0};
    int64_t filled = 0;
    for (size_t first = 0, end; first < count; first = end) {
        for (end = first; end < count && chunks[end].starts[axis] == filled;)
            end++;
        if (end == first)
            return fail_chunks(error);
        TSLT_TRY(assemble(whole, chunks + first, end - first, axis + 1, out, error));
        TSLT_NEED(TSLT_PUSH(whole->arena, slabs, *out), error);
        filled += (*out)->shape[axis];
    }
    if (filled != whole->shape[axis])
        return fail_chunks(error);
    tslt_status status =
        tslt_tensor_concatenate(whole->arena, slabs.items, slabs.count, axis, out, error);
    return status == TSLT_ERROR_ARGUMENT ? fail_chunks(error) : status;
}

static tslt_status load_chunked(tslt_tensor *tensor, tslt_error *error) {
    const chunked *self = tensor->state;
    const tslt_tensor *joined;
    TSLT_TRY(assemble(tensor, self->chunks.items, self->chunks.count, 0, &joined, error));
    tensor->check = joined->check;
    return tslt_tensor_set_bytes(tensor, joined->bytes, error);
}

static int by_start(const void *first, const void *second) {
    const chunk *a = first, *b = second;
    for (size_t axis = 0; axis < a->rank; axis++)
        if (a->starts[axis] != b->starts[axis])
            return a->starts[axis] < b->starts[axis] ? -1 : 1;
    return 0;
}

/* `starts` is NULL or None for what is not a tensor. */
static tslt_status make_key(tslt_arena *arena, const value *name, const value *starts,
                            tslt_string *out, tslt_error *error) {
    int64_t numbers[TSLT_MAX_RANK + 1];
    size_t count = 0;
    if (starts && starts->kind != TSLT_PICKLE_NONE)
        TSLT_TRY(tslt_torch_read_lengths(starts, numbers, &count, error));
    numbers[count] = (int64_t)count;
    tslt_buffer key = {0};
    tslt_buffer_add(&key, tslt_pickle_text(name));
    tslt_buffer_append(&key, numbers, (count + 1) * sizeof *numbers);
    TSLT_NEED((*out = tslt_buffer_finish(&key, arena)).data, error);
    return TSLT_OK;
}

static tslt_status find_archive(reader *self, const value *name, const value *starts,
                                tslt_blob *out, tslt_error *error) {
    tslt_file *file = self->file;
    tslt_string key;
    TSLT_TRY(make_key(file->arena, name, starts, &key, error));
    size_t index = tslt_map_get(&self->places, key), known = file->companions.count;
    const value *place =
        index == TSLT_ABSENT || !self->stored ? NULL : self->stored->list.items[index];
    const value *offset = tslt_pickle_find(place, "offset"),
                *size = tslt_pickle_find(place, "length");
    if (!tslt_pickle_is(offset, TSLT_PICKLE_INTEGER) || !tslt_pickle_is(size, TSLT_PICKLE_INTEGER))
        return tslt_fail_invalid(error, "missing_storage", "the metadata gives no place for it");
    if (tslt_pickle_item(tslt_pickle_find(place, "transform_descriptors"), 0))
        return tslt_fail_unsupported(error, "its bytes went through an extension, such as zstd");
    const tslt_source *source;
    TSLT_TRY(tslt_file_open_companion(
        file, tslt_pickle_text(tslt_pickle_find(place, "relative_path")), &source, error));
    self->room += file->companions.count > known ? source->size : 0;
    if (!tslt_range_fits((uint64_t)offset->integer, (uint64_t)size->integer, source->size))
        return tslt_fail_invalid(error, "truncated",
                                 "%s is truncated, as a cut download is: it ends before this does",
                                 tslt_quote(tslt_string_of(source->name)).text);
    if ((uint64_t)size->integer > self->room)
        return tslt_fail_invalid(error, "overlap", "the ranges in the data files overlap");
    self->room -= (uint64_t)size->integer;
    *out = tslt_blob_of_source(source, (uint64_t)offset->integer, (uint64_t)size->integer);
    return TSLT_OK;
}

static tslt_status read_corner(tslt_tensor *tensor, const value *numbers, const int64_t **out,
                               tslt_error *error) {
    int64_t read[TSLT_MAX_RANK];
    size_t count;
    TSLT_TRY(tslt_torch_read_lengths(numbers, read, &count, error));
    TSLT_NEED(*out = tslt_arena_copy(tensor->arena, read, count * sizeof *read), error);
    return count == tensor->rank ? TSLT_OK : fail_chunks(error);
}

static tslt_status add_chunk(reader *self, const value *name, const value *about,
                             tslt_tensor *tensor, tslt_error *error) {
    chunk part = {.rank = tensor->rank};
    const value *starts = tslt_pickle_find(about, "offsets");
    TSLT_TRY(read_corner(tensor, starts, &part.starts, error));
    TSLT_TRY(read_corner(tensor, tslt_pickle_find(about, "sizes"), &part.lengths, error));
    TSLT_TRY(find_archive(self, name, starts, &part.archive, error));
    /* Ranks that got no rows of a small tensor still write a chunk. */
    for (size_t axis = 0; axis < part.rank; axis++)
        if (!part.lengths[axis])
            return TSLT_OK;
    TSLT_NEED(TSLT_PUSH(tensor->arena, ((chunked *)tensor->state)->chunks, part), error);
    return TSLT_OK;
}

static tslt_status describe(reader *self, const value *name, const value *about,
                            tslt_tensor *tensor, tslt_error *error) {
    const value *properties = tslt_pickle_find(about, "properties");
    const value *chunks = tslt_pickle_find(about, "chunks");
    tslt_string type = tslt_pickle_global(tslt_pickle_is(properties, TSLT_PICKLE_OBJECT)
                                              ? tslt_pickle_item(properties->object->state, 0)
                                              : NULL);
    int64_t shape[TSLT_MAX_RANK];
    size_t rank;
    TSLT_TRY(tslt_torch_read_lengths(tslt_pickle_find(about, "size"), shape, &rank, error));
    TSLT_TRY(tslt_torch_set_shape(tensor, tslt_torch_type_named(type), type, rank, shape, error));
    if (!tensor->count)
        return tslt_tensor_set_bytes(tensor, (tslt_blob){0}, error);
    if (!tslt_dtype_width(tensor->dtype))
        return tslt_fail_unsupported(error, "chunks of 4-bit elements are not read");
    chunked *parts = tensor->state = TSLT_NEW(tensor->arena, chunked);
    TSLT_NEED(parts, error);
    for (size_t i = 0; tslt_pickle_item(chunks, i); i++)
        TSLT_TRY(add_chunk(self, name, tslt_pickle_item(chunks, i), tensor, error));
    if (parts->chunks.count)
        qsort(parts->chunks.items, parts->chunks.count, sizeof(chunk), by_start);
    tensor->load = load_chunked;
    return TSLT_OK;
}

static tslt_status read_other(reader *self, const value *name, tslt_error *error) {
    tslt_blob archive;
    const tslt_source *source;
    TSLT_TRY(find_archive(self, name, NULL, &archive, error));
    TSLT_TRY(tslt_source_of_blob(self->file->arena, archive, archive.source->name, &source, error));
    return tslt_torch_read_archive(self->file, source, tslt_pickle_text(name), false, error);
}

/* A plain value that cannot be read is listed as a tensor, to carry its fault. */
static tslt_status read_entry(reader *self, const value *name, const value *about,
                              tslt_error *error) {
    tslt_error caught;
    bool is_tensor = tslt_string_ends(tslt_pickle_callable(about), ".TensorStorageMetadata");
    tslt_status status = is_tensor ? TSLT_OK : read_other(self, name, &caught);
    if (!is_tensor && status == TSLT_OK)
        return TSLT_OK;
    tslt_tensor *tensor;
    TSLT_TRY(tslt_torch_add_tensor(self->file, tslt_pickle_text(name), TSLT_ROLE_WEIGHT,
                                   (tslt_torch_place){0}, &tensor, error));
    if (is_tensor)
        status = describe(self, name, about, tensor, &caught);
    return tslt_tensor_catch(tensor, status, &caught, error);
}

tslt_status tslt_torch_read_distributed(tslt_file *file, const value *root, tslt_error *error) {
    const value *entries = tslt_pickle_find(root, "state_dict_metadata");
    reader self = {.file = file,
                   .stored = tslt_pickle_entries(tslt_pickle_find(root, "storage_data"))};
    for (size_t i = 0; self.stored && i < self.stored->list.count; i += 2) {
        const value *what = self.stored->list.items[i];
        tslt_string key;
        TSLT_TRY(make_key(file->arena, tslt_pickle_find(what, "fqn"),
                          tslt_pickle_find(what, "offset"), &key, error));
        size_t *index = tslt_map_at(&self.places, file->arena, key);
        TSLT_NEED(index, error);
        *index = i + 1;
    }
    for (size_t i = 0; i < entries->list.count; i += 2)
        TSLT_TRY(read_entry(&self, entries->list.items[i], entries->list.items[i + 1], error));
    return TSLT_OK;
}
