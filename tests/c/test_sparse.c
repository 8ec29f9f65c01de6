/* Changes of layout, against a dense array that is filled one entry at a time. */
#include "support.h"

#include "tensor/sparse/sparse.h"

static uint64_t next_random(uint64_t *seed) {
    *seed = *seed * 6364136223846793005u + 1442695040888963407u;
    return *seed >> 24;
}

/* Unsorted entries with duplicates, whose values are small, positive int32. */
typedef struct sample {
    size_t rank;
    int64_t shape[5];
    uint64_t nnz;
    tslt_dtype index_dtype;
} sample;

/* `dense`, if given, is zeroed and gets the same entries. */
static tslt_tensor *make_coo(const sample *wanted, int32_t *dense) {
    size_t width = tslt_dtype_width(wanted->index_dtype), rank = wanted->rank;
    /* The coordinates are interleaved and misaligned. */
    uint8_t *memory = malloc(wanted->nnz * (4 + rank * width) + 1);
    require(memory, "out of memory");
    int32_t *values = (int32_t *)memory;
    uint8_t *coordinates = memory + wanted->nnz * 4 + 1;
    uint64_t seed = wanted->nnz;
    for (uint64_t i = 0; i < wanted->nnz; i++) {
        uint64_t position = 0;
        for (size_t axis = 0; axis < rank; axis++) {
            uint64_t at = next_random(&seed) % (uint64_t)wanted->shape[axis];
            memcpy(coordinates + (i * rank + axis) * width, &at, width);
            position = position * (uint64_t)wanted->shape[axis] + at;
        }
        values[i] = (int32_t)(next_random(&seed) % 100 + 1);
        if (dense)
            dense[position] += values[i];
    }
    tslt_index indices[5];
    for (size_t axis = 0; axis < rank; axis++)
        indices[axis] = (tslt_index){coordinates + axis * width, wanted->index_dtype, wanted->nnz,
                                     (int64_t)(rank * width)};
    tslt_sparse sparse = {TSLT_COO, wanted->nnz, values, wanted->nnz * 4, indices};
    tslt_error error;
    tslt_tensor *tensor;
    assert_ok(tslt_tensor_wrap_sparse(TSLT_INT32, rank, wanted->shape, &sparse, free, memory,
                                      &tensor, &error));
    return tensor;
}

static const size_t rotated[5][5] = {{0}, {1, 0}, {2, 0, 1}, {1, 2, 3, 0}, {3, 4, 1, 0, 2}};

/* Form TSLT_LAYOUT_COUNT is CSF with its axes out of order. NULL if the rank does not suit. */
static tslt_tensor *to_form(const tslt_tensor *tensor, unsigned form) {
    static const size_t natural[] = {0, 1, 2, 3, 4};
    tslt_layout layout = form == TSLT_LAYOUT_COUNT ? TSLT_CSF : (tslt_layout)form;
    if (!tslt_layout_suits(layout, tensor->rank))
        return NULL;
    tslt_error error;
    tslt_tensor *result;
    assert_ok(tslt_tensor_to_layout(tensor, layout,
                                    form == TSLT_LAYOUT_COUNT ? rotated[tensor->rank - 1] : natural,
                                    &result, &error));
    return result;
}

/* The checks that arrays from a file get must pass, and find them canonical. */
static void assert_canonical(const tslt_tensor *tensor) {
    tslt_error error;
    tslt_tensor *again;
    assert_ok(tslt_tensor_wrap_sparse(tensor->dtype, tensor->rank, tensor->shape, tensor->sparse,
                                      NULL, NULL, &again, &error));
    assert_true(again->sparse->canonical);
    tslt_tensor_release(again);
}

static void assert_holds(const tslt_tensor *tensor, const void *expected, size_t size) {
    tslt_error error;
    uint64_t actual_size;
    assert_ok(tslt_tensor_byte_size(tensor, &actual_size, &error));
    assert_int_equal(actual_size, size);
    char *actual = malloc(size + 1);
    require(actual, "out of memory");
    size_t cuts[] = {0, size / 3, size - size / 7, size};
    for (size_t i = 0; i < 3; i++)
        assert_ok(
            tslt_tensor_read(tensor, cuts[i], cuts[i + 1] - cuts[i], actual + cuts[i], &error));
    require(memcmp(actual, expected, size) == 0, "%s in %s differs", tslt_dtype_name(tensor->dtype),
            tslt_layout_name(tensor->layout));
    free(actual);
    if (tensor->sparse && tensor->sparse->canonical)
        assert_canonical(tensor);
}

static void assert_every_pair_holds(const tslt_tensor *tensor, const void *expected, size_t size) {
    assert_holds(tensor, expected, size);
    for (unsigned from = 0; from <= TSLT_LAYOUT_COUNT; from++) {
        tslt_tensor *first = to_form(tensor, from);
        for (unsigned to = 0; first && to <= TSLT_LAYOUT_COUNT; to++) {
            tslt_tensor *second = to_form(first, to);
            if (second)
                assert_holds(second, expected, size);
            assert_true(!second || !second->sparse || second->sparse->canonical);
            tslt_tensor_release(second);
        }
        tslt_tensor_release(first);
    }
}

/* Every other element of the first axis, backwards, at the last place of the third. */
static tslt_tensor *turned_part(const tslt_tensor *tensor) {
    tslt_range ranges[5];
    for (size_t axis = 0; axis < tensor->rank; axis++) {
        int64_t length = tensor->shape[axis];
        ranges[axis] = axis == 0             ? (tslt_range){length - 1, length / 2, -2}
                       : axis == 2 && length ? (tslt_range){length - 1, 1, 1, true}
                                             : (tslt_range){0, length, 1};
    }
    tslt_error error;
    tslt_tensor *part, *turned;
    assert_ok(tslt_tensor_slice(tensor, ranges, &part, &error));
    assert_ok(tslt_tensor_transpose(part, NULL, &turned, &error));
    tslt_tensor_release(part);
    return turned;
}

static void assert_parts_agree_with_dense(const tslt_tensor *tensor) {
    tslt_error error;
    tslt_tensor *dense = to_form(tensor, TSLT_DENSE), *expected = turned_part(dense);
    size_t size = expected->bytes.size;
    char *bytes = malloc(size + 1);
    require(bytes, "out of memory");
    assert_ok(tslt_tensor_read(expected, 0, size, bytes, &error));
    /* In the turn of the dense form comes the tensor as it is, unsorted. */
    for (unsigned form = 0; form <= TSLT_LAYOUT_COUNT; form++) {
        tslt_tensor *whole =
            form == TSLT_DENSE ? tslt_tensor_retain(tensor) : to_form(tensor, form);
        if (!whole)
            continue;
        tslt_tensor *part = turned_part(whole);
        tslt_tensor_release(whole);
        assert_true(part->sparse && part->sparse->canonical);
        assert_holds(part, bytes, size);
        tslt_tensor_release(part);
    }
    free(bytes);
    tslt_tensor_release(expected);
    tslt_tensor_release(dense);
}

static void check_sample(const sample *wanted) {
    size_t count = 1;
    for (size_t axis = 0; axis < wanted->rank; axis++)
        count *= (size_t)wanted->shape[axis];
    int32_t *dense = calloc(count + 1, sizeof *dense);
    require(dense, "out of memory");
    tslt_tensor *tensor = make_coo(wanted, dense);
    assert_every_pair_holds(tensor, dense, count * sizeof *dense);
    assert_parts_agree_with_dense(tensor);
    tslt_tensor_release(tensor);
    free(dense);
}

TEST(every_index_type_and_rank) {
    for (tslt_dtype dtype = TSLT_INT8; dtype <= TSLT_UINT64; dtype++)
        for (size_t rank = 0; rank <= 5 && tslt_dtype_width(dtype); rank++)
            for (uint64_t nnz = 0; nnz < 500; nnz = nnz * 7 + 1)
                check_sample(&(sample){rank, {13, 37, 1, 4, 2}, nnz, dtype});
    check_sample(&(sample){2, {0, 5}, 0, TSLT_INT32});
    check_sample(&(sample){3, {4, 2, 0}, 0, TSLT_INT32});
}

TEST(large_tensors_on_several_threads) {
    tslt_context context = {sizeof context, .threads = 3};
    tslt_context_use(&context);
    check_sample(&(sample){2, {700, 900}, 260000, TSLT_INT32});
    check_sample(&(sample){2, {3, 200000}, 200000, TSLT_INT64});
    check_sample(&(sample){3, {50, 3000, 5}, 220000, TSLT_UINT16});
    tslt_context_use(NULL);
}

static void assert_same_arrays(const tslt_tensor *a, const tslt_tensor *b) {
    assert_int_equal(a->nnz, b->nnz);
    assert_memory_equal(a->sparse->values, b->sparse->values, a->sparse->values_size);
    for (size_t axis = 0; axis < a->rank; axis++)
        assert_memory_equal(a->sparse->indices[axis].data, b->sparse->indices[axis].data,
                            (size_t)(a->nnz * a->sparse->indices[axis].stride));
}

TEST(keys_wider_than_a_word) {
    int64_t huge = 1000000000000;
    sample samples[] = {{2, {huge, huge}, 1000, TSLT_INT64},
                        {5, {3, huge, huge, 2, INT64_MAX}, 140000, TSLT_UINT64}};
    for (size_t i = 0; i < TSLT_COUNT(samples); i++) {
        tslt_tensor *given = make_coo(&samples[i], NULL), *sorted = to_form(given, TSLT_COO);
        tslt_tensor *tree = to_form(given, TSLT_LAYOUT_COUNT), *back = to_form(tree, TSLT_COO);
        assert_int_equal(sorted->nnz, samples[i].nnz);
        assert_canonical(sorted);
        assert_canonical(tree);
        assert_same_arrays(sorted, back);
        tslt_error error;
        tslt_tensor *dense;
        assert_fails(tslt_tensor_to_layout(given, TSLT_DENSE, NULL, &dense, &error),
                     TSLT_ERROR_LIMIT, "8 EiB");
        tslt_tensor *all[] = {given, sorted, tree, back};
        for (size_t k = 0; k < TSLT_COUNT(all); k++)
            tslt_tensor_release(all[k]);
    }
}

TEST(float_sums_do_not_depend_on_threads) {
    tslt_tensor *integers = make_coo(&(sample){2, {300, 200}, 400000, TSLT_INT32}, NULL);
    tslt_sparse sparse = *integers->sparse;
    float *values = malloc(sparse.values_size);
    require(values, "out of memory");
    for (uint64_t i = 0; i < sparse.nnz; i++)
        values[i] = 1.0f / (float)((const int32_t *)sparse.values)[i];
    sparse.values = values;
    tslt_error error;
    tslt_tensor *floats, *results[2];
    assert_ok(tslt_tensor_wrap_sparse(TSLT_FLOAT32, 2, integers->shape, &sparse, free, values,
                                      &floats, &error));
    for (int i = 0; i < 2; i++) {
        tslt_context context = {sizeof context, .threads = 1 + 4 * i};
        tslt_context_use(&context);
        results[i] = to_form(floats, TSLT_COO);
        tslt_context_use(NULL);
    }
    assert_same_arrays(results[0], results[1]);
    tslt_tensor *all[] = {integers, floats, results[0], results[1]};
    for (size_t k = 0; k < TSLT_COUNT(all); k++)
        tslt_tensor_release(all[k]);
}

TEST(every_value_type) {
    static const int64_t shape[] = {8, 21};
    for (tslt_dtype dtype = TSLT_BOOL; dtype < TSLT_STRING; dtype++) {
        uint8_t bytes[8 * 21 * 16] = {0};
        size_t size = tslt_dtype_size(dtype, 8 * 21), bits = tslt_dtype_bits(dtype);
        for (size_t i = 2; i < 8 * 21; i += 1 + i % 7)
            bytes[i * bits / 8] |=
                (uint8_t)((dtype == TSLT_BOOL || bits < 8 ? 1 : i % 100 + 1) << i * bits % 8);
        tslt_error error;
        tslt_tensor *dense;
        assert_ok(
            tslt_tensor_wrap(&(tslt_array){dtype, 2, shape, bytes}, NULL, NULL, &dense, &error));
        assert_every_pair_holds(dense, bytes, size);
        tslt_tensor_release(dense);
    }
}

TEST(strings) {
    static const char bytes[] = "\0\0\0\0\0\0\0\0"
                                "\2\0\0\0\0\0\0\0hi"
                                "\5\0\0\0\0\0\0\0there"
                                "\0\0\0\0\0\0\0\0";
    tslt_array array = {TSLT_STRING, 2, (int64_t[]){2, 2}, bytes, .size = sizeof bytes - 1};
    tslt_error error;
    tslt_tensor *dense;
    assert_ok(tslt_tensor_wrap(&array, NULL, NULL, &dense, &error));
    assert_every_pair_holds(dense, bytes, array.size);
    uint64_t count;
    assert_ok(tslt_tensor_count_nonzero(dense, &count, &error));
    assert_int_equal(count, 2);
    tslt_tensor_release(dense);
}

/* Densifies three entries at element 0 of a vector of `length`. */
static tslt_status merge(tslt_dtype dtype, const void *values, tslt_duplicates duplicates,
                         int64_t length, void *out, tslt_error *error) {
    tslt_index index = tslt_index_of("\0\0\0", TSLT_UINT8, 3);
    tslt_sparse sparse = {
        TSLT_COO, 3, values, tslt_dtype_size(dtype, 3), &index, .duplicates = duplicates};
    tslt_tensor *tensor;
    TSLT_TRY(tslt_tensor_wrap_sparse(dtype, 1, &length, &sparse, NULL, NULL, &tensor, error));
    tslt_status status = tslt_tensor_read(tensor, 0, tslt_dtype_size(dtype, 1), out, error);
    tslt_tensor_release(tensor);
    return status;
}

TEST(duplicates) {
    tslt_error error;
    int8_t byte;
    assert_ok(merge(TSLT_INT8, (int8_t[]){100, 100, -90}, TSLT_DUPLICATES_SUM, 1, &byte, &error));
    assert_int_equal(byte, 110);
    assert_ok(merge(TSLT_INT8, (int8_t[]){100, 100, 7}, TSLT_DUPLICATES_LAST, 1, &byte, &error));
    assert_int_equal(byte, 7);
    assert_fails(merge(TSLT_INT8, (int8_t[]){100, 27, 1}, TSLT_DUPLICATES_SUM, 1, &byte, &error),
                 TSLT_ERROR_INVALID, "at [0] have no sum that fits in int8");
    assert_ok(merge(TSLT_INT4, "\xef\x01", TSLT_DUPLICATES_SUM, 1, &byte, &error));
    assert_int_equal(byte, 0x0e);
    assert_ok(merge(TSLT_BOOL, "\0\1\1", TSLT_DUPLICATES_SUM, 1, &byte, &error));
    assert_int_equal(byte, 1);
    uint16_t half;
    assert_ok(merge(TSLT_FLOAT16, (uint16_t[]){0x3c00, 0x3c00, 0x4000}, TSLT_DUPLICATES_SUM, 1,
                    &half, &error));
    assert_int_equal(half, 0x4400);
    assert_fails(merge(TSLT_FLOAT8_E8M0FNU, "abc", TSLT_DUPLICATES_LAST, 2, &byte, &error),
                 TSLT_ERROR_REFUSED, "has no zero");
}

static tslt_status wrap_csr(const int32_t *indptr, const int32_t *indices, bool *canonical,
                            tslt_error *error) {
    tslt_index arrays[] = {tslt_index_of(indices, TSLT_INT32, 4),
                           tslt_index_of(indptr, TSLT_INT32, 4)};
    tslt_sparse sparse = {TSLT_CSR, 4, "abcd", 4, &arrays[0], &arrays[1], .canonical = true};
    tslt_tensor *tensor;
    TSLT_TRY(tslt_tensor_wrap_sparse(TSLT_UINT8, 2, (int64_t[]){3, 5}, &sparse, NULL, NULL, &tensor,
                                     error));
    *canonical = tensor->sparse->canonical;
    tslt_tensor_release(tensor);
    return TSLT_OK;
}

TEST(bad_arrays_are_refused) {
    tslt_error error;
    bool canonical = false;
    const int32_t rows[] = {0, 2, 2, 4}, columns[] = {1, 4, 0, 3};
    assert_ok(wrap_csr(rows, columns, &canonical, &error));
    assert_true(canonical);
    assert_ok(wrap_csr(rows, (int32_t[]){1, 4, 3, 3}, &canonical, &error));
    assert_false(canonical);
    assert_fails(wrap_csr(rows, (int32_t[]){1, 5, 0, 3}, &canonical, &error), TSLT_ERROR_INVALID,
                 "index 1 on axis 1 is 5");
    assert_string_equal(error.code, "sparse_range");
    assert_fails(wrap_csr(rows, (int32_t[]){1, 4, 0, -1}, &canonical, &error), TSLT_ERROR_INVALID,
                 "is -1");
    assert_fails(wrap_csr((int32_t[]){1, 2, 2, 4}, columns, &canonical, &error), TSLT_ERROR_INVALID,
                 "runs from 1 to 4");
    assert_fails(wrap_csr((int32_t[]){0, 3, 2, 4}, columns, &canonical, &error), TSLT_ERROR_INVALID,
                 "from 3 to 2");
    assert_fails(wrap_csr((int32_t[]){0, 9, 9, 4}, columns, &canonical, &error), TSLT_ERROR_INVALID,
                 "from 0 to 9");
}

TEST(arrays_for_writers) {
    tslt_tensor *tensor = make_coo(&(sample){3, {9, 300, 7}, 2500, TSLT_INT16}, NULL);
    const tslt_index *indices = tensor->sparse->indices;
    static int64_t rows[2500][3], linear[2500];
    tslt_error error;
    tslt_blob blob;
    assert_ok(tslt_index_blob(tensor->arena, indices, 3, TSLT_INT16, &blob, &error));
    assert_ptr_equal(blob.data, indices[0].data);
    assert_ok(tslt_index_blob(tensor->arena, indices, 3, TSLT_INT64, &blob, &error));
    assert_ok(tslt_blob_read(&blob, 0, 13, rows, &error));
    assert_ok(tslt_blob_read(&blob, 13, sizeof rows - 13, (char *)rows + 13, &error));
    assert_ok(tslt_sparse_positions_blob(tensor->arena, tensor, &blob, &error));
    assert_ok(tslt_blob_read(&blob, 0, sizeof linear, linear, &error));
    tslt_index positions = tslt_index_of(linear, TSLT_INT64, 2500), unravelled[3];
    assert_ok(tslt_sparse_unravel(tensor, &positions, unravelled, &error));
    for (size_t i = 0; i < 2500; i++) {
        assert_int_equal(linear[i], (rows[i][0] * 300 + rows[i][1]) * 7 + rows[i][2]);
        for (size_t axis = 0; axis < 3; axis++) {
            assert_int_equal(rows[i][axis], tslt_index_at(&indices[axis], i));
            assert_int_equal(rows[i][axis], tslt_index_at(&unravelled[axis], i));
        }
    }
    linear[7] = 9 * 300 * 7;
    assert_fails(tslt_sparse_unravel(tensor, &positions, unravelled, &error), TSLT_ERROR_INVALID,
                 "entry 7");
    tslt_tensor_release(tensor);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_index_type_and_rank),
        cmocka_unit_test(large_tensors_on_several_threads),
        cmocka_unit_test(keys_wider_than_a_word),
        cmocka_unit_test(float_sums_do_not_depend_on_threads),
        cmocka_unit_test(every_value_type),
        cmocka_unit_test(strings),
        cmocka_unit_test(duplicates),
        cmocka_unit_test(bad_arrays_are_refused),
        cmocka_unit_test(arrays_for_writers),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
