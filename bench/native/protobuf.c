/* protobuf JOB FILE, where JOB is parse or serialize for a model, or tensor to parse a small one.
 */
#include "timing.h"

#include "tenslate/onnx.h"

#include <string.h>

typedef struct input {
    char *data;
    size_t size;
    tslt_onnx_model *model;
} input;

static tslt_error error;

static void parse(void *user) {
    input *in = user;
    MUST(tslt_onnx_model_parse(in->data, in->size, &in->model, &error));
    tslt_onnx_model_free(in->model);
}

static void parse_tensor(void *user) {
    const input *in = user;
    tslt_onnx_tensor *tensor;
    MUST(tslt_onnx_tensor_parse(in->data, in->size, &tensor, &error));
    tslt_onnx_tensor_free(tensor);
}

static void serialize(void *user) {
    const input *in = user;
    void *data;
    size_t size;
    MUST(tslt_onnx_model_serialize(in->model, &data, &size, &error));
    tslt_free(data);
}

int main(int count, char **arguments) {
    FILE *file = count == 3 ? fopen(arguments[2], "rb") : NULL;
    if (!file)
        return 2;
    fseek(file, 0, SEEK_END);
    input in = {.size = (size_t)ftell(file)};
    rewind(file);
    in.data = malloc(in.size);
    in.size = fread(in.data, 1, in.size, file);
    fclose(file);
    if (strcmp(arguments[1], "tensor") == 0) {
        print_best(parse_tensor, &in, 100000);
    } else if (strcmp(arguments[1], "parse") == 0) {
        print_best(parse, &in, 1);
    } else {
        MUST(tslt_onnx_model_parse(in.data, in.size, &in.model, &error));
        print_best(serialize, &in, 1);
        tslt_onnx_model_free(in.model);
    }
    free(in.data);
    return 0;
}
