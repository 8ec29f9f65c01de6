#include "tensor/packed.h"

#include "base/bytes.h"
#include "tenslate/core/values.h"

/* Elements under 8 bits are converted this many at a time. */
#define BLOCK 16384

typedef struct repacked {
    tslt_producer producer;
    tslt_blob input;
    unsigned bits;
} repacked;

static tslt_status read_unpacked(const tslt_producer *self, uint64_t offset, size_t size, void *out,
                                 tslt_error *error) {
    const repacked *bytes = (const repacked *)self;
    uint8_t packed[BLOCK];
    for (size_t done = 0; done < size; done += BLOCK) {
        size_t count = tslt_min(size - done, BLOCK);
        TSLT_TRY(tslt_blob_read(&bytes->input, (offset + done) / 8 * bytes->bits,
                                tslt_divide_up(count * bytes->bits, 8), packed, error));
        tslt_bits_unpack(packed, count, bytes->bits, (uint8_t *)out + done);
    }
    return TSLT_OK;
}

static tslt_status read_packed(const tslt_producer *self, uint64_t offset, size_t size, void *out,
                               tslt_error *error) {
    const repacked *bytes = (const repacked *)self;
    uint8_t elements[BLOCK];
    for (size_t done = 0, step = BLOCK / 8 * bytes->bits; done < size; done += step) {
        uint64_t first = (offset + done) / bytes->bits * 8;
        size_t count =
            tslt_min(tslt_min(size - done, step) * 8 / bytes->bits, bytes->input.size - first);
        TSLT_TRY(tslt_blob_read(&bytes->input, first, count, elements, error));
        tslt_bits_pack(elements, count, bytes->bits, (uint8_t *)out + done);
    }
    return TSLT_OK;
}

static tslt_status repack(tslt_arena *arena, tslt_producer producer, unsigned bits, tslt_blob *blob,
                          tslt_error *error) {
    repacked *bytes = TSLT_NEW(arena, repacked);
    TSLT_NEED(bytes, error);
    producer.sequential = tslt_blob_is_sequential(blob);
    *bytes = (repacked){.producer = producer, .input = *blob, .bits = bits};
    *blob = tslt_blob_of_producer(&bytes->producer);
    return TSLT_OK;
}

tslt_status tslt_blob_unpack(tslt_arena *arena, unsigned bits, uint64_t count, tslt_blob *blob,
                             tslt_error *error) {
    tslt_producer unpacking = {.read = read_unpacked, .size = count, .grain = 8};
    return repack(arena, unpacking, bits, blob, error);
}

tslt_status tslt_blob_pack(tslt_arena *arena, unsigned bits, tslt_blob *blob, tslt_error *error) {
    tslt_producer packing = {
        .read = read_packed, .size = tslt_divide_up(blob->size * bits, 8), .grain = bits};
    return repack(arena, packing, bits, blob, error);
}
