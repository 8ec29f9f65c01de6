/* A tensor from an ArrowSchema and its ArrowArrays. */
#include "base/context.h"
#include "base/text.h"
#include "formats/arrow/c_data.h"

#include <stdlib.h>

/* The interface gives no sizes: a buffer is as long as its array needs. */
#define UNKNOWN_SIZE ((uint64_t)INT64_MAX)

static tslt_status take_text(tslt_arena *arena, const char **encoded, tslt_string *out,
                             tslt_error *error) {
    uint32_t size = tslt_load_u32(*encoded);
    if (size > INT32_MAX)
        return tslt_fail_argument(error, "the Arrow schema's metadata has a negative length");
    *out = tslt_arena_string(arena, (tslt_string){*encoded + sizeof size, size});
    TSLT_NEED(out->data, error);
    *encoded += sizeof size + size;
    return TSLT_OK;
}

static tslt_status decode_metadata(tslt_arena *arena, const char *encoded, tslt_column *out,
                                   tslt_error *error) {
    tslt_pairs pairs = {0};
    int32_t count = (int32_t)tslt_load_u32(encoded);
    for (encoded += sizeof count; count > 0; count--) {
        tslt_pair pair;
        TSLT_TRY(take_text(arena, &encoded, &pair.key, error));
        TSLT_TRY(take_text(arena, &encoded, &pair.value, error));
        TSLT_NEED(TSLT_PUSH(arena, pairs, pair), error);
    }
    out->metadata = pairs.items;
    out->metadata_count = pairs.count;
    return TSLT_OK;
}

static tslt_status parse_format(const struct ArrowSchema *schema, tslt_column *out,
                                tslt_error *error) {
    tslt_string format = tslt_string_of(schema->format);
    if (schema->dictionary)
        return tslt_fail_unsupported(error, "an Arrow dictionary is not a tensor; decode it first");
    for (const tslt_leaf_format *row = tslt_leaf_formats; row->format; row++)
        if (tslt_string_is(format, row->format)) {
            out->kind = row->kind;
            out->dtype = row->dtype;
            return TSLT_OK;
        }
    if (tslt_string_is(format, "vu") || tslt_string_is(format, "vz")) {
        out->kind = format.data[1] == 'u' ? TSLT_COLUMN_TEXT : TSLT_COLUMN_BINARY;
        out->dtype = TSLT_INT64;
        out->has_views = true;
        return TSLT_OK;
    }
    if (!tslt_string_starts(format, "+w:"))
        return tslt_fail_unsupported(
            error,
            "an Arrow array of format %s%s is not a tensor; give numbers, booleans, strings, "
            "fixed-size lists of them or a fixed_shape_tensor",
            tslt_quote(format).text, tslt_string_is(format, "+s") ? " (a table or a struct)" : "");
    char *end;
    out->kind = TSLT_COLUMN_FIXED_LIST;
    out->list_size = strtoll(format.data + 3, &end, 10);
    if (*end || end == format.data + 3 || out->list_size < 0 || schema->n_children != 1)
        return tslt_fail_argument(error, "the Arrow schema of format %s is malformed",
                                  tslt_quote(format).text);
    return TSLT_OK;
}

static tslt_status read_schema(tslt_arena *arena, const struct ArrowSchema *schema, size_t depth,
                               const tslt_column **out, tslt_error *error) {
    if (!schema->release)
        return tslt_fail_argument(error, "the Arrow schema has been released");
    if (depth > TSLT_MAX_RANK)
        return tslt_fail_limit(error, "the rank is past the limit of %d", TSLT_MAX_RANK);
    tslt_column *column = TSLT_NEW(arena, tslt_column);
    TSLT_NEED(column, error);
    *out = column;
    column->name = tslt_arena_string(arena, tslt_string_of(schema->name));
    TSLT_NEED(column->name.data, error);
    if (schema->metadata)
        TSLT_TRY(decode_metadata(arena, schema->metadata, column, error));
    TSLT_TRY(parse_format(schema, column, error));
    if (column->kind != TSLT_COLUMN_FIXED_LIST)
        return TSLT_OK;
    column->child_count = 1;
    return read_schema(arena, schema->children[0], depth + 1, &column->children, error);
}

/* A view is a length, and then a short string itself, or a prefix, a buffer and a place in it. */
#define VIEW_SIZE 16
#define MAX_INLINE_VIEW 12

static tslt_status viewed_string(const struct ArrowArray *array, uint64_t row, tslt_string *out,
                                 tslt_error *error) {
    const char *view = (const char *)array->buffers[1] + row * VIEW_SIZE;
    *out = (tslt_string){view + 4, tslt_load_u32(view)};
    if (out->size <= MAX_INLINE_VIEW)
        return TSLT_OK;
    const uint64_t *sizes = array->buffers[array->n_buffers - 1];
    uint32_t buffer = tslt_load_u32(view + 8), start = tslt_load_u32(view + 12);
    if (buffer >= array->n_buffers - 3 || !tslt_range_fits(start, out->size, sizes[buffer]))
        return tslt_fail_invalid(error, "bad_offsets", "string %" PRIu64 " lies outside its buffer",
                                 row);
    out->data = (const char *)array->buffers[2 + buffer] + start;
    return TSLT_OK;
}

static tslt_status gather_views(const struct ArrowArray *array, uint64_t *offsets,
                                tslt_buffer *characters, tslt_error *error) {
    const uint8_t *validity = array->null_count ? array->buffers[0] : NULL;
    for (int64_t row = array->offset; row < array->offset + array->length; row++) {
        tslt_string text = {0};
        if (!validity || validity[row / 8] >> row % 8 & 1)
            TSLT_TRY(viewed_string(array, (uint64_t)row, &text, error));
        tslt_buffer_append(characters, text.data, text.size);
        offsets[row + 1] = characters->size;
    }
    return TSLT_OK;
}

/* Makes the offsets and characters that other strings have. */
static tslt_status read_views(tslt_arena *arena, const struct ArrowArray *array,
                              tslt_column_data *out, tslt_error *error) {
    int64_t end;
    if (array->offset < 0 || array->length < 0 || !tslt_add(array->offset, array->length, &end) ||
        (array->length && !array->buffers[1]))
        return tslt_fail_argument(error, "the Arrow array of string views is malformed");
    uint64_t *offsets = TSLT_NEW_ARRAY(arena, uint64_t, (uint64_t)end + 1);
    TSLT_NEED(offsets, error);
    tslt_buffer gathered = {0};
    tslt_status status = gather_views(array, offsets, &gathered, error);
    tslt_string characters = tslt_buffer_finish(&gathered, arena);
    TSLT_TRY(status);
    TSLT_NEED(characters.data, error);
    out->buffers[TSLT_BUFFER_VALUES] = (tslt_column_buffer){(const uint8_t *)offsets, UNKNOWN_SIZE};
    out->buffers[TSLT_BUFFER_CHARACTERS] =
        (tslt_column_buffer){(const uint8_t *)characters.data, characters.size};
    return TSLT_OK;
}

static tslt_status read_array(tslt_arena *arena, const tslt_column *column,
                              const struct ArrowArray *array, tslt_column_data *out,
                              tslt_error *error) {
    int64_t buffers = column->child_count ? 1 : tslt_column_has_strings(column) ? 3 : 2;
    if ((column->has_views ? array->n_buffers < buffers : array->n_buffers != buffers) ||
        array->n_children != (int64_t)column->child_count)
        return tslt_fail_argument(error, "the Arrow array does not match its schema");
    *out = (tslt_column_data){array->length, array->offset, array->null_count};
    /* In memory a producer need not fill in the bitmap of an array without nulls. */
    for (int64_t i = array->null_count ? 0 : 1; i < buffers; i++)
        if (array->buffers[i])
            out->buffers[i] = (tslt_column_buffer){array->buffers[i], UNKNOWN_SIZE};
    if (column->has_views)
        return read_views(arena, array, out, error);
    if (!column->child_count)
        return TSLT_OK;
    tslt_column_data *child = TSLT_NEW(arena, tslt_column_data);
    TSLT_NEED(child, error);
    out->children = child;
    return read_array(arena, column->children, array->children[0], child, error);
}

static void release_array(void *owner) {
    struct ArrowArray *array = owner;
    if (array->release)
        array->release(array);
}

/* Moves the array into the arena. It is left as it was only if that fails. */
static tslt_status add_batch(tslt_arena *arena, tslt_column_batches *batches,
                             struct ArrowArray *array, tslt_error *error) {
    if (!array->release)
        return tslt_fail_argument(error, "the Arrow array has been released");
    struct ArrowArray *moved = tslt_arena_copy(arena, array, sizeof *array);
    TSLT_NEED(moved, error);
    array->release = NULL;
    TSLT_NEED(tslt_arena_own(arena, release_array, moved), error);
    tslt_column_data data;
    TSLT_TRY(read_array(arena, batches->column, moved, &data, error));
    TSLT_NEED(TSLT_PUSH(arena, batches->data, data), error);
    return TSLT_OK;
}

static tslt_status fail_stream(struct ArrowArrayStream *stream, int code, tslt_error *error) {
    const char *reason = stream->get_last_error(stream);
    return tslt_fail_argument(error, "the Arrow stream failed: %s",
                              tslt_quote(tslt_string_of(reason ? reason : strerror(code))).text);
}

static tslt_status add_stream(tslt_arena *arena, tslt_column_batches *batches,
                              struct ArrowArrayStream *stream, struct ArrowArray *array,
                              tslt_error *error) {
    for (;;) {
        TSLT_TRY(tslt_progress(batches->data.count, 0, error));
        struct ArrowArray next = {0};
        int code = stream->get_next(stream, &next);
        if (code)
            return fail_stream(stream, code, error);
        if (!next.release)
            return TSLT_OK;
        *array = next;
        TSLT_TRY(add_batch(arena, batches, array, error));
    }
}

/* Reads `array`, or else the arrays of `stream`, each of which passes through `array`. */
static tslt_status fill(tslt_tensor *tensor, const struct ArrowSchema *schema,
                        struct ArrowArrayStream *stream, struct ArrowArray *array,
                        tslt_error *error) {
    tslt_arena *arena = tensor->arena;
    tslt_column_batches *batches = TSLT_NEW(arena, tslt_column_batches);
    TSLT_NEED(batches, error);
    TSLT_TRY(read_schema(arena, schema, 0, &batches->column, error));
    tensor->name = batches->column->name;
    TSLT_TRY(stream ? add_stream(arena, batches, stream, array, error)
                    : add_batch(arena, batches, array, error));
    TSLT_TRY(tslt_column_to_tensor(batches, tensor, error));
    /* Any fault shows now, rather than at the first use. */
    tslt_status status = tensor->load ? tensor->load(tensor, error) : TSLT_OK;
    tensor->load = NULL;
    return status;
}

static tslt_status import(const struct ArrowSchema *schema, struct ArrowArrayStream *stream,
                          struct ArrowArray *array, tslt_tensor **out, tslt_error *error) {
    tslt_arena *arena = tslt_arena_new();
    /* A new arena has room for a tensor. */
    tslt_tensor *tensor = arena ? tslt_tensor_new(arena, NULL) : NULL;
    tslt_status status =
        tensor ? tslt_tensor_deliver(tensor, fill(tensor, schema, stream, array, error), out, error)
               : tslt_fail_memory(error);
    release_array(array);
    return status;
}

tslt_status tslt_tensor_import_arrow(const struct ArrowSchema *schema, struct ArrowArray *array,
                                     tslt_tensor **out, tslt_error *error) {
    *out = NULL;
    return import(schema, NULL, array, out, error);
}

tslt_status tslt_tensor_import_arrow_stream(struct ArrowArrayStream *stream, tslt_tensor **out,
                                            tslt_error *error) {
    *out = NULL;
    if (!stream->release)
        return tslt_fail_argument(error, "the Arrow stream has been released");
    struct ArrowSchema schema = {0};
    int code = stream->get_schema(stream, &schema);
    tslt_status status = code ? fail_stream(stream, code, error)
                              : import(&schema, stream, &(struct ArrowArray){0}, out, error);
    if (!code && schema.release)
        schema.release(&schema);
    stream->release(stream);
    return status;
}
