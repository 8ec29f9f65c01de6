/* What formats rely on in the protobuf engine, and the varint and base64 kernels. */
#include "support.h"

#include "base/chunks.h"
#include "base/parallel.h"
#include "tenslate/onnx.h"
#include "wire/json/base64.h"
#include "wire/protobuf/message.h"
#include "wire/protobuf/varints.h"
#include "wire/protobuf/wire.h"

#include <stdio.h>
#include <unistd.h>

static tslt_error error;
static tslt_arena *arena;

static int open_arena(__attribute__((unused)) void **state) {
    return !(arena = tslt_arena_new());
}

static int close_arena(__attribute__((unused)) void **state) {
    tslt_arena_release(arena);
    return 0;
}

static uint64_t next_random(uint64_t *seed) {
    *seed = *seed * 6364136223846793005u + 1442695040888963407u;
    return *seed ^ *seed >> 29;
}

static tslt_blob encode_varints(const uint64_t *values, size_t count) {
    uint8_t *start = tslt_arena_allocate(arena, count * TSLT_PB_MAX_VARINT), *at = start;
    for (size_t i = 0; i < count; i++)
        at = tslt_pb_write_varint(at, values[i]);
    return tslt_blob_of_memory(start, (uint64_t)(at - start));
}

static tslt_blob in_two_parts(tslt_blob whole) {
    tslt_blob parts[] = {tslt_blob_slice(whole, 0, 3), tslt_blob_slice(whole, 3, whole.size - 3)};
    assert_ok(tslt_blob_join(arena, parts, 2, &whole, &error));
    return whole;
}

static void check_decoding(tslt_blob encoded, const uint64_t *values, size_t count,
                           tslt_varint_target target) {
    tslt_blob decoded;
    assert_ok(tslt_varints_decoded(arena, encoded, target, &decoded, &error));
    assert_int_equal(decoded.size, count * target.width);
    uint8_t *whole = malloc(decoded.size), part[3000];
    assert_ok(tslt_blobs_copy(&decoded, (void *[]){whole}, 1, &error));
    for (size_t i = 0; i < count; i++) {
        int64_t expected = target.is_int32 ? (int32_t)values[i] : (int64_t)values[i];
        require(!memcmp(whole + i * target.width, &expected, target.width), "value %zu", i);
    }
    for (uint64_t seed = count, round = 0; round < 50; round++) {
        uint64_t offset = next_random(&seed) % decoded.size;
        size_t size = tslt_min(next_random(&seed) % sizeof part, decoded.size - offset);
        assert_ok(tslt_blob_read(&decoded, offset, size, part, &error));
        assert_memory_equal(part, whole + offset, size);
    }
    free(whole);
}

TEST(varints_of_every_length_decode_at_any_offset) {
    static const size_t counts[] = {3, 64, 75, 5000, 400000};
    for (size_t c = 0; c < TSLT_COUNT(counts); c++) {
        size_t count = counts[c];
        uint64_t *values = TSLT_NEW_ARRAY(arena, uint64_t, count), seed = c;
        for (size_t i = 0; i < count; i++) /* stretches of one-byte values among the others */
            values[i] = next_random(&seed) >> (i % 1000 < 300 ? 57 : next_random(&seed) % 64);
        tslt_blob encoded = encode_varints(values, count);
        for (unsigned width = 1; width <= 8; width *= 2) {
            tslt_varint_target target = {width, false, INT64_MIN, INT64_MAX};
            check_decoding(encoded, values, count, target);
            target.is_int32 = true;
            check_decoding(in_two_parts(encoded), values, count, target);
        }
    }
}

TEST(an_overlong_varint_is_found_wherever_it_lies) {
    size_t size = TSLT_CHUNK + 200;
    uint8_t *bytes = tslt_arena_zeroed(arena, size, 1);
    uint64_t count;
    for (size_t i = 0; i < 2 * 80; i++) {
        size_t start = (i < 80 ? 0 : TSLT_CHUNK - 100) + i;
        tslt_blob blob = tslt_blob_of_memory(bytes, i < 80 ? 100 : size);
        memset(bytes + start, 0x80, 9);
        assert_ok(tslt_varints_count(&blob, &count, &error));
        assert_int_equal(count, blob.size - 9);
        bytes[start + 9] = 0x80;
        assert_fails(tslt_varints_count(&blob, &count, &error), TSLT_ERROR_INVALID, "ten bytes");
        memset(bytes + start, 0, 10);
    }
}

TEST(a_value_out_of_range_is_named) {
    uint64_t values[2000] = {[1500] = (uint64_t)-129, [1700] = 128};
    int8_t out[2000];
    tslt_blob decoded;
    for (int is_int32 = 0; is_int32 < 2; is_int32++) {
        tslt_varint_target target = {1, is_int32, INT8_MIN, INT8_MAX, "int8"};
        assert_ok(
            tslt_varints_decoded(arena, encode_varints(values, 2000), target, &decoded, &error));
        assert_ok(tslt_blob_read(&decoded, 0, 1500, out, &error));
        assert_fails(tslt_blob_read(&decoded, 0, 2000, out, &error), TSLT_ERROR_INVALID,
                     "value 1500 is -129, outside the range of int8");
        assert_fails(tslt_blob_read(&decoded, 1501, 400, out, &error), TSLT_ERROR_INVALID,
                     "value 1700 is 128");
    }
}

static tslt_status sum_values(void *tensor, __attribute__((unused)) size_t index,
                              __attribute__((unused)) size_t worker, tslt_error *failure) {
    int64_t sum = 0;
    for (size_t i = 0; i < tslt_onnx_tensor_count_int64_data(tensor); i++)
        sum += tslt_onnx_tensor_int64_data(tensor, i);
    return sum == 300000 ? TSLT_OK : tslt_fail_argument(failure, "the sum is %" PRId64, sum);
}

TEST(threads_may_race_to_decode_packed_numbers) {
    uint8_t *bytes = memset(tslt_arena_allocate(arena, 100004), 3, 100004);
    bytes[0] = TSLT_ONNX_TENSOR_INT64_DATA_FIELD << 3 | TSLT_PB_WIRE_SIZED;
    tslt_pb_write_varint(bytes + 1, 100000);
    tslt_onnx_tensor *tensor;
    assert_ok(tslt_onnx_tensor_parse(bytes, 100004, &tensor, &error));
    assert_ok(tslt_parallel_for(4, 4, sum_values, tensor, &error));
    tslt_onnx_tensor_free(tensor);
}

TEST(base64_has_the_standard_alphabet_at_every_length) {
    static const char alphabet[] =
        "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
    uint8_t digits[512], bytes[384], again[512];
    for (size_t i = 0; i < sizeof digits; i++)
        digits[i] = (uint8_t)alphabet[i % 64];
    tslt_base64_decode(digits, sizeof digits, bytes);
    assert_memory_equal(bytes, "\x00\x10\x83", 3);
    assert_memory_equal(bytes + 45, "\xf3\xdf\xbf", 3);
    for (size_t size = 0; size <= sizeof bytes; size++) {
        tslt_base64_encode(bytes, size, again);
        assert_memory_equal(again, digits, size * 4 / 3);
        size_t count = tslt_base64_span(again, tslt_base64_encoded_size(size));
        assert_int_equal(tslt_base64_decoded_size(count), size);
    }
    for (int c = 0; c < 256; c++) {
        digits[70] = (uint8_t)c;
        assert_int_equal(tslt_base64_span(digits, 512), c && strchr(alphabet, c) ? 512 : 70);
    }
}

/* A graph with the initializers "a" and "b". */
static const char graph_bytes[] = "\x2a\x03\x42\x01\x61\x2a\x05\x08\x02\x42\x01\x62";

static void assert_writes(const tslt_pb_message *message, const char *expected, size_t size) {
    tslt_sink sink = tslt_sink_of_memory();
    assert_ok(tslt_pb_write(message, &sink, &error));
    assert_int_equal(sink.buffer.size, size);
    assert_memory_equal(sink.buffer.data, expected, size);
    tslt_sink_free(&sink);
}

TEST(an_overlay_leaves_its_original_alone) {
    const tslt_source *source = tslt_source_of_memory(arena, graph_bytes, 12, "graph");
    tslt_pb_message *original;
    tslt_onnx_tensor *second;
    assert_ok(tslt_pb_parse_source(arena, tslt_onnx_graph_descriptor(), source, &original, &error));
    tslt_onnx_graph *graph = (tslt_onnx_graph *)tslt_pb_overlay(arena, original);
    assert_ok(tslt_onnx_graph_mutable_initializer(graph, 1, &second, &error));
    assert_int_equal(tslt_pb_offset(TSLT_PB(second)), 7);
    assert_ok(tslt_onnx_tensor_set_dims(second, 0, 3, &error));
    assert_ok(tslt_pb_set_blob(TSLT_PB_MUTABLE(second), TSLT_ONNX_TENSOR_RAW_DATA_FIELD, 0,
                               in_two_parts(tslt_blob_of_memory("wxyz", 4)), &error));
    assert_ok(tslt_onnx_graph_remove_initializer(graph, 0, &error));
    assert_writes(TSLT_PB(graph), "\x2a\x0b\x08\x03\x42\x01\x62\x4a\x04wxyz", 13);
    assert_writes(original, graph_bytes, 12);
}

TEST(a_message_over_two_gib_is_read_but_not_written) {
    const uint64_t payload = (uint64_t)5 << 30;
    uint8_t head[16] = {0x4a};
    size_t head_size = (size_t)(tslt_pb_write_varint(head + 1, payload) - head);
    FILE *file = tmpfile();
    require(file, "no temporary file");
    assert_int_equal(pwrite(fileno(file), head, head_size, 0), head_size);
    assert_int_equal(pwrite(fileno(file), "\x10\x02", 2, (off_t)(head_size + payload)), 2);
    tslt_onnx_tensor *tensor;
    assert_ok(tslt_onnx_tensor_parse_fd(fileno(file), &tensor, &error));
    fclose(file);
    assert_int_equal(tslt_onnx_tensor_raw_data(tensor).size, payload);
    assert_int_equal(tslt_onnx_tensor_data_type(tensor), TSLT_ONNX_TENSOR_UINT8);
    assert_int_equal(tslt_onnx_tensor_byte_size(tensor), head_size + payload + 2);
    tslt_sink sink = tslt_sink_of_memory();
    assert_fails(tslt_pb_write(TSLT_PB(tensor), &sink, &error), TSLT_ERROR_LIMIT, "5.0 GiB");
    assert_int_equal(sink.position, 0);
    tslt_onnx_tensor_free(tensor);
}

TEST(a_message_too_deep_to_read_is_not_written) {
    tslt_pb_message *root = tslt_pb_create(arena, tslt_onnx_optional_descriptor()), *inner = root;
    for (int depth = 1; depth <= 101; depth++)
        assert_ok(
            tslt_pb_mutable(inner, TSLT_ONNX_OPTIONAL_OPTIONAL_VALUE_FIELD, 0, &inner, &error));
    tslt_sink sink = tslt_sink_of_memory();
    assert_fails(tslt_pb_write(root, &sink, &error), TSLT_ERROR_LIMIT, "more than 100 deep");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(varints_of_every_length_decode_at_any_offset),
        cmocka_unit_test(an_overlong_varint_is_found_wherever_it_lies),
        cmocka_unit_test(a_value_out_of_range_is_named),
        cmocka_unit_test(threads_may_race_to_decode_packed_numbers),
        cmocka_unit_test(base64_has_the_standard_alphabet_at_every_length),
        cmocka_unit_test(an_overlay_leaves_its_original_alone),
        cmocka_unit_test(a_message_over_two_gib_is_read_but_not_written),
        cmocka_unit_test(a_message_too_deep_to_read_is_not_written),
    };
    return cmocka_run_group_tests(tests, open_arena, close_arena);
}
