/* ONNX models, and the values that ONNX keeps in .pb files. */
#include "formats/onnx/hooks.h"
#include "formats/onnx/reader.h"
#include "formats/onnx/sniff.h"

#define LAYOUTS (TSLT_BIT(TSLT_DENSE) | TSLT_BIT(TSLT_COO))

const tslt_format tslt_format_onnx = {
    .name = "onnx",
    .extensions = {".onnx"},
    .holds = {TSLT_ALL_DTYPES, TSLT_ONNX_SPARSE_DTYPES, LAYOUTS, .many = true, .metadata = true,
              .dim_names = true, .external_data = true},
    .archive_code = "not_onnx",
    .probe = tslt_onnx_probe_model,
    .open = tslt_onnx_open_model,
    .verify = tslt_onnx_verify,
    .write = tslt_onnx_write_model,
    .exempt = tslt_onnx_exempt,
    .rewrite = tslt_onnx_rewrite,
    .graph = tslt_onnx_list_nodes,
    .facts = tslt_onnx_list_facts,
    .dump = tslt_onnx_dump,
    .pack = tslt_onnx_pack_model,
};

const tslt_format tslt_format_onnx_tensor = {
    .name = "onnx-tensor",
    .extensions = {".pb"},
    .variants = {"tensor", "sparse", "sequence", "map", "optional"},
    /* float8_e8m0fnu has no zero for the gaps. */
    .holds = {TSLT_ALL_DTYPES, TSLT_ALL_DTYPES & ~TSLT_BIT(TSLT_FLOAT8_E8M0FNU), LAYOUTS,
              .many = true, .metadata = true, .external_data = true},
    .probe = tslt_onnx_probe_value,
    .open = tslt_onnx_open_value,
    .verify = tslt_onnx_verify,
    .write = tslt_onnx_write_value,
    .rewrite = tslt_onnx_rewrite,
    .facts = tslt_onnx_list_facts,
    .dump = tslt_onnx_dump,
    .pack = tslt_onnx_pack_value,
};
