/* Parsing the options that change a graph. */
#include "base/number.h"
#include "base/text.h"
#include "file/option_setters.h"

static bool parse_length(tslt_string text, int64_t *out) {
    return text.size &&
           tslt_parse_i64(text.data, text.data + text.size, out) == text.data + text.size &&
           *out >= 0;
}

static tslt_status parse_axis(tslt_string text, tslt_axis *out, tslt_error *error) {
    *out = (tslt_axis){.length = -1};
    if (tslt_string_is(text, "?") || tslt_string_is(text, "-1") || parse_length(text, &out->length))
        return TSLT_OK;
    /* "1x3x224x224" and "[1" are slips, not symbols. */
    if (!text.size || strchr("0123456789+-.[(", text.data[0]))
        return tslt_fail_argument(error,
                                  "%s is not a length, a symbol or ?; write NAME=1,3,height,width",
                                  tslt_quote(text).text);
    *out = (tslt_axis){.length = -1, .symbol = text};
    return TSLT_OK;
}

/* A name may have an equals sign of its own. */
static tslt_status split(const char *value, tslt_string *name, const char **rest,
                         tslt_error *error) {
    const char *equals = strrchr(value, '=');
    if (!equals || equals == value)
        return tslt_fail_argument(error, "%s is not of the form NAME=VALUE",
                                  tslt_quote(tslt_string_of(value)).text);
    *name = (tslt_string){value, (size_t)(equals - value)};
    *rest = equals + 1;
    return TSLT_OK;
}

const tslt_input_shape *tslt_options_shape(const tslt_options *options, tslt_string name) {
    for (size_t i = 0; i < options->shapes.count; i++)
        if (tslt_string_equal(options->shapes.items[i].name, name))
            return &options->shapes.items[i];
    return NULL;
}

TSLT_SETTER(tslt_option_shape) {
    tslt_input_shape shape = {0};
    const char *next = "";
    TSLT_TRY(split(value, &shape.name, &next, error));
    if (tslt_options_shape(options, shape.name))
        return tslt_fail_argument(error, "%s is given twice", tslt_quote(shape.name).text);
    for (bool has_more = *next; has_more; next++) {
        size_t size = strcspn(next, ",");
        tslt_axis axis = {0};
        TSLT_TRY(parse_axis(tslt_trimmed((tslt_string){next, size}), &axis, error));
        if (shape.axes.count == TSLT_MAX_RANK)
            return tslt_fail_argument(error, "a shape has at most %d axes", TSLT_MAX_RANK);
        TSLT_NEED(TSLT_PUSH(options->arena, shape.axes, axis), error);
        next += size;
        has_more = *next;
    }
    TSLT_NEED(TSLT_PUSH(options->arena, options->shapes, shape), error);
    return TSLT_OK;
}

TSLT_SETTER(tslt_option_dim) {
    tslt_axis axis = {0};
    const char *length = "";
    TSLT_TRY(split(value, &axis.symbol, &length, error));
    if (!parse_length(tslt_string_of(length), &axis.length))
        return tslt_fail_argument(error, "%s is not a length",
                                  tslt_quote(tslt_string_of(length)).text);
    for (size_t i = 0; i < options->dims.count; i++)
        if (tslt_string_equal(options->dims.items[i].symbol, axis.symbol))
            return tslt_fail_argument(error, "%s is given twice", tslt_quote(axis.symbol).text);
    TSLT_NEED(TSLT_PUSH(options->arena, options->dims, axis), error);
    return TSLT_OK;
}

TSLT_SETTER(tslt_option_version) {
    if (!parse_length(tslt_string_of(value), field) || !*(int64_t *)field)
        return tslt_fail_argument(error, "%s is not a version",
                                  tslt_quote(tslt_string_of(value)).text);
    return TSLT_OK;
}

TSLT_SETTER(tslt_option_ir) {
    options->ir = TSLT_LOWEST_IR;
    return strcmp(value, "lowest") == 0 ? TSLT_OK
                                        : tslt_option_version(options, field, value, error);
}

TSLT_SETTER(tslt_option_compute) {
    tslt_dtype dtype;
    if (tslt_dtype_parse(value, &dtype, NULL) == TSLT_OK &&
        (dtype == TSLT_FLOAT16 || dtype == TSLT_BFLOAT16 || dtype == TSLT_FLOAT32)) {
        options->compute = dtype;
        return TSLT_OK;
    }
    return tslt_fail_argument(error, "%s is not float16, bfloat16 or float32",
                              tslt_quote(tslt_string_of(value)).text);
}
