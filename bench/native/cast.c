/* cast FROM TO COUNT: a cast of values in memory into fresh memory. "bytes" as either type stands
 * for int4 with one element in each byte, and times packing or unpacking. */
#include "timing.h"

#include "tenslate/tenslate.h"

#include <string.h>
#include <sys/mman.h>

#define HUGE_PAGE ((size_t)2 << 20)

typedef struct job {
    tslt_tensor *source;
    tslt_dtype to;
    bool packs, unpacks;
} job;

/* As NumPy allocates. */
static void *fresh(size_t size) {
    size = (size / HUGE_PAGE + 1) * HUGE_PAGE;
    void *memory = aligned_alloc(HUGE_PAGE, size);
    if (!memory)
        exit(1);
    madvise(memory, size, MADV_HUGEPAGE);
    return memory;
}

static void *cast_into_fresh(const tslt_tensor *source, tslt_dtype to) {
    tslt_error error;
    tslt_tensor *cast;
    size_t size = tslt_tensor_count(source) * tslt_dtype_bits(to) / 8;
    void *out = fresh(size);
    MUST(tslt_tensor_cast(source, to, false, &cast, &error));
    MUST(tslt_tensor_read(cast, 0, size, out, &error));
    tslt_tensor_release(cast);
    return out;
}

static void run(void *user) {
    const job *self = user;
    if (!self->packs && !self->unpacks) {
        free(cast_into_fresh(self->source, self->to));
        return;
    }
    tslt_error error;
    tslt_view view;
    uint64_t count = tslt_tensor_count(self->source);
    MUST(tslt_tensor_view(self->source, &view, &error));
    void *out = fresh(self->packs ? count / 2 : count);
    (self->packs ? tslt_bits_pack : tslt_bits_unpack)(view.data, count, 4, out);
    free(out);
}

int main(int argc, char **argv) {
    if (argc != 4)
        return 2;
    tslt_error error;
    job self = {.packs = !strcmp(argv[1], "bytes"), .unpacks = !strcmp(argv[2], "bytes")};
    tslt_dtype from;
    MUST(tslt_dtype_parse(self.packs ? "int8" : argv[1], &from, &error));
    MUST(tslt_dtype_parse(self.unpacks ? "int8" : argv[2], &self.to, &error));
    int64_t count = strtoll(argv[3], NULL, 10);
    float *values = fresh((size_t)count * sizeof *values);
    for (int64_t i = 0; i < count; i++)
        values[i] = (float)(i * 2654435761 % 14001 - 7000) / 1000;
    tslt_tensor *floats;
    MUST(tslt_tensor_wrap(&(tslt_array){TSLT_FLOAT32, 1, &count, values}, free, values, &floats,
                          &error));
    void *input = cast_into_fresh(floats, from);
    tslt_tensor_release(floats);
    MUST(
        tslt_tensor_wrap(&(tslt_array){from, 1, &count, input}, free, input, &self.source, &error));
    print_best(run, &self, 1);
    tslt_tensor_release(self.source);
    return 0;
}
