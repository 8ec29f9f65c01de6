/* A graph's nodes with the types of their outputs, as tuples. */
#include "binding.h"

static PyObject *length_at(const void *shape, size_t index) {
    const tslt_axis_length *length = (const tslt_axis_length *)shape + index;
    if (length->expression.data)
        return tslt_py_str(length->expression);
    return length->number < 0 ? Py_NewRef(Py_None) : PyLong_FromLongLong(length->number);
}

typedef struct node_place {
    const tslt_graph *graph;
    size_t index;
} node_place;

static PyObject *output_at(const void *whole, size_t index) {
    const node_place *node = whole;
    const tslt_output_type *type = tslt_graph_output_type(node->graph, node->index, index);
    return Py_BuildValue(
        "(NzN)", tslt_py_str_at(tslt_graph_node_at(node->graph, node->index)->outputs, index),
        type->name,
        type->rank < 0 ? Py_NewRef(Py_None) : tslt_py_list(type->shape, type->rank, length_at));
}

static PyObject *node_at(const void *graph, size_t index) {
    const tslt_node *node = tslt_graph_node_at(graph, index);
    return Py_BuildValue(
        "(NNNNN)", tslt_py_str(node->name), tslt_py_str(node->op),
        tslt_py_list(node->inputs, node->input_count, tslt_py_str_at),
        tslt_py_list(&(node_place){.graph = graph, .index = index}, node->output_count, output_at),
        tslt_py_str(node->scope));
}

PyObject *tslt_py_nodes(tslt_py_file *self, PyObject *Py_UNUSED(arguments)) {
    tslt_py_input input;
    if (!tslt_py_input_open((PyObject *)self, &(tslt_py_options){0}, &input))
        return NULL;
    tslt_graph *graph = NULL;
    PyObject *list = NULL;
    if (TSLT_PY_RUN(self->threads, true,
                    tslt_graph_open_with(input.handle, TSLT_GRAPH_TYPES, &graph, error)))
        list = tslt_py_list(graph, graph ? graph->node_count : 0, node_at);
    tslt_graph_close(graph);
    tslt_py_input_close(&input);
    return list;
}
