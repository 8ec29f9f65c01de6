/* The parts of a listing that read values. */
#include "base/buffer.h"
#include "base/digest.h"
#include "base/parallel.h"
#include "base/text.h"
#include "jobs/listing/listing.h"

#include <stdlib.h>

static tslt_status add_statistics(tslt_owned_listing *self, tslt_error *error) {
    TSLT_LIST(const tslt_tensor *) measured = {0};
    tslt_statistics *statistics = TSLT_NEW_ARRAY(self->arena, tslt_statistics, self->rows.count);
    TSLT_NEED(statistics, error);
    for (size_t i = 0; i < self->rows.count; i++) {
        tslt_row *row = &self->rows.items[i];
        if (row->tensor->fault || row->tensor->dtype == TSLT_STRING)
            continue;
        row->statistics = &statistics[measured.count];
        TSLT_NEED(TSLT_PUSH(self->arena, measured, row->tensor), error);
    }
    return tslt_tensor_statistics(measured.items, measured.count, statistics, error);
}

typedef struct hashing {
    tslt_row **rows; /* largest first, so that the threads end together */
    tslt_digest *digests;
} hashing;

static tslt_status hash_row(void *user, size_t index, size_t worker, tslt_error *error) {
    (void)worker;
    const hashing *job = user;
    const tslt_tensor *tensor = job->rows[index]->tensor;
    if (tensor->fault)
        return TSLT_OK;
    tslt_blob bytes;
    TSLT_TRY(tslt_tensor_bytes(tensor, &bytes, error));
    TSLT_TRY(tslt_in_tensor(tslt_blob_sha256(&bytes, &job->digests[index], error), tensor, error));
    job->rows[index]->sha256 = job->digests[index].hex;
    return tslt_tensor_check(tensor, error);
}

static tslt_status find_equals(tslt_owned_listing *self, tslt_error *error) {
    tslt_map first_with = {0};
    for (size_t i = 0; i < self->rows.count; i++) {
        tslt_row *row = &self->rows.items[i];
        if (!row->sha256)
            continue;
        tslt_buffer text = {0};
        tslt_buffer_text(&text, row->sha256);
        tslt_buffer_text(&text, tslt_dtype_name(row->tensor->dtype));
        tslt_buffer_append(&text, row->tensor->shape, row->tensor->rank * sizeof(int64_t));
        tslt_string key = tslt_buffer_finish(&text, self->arena);
        size_t *first = key.data ? tslt_map_at(&first_with, self->arena, key) : NULL;
        TSLT_NEED(first, error);
        if (*first == TSLT_ABSENT)
            *first = i;
        else
            row->equal_to = self->rows.items[*first].tensor;
    }
    return TSLT_OK;
}

static int largest_first(const void *first, const void *second) {
    uint64_t a = (*(tslt_row *const *)first)->tensor->count;
    uint64_t b = (*(tslt_row *const *)second)->tensor->count;
    return (a < b) - (a > b);
}

static tslt_status add_hashes(tslt_owned_listing *self, tslt_error *error) {
    hashing job = {.rows = TSLT_NEW_ARRAY(self->arena, tslt_row *, self->rows.count),
                   .digests = TSLT_NEW_ARRAY(self->arena, tslt_digest, self->rows.count)};
    TSLT_NEED(job.rows && job.digests, error);
    for (size_t i = 0; i < self->rows.count; i++)
        job.rows[i] = &self->rows.items[i];
    qsort(job.rows, self->rows.count, sizeof(tslt_row *), largest_first);
    TSLT_TRY(tslt_parallel_for(self->rows.count, tslt_thread_limit(), hash_row, &job, error));
    return find_equals(self, error);
}

tslt_status tslt_listing_read_values(tslt_owned_listing *self, tslt_error *error) {
    if (self->shown.has_statistics)
        TSLT_TRY(add_statistics(self, error));
    return self->shown.has_hashes ? add_hashes(self, error) : TSLT_OK;
}
