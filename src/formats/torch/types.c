/* PyTorch's element types. */
#include "formats/torch/torch.h"

#define TYPED(type, torch_name, class, size, code)                                                 \
    {                                                                                              \
        .name = "torch." torch_name, .storage = "torch." class "Storage", .dtype = TSLT_##type,    \
        .width = size, .export_code = code                                                         \
    }
#define UNTYPED(type, torch_name, size, code)                                                      \
    { .name = "torch." torch_name, .dtype = TSLT_##type, .width = size, .export_code = code }
#define QUANTISED(type, torch_name, class, size)                                                   \
    {                                                                                              \
        .name = "torch." torch_name, .storage = "torch." class "Storage", .dtype = TSLT_##type,    \
        .width = size, .is_quantised = true                                                        \
    }

static const tslt_torch_type types[] = {
    TYPED(FLOAT32, "float32", "Float", 4, 7),
    TYPED(BFLOAT16, "bfloat16", "BFloat16", 2, 13),
    TYPED(FLOAT16, "float16", "Half", 2, 6),
    TYPED(INT64, "int64", "Long", 8, 5),
    TYPED(FLOAT64, "float64", "Double", 8, 8),
    TYPED(UINT8, "uint8", "Byte", 1, 1),
    TYPED(INT8, "int8", "Char", 1, 2),
    TYPED(INT16, "int16", "Short", 2, 3),
    TYPED(INT32, "int32", "Int", 4, 4),
    TYPED(BOOL, "bool", "Bool", 1, 12),
    TYPED(COMPLEX64, "complex64", "ComplexFloat", 8, 10),
    TYPED(COMPLEX128, "complex128", "ComplexDouble", 16, 11),
    UNTYPED(UINT16, "uint16", 2, 28),
    UNTYPED(UINT32, "uint32", 4, 34),
    UNTYPED(UINT64, "uint64", 8, 35),
    UNTYPED(FLOAT8_E4M3FN, "float8_e4m3fn", 1, 29),
    UNTYPED(FLOAT8_E5M2, "float8_e5m2", 1, 30),
    UNTYPED(FLOAT8_E4M3FNUZ, "float8_e4m3fnuz", 1, 31),
    UNTYPED(FLOAT8_E5M2FNUZ, "float8_e5m2fnuz", 1, 32),
    UNTYPED(FLOAT8_E8M0FNU, "float8_e8m0fnu", 1, 33),
    UNTYPED(FLOAT4_E2M1FN, "float4_e2m1fn_x2", 1, 0),
    QUANTISED(INT8, "qint8", "QInt8", 1),
    QUANTISED(UINT8, "quint8", "QUInt8", 1),
    QUANTISED(INT32, "qint32", "QInt32", 4),
    QUANTISED(DTYPE_UNKNOWN, "quint4x2", "QUInt4x2", 1),
    QUANTISED(DTYPE_UNKNOWN, "quint2x4", "QUInt2x4", 1),
};

const tslt_torch_type *tslt_torch_type_named(tslt_string name) {
    for (size_t i = 0; i < TSLT_COUNT(types); i++)
        if (tslt_string_is(name, types[i].name))
            return &types[i];
    return NULL;
}

const tslt_torch_type *tslt_torch_type_of_storage(tslt_string storage_class) {
    for (size_t i = 0; i < TSLT_COUNT(types); i++)
        if (types[i].storage && tslt_string_is(storage_class, types[i].storage))
            return &types[i];
    /* The second is how PyTorch 1.12 spelled it. */
    bool is_untyped = tslt_string_is(storage_class, TSLT_TORCH_UNTYPED) ||
                      tslt_string_is(storage_class, "torch.storage._UntypedStorage");
    return is_untyped ? tslt_torch_type_of_dtype(TSLT_UINT8) : NULL;
}

const tslt_torch_type *tslt_torch_type_of_dtype(tslt_dtype dtype) {
    for (size_t i = 0; i < TSLT_COUNT(types); i++)
        if (types[i].dtype == dtype && !types[i].is_quantised)
            return &types[i];
    return NULL;
}

const tslt_torch_type *tslt_torch_type_of_code(int64_t export_code) {
    for (size_t i = 0; export_code && i < TSLT_COUNT(types); i++)
        if (types[i].export_code == export_code)
            return &types[i];
    return NULL;
}
