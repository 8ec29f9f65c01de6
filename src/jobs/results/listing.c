/* A listing as JSON, with a line for each member and each tensor. */
#include "tenslate/core/listing.h"

#include "base/float_mode.h"
#include "file/file.h"
#include "jobs/results/members.h"

#include <math.h>
#include <stdio.h>

#define MOST_GROUPS 20

/* The double is exact but for a large integer, whose text is. */
static void put_extreme(tslt_json_writer *json, const char *key, double value, const char *text) {
    if (isnan(value) || fabs(value) < 0x1p53 || strpbrk(text, ".e")) {
        tslt_put_real(json, key, value);
        return;
    }
    tslt_json_key(json, key);
    tslt_json_word(json, text);
}

static void put_statistics(tslt_json_writer *json, const tslt_statistics *statistics) {
    if (!statistics) {
        tslt_put_word(json, "statistics", NULL);
        return;
    }
    tslt_json_key(json, "statistics");
    tslt_json_begin_object(json);
    put_extreme(json, "minimum", statistics->minimum, statistics->minimum_text);
    put_extreme(json, "maximum", statistics->maximum, statistics->maximum_text);
    tslt_put_real(json, "mean", statistics->mean);
    tslt_put_real(json, "deviation", statistics->deviation);
    tslt_put_count(json, "zeros", statistics->zeros);
    tslt_put_count(json, "nans", statistics->nans);
    tslt_put_count(json, "infinities", statistics->infinities);
    tslt_json_end_object(json);
}

static void put_use(tslt_json_writer *json, const tslt_use *use) {
    if (!use->node) {
        tslt_put_word(json, "used_by", NULL);
        return;
    }
    tslt_json_key(json, "used_by");
    tslt_json_begin_object(json);
    tslt_put_text(json, "node", tslt_or_empty(use->node->name));
    tslt_put_text(json, "op", tslt_or_empty(use->node->op));
    tslt_put_count(json, "input", use->input);
    tslt_put_count(json, "uses", use->count);
    tslt_json_end_object(json);
}

static void write_row(tslt_json_writer *json, const tslt_listing *list, const tslt_row *row) {
    const tslt_tensor *tensor = row->tensor;
    tslt_json_break(json);
    tslt_json_begin_object(json);
    tslt_put_text(json, "name", tslt_or_empty(tensor->name));
    tslt_put_text(json, "path", tslt_or_empty(tslt_tensor_path(tensor)));
    tslt_put_word(json, "dtype", tslt_dtype_name(tensor->dtype));
    tslt_put_word(json, "encoding", tslt_tensor_encoding(tensor));
    tslt_put_integers(json, "shape", tensor->shape, tensor->rank);
    if (tensor->dim_names)
        tslt_put_texts(json, "dim_names", tensor->dim_names, tensor->rank);
    else
        tslt_put_word(json, "dim_names", NULL);
    tslt_put_word(json, "layout", tslt_layout_name(tensor->layout));
    tslt_put_known(json, "nnz", tslt_tensor_nnz(tensor));
    tslt_put_word(json, "role", tslt_role_name(tensor->role));
    tslt_put_count(json, "bytes", tslt_tensor_stored_size(tensor));
    if (list->graph)
        put_use(json, &list->graph->uses[row->index]);
    if (list->has_statistics)
        put_statistics(json, row->statistics);
    if (list->has_hashes) {
        tslt_put_word(json, "sha256", row->sha256);
        tslt_put_text(json, "equal_to", row->equal_to ? row->equal_to->name : (tslt_string){0});
    }
    if (tensor->fault)
        tslt_put_word(json, "fault", tslt_tensor_fault(tensor));
    tslt_json_end_object(json);
}

static void put_totals(tslt_json_writer *json, const char *key, const tslt_total *totals,
                       size_t count) {
    tslt_json_break(json);
    tslt_json_key(json, key);
    tslt_json_begin_array(json, false);
    for (size_t i = 0; i < count; i++) {
        tslt_json_begin_object(json);
        tslt_put_text(json, "name", totals[i].name);
        tslt_put_count(json, "tensors", totals[i].tensors);
        tslt_put_count(json, "parameters", totals[i].parameters);
        tslt_put_count(json, "bytes", totals[i].bytes);
        tslt_json_end_object(json);
    }
    tslt_json_end_array(json);
}

static void put_pairs(tslt_json_writer *json, const char *key, const tslt_pairs *pairs) {
    tslt_json_break(json);
    tslt_put_pairs(json, key, pairs->items, pairs->count);
}

/* Of the values that are not text, if there are any. */
static void put_metadata_types(tslt_json_writer *json, const tslt_file *file) {
    bool has_begun = false;
    for (size_t i = 0; i < file->metadata.count; i++) {
        const tslt_tensor *value = tslt_file_metadata_value(file, i);
        if (!value)
            continue;
        if (!has_begun) {
            tslt_json_break(json);
            tslt_json_key(json, "metadata_types");
            tslt_json_begin_object(json);
            has_begun = true;
        }
        const char *name = tslt_dtype_name(value->dtype);
        tslt_phrase type;
        if (value->rank)
            snprintf(type.text, sizeof type.text, "%s[%" PRIu64 "]", name, value->count);
        else
            snprintf(type.text, sizeof type.text, "%s",
                     value->dtype == TSLT_STRING ? "json" : name);
        tslt_json_shown_key(json, file->metadata.items[i].key);
        tslt_json_shown(json, tslt_string_of(type.text));
    }
    if (has_begun)
        tslt_json_end_object(json);
}

static void put_graph(tslt_json_writer *json, const tslt_listing *list) {
    put_pairs(json, "inputs", &list->file->inputs);
    put_pairs(json, "outputs", &list->file->outputs);
    tslt_json_break(json);
    tslt_json_key(json, "ops");
    tslt_json_begin_object(json);
    for (size_t i = 0; i < list->graph->op_count; i++) {
        tslt_json_shown_key(json, list->graph->ops[i].op);
        tslt_json_integer(json, (int64_t)list->graph->ops[i].count);
    }
    tslt_json_end_object(json);
}

static void write_output(tslt_json_writer *json, tslt_string name, const tslt_output_type *type) {
    tslt_json_begin_object(json);
    tslt_put_text(json, "name", tslt_or_empty(name));
    tslt_put_word(json, "dtype", type->name);
    tslt_json_key(json, "shape");
    if (type->rank < 0)
        tslt_json_word(json, "null");
    else
        tslt_json_begin_array(json, false);
    for (int i = 0; i < type->rank; i++) {
        const tslt_axis_length *length = &type->shape[i];
        if (length->expression.data)
            tslt_json_shown(json, length->expression);
        else if (length->number >= 0)
            tslt_json_integer(json, length->number);
        else
            tslt_json_word(json, "null");
    }
    if (type->rank >= 0)
        tslt_json_end_array(json);
    tslt_json_end_object(json);
}

static void put_nodes(tslt_json_writer *json, const tslt_graph *graph) {
    tslt_json_break(json);
    tslt_json_key(json, "nodes");
    tslt_json_begin_array(json, false);
    for (size_t i = 0; graph && i < graph->node_count && json->status == TSLT_OK; i++) {
        const tslt_node *node = tslt_graph_node_at(graph, i);
        tslt_json_break(json);
        tslt_json_begin_object(json);
        tslt_put_text(json, "name", tslt_or_empty(node->name));
        tslt_put_text(json, "op", tslt_or_empty(node->op));
        if (node->scope.size)
            tslt_put_text(json, "scope", node->scope);
        tslt_put_texts(json, "inputs", node->inputs, node->input_count);
        tslt_json_key(json, "outputs");
        tslt_json_begin_array(json, false);
        for (size_t output = 0; output < node->output_count; output++)
            write_output(json, node->outputs[output], tslt_graph_output_type(graph, i, output));
        tslt_json_end_array(json);
        tslt_json_end_object(json);
    }
    tslt_json_end_array(json);
}

static void put_data_files(tslt_json_writer *json, const tslt_listing *list) {
    tslt_json_break(json);
    tslt_json_key(json, "data_files");
    tslt_json_begin_array(json, false);
    const tslt_data_file *data;
    for (size_t i = 0; (data = tslt_file_data_file_at(list->file, i)); i++) {
        tslt_json_begin_object(json);
        tslt_put_text(json, "location", data->location);
        tslt_put_count(json, "size", data->size);
        tslt_put_word(json, "fault", data->fault);
        if (list->data_uses[i].unused_bytes)
            tslt_put_count(json, "unused_bytes", list->data_uses[i].unused_bytes);
        if (list->data_uses[i].unaligned)
            tslt_put_count(json, "unaligned", list->data_uses[i].unaligned);
        tslt_json_end_object(json);
    }
    tslt_json_end_array(json);
}

static void put_details(tslt_json_writer *json, const tslt_listing *list) {
    const tslt_file *file = list->file;
    put_pairs(json, "metadata", &file->metadata);
    put_metadata_types(json, file);
    put_pairs(json, "properties", &file->properties);
    if (list->graph)
        put_graph(json, list);
    if (list->has_nodes)
        put_nodes(json, list->graph);
    size_t import_count;
    const tslt_string *imports = tslt_file_imports(file, &import_count);
    tslt_json_break(json);
    tslt_put_texts(json, "imports", imports, import_count);
    put_data_files(json, list);
    tslt_json_break(json);
    tslt_json_key(json, "tensors");
    tslt_json_begin_array(json, false);
    for (size_t i = 0; i < list->row_count && json->status == TSLT_OK; i++)
        write_row(json, list, tslt_listing_row_at(list, i));
    tslt_json_end_array(json);
}

tslt_status tslt_listing_write_json(const tslt_listing *listing, int fd, tslt_error *error) {
    TSLT_DEFAULT_FLOAT_MODE;
    tslt_sink sink = tslt_sink_of_fd(fd, false, "the output");
    tslt_json_writer json = tslt_json_start_brief(&sink, error);
    tslt_json_begin_object(&json);
    tslt_put_word(&json, "format", tslt_file_format(listing->file));
    tslt_put_count(&json, "parameters", listing->total.parameters);
    tslt_put_count(&json, "bytes", listing->total.bytes);
    put_totals(&json, "types", listing->types, listing->type_count);
    put_totals(&json, "groups", listing->groups, tslt_min(listing->group_count, MOST_GROUPS));
    if (!listing->is_summary)
        put_details(&json, listing);
    tslt_json_end_object(&json);
    tslt_buffer_text(&json.text, "\n");
    tslt_status status = tslt_json_finish(&json);
    if (status == TSLT_OK)
        status = tslt_sink_flush(&sink, error);
    tslt_sink_free(&sink);
    return status;
}
