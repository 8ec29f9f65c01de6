/* The engine, through the typed APIs: each row of the table in docs/flatbuffers-api.md. */
#include "support.h"

#include "base/text.h"
#include "tenslate/arrow.h"
#include "tenslate/samediff.h"
#include "wire/flatbuffers/build.h"

#define S(text) TSLT_LITERAL(text)
#define assert_text(string, text) assert_true(tslt_string_equal(string, S(text)))

static tslt_error error;
static tslt_flat_builder *builder;
static void *data;
static size_t size;

static int set_up(__attribute__((unused)) void **state) {
    data = NULL;
    return tslt_flat_builder_new(&builder, &error) != TSLT_OK;
}

static int tear_down(__attribute__((unused)) void **state) {
    tslt_flat_builder_free(builder);
    tslt_free(data);
    return 0;
}

static tslt_arrow_int_draft *make_int(int32_t bits) {
    tslt_arrow_int_draft *type;
    assert_ok(tslt_arrow_int_create(builder, &(tslt_arrow_int_init){bits, true}, &type, &error));
    return type;
}

static tslt_arrow_sparse_tensor_draft *make_sparse_tensor(void) {
    tslt_arrow_tensor_dim_draft *rows, *columns;
    assert_ok(tslt_arrow_tensor_dim_create(builder, &(tslt_arrow_tensor_dim_init){3, S("rows")},
                                           &rows, &error));
    assert_ok(tslt_arrow_tensor_dim_new(builder, &columns, &error));
    tslt_arrow_tensor_dim_set_size(columns, INT64_C(1) << 40);

    tslt_arrow_sparse_tensor_index_csf_init levels = {.indptr_type = make_int(16),
                                                      .indptr_buffers = &(tslt_arrow_buffer){0, 4},
                                                      .indptr_buffers_count = 1,
                                                      .indices_type = make_int(64),
                                                      .indices_buffers =
                                                          (tslt_arrow_buffer[]){{8, 3}, {32, 5}},
                                                      .indices_buffers_count = 2,
                                                      .axis_order = (int32_t[]){1, 0},
                                                      .axis_order_count = 2};
    tslt_arrow_sparse_tensor_index_csf_draft *index;
    assert_ok(tslt_arrow_sparse_tensor_index_csf_create(builder, &levels, &index, &error));

    tslt_arrow_sparse_tensor_draft *tensor;
    assert_ok(tslt_arrow_sparse_tensor_new(builder, &tensor, &error));
    tslt_arrow_sparse_tensor_set_data(tensor, (tslt_arrow_buffer){72, 20});
    tslt_arrow_sparse_tensor_set_sparse_index_as_sparse_tensor_index_csf(tensor, index);
    tslt_arrow_sparse_tensor_set_non_zero_length(tensor, 5);
    assert_ok(tslt_arrow_sparse_tensor_set_shape(tensor, &rows, 1, &error));
    assert_ok(tslt_arrow_sparse_tensor_add_shape(tensor, columns, &error));
    tslt_arrow_sparse_tensor_set_type_as_int(tensor, make_int(32));
    return tensor;
}

static void check_sparse_tensor(const tslt_arrow_sparse_tensor *tensor) {
    assert_int_equal(tslt_arrow_sparse_tensor_type_type(tensor), TSLT_ARROW_TYPE_INT);
    assert_string_equal(tslt_arrow_type_name(TSLT_ARROW_TYPE_INT), "Int");
    assert_ptr_equal(tslt_arrow_sparse_tensor_type(tensor),
                     tslt_arrow_sparse_tensor_type_as_int(tensor));
    assert_int_equal(tslt_arrow_int_bit_width(tslt_arrow_sparse_tensor_type_as_int(tensor)), 32);
    assert_null(tslt_arrow_sparse_tensor_type_as_floating_point(tensor));
    assert_int_equal(tslt_arrow_sparse_tensor_shape_count(tensor), 2);
    assert_text(tslt_arrow_tensor_dim_name(tslt_arrow_sparse_tensor_shape(tensor, 0)), "rows");
    const tslt_arrow_tensor_dim *columns = tslt_arrow_sparse_tensor_shape(tensor, 1);
    assert_int_equal(tslt_arrow_tensor_dim_size(columns), INT64_C(1) << 40);
    assert_false(tslt_arrow_tensor_dim_has_name(columns));
    assert_null(tslt_arrow_tensor_dim_name(columns).data);
    assert_null(tslt_arrow_sparse_tensor_shape(tensor, 2));
    assert_int_equal(tslt_arrow_sparse_tensor_non_zero_length(tensor), 5);
    assert_int_equal(tslt_arrow_sparse_tensor_data(tensor).offset, 72);
    assert_int_equal(tslt_arrow_sparse_tensor_sparse_index_type(tensor), 3);
    const tslt_arrow_sparse_tensor_index_csf *index = tslt_arrow_sparse_tensor_sparse_index(tensor);
    assert_int_equal(tslt_arrow_sparse_tensor_index_csf_indices_buffers(index, 1).length, 5);
    assert_int_equal(tslt_arrow_sparse_tensor_index_csf_indices_buffers(index, 2).length, 0);
    assert_int_equal(tslt_arrow_sparse_tensor_index_csf_axis_order(index, 0), 1);
}

TEST(a_sparse_tensor_reads_back_at_any_address_plain_or_prefixed) {
    for (unsigned flags = 0; flags <= TSLT_FLAT_SIZE_PREFIXED; flags++) {
        tslt_free(data);
        assert_ok(
            tslt_arrow_sparse_tensor_finish(make_sparse_tensor(), flags, &data, &size, &error));
        for (size_t shift = 0; shift < 8; shift++) {
            char moved[1024];
            memcpy(moved + shift, data, size);
            const tslt_arrow_sparse_tensor *tensor;
            assert_ok(tslt_arrow_sparse_tensor_root(moved + shift, size, flags, &tensor, &error));
            check_sparse_tensor(tensor);
        }
    }
    assert_int_equal(tslt_load_u32(data), size - 4);
}

TEST(absent_fields_read_as_their_defaults) {
    tslt_arrow_decimal_draft *draft;
    const tslt_arrow_decimal *decimal;
    assert_int_equal(tslt_arrow_decimal_bit_width(NULL), 128);
    assert_int_equal(tslt_samediff_node_extra_integer_count(NULL), 0);
    assert_ok(
        tslt_arrow_decimal_create(builder, &(tslt_arrow_decimal_init){.scale = 2}, &draft, &error));
    assert_ok(tslt_arrow_decimal_finish(draft, 0, &data, &size, &error));
    assert_ok(tslt_arrow_decimal_root(data, size, 0, &decimal, &error));
    assert_false(tslt_arrow_decimal_has_precision(decimal));
    assert_int_equal(tslt_arrow_decimal_bit_width(decimal), 0);
}

static tslt_samediff_node_draft *make_node(void) {
    tslt_samediff_int_pair_draft *pair;
    tslt_samediff_properties_draft *property;
    tslt_samediff_array_draft *scalar;
    assert_ok(tslt_samediff_int_pair_create(builder, &(tslt_samediff_int_pair_init){7, 1}, &pair,
                                            &error));
    assert_ok(tslt_samediff_properties_create(
        builder, &(tslt_samediff_properties_init){.name = S("p")}, &property, &error));
    assert_ok(tslt_samediff_array_new(builder, &scalar, &error));
    assert_ok(tslt_samediff_array_set_buffer(scalar, (int8_t[]){1, -2, 3}, 3, &error));
    tslt_samediff_node_init init = {.id = 9,
                                    .name = S("a\0b"),
                                    .op_type = TSLT_SAMEDIFF_OP_TYPE_CUSTOM,
                                    .op_num = INT64_MIN,
                                    .properties = &property,
                                    .properties_count = 1,
                                    .input = (int32_t[]){5},
                                    .input_count = 1,
                                    .input_paired = &pair,
                                    .input_paired_count = 1,
                                    .output = (int32_t[]){6, -7},
                                    .output_count = 2,
                                    .extra_params = (double[]){0.25},
                                    .extra_params_count = 1,
                                    .extra_integer = (int64_t[]){1, INT64_MAX},
                                    .extra_integer_count = 2,
                                    .extra_bools = (bool[]){false, true},
                                    .extra_bools_count = 2,
                                    .dimensions = (int32_t[]){INT32_MAX},
                                    .dimensions_count = 1,
                                    .device = -1,
                                    .scope_id = 13,
                                    .scope_name = S(""),
                                    .output_names = (tslt_string[]){S("y"), S("z")},
                                    .output_names_count = 2,
                                    .op_name = S("add"),
                                    .output_types = (int8_t[]){TSLT_SAMEDIFF_DTYPE_UTF8},
                                    .output_types_count = 1,
                                    .scalar = scalar,
                                    .control_deps = &S("c"),
                                    .control_deps_count = 1,
                                    .var_control_deps = &S("v"),
                                    .var_control_deps_count = 1,
                                    .control_dep_for = &S("f"),
                                    .control_dep_for_count = 1,
                                    .extra_types = (int8_t[]){TSLT_SAMEDIFF_DTYPE_HALF},
                                    .extra_types_count = 1,
                                    .extra_strings = &S("s"),
                                    .extra_strings_count = 1};
    tslt_samediff_node_draft *node;
    assert_ok(tslt_samediff_node_create(builder, &init, &node, &error));
    return node;
}

static const tslt_samediff_node *finish_node(const tslt_samediff_node_draft *draft) {
    void *original = data;
    const tslt_samediff_node *node;
    assert_ok(tslt_samediff_node_finish(draft, 0, &data, &size, &error));
    tslt_free(original);
    assert_ok(tslt_samediff_node_root(data, size, TSLT_FLAT_KNOWN_ONLY, &node, &error));
    return node;
}

static void check_node(const tslt_samediff_node *node) {
    assert_int_equal(tslt_samediff_node_id(node), 9);
    assert_text(tslt_samediff_node_name(node), "a\0b");
    assert_string_equal(tslt_samediff_op_type_name(tslt_samediff_node_op_type(node)), "CUSTOM");
    assert_true(tslt_samediff_node_op_num(node) == INT64_MIN);
    assert_text(tslt_samediff_properties_name(tslt_samediff_node_properties(node, 0)), "p");
    assert_int_equal(tslt_samediff_node_input(node, 0), 5);
    assert_int_equal(tslt_samediff_int_pair_first(tslt_samediff_node_input_paired(node, 0)), 7);
    assert_int_equal(tslt_samediff_node_output(node, 1), -7);
    assert_true(tslt_samediff_node_extra_params(node, 0) == 0.25);
    assert_int_equal(tslt_samediff_node_extra_integer(node, 1), INT64_MAX);
    assert_int_equal((tslt_samediff_node_extra_integer_bytes(node).data - (char *)data) % 8, 0);
    assert_text(tslt_samediff_node_extra_bools_bytes(node), "\0\1");
    assert_true(tslt_samediff_node_extra_bools(node, 1));
    assert_int_equal(tslt_samediff_node_dimensions(node, 0), INT32_MAX);
    assert_int_equal(tslt_samediff_node_device(node), -1);
    assert_int_equal(tslt_samediff_node_scope_id(node), 13);
    assert_true(tslt_samediff_node_has_scope_name(node));
    assert_text(tslt_samediff_node_output_names(node, 1), "z");
    assert_text(tslt_samediff_node_op_name(node), "add");
    assert_int_equal(tslt_samediff_node_output_types(node, 0), 50);
    assert_int_equal(tslt_samediff_array_buffer(tslt_samediff_node_scalar(node), 1), -2);
    assert_text(tslt_samediff_node_control_deps(node, 0), "c");
    assert_text(tslt_samediff_node_var_control_deps(node, 0), "v");
    assert_text(tslt_samediff_node_control_dep_for(node, 0), "f");
    assert_int_equal(tslt_samediff_node_extra_types(node, 0), 3);
    assert_text(tslt_samediff_node_extra_strings(node, 0), "s");
}

TEST(all_fields_of_a_node_read_back_and_survive_an_edit) {
    const tslt_samediff_node *node = finish_node(make_node());
    check_node(node);
    tslt_samediff_node_draft *draft;
    assert_ok(tslt_samediff_node_edit(builder, node, &draft, &error));
    assert_ok(tslt_samediff_node_add_output(draft, 8, &error));
    assert_ok(tslt_samediff_node_add_output_names(draft, S("more"), &error));
    node = finish_node(draft);
    check_node(node);
    assert_int_equal(tslt_samediff_node_output(node, 2), 8);
    assert_text(tslt_samediff_node_output_names(node, 2), "more");

    assert_ok(tslt_samediff_node_edit(builder, node, &draft, &error));
    assert_ok(tslt_samediff_node_set_op_name(draft, S("mul"), &error));
    tslt_samediff_node_clear_scalar(draft);
    node = finish_node(draft);
    assert_text(tslt_samediff_node_op_name(node), "mul");
    assert_null(tslt_samediff_node_scalar(node));
}

TEST(the_op_hash_is_that_of_nd4j) {
    assert_true(tslt_samediff_op_hash(S("matmul")) == INT64_C(-273014250715117663));
    assert_true(tslt_samediff_op_hash(S("add")) == INT64_C(-5176033361941572836));
    assert_true(tslt_samediff_op_hash(S("conv2d")) == INT64_C(7325441780195652299));
}

TEST(the_padding_of_a_struct_is_zero) {
    tslt_arrow_block block;
    memset(&block, 0xff, sizeof block);
    tslt_arrow_footer_draft *draft;
    const tslt_arrow_footer *footer;
    assert_ok(tslt_arrow_footer_new(builder, &draft, &error));
    assert_ok(tslt_arrow_footer_set_record_batches(draft, &block, 1, &error));
    assert_ok(tslt_arrow_footer_finish(draft, 0, &data, &size, &error));
    assert_ok(tslt_arrow_footer_root(data, size, 0, &footer, &error));
    assert_int_equal(tslt_arrow_footer_record_batches(footer, 0).meta_data_length, -1);
    assert_memory_equal(tslt_arrow_footer_record_batches_bytes(footer).data + 12, "\0\0\0", 4);
}

TEST(a_draft_that_no_reader_would_take_is_refused) {
    tslt_arrow_sparse_tensor_draft *tensor = make_sparse_tensor();
    tslt_arrow_sparse_tensor_clear_data(tensor);
    assert_fails(tslt_arrow_sparse_tensor_finish(tensor, 0, &data, &size, &error),
                 TSLT_ERROR_ARGUMENT, "required field data");
    tensor = make_sparse_tensor();
    assert_ok(tslt_arrow_sparse_tensor_add_shape(tensor, NULL, &error));
    assert_fails(tslt_arrow_sparse_tensor_finish(tensor, 0, &data, &size, &error),
                 TSLT_ERROR_ARGUMENT, "item of shape");
    tslt_arrow_field_draft *cycle;
    assert_ok(tslt_arrow_field_new(builder, &cycle, &error));
    assert_ok(tslt_arrow_field_add_children(cycle, cycle, &error));
    assert_fails(tslt_arrow_field_finish(cycle, 0, &data, &size, &error), TSLT_ERROR_LIMIT,
                 "nested");
}

TEST(two_gib_are_refused_before_a_byte_is_read_or_written) {
    tslt_gap gap;
    tslt_samediff_array_draft *array;
    tslt_sink sink = tslt_sink_of_memory();
    assert_ok(tslt_samediff_array_new(builder, &array, &error));
    assert_ok(tslt_flat_set_blob(array, TSLT_SAMEDIFF_ARRAY_SLOT_BUFFER,
                                 tslt_gap_init(&gap, INT32_MAX - 8), &error));
    assert_fails(tslt_flat_write(array, 0, &sink, &error), TSLT_ERROR_REFUSED, "2 GiB");
    assert_int_equal(sink.position, 0);
}

TEST(a_fault_names_its_path_and_offset) {
    const tslt_arrow_sparse_tensor *tensor;
    assert_ok(tslt_arrow_sparse_tensor_finish(make_sparse_tensor(), 0, &data, &size, &error));
    char *name = memmem(data, size, "rows", 4);
    tslt_store_u32(name - 4, 1 << 20);
    assert_fails(tslt_arrow_sparse_tensor_root(data, size, 0, &tensor, &error), TSLT_ERROR_INVALID,
                 "past the end");
    assert_string_equal(error.path, "shape[0].name");
    assert_int_equal(error.offset, name - 4 - (char *)data);
    assert_null(tensor);
}

TEST(unknown_fields_are_read_past_but_never_dropped) {
    finish_node(make_node());
    const tslt_arrow_tensor_dim *dim; /* its two slots fit the start of a node */
    assert_ok(tslt_arrow_tensor_dim_root(data, size, 0, &dim, &error));
    tslt_arrow_tensor_dim_draft *copy;
    void *copied = NULL;
    assert_ok(tslt_arrow_tensor_dim_edit(builder, dim, &copy, &error));
    assert_fails(tslt_arrow_tensor_dim_finish(copy, 0, &copied, &size, &error), TSLT_ERROR_REFUSED,
                 "slot 2");
    assert_fails(tslt_arrow_tensor_dim_root(data, size, TSLT_FLAT_KNOWN_ONLY, &dim, &error),
                 TSLT_ERROR_REFUSED, "slot 2");
}

/* A chain of Fields, each of which has the next as `width` of its children. */
static tslt_status verify_chain(size_t depth, uint32_t width) {
    static const uint16_t vtable[8] = {16, 8, [2 + TSLT_ARROW_FIELD_SLOT_CHILDREN] = 4};
    uint32_t words[1024] = {20}, *next = words + 5;
    memcpy(words + 1, vtable, sizeof vtable);
    for (size_t level = 1; level <= depth; level++, next += 3 + width) {
        next[0] = 4 * (uint32_t)(next - words - 1);
        next[1] = 4;
        next[2] = level < depth ? width : 0;
        for (uint32_t i = 0; i < width; i++)
            next[3 + i] = 4 * (width - i);
    }
    const tslt_arrow_field *field;
    return tslt_arrow_field_root(words, sizeof words, 0, &field, &error);
}

TEST(depth_and_sharing_have_budgets) {
    assert_ok(verify_chain(100, 1));
    assert_fails(verify_chain(101, 1), TSLT_ERROR_LIMIT, "nested");
    assert_ok(verify_chain(6, 2));
    assert_fails(verify_chain(60, 2), TSLT_ERROR_LIMIT, "too many");
}

/* Copying reads every byte that the verifier vouched for, which the sanitizers watch. */
static bool verifies_and_copies(const tslt_flat_type *type, const char *bytes, size_t count) {
    char *exact = malloc(tslt_max(count, 1));
    require(exact, "out of memory");
    memcpy(exact, bytes, count);
    const void *root;
    bool verifies =
        tslt_flat_root(type, exact, count, TSLT_FLAT_KNOWN_ONLY, &root, &error) == TSLT_OK;
    void *draft, *copy = NULL;
    if (verifies && tslt_flat_new(builder, type, root, &draft, &error) == TSLT_OK) {
        assert_ok(tslt_flat_finish(draft, 0, &copy, &count, &error));
        assert_ok(tslt_flat_root(type, copy, count, 0, &root, &error));
    }
    tslt_free(copy);
    free(exact);
    return verifies;
}

static void damage(const tslt_flat_type *type, const void *draft) {
    tslt_free(data);
    assert_ok(tslt_flat_finish(draft, 0, &data, &size, &error));
    for (size_t cut = 0; cut + 8 <= size; cut++)
        assert_false(verifies_and_copies(type, data, cut));
    for (size_t bit = 0; bit < 8 * size; bit++) {
        ((uint8_t *)data)[bit / 8] ^= 1 << bit % 8;
        verifies_and_copies(type, data, size);
        ((uint8_t *)data)[bit / 8] ^= 1 << bit % 8;
    }
}

TEST(any_cut_fails_and_any_flipped_bit_is_safe) {
    damage(&tslt_samediff_node_descriptor, make_node());
    damage(&tslt_arrow_sparse_tensor_descriptor, make_sparse_tensor());
}

#define CASE(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

/* For tests/python/test_flatbuffers.py, which gives the files to flatc. */
static int save_samples(const char *node, const char *tensor) {
    set_up(NULL);
    assert_ok(tslt_samediff_node_save(make_node(), 0, node, &error));
    assert_ok(tslt_arrow_sparse_tensor_save(make_sparse_tensor(), TSLT_FLAT_SIZE_PREFIXED, tensor,
                                            &error));
    return tear_down(NULL);
}

int main(int argc, char **argv) {
    if (argc == 3)
        return save_samples(argv[1], argv[2]);
    const struct CMUnitTest tests[] = {
        CASE(a_sparse_tensor_reads_back_at_any_address_plain_or_prefixed),
        CASE(absent_fields_read_as_their_defaults),
        CASE(all_fields_of_a_node_read_back_and_survive_an_edit),
        CASE(the_op_hash_is_that_of_nd4j),
        CASE(the_padding_of_a_struct_is_zero),
        CASE(a_draft_that_no_reader_would_take_is_refused),
        CASE(two_gib_are_refused_before_a_byte_is_read_or_written),
        CASE(a_fault_names_its_path_and_offset),
        CASE(unknown_fields_are_read_past_but_never_dropped),
        CASE(depth_and_sharing_have_budgets),
        CASE(any_cut_fails_and_any_flipped_bit_is_safe),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
