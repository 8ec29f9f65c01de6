/* The nodes of `ls --nodes`, a line each. There may be millions, so they are not lined up. */
#include "ls.h"
#include "print.h"

#include <inttypes.h>

static void print_output(tslt_string name, const tslt_output_type *type) {
    print_text(stdout, name);
    if (!name.size)
        return;
    printf(" %s%s", type->name ? type->name : "?", type->rank < 0 ? "" : "[");
    for (int i = 0; i < type->rank; i++) {
        fputs(i ? ", " : "", stdout);
        if (type->shape[i].expression.data)
            print_text(stdout, type->shape[i].expression);
        else if (type->shape[i].number >= 0)
            printf("%" PRId64, type->shape[i].number);
        else
            putchar('?');
    }
    fputs(type->rank < 0 ? "" : "]", stdout);
}

void print_nodes(const tslt_graph *graph) {
    const tslt_node *node, *previous = NULL;
    for (size_t i = 0; (node = tslt_graph_node_at(graph, i)); i++, previous = node) {
        if (!previous || previous->scope.data != node->scope.data) {
            fputs(node->scope.size ? "\nNodes of " : "\nNodes", stdout);
            print_text(stdout, node->scope);
            putchar('\n');
        }
        fputs("  ", stdout);
        print_text(stdout, node->name);
        fputs(node->name.size ? ": " : "", stdout);
        print_text(stdout, node->op);
        putchar('(');
        for (size_t input = 0; input < node->input_count; input++) {
            fputs(input ? ", " : "", stdout);
            print_text(stdout, node->inputs[input]);
        }
        fputs(") -> ", stdout);
        for (size_t output = 0; output < node->output_count; output++) {
            fputs(output ? ", " : "", stdout);
            print_output(node->outputs[output], tslt_graph_output_type(graph, i, output));
        }
        putchar('\n');
    }
}
