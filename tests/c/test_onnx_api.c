/* The typed ONNX API: each kind of call that docs/onnx-api.md lists. */
#include "support.h"

#include "tenslate/onnx.h"

#include <stdio.h>
#include <unistd.h>

#define TEXT(text) ((tslt_string){text, sizeof(text) - 1})

#define assert_text(string, expected)                                                              \
    do {                                                                                           \
        tslt_string actual_ = (string);                                                            \
        assert_int_equal(actual_.size, sizeof(expected) - 1);                                      \
        assert_memory_equal(actual_.data, expected, actual_.size);                                 \
    } while (0)

/* dims 2 and 3, FLOAT, the name "w" and three bytes of raw_data. */
static const char encoded[] = "\x08\x02\x08\x03\x10\x01\x42\x01w\x4a\x03xyz";
#define ENCODED_SIZE (sizeof encoded - 1)

static tslt_error error;

static tslt_onnx_tensor *new_tensor(void) {
    tslt_onnx_tensor *tensor;
    assert_ok(tslt_onnx_tensor_new(&tensor, &error));
    return tensor;
}

static tslt_onnx_tensor *parsed(tslt_string bytes) {
    tslt_onnx_tensor *tensor;
    assert_ok(tslt_onnx_tensor_parse(bytes.data, bytes.size, &tensor, &error));
    return tensor;
}

/* Frees the tensor too. */
static void assert_ends_as(tslt_onnx_tensor *tensor, tslt_string expected) {
    void *data;
    size_t size;
    assert_ok(tslt_onnx_tensor_serialize(tensor, &data, &size, &error));
    assert_int_equal(size, expected.size);
    assert_int_equal(tslt_onnx_tensor_byte_size(tensor), size);
    assert_memory_equal(data, expected.data, size);
    tslt_free(data);
    tslt_onnx_tensor_free(tensor);
}

static void count_release(void *count) {
    ++*(int *)count;
}

TEST(singular_fields_are_set_tested_and_cleared) {
    tslt_onnx_tensor *tensor = new_tensor();
    assert_false(tslt_onnx_tensor_has_data_type(tensor));
    assert_string_equal(tslt_onnx_tensor_name(tensor).data, "");
    assert_ok(tslt_onnx_tensor_set_data_location(tensor, TSLT_ONNX_TENSOR_DEFAULT, &error));
    assert_ok(tslt_onnx_tensor_set_doc_string(tensor, TEXT("gone"), &error));
    assert_ok(tslt_onnx_tensor_set_name(tensor, TEXT("w"), &error));
    assert_ok(tslt_onnx_tensor_set_data_type(tensor, -1, &error));
    assert_fails(tslt_onnx_tensor_set_data_location(tensor, 2, &error), TSLT_ERROR_ARGUMENT,
                 "2 is no value of onnx.TensorProto.DataLocation");
    tslt_onnx_tensor_clear_doc_string(tensor);
    assert_true(tslt_onnx_tensor_has_data_location(tensor));
    assert_false(tslt_onnx_tensor_has_doc_string(tensor));
    assert_int_equal(tslt_onnx_tensor_data_type(tensor), -1);
    assert_string_equal(tslt_onnx_tensor_name(tensor).data, "w");
    assert_ends_as(tensor, TEXT("\x10\xff\xff\xff\xff\xff\xff\xff\xff\xff\x01\x42\x01w\x70\x00"));
}

TEST(repeated_numbers_grow_change_and_shrink) {
    tslt_onnx_tensor *tensor = new_tensor();
    for (int64_t i = 0; i < 1000; i++)
        assert_ok(tslt_onnx_tensor_add_dims(tensor, -i, &error));
    assert_ok(
        tslt_onnx_tensor_append_dims(tensor, tslt_onnx_tensor_view_dims(tensor), 1000, &error));
    assert_ok(tslt_onnx_tensor_set_dims(tensor, 1, INT64_MIN, &error));
    assert_ok(tslt_onnx_tensor_remove_dims(tensor, 0, &error));
    assert_int_equal(tslt_onnx_tensor_count_dims(tensor), 1999);
    assert_int_equal(tslt_onnx_tensor_dims(tensor, 0), INT64_MIN);
    assert_int_equal(tslt_onnx_tensor_view_dims(tensor)[1998], -999);
    assert_int_equal(tslt_onnx_tensor_dims(tensor, 1999), 0);
    assert_fails(tslt_onnx_tensor_set_dims(tensor, 1999, 1, &error), TSLT_ERROR_ARGUMENT,
                 "dims has 1999 values, so none at index 1999");
    tslt_onnx_tensor_clear_dims(tensor);

    assert_ok(tslt_onnx_tensor_add_float_data(tensor, 1.0f, &error));
    assert_ok(tslt_onnx_tensor_add_int32_data(tensor, 300, &error));
    assert_ok(tslt_onnx_tensor_add_int64_data(tensor, 7, &error));
    assert_ok(tslt_onnx_tensor_add_double_data(tensor, 2.0, &error));
    assert_ok(tslt_onnx_tensor_add_uint64_data(tensor, 8, &error));
    assert_true(tslt_onnx_tensor_double_data(tensor, 0) == 2.0);
    assert_ends_as(tensor, TEXT("\x22\x04\0\0\x80\x3f\x2a\x02\xac\x02\x3a\x01\x07"
                                "\x52\x08\0\0\0\0\0\0\0\x40\x5a\x01\x08"));
}

TEST(packed_numbers_are_read_and_changed_after_parsing) {
    tslt_onnx_tensor *tensor =
        parsed(TEXT("\x22\x08\0\0\x80\x3f\0\0\0\x40\x2a\x03\x01\xac\x02\x28\xff\xff\xff\xff\x0f"));
    assert_int_equal(tslt_onnx_tensor_count_float_data(tensor), 2);
    assert_true(tslt_onnx_tensor_float_data(tensor, 1) == 2.0f);
    assert_true(tslt_onnx_tensor_view_float_data(tensor)[0] == 1.0f);
    assert_int_equal(tslt_onnx_tensor_count_int32_data(tensor), 3);
    assert_int_equal(tslt_onnx_tensor_int32_data(tensor, 1), 300);
    assert_int_equal(tslt_onnx_tensor_int32_data(tensor, 2), -1);
    assert_ok(tslt_onnx_tensor_set_int32_data(tensor, 2, 5, &error));
    assert_ok(tslt_onnx_tensor_remove_float_data(tensor, 0, &error));
    assert_ends_as(tensor, TEXT("\x22\x04\0\0\0\x40\x2a\x04\x01\xac\x02\x05"));
}

TEST(bytes_are_added_replaced_and_changed_in_place) {
    tslt_onnx_tensor *tensor = parsed(TEXT(encoded));
    char *bytes;
    assert_ok(tslt_onnx_tensor_add_string_data(tensor, TEXT("a\0b"), &error));
    assert_ok(tslt_onnx_tensor_append_string_data(tensor, &TEXT("c"), 1, &error));
    assert_ok(tslt_onnx_tensor_set_string_data(tensor, 1, TEXT("d"), &error));
    assert_ok(tslt_onnx_tensor_mutable_string_data(tensor, TSLT_PB_END, 1, &bytes, &error));
    bytes[0] = 'e';
    assert_int_equal(tslt_onnx_tensor_count_string_data(tensor), 3);
    assert_text(tslt_onnx_tensor_string_data(tensor, 0), "a\0b");
    assert_text(tslt_onnx_tensor_string_data(tensor, 1), "d");
    assert_text(tslt_onnx_tensor_string_data(tensor, 2), "e");
    assert_ok(tslt_onnx_tensor_mutable_raw_data(tensor, 4, &bytes, &error));
    bytes[0] = 'X';
    assert_text(tslt_onnx_tensor_raw_data(tensor), "Xyz\0");
    tslt_onnx_tensor_free(tensor);
}

TEST(children_are_made_shared_and_taken) {
    tslt_onnx_tensor *tensor = new_tensor();
    tslt_onnx_string_string_entry *entry, *again;
    tslt_onnx_segment *segment;
    assert_ptr_equal(tslt_onnx_tensor_segment(tensor), tslt_onnx_segment_default());
    assert_ok(tslt_onnx_tensor_add_external_data(tensor, &entry, &error));
    assert_ok(tslt_onnx_string_string_entry_set_key(entry, TEXT("k"), &error));
    assert_ok(tslt_onnx_tensor_mutable_external_data(tensor, 0, &again, &error));
    assert_ptr_equal(entry, again);
    const tslt_onnx_string_string_entry *first = tslt_onnx_tensor_external_data(tensor, 0);
    assert_ok(tslt_onnx_tensor_append_metadata_props(tensor, &first, 1, &error));
    tslt_onnx_string_string_entry_free(entry); /* not a root, so it stays */
    tslt_onnx_string_string_entry_clear(entry);

    assert_ok(tslt_onnx_segment_new(&segment, &error));
    assert_ok(tslt_onnx_segment_set_begin(segment, 1, &error));
    assert_ok(tslt_onnx_tensor_give_segment(tensor, segment, &error));
    assert_ptr_equal(tslt_onnx_tensor_segment(tensor), segment);
    assert_ok(tslt_onnx_tensor_mutable_segment(tensor, &segment, &error));
    assert_ok(tslt_onnx_segment_set_end(segment, 2, &error));
    assert_ok(tslt_onnx_tensor_take_segment(tensor, &segment, &error));
    assert_ends_as(tensor, TEXT("\x6a\x00\x82\x01\x03\x0a\x01k"));

    tensor = new_tensor();
    assert_ok(tslt_onnx_tensor_set_segment(tensor, segment, &error));
    tslt_onnx_segment_free(segment);
    assert_ends_as(tensor, TEXT("\x1a\x04\x08\x01\x10\x02"));
}

TEST(a_oneof_keeps_its_last_member) {
    tslt_onnx_type *type;
    tslt_onnx_type_tensor *dense;
    tslt_onnx_type_sparse_tensor *sparse;
    tslt_onnx_tensor_shape *shape;
    assert_ok(tslt_onnx_type_new(&type, &error));
    assert_int_equal(tslt_onnx_type_which_value(type), 0);
    assert_ok(tslt_onnx_type_mutable_tensor_type(type, &dense, &error));
    assert_ok(tslt_onnx_type_mutable_sparse_tensor_type(type, &sparse, &error));
    assert_int_equal(tslt_onnx_type_which_value(type), TSLT_ONNX_TYPE_SPARSE_TENSOR_TYPE_FIELD);
    assert_false(tslt_onnx_type_has_tensor_type(type));
    assert_ok(tslt_onnx_type_sparse_tensor_set_elem_type(sparse, TSLT_ONNX_TENSOR_INT4, &error));
    assert_ok(tslt_onnx_type_sparse_tensor_mutable_shape(sparse, &shape, &error));
    assert_true(tslt_onnx_type_sparse_tensor_has_elem_type(sparse));
    assert_true(tslt_onnx_type_sparse_tensor_has_shape(sparse));
    assert_int_equal(tslt_onnx_type_sparse_tensor_elem_type(sparse), 22);
    assert_ptr_equal(tslt_onnx_type_sparse_tensor_shape(sparse), shape);
    assert_int_equal(tslt_onnx_type_byte_size(type), 6);
    tslt_onnx_type_free(type);
}

TEST(buffers_go_in_and_out_without_a_copy) {
    static const char payload[] = "payload";
    int releases = 0;
    tslt_pb_buffer buffer = {payload, 7, count_release, &releases};
    tslt_onnx_tensor *first = new_tensor(), *second = new_tensor();
    assert_ok(tslt_onnx_tensor_give_raw_data(first, buffer, &error));
    /* Back and forth, which must not leave the two holding each other. */
    assert_ok(tslt_onnx_tensor_take_raw_data(first, &buffer, &error));
    assert_ok(tslt_onnx_tensor_give_raw_data(second, buffer, &error));
    assert_ok(tslt_onnx_tensor_take_raw_data(second, &buffer, &error));
    assert_ok(tslt_onnx_tensor_give_raw_data(first, buffer, &error));
    assert_ptr_equal(tslt_onnx_tensor_raw_data(first).data, payload);
    assert_ok(tslt_onnx_tensor_take_raw_data(first, &buffer, &error));
    assert_false(tslt_onnx_tensor_has_raw_data(first));
    tslt_onnx_tensor_free(first);
    tslt_onnx_tensor_free(second);
    assert_ptr_equal(buffer.data, payload);
    assert_int_equal(releases, 0);
    buffer.release(buffer.owner);
    assert_int_equal(releases, 1);

    first = parsed(TEXT(encoded));
    buffer = (tslt_pb_buffer){payload, 7, count_release, &releases};
    assert_fails(tslt_onnx_tensor_give_string_data(first, 5, buffer, &error), TSLT_ERROR_ARGUMENT,
                 "index 5");
    assert_int_equal(releases, 2);
    assert_ok(tslt_onnx_tensor_take_raw_data(first, &buffer, &error));
    assert_ptr_equal(buffer.data, encoded + ENCODED_SIZE - 3);
    assert_null(buffer.release);
    assert_ok(tslt_onnx_tensor_take_name(first, &buffer, &error));
    tslt_onnx_tensor_free(first);
    assert_string_equal(buffer.data, "w");
    buffer.release(buffer.owner);
}

TEST(whole_messages_are_copied_merged_swapped_and_compared) {
    tslt_onnx_tensor *original = parsed(TEXT(encoded)), *copy, *other = parsed(TEXT("\x08\x09"));
    assert_ok(tslt_onnx_tensor_copy(original, &copy, &error));
    assert_ptr_not_equal(tslt_onnx_tensor_raw_data(copy).data,
                         tslt_onnx_tensor_raw_data(original).data);
    assert_true(tslt_onnx_tensor_equal(copy, original));
    assert_int_equal(tslt_onnx_tensor_hash(copy), tslt_onnx_tensor_hash(original));
    assert_ok(tslt_onnx_tensor_set_dims(copy, 1, 4, &error));
    assert_false(tslt_onnx_tensor_equal(copy, original));
    assert_int_not_equal(tslt_onnx_tensor_hash(copy), tslt_onnx_tensor_hash(original));

    assert_ok(tslt_onnx_tensor_copy_from(copy, other, &error));
    assert_ok(tslt_onnx_tensor_merge(copy, copy, &error));
    assert_ok(tslt_onnx_tensor_merge_bytes(copy, "\x10\x07", 2, &error));
    assert_ok(tslt_onnx_tensor_merge(other, original, &error));
    assert_ok(tslt_onnx_tensor_swap(copy, other, &error));
    assert_ends_as(other, TEXT("\x08\x09\x08\x09\x10\x07"));
    assert_ends_as(copy, TEXT("\x08\x09\x08\x02\x08\x03\x10\x01\x42\x01w\x4a\x03xyz"));
    tslt_onnx_tensor_clear(original);
    assert_true(tslt_onnx_tensor_equal(original, tslt_onnx_tensor_default()));
    assert_fails(tslt_pb_merge((tslt_pb_message *)original,
                               (const tslt_pb_message *)tslt_onnx_node_default(), &error),
                 TSLT_ERROR_ARGUMENT, "onnx.TensorProto is needed, not onnx.NodeProto");
    assert_ends_as(original, TEXT(""));
}

TEST(messages_go_through_memory) {
    tslt_onnx_tensor *tensor = parsed(TEXT(encoded)), *again;
    char buffer[32];
    void *data;
    size_t size, used;
    assert_fails(tslt_onnx_tensor_serialize_into(tensor, buffer, 5, &size, &error),
                 TSLT_ERROR_ARGUMENT, "has 14 bytes, but the buffer only 5");
    assert_ok(tslt_onnx_tensor_serialize_into(tensor, buffer, size, &size, &error));
    assert_memory_equal(buffer, encoded, ENCODED_SIZE);
    assert_ok(tslt_onnx_tensor_serialize_delimited(tensor, &data, &size, &error));
    memcpy(buffer, data, size);
    tslt_free(data);
    assert_fails(tslt_onnx_tensor_parse_delimited(buffer, size - 1, &used, &again, &error),
                 TSLT_ERROR_INVALID, "truncated");
    assert_ok(tslt_onnx_tensor_parse_delimited(buffer, sizeof buffer, &used, &again, &error));
    assert_int_equal(used, 1 + ENCODED_SIZE);
    assert_ends_as(again, TEXT(encoded));
    tslt_onnx_tensor_free(tensor);
}

TEST(a_pipe_carries_delimited_messages_and_then_a_plain_one) {
    tslt_onnx_tensor *tensor = parsed(TEXT(encoded)), *again;
    int ends[2];
    assert_int_equal(pipe(ends), 0);
    assert_ok(tslt_onnx_tensor_serialize_delimited_fd(tslt_onnx_tensor_default(), ends[1], &error));
    assert_ok(tslt_onnx_tensor_serialize_delimited_fd(tensor, ends[1], &error));
    assert_ok(tslt_onnx_tensor_serialize_fd(tensor, ends[1], &error));
    close(ends[1]);
    assert_ok(tslt_onnx_tensor_parse_delimited_fd(ends[0], &again, &error));
    assert_ends_as(again, TEXT(""));
    assert_ok(tslt_onnx_tensor_parse_delimited_fd(ends[0], &again, &error));
    assert_ends_as(again, TEXT(encoded));
    assert_ok(tslt_onnx_tensor_parse_fd(ends[0], &again, &error));
    assert_ends_as(again, TEXT(encoded));
    assert_ok(tslt_onnx_tensor_parse_delimited_fd(ends[0], &again, &error));
    assert_null(again);
    close(ends[0]);
    tslt_onnx_tensor_free(tensor);
}

TEST(a_mapped_payload_outlives_its_message_and_its_descriptor) {
    tslt_onnx_tensor *tensor = new_tensor();
    tslt_pb_buffer buffer;
    char *bytes;
    FILE *file = tmpfile();
    require(file, "no temporary file");
    assert_ok(tslt_onnx_tensor_mutable_raw_data(tensor, 100000, &bytes, &error));
    bytes[99999] = 42;
    assert_int_equal(write(fileno(file), "head", 4), 4);
    assert_ok(tslt_onnx_tensor_serialize_fd(tensor, fileno(file), &error));
    tslt_onnx_tensor_free(tensor);
    lseek(fileno(file), 4, SEEK_SET);
    assert_ok(tslt_onnx_tensor_parse_fd(fileno(file), &tensor, &error));
    fclose(file);
    const char *mapped = tslt_onnx_tensor_raw_data(tensor).data;
    assert_ok(tslt_onnx_tensor_take_raw_data(tensor, &buffer, &error));
    tslt_onnx_tensor_free(tensor);
    assert_ptr_equal(buffer.data, mapped);
    assert_int_equal(mapped[99999], 42);
    buffer.release(buffer.owner);
}

TEST(unknown_fields_are_visible) {
    tslt_onnx_tensor *tensor =
        parsed(TEXT("\x78\x05\x8a\x01\x02hi\x93\x01\x0d\1\0\0\0\x94\x01\x10\x01"));
    assert_int_equal(tslt_onnx_tensor_count_unknown(tensor), 3);
    tslt_pb_unknown field = tslt_onnx_tensor_unknown_at(tensor, 0);
    assert_true(field.number == 15 && field.wire_type == 0 && field.value == 5);
    assert_text(tslt_onnx_tensor_unknown_at(tensor, 1).payload, "hi");
    assert_text(tslt_onnx_tensor_unknown_at(tensor, 1).encoded, "\x8a\x01\x02hi");
    assert_text(tslt_onnx_tensor_unknown_at(tensor, 2).payload, "\x0d\1\0\0\0");
    assert_int_equal(tslt_onnx_tensor_unknown_at(tensor, 3).number, 0);
    char *text;
    assert_ok(tslt_onnx_tensor_debug_string(tensor, true, &text, &error));
    assert_string_equal(text, "data_type: 1 15: 5 17: \"hi\" 18 { 1: 0x00000001 }");
    tslt_free(text);
    tslt_onnx_tensor_clear_unknown(tensor);
    assert_ends_as(tensor, TEXT("\x10\x01"));
}

TEST(descriptors_and_enums_describe_the_schema) {
    const tslt_pb_type *type = tslt_onnx_type_sparse_tensor_descriptor();
    const tslt_pb_message *empty = tslt_pb_default(type);
    assert_ptr_equal(tslt_pb_type_of(empty), type);
    assert_string_equal(tslt_pb_type_name(type), "onnx.TypeProto.SparseTensor");
    const tslt_pb_field *shape = tslt_pb_field_named(type, TEXT("shape"));
    assert_ptr_equal(shape, tslt_pb_field_at(type, 1));
    assert_ptr_equal(shape, tslt_pb_field_numbered(type, TSLT_ONNX_TYPE_SPARSE_TENSOR_SHAPE_FIELD));
    assert_ptr_equal(shape->message, tslt_onnx_tensor_shape_descriptor());
    assert_ptr_equal(tslt_pb_get(empty, shape->number, 0).message, tslt_pb_default(shape->message));
    assert_fails(tslt_pb_set((tslt_pb_message *)empty, 1, 0, &(int32_t){1}, &error),
                 TSLT_ERROR_ARGUMENT, "default instance");

    int32_t value;
    assert_string_equal(tslt_onnx_tensor_data_type_name(TSLT_ONNX_TENSOR_BFLOAT16), "BFLOAT16");
    assert_true(tslt_onnx_tensor_data_location_parse(TEXT("EXTERNAL"), &value) && value == 1);
    assert_false(tslt_onnx_tensor_data_type_parse(TEXT("float"), &value));
    assert_true(tslt_onnx_tensor_data_type_is_valid(TSLT_ONNX_TENSOR_DATA_TYPE_MAX));
    assert_false(tslt_onnx_tensor_data_type_is_valid(TSLT_ONNX_TENSOR_DATA_TYPE_MIN - 1));
    assert_false(tslt_onnx_tensor_data_type_is_valid(TSLT_ONNX_TENSOR_DATA_TYPE_ARRAYSIZE));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(singular_fields_are_set_tested_and_cleared),
        cmocka_unit_test(repeated_numbers_grow_change_and_shrink),
        cmocka_unit_test(packed_numbers_are_read_and_changed_after_parsing),
        cmocka_unit_test(bytes_are_added_replaced_and_changed_in_place),
        cmocka_unit_test(children_are_made_shared_and_taken),
        cmocka_unit_test(a_oneof_keeps_its_last_member),
        cmocka_unit_test(buffers_go_in_and_out_without_a_copy),
        cmocka_unit_test(whole_messages_are_copied_merged_swapped_and_compared),
        cmocka_unit_test(messages_go_through_memory),
        cmocka_unit_test(a_pipe_carries_delimited_messages_and_then_a_plain_one),
        cmocka_unit_test(a_mapped_payload_outlives_its_message_and_its_descriptor),
        cmocka_unit_test(unknown_fields_are_visible),
        cmocka_unit_test(descriptors_and_enums_describe_the_schema),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
