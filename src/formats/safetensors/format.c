#include "formats/safetensors/safetensors.h"

const char *const tslt_safetensors_types[TSLT_DTYPE_COUNT] = {
    [TSLT_BOOL] = "BOOL",
    [TSLT_INT8] = "I8",
    [TSLT_INT16] = "I16",
    [TSLT_INT32] = "I32",
    [TSLT_INT64] = "I64",
    [TSLT_UINT8] = "U8",
    [TSLT_UINT16] = "U16",
    [TSLT_UINT32] = "U32",
    [TSLT_UINT64] = "U64",
    [TSLT_FLOAT16] = "F16",
    [TSLT_BFLOAT16] = "BF16",
    [TSLT_FLOAT32] = "F32",
    [TSLT_FLOAT64] = "F64",
    [TSLT_COMPLEX64] = "C64",
    [TSLT_FLOAT8_E4M3FN] = "F8_E4M3",
    [TSLT_FLOAT8_E4M3FNUZ] = "F8_E4M3FNUZ",
    [TSLT_FLOAT8_E5M2] = "F8_E5M2",
    [TSLT_FLOAT8_E5M2FNUZ] = "F8_E5M2FNUZ",
    [TSLT_FLOAT8_E8M0FNU] = "F8_E8M0",
    [TSLT_FLOAT6_E2M3FN] = "F6_E2M3",
    [TSLT_FLOAT6_E3M2FN] = "F6_E3M2",
    [TSLT_FLOAT4_E2M1FN] = "F4",
};

static tslt_match probe(const tslt_source *source) {
    if (source->size < 10)
        return TSLT_MATCH_POSSIBLE;
    const char *start = source->head.data;
    uint64_t header_size = tslt_load_u64(start);
    bool opens_object = start[8] == '{' && start[9] && strchr("\"} \t\r\n", start[9]);
    if (!opens_object || header_size < 2 || header_size >> 32)
        return TSLT_MATCH_POSSIBLE;
    return header_size <= source->size - 8 ? TSLT_MATCH_CERTAIN : TSLT_MATCH_LIKELY;
}

static tslt_extent locate_header(const tslt_source *source) {
    return (tslt_extent){.offset = 8,
                         .size = source->size >= 8 ? tslt_load_u64(source->head.data) : 0};
}

const tslt_format tslt_format_safetensors = {
    .name = "safetensors",
    .extensions = {".safetensors"},
    .has_index = true,
    .usual_names = {"model.safetensors", "diffusion_pytorch_model.safetensors",
                    "adapter_model.safetensors"},
    .holds = {.dtypes = TSLT_ALL_DTYPES &
                        ~(TSLT_BIT(TSLT_INT2) | TSLT_BIT(TSLT_INT4) | TSLT_BIT(TSLT_UINT2) |
                          TSLT_BIT(TSLT_UINT4) | TSLT_BIT(TSLT_COMPLEX128) | TSLT_BIT(TSLT_STRING)),
              .layouts = TSLT_BIT(TSLT_DENSE),
              .many = true,
              .metadata = true,
              .framework = true},
    .probe = probe,
    .locate_header = locate_header,
    .open = tslt_safetensors_open,
    .verify = tslt_safetensors_verify,
    .check = tslt_safetensors_check,
    .write = tslt_safetensors_write,
};
