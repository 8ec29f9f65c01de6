/* The C Data Interface, and the lazy blobs under Arrow columns. */
#include "support.h"

#include "base/chunks.h"
#include "formats/arrow/bitmap.h"
#include "formats/arrow/compression.h"

#include <zstd.h>

static tslt_error error;
static const int16_t cells[] = {1, 2, 3, 4, 5, 6};

static void count_release(void *owner) {
    ++*(int *)owner;
}

static void export_cells(int *released, struct ArrowSchema *schema, struct ArrowArray *array) {
    tslt_tensor *tensor;
    tslt_array matrix = {TSLT_INT16, 2, (int64_t[]){3, 2}, cells};
    assert_ok(tslt_tensor_wrap(&matrix, count_release, released, &tensor, &error));
    assert_ok(tslt_tensor_export_arrow(tensor, schema, array, &error));
    tslt_tensor_release(tensor);
}

TEST(a_moved_child_outlives_its_parent) {
    int released = 0;
    struct ArrowSchema schema;
    struct ArrowArray array;
    export_cells(&released, &schema, &array);
    assert_string_equal(schema.format, "+w:2");
    struct ArrowArray child = *array.children[0];
    array.children[0]->release = NULL;
    schema.release(&schema);
    array.release(&array);
    assert_int_equal(released, 0);
    assert_ptr_equal(child.buffers[1], cells);
    child.release(&child);
    assert_int_equal(released, 1);
}

TEST(an_import_takes_the_array_whether_or_not_it_fails) {
    for (int64_t offset = 1; offset <= 2; offset++) {
        int released = 0;
        struct ArrowSchema schema;
        struct ArrowArray array;
        export_cells(&released, &schema, &array);
        array.offset = offset;
        array.length = 2;
        tslt_tensor *tensor;
        tslt_view view;
        if (offset == 1) {
            assert_ok(tslt_tensor_import_arrow(&schema, &array, &tensor, &error));
            assert_ok(tslt_tensor_view(tensor, &view, &error));
            assert_ptr_equal(view.data, cells + 2);
        } else {
            assert_fails(tslt_tensor_import_arrow(&schema, &array, &tensor, &error),
                         TSLT_ERROR_INVALID, "the array has 6");
        }
        assert_null(array.release);
        schema.release(&schema);
        tslt_tensor_release(tensor);
        assert_int_equal(released, 1);
    }
}

TEST(bitmaps_agree_with_their_booleans_in_any_range) {
    enum {
        COUNT = 300003,
        GAP = 70001
    };
    static uint8_t booleans[COUNT], bits[COUNT / 8 + 1], back[COUNT];
    for (size_t i = 0; i < COUNT; i++)
        booleans[i] = i % GAP ? (uint8_t)(1u << i % 8) : 0;
    tslt_arena *arena = tslt_arena_new();
    tslt_blob bitmap, expanded;
    assert_ok(tslt_bitmap_pack(arena, tslt_blob_of_memory(booleans, COUNT), &bitmap, &error));
    assert_ok(tslt_blob_read(&bitmap, 0, sizeof bits, bits, &error));
    assert_int_equal(bits[COUNT / 8], 7);
    assert_ok(tslt_bitmap_expand(arena, bitmap, COUNT, &expanded, &error));
    assert_ok(tslt_blob_read(&expanded, 3, COUNT - 3, back + 3, &error));
    for (size_t i = 3; i < COUNT; i++)
        assert_int_equal(back[i], booleans[i] != 0);
    for (uint64_t start = GAP - 9, found; start < GAP + 9; start++) {
        assert_ok(tslt_bitmap_find_zero(&bitmap, start, COUNT, &found, &error));
        assert_int_equal(found, start <= GAP ? GAP : 2 * GAP);
        assert_ok(tslt_bitmap_find_zero(&bitmap, 1, start, &found, &error));
        assert_int_equal(found, start <= GAP ? start : GAP);
    }
    tslt_arena_release(arena);
}

enum {
    PIECE = 1000004,
    PIECES = 20
};

static tslt_blob compress(tslt_arena *arena, const uint8_t *raw) {
    size_t capacity = ZSTD_compressBound(PIECE);
    uint8_t *stored = tslt_arena_allocate(arena, 8 + capacity);
    memcpy(stored, &(uint64_t){PIECE}, 8);
    return tslt_blob_of_memory(stored, 8 + ZSTD_compress(stored + 8, capacity, raw, PIECE, 1));
}

TEST(compressed_pieces_read_alike_in_any_order_and_on_threads) {
    tslt_unpacker unpacker = {tslt_arena_new()};
    size_t size = (size_t)PIECE * PIECES;
    uint8_t *raw = tslt_arena_allocate(unpacker.arena, size);
    void *copy = tslt_arena_allocate(unpacker.arena, size);
    for (size_t i = 0; i < size; i++)
        raw[i] = (uint8_t)(i ^ i >> 13);
    tslt_blob pieces[PIECES], whole;
    for (size_t i = 0; i < PIECES; i++)
        assert_ok(tslt_unpack(&unpacker, TSLT_CODEC_ZSTD, compress(unpacker.arena, raw + i * PIECE),
                              PIECE, &pieces[i], &error));
    assert_ok(tslt_blob_join_pieces(unpacker.arena, pieces, PIECES, &whole, &error));
    /* More cursors are left behind than there is room to park. */
    for (size_t i = 0; i < 60; i++) {
        size_t offset = i * 7654321 % (size - 5000);
        assert_ok(tslt_blob_read(&whole, offset, 5000, copy, &error));
        assert_memory_equal(copy, raw + offset, 5000);
    }
    tslt_blob inner = tslt_blob_slice(whole, 12, size - 40);
    const tslt_context *outer = tslt_context_use(&(tslt_context){sizeof *outer, .threads = 4});
    assert_ok(tslt_blobs_copy(&inner, &copy, 1, &error));
    tslt_context_use(outer);
    assert_true(memcmp(copy, raw + 12, inner.size) == 0);
    tslt_arena_release(unpacker.arena);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_moved_child_outlives_its_parent),
        cmocka_unit_test(an_import_takes_the_array_whether_or_not_it_fails),
        cmocka_unit_test(bitmaps_agree_with_their_booleans_in_any_range),
        cmocka_unit_test(compressed_pieces_read_alike_in_any_order_and_on_threads),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
