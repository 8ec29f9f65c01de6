#include "tensor/dtype.h"

#include "base/buffer.h"
#include "base/text.h"

static const struct {
    const char *name;
    tslt_kind kind;
    unsigned bits;
} dtypes[TSLT_DTYPE_COUNT] = {
    [TSLT_DTYPE_UNKNOWN] = {"unknown", TSLT_KIND_UNKNOWN, 0},
    [TSLT_BOOL] = {"bool", TSLT_KIND_BOOL, 8},
    [TSLT_INT2] = {"int2", TSLT_KIND_SIGNED, 2},
    [TSLT_INT4] = {"int4", TSLT_KIND_SIGNED, 4},
    [TSLT_INT8] = {"int8", TSLT_KIND_SIGNED, 8},
    [TSLT_INT16] = {"int16", TSLT_KIND_SIGNED, 16},
    [TSLT_INT32] = {"int32", TSLT_KIND_SIGNED, 32},
    [TSLT_INT64] = {"int64", TSLT_KIND_SIGNED, 64},
    [TSLT_UINT2] = {"uint2", TSLT_KIND_UNSIGNED, 2},
    [TSLT_UINT4] = {"uint4", TSLT_KIND_UNSIGNED, 4},
    [TSLT_UINT8] = {"uint8", TSLT_KIND_UNSIGNED, 8},
    [TSLT_UINT16] = {"uint16", TSLT_KIND_UNSIGNED, 16},
    [TSLT_UINT32] = {"uint32", TSLT_KIND_UNSIGNED, 32},
    [TSLT_UINT64] = {"uint64", TSLT_KIND_UNSIGNED, 64},
    [TSLT_FLOAT16] = {"float16", TSLT_KIND_FLOAT, 16},
    [TSLT_BFLOAT16] = {"bfloat16", TSLT_KIND_FLOAT, 16},
    [TSLT_FLOAT32] = {"float32", TSLT_KIND_FLOAT, 32},
    [TSLT_FLOAT64] = {"float64", TSLT_KIND_FLOAT, 64},
    [TSLT_COMPLEX64] = {"complex64", TSLT_KIND_COMPLEX, 64},
    [TSLT_COMPLEX128] = {"complex128", TSLT_KIND_COMPLEX, 128},
    [TSLT_FLOAT8_E4M3FN] = {"float8_e4m3fn", TSLT_KIND_FLOAT, 8},
    [TSLT_FLOAT8_E4M3FNUZ] = {"float8_e4m3fnuz", TSLT_KIND_FLOAT, 8},
    [TSLT_FLOAT8_E5M2] = {"float8_e5m2", TSLT_KIND_FLOAT, 8},
    [TSLT_FLOAT8_E5M2FNUZ] = {"float8_e5m2fnuz", TSLT_KIND_FLOAT, 8},
    [TSLT_FLOAT8_E8M0FNU] = {"float8_e8m0fnu", TSLT_KIND_FLOAT, 8},
    [TSLT_FLOAT6_E2M3FN] = {"float6_e2m3fn", TSLT_KIND_FLOAT, 6},
    [TSLT_FLOAT6_E3M2FN] = {"float6_e3m2fn", TSLT_KIND_FLOAT, 6},
    [TSLT_FLOAT4_E2M1FN] = {"float4_e2m1fn", TSLT_KIND_FLOAT, 4},
    [TSLT_STRING] = {"string", TSLT_KIND_STRING, 0},
};

static const char *const layouts[TSLT_LAYOUT_COUNT] = {"dense", "coo", "csr", "csc", "csf"};
static const char *const roles[TSLT_ROLE_COUNT] = {"weight", "constant", "state"};

static tslt_dtype known(tslt_dtype dtype) {
    return (unsigned)dtype < TSLT_DTYPE_COUNT ? dtype : TSLT_DTYPE_UNKNOWN;
}

const char *tslt_dtype_name(tslt_dtype dtype) {
    return dtypes[known(dtype)].name;
}

tslt_kind tslt_dtype_kind(tslt_dtype dtype) {
    return dtypes[known(dtype)].kind;
}

unsigned tslt_dtype_bits(tslt_dtype dtype) {
    return dtypes[known(dtype)].bits;
}

uint64_t tslt_dtype_size(tslt_dtype dtype, uint64_t count) {
    unsigned bits = tslt_dtype_bits(dtype);
    int64_t size;
    if (!tslt_multiply(count / 8, bits, &size) ||
        !tslt_add(size, (count % 8 * bits + 7) / 8, &size))
        return UINT64_MAX;
    return (uint64_t)size;
}

const char *tslt_layout_name(tslt_layout layout) {
    return (unsigned)layout < TSLT_LAYOUT_COUNT ? layouts[layout] : "unknown";
}

const char *tslt_role_name(tslt_role role) {
    return (unsigned)role < TSLT_ROLE_COUNT ? roles[role] : "unknown";
}

tslt_status tslt_choose_name(const char *name, const char *what, const char *const *choices,
                             unsigned count, unsigned *out, tslt_error *error) {
    for (*out = 0; *out < count; ++*out)
        if (strcmp(name, choices[*out]) == 0)
            return TSLT_OK;
    tslt_buffer list = {0};
    for (unsigned i = 0; i < count; i++)
        tslt_buffer_printf(&list, "%s%s", i ? ", " : "", choices[i]);
    tslt_status status = tslt_fail_argument(error, "%s is not %s; choose from %s",
                                            tslt_quote(tslt_string_of(name)).text, what,
                                            list.failed ? "the manual" : list.data);
    tslt_buffer_free(&list);
    return status;
}

tslt_status tslt_dtype_parse(const char *name, tslt_dtype *out, tslt_error *error) {
    static const struct {
        const char *name;
        tslt_dtype dtype;
    } aliases[] = {{"fp16", TSLT_FLOAT16},
                   {"half", TSLT_FLOAT16},
                   {"bf16", TSLT_BFLOAT16},
                   {"fp32", TSLT_FLOAT32},
                   {"fp64", TSLT_FLOAT64}};
    for (size_t i = 0; i < TSLT_COUNT(aliases); i++)
        if (strcmp(name, aliases[i].name) == 0) {
            *out = aliases[i].dtype;
            return TSLT_OK;
        }
    const char *names[TSLT_DTYPE_COUNT - 1];
    for (unsigned i = 0; i < TSLT_COUNT(names); i++)
        names[i] = dtypes[i + 1].name;
    unsigned index;
    TSLT_TRY(tslt_choose_name(name, "an element type", names, TSLT_COUNT(names), &index, error));
    *out = (tslt_dtype)(index + 1);
    return TSLT_OK;
}

tslt_status tslt_layout_parse(const char *name, tslt_layout *out, tslt_error *error) {
    unsigned index;
    TSLT_TRY(tslt_choose_name(name, "a layout", layouts, TSLT_LAYOUT_COUNT, &index, error));
    *out = (tslt_layout)index;
    return TSLT_OK;
}

tslt_status tslt_role_parse(const char *name, tslt_role *out, tslt_error *error) {
    unsigned index;
    TSLT_TRY(tslt_choose_name(name, "a role", roles, TSLT_ROLE_COUNT, &index, error));
    *out = (tslt_role)index;
    return TSLT_OK;
}
