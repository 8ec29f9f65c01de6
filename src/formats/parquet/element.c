#include "formats/parquet/element.h"

#include "base/text.h"

enum {
    ELEMENT_TYPE = 1,
    ELEMENT_LENGTH,
    ELEMENT_REPETITION,
    ELEMENT_NAME,
    ELEMENT_CHILDREN,
    ELEMENT_CONVERTED_TYPE,
    ELEMENT_SCALE,
    ELEMENT_PRECISION,
    ELEMENT_LOGICAL_TYPE = 10
};

#define INT96_WIDTH 12

/* The annotations from before LogicalType, by their numbers. */
static const struct converted_type {
    tslt_logical_type logical;
    int unit, bits;
    bool is_signed;
} converted_types[] = {
    {TSLT_LOGICAL_STRING},
    {TSLT_LOGICAL_MAP},
    {TSLT_LOGICAL_MAP},
    {TSLT_LOGICAL_LIST},
    {TSLT_LOGICAL_ENUM},
    {TSLT_LOGICAL_DECIMAL},
    {TSLT_LOGICAL_DATE},
    {TSLT_LOGICAL_TIME, .unit = 1},
    {TSLT_LOGICAL_TIME, .unit = 2},
    {TSLT_LOGICAL_TIMESTAMP, .unit = 1},
    {TSLT_LOGICAL_TIMESTAMP, .unit = 2},
    {TSLT_LOGICAL_INTEGER, .bits = 8},
    {TSLT_LOGICAL_INTEGER, .bits = 16},
    {TSLT_LOGICAL_INTEGER, .bits = 32},
    {TSLT_LOGICAL_INTEGER, .bits = 64},
    {TSLT_LOGICAL_INTEGER, .bits = 8, .is_signed = true},
    {TSLT_LOGICAL_INTEGER, .bits = 16, .is_signed = true},
    {TSLT_LOGICAL_INTEGER, .bits = 32, .is_signed = true},
    {TSLT_LOGICAL_INTEGER, .bits = 64, .is_signed = true},
    {TSLT_LOGICAL_JSON},
    {TSLT_LOGICAL_BSON},
    {TSLT_LOGICAL_INTERVAL},
};

/* The number of a union's member, whose own fields do not matter. */
static int read_tag(tslt_thrift *in) {
    int tag = 0;
    for (int id = 0; tslt_thrift_field(in, &id); tag = id)
        tslt_thrift_skip(in);
    return tag;
}

/* The types with parameters have two each. */
static void read_parameters(tslt_thrift *in, tslt_parquet_element *out) {
    bool is_time = out->logical == TSLT_LOGICAL_TIME || out->logical == TSLT_LOGICAL_TIMESTAMP;
    for (int id = 0; tslt_thrift_field(in, &id);)
        if (out->logical == TSLT_LOGICAL_DECIMAL && (id == 1 || id == 2))
            *(id == 1 ? &out->scale : &out->precision) = tslt_thrift_integer(in);
        else if (out->logical == TSLT_LOGICAL_INTEGER && id == 1)
            out->bits = tslt_thrift_integer(in);
        else if (out->logical == TSLT_LOGICAL_INTEGER && id == 2)
            out->is_signed = tslt_thrift_bool(in);
        else if (is_time && id == 1)
            out->is_utc = tslt_thrift_bool(in);
        else if (is_time && id == 2)
            out->unit = read_tag(in);
        else
            tslt_thrift_skip(in);
}

static void read_logical_type(tslt_thrift *in, tslt_parquet_element *out) {
    for (int id = 0; tslt_thrift_field(in, &id);) {
        out->logical = id;
        read_parameters(in, out);
    }
}

static void apply_converted_type(uint64_t number, tslt_parquet_element *out) {
    struct converted_type unknown = {.logical = TSLT_LOGICAL_GEOGRAPHY + 1};
    const struct converted_type *row =
        number < TSLT_COUNT(converted_types) ? &converted_types[number] : &unknown;
    out->logical = (int)row->logical;
    out->unit = row->unit;
    out->bits = row->bits;
    out->is_signed = row->is_signed;
    out->is_utc = true;
}

void tslt_parquet_read_element(tslt_thrift *in, tslt_parquet_element *out) {
    *out = (tslt_parquet_element){.type = -1};
    int64_t converted = -1;
    int64_t *const integers[] = {[ELEMENT_TYPE] = &out->type,
                                 [ELEMENT_LENGTH] = &out->length,
                                 [ELEMENT_REPETITION] = &out->repetition,
                                 [ELEMENT_CHILDREN] = &out->child_count,
                                 [ELEMENT_CONVERTED_TYPE] = &converted,
                                 [ELEMENT_SCALE] = &out->scale,
                                 [ELEMENT_PRECISION] = &out->precision};
    for (int id = 0; tslt_thrift_field(in, &id);)
        if ((size_t)id < TSLT_COUNT(integers) && integers[id])
            *integers[id] = tslt_thrift_integer(in);
        else if (id == ELEMENT_NAME)
            out->name = tslt_thrift_bytes(in);
        else if (id == ELEMENT_LOGICAL_TYPE)
            read_logical_type(in, out);
        else
            tslt_thrift_skip(in);
    if (!out->logical && converted >= 0)
        apply_converted_type((uint64_t)converted, out);
    /* Some writers give a group a type. */
    if (out->child_count)
        out->type = -1;
}

/* As pyarrow names the Arrow type that it reads. */
const char *tslt_parquet_type_name(tslt_arena *arena, const tslt_parquet_element *element) {
    static const char *const units[] = {"?", "ms", "us", "ns"};
    static const char *const names[] = {[TSLT_LOGICAL_MAP] = "map",
                                        [TSLT_LOGICAL_DATE] = "date32[day]",
                                        [TSLT_LOGICAL_INTERVAL] = "interval",
                                        [TSLT_LOGICAL_NULL] = "null",
                                        [TSLT_LOGICAL_BSON] = "bson",
                                        [TSLT_LOGICAL_UUID] = "uuid",
                                        [TSLT_LOGICAL_VARIANT] = "variant",
                                        [TSLT_LOGICAL_GEOMETRY] = "geometry",
                                        [TSLT_LOGICAL_GEOGRAPHY] = "geography"};
    const char *unit = units[(size_t)element->unit < TSLT_COUNT(units) ? element->unit : 0];
    int logical = element->logical;
    if ((size_t)logical < TSLT_COUNT(names) && names[logical])
        return names[logical];
    if (logical == TSLT_LOGICAL_DECIMAL)
        return tslt_arena_printf(arena, "decimal(%" PRId64 ", %" PRId64 ")", element->precision,
                                 element->scale)
            .data;
    if (logical == TSLT_LOGICAL_TIME)
        return tslt_arena_printf(arena, "time%d[%s]", element->unit == 1 ? 32 : 64, unit).data;
    if (logical == TSLT_LOGICAL_TIMESTAMP)
        return tslt_arena_printf(arena, "timestamp[%s%s]", unit,
                                 element->is_utc ? ", tz='UTC'" : "")
            .data;
    if (logical)
        return tslt_arena_printf(arena, "logical type %d", logical).data;
    return element->type == TSLT_PARQUET_INT96
               ? "timestamp[int96]"
               : tslt_arena_printf(arena, "fixed_size_binary[%" PRId64 "]", element->length).data;
}

static tslt_dtype integer_dtype(const tslt_parquet_element *element) {
    static const tslt_dtype integers[][2] = {{TSLT_UINT8, TSLT_INT8},
                                             {TSLT_UINT16, TSLT_INT16},
                                             {TSLT_UINT32, TSLT_INT32},
                                             {TSLT_UINT64, TSLT_INT64}};
    int64_t type = element->bits == 64 ? TSLT_PARQUET_INT64 : TSLT_PARQUET_INT32;
    for (size_t i = 0; element->type == type && i < TSLT_COUNT(integers); i++)
        if (element->bits == 8 << i)
            return integers[i][element->is_signed];
    return TSLT_DTYPE_UNKNOWN;
}

static tslt_dtype dtype_of(const tslt_parquet_element *element) {
    static const tslt_dtype plain[TSLT_PARQUET_FIXED_BYTE_ARRAY + 1] = {
        [TSLT_PARQUET_BOOLEAN] = TSLT_BOOL,   [TSLT_PARQUET_INT32] = TSLT_INT32,
        [TSLT_PARQUET_INT64] = TSLT_INT64,    [TSLT_PARQUET_FLOAT] = TSLT_FLOAT32,
        [TSLT_PARQUET_DOUBLE] = TSLT_FLOAT64, [TSLT_PARQUET_BYTE_ARRAY] = TSLT_STRING};
    switch (element->logical) {
    case TSLT_LOGICAL_NONE:
        return plain[element->type];
    case TSLT_LOGICAL_INTEGER:
        return integer_dtype(element);
    case TSLT_LOGICAL_FLOAT16:
        return element->type == TSLT_PARQUET_FIXED_BYTE_ARRAY && element->length == 2
                   ? TSLT_FLOAT16
                   : TSLT_DTYPE_UNKNOWN;
    case TSLT_LOGICAL_STRING:
    case TSLT_LOGICAL_ENUM:
    case TSLT_LOGICAL_JSON:
        return element->type == TSLT_PARQUET_BYTE_ARRAY ? TSLT_STRING : TSLT_DTYPE_UNKNOWN;
    default:
        return TSLT_DTYPE_UNKNOWN;
    }
}

tslt_status tslt_parquet_type_leaf(tslt_arena *arena, const tslt_parquet_element *element,
                                   tslt_column *column, tslt_parquet_field *field,
                                   tslt_error *error) {
    static const size_t widths[] = {1, 4, 8, INT96_WIDTH, 4, 8, 0};
    bool is_fixed = element->type == TSLT_PARQUET_FIXED_BYTE_ARRAY;
    if (element->type > TSLT_PARQUET_FIXED_BYTE_ARRAY)
        return tslt_fail_invalid(error, "unsupported",
                                 "the field %s has the unknown physical type %" PRId64,
                                 tslt_quote(element->name).text, element->type);
    if (is_fixed && (element->length <= 0 || element->length > INT32_MAX))
        return tslt_fail_invalid(error, "bad_schema",
                                 "the field %s has values of %" PRId64 " bytes",
                                 tslt_quote(element->name).text, element->length);
    field->type = (tslt_parquet_type)element->type;
    field->width = is_fixed ? (size_t)element->length : widths[element->type];
    tslt_dtype dtype = dtype_of(element);
    *column = tslt_column_of_values(dtype);
    if (field->type == TSLT_PARQUET_BYTE_ARRAY)
        column->kind = element->logical && dtype ? TSLT_COLUMN_TEXT : TSLT_COLUMN_BINARY;
    if (dtype)
        return TSLT_OK;
    column->size = (int64_t)field->width;
    column->other_type = tslt_parquet_type_name(arena, element);
    TSLT_NEED(column->other_type, error);
    return TSLT_OK;
}
