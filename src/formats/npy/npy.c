#include "formats/npy/npy.h"

#include "base/text.h"
#include "file/extras.h"
#include "tensor/strided.h"

static tslt_status mark_unread(tslt_tensor *tensor, const tslt_npy_type *type, tslt_blob array,
                               tslt_error *error) {
    tslt_error caught;
    tslt_error_set(&caught, TSLT_ERROR_UNSUPPORTED, type->is_pickled ? "pickle" : "unsupported",
                   TSLT_NO_OFFSET, "tenslate does not read the element type%s%s: %s",
                   *type->spelling ? " " : "",
                   *type->spelling ? tslt_quote(tslt_string_of(type->spelling)).text : "",
                   type->unread);
    return tslt_tensor_set_unread(tensor, &caught, array, error);
}

tslt_status tslt_npy_describe(tslt_tensor *tensor, const tslt_npy_header *header, tslt_blob array,
                              uint64_t *unused, tslt_error *error) {
    const tslt_npy_type *type = &header->type;
    /* Any type serves to check the shape. */
    TSLT_TRY(tslt_tensor_set_shape(tensor, type->unread ? TSLT_UINT8 : type->dtype, header->rank,
                                   header->shape, error));
    tensor->dtype = type->dtype;
    uint64_t size, present = array.size - header->size;
    if (!tslt_multiply(tensor->count, type->item_size, &size) || size > present)
        return tslt_fail_invalid(error, "truncated",
                                 "the array is truncated: %" PRIu64 " bytes are too few for %s%s",
                                 present, type->unread ? "" : tslt_dtype_name(tensor->dtype),
                                 tslt_shape_text(tensor->shape, tensor->rank).text);
    *unused = type->unread && !type->item_size ? 0 : present - size;
    if (type->unread)
        return mark_unread(tensor, type, tslt_blob_slice(array, 0, array.size - *unused), error);
    tslt_blob elements = tslt_blob_slice(array, header->size, size);
    if (type->dtype == TSLT_STRING)
        return tslt_npy_describe_strings(tensor, header, elements, error);
    int64_t strides[TSLT_MAX_RANK];
    tslt_strides_column_major(tensor->shape, tensor->rank, type->item_size, strides);
    tslt_strided stored = {.blob = elements,
                           .strides = header->fortran_order ? strides : NULL,
                           .big_endian = type->big_endian};
    return tslt_tensor_set_strided(tensor, &stored, error);
}

static tslt_status encode_elements(tslt_arena *arena, const tslt_tensor *tensor,
                                   tslt_npy_header *header, tslt_blob *out, tslt_error *error) {
    if (header->fortran_order) {
        tslt_tensor *reversed;
        TSLT_TRY(tslt_tensor_transpose(tensor, NULL, &reversed, error));
        TSLT_TRY(tslt_tensor_keep(arena, reversed, error));
        TSLT_TRY(tslt_tensor_resolve(reversed, &tensor, error));
    }
    if (tensor->dtype == TSLT_STRING)
        return tslt_npy_encode_strings(arena, tensor, &header->type, out, error);
    *out = tensor->bytes;
    return header->type.big_endian ? tslt_tensor_swapped_bytes(arena, tensor, *out, out, error)
                                   : TSLT_OK;
}

tslt_status tslt_npy_encode(tslt_arena *arena, const tslt_tensor *tensor,
                            const tslt_npy_header *old, bool keeps_form, tslt_npy_parts *out,
                            tslt_error *error) {
    bool is_string = tensor->dtype == TSLT_STRING, was_string = old->type.dtype == TSLT_STRING;
    tslt_npy_header header = {.type = {.dtype = tensor->dtype,
                                       .item_size = is_string && was_string && keeps_form
                                                        ? old->type.item_size
                                                        : tslt_dtype_width(tensor->dtype),
                                       .unicode = is_string && (!was_string || old->type.unicode),
                                       .big_endian = keeps_form && old->type.big_endian},
                              .fortran_order = keeps_form && old->fortran_order,
                              .rank = tensor->rank};
    tslt_copy(header.shape, tensor->shape, tensor->rank * sizeof *tensor->shape);
    TSLT_TRY(
        tslt_in_tensor(encode_elements(arena, tensor, &header, &out->body, error), tensor, error));
    tslt_buffer head = {0};
    tslt_npy_append_header(&head, &header);
    out->head = tslt_buffer_finish(&head, arena);
    TSLT_NEED(out->head.data, error);
    return TSLT_OK;
}

typedef struct opened {
    tslt_npy_header header;
    uint64_t unused; /* bytes after the array */
} opened;

static tslt_match probe(const tslt_source *source) {
    return tslt_string_starts(source->head, TSLT_NPY_MAGIC) ? TSLT_MATCH_CERTAIN
           : source->head.data[0] == '\x93'                 ? TSLT_MATCH_POSSIBLE
                                                            : TSLT_MATCH_NONE;
}

static tslt_status open_array(tslt_file *file, tslt_error *error) {
    tslt_blob array = tslt_blob_of_source(file->source, 0, file->source->size);
    tslt_tensor *tensor;
    opened *self = file->state = TSLT_NEW(file->arena, opened);
    TSLT_NEED(self, error);
    TSLT_TRY(tslt_file_add_tensor(file, file->stem, file->stem, &tensor, error));
    tensor->offset = 0;
    TSLT_TRY(tslt_in_tensor(tslt_npy_read_header(&array, &self->header, error), tensor, error));
    TSLT_TRY(tslt_in_tensor(tslt_npy_describe(tensor, &self->header, array, &self->unused, error),
                            tensor, error));
    if (self->unused)
        TSLT_TRY(tslt_file_add_extra(file, error, "what follows the first array"));
    return TSLT_OK;
}

static tslt_status verify(const tslt_file *file, tslt_findings *findings, tslt_error *error) {
    (void)error;
    const opened *self = file->state;
    const tslt_npy_flaw *flaw = self->header.flaw;
    if (flaw)
        tslt_findings_add(findings, flaw->severity, flaw->code, file->stem, 0, "%s", flaw->message);
    uint64_t unused = self->unused;
    if (unused)
        tslt_findings_add(findings, TSLT_SEVERITY_WARNING, "trailing_data", file->stem,
                          (int64_t)(file->source->size - unused),
                          "%s follow the array, and readers ignore them",
                          tslt_size_text(unused).text);
    return TSLT_OK;
}

static tslt_status list_facts(const tslt_file *file, tslt_facts *facts, tslt_error *error) {
    uint64_t unused = ((const opened *)file->state)->unused;
    tslt_blob rest = tslt_blob_of_source(file->source, file->source->size - unused, unused);
    return unused ? tslt_facts_add_data(facts, TSLT_LITERAL("what follows the array"), rest, error)
                  : TSLT_OK;
}

static tslt_status write_array(const tslt_contents *contents, const tslt_options *options,
                               tslt_output *output, tslt_error *error) {
    (void)options;
    tslt_npy_parts parts;
    const opened *old = contents->input ? contents->input->state : &(opened){0};
    TSLT_TRY(tslt_npy_encode(output->arena, contents->tensors[0], &old->header,
                             contents->keeps_form, &parts, error));
    TSLT_TRY(tslt_sink_write(output->sink, parts.head.data, parts.head.size, error));
    return tslt_sink_write_blob(output->sink, parts.body, error);
}

const tslt_format tslt_format_npy = {
    .name = "npy",
    .extensions = {".npy"},
    .holds = {.pads_strings = true,
              .dtypes = TSLT_NPY_DTYPES,
              .layouts = TSLT_BIT(TSLT_DENSE),
              .any_names = true},
    .probe = probe,
    .open = open_array,
    .verify = verify,
    .facts = list_facts,
    .has_data_facts = true,
    .write = write_array,
};
