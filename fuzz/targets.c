/* The libFuzzer targets. FUZZ_TARGET names one: a format, "any" (recognised by content), "pack",
 * "translate", "protobuf" or "flatbuffers". */
#include "exercise.h"
#include "tenslate/arrow.h"
#include "tenslate/onnx.h"
#include "tenslate/samediff.h"

#include <stdlib.h>
#include <string.h>

static void expect(bool kept, const char *promise) {
    if (!kept)
        broken_promise(promise, "");
}

static void fuzz_protobuf_as(const tslt_pb_type *type, const uint8_t *data, size_t size) {
    tslt_pb_message *message, *again = NULL, *copy = NULL;
    if (tslt_pb_parse(type, data, size, &message, NULL) != TSLT_OK)
        return;
    void *bytes = NULL;
    char *text = NULL;
    expect(tslt_pb_serialize(message, &bytes, &size, NULL) == TSLT_OK &&
               size == tslt_pb_byte_size(message),
           "a message serializes to its byte size");
    expect(tslt_pb_parse(type, bytes, size, &again, NULL) == TSLT_OK &&
               tslt_pb_equal(message, again) && tslt_pb_hash(message) == tslt_pb_hash(again),
           "a message survives serializing");
    expect(tslt_pb_copy(message, &copy, NULL) == TSLT_OK && tslt_pb_equal(message, copy),
           "a copy is equal");
    expect(tslt_pb_merge(copy, again, NULL) == TSLT_OK, "messages merge");
    expect(tslt_pb_debug_string(copy, size % 2, &text, NULL) == TSLT_OK, "a message prints");
    tslt_free(text);
    tslt_pb_free(copy);
    tslt_pb_free(again);
    tslt_free(bytes);
    tslt_pb_free(message);
}

static void fuzz_flatbuffer_as(const tslt_flat_type *type, const uint8_t *data, size_t size,
                               unsigned flags) {
    const void *root;
    if (tslt_flat_root(type, data, size, flags | TSLT_FLAT_KNOWN_ONLY, &root, NULL) != TSLT_OK)
        return;
    tslt_flat_builder *builder = NULL;
    void *draft, *bytes = NULL;
    expect(tslt_flat_builder_new(&builder, NULL) == TSLT_OK &&
               tslt_flat_new(builder, type, root, &draft, NULL) == TSLT_OK &&
               tslt_flat_finish(draft, 0, &bytes, &size, NULL) == TSLT_OK &&
               tslt_flat_root(type, bytes, size, 0, &root, NULL) == TSLT_OK,
           "a verified buffer can be built again");
    tslt_free(bytes);
    tslt_flat_builder_free(builder);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    static const tslt_context one_thread = {sizeof one_thread, .threads = 1};
    tslt_context_use(&one_thread);
    const char *target = getenv("FUZZ_TARGET");
    if (!target || strcmp(target, "any") == 0) {
        exercise_input(&(exercise){0}, data, size);
    } else if (strcmp(target, "protobuf") == 0) {
        fuzz_protobuf_as(tslt_onnx_model_descriptor(), data, size);
        fuzz_protobuf_as(tslt_onnx_tensor_descriptor(), data, size);
    } else if (strcmp(target, "flatbuffers") == 0) {
        fuzz_flatbuffer_as(&tslt_samediff_graph_descriptor, data, size, 0);
        /* An Arrow message has a marker, and then its length as a size prefix. */
        if (size >= 4)
            fuzz_flatbuffer_as(&tslt_arrow_message_descriptor, data + 4, size - 4,
                               TSLT_FLAT_SIZE_PREFIXED);
    } else if (strcmp(target, "pack") == 0) {
        exercise_pack(&(exercise){0}, data, size);
    } else if (strcmp(target, "translate") == 0) {
        exercise_input(&(exercise){.from = "samediff", .to = "onnx"}, data, size);
    } else {
        exercise_input(&(exercise){.from = target}, data, size);
    }
    return 0;
}
