#include "ls.h"
#include "statistics.h"

#include <inttypes.h>

static void print_pairs(const char *heading, const tslt_file *file,
                        const tslt_pair *(*get)(const tslt_file *, size_t *)) {
    size_t count;
    const tslt_pair *pairs = get(file, &count);
    if (!count)
        return;
    if (heading)
        printf("\n%s\n", heading);
    table rows;
    table_start(&rows, "ll");
    for (size_t i = 0; i < count; i++) {
        tslt_string value = pairs[i].value;
        tslt_string shown = cut_short(value);
        print_text(rows.cell, pairs[i].key);
        table_next(&rows);
        print_text(rows.cell, shown);
        bool is_text = get != tslt_file_metadata || !tslt_file_metadata_value(file, i);
        table_add(&rows, shown.size == value.size ? ""
                         : is_text                ? "... (--json has it all)"
                                                  : "...");
    }
    table_print(&rows, 2, false);
}

static void print_imports(const tslt_file *file) {
    size_t count;
    const tslt_string *imports = tslt_file_imports(file, &count);
    for (size_t i = 0; i < count; i++) {
        fputs(i ? "  " : "\nImports\n  ", stdout);
        print_text(stdout, imports[i]);
        putchar('\n');
    }
}

static void print_data_files(const tslt_file *file) {
    if (!tslt_file_data_file_count(file))
        return;
    puts("\nData files");
    table rows;
    table_start(&rows, "lrl");
    const tslt_data_file *data;
    for (size_t i = 0; (data = tslt_file_data_file_at(file, i)); i++) {
        print_text(rows.cell, data->location);
        table_next(&rows);
        if (!data->fault)
            print_size(rows.cell, data->size);
        table_next(&rows);
        table_add(&rows, data->fault ? data->fault : "");
    }
    table_print(&rows, 2, false);
}

static void print_ops(const tslt_graph *graph) {
    if (!graph || !graph->op_count)
        return;
    enum {
        COLUMNS = 4
    };
    puts("\nOps");
    table rows;
    table_start(&rows, "rlrlrlrl");
    for (size_t i = 0; i < graph->op_count || i % COLUMNS; i++) {
        if (i < graph->op_count)
            fprintf(rows.cell, "%zu", graph->ops[i].count);
        table_next(&rows);
        if (i < graph->op_count)
            print_text(rows.cell, graph->ops[i].op);
        table_next(&rows);
    }
    table_print(&rows, 2, false);
}

static void add_use(FILE *cell, const tslt_use *use) {
    if (!use->node)
        return;
    print_text(cell, use->node->op);
    fputs(use->node->name.size ? " " : "", cell);
    print_text(cell, use->node->name);
    if (use->count > 1)
        fprintf(cell, " and %zu more", use->count - 1);
}

static void add_tensor(table *rows, const listing *list, size_t index) {
    const tslt_tensor *tensor = tslt_file_tensor_at(list->file, index);
    tslt_layout layout = tslt_tensor_layout(tensor);
    tslt_role role = tslt_tensor_role(tensor);
    print_text(rows->cell, tslt_tensor_name(tensor));
    table_next(rows);
    const char *encoding = tslt_tensor_encoding(tensor);
    table_add(rows, encoding ? encoding : tslt_dtype_name(tslt_tensor_dtype(tensor)));
    print_shape(rows->cell, tensor);
    table_next(rows);
    if (layout != TSLT_DENSE)
        fputs(tslt_layout_name(layout), rows->cell);
    if (tslt_tensor_nnz(tensor) >= 0)
        fprintf(rows->cell, ", %" PRId64 " stored", tslt_tensor_nnz(tensor));
    table_next(rows);
    if (tslt_tensor_fault(tensor))
        fputs(tslt_tensor_is_unsupported(tensor) ? "not read" : "broken", rows->cell);
    else if (tslt_tensor_dtype(tensor) != TSLT_STRING)
        print_size(rows->cell, tslt_tensor_stored_size(tensor));
    table_next(rows);
    if (list->statistics)
        add_statistics(rows, listed_statistics(list, index));
    table_add(rows, list->graph || role != TSLT_ROLE_WEIGHT ? tslt_role_name(role) : "");
    if (list->graph)
        add_use(rows->cell, &list->graph->uses[index]);
    table_next(rows);
}

static void print_tensors(const listing *list) {
    static const char *const headings[] = {"Name", "Type", "Shape", "Layout", "Size"};
    if (!tslt_file_tensor_count(list->file))
        return;
    table rows;
    table_start(&rows, list->statistics ? "llllr" STATISTICS_ALIGNMENTS "ll" : "llllrll");
    for (size_t i = 0; i < sizeof headings / sizeof *headings; i++)
        table_add(&rows, headings[i]);
    if (list->statistics)
        add_statistics_headings(&rows);
    table_add(&rows, "Role");
    table_add(&rows, "Used by");
    for (size_t i = 0; i < tslt_file_tensor_count(list->file); i++)
        add_tensor(&rows, list, i);
    putchar('\n');
    table_print(&rows, 0, true);
}

void print_listing_text(const listing *list) {
    const tslt_file *file = list->file;
    size_t count = tslt_file_tensor_count(file);
    uint64_t total = 0;
    for (size_t i = 0; i < count; i++)
        total += tslt_tensor_stored_size(tslt_file_tensor_at(file, i));
    printf("%s: %zu tensor%s, ", tslt_file_format(file), count, count == 1 ? "" : "s");
    print_size(stdout, total);
    if (list->graph)
        printf(", %zu node%s", list->graph->node_count, list->graph->node_count == 1 ? "" : "s");
    putchar('\n');
    print_pairs(NULL, file, tslt_file_properties);
    print_pairs("Metadata", file, tslt_file_metadata);
    print_pairs("Inputs", file, tslt_file_inputs);
    print_pairs("Outputs", file, tslt_file_outputs);
    print_ops(list->graph);
    print_imports(file);
    print_data_files(file);
    print_tensors(list);
}
