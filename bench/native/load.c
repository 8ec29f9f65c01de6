/* load FILE: opens it and copies every tensor into new memory. */
#include "tenslate/tenslate.h"
#include "timing.h"

#include <sys/mman.h>

static void load(void *path) {
    tslt_error error;
    tslt_file *file;
    MUST(tslt_file_open(path, NULL, &file, &error));
    size_t count = tslt_file_tensor_count(file), total = 1;
    const tslt_tensor **tensors = calloc(count, sizeof *tensors);
    void **buffers = calloc(count, sizeof *buffers);
    uint64_t *sizes = calloc(count, sizeof *sizes);
    for (size_t i = 0; i < count; total += sizes[i++]) {
        tensors[i] = tslt_file_tensor_at(file, i);
        MUST(tslt_tensor_byte_size(tensors[i], &sizes[i], &error));
    }
    char *memory = mmap(NULL, total, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    /* As NumPy does for its arrays. */
    madvise(memory, total, MADV_HUGEPAGE);
    for (size_t i = 0, at = 0; i < count; at += sizes[i++])
        buffers[i] = memory + at;
    MUST(tslt_tensor_read_many(tensors, buffers, count, &error));
    munmap(memory, total);
    free(sizes);
    free(buffers);
    free(tensors);
    tslt_file_close(file);
}

int main(int argc, char **argv) {
    if (argc != 2)
        return 2;
    print_best(load, argv[1], 1);
    return 0;
}
