#include "ls.h"
#include "statistics.h"

#include <inttypes.h>

static void print_member(const char *key, tslt_string text) {
    fputs_unlocked(key, stdout);
    if (text.data)
        print_json_string(text);
    else
        fputs_unlocked("null", stdout);
}

static tslt_string or_empty(tslt_string text) {
    return text.data ? text : tslt_string_of("");
}

static void print_use(const tslt_use *use) {
    if (!use->node) {
        fputs(", \"used_by\": null", stdout);
        return;
    }
    print_member(", \"used_by\": {\"node\": ", or_empty(use->node->name));
    print_member(", \"op\": ", or_empty(use->node->op));
    printf(", \"input\": %zu, \"uses\": %zu}", use->input, use->count);
}

static void print_tensor(const listing *list, size_t index) {
    const tslt_tensor *tensor = tslt_file_tensor_at(list->file, index);
    const tslt_string *names = tslt_tensor_dim_names(tensor);
    print_member("{\"name\": ", or_empty(tslt_tensor_name(tensor)));
    print_member(", \"path\": ", or_empty(tslt_tensor_path(tensor)));
    print_member(", \"dtype\": ", tslt_string_of(tslt_dtype_name(tslt_tensor_dtype(tensor))));
    print_member(", \"encoding\": ", tslt_string_of(tslt_tensor_encoding(tensor)));
    fputs(", \"shape\": ", stdout);
    print_json_shape(tslt_tensor_shape(tensor), tslt_tensor_rank(tensor));
    fputs(names ? ", \"dim_names\": [" : ", \"dim_names\": null", stdout);
    for (size_t axis = 0; names && axis < tslt_tensor_rank(tensor); axis++)
        print_member(axis ? ", " : "", or_empty(names[axis]));
    print_member(names ? "], \"layout\": " : ", \"layout\": ",
                 tslt_string_of(tslt_layout_name(tslt_tensor_layout(tensor))));
    if (tslt_tensor_nnz(tensor) < 0)
        fputs(", \"nnz\": null", stdout);
    else
        printf(", \"nnz\": %" PRId64, tslt_tensor_nnz(tensor));
    print_member(", \"role\": ", tslt_string_of(tslt_role_name(tslt_tensor_role(tensor))));
    if (list->graph)
        print_use(&list->graph->uses[index]);
    if (list->statistics) {
        fputs(", \"statistics\": ", stdout);
        print_json_statistics(listed_statistics(list, index));
    }
    if (tslt_tensor_fault(tensor))
        print_member(", \"fault\": ", tslt_string_of(tslt_tensor_fault(tensor)));
    putchar('}');
}

static void print_pairs(const char *key, const tslt_file *file,
                        const tslt_pair *(*get)(const tslt_file *, size_t *)) {
    size_t count;
    const tslt_pair *pairs = get(file, &count);
    printf(",\n \"%s\": ", key);
    print_json_pairs(pairs, count);
}

/* Of the values that are not text, if there are any. */
static void print_metadata_types(const tslt_file *file) {
    size_t count, printed = 0;
    const tslt_pair *pairs = tslt_file_metadata(file, &count);
    for (size_t i = 0; i < count; i++) {
        const tslt_tensor *value = tslt_file_metadata_value(file, i);
        if (!value)
            continue;
        print_member(printed++ ? ", " : ",\n \"metadata_types\": {", or_empty(pairs[i].key));
        const char *type = tslt_dtype_name(tslt_tensor_dtype(value));
        if (tslt_tensor_rank(value))
            printf(": \"%s[%" PRIu64 "]\"", type, tslt_tensor_count(value));
        else
            printf(": \"%s\"", tslt_tensor_dtype(value) == TSLT_STRING ? "json" : type);
    }
    fputs(printed ? "}" : "", stdout);
}

static void print_ops(const tslt_graph *graph) {
    fputs(",\n \"ops\": {", stdout);
    for (size_t i = 0; i < graph->op_count; i++) {
        print_member(i ? ", " : "", or_empty(graph->ops[i].op));
        printf(": %zu", graph->ops[i].count);
    }
    putchar('}');
}

void print_listing_json(const listing *list) {
    const tslt_file *file = list->file;
    print_member("{\"format\": ", tslt_string_of(tslt_file_format(file)));
    print_pairs("metadata", file, tslt_file_metadata);
    print_metadata_types(file);
    print_pairs("properties", file, tslt_file_properties);
    if (list->graph) {
        print_pairs("inputs", file, tslt_file_inputs);
        print_pairs("outputs", file, tslt_file_outputs);
        print_ops(list->graph);
    }
    size_t import_count;
    const tslt_string *imports = tslt_file_imports(file, &import_count);
    fputs(",\n \"imports\": [", stdout);
    for (size_t i = 0; i < import_count; i++)
        print_member(i ? ", " : "", imports[i]);
    fputs("],\n \"data_files\": [", stdout);
    const tslt_data_file *data;
    for (size_t i = 0; (data = tslt_file_data_file_at(file, i)); i++) {
        print_member(i ? ", {\"location\": " : "{\"location\": ", data->location);
        printf(", \"size\": %" PRIu64, data->size);
        print_member(", \"fault\": ", tslt_string_of(data->fault));
        putchar('}');
    }
    fputs("],\n \"tensors\": [", stdout);
    for (size_t i = 0; i < tslt_file_tensor_count(file); i++) {
        fputs(i ? ",\n  " : "\n  ", stdout);
        print_tensor(list, i);
    }
    puts("]}");
}
