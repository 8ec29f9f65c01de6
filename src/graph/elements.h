/* ONNX's element types and versions. */
#ifndef TSLT_GRAPH_ELEMENTS_H
#define TSLT_GRAPH_ELEMENTS_H

#include "tenslate/onnx.h"
#include "tensor/dtype.h"

#define TSLT_ONNX_NEWEST_IR 14
#define TSLT_ONNX_OPSET_IR 3            /* from here a model names its opsets */
#define TSLT_ONNX_FREE_INITIALIZER_IR 4 /* from here an initializer need not be an input */
#define TSLT_ONNX_SPARSE_IR 6

/* What ONNX Runtime can densify: elements of 1, 2, 4 or 8 bytes. */
#define TSLT_ONNX_SPARSE_DTYPES                                                                    \
    (TSLT_BIT(TSLT_BOOL) | TSLT_INTEGER_DTYPES | TSLT_IEEE_DTYPES | TSLT_BIT(TSLT_BFLOAT16) |      \
     TSLT_BIT(TSLT_FLOAT8_E4M3FN) | TSLT_BIT(TSLT_FLOAT8_E4M3FNUZ) | TSLT_BIT(TSLT_FLOAT8_E5M2) |  \
     TSLT_BIT(TSLT_FLOAT8_E5M2FNUZ))

typedef struct tslt_onnx_element {
    int32_t code;
    uint32_t field; /* the number of its typed field in a TensorProto */
    int ir;         /* the first IR version that has it */
    int cast_opset; /* the first opset whose Cast takes it; 0 if ONNX Runtime has no such Cast */
} tslt_onnx_element;

const tslt_onnx_element *tslt_onnx_element_of(tslt_dtype dtype);

/* TSLT_DTYPE_UNKNOWN unless the code is valid. */
tslt_dtype tslt_onnx_dtype_of(int32_t code);

/* The first IR version that has the tensor's type and layout. */
int64_t tslt_onnx_ir_for(const tslt_tensor *tensor);

/* The first opset that came with an IR version, and the IR version that an opset came with. */
int64_t tslt_onnx_opset_of_ir(int64_t ir);
int64_t tslt_onnx_ir_of_opset(int64_t opset);

#endif
