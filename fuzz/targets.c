/* The libFuzzer targets. FUZZ_TARGET names one: a format, "any" (recognised by content), "pack",
 * "translate", "dl4j-network", "protobuf" or "flatbuffers". */
#include "exercise.h"
#include "tenslate/arrow.h"
#include "tenslate/onnx.h"
#include "tenslate/samediff.h"

#include <stdlib.h>
#include <string.h>
#include <zlib.h>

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

typedef struct member {
    const char *name;
    const uint8_t *data;
    size_t size;
} member;

static uint8_t *put_number(uint8_t *at, uint64_t value, size_t width) {
    memcpy(at, &value, width);
    return at + width;
}

/* What a zip member's two headers share, from the version needed to the size of the extra field. */
static uint8_t *put_description(uint8_t *at, const member *stored) {
    at = put_number(put_number(at, 10, 2), 0, 8);
    at = put_number(at, crc32_z(0, stored->data, stored->size), 4);
    at = put_number(put_number(at, stored->size, 4), stored->size, 4);
    return put_number(at, strlen(stored->name), 4);
}

static uint8_t *put_bytes(uint8_t *at, const void *data, size_t size) {
    return (uint8_t *)memcpy(at, data, size) + size;
}

/* A changed archive fails its checksum before the configuration is read. So the input is the two
 * members, coefficients.bin behind its 2-byte size and then the JSON, and the zip is made here. */
static void fuzz_network(const uint8_t *data, size_t size) {
    size_t row = size < 2 ? 0 : data[0] | (size_t)data[1] << 8;
    if (size < 2 + row)
        return;
    const member members[] = {{"coefficients.bin", data + 2, row},
                              {"configuration.json", data + 2 + row, size - 2 - row}};
    uint8_t *archive = malloc(size + 512), *at = archive;
    expect(archive != NULL, "there is memory for the archive");
    size_t starts[3] = {0};
    for (size_t i = 0; i < 2; i++) {
        at = put_description(put_bytes(at, "PK\3\4", 4), &members[i]);
        at = put_bytes(at, members[i].name, strlen(members[i].name));
        at = put_bytes(at, members[i].data, members[i].size);
        starts[i + 1] = (size_t)(at - archive);
    }
    for (size_t i = 0; i < 2; i++) {
        at = put_description(put_bytes(at, "PK\1\2\12\0", 6), &members[i]);
        at = put_number(put_number(put_number(at, 0, 2), 0, 8), starts[i], 4);
        at = put_bytes(at, members[i].name, strlen(members[i].name));
    }
    size_t directory = (size_t)(at - archive) - starts[2];
    at = put_bytes(at, "PK\5\6\0\0\0\0\2\0\2\0", 12);
    at = put_number(put_number(at, directory, 4), starts[2], 6);
    exercise_input(&(exercise){.from = "dl4j", .to = "onnx"}, archive, (size_t)(at - archive));
    free(archive);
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
    } else if (strcmp(target, "dl4j-network") == 0) {
        fuzz_network(data, size);
    } else if (strcmp(target, "translate") == 0) {
        exercise_input(&(exercise){.from = "samediff", .to = "onnx"}, data, size);
    } else {
        exercise_input(&(exercise){.from = target}, data, size);
    }
    return 0;
}
