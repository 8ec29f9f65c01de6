#include "formats/arrow/schema.h"

#include "base/text.h"
#include "wire/flatbuffers/build.h"

/* The types that have no parameters but a list's size. */
static const struct storage {
    uint8_t tag;
    tslt_column_kind kind;
    tslt_dtype dtype;
    const tslt_flat_type *table; /* of those that are written */
    bool has_views;
    const char *other_type;
} storages[] = {
    {TSLT_ARROW_TYPE_BOOL, TSLT_COLUMN_VALUES, TSLT_BOOL, &tslt_arrow_bool_descriptor},
    {TSLT_ARROW_TYPE_UTF8, TSLT_COLUMN_TEXT, TSLT_INT32, &tslt_arrow_utf8_descriptor},
    {TSLT_ARROW_TYPE_LARGE_UTF8, TSLT_COLUMN_TEXT, TSLT_INT64, &tslt_arrow_large_utf8_descriptor},
    {TSLT_ARROW_TYPE_BINARY, TSLT_COLUMN_BINARY, TSLT_INT32, &tslt_arrow_binary_descriptor},
    {TSLT_ARROW_TYPE_LARGE_BINARY, TSLT_COLUMN_BINARY, TSLT_INT64,
     &tslt_arrow_large_binary_descriptor},
    {TSLT_ARROW_TYPE_FIXED_SIZE_LIST, TSLT_COLUMN_FIXED_LIST,
     .table = &tslt_arrow_fixed_size_list_descriptor},
    {TSLT_ARROW_TYPE_UTF8_VIEW, TSLT_COLUMN_TEXT, .has_views = true},
    {TSLT_ARROW_TYPE_BINARY_VIEW, TSLT_COLUMN_BINARY, .has_views = true},
    {TSLT_ARROW_TYPE_LIST, TSLT_COLUMN_LIST, TSLT_INT32},
    {TSLT_ARROW_TYPE_LARGE_LIST, TSLT_COLUMN_LIST, TSLT_INT64},
    {TSLT_ARROW_TYPE_LIST_VIEW, TSLT_COLUMN_LIST, TSLT_INT32, .has_views = true},
    {TSLT_ARROW_TYPE_LARGE_LIST_VIEW, TSLT_COLUMN_LIST, TSLT_INT64, .has_views = true},
    {TSLT_ARROW_TYPE_STRUCT, TSLT_COLUMN_STRUCT},
    {TSLT_ARROW_TYPE_MAP, TSLT_COLUMN_LIST, TSLT_INT32, .other_type = "map"},
    {TSLT_ARROW_TYPE_NULL, TSLT_COLUMN_NULLS, .other_type = "null"},
    {TSLT_ARROW_TYPE_UNION, TSLT_COLUMN_UNION, .other_type = "union"},
    {TSLT_ARROW_TYPE_RUN_END_ENCODED, TSLT_COLUMN_RUNS, .other_type = "run_end_encoded"},
};

static const char *unit_text(int16_t unit) {
    static const char *const units[] = {"s", "ms", "us", "ns"};
    return (uint16_t)unit < TSLT_COUNT(units) ? units[unit] : "?";
}

/* Names a type of values that no tensor has, as pyarrow does. `dtype` is set where they are
 * integers, whose bytes a big-endian file reverses. `size` is negative if the type is unknown. */
static tslt_string name_other(tslt_arena *arena, uint8_t tag, const void *type, tslt_column *out) {
    out->size = 8;
    out->dtype = TSLT_INT64;
    switch (tag) {
    case TSLT_ARROW_TYPE_DECIMAL:
        out->size = tslt_arrow_decimal_bit_width(type) / 8;
        return tslt_arena_printf(arena, "decimal%" PRId64 "(%d, %d)", 8 * out->size,
                                 tslt_arrow_decimal_precision(type),
                                 tslt_arrow_decimal_scale(type));
    case TSLT_ARROW_TYPE_DATE:
        out->size = tslt_arrow_date_unit(type) == TSLT_ARROW_DATE_UNIT_DAY ? 4 : 8;
        return tslt_string_of(out->size == 4 ? "date32[day]" : "date64[ms]");
    case TSLT_ARROW_TYPE_TIME:
        out->size = tslt_arrow_time_bit_width(type) / 8;
        return tslt_arena_printf(arena, "time%" PRId64 "[%s]", 8 * out->size,
                                 unit_text(tslt_arrow_time_unit(type)));
    case TSLT_ARROW_TYPE_TIMESTAMP: {
        tslt_string zone = tslt_arrow_timestamp_timezone(type);
        return tslt_arena_printf(arena, "timestamp[%s%s%s]",
                                 unit_text(tslt_arrow_timestamp_unit(type)),
                                 zone.size ? ", tz=" : "", zone.size ? tslt_quote(zone).text : "");
    }
    case TSLT_ARROW_TYPE_DURATION:
        return tslt_arena_printf(arena, "duration[%s]", unit_text(tslt_arrow_duration_unit(type)));
    case TSLT_ARROW_TYPE_INTERVAL: {
        static const char *const names[] = {"month_interval", "day_time_interval",
                                            "month_day_nano_interval"};
        uint16_t unit = (uint16_t)tslt_arrow_interval_unit(type);
        out->dtype = unit ? TSLT_DTYPE_UNKNOWN : TSLT_INT32;
        out->size = unit < TSLT_COUNT(names) ? 4 << unit : -1;
        return tslt_string_of(out->size < 0 ? "" : names[unit]);
    }
    case TSLT_ARROW_TYPE_FIXED_SIZE_BINARY:
        out->dtype = TSLT_DTYPE_UNKNOWN;
        out->size = tslt_arrow_fixed_size_binary_byte_width(type);
        return tslt_arena_printf(arena, "fixed_size_binary[%" PRId64 "]", out->size);
    default:
        out->size = -1;
        return TSLT_LITERAL("");
    }
}

static tslt_status read_type(tslt_arena *arena, const tslt_arrow_field *field, tslt_column *out,
                             tslt_error *error) {
    uint8_t tag = tslt_arrow_field_type_type(field);
    const void *type = tslt_arrow_field_type(field);
    const struct storage *row = storages;
    while (row < storages + TSLT_COUNT(storages) && row->tag != tag)
        row++;
    *out = tslt_column_of_values(tslt_arrow_number_dtype(tag, type));
    if (type && row < storages + TSLT_COUNT(storages)) {
        *out = (tslt_column){.kind = row->kind,
                             .dtype = row->dtype,
                             .size = row->dtype == TSLT_BOOL,
                             .other_type = row->other_type,
                             .has_views = row->has_views};
        if (row->kind == TSLT_COLUMN_FIXED_LIST)
            out->size = tslt_arrow_fixed_size_list_list_size(type);
    } else if (!out->dtype) {
        out->other_type = name_other(arena, type ? tag : 0, type, out).data;
        TSLT_NEED(out->other_type, error);
    }
    bool is_unknown_union =
        out->kind == TSLT_COLUMN_UNION && !tslt_arrow_union_mode_name(tslt_arrow_union_mode(type));
    if (is_unknown_union || (out->other_type && !*out->other_type))
        return tslt_fail_invalid(error, "unsupported",
                                 "the field %s is of an unknown type, with the tag %u",
                                 tslt_quote(tslt_arrow_field_name(field)).text, tag);
    if (out->size < 0)
        return tslt_fail_invalid(error, "bad_schema", "the field %s has a negative size",
                                 tslt_quote(tslt_arrow_field_name(field)).text);
    return TSLT_OK;
}

static bool has_fitting_children(const tslt_column *column) {
    const tslt_column *first = column->children;
    if (column->kind == TSLT_COLUMN_RUNS)
        return column->child_count == 2 && first->kind == TSLT_COLUMN_VALUES &&
               !first->other_type && tslt_dtype_is_integer(first->dtype);
    return column->kind == TSLT_COLUMN_STRUCT || column->kind == TSLT_COLUMN_UNION ||
           column->child_count == tslt_column_is_list(column);
}

/* Makes the column the values under a new one, which holds the indices. */
static tslt_status wrap_in_dictionary(tslt_arena *arena,
                                      const tslt_arrow_dictionary_encoding *encoding,
                                      tslt_column *column, tslt_error *error) {
    const tslt_arrow_int *index = tslt_arrow_dictionary_encoding_index_type(encoding);
    tslt_dtype dtype = index ? tslt_arrow_number_dtype(TSLT_ARROW_TYPE_INT, index) : TSLT_INT32;
    if (!dtype || tslt_arrow_dictionary_encoding_dictionary_kind(encoding))
        return tslt_fail_invalid(error, "unsupported",
                                 "the field %s has an unknown kind of dictionary",
                                 tslt_quote(column->name).text);
    tslt_column *values = tslt_arena_copy(arena, column, sizeof *column);
    TSLT_NEED(values, error);
    *column = (tslt_column){.name = values->name,
                            .kind = TSLT_COLUMN_DICTIONARY,
                            .dtype = dtype,
                            .is_required = values->is_required,
                            .children = values,
                            .child_count = 1,
                            .own = values->own};
    return TSLT_OK;
}

static tslt_status read_field(tslt_arena *arena, const tslt_arrow_field *field, tslt_column *out,
                              tslt_error *error) {
    TSLT_TRY(read_type(arena, field, out, error));
    out->name = tslt_arrow_field_name(field);
    out->is_required = !tslt_arrow_field_nullable(field);
    out->own = field;
    out->metadata_count = tslt_arrow_field_custom_metadata_count(field);
    out->child_count = tslt_arrow_field_children_count(field);
    tslt_pair *metadata = TSLT_NEW_ARRAY(arena, tslt_pair, out->metadata_count);
    out->metadata = metadata;
    out->children = TSLT_NEW_ARRAY(arena, tslt_column, out->child_count);
    TSLT_NEED(metadata && out->children, error);
    for (size_t i = 0; i < out->metadata_count; i++)
        metadata[i] = tslt_arrow_pair(tslt_arrow_field_custom_metadata(field, i));
    for (size_t i = 0; i < out->child_count; i++)
        TSLT_TRY(read_field(arena, tslt_arrow_field_children(field, i), &out->children[i], error));
    if (!has_fitting_children(out))
        return tslt_fail_invalid(
            error, "bad_schema", "the field %s is a %s with %zu children that do not fit it",
            tslt_quote(out->name).text, tslt_arrow_type_name(tslt_arrow_field_type_type(field)),
            out->child_count);
    if (out->kind == TSLT_COLUMN_STRUCT && !out->child_count)
        out->other_type = "struct<>";
    const tslt_arrow_dictionary_encoding *encoding = tslt_arrow_field_dictionary(field);
    return encoding ? wrap_in_dictionary(arena, encoding, out, error) : TSLT_OK;
}

tslt_status tslt_arrow_read_schema(tslt_arena *arena, const tslt_arrow_schema *schema,
                                   tslt_column **out, tslt_error *error) {
    size_t count = tslt_arrow_schema_fields_count(schema);
    tslt_column *columns = *out = TSLT_NEW_ARRAY(arena, tslt_column, count);
    TSLT_NEED(columns, error);
    for (size_t i = 0; i < count; i++) {
        TSLT_TRY(read_field(arena, tslt_arrow_schema_fields(schema, i), &columns[i], error));
        tslt_column_link(&columns[i]);
    }
    return TSLT_OK;
}

static tslt_status make_type(tslt_flat_builder *builder, const tslt_column *column,
                             tslt_arrow_field_init *field, tslt_error *error) {
    for (size_t i = 0; storages[i].table; i++) {
        if (storages[i].kind != column->kind || storages[i].dtype != column->dtype)
            continue;
        field->type_type = storages[i].tag;
        TSLT_TRY(tslt_flat_new(builder, storages[i].table, NULL, &field->type, error));
        if (column->kind == TSLT_COLUMN_FIXED_LIST)
            tslt_arrow_fixed_size_list_set_list_size(field->type, (int32_t)column->size);
        return TSLT_OK;
    }
    return tslt_arrow_number_type(builder, column->dtype, &field->type_type, &field->type, error);
}

tslt_status tslt_arrow_make_field(tslt_flat_builder *builder, const tslt_column *column,
                                  tslt_arrow_field_draft **out, tslt_error *error) {
    tslt_arrow_field_draft *item = NULL;
    if (column->child_count)
        TSLT_TRY(tslt_arrow_make_field(builder, column->children, &item, error));
    tslt_arrow_field_init field = {.name = column->name,
                                   .nullable = !column->is_required,
                                   .children = &item,
                                   .children_count = item != NULL};
    TSLT_TRY(make_type(builder, column, &field, error));
    TSLT_TRY(tslt_arrow_field_create(builder, &field, out, error));
    return tslt_arrow_add_pairs(builder, *out, TSLT_ARROW_FIELD_SLOT_CUSTOM_METADATA,
                                column->metadata, column->metadata_count, error);
}
