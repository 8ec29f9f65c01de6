/* What a tensor message claims, and what in a legal one will trouble Arrow C++. */
#include "formats/arrow/tensor.h"
#include "tensor/sparse/sparse.h"

static void add(tslt_findings *findings, tslt_severity severity, const tslt_tensor *tensor,
                const char *code, const char *message) {
    tslt_findings_add(findings, severity, code, tensor->path, tensor->offset, "%s", message);
}

static void verify_coo(const tslt_tensor *tensor, const tslt_arrow_sparse_tensor_index_coo *index,
                       tslt_findings *findings) {
    if (tslt_arrow_sparse_tensor_index_coo_is_canonical(index) && !tensor->sparse->canonical)
        add(findings, TSLT_SEVERITY_ERROR, tensor, "not_canonical",
            "isCanonical is set, and the entries are unsorted or have duplicates");
    const tslt_index *first = tensor->sparse->indices;
    if (tensor->rank > 1 && tensor->nnz > 1 &&
        first->stride != (int64_t)(tensor->rank * tslt_dtype_width(first->dtype)))
        add(findings, TSLT_SEVERITY_WARNING, tensor, "index_strides",
            "the coordinates are not row-major, so Arrow C++ makes a wrong dense tensor of them");
}

static bool suits_arrow(const tslt_index *arrays, size_t count) {
    for (size_t i = 0; i < count; i++)
        if (arrays[i].dtype == TSLT_UINT64 ||
            arrays[i].count > tslt_arrow_index_limit(arrays[i].dtype))
            return false;
    return true;
}

static void verify_sparse(const tslt_tensor *tensor, const tslt_arrow_sparse_tensor *header,
                          tslt_findings *findings) {
    const tslt_sparse *sparse = tensor->sparse;
    if (tensor->layout == TSLT_COO)
        verify_coo(tensor, tslt_arrow_sparse_tensor_sparse_index(header), findings);
    if (tensor->layout == TSLT_CSF && !tslt_arrow_csf_counts_elements(header))
        add(findings, TSLT_SEVERITY_WARNING, tensor, "csf_lengths",
            "the buffer lengths are in bytes, and Arrow C++ takes them for counts of elements");
    if (!suits_arrow(sparse->indices, tslt_sparse_indices_count(tensor->layout, tensor->rank)) ||
        !suits_arrow(sparse->indptr, tslt_sparse_indptr_count(tensor->layout, tensor->rank)))
        add(findings, TSLT_SEVERITY_WARNING, tensor, "index_type",
            "Arrow C++ refuses uint64 indices, and those too narrow to count their own array");
    if (tslt_arrow_sparse_tensor_data(header).offset % 8)
        add(findings, TSLT_SEVERITY_WARNING, tensor, "alignment",
            "the values do not start at a multiple of 8 bytes, which Arrow C++ refuses");
}

tslt_status tslt_arrow_tensor_verify(const tslt_file *file, tslt_findings *findings,
                                     tslt_error *error) {
    for (size_t i = 0; i < file->tensors.count; i++) {
        const tslt_tensor *tensor;
        tslt_error caught;
        tslt_status status = tslt_tensor_resolve(file->tensors.items[i], &tensor, &caught);
        /* The job reports a tensor that cannot be read. */
        if (tslt_is_content_fault(status))
            continue;
        TSLT_TRY(tslt_pass(status, &caught, error));
        const void *header = tslt_arrow_message_header(((tslt_frame *)tensor->state)->message);
        if (tensor->layout != TSLT_DENSE)
            verify_sparse(tensor, header, findings);
        else if (tslt_arrow_tensor_data(header).offset && tensor->count)
            add(findings, TSLT_SEVERITY_WARNING, tensor, "data_offset",
                "the values do not start the body, and Arrow C++ reads them as if they did");
    }
    if (file->state)
        tslt_frame_verify_trailing(file, ((tslt_frame *)file->state)->end, findings);
    return TSLT_OK;
}
