#include "jobs/finite.h"

#include "base/bytes.h"
#include "tenslate/core/values.h"
#include "tensor/encodings/encoding.h"

/* Bounds the memory for the statistics of very many tensors. */
#define BATCH 4096

static void report(tslt_findings *findings, const tslt_tensor *tensor,
                   const tslt_statistics *found) {
    if (found->nans || found->infinities)
        tslt_findings_add_named(
            findings, tensor->name, TSLT_SEVERITY_ERROR, "not_finite", tensor->path, tensor->offset,
            "it has %" PRIu64 " NaN and %" PRIu64 " Inf among its %" PRIu64 " values", found->nans,
            found->infinities, tensor->count);
}

static tslt_status report_bad_scales(const tslt_tensor *tensor, tslt_findings *findings,
                                     tslt_error *error) {
    const tslt_encoded *content = tslt_tensor_encoded(tensor);
    tslt_bad_scales bad = {0};
    if (content)
        TSLT_TRY(tslt_in_tensor(tslt_find_bad_scales(content, &bad, error), tensor, error));
    if (!bad.count)
        return TSLT_OK;
    uint64_t offset = content->blocks.offset + bad.first * content->encoding->block_bytes;
    tslt_findings_add_named(findings, tensor->name, TSLT_SEVERITY_ERROR, "bad_scale", tensor->path,
                            content->blocks.source ? (int64_t)offset : tensor->offset,
                            "block %" PRIu64 " has a scale that is NaN or infinite (%" PRIu64
                            " such in all)",
                            bad.first, bad.count);
    return TSLT_OK;
}

tslt_status tslt_find_not_finite(const tslt_tensor **tensors, size_t count, tslt_findings *findings,
                                 tslt_error *error) {
    for (size_t i = 0; i < count; i++)
        TSLT_TRY(report_bad_scales(tensors[i], findings, error));
    size_t chosen = 0;
    for (size_t i = 0; i < count; i++) {
        tslt_kind kind = tslt_dtype_kind(tensors[i]->dtype);
        /* A node's constant may well be infinite, as an attention mask is. */
        if ((kind == TSLT_KIND_FLOAT || kind == TSLT_KIND_COMPLEX) &&
            tensors[i]->role != TSLT_ROLE_CONSTANT)
            tensors[chosen++] = tensors[i];
    }
    tslt_statistics *found =
        TSLT_NEW_ARRAY(findings->arena, tslt_statistics, tslt_min(chosen, BATCH));
    TSLT_NEED(found, error);
    for (size_t first = 0; first < chosen; first += BATCH) {
        size_t size = tslt_min(chosen - first, BATCH);
        TSLT_TRY(tslt_tensor_statistics(tensors + first, size, found, error));
        for (size_t i = 0; i < size; i++)
            report(findings, tensors[first + i], &found[i]);
    }
    return TSLT_OK;
}
