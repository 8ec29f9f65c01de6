/* A tensor's values in memory that the caller may change. */
#include "base/bytes.h"
#include "base/float_mode.h"
#include "base/memory.h"
#include "os/os.h"
#include "tensor/sparse/sparse.h"

#include <stdlib.h>

typedef struct private_memory {
    void *start;
    size_t mapped_size; /* 0 for a copy */
} private_memory;

bool tslt_private_is_mapped(const void *owner) {
    return ((const private_memory *)owner)->mapped_size;
}

void tslt_private_release(void *owner) {
    private_memory *memory = owner;
    if (memory && memory->mapped_size)
        tslt_os_unmap(memory->start, memory->mapped_size);
    else if (memory)
        free(memory->start);
    free(memory);
}

/* NULL where a copy must do. Small tensors are copied, since a process gets few mappings. */
static void *map_privately(const tslt_tensor *tensor, const tslt_blob *bytes,
                           private_memory *memory) {
    if (!tslt_blob_is_mapped(bytes) || bytes->source->fd < 0 || bytes->size < 65536 ||
        bytes->offset % tslt_max(tslt_dtype_width(tensor->dtype), 1))
        return NULL;
    size_t lead = bytes->offset % tslt_os_page_size();
    void *start;
    if (tslt_os_map_copy(bytes->source->fd, bytes->offset - lead, lead + bytes->size, &start))
        return NULL;
    *memory = (private_memory){start, lead + bytes->size};
    return (char *)start + lead;
}

static tslt_status copy_privately(const tslt_tensor *tensor, const tslt_blob *bytes,
                                  private_memory *memory, tslt_error *error) {
    uint64_t size = bytes->size;
    TSLT_TRY(tslt_in_tensor(tslt_memory_admit(size, "the dense tensor", error), tensor, error));
    bool mostly_zero = tslt_blob_is_densified(bytes);
    memory->start = mostly_zero ? tslt_allocate_zeroed(size) : tslt_allocate(size);
    TSLT_NEED(memory->start, error);
    if (!mostly_zero)
        return tslt_tensor_read(tensor, 0, size, memory->start, error);
    TSLT_TRY(tslt_sparse_scatter(bytes, memory->start, error));
    return tslt_tensor_check(tensor, error);
}

tslt_status tslt_tensor_private(const tslt_tensor *tensor, void **out_data, void **out_owner,
                                tslt_error *error) {
    TSLT_DEFAULT_FLOAT_MODE;
    tslt_blob bytes;
    TSLT_TRY(tslt_tensor_bytes(tensor, &bytes, error));
    private_memory *memory = calloc(1, sizeof *memory);
    TSLT_NEED(memory, error);
    void *mapped = map_privately(tensor, &bytes, memory);
    tslt_status status = mapped ? TSLT_OK : copy_privately(tensor, &bytes, memory, error);
    if (status != TSLT_OK) {
        tslt_private_release(memory);
        return status;
    }
    *out_data = mapped ? mapped : memory->start;
    *out_owner = memory;
    return TSLT_OK;
}
