#include "formats/npy/npy.h"

#include "base/text.h"
#include "tensor/strided.h"

tslt_status tslt_npy_describe(tslt_tensor *tensor, const tslt_npy_header *header, tslt_blob array,
                              uint64_t *unused, tslt_error *error) {
    TSLT_TRY(tslt_tensor_set_shape(tensor, header->dtype, header->rank, header->shape, error));
    uint64_t size, present = array.size - header->size;
    if (!tslt_multiply(tensor->count, header->item_size, &size) || size > present)
        return tslt_fail_invalid(error, "truncated",
                                 "the array is truncated: %" PRIu64 " bytes are too few for %s%s",
                                 present, tslt_dtype_name(tensor->dtype),
                                 tslt_shape_text(tensor->shape, tensor->rank).text);
    *unused = present - size;
    tslt_blob elements = tslt_blob_slice(array, header->size, size);
    if (header->dtype == TSLT_STRING)
        return tslt_npy_describe_strings(tensor, header, elements, error);
    int64_t strides[TSLT_MAX_RANK];
    tslt_strides_column_major(tensor->shape, tensor->rank, header->item_size, strides);
    tslt_strided stored = {elements, 0, header->fortran_order ? strides : NULL, header->big_endian};
    return tslt_tensor_set_strided(tensor, &stored, error);
}

tslt_status tslt_npy_encode(tslt_arena *arena, const tslt_tensor *tensor, tslt_npy_parts *out,
                            tslt_error *error) {
    tslt_npy_header header = {
        .dtype = tensor->dtype, .item_size = tslt_dtype_width(tensor->dtype), .rank = tensor->rank};
    tslt_copy(header.shape, tensor->shape, tensor->rank * sizeof *tensor->shape);
    out->body = tensor->bytes;
    if (tensor->dtype == TSLT_STRING)
        TSLT_TRY(tslt_in_tensor(tslt_npy_encode_strings(arena, tensor, &header, &out->body, error),
                                tensor, error));
    tslt_buffer head = {0};
    tslt_npy_append_header(&head, &header);
    out->head = tslt_buffer_finish(&head, arena);
    TSLT_NEED(out->head.data, error);
    return TSLT_OK;
}

static tslt_match probe(const tslt_source *source) {
    tslt_string start = {(const char *)source->data, source->size};
    return tslt_string_starts(start, TSLT_NPY_MAGIC) ? TSLT_MATCH_CERTAIN
           : source->data[0] == 0x93                 ? TSLT_MATCH_POSSIBLE
                                                     : TSLT_MATCH_NONE;
}

static tslt_status open_array(tslt_file *file, tslt_error *error) {
    tslt_blob array = tslt_blob_of_source(file->source, 0, file->source->size);
    tslt_npy_header header;
    tslt_tensor *tensor;
    uint64_t *unused = file->state = TSLT_NEW(file->arena, uint64_t);
    TSLT_NEED(unused, error);
    TSLT_TRY(tslt_file_add_tensor(file, file->stem, file->stem, &tensor, error));
    tensor->offset = 0;
    TSLT_TRY(tslt_in_tensor(tslt_npy_read_header(&array, &header, error), tensor, error));
    TSLT_TRY(
        tslt_in_tensor(tslt_npy_describe(tensor, &header, array, unused, error), tensor, error));
    if (*unused)
        TSLT_NEED(TSLT_PUSH(file->arena, file->extras, "what follows the first array"), error);
    return TSLT_OK;
}

static tslt_status verify(const tslt_file *file, tslt_findings *findings, tslt_error *error) {
    (void)error;
    uint64_t unused = *(const uint64_t *)file->state;
    if (unused)
        tslt_findings_add(findings, TSLT_SEVERITY_WARNING, "trailing_data", file->stem,
                          (int64_t)(file->source->size - unused),
                          "%s follow the array, and readers ignore them",
                          tslt_size_text(unused).text);
    return TSLT_OK;
}

static tslt_status write_array(const tslt_contents *contents, const tslt_options *options,
                               tslt_output *output, tslt_error *error) {
    (void)options;
    tslt_npy_parts parts;
    TSLT_TRY(tslt_npy_encode(output->arena, contents->tensors[0], &parts, error));
    TSLT_TRY(tslt_sink_write(output->sink, parts.head.data, parts.head.size, error));
    return tslt_sink_write_blob(output->sink, parts.body, error);
}

const tslt_format tslt_format_npy = {
    .name = "npy",
    .extensions = {".npy"},
    .holds = {.dtypes = TSLT_NPY_DTYPES, .layouts = TSLT_BIT(TSLT_DENSE), .any_names = true},
    .probe = probe,
    .open = open_array,
    .verify = verify,
    .write = write_array,
};
