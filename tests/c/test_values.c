/* Casts, packing, statistics, text and diff in buffers of exact sizes, at odd addresses. */
#include "support.h"

#include "tensor/cast/cast.h"

#include <math.h>

#define COUNT 2053 /* two blocks, and a tail that fills no whole byte */

#define FOR_NUMERIC(dtype) for (tslt_dtype dtype = TSLT_BOOL; dtype < TSLT_STRING; dtype++)

static uint8_t *allocate(size_t size) {
    uint8_t *memory = calloc(size ? size : 1, 1);
    require(memory, "out of memory");
    return memory;
}

/* 0 and 1 are in every type, but for the 0 of float8_e8m0fnu. */
static double sample(size_t i, bool with_zeros) {
    return !with_zeros || i % 3 == 0;
}

static tslt_tensor *samples(tslt_dtype dtype, bool with_zeros) {
    tslt_error error;
    double values[COUNT];
    for (size_t i = 0; i < COUNT; i++)
        values[i] = sample(i, with_zeros);
    uint8_t *memory = allocate(1 + tslt_dtype_size(dtype, COUNT));
    assert_int_equal(tslt_cast_elements(TSLT_FLOAT64, values, dtype, memory + 1, COUNT, false),
                     COUNT);
    tslt_tensor *tensor;
    assert_ok(tslt_tensor_wrap(&(tslt_array){dtype, 1, (int64_t[]){COUNT}, memory + 1}, free,
                               memory, &tensor, &error));
    return tensor;
}

static void assert_range_equal(const tslt_tensor *actual, const tslt_tensor *expected,
                               uint64_t offset, size_t size) {
    tslt_error error;
    uint8_t *first = allocate(1 + size), *second = allocate(size);
    assert_ok(tslt_tensor_read(actual, offset, size, first + 1, &error));
    assert_ok(tslt_tensor_read(expected, offset, size, second, &error));
    assert_memory_equal(first + 1, second, size);
    free(first);
    free(second);
}

TEST(any_range_of_any_cast_can_be_read) {
    tslt_error error;
    FOR_NUMERIC(from) FOR_NUMERIC(to) {
        bool with_zeros = from != TSLT_FLOAT8_E8M0FNU && to != TSLT_FLOAT8_E8M0FNU;
        tslt_tensor *source = samples(from, with_zeros), *expected = samples(to, with_zeros), *cast;
        assert_ok(tslt_tensor_cast(source, to, false, &cast, &error));
        tslt_tensor_release(source);
        size_t size = tslt_dtype_size(to, COUNT);
        assert_range_equal(cast, expected, 0, size);
        assert_range_equal(cast, expected, 5, 67);
        assert_range_equal(cast, expected, size - 1, 1);
        tslt_tensor_release(cast);
        tslt_tensor_release(expected);
    }
}

static void check_packing(size_t count, unsigned bits) {
    size_t size = (count * bits + 7) / 8;
    uint8_t *bytes = allocate(count), *packed = allocate(size), *expected = allocate(size);
    uint8_t *unpacked = allocate(count);
    for (size_t i = 0; i < count; i++) {
        bytes[i] = (uint8_t)(i * 2654435761u >> 7);
        for (size_t bit = 0, at = i * bits; bit < bits; bit++, at++)
            expected[at / 8] |= (bytes[i] >> bit & 1) << at % 8;
    }
    tslt_bits_pack(bytes, count, bits, packed);
    tslt_bits_unpack(packed, count, bits, unpacked);
    for (size_t i = 0; i < count; i++)
        bytes[i] &= (1u << bits) - 1;
    assert_true(memcmp(packed, expected, size) == 0 && memcmp(unpacked, bytes, count) == 0);
    free(bytes);
    free(packed);
    free(expected);
    free(unpacked);
}

TEST(bits_are_packed_lowest_first) {
    for (unsigned bits = 2; bits <= 6; bits += 2) {
        for (size_t count = 0; count < 300; count++)
            check_packing(count, bits);
        check_packing(((size_t)1 << 21) + 13, bits);
    }
}

TEST(every_type_has_statistics_and_text) {
    tslt_error error;
    FOR_NUMERIC(dtype) {
        bool with_zeros = dtype != TSLT_FLOAT8_E8M0FNU;
        tslt_tensor *tensor = samples(dtype, with_zeros);
        tslt_statistics found;
        char *text;
        assert_ok(tslt_tensor_statistics((const tslt_tensor *[]){tensor}, 1, &found, &error));
        assert_ok(tslt_tensor_text(tensor, &text, &error));
        assert_int_equal(found.zeros, with_zeros ? COUNT * 2 / 3 : 0);
        assert_true(fabs(found.mean * COUNT - (double)(COUNT - found.zeros)) < 1e-9);
        assert_string_equal(found.maximum_text, "1");
        if (with_zeros && dtype != TSLT_BOOL && tslt_dtype_kind(dtype) != TSLT_KIND_COMPLEX)
            assert_string_equal(text, "[1 0 0 ... 0 0 1]");
        tslt_free(text);
        tslt_tensor_release(tensor);
    }
}

static tslt_file *file_of(tslt_tensor *tensor, tslt_layout layout) {
    tslt_error error;
    tslt_tensor *laid_out, *named;
    tslt_file *file;
    assert_ok(tslt_tensor_to_layout(tensor, layout, NULL, &laid_out, &error));
    assert_ok(tslt_tensor_named(laid_out, tslt_string_of("w"), NULL, &named, &error));
    assert_ok(tslt_file_compose((const tslt_tensor *[]){named}, 1, NULL, 0, &file, &error));
    tslt_tensor_release(named);
    tslt_tensor_release(laid_out);
    tslt_tensor_release(tensor);
    return file;
}

static void check_diff(tslt_dtype dtype, tslt_layout first_layout, tslt_layout second_layout) {
    tslt_error error;
    tslt_file *first = file_of(samples(dtype, true), first_layout);
    tslt_file *second = file_of(samples(TSLT_INT4, false), second_layout);
    tslt_diff *diff;
    assert_ok(tslt_file_diff(first, second, NULL, &diff, &error));
    tslt_file_close(first);
    tslt_file_close(second);
    assert_int_equal(tslt_diff_count(diff), dtype == TSLT_INT4 ? 1 : 2);
    const tslt_difference *values = tslt_diff_at(diff, tslt_diff_count(diff) - 1);
    assert_int_equal(values->count, COUNT * 2 / 3);
    assert_true(values->max_abs == 1 && values->index[0] == 1);
    assert_string_equal(values->after.data, "1");
    tslt_diff_free(diff);
}

TEST(a_diff_of_any_types_and_layouts_outlives_its_files) {
    FOR_NUMERIC(dtype) {
        if (dtype == TSLT_FLOAT8_E8M0FNU)
            continue;
        check_diff(dtype, TSLT_DENSE, TSLT_DENSE);
        check_diff(dtype, TSLT_COO, TSLT_DENSE);
        check_diff(dtype, TSLT_CSF, TSLT_COO);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(any_range_of_any_cast_can_be_read),
        cmocka_unit_test(bits_are_packed_lowest_first),
        cmocka_unit_test(every_type_has_statistics_and_text),
        cmocka_unit_test(a_diff_of_any_types_and_layouts_outlives_its_files),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
