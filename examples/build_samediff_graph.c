/* Builds out = softmax(x * w + b) as a SameDiff graph that ND4J loads and runs.
 *
 *     build_samediff_graph graph.fb */
#include <stdio.h>
#include <stdlib.h>

#include <tenslate/samediff.h>

static tslt_error error;
static tslt_flat_builder *builder;
static tslt_samediff_graph_draft *graph;
static int32_t last_id; /* one counter serves variables and nodes */

static void check(tslt_status status) {
    if (status != TSLT_OK) {
        fprintf(stderr, "%s\n", error.message);
        exit(1);
    }
}

/* A variable, or the first output of a node. */
static tslt_samediff_int_pair_draft *value(int32_t id) {
    tslt_samediff_int_pair_draft *pair;
    check(tslt_samediff_int_pair_create(builder, &(tslt_samediff_int_pair_init){id, 0}, &pair,
                                        &error));
    return pair;
}

/* In one call. */
static tslt_samediff_variable_draft *add_variable(const char *name, int8_t type) {
    tslt_samediff_variable_init init = {.id = value(++last_id),
                                        .name = tslt_string_of(name),
                                        .dtype = TSLT_SAMEDIFF_DTYPE_FLOAT,
                                        .device = -1,
                                        .variabletype = type};
    tslt_samediff_variable_draft *variable;
    check(tslt_samediff_variable_create(builder, &init, &variable, &error));
    check(tslt_samediff_graph_add_variables(graph, variable, &error));
    return variable;
}

static int32_t add_input(const char *name, int64_t width) {
    tslt_samediff_variable_draft *input = add_variable(name, TSLT_SAMEDIFF_VAR_TYPE_PLACEHOLDER);
    check(tslt_samediff_variable_set_shape(input, (int64_t[]){-1, width}, 2, &error));
    check(tslt_samediff_graph_add_placeholders(graph, tslt_string_of(name), &error));
    return last_id;
}

static int32_t add_weight(const char *name, int64_t rows, int64_t columns, const float *values) {
    tslt_array matrix = {
        .dtype = TSLT_FLOAT32, .rank = 2, .shape = (int64_t[]){rows, columns}, .data = values};
    tslt_tensor *tensor;
    tslt_samediff_array_draft *array;
    check(tslt_tensor_wrap(&matrix, NULL, NULL, &tensor, &error));
    check(tslt_samediff_array_of_tensor(builder, tensor, &array, &error));
    tslt_tensor_release(tensor);
    tslt_samediff_variable_set_ndarray(add_variable(name, TSLT_SAMEDIFF_VAR_TYPE_VARIABLE), array);
    return last_id;
}

/* Field by field. The node shares its id and its name with the variable of its output. */
static int32_t add_op(const char *name, const char *op, const int32_t *inputs, size_t count) {
    add_variable(name, TSLT_SAMEDIFF_VAR_TYPE_ARRAY);
    tslt_samediff_node_draft *node;
    check(tslt_samediff_node_new(builder, &node, &error));
    tslt_samediff_node_set_id(node, last_id);
    tslt_samediff_node_set_op_type(node, TSLT_SAMEDIFF_OP_TYPE_CUSTOM);
    tslt_samediff_node_set_op_num(node, tslt_samediff_op_hash(tslt_string_of(op)));
    check(tslt_samediff_node_set_op_name(node, tslt_string_of(op), &error));
    check(tslt_samediff_node_set_name(node, tslt_string_of(name), &error));
    for (size_t i = 0; i < count; i++)
        check(tslt_samediff_node_add_input_paired(node, value(inputs[i]), &error));
    check(tslt_samediff_node_add_output(node, last_id - 1, &error)); /* a place in `variables` */
    check(tslt_samediff_node_add_output_names(node, tslt_string_of(name), &error));
    check(tslt_samediff_graph_add_nodes(graph, node, &error));
    return last_id;
}

int main(int argc, char **argv) {
    static const float weights[3 * 2] = {1, -1, 0.5f, 2, -2, 0.25f}, biases[2] = {0.5f, -0.5f};
    if (argc != 2) {
        fprintf(stderr, "usage: %s OUT.fb\n", argv[0]);
        return 2;
    }
    check(tslt_flat_builder_new(&builder, &error));
    check(tslt_samediff_graph_new(builder, &graph, &error));

    int32_t x = add_input("x", 3);
    int32_t w = add_weight("w", 3, 2, weights);
    int32_t b = add_weight("b", 1, 2, biases);
    int32_t product = add_op("product", "matmul", (int32_t[]){x, w}, 2);
    int32_t sum = add_op("sum", "add", (int32_t[]){product, b}, 2);
    add_op("out", "softmax", &sum, 1);

    check(tslt_samediff_graph_save(graph, 0, argv[1], &error));
    tslt_flat_builder_free(builder);
    return 0;
}
