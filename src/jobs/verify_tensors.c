#include "jobs/verify_tensors.h"

#include "base/chunks.h"
#include "base/context.h"
#include "base/parallel.h"
#include "base/text.h"
#include "file/table/table.h"
#include "jobs/finite.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

typedef struct flaw {
    tslt_fault fault;
    const char *path;
} flaw;

/* Where a byte is stored: in a source, or else at an address. */
typedef struct place {
    const tslt_source *source;
    uint64_t offset;
} place;

static place place_of(const tslt_blob *blob) {
    return (place){.source = blob->source,
                   .offset = blob->source ? blob->offset : (uintptr_t)blob->data};
}

typedef struct survey {
    const tslt_file *file;
    tslt_findings *findings;
    flaw **flaws;    /* one for each tensor, or NULL; reported at the end, in the file's order */
    bool *is_unread; /* for each tensor: a legal column that is no tensor */
    pthread_mutex_t lock; /* for the findings' arena */
    place good_end;       /* how far the plain booleans have been found to be 0 or 1 */
} survey;

typedef struct scan {
    bool is_bool;
    uint64_t start;  /* of the scanned bytes, in the tensor */
    place *good_end; /* if set, moves on past each byte that is 0 or 1; chunks must then come in
                        order */
} scan;

static tslt_status scan_chunk(void *user, const tslt_chunk *chunk, tslt_error *error) {
    const scan *self = user;
    TSLT_TRY(tslt_chunk_load(chunk, error));
    const uint8_t *bytes = chunk->window->data;
    uint8_t bits = 0;
    for (size_t i = 0; self->is_bool && i < chunk->size; i++)
        bits |= bytes[i];
    size_t at = bits <= 1 ? chunk->size : 0;
    while (at < chunk->size && bytes[at] <= 1)
        at++;
    if (self->good_end)
        self->good_end->offset = place_of(chunk->blob).offset + chunk->offset + at;
    return at == chunk->size ? TSLT_OK
                             : tslt_fail_invalid(error, "value_range",
                                                 "element %" PRIu64 " is %u, and a bool is 0 or 1",
                                                 self->start + chunk->offset + at, bytes[at]);
}

/* The bytes that may hide a fault: booleans, and anything that must be decoded. They are taken as
 * the file stores them, so that a huge sparse or broadcast shape costs nothing. */
static tslt_blob bytes_to_scan(const tslt_tensor *tensor) {
    bool is_bool = tensor->dtype == TSLT_BOOL;
    tslt_blob bytes = tensor->bytes;
    if (tensor->sparse)
        bytes = tslt_blob_of_memory(tensor->sparse->values, tensor->sparse->values_size);
    /* Strided booleans with gaps are read as elements, since the gaps may hold any byte. */
    else if (tensor->stored && !(is_bool && tensor->stored->blob.size > bytes.size))
        bytes = tensor->stored->blob;
    return is_bool || tslt_blob_is_computed(&bytes) ? bytes : (tslt_blob){0};
}

/* Booleans that lie in the file as they are. Many such tensors may cover the same bytes, and
 * scanning each in full would take quadratic time. So they are sorted by place, and each scan
 * starts where the earlier ones stopped. */
static bool is_plain_bool(const tslt_tensor *tensor) {
    return tensor->dtype == TSLT_BOOL && !tensor->fault && !tensor->load && !tensor->stored &&
           !tensor->sparse && !tslt_blob_is_computed(&tensor->bytes);
}

static tslt_status scan_plain_bool(tslt_blob bytes, place *good_end, tslt_error *error) {
    place begin = place_of(&bytes);
    if (good_end->source != begin.source || good_end->offset < begin.offset)
        *good_end = begin;
    scan rest = {.is_bool = true, .start = good_end->offset - begin.offset, .good_end = good_end};
    if (rest.start >= bytes.size)
        return TSLT_OK;
    bytes = tslt_blob_slice(bytes, rest.start, bytes.size - rest.start);
    return tslt_chunks_in_order(&bytes, scan_chunk, &rest, error);
}

static tslt_status scan_other(const tslt_tensor *tensor, tslt_error *error) {
    tslt_blob bytes = bytes_to_scan(tensor);
    scan whole = {tensor->dtype == TSLT_BOOL};
    return bytes.size ? tslt_chunks_for_each(&bytes, 1, scan_chunk, &whole, error) : TSLT_OK;
}

/* The bytes of a tensor that tenslate does not read can still fail their checksum. */
static tslt_status check_unread(const tslt_tensor *tensor, tslt_error *error) {
    const tslt_blob *stored = tensor->fault->stored;
    if (tslt_blob_is_computed(stored))
        TSLT_TRY(tslt_chunks_for_each(stored, 1, scan_chunk, &(scan){0}, error));
    return tensor->check ? tslt_check_run(tensor->check, error) : TSLT_OK;
}

static tslt_status examine_tensor(survey *work, const tslt_tensor *tensor, tslt_error *error) {
    bool is_plain = is_plain_bool(tensor);
    TSLT_TRY(tslt_tensor_resolve(tensor, &tensor, error));
    TSLT_TRY(tslt_in_tensor(is_plain ? scan_plain_bool(tensor->bytes, &work->good_end, error)
                                     : scan_other(tensor, error),
                            tensor, error));
    TSLT_TRY(tslt_tensor_check(tensor, error));
    return tslt_tensor_check_sums(tensor, error);
}

/* Nulls, ragged rows and dates are ordinary in a table. Such a column is read whole in another
 * way, and is then no finding. */
static tslt_status examine(survey *work, size_t index, tslt_error *error) {
    const tslt_tensor *tensor = work->file->tensors.items[index];
    bool is_column = work->file->table;
    if (!is_column && tensor->fault && tensor->fault->stored)
        TSLT_TRY(tslt_in_tensor(check_unread(tensor, error), tensor, error));
    tslt_status status = examine_tensor(work, tensor, error);
    if (!is_column || status != TSLT_ERROR_UNSUPPORTED)
        return status;
    work->is_unread[index] = true;
    tslt_blob stored = tslt_table_stored(tensor);
    return tslt_in_tensor(tslt_chunks_in_order(&stored, scan_chunk, &(scan){0}, error), tensor,
                          error);
}

static tslt_status record_flaw(survey *work, size_t index, tslt_status status,
                               const tslt_error *caught, tslt_error *error) {
    tslt_arena *arena = work->findings->arena;
    flaw *found = work->flaws[index] = TSLT_NEW(arena, flaw);
    TSLT_NEED(found, error);
    found->path = tslt_arena_string(arena, tslt_string_of(caught->path)).data;
    TSLT_NEED(found->path, error);
    return tslt_fault_catch(arena, &found->fault, status, caught, error);
}

static tslt_status examine_one(survey *work, size_t index, tslt_error *error) {
    tslt_error caught;
    tslt_status status = examine(work, index, &caught);
    if (status == TSLT_OK)
        return TSLT_OK;
    pthread_mutex_lock(&work->lock);
    status = record_flaw(work, index, status, &caught, error);
    pthread_mutex_unlock(&work->lock);
    return status;
}

static tslt_status examine_other(void *user, size_t index, size_t worker, tslt_error *error) {
    (void)worker;
    survey *work = user;
    return is_plain_bool(work->file->tensors.items[index]) ? TSLT_OK
                                                           : examine_one(work, index, error);
}

typedef struct placed {
    place start;
    size_t index;
} placed;

static int by_place(const void *first, const void *second) {
    place a = ((const placed *)first)->start, b = ((const placed *)second)->start;
    if (a.source != b.source)
        return (uintptr_t)a.source > (uintptr_t)b.source ? 1 : -1;
    return (a.offset > b.offset) - (a.offset < b.offset);
}

static tslt_status examine_plain_bools(survey *work, tslt_error *error) {
    TSLT_LIST(placed) order = {0};
    for (size_t i = 0; i < work->file->tensors.count; i++) {
        const tslt_tensor *tensor = work->file->tensors.items[i];
        if (is_plain_bool(tensor))
            TSLT_NEED(TSLT_PUSH(work->findings->arena, order,
                                (placed){.start = place_of(&tensor->bytes), .index = i}),
                      error);
    }
    if (order.count)
        qsort(order.items, order.count, sizeof *order.items, by_place);
    for (size_t i = 0; i < order.count; i++) {
        TSLT_TRY(tslt_progress(i, order.count, error));
        TSLT_TRY(examine_one(work, order.items[i].index, error));
    }
    return TSLT_OK;
}

/* Threads usually share the chunks of one tensor. A compressed tensor cannot be shared so, and if
 * there are several, each thread takes whole tensors instead. */
static size_t threads_for(const tslt_file *file) {
    uint64_t sequential_size = 0, sequential_count = 0;
    for (size_t i = 0; i < file->tensors.count; i++) {
        const tslt_tensor *tensor = file->tensors.items[i];
        if (!tensor->load && tslt_blob_is_sequential(&tensor->bytes)) {
            sequential_size += tslt_min(tensor->bytes.size, TSLT_CHUNK);
            sequential_count++;
        }
    }
    return sequential_count > 1 && sequential_size >= TSLT_CHUNK ? tslt_thread_limit() : 1;
}

/* The fault of a data file is that of each tensor in it, and is reported for the first alone. */
static tslt_status report_flaws(const survey *work, tslt_error *error) {
    const tslt_file *file = work->file;
    tslt_map affected = {0}; /* how many tensors have each such cause */
    for (size_t i = 0; i < file->companions.count; i++) {
        const char *cause = file->companions.items[i]->about.fault;
        size_t *count = cause ? tslt_map_at(&affected, work->findings->arena, tslt_string_of(cause))
                              : &(size_t){0};
        TSLT_NEED(count, error);
        *count = 0;
    }
    for (size_t i = 0; i < file->tensors.count; i++) {
        tslt_string cause = tslt_string_of(work->flaws[i] ? work->flaws[i]->fault.cause : NULL);
        if (!cause.data || tslt_map_get(&affected, cause) == TSLT_ABSENT)
            continue;
        size_t *count = tslt_map_at(&affected, work->findings->arena, cause);
        TSLT_NEED(count, error);
        if (++*count > 1)
            work->flaws[i] = NULL;
    }
    for (size_t i = 0; i < file->tensors.count; i++) {
        const flaw *found = work->flaws[i];
        if (!found)
            continue;
        size_t count = tslt_map_get(&affected, tslt_string_of(found->fault.cause));
        tslt_phrase others = {""};
        if (count != TSLT_ABSENT && count > 1)
            snprintf(others.text, sizeof others.text, " (%zu tensors are in it)", count);
        tslt_findings_add_named(work->findings, file->tensors.items[i]->name,
                                tslt_severity_of(found->fault.status), found->fault.code,
                                tslt_string_of(found->path), found->fault.offset, "%s%s",
                                found->fault.cause, others.text);
    }
    return TSLT_OK;
}

static tslt_status examine_values(const survey *work, tslt_error *error) {
    const tslt_file *file = work->file;
    const tslt_tensor **readable =
        TSLT_NEW_ARRAY(work->findings->arena, const tslt_tensor *, file->tensors.count);
    TSLT_NEED(readable, error);
    size_t count = 0;
    for (size_t i = 0; i < file->tensors.count; i++)
        if (!work->flaws[i] && !work->is_unread[i] && !file->tensors.items[i]->fault)
            readable[count++] = file->tensors.items[i];
    return tslt_find_not_finite(readable, count, work->findings, error);
}

tslt_status tslt_verify_tensors(const tslt_file *file, const tslt_options *options,
                                tslt_findings *findings, tslt_error *error) {
    size_t count = file->tensors.count, threads = threads_for(file);
    survey work = {.file = file,
                   .findings = findings,
                   .flaws = TSLT_NEW_ARRAY(findings->arena, flaw *, count),
                   .is_unread = TSLT_NEW_ARRAY(findings->arena, bool, count),
                   .lock = PTHREAD_MUTEX_INITIALIZER};
    TSLT_NEED(work.flaws && work.is_unread, error);
    TSLT_TRY(examine_plain_bools(&work, error));
    if (threads > 1)
        TSLT_TRY(tslt_parallel_for(count, threads, examine_other, &work, error));
    for (size_t i = 0; threads == 1 && i < count; i++) {
        TSLT_TRY(tslt_progress(i, count, error));
        TSLT_TRY(examine_other(&work, i, 0, error));
    }
    if (options->finite)
        TSLT_TRY(examine_values(&work, error));
    return report_flaws(&work, error);
}
