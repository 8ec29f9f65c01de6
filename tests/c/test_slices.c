/* Slices and transposes against indexing one element at a time. */
#include "support.h"

#include "base/bytes.h"
#include "tensor/tensor.h"

#define MOST_AXES 4

static uint64_t below(uint64_t *seed, uint64_t limit) {
    *seed = *seed * 6364136223846793005u + 1442695040888963407u;
    return (*seed >> 33) % limit;
}

static bool bit_at(const uint8_t *bytes, uint64_t index) {
    return bytes[index / 8] >> index % 8 & 1;
}

static tslt_status read_memory(const tslt_producer *self, uint64_t offset, size_t size, void *out,
                               tslt_error *error) {
    (void)error;
    memcpy(out, (const uint8_t *)(self + 1) + offset, size);
    return TSLT_OK;
}

typedef struct trial {
    tslt_dtype dtype;
    size_t rank, axes[MOST_AXES];
    int64_t shape[MOST_AXES];
    tslt_range ranges[MOST_AXES];
} trial;

static trial draw_trial(uint64_t *seed) {
    static const tslt_dtype dtypes[] = {TSLT_UINT2, TSLT_INT4,      TSLT_FLOAT6_E2M3FN,
                                        TSLT_UINT8, TSLT_INT16,     TSLT_FLOAT32,
                                        TSLT_INT64, TSLT_COMPLEX128};
    static const uint64_t longest[] = {1, 70000, 400, 45, 16};
    trial drawn = {dtypes[below(seed, TSLT_COUNT(dtypes))], below(seed, MOST_AXES + 1)};
    for (size_t axis = 0; axis < drawn.rank; axis++) {
        int64_t length = drawn.shape[axis] = 1 + (int64_t)below(seed, longest[drawn.rank]);
        int64_t step = (int64_t[]){1, 1, 1, -1, 3, -300}[below(seed, 6)];
        int64_t start = below(seed, 2) ? 0 : (int64_t)below(seed, (uint64_t)length);
        drawn.ranges[axis] =
            (tslt_range){start, (step > 0 ? length - 1 - start : -start) / step + 1, step};
        size_t other = below(seed, axis + 1);
        drawn.axes[axis] = drawn.axes[other];
        drawn.axes[other] = axis;
    }
    return drawn;
}

static uint64_t source_of(const trial *drawn, uint64_t element) {
    int64_t index[MOST_AXES] = {0}, source = 0;
    for (size_t i = drawn->rank; i-- > 0;
         element /= (uint64_t)drawn->ranges[drawn->axes[i]].count) {
        tslt_range range = drawn->ranges[drawn->axes[i]];
        index[drawn->axes[i]] =
            range.start + (int64_t)(element % (uint64_t)range.count) * range.step;
    }
    for (size_t axis = 0; axis < drawn->rank; axis++)
        source = source * drawn->shape[axis] + index[axis];
    return (uint64_t)source;
}

static void run_trial(const trial *drawn, uint64_t *seed) {
    tslt_error error;
    tslt_arena *arena = tslt_arena_new();
    tslt_tensor *whole = tslt_tensor_new(arena, NULL), *sliced, *turned;
    assert_ok(tslt_tensor_set_shape(whole, drawn->dtype, drawn->rank, drawn->shape, &error));
    uint64_t size = tslt_dtype_size(drawn->dtype, whole->count), storage = below(seed, 3);
    tslt_producer *producer = tslt_arena_allocate(arena, sizeof *producer + size);
    *producer = (tslt_producer){read_memory, size, .sequential = storage == 2};
    uint8_t *input = (uint8_t *)(producer + 1);
    for (uint64_t i = 0; i < size; i++)
        input[i] = (uint8_t)below(seed, 256);
    tslt_blob blob = storage ? tslt_blob_of_producer(producer) : tslt_blob_of_memory(input, size);
    assert_ok(tslt_tensor_set_bytes(whole, blob, &error));
    assert_ok(tslt_tensor_slice(whole, drawn->ranges, &sliced, &error));
    assert_ok(tslt_tensor_transpose(sliced, drawn->axes, &turned, &error));

    assert_ok(tslt_tensor_byte_size(turned, &size, &error));
    uint8_t *output = tslt_arena_allocate(arena, size);
    uint64_t cut = below(seed, size + 1), bits = tslt_dtype_bits(drawn->dtype);
    assert_ok(tslt_tensor_read(turned, cut, size - cut, output + cut, &error));
    assert_ok(tslt_tensor_read(turned, 0, cut, output, &error));
    for (uint64_t element = 0; element < turned->count; element++) {
        uint64_t source = source_of(drawn, element);
        for (uint64_t bit = 0; bit<bits; bit += bits> 8 ? 7 : 1)
            require(bit_at(output, element * bits + bit) == bit_at(input, source * bits + bit),
                    "%s element %" PRIu64, tslt_dtype_name(drawn->dtype), element);
    }
    for (uint64_t bit = turned->count * bits; bit < size * 8; bit++)
        assert_false(bit_at(output, bit));
    tslt_tensor_release(turned);
    tslt_tensor_release(sliced);
    tslt_arena_release(arena);
}

TEST(any_range_of_any_rearrangement_has_the_right_elements) {
    uint64_t seed = 1;
    for (int i = 0; i < 600; i++) {
        trial drawn = draw_trial(&seed);
        run_trial(&drawn, &seed);
    }
}

TEST(a_slice_that_leaves_the_tensor_is_refused) {
    tslt_error error;
    tslt_tensor *tensor, *sliced;
    assert_ok(tslt_tensor_wrap(&(tslt_array){TSLT_UINT8, 1, (int64_t[]){4}, "abcd"}, NULL, NULL,
                               &tensor, &error));
    const tslt_range wrong[] = {{4, 1, 1},         {0, 5, 1},  {1, 3, -1},
                                {0, 2, INT64_MAX}, {0, -1, 1}, {0, 2, 1, true}};
    for (size_t i = 0; i < TSLT_COUNT(wrong); i++)
        assert_fails(tslt_tensor_slice(tensor, &wrong[i], &sliced, &error), TSLT_ERROR_ARGUMENT,
                     "axis 0");
    tslt_tensor_release(tensor);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(any_range_of_any_rearrangement_has_the_right_elements),
        cmocka_unit_test(a_slice_that_leaves_the_tensor_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
