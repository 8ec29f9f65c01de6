#include "graph/elements.h"

#include "base/bytes.h"
#include "tensor/tensor.h"

/* Our name, ONNX's name, the typed field, the first IR version, and the first opset of Cast. */
#define ELEMENTS(ROW)                                                                              \
    ROW(BOOL, BOOL, INT32, 1, 6)                                                                   \
    ROW(INT2, INT2, INT32, 13, 25)                                                                 \
    ROW(INT4, INT4, INT32, 10, 21)                                                                 \
    ROW(INT8, INT8, INT32, 1, 6)                                                                   \
    ROW(INT16, INT16, INT32, 1, 6)                                                                 \
    ROW(INT32, INT32, INT32, 1, 6)                                                                 \
    ROW(INT64, INT64, INT64, 1, 6)                                                                 \
    ROW(UINT2, UINT2, INT32, 13, 25)                                                               \
    ROW(UINT4, UINT4, INT32, 10, 21)                                                               \
    ROW(UINT8, UINT8, INT32, 1, 6)                                                                 \
    ROW(UINT16, UINT16, INT32, 1, 6)                                                               \
    ROW(UINT32, UINT32, UINT64, 1, 6)                                                              \
    ROW(UINT64, UINT64, UINT64, 1, 6)                                                              \
    ROW(FLOAT16, FLOAT16, INT32, 1, 6)                                                             \
    ROW(BFLOAT16, BFLOAT16, INT32, 4, 13)                                                          \
    ROW(FLOAT32, FLOAT, FLOAT, 1, 6)                                                               \
    ROW(FLOAT64, DOUBLE, DOUBLE, 1, 6)                                                             \
    ROW(COMPLEX64, COMPLEX64, FLOAT, 1, 0)                                                         \
    ROW(COMPLEX128, COMPLEX128, DOUBLE, 1, 0)                                                      \
    ROW(FLOAT8_E4M3FN, FLOAT8E4M3FN, INT32, 9, 19)                                                 \
    ROW(FLOAT8_E4M3FNUZ, FLOAT8E4M3FNUZ, INT32, 9, 19)                                             \
    ROW(FLOAT8_E5M2, FLOAT8E5M2, INT32, 9, 19)                                                     \
    ROW(FLOAT8_E5M2FNUZ, FLOAT8E5M2FNUZ, INT32, 9, 19)                                             \
    ROW(FLOAT8_E8M0FNU, FLOAT8E8M0, INT32, 12, 24)                                                 \
    ROW(FLOAT6_E2M3FN, FLOAT6E2M3, INT32, 14, 0)                                                   \
    ROW(FLOAT6_E3M2FN, FLOAT6E3M2, INT32, 14, 0)                                                   \
    ROW(FLOAT4_E2M1FN, FLOAT4E2M1, INT32, 11, 0)                                                   \
    ROW(STRING, STRING, STRING, 1, 9)

#define BY_DTYPE(ours, theirs, field, ir, opset)                                                   \
    [TSLT_##ours] = {TSLT_ONNX_TENSOR_##theirs, TSLT_ONNX_TENSOR_##field##_DATA_FIELD, ir, opset},
#define BY_CODE(ours, theirs, field, ir, opset) [TSLT_ONNX_TENSOR_##theirs] = TSLT_##ours,

static const tslt_onnx_element elements[TSLT_DTYPE_COUNT] = {ELEMENTS(BY_DTYPE)};
static const tslt_dtype dtypes[] = {ELEMENTS(BY_CODE)};

static const int64_t first_opsets[TSLT_ONNX_NEWEST_IR + 1] = {
    [3] = 1,  [4] = 9,   [5] = 10,  [6] = 11,  [7] = 12,  [8] = 15,
    [9] = 19, [10] = 21, [11] = 23, [12] = 24, [13] = 25, [14] = 28};

const tslt_onnx_element *tslt_onnx_element_of(tslt_dtype dtype) {
    return &elements[dtype];
}

tslt_dtype tslt_onnx_dtype_of(int32_t code) {
    return (uint32_t)code < TSLT_COUNT(dtypes) ? dtypes[code] : TSLT_DTYPE_UNKNOWN;
}

int64_t tslt_onnx_ir_for(const tslt_tensor *tensor) {
    return tslt_max(elements[tensor->dtype].ir,
                    tensor->layout == TSLT_DENSE ? 1 : TSLT_ONNX_SPARSE_IR);
}

int64_t tslt_onnx_opset_of_ir(int64_t ir) {
    return first_opsets[ir];
}

int64_t tslt_onnx_ir_of_opset(int64_t opset) {
    int64_t ir = TSLT_ONNX_NEWEST_IR;
    while (ir > 3 && first_opsets[ir] > opset)
        ir--;
    return ir;
}
