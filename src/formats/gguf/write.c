/* Writing GGUF as ggml wants it: each tensor right after the padding of the one before. */
#include "base/context.h"
#include "base/limits.h"
#include "base/text.h"
#include "file/metadata.h"
#include "formats/gguf/gguf.h"
#include "tensor/string_values.h"

#define APPEND(header, type, value) tslt_buffer_append(header, &(type){value}, sizeof(type))

static void append_record(tslt_buffer *header, const tslt_tensor *tensor, uint64_t offset) {
    tslt_strings_append(header, tensor->name);
    APPEND(header, uint32_t, tensor->rank);
    for (size_t axis = tensor->rank; axis-- > 0;)
        APPEND(header, int64_t, tensor->shape[axis]);
    APPEND(header, uint32_t, tslt_gguf_type_number(tensor));
    APPEND(header, uint64_t, offset);
}

uint64_t tslt_gguf_measure_tensor(const tslt_tensor *tensor, uint32_t alignment) {
    return 24 + tensor->name.size + 8 * tensor->rank +
           tslt_round_up(tslt_tensor_stored_size(tensor), alignment);
}

static tslt_status build_header(const tslt_gguf_image *image, tslt_arena *arena,
                                tslt_buffer *header, tslt_error *error) {
    size_t counts[2];
    for (size_t k = 0; k < 2; k++)
        counts[k] = image->keys[k] ? image->keys[k]->metadata.count : 0;
    tslt_buffer_text(header, TSLT_GGUF_MAGIC);
    APPEND(header, uint32_t, image->version);
    APPEND(header, uint64_t, image->tensor_count);
    APPEND(header, uint64_t, counts[0] + counts[1]);
    for (size_t k = 0; k < 2; k++)
        for (size_t i = 0; i < counts[k]; i++)
            TSLT_TRY(tslt_gguf_append_entry(header, arena, image->keys[k]->metadata.items[i],
                                            tslt_file_metadata_value(image->keys[k], i), error));
    int64_t offset = 0;
    for (size_t i = 0; i < image->tensor_count; i++) {
        append_record(header, image->tensors[i], (uint64_t)offset);
        if (!tslt_add(offset,
                      tslt_round_up(tslt_tensor_stored_size(image->tensors[i]), image->alignment),
                      &offset))
            return tslt_fail_refused(error, "the tensors end past 8 EiB");
    }
    TSLT_NEED(!header->failed, error);
    if (header->size > TSLT_MAX_HEADER_SIZE)
        return tslt_fail_refused(error, "the header would be past the limit of 100 MB");
    return image->is_big_endian ? tslt_gguf_header_swap(header->data, header->size, error)
                                : TSLT_OK;
}

tslt_status tslt_gguf_measure_keys(const tslt_gguf_image *image, tslt_arena *arena, uint64_t *out,
                                   tslt_error *error) {
    tslt_buffer header = {0};
    tslt_status status = build_header(image, arena, &header, error);
    *out = header.size + image->alignment;
    tslt_buffer_free(&header);
    return status;
}

static tslt_status write_tensor(const tslt_tensor *tensor, bool is_big_endian, tslt_arena *arena,
                                tslt_sink *sink, tslt_error *error) {
    const tslt_encoded *content = tslt_tensor_encoded(tensor);
    tslt_blob bytes = content ? content->blocks : tensor->bytes;
    if (is_big_endian)
        TSLT_TRY(tslt_gguf_swap(arena, tensor, content ? content->encoding : NULL, &bytes, error));
    return tslt_sink_write_blob(sink, bytes, error);
}

tslt_status tslt_gguf_write_image(const tslt_gguf_image *image, tslt_arena *arena, tslt_sink *sink,
                                  tslt_error *error) {
    tslt_buffer header = {0};
    tslt_status status = build_header(image, arena, &header, error);
    if (status == TSLT_OK)
        status = tslt_sink_write(sink, header.data, header.size, error);
    tslt_buffer_free(&header);
    TSLT_TRY(status);
    for (size_t i = 0; i < image->tensor_count; i++) {
        const tslt_tensor *tensor = image->tensors[i];
        TSLT_TRY(tslt_sink_align(sink, image->alignment, error));
        TSLT_TRY(tslt_in_tensor(write_tensor(tensor, image->is_big_endian, arena, sink, error),
                                tensor, error));
    }
    return tslt_sink_align(sink, image->alignment, error);
}

/* A name or a rank that the input had is passed on: some programs have wider limits than ggml. */
static tslt_status check_tensors(const tslt_contents *contents, const tslt_gguf_image *image,
                                 tslt_error *error) {
    tslt_problems problems = {0};
    for (size_t i = 0; i < image->tensor_count; i++) {
        const tslt_tensor *tensor = image->tensors[i];
        const tslt_tensor *old =
            contents->input ? contents->input->tensors.items[contents->provenance[i].index] : NULL;
        const tslt_encoded *content = tslt_tensor_encoded(tensor);
        bool is_legal = tensor->name.size && tensor->name.size <= TSLT_GGUF_LONGEST_NAME &&
                        tslt_utf8_valid(tensor->name) &&
                        !memchr(tensor->name.data, 0, tensor->name.size);
        if (!is_legal && !(old && tslt_string_equal(old->name, tensor->name)))
            tslt_problems_add(&problems,
                              "the name %s is not text of 1 to %d bytes; --map would rename it",
                              tslt_quote(tensor->name).text, TSLT_GGUF_LONGEST_NAME);
        if (tensor->rank > TSLT_GGUF_HIGHEST_RANK && !old)
            tslt_problems_add(&problems, "%s has rank %u, above %d; --exclude would leave it out",
                              tslt_quote(tensor->name).text, tensor->rank, TSLT_GGUF_HIGHEST_RANK);
        if (image->is_big_endian && content && content->encoding->has_words)
            tslt_problems_add(&problems, "%s is %s, which has no big-endian form",
                              tslt_quote(tensor->name).text, content->encoding->name);
    }
    return tslt_problems_finish(&problems, "gguf cannot hold this", error);
}

static tslt_status check_alignment(const tslt_contents *contents, uint32_t alignment,
                                   tslt_error *error) {
    bool is_old =
        contents->input && alignment == ((const tslt_gguf_file *)contents->input->state)->alignment;
    return is_old || !(alignment & (alignment - 1))
               ? TSLT_OK
               : tslt_fail_refused(error, TSLT_GGUF_ALIGNMENT " must be a power of two");
}

static tslt_gguf_image choose_form(const tslt_contents *contents, const tslt_options *options) {
    const tslt_gguf_file *old = contents->keeps_form ? contents->input->state : NULL;
    const char *order = options->to.variant;
    return (tslt_gguf_image){.tensor_count = contents->tensor_count,
                             .version = old ? old->header.version : 3,
                             .is_big_endian = order ? strcmp(order, TSLT_GGUF_BIG_ENDIAN) == 0
                                                    : old && old->header.is_big_endian};
}

tslt_status tslt_gguf_write(const tslt_contents *contents, const tslt_options *options,
                            tslt_output *output, tslt_error *error) {
    tslt_file *metadata = TSLT_NEW(output->arena, tslt_file);
    const tslt_tensor **tensors =
        tslt_arena_copy(output->arena, contents->tensors, contents->tensor_count * sizeof *tensors);
    TSLT_NEED(metadata && tensors, error);
    TSLT_TRY(tslt_gguf_collect_metadata(output->arena, contents, metadata, error));
    tslt_gguf_image image = choose_form(contents, options);
    TSLT_TRY(tslt_gguf_alignment(metadata, &image.alignment, error));
    TSLT_TRY(check_alignment(contents, image.alignment, error));
    if (options->quantize)
        TSLT_TRY(tslt_gguf_quantize(contents, options, tensors, metadata, error));
    else if (!options->weights)
        TSLT_TRY(tslt_gguf_label_cast(options->dtype, metadata, error));
    image.tensors = tensors;
    image.keys[0] = metadata;
    TSLT_TRY(check_tensors(contents, &image, error));
    TSLT_TRY(tslt_gguf_write_splits(&image, contents, options, output, error));
    if (!contents->input)
        tslt_note("this GGUF holds the tensors under their own names. To run a model, llama.cpp "
                  "also needs its own names, settings and tokenizer, which its "
                  "convert_hf_to_gguf.py supplies");
    return TSLT_OK;
}
