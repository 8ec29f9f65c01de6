/* Opening and verifying one safetensors file. */
#include "base/limits.h"
#include "base/text.h"
#include "formats/safetensors/safetensors.h"

#include <stdlib.h>

typedef struct range {
    uint64_t begin, end;
    const tslt_tensor *tensor;
} range;

typedef struct layout {
    uint64_t data_start;
    uint64_t data_end;    /* the farthest that any tensor reaches */
    bool is_out_of_order; /* some tensor does not start where the one listed before it ends */
    TSLT_LIST(range) broken_ranges; /* a sound tensor's bytes give its range */
    tslt_dtype last_dtype;
    size_t nul_count; /* at the end of the header, where spaces belong */
} layout;

static tslt_dtype find_dtype(layout *data, tslt_string type) {
    for (unsigned tried = 0; tried < TSLT_DTYPE_COUNT; tried++) {
        tslt_dtype dtype = (tslt_dtype)((data->last_dtype + tried) % TSLT_DTYPE_COUNT);
        if (tslt_safetensors_types[dtype] && tslt_string_is(type, tslt_safetensors_types[dtype]))
            return data->last_dtype = dtype;
    }
    return TSLT_DTYPE_UNKNOWN;
}

static tslt_status describe(const tslt_file *file, const tslt_safetensors_entry *entry,
                            tslt_tensor *tensor, tslt_error *error) {
    layout *data = file->state;
    tslt_dtype dtype = find_dtype(data, entry->type);
    tslt_status status = tslt_tensor_set_shape(tensor, dtype, entry->rank, entry->shape, error);
    if (!dtype && status == TSLT_ERROR_INVALID)
        return tslt_fail_invalid(error, "bad_dtype", "the element type %s is not known",
                                 tslt_quote(entry->type).text);
    TSLT_TRY(status);
    if (entry->end < entry->begin)
        return tslt_fail_invalid(error, "bad_offsets", "its data_offsets run backwards");
    if (tensor->count * tslt_dtype_bits(dtype) % 8)
        return tslt_fail_invalid(error, "size_mismatch", "its elements do not fill whole bytes");
    /* A range past the end fails the whole file, once all have been seen. */
    if (entry->end > file->source->size - data->data_start)
        return TSLT_OK;
    return tslt_tensor_set_bytes(tensor,
                                 tslt_blob_of_source(file->source, data->data_start + entry->begin,
                                                     entry->end - entry->begin),
                                 error);
}

static tslt_status add_entry(tslt_file *file, const tslt_safetensors_entry *entry,
                             tslt_error *error) {
    layout *data = file->state;
    tslt_tensor *tensor = tslt_tensor_new(file->arena, file->name);
    TSLT_NEED(tensor, error);
    tensor->name = tensor->path = tslt_arena_string(file->arena, entry->name);
    TSLT_NEED(tensor->name.data, error);
    tensor->offset = (int64_t)entry->offset;
    TSLT_TRY(tslt_in_tensor(tslt_file_add_named(file, tensor, error), tensor, error));
    tslt_error caught;
    TSLT_TRY(tslt_tensor_catch(tensor, describe(file, entry, tensor, &caught), &caught, error));
    if (tensor->fault)
        TSLT_NEED(
            TSLT_PUSH(file->arena, data->broken_ranges, (range){entry->begin, entry->end, tensor}),
            error);
    data->is_out_of_order |= data->data_start + entry->begin != data->data_end;
    data->data_end = tslt_max(data->data_end, data->data_start + entry->end);
    return TSLT_OK;
}

static tslt_status fail_truncated(const tslt_source *source, uint64_t needed, tslt_error *error) {
    return tslt_fail_at(error, "truncated", source->size,
                        "the file is truncated: it has %" PRIu64 " bytes of at least %" PRIu64,
                        source->size, needed);
}

static tslt_status read_header(tslt_file *file, size_t size, tslt_error *error) {
    char *header = tslt_allocate(size + 1);
    TSLT_NEED(header, error);
    header[size] = '\0';
    tslt_status status = tslt_source_read(file->source, 8, size, header, error);
    layout *data = file->state;
    while (status == TSLT_OK && data->nul_count < size && !header[size - 1 - data->nul_count])
        data->nul_count++;
    if (status == TSLT_OK)
        status = tslt_safetensors_scan(file, header, size - data->nul_count, add_entry, error);
    tslt_free(header);
    return status;
}

tslt_status tslt_safetensors_open(tslt_file *file, tslt_error *error) {
    const tslt_source *source = file->source;
    uint64_t size;
    TSLT_TRY(tslt_source_read(source, 0, sizeof size, &size, error));
    if (size > TSLT_MAX_HEADER_SIZE)
        return tslt_fail_at(error, "bad_header", 0,
                            "this is not a safetensors file: it declares a header of %s, past the "
                            "limit of 100 MB",
                            tslt_size_text(size).text);
    if (size > source->size - 8)
        return fail_truncated(source, size + 8, error);
    layout *data = file->state = TSLT_NEW(file->arena, layout);
    TSLT_NEED(data, error);
    data->data_start = data->data_end = 8 + size;
    TSLT_TRY(read_header(file, size, error));
    return data->data_end > source->size ? fail_truncated(source, data->data_end, error) : TSLT_OK;
}

static int by_place(const void *first, const void *second) {
    const range *a = first, *b = second;
    return a->begin != b->begin ? (a->begin > b->begin) - (a->begin < b->begin)
                                : (a->end > b->end) - (a->end < b->end);
}

static tslt_status check_ranges(const tslt_file *file, tslt_findings *findings, tslt_error *error) {
    const layout *data = file->state;
    size_t count = file->tensors.count;
    range *sorted = malloc((count + 1) * sizeof *sorted);
    TSLT_NEED(sorted, error);
    for (size_t i = 0, broken = 0; i < count; i++) {
        const tslt_tensor *tensor = file->tensors.items[i];
        uint64_t begin = tensor->bytes.offset - data->data_start;
        sorted[i] = tensor->fault ? data->broken_ranges.items[broken++]
                                  : (range){begin, begin + tensor->bytes.size, tensor};
    }
    qsort(sorted, count, sizeof *sorted, by_place);
    uint64_t reached = 0;
    for (size_t i = 0; i < count; reached = tslt_max(reached, sorted[i++].end))
        if (sorted[i].begin != reached)
            tslt_findings_add(findings, TSLT_SEVERITY_ERROR, "bad_offsets", sorted[i].tensor->path,
                              sorted[i].tensor->offset,
                              "its data starts at %" PRIu64
                              " and the data before it ends at %" PRIu64
                              ", but tensors may neither overlap nor leave a gap",
                              sorted[i].begin, reached);
    free(sorted);
    return TSLT_OK;
}

tslt_status tslt_safetensors_verify(const tslt_file *file, tslt_findings *findings,
                                    tslt_error *error) {
    const layout *data = file->state;
    if (data->nul_count)
        tslt_findings_add(
            findings, TSLT_SEVERITY_ERROR, "bad_header", (tslt_string){0},
            (int64_t)(data->data_start - data->nul_count),
            "the header of %s is padded with NULs and not spaces, which the safetensors "
            "library refuses; `tenslate convert` writes it anew",
            tslt_quote(tslt_string_of(file->name)).text);
    if (data->is_out_of_order || data->broken_ranges.count)
        TSLT_TRY(check_ranges(file, findings, error));
    if (data->data_end < file->source->size)
        tslt_findings_add(findings, TSLT_SEVERITY_ERROR, "trailing_data", (tslt_string){0},
                          (int64_t)data->data_end, "%s follow the last tensor in %s",
                          tslt_size_text(file->source->size - data->data_end).text,
                          tslt_quote(tslt_string_of(file->name)).text);
    return TSLT_OK;
}
