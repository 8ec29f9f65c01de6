/* Builds an ONNX message with the typed API, and writes it to standard output.
 *
 *     ./build_protos tensor > weight.pb    a TensorProto, float[2, 3]
 *     ./build_protos type > type.pb        a TypeProto.SparseTensor, float[batch, 1000] */
#include <tenslate/onnx.h>

#include <stdio.h>
#include <string.h>
#include <unistd.h>

/* TSLT_OK is zero, so a chain of `||` stops at the first call that fails. */
static bool write_tensor(tslt_error *error) {
    static const float values[] = {1, 2, 3, 4, 5, 6};
    tslt_onnx_tensor *tensor = NULL;
    bool failed = tslt_onnx_tensor_new(&tensor, error) ||
                  tslt_onnx_tensor_set_name(tensor, tslt_string_of("weight"), error) ||
                  tslt_onnx_tensor_set_data_type(tensor, TSLT_ONNX_TENSOR_FLOAT, error) ||
                  tslt_onnx_tensor_add_dims(tensor, 2, error) ||
                  tslt_onnx_tensor_add_dims(tensor, 3, error) ||
                  tslt_onnx_tensor_append_float_data(tensor, values, 6, error) ||
                  tslt_onnx_tensor_serialize_fd(tensor, STDOUT_FILENO, error);
    tslt_onnx_tensor_free(tensor);
    return !failed;
}

/* Nested messages belong to the root, and go when it is freed. */
static bool write_type(tslt_error *error) {
    tslt_onnx_type_sparse_tensor *type = NULL;
    tslt_onnx_tensor_shape *shape;
    tslt_onnx_tensor_shape_dimension *rows, *columns;
    bool failed =
        tslt_onnx_type_sparse_tensor_new(&type, error) ||
        tslt_onnx_type_sparse_tensor_set_elem_type(type, TSLT_ONNX_TENSOR_FLOAT, error) ||
        tslt_onnx_type_sparse_tensor_mutable_shape(type, &shape, error) ||
        tslt_onnx_tensor_shape_add_dim(shape, &rows, error) ||
        tslt_onnx_tensor_shape_dimension_set_dim_param(rows, tslt_string_of("batch"), error) ||
        tslt_onnx_tensor_shape_add_dim(shape, &columns, error) ||
        tslt_onnx_tensor_shape_dimension_set_dim_value(columns, 1000, error) ||
        tslt_onnx_type_sparse_tensor_serialize_fd(type, STDOUT_FILENO, error);
    tslt_onnx_type_sparse_tensor_free(type);
    return !failed;
}

int main(int argc, char **argv) {
    if (argc != 2 || (strcmp(argv[1], "tensor") != 0 && strcmp(argv[1], "type") != 0)) {
        fputs("usage: build_protos tensor|type > OUT.pb\n", stderr);
        return 2;
    }
    tslt_error error;
    if (strcmp(argv[1], "tensor") == 0 ? write_tensor(&error) : write_type(&error))
        return 0;
    fprintf(stderr, "%s\n", error.message);
    return 1;
}
