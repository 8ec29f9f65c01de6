/* What the report knows of each tensor. */
#include "base/number.h"
#include "jobs/report/report.h"
#include "tensor/element.h"
#include "tensor/sparse/sparse.h"
#include "tensor/values/statistics.h"

#include <math.h>
#include <stdlib.h>

/* Tensors that are measured at a time. */
#define GROUP 256
/* A sparsity picture has at most this many cells on a side, and samples this many entries. */
#define PICTURE 64
#define SMALL_PICTURE 16
#define SAMPLES 1000000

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
        return resolved->bytes.size;
    return sparse->values_size +
           index_bytes(sparse->indices, tslt_sparse_indices_count(sparse->layout, resolved->rank)) +
           index_bytes(sparse->indptr, tslt_sparse_indptr_count(sparse->layout, resolved->rank));
}

static size_t cell_of(int64_t coordinate, int64_t length, size_t cells) {
    return (size_t)((unsigned __int128)coordinate * cells / (uint64_t)length);
}

/* The first axis goes down and the last across. Each cell is a digit that grows with its entries.
 */
static void put_picture(tslt_buffer *json, const tslt_tensor *tensor, size_t side) {
    size_t last = tensor->rank - 1, columns = tslt_min(side, (uint64_t)tensor->shape[last]);
    size_t rows = last ? tslt_min(side, (uint64_t)tensor->shape[0]) : 1;
    uint32_t counts[PICTURE * PICTURE] = {0}, most = 1;
    uint64_t nnz = tensor->sparse->nnz, step = tslt_divide_up(nnz, SAMPLES);
    for (uint64_t at = 0; at < nnz; at += step) {
        /* Even steps could fall in with the length of the rows. */
        uint64_t entry = at + tslt_hash(&at, sizeof at, 0) % tslt_min(step, nnz - at);
        int64_t place[TSLT_MAX_RANK];
        tslt_stored_place(tensor, entry, place);
        size_t cell = cell_of(place[0], tensor->shape[0], rows) * columns +
                      cell_of(place[last], tensor->shape[last], columns);
        most = (uint32_t)tslt_max(most, ++counts[cell]);
    }
    tslt_buffer_printf(json, ",\"columns\":%zu,\"picture\":\"", columns);
    for (size_t cell = 0; cell < rows * columns; cell++)
        tslt_buffer_fill(json, (char)('0' + (int)ceil(9 * sqrt((double)counts[cell] / most))), 1);
    tslt_buffer_text(json, "\"");
}

static void put_number(tslt_buffer *json, const char *key, double value) {
    char digits[TSLT_NUMBER_SIZE + 1];
    *tslt_format_f64(digits, value) = '\0';
    if (isfinite(value))
        tslt_buffer_printf(json, ",\"%s\":%s", key, digits);
}

static void put_measures(tslt_buffer *json, const tslt_statistics *statistics,
                         const tslt_histogram *histogram) {
    put_number(json, "zeros", (double)statistics->zeros / (double)statistics->count);
    put_number(json, "nans", (double)statistics->nans);
    put_number(json, "infinities", (double)statistics->infinities);
    if (isnan(statistics->minimum))
        return;
    put_number(json, "mean", statistics->mean);
    put_number(json, "deviation", statistics->deviation);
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
                       tslt_dtype_name(tensor->dtype), tslt_layout_name(tensor->layout),
                       tslt_role_name(tensor->role),
                       tslt_shape_text(tensor->shape, tensor->rank).text, tensor->count);
    const tslt_node *user = self->graph ? self->graph->uses[index].node : NULL;
    if (user) {
        tslt_buffer_text(json, ",\"op\":");
        tslt_report_text(json, user->op);
        tslt_buffer_text(json, ",\"node\":");
        tslt_report_text(json, user->name);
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
        put_number(self->json, "bytes", (double)stored_bytes(tensor));
        if (tensor->dtype != TSLT_STRING)
            put_measures(self->json, &self->statistics[i], &self->histograms[i]);
        if (tensor->sparse)
            put_number(self->json, "nnz", (double)tensor->sparse->nnz);
        if (tensor->sparse && tensor->sparse->nnz && tensor->rank)
            put_picture(self->json, tensor,
                        self->file->tensors.count > 1000 ? SMALL_PICTURE : PICTURE);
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
