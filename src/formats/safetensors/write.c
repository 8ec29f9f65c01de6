/* Writing one safetensors file. */
#include "base/context.h"
#include "base/limits.h"
#include "base/text.h"
#include "formats/safetensors/safetensors.h"

#define ALIGNMENTS 4
#define HEADER_PIECE ((size_t)1 << 20)

/* The format allows no gaps, so tensors are aligned by storing the widest elements first. */
static unsigned alignment_class(const tslt_tensor *tensor) {
    size_t width = tslt_dtype_width(tensor->dtype);
    return width >= 8 ? 0 : width == 4 ? 1 : width == 2 ? 2 : 3;
}

static void append_entry(tslt_buffer *header, const tslt_tensor *tensor, uint64_t begin) {
    tslt_buffer_json_string(header, tensor->name);
    tslt_buffer_text(header, ":{\"dtype\":\"");
    tslt_buffer_text(header, tslt_safetensors_types[tensor->dtype]);
    tslt_buffer_text(header, "\",\"shape\":[");
    for (size_t axis = 0; axis < tensor->rank; axis++) {
        tslt_buffer_text(header, axis ? "," : "");
        tslt_buffer_integer(header, tensor->shape[axis]);
    }
    tslt_buffer_text(header, "],\"data_offsets\":[");
    tslt_buffer_integer(header, (int64_t)begin);
    tslt_buffer_text(header, ",");
    tslt_buffer_integer(header, (int64_t)(begin + tensor->bytes.size));
    tslt_buffer_text(header, "]}");
}

/* Passes on a part of the header, after the place for its size. */
static tslt_status write_piece(tslt_buffer *piece, tslt_sink *sink, uint64_t *size,
                               tslt_error *error) {
    TSLT_NEED(!piece->failed, error);
    bool is_first = !*size;
    *size += piece->size;
    if (*size > TSLT_MAX_HEADER_SIZE)
        return tslt_fail_refused(error, "the header would be past safetensors' limit of 100 MB; "
                                        "--shard-size would split it");
    if (is_first)
        TSLT_TRY(tslt_sink_write(sink, size, sizeof *size, error));
    TSLT_TRY(tslt_sink_write(sink, piece->data, piece->size, error));
    piece->size = 0;
    return TSLT_OK;
}

/* A large header goes out in pieces where its size can be filled in afterwards. */
static tslt_status write_header(tslt_buffer *header, const tslt_contents *contents, tslt_sink *sink,
                                tslt_error *error) {
    uint64_t start = sink->position, size = 0;
    tslt_buffer_text(header, "{");
    for (size_t i = 0; i < contents->metadata_count; i++) {
        tslt_buffer_text(header, i ? "," : "\"" TSLT_SAFETENSORS_METADATA "\":{");
        tslt_buffer_json_string(header, contents->metadata[i].key);
        tslt_buffer_text(header, ":");
        tslt_buffer_json_string(header, contents->metadata[i].value);
    }
    tslt_buffer_text(header, contents->metadata_count ? "}" : "");
    uint64_t next[ALIGNMENTS] = {0};
    for (size_t i = 0; i < contents->tensor_count; i++)
        for (unsigned later = alignment_class(contents->tensors[i]) + 1; later < ALIGNMENTS;
             later++)
            next[later] += contents->tensors[i]->bytes.size;
    for (size_t i = 0; i < contents->tensor_count; i++) {
        const tslt_tensor *tensor = contents->tensors[i];
        tslt_buffer_text(header, i || contents->metadata_count ? "," : "");
        append_entry(header, tensor, next[alignment_class(tensor)]);
        next[alignment_class(tensor)] += tensor->bytes.size;
        if (header->size > HEADER_PIECE && sink->seekable)
            TSLT_TRY(write_piece(header, sink, &size, error));
    }
    bool is_in_pieces = size;
    tslt_buffer_text(header, "}");
    uint64_t end = 8 + size + header->size;
    tslt_buffer_fill(header, ' ', tslt_round_up(end, 64) - end);
    TSLT_TRY(write_piece(header, sink, &size, error));
    return is_in_pieces ? tslt_sink_patch(sink, start, &size, sizeof size, error) : TSLT_OK;
}

tslt_status tslt_safetensors_write(const tslt_contents *contents, const tslt_options *options,
                                   tslt_output *output, tslt_error *error) {
    (void)options;
    tslt_sink *sink = output->sink;
    tslt_buffer header = {0};
    tslt_status status = write_header(&header, contents, sink, error);
    tslt_buffer_free(&header);
    TSLT_TRY(status);
    for (unsigned turn = 0; turn < ALIGNMENTS; turn++)
        for (size_t i = 0; i < contents->tensor_count; i++) {
            const tslt_tensor *tensor = contents->tensors[i];
            if (alignment_class(tensor) == turn)
                TSLT_TRY(tslt_in_tensor(tslt_sink_write_blob(sink, tensor->bytes, error), tensor,
                                        error));
        }
    return TSLT_OK;
}

tslt_status tslt_safetensors_check(const tslt_contents *contents, tslt_error *error) {
    tslt_problems problems = {0};
    int64_t total = 0;
    for (size_t i = 0; i < contents->tensor_count; i++) {
        const tslt_tensor *tensor = contents->tensors[i];
        if (tslt_string_is(tensor->name, TSLT_SAFETENSORS_METADATA))
            tslt_problems_add(&problems, "the name %s is reserved; --map would rename it",
                              tslt_quote(tensor->name).text);
        if (tensor->count * tslt_dtype_bits(tensor->dtype) % 8)
            tslt_problems_add(&problems, "%s does not fill whole bytes; --dtype float16 would",
                              tslt_quote(tensor->name).text);
        if (!tslt_add(total, tensor->bytes.size, &total))
            tslt_problems_add(&problems, "%s ends past 8 EiB", tslt_quote(tensor->name).text);
    }
    return tslt_problems_finish(&problems, "safetensors cannot hold this", error);
}
