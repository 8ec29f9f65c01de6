/* Writing one safetensors file, or shards and their index. */
#include "base/context.h"
#include "base/limits.h"
#include "base/path.h"
#include "base/text.h"
#include "formats/safetensors/safetensors.h"
#include "tenslate/core/jobs.h"

#define DEFAULT_SHARD_SIZE UINT64_C(5000000000)
#define ALIGNMENTS 4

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

static void append_header(tslt_buffer *header, const tslt_contents *contents) {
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
    }
    tslt_buffer_text(header, "}");
    tslt_buffer_fill(header, ' ', tslt_round_up(8 + header->size, 64) - 8 - header->size);
}

static tslt_status write_header(const tslt_buffer *header, tslt_sink *sink, tslt_error *error) {
    TSLT_NEED(!header->failed, error);
    if (header->size > TSLT_MAX_HEADER_SIZE)
        return tslt_fail_refused(error, "the header would be past safetensors' limit of 100 MB; "
                                        "--shard-size would split it");
    TSLT_TRY(tslt_sink_write(sink, &header->size, 8, error));
    return tslt_sink_write(sink, header->data, header->size, error);
}

static tslt_status write_single(const tslt_contents *contents, tslt_sink *sink, tslt_error *error) {
    tslt_buffer header = {0};
    append_header(&header, contents);
    tslt_status status = write_header(&header, sink, error);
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

/* How many tensors from `first` on go in one shard: at least one, however large. */
static size_t shard_length(const tslt_contents *contents, size_t first, uint64_t limit) {
    size_t end = first + 1;
    for (uint64_t size = contents->tensors[first]->bytes.size; end < contents->tensor_count; end++)
        if ((size += contents->tensors[end]->bytes.size) > limit)
            break;
    return end - first;
}

static tslt_string shard_prefix(const char *index_path) {
    tslt_string prefix = tslt_string_of(tslt_path_base(index_path));
    prefix.size -=
        tslt_string_ends(prefix, TSLT_SAFETENSORS_INDEX) ? strlen(TSLT_SAFETENSORS_INDEX) : 0;
    prefix.size -= tslt_string_ends(prefix, ".safetensors") ? strlen(".safetensors") : 0;
    return prefix;
}

static tslt_status name_shard(const tslt_output *output, size_t number, size_t count,
                              const char **out, tslt_error *error) {
    tslt_string prefix = shard_prefix(output->path);
    if (!tslt_utf8_valid(prefix))
        return tslt_fail_refused(error, "an index can name only shards whose names are UTF-8");
    *out = tslt_arena_printf(output->arena, "%.*s-%05zu-of-%05zu.safetensors", (int)prefix.size,
                             prefix.data, number, count)
               .data;
    TSLT_NEED(*out, error);
    return TSLT_OK;
}

/* An index being built. */
typedef struct weight_map {
    tslt_buffer entries;
    uint64_t total_size;
} weight_map;

static void add_to_index(weight_map *index, const tslt_contents *shard, const char *name) {
    for (size_t i = 0; i < shard->tensor_count; i++) {
        tslt_buffer_text(&index->entries, index->entries.size ? ",\n    " : "\n    ");
        tslt_buffer_json_string(&index->entries, shard->tensors[i]->name);
        tslt_buffer_text(&index->entries, ": ");
        tslt_buffer_json_string(&index->entries, tslt_string_of(name));
        index->total_size += shard->tensors[i]->bytes.size;
    }
}

/* Writes the index if `status` is TSLT_OK, and frees it. */
static tslt_status finish_index(weight_map *index, tslt_status status, tslt_sink *sink,
                                tslt_error *error) {
    tslt_buffer text = {0};
    tslt_buffer_printf(
        &text, "{\n  \"metadata\": {\n    \"total_size\": %" PRIu64 "\n  },\n  \"weight_map\": {",
        index->total_size);
    tslt_buffer_append(&text, index->entries.data, index->entries.size);
    tslt_buffer_text(&text, "\n  }\n}\n");
    if (status == TSLT_OK)
        status = text.failed || index->entries.failed
                     ? tslt_fail_memory(error)
                     : tslt_sink_write(sink, text.data, text.size, error);
    tslt_buffer_free(&text);
    tslt_buffer_free(&index->entries);
    return status;
}

static tslt_status write_shards(const tslt_contents *contents, uint64_t limit, tslt_output *output,
                                weight_map *index, tslt_error *error) {
    size_t count = 0;
    for (size_t first = 0; first < contents->tensor_count; count++)
        first += shard_length(contents, first, limit);
    if (!count && contents->metadata_count)
        return tslt_fail_refused(error, "without a tensor there is no shard to hold the metadata");
    tslt_contents shard = *contents;
    for (size_t first = 0, number = 1; number <= count; first += shard.tensor_count, number++) {
        shard.tensors = contents->tensors + first;
        shard.tensor_count = shard_length(contents, first, limit);
        const char *name;
        tslt_sink *sink;
        TSLT_TRY(name_shard(output, number, count, &name, error));
        TSLT_TRY(tslt_output_add(output, name, &sink, &name, error));
        TSLT_TRY(write_single(&shard, sink, error));
        TSLT_TRY(tslt_sink_flush(sink, error));
        tslt_sink_free(sink);
        add_to_index(index, &shard, name);
    }
    return TSLT_OK;
}

static tslt_status check_tensors(const tslt_contents *contents, tslt_error *error) {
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

tslt_status tslt_safetensors_write(const tslt_contents *contents, const tslt_options *options,
                                   tslt_output *output, tslt_error *error) {
    TSLT_TRY(check_tensors(contents, error));
    if (!options->shard_size && !tslt_path_has_extension(output->path, TSLT_SAFETENSORS_INDEX))
        return write_single(contents, output->sink, error);
    weight_map index = {0};
    uint64_t limit = options->shard_size ? options->shard_size : DEFAULT_SHARD_SIZE;
    return finish_index(&index, write_shards(contents, limit, output, &index, error), output->sink,
                        error);
}

/* `names` holds those of the parts before this one. */
static tslt_status join_part(const char *part, const char *name, tslt_output *output,
                             tslt_map *names, weight_map *index, tslt_error *error) {
    tslt_file *file;
    TSLT_TRY(tslt_file_open(part, NULL, &file, error));
    bool is_shard = file->format == &tslt_format_safetensors && !file->companions.count;
    bool held = tslt_arena_hold(output->arena, file->arena);
    tslt_file_close(file);
    TSLT_NEED(held, error);
    if (!is_shard)
        return tslt_fail_argument(error, "a shard must be one safetensors file");
    for (size_t i = 0; i < file->tensors.count; i++) {
        const tslt_tensor *tensor;
        TSLT_TRY(tslt_tensor_resolve(file->tensors.items[i], &tensor, error));
        size_t *seen = tslt_map_at(names, output->arena, tensor->name);
        TSLT_NEED(seen, error);
        if (*seen != TSLT_ABSENT)
            return tslt_fail_refused(error, "%s is in two shards", tslt_quote(tensor->name).text);
        *seen = i;
    }
    TSLT_TRY(tslt_output_adopt(output, name, part, &name, error));
    add_to_index(index, &(tslt_contents){file->tensors.items, file->tensors.count}, name);
    return TSLT_OK;
}

tslt_status tslt_shards_join(const char *const *parts, size_t count, const char *path,
                             const tslt_options *options, tslt_error *error) {
    if (!tslt_path_has_extension(path, TSLT_SAFETENSORS_INDEX))
        return tslt_in_file(
            tslt_fail_argument(error, "the name of an index ends in " TSLT_SAFETENSORS_INDEX), path,
            error);
    tslt_output *output;
    TSLT_TRY(tslt_output_open(path, tslt_options_or_defaults(options)->force, &output, error));
    tslt_map names = {0};
    weight_map index = {0};
    tslt_status status = TSLT_OK;
    for (size_t i = 0; i < count && status == TSLT_OK; i++) {
        const char *name;
        status = name_shard(output, i + 1, count, &name, error);
        if (status == TSLT_OK)
            status = tslt_in_file(join_part(parts[i], name, output, &names, &index, error),
                                  parts[i], error);
    }
    return tslt_output_finish(output, finish_index(&index, status, output->sink, error), error);
}
