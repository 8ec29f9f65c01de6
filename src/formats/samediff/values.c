/* Finding a graph's values by id and by name, as ND4J's loader does. */
#include "base/text.h"
#include "formats/samediff/parts.h"

static tslt_string key_of(const int32_t id[2]) {
    return (tslt_string){(const char *)id, 2 * sizeof *id};
}

static bool note_first(tslt_map *map, tslt_arena *arena, tslt_string key, size_t index) {
    size_t *first = tslt_map_at(map, arena, key);
    if (first && *first == TSLT_ABSENT)
        *first = index;
    return first;
}

static bool add(tslt_samediff_values *values, tslt_arena *arena, tslt_samediff_value value) {
    value.name = tslt_arena_string(arena, value.name);
    const tslt_samediff_value *copy = tslt_arena_copy(arena, &value, sizeof value);
    return copy && copy->name.data &&
           note_first(&values->ids, arena, key_of(copy->id), values->list.count) &&
           note_first(&values->names, arena, copy->name, values->list.count) &&
           TSLT_PUSH(arena, values->list, copy);
}

static tslt_samediff_value value_at(const tslt_samediff_int_pair *id, tslt_string name) {
    return (tslt_samediff_value){
        {tslt_samediff_int_pair_first(id), tslt_samediff_int_pair_second(id)}, name};
}

tslt_status tslt_samediff_values_of(const tslt_file *file, tslt_arena *arena,
                                    tslt_samediff_values *out, tslt_error *error) {
    const tslt_samediff_graph *graph = tslt_samediff_file_graph(file);
    size_t count = tslt_samediff_graph_variables_count(graph);
    *out = (tslt_samediff_values){0};
    bool ok =
        tslt_map_reserve(&out->ids, arena, count) && tslt_map_reserve(&out->names, arena, count);
    tslt_resident resident;
    tslt_resident_start_scattered(&resident, file->source);
    for (size_t i = 0; ok && i < count; i++) {
        const tslt_samediff_variable *variable = tslt_samediff_graph_variables(graph, i);
        tslt_resident_touch_place(&resident, variable);
        ok = add(
            out, arena,
            value_at(tslt_samediff_variable_id(variable), tslt_samediff_variable_name(variable)));
    }
    for (size_t i = 0; ok && i < tslt_samediff_graph_nodes_count(graph); i++) {
        const tslt_samediff_node *node = tslt_samediff_graph_nodes(graph, i);
        tslt_resident_touch_place(&resident, node);
        for (size_t k = 0; ok && k < tslt_samediff_node_output_names_count(node); k++) {
            tslt_samediff_value value = {{tslt_samediff_node_id(node), (int32_t)k},
                                         tslt_samediff_node_output_names(node, k)};
            ok = tslt_map_get(&out->ids, key_of(value.id)) != TSLT_ABSENT || add(out, arena, value);
        }
    }
    tslt_resident_close(&resident);
    TSLT_NEED(ok, error);
    return TSLT_OK;
}

size_t tslt_samediff_value_with_id(const tslt_samediff_values *values, int32_t first,
                                   int32_t second) {
    return tslt_map_get(&values->ids, key_of((int32_t[]){first, second}));
}

size_t tslt_samediff_value_find(const tslt_samediff_values *values,
                                const tslt_samediff_int_pair *id) {
    return tslt_samediff_value_with_id(values, tslt_samediff_int_pair_first(id),
                                       tslt_samediff_int_pair_second(id));
}

bool tslt_samediff_produces(const tslt_samediff_node *node, tslt_string name) {
    for (size_t i = 0; i < tslt_samediff_node_output_names_count(node); i++)
        if (tslt_string_equal(name, tslt_samediff_node_output_names(node, i)))
            return true;
    return false;
}
