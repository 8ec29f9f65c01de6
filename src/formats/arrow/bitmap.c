#include "formats/arrow/bitmap.h"

#include "base/bytes.h"

#define BLOCK_SIZE 32768
#define EACH_BYTE UINT64_C(0x0101010101010101)

typedef struct recoded {
    tslt_producer producer;
    tslt_blob input;
} recoded;

/* Turns each byte into 1 if it is not zero. */
static uint64_t to_booleans(uint64_t bytes) {
    return (((bytes & 0x7f * EACH_BYTE) + 0x7f * EACH_BYTE) | bytes) >> 7 & EACH_BYTE;
}

static uint64_t expand_byte(uint8_t bits) {
    return to_booleans(bits * EACH_BYTE & UINT64_C(0x8040201008040201));
}

static tslt_status read_expanded(const tslt_producer *self, uint64_t offset, size_t size, void *to,
                                 tslt_error *error) {
    uint8_t block[BLOCK_SIZE], *out = to;
    for (size_t done = 0, count; done < size; done += count) {
        count = tslt_min(size - done, 8 * sizeof block);
        TSLT_TRY(tslt_blob_read(&((const recoded *)self)->input, (offset + done) / 8,
                                tslt_divide_up(count, 8), block, error));
        for (size_t i = 0; i < count / 8; i++)
            tslt_store_u64(out + done + 8 * i, expand_byte(block[i]));
        if (count % 8)
            memcpy(out + done + count / 8 * 8, &(uint64_t){expand_byte(block[count / 8])},
                   count % 8);
    }
    return TSLT_OK;
}

static tslt_status read_packed(const tslt_producer *self, uint64_t offset, size_t size, void *to,
                               tslt_error *error) {
    const tslt_blob *booleans = &((const recoded *)self)->input;
    uint8_t block[BLOCK_SIZE], *out = to;
    for (size_t done = 0, count; done < size; done += count) {
        count = tslt_min(size - done, sizeof block / 8);
        uint64_t first = 8 * (offset + done), given = tslt_min(8 * count, booleans->size - first);
        TSLT_TRY(tslt_blob_read(booleans, first, given, block, error));
        memset(block + given, 0, 8 * count - given);
        for (size_t i = 0; i < count; i++)
            out[done + i] =
                to_booleans(tslt_load_u64(block + 8 * i)) * UINT64_C(0x0102040810204080) >> 56;
    }
    return TSLT_OK;
}

static tslt_status recode(tslt_arena *arena, tslt_producer producer, tslt_blob input,
                          tslt_blob *out, tslt_error *error) {
    recoded *made = TSLT_NEW(arena, recoded);
    TSLT_NEED(made, error);
    producer.sequential = tslt_blob_is_sequential(&input);
    *made = (recoded){producer, input};
    *out = tslt_blob_of_producer(&made->producer);
    return TSLT_OK;
}

tslt_status tslt_bitmap_expand(tslt_arena *arena, tslt_blob bitmap, uint64_t count, tslt_blob *out,
                               tslt_error *error) {
    return recode(arena, (tslt_producer){read_expanded, count, .grain = 8}, bitmap, out, error);
}

tslt_status tslt_bitmap_pack(tslt_arena *arena, tslt_blob booleans, tslt_blob *out,
                             tslt_error *error) {
    return recode(arena, (tslt_producer){read_packed, tslt_divide_up(booleans.size, 8)}, booleans,
                  out, error);
}

tslt_status tslt_bitmap_find_zero(const tslt_blob *bitmap, uint64_t start, uint64_t end,
                                  uint64_t *out, tslt_error *error) {
    uint8_t block[BLOCK_SIZE + 8];
    *out = end;
    for (uint64_t at = start - start % 8; at < end;) {
        size_t size = tslt_min(tslt_divide_up(end - at, 8), BLOCK_SIZE);
        TSLT_TRY(tslt_blob_read(bitmap, at / 8, size, block, error));
        memset(block + size, 0xff, 8);
        if (at < start)
            block[0] |= (1u << (start - at)) - 1;
        for (size_t i = 0; i < size; i += 8, at += 64) {
            uint64_t zeros = ~tslt_load_u64(block + i);
            if (zeros) {
                *out = tslt_min(at + (uint64_t)__builtin_ctzll(zeros), end);
                return TSLT_OK;
            }
        }
    }
    return TSLT_OK;
}
