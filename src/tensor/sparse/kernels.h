/* What the sparse kernels share. */
#ifndef TSLT_TENSOR_SPARSE_KERNELS_H
#define TSLT_TENSOR_SPARSE_KERNELS_H

#include "base/cpu.h"
#include "base/turns.h"
#include "tensor/cast/cast.h"
#include "tensor/sparse/sparse.h"

#define TSLT_PAGE 4096
/* Entries that are worth a task of their own. */
#define TSLT_TASK_ENTRIES ((uint64_t)1 << 16)

static inline size_t tslt_threads_for(uint64_t entries) {
    return entries < 2 * TSLT_TASK_ENTRIES
               ? 1
               : tslt_min(tslt_thread_limit(), entries / TSLT_TASK_ENTRIES);
}

/* Where part `part` starts if `total` is cut into `parts`. */
static inline uint64_t tslt_part_start(uint64_t total, size_t parts, size_t part) {
    return (uint64_t)((unsigned __int128)total * part / parts);
}

/* Runs `call` with the constant WIDTH equal to `width`, so that copies compile to single moves. */
#define TSLT_WITH_WIDTH(width, call)                                                               \
    switch (width) {                                                                               \
        TSLT_WIDTH_CASE(1, call)                                                                   \
        TSLT_WIDTH_CASE(2, call)                                                                   \
        TSLT_WIDTH_CASE(4, call)                                                                   \
        TSLT_WIDTH_CASE(8, call)                                                                   \
        TSLT_WIDTH_CASE(16, call)                                                                  \
    }
#define TSLT_WIDTH_CASE(constant, call)                                                            \
    case constant: {                                                                               \
        const size_t WIDTH = constant;                                                             \
        call;                                                                                      \
        break;                                                                                     \
    }

/* An unsigned integer of at most 8 bytes. */
TSLT_INLINE uint64_t tslt_load_unsigned(const void *from, size_t width) {
    return width == 8   ? tslt_load_u64(from)
           : width == 4 ? tslt_load_u32(from)
           : width == 2 ? tslt_load_u16(from)
                        : *(const uint8_t *)from;
}

TSLT_INLINE void tslt_store_unsigned(void *to, size_t width, uint64_t value) {
    if (width == 8)
        tslt_store_u64(to, value);
    else if (width == 4)
        tslt_store_u32(to, (uint32_t)value);
    else if (width == 2)
        tslt_store_u16(to, (uint16_t)value);
    else
        *(uint8_t *)to = (uint8_t)value;
}

static inline const uint8_t *tslt_index_address(const tslt_index *index, uint64_t at) {
    return (const uint8_t *)index->data + (int64_t)at * index->stride;
}

static inline bool tslt_index_is_plain(const tslt_index *index, tslt_dtype dtype) {
    return index->dtype == dtype && index->stride == (int64_t)tslt_dtype_width(dtype);
}

/* Copies checked integers to ones of `width` bytes that lie side by side. */
void tslt_index_copy(const tslt_index *index, uint64_t first, size_t count, size_t width,
                     void *out);

/* Memory that one worker reuses from task to task. A zeroed one is empty. */
typedef struct tslt_scratch {
    void *data;
    size_t size;
} tslt_scratch;

/* At least `size` bytes, or NULL. What they held is lost. */
void *tslt_scratch_reserve(tslt_scratch *scratch, size_t size);
/* Frees `count` of them, and the array, which may be NULL. */
void tslt_scratch_free_all(tslt_scratch *all, size_t count);

/* As tslt_sparse_allocate, but the caller frees it. */
tslt_status tslt_array_allocate(void **out, uint64_t count, size_t width, tslt_error *error);

/* For an array that threads fill side by side, about to be written from byte `start` to `end`.
 * Whoever enters a huge page faults in the next, which several would otherwise clear at once. */
void tslt_array_look_ahead(void *array, uint64_t size, uint64_t start, uint64_t end);

/* Gives a tensor arrays that are known to be sound. */
tslt_status tslt_sparse_attach(tslt_tensor *tensor, const tslt_sparse *sparse, tslt_error *error);

/* Sets the `bytes` of a tensor that has its `sparse`. */
tslt_status tslt_sparse_set_bytes(tslt_tensor *tensor, tslt_error *error);

/* A layout, and the axis that each of its levels holds. */
typedef struct tslt_arrangement {
    tslt_layout layout;
    size_t axes[TSLT_MAX_RANK];
} tslt_arrangement;

/* `axis_order` counts for CSF only, and may be NULL. */
tslt_arrangement tslt_arrangement_of(tslt_layout layout, size_t rank, const size_t *axis_order);
bool tslt_arrangement_is_row_major(const tslt_arrangement *arrangement, size_t rank);
bool tslt_is_axis_order(const size_t *axis_order, size_t rank);

/* These give `tensor`, which has the type and shape of `source`, the canonical form of its content.
 * The first takes a sparse source; the second a dense one, and a row-major arrangement. */
tslt_status tslt_sparse_rearrange(tslt_tensor *tensor, const tslt_tensor *source,
                                  const tslt_arrangement *arrangement, tslt_error *error);
tslt_status tslt_sparse_compress(tslt_tensor *tensor, const tslt_tensor *source,
                                 const tslt_arrangement *arrangement, tslt_error *error);

/* Between CSR and CSC without sorting, which is faster while the writes stay in the cache. */
bool tslt_sparse_transposes_directly(const tslt_tensor *source, tslt_layout layout);
tslt_status tslt_sparse_transpose(tslt_tensor *tensor, const tslt_tensor *source,
                                  tslt_error *error);

#endif
