/* Running the checks of tensors' content. */
#include "base/bytes.h"
#include "base/context.h"
#include "base/parallel.h"
#include "tensor/tensor.h"

tslt_status tslt_check_run(const tslt_check *check, tslt_error *error) {
    if (!check->has_passed)
        TSLT_TRY(check->run(check, error));
    ((tslt_check *)check)->has_passed = true;
    return TSLT_OK;
}

tslt_blob tslt_tensor_bytes_to_copy(const tslt_tensor *tensor) {
    const tslt_check *check = tensor->check;
    const tslt_blob *own = &tensor->bytes;
    const tslt_blob *checked =
        check && check->reader && !check->has_passed ? check->reader->input : NULL;
    if (!checked || !own->source || own->source != checked->source ||
        own->offset < checked->offset ||
        !tslt_range_fits(own->offset - checked->offset, own->size, checked->size))
        return *own;
    return tslt_blob_slice(tslt_blob_of_producer(check->reader), own->offset - checked->offset,
                           own->size);
}

tslt_status tslt_tensor_check(const tslt_tensor *tensor, tslt_error *error) {
    TSLT_TRY(tslt_tensor_resolve(tensor, &tensor, error));
    return tensor->check ? tslt_in_tensor(tslt_check_run(tensor->check, error), tensor, error)
                         : TSLT_OK;
}

static tslt_status check_one(void *user, size_t index, size_t worker, tslt_error *error) {
    (void)worker;
    return tslt_tensor_check(((const tslt_tensor *const *)user)[index], error);
}

tslt_status tslt_tensors_check(const tslt_tensor *const *tensors, size_t count, tslt_error *error) {
    uint64_t checked = 0;
    for (size_t i = 0; i < count; i++) {
        const tslt_tensor *resolved;
        TSLT_TRY(tslt_tensor_resolve(tensors[i], &resolved, error));
        checked += resolved->check && !resolved->check->has_passed ? resolved->count / 1024 + 1 : 0;
    }
    if (!checked)
        return TSLT_OK;
    /* Threads pay from about a million elements. */
    return tslt_parallel_for(count, checked > 1024 ? tslt_thread_limit() : 1, check_one,
                             (void *)tensors, error);
}

typedef struct parts_check {
    tslt_check check;
    const tslt_tensor **parts;
    size_t count;
} parts_check;

static tslt_status check_parts(const tslt_check *check, tslt_error *error) {
    const parts_check *self = (const parts_check *)check;
    for (size_t i = 0; i < self->count; i++)
        TSLT_TRY(tslt_tensor_check(self->parts[i], error));
    return TSLT_OK;
}

const tslt_check *tslt_check_of_parts(tslt_arena *arena, const tslt_tensor *const *parts,
                                      size_t count) {
    parts_check *self = TSLT_NEW(arena, parts_check);
    const tslt_tensor **kept = tslt_arena_copy(arena, parts, count * sizeof *parts);
    if (!self || !kept)
        return NULL;
    *self = (parts_check){.check.run = check_parts, .parts = kept, .count = count};
    return &self->check;
}
