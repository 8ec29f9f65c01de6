#include "tensor/seekable.h"

#include "base/limits.h"
#include "base/spool.h"
#include "tensor/string_values.h"

/* What all copies together may take. One in a temporary file takes only a descriptor, and counts
 * as 1 MiB so that those do not run out. */
#define BUDGET (128 * TSLT_MIB)

static _Atomic uint64_t spent;

static const tslt_blob *encoded_bytes(const tslt_tensor *tensor) {
    return tensor->stored ? &tensor->stored->blob : &tensor->bytes;
}

static uint64_t cost_of(const tslt_tensor *tensor) {
    uint64_t size = encoded_bytes(tensor)->size;
    return size <= TSLT_LARGEST_SPOOL_IN_MEMORY ? size : TSLT_MIB;
}

static void refund(void *cost) {
    spent -= *(const uint64_t *)cost;
}

static tslt_status decode(tslt_tensor *copy, tslt_error *error) {
    uint64_t *cost = TSLT_NEW(copy->arena, uint64_t);
    TSLT_NEED(cost, error);
    spent += *cost = cost_of(copy);
    TSLT_NEED(tslt_arena_own(copy->arena, refund, cost), error);
    tslt_strided stored = copy->stored ? *copy->stored : (tslt_strided){0};
    TSLT_TRY(tslt_blob_spool(copy->arena, *encoded_bytes(copy), &stored.blob, error));
    return copy->stored ? tslt_tensor_set_strided(copy, &stored, error)
                        : tslt_tensor_set_bytes(copy, stored.blob, error);
}

tslt_status tslt_tensor_seekable(const tslt_tensor *tensor, const tslt_tensor **out,
                                 tslt_error *error) {
    *out = tensor;
    if (!tslt_blob_is_sequential(encoded_bytes(tensor)) ||
        (!tensor->loaded && spent + cost_of(tensor) > BUDGET))
        return TSLT_OK;
    return tslt_in_tensor(tslt_tensor_load_once(tensor, decode, out, error), tensor, error);
}

static tslt_status list_strings(tslt_tensor *copy, tslt_error *error) {
    const tslt_string *strings;
    TSLT_TRY(tslt_tensor_strings(copy->arena, copy, &strings, error));
    copy->state = (void *)strings;
    return TSLT_OK;
}

tslt_status tslt_tensor_kept_strings(const tslt_tensor *tensor, const tslt_string **out,
                                     tslt_error *error) {
    TSLT_TRY(tslt_tensor_load_once(tensor, list_strings, &tensor, error));
    *out = tensor->state;
    return TSLT_OK;
}
