/* Copying, merging and swapping whole messages. */
#include "wire/protobuf/layout.h"

static tslt_status merge_into(tslt_pb_message *message, const tslt_pb_message *from,
                              tslt_error *error);

static tslt_status merge_value(tslt_pb_message *message, const tslt_pb_message *from,
                               const tslt_pb_field *field, size_t index, tslt_error *error) {
    size_t place = field->repeated ? TSLT_PB_END : 0;
    if (field->message) {
        tslt_pb_message *child;
        TSLT_TRY(tslt_pb_mutable(message, field->number, place, &child, error));
        return merge_into(child, tslt_pb_get(from, field->number, index).message, error);
    }
    tslt_pb_slot value = {.bits = tslt_pb_get(from, field->number, index).u64};
    if (tslt_pb_is_bytes(field->kind)) {
        tslt_blob blob = tslt_pb_blob(from, field->number, index);
        char *copy = tslt_pb_allocate_bytes(message->home->arena, blob.size, &value);
        TSLT_NEED(copy, error);
        TSLT_TRY(tslt_blob_read(&blob, 0, blob.size, copy, error));
    }
    return tslt_pb_store(message, field, place, value, error);
}

static tslt_status merge_into(tslt_pb_message *message, const tslt_pb_message *from,
                              tslt_error *error) {
    TSLT_PB_EACH (number, from->present) {
        const tslt_pb_field *field = from->type->fields[number];
        size_t count = tslt_pb_count(from, number);
        if (field->repeated && tslt_pb_is_number(field->kind)) {
            const void *values = tslt_pb_view(from, number);
            TSLT_NEED(values, error);
            TSLT_TRY(tslt_pb_append(message, number, values, count, error));
            continue;
        }
        for (size_t i = 0; i < count; i++)
            TSLT_TRY(merge_value(message, from, field, i, error));
    }
    return TSLT_OK;
}

tslt_status tslt_pb_clone(const tslt_pb_home *home, const tslt_pb_message *original,
                          tslt_pb_message **out, tslt_error *error) {
    TSLT_NEED(*out = tslt_pb_create_at(home, original->type), error);
    return merge_into(*out, original, error);
}

tslt_status tslt_pb_copy(const tslt_pb_message *message, tslt_pb_message **out, tslt_error *error) {
    TSLT_TRY(tslt_pb_new(message->type, out, error));
    return tslt_pb_deliver((*out)->home->arena, *out, merge_into(*out, message, error), out);
}

static tslt_status check_pair(const tslt_pb_message *changed, const tslt_pb_message *other,
                              tslt_error *error) {
    if (!changed->home)
        return tslt_fail_argument(error, "a default instance cannot be changed");
    return tslt_pb_expect(changed->type, other, error);
}

tslt_status tslt_pb_merge(tslt_pb_message *message, const tslt_pb_message *from,
                          tslt_error *error) {
    TSLT_TRY(check_pair(message, from, error));
    if (from->home != message->home)
        return merge_into(message, from, error);
    /* One may lie inside the other, and change while it is read. */
    tslt_pb_message *copy;
    TSLT_TRY(tslt_pb_copy(from, &copy, error));
    tslt_status status = merge_into(message, copy, error);
    tslt_pb_free(copy);
    return status;
}

static void take_contents(tslt_pb_message *message, tslt_pb_message from) {
    from.is_root = message->is_root;
    *message = from;
}

tslt_status tslt_pb_copy_from(tslt_pb_message *message, const tslt_pb_message *from,
                              tslt_error *error) {
    tslt_pb_message *copy;
    TSLT_TRY(check_pair(message, from, error));
    TSLT_TRY(tslt_pb_clone(message->home, from, &copy, error));
    take_contents(message, *copy);
    return TSLT_OK;
}

tslt_status tslt_pb_swap(tslt_pb_message *a, tslt_pb_message *b, tslt_error *error) {
    tslt_pb_message *for_a = b, *for_b = a;
    TSLT_TRY(check_pair(a, b, error));
    TSLT_TRY(check_pair(b, a, error));
    if (a->home != b->home) {
        TSLT_TRY(tslt_pb_clone(a->home, b, &for_a, error));
        TSLT_TRY(tslt_pb_clone(b->home, a, &for_b, error));
    }
    tslt_pb_message kept = *for_b;
    take_contents(a, *for_a);
    take_contents(b, kept);
    return TSLT_OK;
}
