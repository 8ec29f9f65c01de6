/* Prints the sum of each float weight of a model, in any format and in constant memory.
 *
 *     cc read_weights.c $(pkg-config --cflags --libs tenslate) -o read_weights
 *     ./read_weights model.onnx */
#include <tenslate/tenslate.h>

#include <stdio.h>

#define BLOCK 4096

static tslt_status sum_values(const tslt_tensor *tensor, double *sum, tslt_error *error) {
    /* The cast is lazy: each read converts only the part that it asks for. */
    tslt_tensor *doubles = NULL;
    tslt_status status = tslt_tensor_cast(tensor, TSLT_FLOAT64, false, &doubles, error);
    uint64_t count = tslt_tensor_count(tensor);
    *sum = 0;
    for (uint64_t done = 0; status == TSLT_OK && done < count; done += BLOCK) {
        double block[BLOCK];
        size_t size = count - done < BLOCK ? count - done : BLOCK;
        status =
            tslt_tensor_read(doubles, done * sizeof *block, size * sizeof *block, block, error);
        for (size_t i = 0; status == TSLT_OK && i < size; i++)
            *sum += block[i];
    }
    tslt_tensor_release(doubles);
    return status;
}

static tslt_status print_sums(const tslt_file *file, tslt_error *error) {
    for (size_t i = 0; i < tslt_file_tensor_count(file); i++) {
        const tslt_tensor *tensor = tslt_file_tensor_at(file, i);
        tslt_dtype dtype = tslt_tensor_dtype(tensor);
        if (tslt_tensor_role(tensor) != TSLT_ROLE_WEIGHT ||
            tslt_dtype_kind(dtype) != TSLT_KIND_FLOAT)
            continue;
        double sum;
        tslt_status status = sum_values(tensor, &sum, error);
        if (status != TSLT_OK)
            return status;
        /* A name comes from the file, so it may hold anything. */
        char name[256];
        tslt_escape(tslt_tensor_name(tensor), TSLT_ESCAPE_TERMINAL, name, sizeof name);
        printf("%s %s %g\n", name, tslt_dtype_name(dtype), sum);
    }
    return TSLT_OK;
}

int main(int argc, char **argv) {
    if (argc != 2) {
        fputs("usage: read_weights FILE\n", stderr);
        return 2;
    }
    tslt_error error;
    tslt_file *file;
    tslt_status status = tslt_file_open(argv[1], NULL, &file, &error);
    if (status == TSLT_OK) {
        status = print_sums(file, &error);
        tslt_file_close(file);
    }
    if (status != TSLT_OK)
        fprintf(stderr, "%s\n", error.message);
    return status != TSLT_OK;
}
