/* A .bin array is two big-endian blocks, the shape info and the elements. Each starts with the name
 * of a mode, a count, and the name of a type. */
#include "formats/nd4j/bin.h"

#include "base/context.h"
#include "base/text.h"
#include "file/format.h"
#include "file/tensor_limit.h"
#include "tensor/strided.h"

/* From here on, the rest are counted before they are listed. */
#define MANY_ARRAYS 200000

static const struct mode {
    const char *name;
    size_t count_width;
} modes[] = {
    {"MIXED_DATA_TYPES", 8}, {"LONG_SHAPE", 8}, {"JAVACPP", 4}, {"HEAP", 4}, {"DIRECT", 4}};

static tslt_string take(tslt_java_input *from, size_t size) {
    TSLT_INVARIANT(from->rest.data);
    from->ran_out |= size > from->rest.size;
    tslt_string taken = {from->rest.data, from->ran_out ? 0 : size};
    from->rest = (tslt_string){taken.data + taken.size, from->rest.size - taken.size};
    return taken;
}

int64_t tslt_java_integer(tslt_java_input *from, size_t width) {
    tslt_string bytes = take(from, width);
    uint64_t value = bytes.size && bytes.data[0] & 0x80 ? UINT64_MAX : 0;
    for (size_t i = 0; i < bytes.size; i++)
        value = value << 8 | (uint8_t)bytes.data[i];
    return (int64_t)value;
}

tslt_string tslt_java_text(tslt_java_input *from) {
    return take(from, (uint16_t)tslt_java_integer(from, 2));
}

static const struct mode *take_mode(tslt_java_input *from) {
    tslt_string name = tslt_java_text(from);
    for (size_t i = 0; i < TSLT_COUNT(modes); i++)
        if (tslt_string_is(name, modes[i].name))
            return &modes[i];
    return NULL;
}

tslt_status tslt_bin_head_read(const tslt_blob *blob, tslt_bin_head *out, tslt_error *error) {
    out->size = tslt_min(blob->size, sizeof out->bytes);
    return tslt_blob_read(blob, 0, out->size, out->bytes, error);
}

bool tslt_bin_is_array(const tslt_bin_head *head) {
    return take_mode(&(tslt_java_input){{head->bytes, head->size}});
}

static tslt_status fail_header(tslt_error *error) {
    return tslt_fail_invalid(error, "truncated", "the array's header is truncated or damaged");
}

static tslt_status take_block(tslt_java_input *from, uint64_t *count, tslt_dtype *dtype,
                              tslt_error *error) {
    const struct mode *mode = take_mode(from);
    *count = mode ? (uint64_t)tslt_java_integer(from, mode->count_width) : 0;
    tslt_string name = tslt_java_text(from);
    if (!mode || from->ran_out || *count > INT64_MAX)
        return fail_header(error);
    const tslt_nd4j_type *type = tslt_nd4j_type_named(name);
    if (tslt_string_is(name, "COMPRESSED"))
        return tslt_fail_unsupported(error, "ND4J's compressed arrays are not read");
    if (!type)
        return tslt_fail_invalid(error, "bad_dtype", "%s is not a type of ND4J",
                                 tslt_quote(name).text);
    *dtype = type->dtype;
    return TSLT_OK;
}

static tslt_status take_shape_info(tslt_java_input *from, tslt_shape_info *info,
                                   tslt_error *error) {
    tslt_dtype dtype;
    TSLT_TRY(take_block(from, &info->count, &dtype, error));
    if (dtype != TSLT_INT32 && dtype != TSLT_INT64)
        return tslt_fail_invalid(error, "bad_shape", "the shape info has the type %s",
                                 tslt_dtype_name(dtype));
    TSLT_TRY(tslt_shape_info_admit(info->count, error));
    for (size_t i = 0; i < info->count; i++)
        info->values[i] = tslt_java_integer(from, tslt_dtype_width(dtype));
    return from->ran_out ? fail_header(error) : TSLT_OK;
}

tslt_status tslt_bin_read(tslt_tensor *tensor, const tslt_bin_head *head, tslt_blob blob,
                          uint64_t *size, tslt_error *error) {
    tslt_java_input from = {{head->bytes, head->size}};
    tslt_shape_info info = {0};
    TSLT_TRY(take_shape_info(&from, &info, error));
    const tslt_nd4j_type *flagged = tslt_nd4j_type_flagged(tslt_shape_info_flags(&info));
    tslt_dtype dtype = flagged ? flagged->dtype : TSLT_DTYPE_UNKNOWN;
    uint64_t count = 0;
    /* An empty array may end with its shape info. */
    if (from.rest.size || !flagged || !tslt_shape_info_is_empty(&info))
        TSLT_TRY(take_block(&from, &count, &dtype, error));
    TSLT_TRY(tslt_nd4j_set_shape(tensor, dtype, &info, error));
    if (dtype == TSLT_STRING && tensor->count)
        return tslt_fail_invalid(error, "no_data",
                                 "ND4J leaves the strings out when it saves a .bin array");
    uint64_t start = head->size - from.rest.size;
    uint64_t bytes = dtype == TSLT_STRING ? 0 : tslt_dtype_size(dtype, count);
    if (bytes > blob.size - start)
        return tslt_fail_invalid(error, "truncated",
                                 "the array is truncated: %" PRIu64 " bytes are left for %" PRIu64
                                 " elements of %s",
                                 blob.size - start, count, tslt_dtype_name(dtype));
    *size = start + bytes;
    return tslt_nd4j_set_numbers(tensor, &info, tslt_blob_slice(blob, start, bytes), true, error);
}

/* So many programs write ".bin" that the extension is no evidence. */
static tslt_match probe(const tslt_source *source) {
    tslt_java_input start = {source->head};
    return take_mode(&start) ? TSLT_MATCH_CERTAIN : TSLT_MATCH_NONE;
}

/* The size of the array at `offset`; 0 if there is none, or it is broken. */
static uint64_t size_at(const tslt_source *source, uint64_t offset) {
    tslt_blob rest = tslt_blob_of_source(source, offset, source->size - offset);
    tslt_arena *arena = tslt_arena_new();
    tslt_bin_head head;
    uint64_t size = 0;
    if (!arena || tslt_bin_head_read(&rest, &head, NULL) != TSLT_OK ||
        tslt_bin_read(tslt_tensor_new(arena, NULL), &head, rest, &size, NULL) != TSLT_OK)
        size = 0;
    tslt_arena_release(arena);
    return size;
}

static tslt_status count_ahead(const tslt_source *source, uint64_t offset, uint64_t count,
                               tslt_error *error) {
    for (uint64_t size; offset < source->size && (size = size_at(source, offset)); offset += size) {
        TSLT_TRY(tslt_admit_tensors(++count, error));
        TSLT_TRY(tslt_progress(offset, source->size, error));
    }
    return TSLT_OK;
}

/* Arrays that were written to one stream follow each other. */
static tslt_status open_file(tslt_file *file, tslt_error *error) {
    const tslt_source *source = file->source;
    uint64_t offset = 0;
    do {
        tslt_blob rest = tslt_blob_of_source(source, offset, source->size - offset);
        tslt_bin_head head;
        TSLT_TRY(tslt_bin_head_read(&rest, &head, error));
        if (!tslt_bin_is_array(&head))
            return tslt_fail_at(error, offset ? "trailing_data" : "bad_magic", offset,
                                "no ND4J array starts here");
        tslt_string path = tslt_arena_printf(file->arena, "arrays[%zu]", file->tensors.count);
        TSLT_NEED(path.data, error);
        tslt_tensor *tensor;
        TSLT_TRY(tslt_file_add_tensor(file, file->stem, path, &tensor, error));
        tensor->offset = (int64_t)offset;
        tslt_error caught;
        uint64_t size = rest.size;
        tslt_status status = tslt_bin_read(tensor, &head, rest, &size, &caught);
        if (tensor->dtype == TSLT_DTYPE_UNKNOWN && status != TSLT_OK)
            return tslt_in_tensor(tslt_pass(status, &caught, error), tensor, error);
        TSLT_TRY(tslt_tensor_catch(tensor, status, &caught, error));
        offset += size;
        if (file->tensors.count == MANY_ARRAYS)
            TSLT_TRY(count_ahead(source, offset, MANY_ARRAYS, error));
    } while (offset < source->size);
    return TSLT_OK;
}

static void put_integer(tslt_buffer *out, uint64_t value, size_t width) {
    value = __builtin_bswap64(value << (64 - 8 * width));
    tslt_buffer_append(out, &value, width);
}

static void put_block(tslt_buffer *out, uint64_t count, tslt_dtype dtype) {
    const char *mode = modes[0].name, *type = tslt_nd4j_type_of(dtype)->name;
    put_integer(out, strlen(mode), 2);
    tslt_buffer_text(out, mode);
    put_integer(out, count, modes[0].count_width);
    put_integer(out, strlen(type), 2);
    tslt_buffer_text(out, type);
}

static tslt_status read_first_shape_info(const tslt_file *file, tslt_shape_info *out,
                                         tslt_error *error) {
    tslt_blob all = tslt_blob_of_source(file->source, 0, file->source->size);
    tslt_bin_head head;
    TSLT_TRY(tslt_bin_head_read(&all, &head, error));
    return take_shape_info(&(tslt_java_input){{head.bytes, head.size}}, out, error);
}

static tslt_status write_file(const tslt_contents *contents, const tslt_options *options,
                              tslt_output *output, tslt_error *error) {
    (void)options;
    const tslt_tensor *tensor = contents->tensors[0];
    tslt_shape_info info, replaced = {0};
    tslt_blob bytes;
    if (contents->origin)
        TSLT_TRY(read_first_shape_info(contents->origin, &replaced, error));
    TSLT_TRY(tslt_nd4j_arrange(output->arena, tensor, &replaced, &info, &bytes, error));
    tslt_buffer out = {0};
    put_block(&out, info.count, TSLT_INT64);
    for (size_t i = 0; i < info.count; i++)
        put_integer(&out, (uint64_t)info.values[i], 8);
    put_block(&out, tensor->count, tensor->dtype);
    tslt_string header = tslt_buffer_finish(&out, output->arena);
    TSLT_NEED(header.data, error);
    TSLT_TRY(tslt_tensor_swapped_bytes(output->arena, tensor, bytes, &bytes, error));
    TSLT_TRY(tslt_sink_write(output->sink, header.data, header.size, error));
    return tslt_sink_write_blob(output->sink, bytes, error);
}

const tslt_format tslt_format_nd4j = {
    .name = "nd4j",
    .extensions = {".bin"},
    .holds = {.dtypes = TSLT_ND4J_DTYPES, .layouts = TSLT_BIT(TSLT_DENSE), .any_names = true},
    .probe = probe,
    .open = open_file,
    .write = write_file,
};
