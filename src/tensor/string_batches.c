/* Giving a caller a tensor's strings in batches, while another thread decodes the next. */
#include "base/context.h"
#include "base/float_mode.h"
#include "base/limits.h"
#include "base/parallel.h"
#include "tensor/string_values.h"

#define BATCH_SIZE TSLT_MIB

typedef struct batch {
    tslt_buffer bytes;   /* canonical; the last string may be cut short */
    size_t whole_size;   /* of the strings that are not */
    tslt_buffer strings; /* a tslt_string for each of those */
} batch;

typedef struct reading {
    tslt_blob blob;
    uint64_t offset, left; /* the bytes read, and the strings still to come */
    tslt_strings_fn take;
    void *user;
    batch ready, next;
    bool is_taken;
    atomic_bool is_filling;
} reading;

static void list_whole_strings(batch *self) {
    const uint8_t *start = (const uint8_t *)self->bytes.data, *at = start;
    const uint8_t *end = start + self->bytes.size;
    tslt_buffer strings = self->strings;
    while (end - at >= 8 && tslt_load_u64(at) <= (uint64_t)(end - at - 8)) {
        tslt_string text = tslt_strings_next(&at);
        tslt_buffer_append(&strings, &text, sizeof text);
    }
    self->strings = strings;
    self->whole_size = (size_t)(at - start);
}

/* Gives `next` at least one string, unless none is left. */
static tslt_status fill_next(reading *self, tslt_error *error) {
    batch *next = &self->next;
    const batch *before = &self->ready;
    next->bytes.size = next->strings.size = next->whole_size = 0;
    if (before->whole_size < before->bytes.size)
        tslt_buffer_append(&next->bytes, before->bytes.data + before->whole_size,
                           before->bytes.size - before->whole_size);
    while (!next->whole_size && self->offset < self->blob.size) {
        size_t size = tslt_min(BATCH_SIZE, self->blob.size - self->offset);
        void *room = tslt_buffer_reserve(&next->bytes, size);
        TSLT_NEED(room && !next->bytes.failed, error);
        TSLT_TRY(tslt_blob_read(&self->blob, self->offset, size, room, error));
        self->offset += size;
        next->bytes.size += size;
        list_whole_strings(next);
    }
    TSLT_NEED(!next->bytes.failed && !next->strings.failed, error);
    size_t count = next->strings.size / sizeof(tslt_string);
    if (count > self->left || (!count && (self->left || next->bytes.size)))
        return tslt_fail_invalid(error, "size_mismatch",
                                 "the strings changed while they were read");
    self->left -= count;
    return TSLT_OK;
}

static tslt_status give_ready(reading *self, tslt_error *error) {
    const tslt_buffer *strings = &self->ready.strings;
    self->is_taken = true;
    return self->take(self->user, (const tslt_string *)strings->data,
                      strings->size / sizeof(tslt_string))
               ? TSLT_OK
               : tslt_fail_cancelled(error);
}

/* Worker 0 is the caller's thread, and only that may run its callback. */
static tslt_status give_or_fill(void *user, size_t task, size_t worker, tslt_error *error) {
    (void)task;
    reading *self = user;
    if (worker == 0 && !self->is_taken)
        return give_ready(self, error);
    return atomic_exchange(&self->is_filling, true) ? TSLT_OK : fill_next(self, error);
}

static tslt_status give_all(reading *self, tslt_error *error) {
    TSLT_TRY(fill_next(self, error));
    while (self->next.whole_size) {
        batch used = self->ready;
        self->ready = self->next;
        self->next = used;
        self->is_filling = self->is_taken = false;
        size_t threads = self->offset < self->blob.size ? tslt_thread_limit() : 1;
        TSLT_TRY(tslt_parallel_for(2, threads, give_or_fill, self, error));
        if (!self->is_taken)
            TSLT_TRY(give_ready(self, error));
    }
    return TSLT_OK;
}

tslt_status tslt_tensor_read_strings(const tslt_tensor *tensor, tslt_strings_fn take, void *user,
                                     tslt_error *error) {
    TSLT_DEFAULT_FLOAT_MODE;
    if (tensor->dtype != TSLT_STRING)
        return tslt_in_tensor(tslt_fail_argument(error, "the elements are %s, and no strings",
                                                 tslt_dtype_name(tensor->dtype)),
                              tensor, error);
    reading self = {.left = tensor->count, .take = take, .user = user};
    TSLT_TRY(tslt_tensor_bytes(tensor, &self.blob, error));
    tslt_status status = give_all(&self, error);
    tslt_buffer_free(&self.ready.bytes);
    tslt_buffer_free(&self.ready.strings);
    tslt_buffer_free(&self.next.bytes);
    tslt_buffer_free(&self.next.strings);
    TSLT_TRY(tslt_in_tensor(status, tensor, error));
    return tslt_tensor_check(tensor, error);
}
