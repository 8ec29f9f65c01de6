/* What the report knows of each tensor. */
#include "base/text.h"
#include "jobs/report/report.h"
#include "tensor/encodings/encoding.h"
#include "tensor/sparse/sparse.h"
#include "tensor/values/statistics.h"

#include <math.h>
#include <stdlib.h>

/* Tensors that are measured at a time. */
#define GROUP 256
/* Cells on a side of a sparsity picture, in a file of very many tensors. */
#define SMALL_PICTURE 16

typedef struct job {
    const tslt_file *file;
    const tslt_graph *graph;
    tslt_buffer *json;
    tslt_statistics statistics[GROUP];
    tslt_histogram histograms[GROUP];
} job;

static uint64_t index_bytes(const tslt_index *indices, size_t count) {
    uint64_t size = 0;
    for (size_t i = 0; i < count; i++)
        size += indices[i].count * tslt_dtype_width(indices[i].dtype);
    return size;
}

static uint64_t stored_bytes(const tslt_tensor *resolved) {
    const tslt_sparse *sparse = resolved->sparse;
    if (!sparse)
        return tslt_tensor_encoded(resolved) ? tslt_tensor_stored_size(resolved)
                                             : resolved->bytes.size;
    return sparse->values_size +
           index_bytes(sparse->indices, tslt_sparse_indices_count(sparse->layout, resolved->rank)) +
           index_bytes(sparse->indptr, tslt_sparse_indptr_count(sparse->layout, resolved->rank));
}

static void put_measures(tslt_buffer *json, const tslt_statistics *statistics,
                         const tslt_histogram *histogram) {
    tslt_report_number(json, "zeros", (double)statistics->zeros / (double)statistics->count);
    tslt_report_number(json, "nans", (double)statistics->nans);
    tslt_report_number(json, "infinities", (double)statistics->infinities);
    if (isnan(statistics->minimum))
        return;
    tslt_report_number(json, "mean", statistics->mean);
    tslt_report_number(json, "deviation", statistics->deviation);
    tslt_buffer_printf(json, ",\"minimum\":\"%s\",\"maximum\":\"%s\",\"bins\":[",
                       statistics->minimum_text, statistics->maximum_text);
    for (size_t bin = 0; bin < TSLT_BINS; bin++) {
        tslt_buffer_text(json, bin ? "," : "");
        tslt_buffer_integer(json, (int64_t)histogram->bins[bin]);
    }
    tslt_buffer_text(json, "]");
}

/* Leaves the object open. */
static void put_description(const job *self, size_t index) {
    const tslt_tensor *tensor = self->file->tensors.items[index];
    tslt_buffer *json = self->json;
    tslt_buffer_text(json, index ? ",\n{\"name\":" : "\n{\"name\":");
    tslt_report_text(json, tensor->name);
    tslt_buffer_text(json, ",\"path\":");
    tslt_report_text(json, tensor->path);
    tslt_buffer_printf(json,
                       ",\"dtype\":\"%s\",\"layout\":\"%s\",\"role\":\"%s\",\"shape\":\"%s\","
                       "\"count\":%" PRIu64,
                       tslt_tensor_type_name(tensor), tslt_layout_name(tensor->layout),
                       tslt_role_name(tensor->role),
                       tslt_shape_text(tensor->shape, tensor->rank).text, tensor->count);
    const tslt_node *user = self->graph ? self->graph->uses[index].node : NULL;
    if (user) {
        tslt_buffer_text(json, ",\"op\":");
        tslt_report_text(json, user->op);
        tslt_report_number(json, "uses", (double)self->graph->uses[index].count);
    }
}

static tslt_status put_measured(job *self, size_t first, size_t count, tslt_error *error) {
    const tslt_tensor *const *tensors = self->file->tensors.items + first;
    memset(self->histograms, 0, count * sizeof *self->histograms);
    TSLT_TRY(tslt_tensor_statistics(tensors, count, self->statistics, error));
    TSLT_TRY(tslt_tensor_histograms(tensors, self->statistics, count, self->histograms, error));
    for (size_t i = 0; i < count; i++) {
        const tslt_tensor *tensor;
        TSLT_TRY(tslt_tensor_resolve(tensors[i], &tensor, error));
        put_description(self, first + i);
        tslt_report_number(self->json, "bytes", (double)stored_bytes(tensor));
        if (tensor->dtype != TSLT_STRING)
            put_measures(self->json, &self->statistics[i], &self->histograms[i]);
        if (tensor->sparse)
            tslt_report_number(self->json, "nnz", (double)tensor->sparse->nnz);
        if (tensor->sparse && tensor->sparse->nnz && tensor->rank)
            tslt_report_picture(self->json, tensor,
                                self->file->tensors.count > 1000 ? SMALL_PICTURE
                                                                 : TSLT_PICTURE_SIDE);
        tslt_buffer_text(self->json, "}");
    }
    return TSLT_OK;
}

/* A tensor that cannot be read is found by halving its group, and listed with the cause. */
static tslt_status put_group(job *self, size_t first, size_t count, tslt_error *error) {
    tslt_error caught;
    tslt_status status = put_measured(self, first, count, &caught);
    if (!tslt_is_content_fault(status) && status != TSLT_ERROR_REFUSED)
        return tslt_pass(status, &caught, error);
    if (count > 1) {
        TSLT_TRY(put_group(self, first, count / 2, error));
        return put_group(self, first + count / 2, count - count / 2, error);
    }
    put_description(self, first);
    tslt_buffer_text(self->json, ",\"fault\":");
    tslt_report_text(self->json, tslt_string_of(caught.cause));
    tslt_buffer_text(self->json, "}");
    return TSLT_OK;
}

tslt_status tslt_report_tensors(const tslt_file *file, const tslt_graph *graph, tslt_buffer *json,
                                tslt_error *error) {
    job *self = malloc(sizeof *self);
    TSLT_NEED(self, error);
    *self = (job){file, graph, json};
    tslt_status status = TSLT_OK;
    for (size_t at = 0; at < file->tensors.count && status == TSLT_OK; at += GROUP)
        status = put_group(self, at, tslt_min(GROUP, file->tensors.count - at), error);
    free(self);
    return status;
}
