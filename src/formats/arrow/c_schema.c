#include "base/buffer.h"
#include "base/limits.h"
#include "base/text.h"
#include "formats/arrow/c_data.h"

#include <stdlib.h>

/* A format that ends in a colon is followed by parameters. */
static const struct c_format {
    const char *format;
    tslt_column_kind kind;
    tslt_dtype dtype;
    bool has_views;
    const char *other_type;
    int64_t other_size;
} formats[] = {
    {"b", TSLT_COLUMN_VALUES, TSLT_BOOL},
    {"c", TSLT_COLUMN_VALUES, TSLT_INT8},
    {"C", TSLT_COLUMN_VALUES, TSLT_UINT8},
    {"s", TSLT_COLUMN_VALUES, TSLT_INT16},
    {"S", TSLT_COLUMN_VALUES, TSLT_UINT16},
    {"i", TSLT_COLUMN_VALUES, TSLT_INT32},
    {"I", TSLT_COLUMN_VALUES, TSLT_UINT32},
    {"l", TSLT_COLUMN_VALUES, TSLT_INT64},
    {"L", TSLT_COLUMN_VALUES, TSLT_UINT64},
    {"e", TSLT_COLUMN_VALUES, TSLT_FLOAT16},
    {"f", TSLT_COLUMN_VALUES, TSLT_FLOAT32},
    {"g", TSLT_COLUMN_VALUES, TSLT_FLOAT64},
    {"u", TSLT_COLUMN_TEXT, TSLT_INT32},
    {"U", TSLT_COLUMN_TEXT, TSLT_INT64},
    {"z", TSLT_COLUMN_BINARY, TSLT_INT32},
    {"Z", TSLT_COLUMN_BINARY, TSLT_INT64},
    {"vu", TSLT_COLUMN_TEXT, .has_views = true},
    {"vz", TSLT_COLUMN_BINARY, .has_views = true},
    {"+l", TSLT_COLUMN_LIST, TSLT_INT32},
    {"+L", TSLT_COLUMN_LIST, TSLT_INT64},
    {"+vl", TSLT_COLUMN_LIST, TSLT_INT32, .has_views = true},
    {"+vL", TSLT_COLUMN_LIST, TSLT_INT64, .has_views = true},
    {"+w:", TSLT_COLUMN_FIXED_LIST},
    {"+s", TSLT_COLUMN_STRUCT},
    {"+m", TSLT_COLUMN_LIST, TSLT_INT32, .other_type = "map"},
    {"n", TSLT_COLUMN_NULLS, .other_type = "null"},
    {"w:", .other_type = "fixed_size_binary"},
    {"d:", .other_type = "decimal", .other_size = 16},
    {"tdD", .other_type = "date32[day]", .other_size = 4},
    {"tdm", .other_type = "date64[ms]", .other_size = 8},
    {"tts", .other_type = "time32[s]", .other_size = 4},
    {"ttm", .other_type = "time32[ms]", .other_size = 4},
    {"ttu", .other_type = "time64[us]", .other_size = 8},
    {"ttn", .other_type = "time64[ns]", .other_size = 8},
    {"tss:", .other_type = "timestamp[s]", .other_size = 8},
    {"tsm:", .other_type = "timestamp[ms]", .other_size = 8},
    {"tsu:", .other_type = "timestamp[us]", .other_size = 8},
    {"tsn:", .other_type = "timestamp[ns]", .other_size = 8},
    {"tDs", .other_type = "duration[s]", .other_size = 8},
    {"tDm", .other_type = "duration[ms]", .other_size = 8},
    {"tDu", .other_type = "duration[us]", .other_size = 8},
    {"tDn", .other_type = "duration[ns]", .other_size = 8},
    {"tiM", .other_type = "month_interval", .other_size = 4},
    {"tiD", .other_type = "day_time_interval", .other_size = 8},
    {"tin", .other_type = "month_day_nano_interval", .other_size = 16},
};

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
    uint32_t count = tslt_load_u32(encoded);
    out->metadata_count = count > INT32_MAX ? 0 : count;
    tslt_pair *pairs = TSLT_NEW_ARRAY(arena, tslt_pair, out->metadata_count);
    TSLT_NEED(pairs, error);
    out->metadata = pairs;
    encoded += sizeof count;
    for (size_t i = 0; i < out->metadata_count; i++) {
        TSLT_TRY(take_text(arena, &encoded, &pairs[i].key, error));
        TSLT_TRY(take_text(arena, &encoded, &pairs[i].value, error));
    }
    return TSLT_OK;
}

/* Negative if it is no whole number. */
static int64_t parse_size(const char *text) {
    char *end;
    int64_t size = strtoll(text, &end, 10);
    return *end || end == text || size > INT32_MAX ? -1 : size;
}

static tslt_status parse_format(tslt_arena *arena, const char *format, tslt_column *out,
                                tslt_error *error) {
    const char *colon = strchr(format, ':'), *parameters = colon ? colon + 1 : "";
    tslt_string head = {format, strlen(format) - strlen(parameters)};
    const struct c_format *row = formats;
    while (row < formats + TSLT_COUNT(formats) && !tslt_string_is(head, row->format))
        row++;
    if (row == formats + TSLT_COUNT(formats))
        return tslt_fail_unsupported(error, "an Arrow array of format %s is no tensor",
                                     tslt_quote(tslt_string_of(format)).text);
    *out = (tslt_column){.kind = row->kind,
                         .dtype = row->dtype,
                         .size = row->other_size,
                         .other_type = row->other_type,
                         .has_views = row->has_views};
    if (row->kind == TSLT_COLUMN_VALUES && row->dtype)
        out->size = (int64_t)tslt_dtype_width(row->dtype);
    if (tslt_string_ends(head, "w:"))
        out->size = parse_size(parameters);
    /* A decimal has a precision, a scale and perhaps a width. */
    if (*format == 'd' && strchr(parameters, ',') != strrchr(parameters, ','))
        out->size = parse_size(strrchr(parameters, ',') + 1) / 8;
    if (row->other_type && *parameters) {
        out->other_type = tslt_arena_printf(arena, "%s %s", row->other_type,
                                            tslt_quote(tslt_string_of(parameters)).text)
                              .data;
        TSLT_NEED(out->other_type, error);
    }
    return TSLT_OK;
}

static tslt_status read_field(tslt_arena *arena, const struct ArrowSchema *schema, size_t depth,
                              tslt_column *out, tslt_error *error) {
    if (!schema->release)
        return tslt_fail_argument(error, "the Arrow schema has been released");
    if (depth > TSLT_MAX_DEPTH)
        return tslt_fail_limit(error, "the fields nest deeper than the limit of %d",
                               TSLT_MAX_DEPTH);
    TSLT_TRY(parse_format(arena, schema->format, out, error));
    bool has_any_count = out->kind == TSLT_COLUMN_STRUCT && schema->n_children >= 0;
    if (out->size < 0 || (!has_any_count && schema->n_children != tslt_column_is_list(out)) ||
        (schema->dictionary &&
         (out->kind != TSLT_COLUMN_VALUES || !tslt_dtype_is_integer(out->dtype))))
        return tslt_fail_argument(error, "the Arrow schema of format %s is malformed",
                                  tslt_quote(tslt_string_of(schema->format)).text);
    if (schema->dictionary)
        out->kind = TSLT_COLUMN_DICTIONARY;
    if (out->kind == TSLT_COLUMN_STRUCT && !schema->n_children)
        out->other_type = "struct<>";
    out->is_required = !(schema->flags & ARROW_FLAG_NULLABLE);
    out->name = tslt_arena_string(arena, tslt_string_of(schema->name));
    out->child_count = schema->dictionary ? 1 : (size_t)schema->n_children;
    out->children = TSLT_NEW_ARRAY(arena, tslt_column, out->child_count);
    TSLT_NEED(out->name.data && out->children, error);
    if (schema->metadata)
        TSLT_TRY(decode_metadata(arena, schema->metadata, out, error));
    for (size_t i = 0; i < out->child_count; i++)
        TSLT_TRY(read_field(arena, schema->dictionary ? schema->dictionary : schema->children[i],
                            depth + 1, &out->children[i], error));
    return TSLT_OK;
}

tslt_status tslt_c_schema_read(tslt_arena *arena, const struct ArrowSchema *schema,
                               tslt_column *out, tslt_error *error) {
    return read_field(arena, schema, 0, out, error);
}

static void append_text(tslt_buffer *encoded, tslt_string text) {
    tslt_buffer_append(encoded, &(int32_t){(int32_t)text.size}, sizeof(int32_t));
    tslt_buffer_add(encoded, text);
}

static const char *encode_metadata(tslt_arena *arena, const tslt_column *column) {
    tslt_buffer encoded = {0};
    tslt_buffer_append(&encoded, &(int32_t){(int32_t)column->metadata_count}, sizeof(int32_t));
    for (size_t i = 0; i < column->metadata_count; i++) {
        append_text(&encoded, column->metadata[i].key);
        append_text(&encoded, column->metadata[i].value);
    }
    return tslt_buffer_finish(&encoded, arena).data;
}

static const char *format_of(tslt_arena *arena, const tslt_column *column) {
    for (size_t i = 0; column->kind != TSLT_COLUMN_FIXED_LIST && i < TSLT_COUNT(formats); i++)
        if (formats[i].kind == column->kind && formats[i].dtype == column->dtype)
            return formats[i].format;
    return tslt_arena_printf(arena, "+w:%" PRId64, column->size).data;
}

tslt_status tslt_c_schema_describe(tslt_arena *arena, const tslt_column *column,
                                   struct ArrowSchema *out, tslt_error *error) {
    *out = (struct ArrowSchema){.format = format_of(arena, column),
                                .name = tslt_arena_string(arena, column->name).data,
                                .flags = column->is_required ? 0 : ARROW_FLAG_NULLABLE};
    TSLT_NEED(out->format && out->name, error);
    if (column->metadata_count) {
        out->metadata = encode_metadata(arena, column);
        TSLT_NEED(out->metadata, error);
    }
    return TSLT_OK;
}
