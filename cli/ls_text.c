#include "ls.h"
#include "statistics.h"

#include <inttypes.h>
#include <stdio.h>

/* A table of fewer tensors is its own summary. */
#define FEWEST_SUMMED 10
#define MOST_GROUPS 8

static void print_pairs(const char *heading, const tslt_file *file,
                        const tslt_pair *(*get)(const tslt_file *, size_t *)) {
    size_t count;
    const tslt_pair *pairs = get(file, &count);
    if (!count)
        return;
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

static void add_data_use(FILE *cell, tslt_data_use use) {
    if (use.unused_bytes) {
        print_size(cell, use.unused_bytes);
        fputs(use.unaligned ? " unused; " : " unused", cell);
    }
    if (use.unaligned)
        fprintf(cell, "%zu tensor%s unaligned", use.unaligned, use.unaligned == 1 ? "" : "s");
}

static void print_data_files(const tslt_listing *list) {
    const tslt_file *file = list->file;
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
        add_data_use(rows.cell, list->data_uses[i]);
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

static void add_tensor(table *rows, const tslt_listing *list, const tslt_row *row) {
    const tslt_tensor *tensor = row->tensor;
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
    if (list->has_statistics)
        add_statistics(rows, row->statistics);
    table_add(rows, list->graph || role != TSLT_ROLE_WEIGHT ? tslt_role_name(role) : "");
    if (list->graph)
        add_use(rows->cell, &list->graph->uses[row->index]);
    table_next(rows);
    if (!list->has_hashes)
        return;
    table_add(rows, row->sha256 ? row->sha256 : "");
    if (row->equal_to)
        print_text(rows->cell, tslt_tensor_name(row->equal_to));
    table_next(rows);
}

static void print_tensors(const tslt_listing *list) {
    static const char *const headings[] = {"Name", "Type", "Shape", "Layout", "Size"};
    if (!list->row_count)
        return;
    char alignments[32];
    snprintf(alignments, sizeof alignments, "llllr%sll%s",
             list->has_statistics ? STATISTICS_ALIGNMENTS : "", list->has_hashes ? "ll" : "");
    table rows;
    table_start(&rows, alignments);
    for (size_t i = 0; i < sizeof headings / sizeof *headings; i++)
        table_add(&rows, headings[i]);
    if (list->has_statistics)
        add_statistics_headings(&rows);
    table_add(&rows, "Role");
    table_add(&rows, "Used by");
    if (list->has_hashes) {
        table_add(&rows, "SHA-256");
        table_add(&rows, "Equal to");
    }
    for (size_t i = 0; i < list->row_count; i++)
        add_tensor(&rows, list, tslt_listing_row_at(list, i));
    putchar('\n');
    table_print(&rows, 0, true);
}

static void print_counted(const char *before, uint64_t count, const char *noun) {
    printf("%s%s", before, count == UINT64_MAX ? "over " : "");
    print_count(stdout, count);
    printf(" %s%s", noun, count == 1 ? "" : "s");
}

static void print_totals(const char *heading, const tslt_total *totals, size_t count,
                         uint64_t all_bytes) {
    const char *const headings[] = {heading, "Tensors", "Parameters", "Size", "Share"};
    if (!count)
        return;
    table rows;
    table_start(&rows, "lrrrr");
    for (size_t i = 0; i < sizeof headings / sizeof *headings; i++)
        table_add(&rows, headings[i]);
    for (size_t i = 0; i < count; i++) {
        print_text(rows.cell, cut_short(totals[i].name));
        table_next(&rows);
        print_count(rows.cell, totals[i].tensors);
        table_next(&rows);
        print_count(rows.cell, totals[i].parameters);
        table_next(&rows);
        print_size(rows.cell, totals[i].bytes);
        table_next(&rows);
        if (all_bytes)
            fprintf(rows.cell, "%.1f%%", 100 * (double)totals[i].bytes / (double)all_bytes);
        table_next(&rows);
    }
    putchar('\n');
    table_print(&rows, 0, true);
}

static void print_summary(const tslt_listing *list) {
    tslt_total total = list->total;
    fputs(tslt_file_format(list->file), stdout);
    print_counted(": ", total.tensors, "tensor");
    print_counted(", ", total.parameters, "parameter");
    fputs(", ", stdout);
    print_size(stdout, total.bytes);
    if (list->graph)
        print_counted(", ", list->graph->node_count, "node");
    putchar('\n');
    if (total.tensors < FEWEST_SUMMED && !list->is_summary)
        return;
    print_totals("Type", list->types, list->type_count, total.bytes);
    print_totals("Group", list->groups,
                 list->group_count < MOST_GROUPS ? list->group_count : MOST_GROUPS, total.bytes);
}

void print_listing(const tslt_listing *list) {
    const tslt_file *file = list->file;
    print_summary(list);
    if (list->is_summary)
        return;
    print_pairs("Properties", file, tslt_file_properties);
    print_pairs("Metadata", file, tslt_file_metadata);
    print_pairs("Inputs", file, tslt_file_inputs);
    print_pairs("Outputs", file, tslt_file_outputs);
    print_ops(list->graph);
    print_imports(file);
    print_data_files(list);
    print_tensors(list);
    if (list->has_nodes && list->graph)
        print_nodes(list->graph);
}
