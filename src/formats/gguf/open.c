/* Making tensors of a header's records. */
#include "base/bytes.h"
#include "base/text.h"
#include "file/extras.h"
#include "formats/gguf/gguf.h"

#include <stdlib.h>

/* Where a sound tensor lies in the data. */
typedef struct span {
    uint64_t start, end;
    tslt_tensor *tensor;
} span;

static tslt_status set_shape(tslt_tensor *tensor, const tslt_gguf_record *record, tslt_dtype dtype,
                             tslt_error *error) {
    int64_t shape[TSLT_MAX_RANK];
    for (size_t axis = 0; record->rank <= TSLT_MAX_RANK && axis < record->rank; axis++)
        shape[record->rank - 1 - axis] = (int64_t)tslt_load_u64(record->lengths + 8 * axis);
    tslt_status status = tslt_tensor_set_shape(tensor, dtype, record->rank, shape, error);
    if (dtype || !tslt_is_content_fault(status))
        return status;
    return tslt_fail_invalid(error, "bad_dtype",
                             "its type, number %" PRIu32 ", is not one of ggml's: it was retired, "
                             "belongs to a fork, or is newer than tenslate",
                             record->type);
}

static tslt_status fail_truncated(const tslt_file *file, uint64_t size, tslt_error *error) {
    bool is_slice = file->path && strstr(file->path, ".part1of");
    return tslt_fail_invalid(
        error, "truncated", "its %" PRIu64 " bytes go past the end of the file, at %" PRIu64 "%s",
        size, file->source->size, is_slice ? "; join the parts first, with cat" : "");
}

static tslt_status set_content(const tslt_file *file, const tslt_gguf_record *record, span *out,
                               tslt_error *error) {
    const tslt_gguf_file *state = file->state;
    tslt_tensor *tensor = out->tensor;
    tslt_gguf_type type = tslt_gguf_type_of(record->type);
    TSLT_TRY(set_shape(tensor, record, type.dtype, error));
    uint64_t size = type.encoding ? tslt_encoding_size(type.encoding, tensor->count)
                                  : tslt_dtype_size(type.dtype, tensor->count);
    uint64_t room = file->source->size - tslt_min(state->data_start, file->source->size);
    bool fits = !size || tslt_range_fits(record->offset, size, room);
    /* A tensor that is cut off gets its encoding too, for the listing. Its bytes are never read. */
    tslt_blob bytes =
        size && fits ? tslt_blob_of_source(file->source, state->data_start + record->offset, size)
                     : (tslt_blob){.size = size};
    if (state->header.is_big_endian && fits)
        TSLT_TRY(tslt_gguf_swap(tensor->arena, tensor, type.encoding, &bytes, error));
    TSLT_TRY(type.encoding ? tslt_tensor_set_encoded(tensor, type.encoding, bytes, error)
                           : tslt_tensor_set_bytes(tensor, bytes, error));
    if (!fits)
        return fail_truncated(file, size, error);
    if (record->offset % state->alignment)
        return tslt_fail_invalid(error, "misaligned",
                                 "its offset, %" PRIu64 ", is not a multiple of %" PRIu32,
                                 record->offset, state->alignment);
    out->start = record->offset;
    out->end = record->offset + size;
    return TSLT_OK;
}

static tslt_status add_tensor(tslt_file *file, size_t index, span *out, tslt_error *error) {
    const tslt_gguf_header *header = &((const tslt_gguf_file *)file->state)->header;
    tslt_gguf_record record = tslt_gguf_record_at(header, index);
    tslt_string name = tslt_arena_string(file->arena, record.name);
    TSLT_NEED(name.data, error);
    bool is_taken = tslt_map_get(&file->tensor_names, name) != TSLT_ABSENT;
    tslt_string path =
        is_taken || !name.size ? tslt_arena_printf(file->arena, "tensors[%zu]", index) : name;
    TSLT_NEED(path.data, error);
    if (!name.size)
        TSLT_TRY(tslt_file_add_extra(file, error, "a tensor's empty name"));
    TSLT_TRY(tslt_file_add_tensor(file, name, path, &out->tensor, error));
    out->tensor->offset = header->records.items[index];
    tslt_error caught;
    tslt_status status = set_content(file, &record, out, &caught);
    if (status == TSLT_OK && is_taken)
        status = tslt_fail_invalid(&caught, "duplicate_name", "an earlier tensor is called %s too",
                                   tslt_quote(name).text);
    return tslt_tensor_catch(out->tensor, status, &caught, error);
}

static int by_start(const void *first, const void *second) {
    const span *a = first, *b = second;
    if (a->start != b->start)
        return a->start < b->start ? -1 : 1;
    return (a->tensor->offset > b->tensor->offset) - (a->tensor->offset < b->tensor->offset);
}

static tslt_status mark_overlaps(span *spans, size_t count, tslt_error *error) {
    qsort(spans, count, sizeof *spans, by_start);
    for (const span *next = spans, *last = NULL; next < spans + count; next++) {
        if (next->start == next->end)
            continue;
        if (!last || next->start >= last->end) {
            last = next;
            continue;
        }
        tslt_error caught;
        tslt_status status =
            tslt_fail_invalid(&caught, "overlap", "its bytes start inside those of %s",
                              tslt_quote(last->tensor->name).text);
        TSLT_TRY(tslt_tensor_catch(next->tensor, status, &caught, error));
    }
    return TSLT_OK;
}

static tslt_status add_tensors(tslt_file *file, span *spans, tslt_error *error) {
    tslt_gguf_file *state = file->state;
    size_t count = state->header.records.count;
    uint64_t expected = 0;
    state->first_stray = TSLT_ABSENT;
    TSLT_NEED(tslt_map_reserve(&file->tensor_names, file->arena, count), error);
    for (size_t i = 0; i < count; i++) {
        TSLT_TRY(add_tensor(file, i, &spans[i], error));
        if (spans[i].start != expected && state->first_stray == TSLT_ABSENT)
            state->first_stray = i;
        expected = tslt_round_up(spans[i].end, state->alignment);
        if (spans[i].start != spans[i].end)
            state->data_end = tslt_max(state->data_end, spans[i].end);
    }
    return state->first_stray == TSLT_ABSENT ? TSLT_OK : mark_overlaps(spans, count, error);
}

static tslt_status add_properties(tslt_file *file, const tslt_gguf_header *header,
                                  tslt_error *error) {
    tslt_pair version = {TSLT_LITERAL("version"), tslt_string_of(header->version == 2 ? "2" : "3")};
    tslt_pair order = {TSLT_LITERAL("byte_order"), TSLT_LITERAL(TSLT_GGUF_BIG_ENDIAN)};
    TSLT_TRY(tslt_file_add_pair(file, &file->properties, version, error));
    return header->is_big_endian ? tslt_file_add_pair(file, &file->properties, order, error)
                                 : TSLT_OK;
}

tslt_status tslt_gguf_open(tslt_file *file, tslt_error *error) {
    tslt_gguf_file *state = file->state = TSLT_NEW(file->arena, tslt_gguf_file);
    TSLT_NEED(state, error);
    TSLT_TRY(tslt_gguf_header_read(file->arena, file->source, &state->header, error));
    TSLT_TRY(add_properties(file, &state->header, error));
    TSLT_TRY(tslt_gguf_read_metadata(file, error));
    TSLT_TRY(tslt_gguf_alignment(file, &state->alignment, error));
    state->data_start = tslt_round_up(state->header.size, state->alignment);
    span *spans = calloc(state->header.records.count + 1, sizeof *spans);
    TSLT_NEED(spans, error);
    tslt_status status = add_tensors(file, spans, error);
    free(spans);
    TSLT_TRY(status);
    return file->is_part ? TSLT_OK : tslt_gguf_open_splits(file, error);
}
