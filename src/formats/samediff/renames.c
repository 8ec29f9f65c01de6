#include "formats/samediff/renames.h"

#include "base/context.h"
#include "base/text.h"

#include <jansson.h>
#include <stdlib.h>

tslt_string tslt_samediff_new_name(const tslt_samediff_renames *renames, tslt_string name) {
    size_t index = tslt_map_get(&renames->values.names, name);
    return index == TSLT_ABSENT ? (tslt_string){0} : renames->names[index];
}

static void add(tslt_samediff_renames *renames, tslt_pair rename, tslt_problems *problems) {
    size_t index = tslt_map_get(&renames->values.names, rename.key);
    if (index == TSLT_ABSENT)
        tslt_problems_add(problems, "%s is not a variable of the graph",
                          tslt_quote(rename.key).text);
    else if (!rename.value.size || !tslt_utf8_valid(rename.value))
        tslt_problems_add(problems, "%s is empty or not UTF-8", tslt_quote(rename.value).text);
    else if (renames->names[index].data)
        tslt_problems_add(problems, "%s is renamed twice", tslt_quote(rename.key).text);
    else
        renames->names[index] = rename.value;
}

static void report_taken(tslt_problems *problems, tslt_string name) {
    tslt_problems_add(problems, "the name %s is taken", tslt_quote(name).text);
}

/* A name may go to another variable if its own is renamed too. A node is renamed with the variable
 * of its name, and any other must not get one: ND4J would take that for its output. */
static bool find_clashes(const tslt_file *file, const tslt_samediff_renames *renames,
                         tslt_arena *arena, tslt_problems *problems) {
    tslt_map given = {0};
    for (size_t i = 0; i < renames->values.list.count; i++) {
        tslt_string name = renames->names[i];
        if (!name.data)
            continue;
        size_t holder = tslt_map_get(&renames->values.names, name);
        size_t *owner = tslt_map_at(&given, arena, name);
        if (!owner)
            return false;
        if (*owner != TSLT_ABSENT || (holder != TSLT_ABSENT && !renames->names[holder].data))
            report_taken(problems, name);
        *owner = i;
    }
    const tslt_samediff_graph *graph = tslt_samediff_file_graph(file);
    for (size_t i = 0; i < tslt_samediff_graph_nodes_count(graph); i++) {
        const tslt_samediff_node *node = tslt_samediff_graph_nodes(graph, i);
        tslt_string name = tslt_samediff_node_name(node);
        size_t owner = tslt_map_get(&given, name);
        if (owner != TSLT_ABSENT && tslt_map_get(&renames->values.names, name) == TSLT_ABSENT &&
            !tslt_samediff_produces(node, renames->values.list.items[owner]->name))
            report_taken(problems, name);
    }
    return true;
}

tslt_status tslt_samediff_renames_of(const tslt_file *file, const tslt_changes *changes,
                                     tslt_arena *arena, tslt_samediff_renames *out,
                                     tslt_error *error) {
    *out = (tslt_samediff_renames){0};
    bool any = changes->rename_count;
    for (size_t i = 0; i < file->tensors.count; i++)
        any |= changes->tensors[i].name.data != NULL;
    if (!any)
        return TSLT_OK;
    TSLT_TRY(tslt_samediff_values_of(file, arena, &out->values, error));
    out->names = TSLT_NEW_ARRAY(arena, tslt_string, out->values.list.count);
    TSLT_NEED(out->names, error);
    tslt_problems problems = {0};
    for (size_t i = 0; i < changes->rename_count; i++)
        add(out, changes->renames[i], &problems);
    for (size_t i = 0; i < file->tensors.count; i++)
        if (changes->tensors[i].name.data)
            add(out, (tslt_pair){file->tensors.items[i]->name, changes->tensors[i].name},
                &problems);
    bool ok = find_clashes(file, out, arena, &problems);
    TSLT_TRY(tslt_problems_finish(&problems, "cannot rename", error));
    TSLT_NEED(ok, error);
    return TSLT_OK;
}

/* These two give false if memory runs out. */
static bool rename_items(const tslt_samediff_renames *renames, json_t *list, bool *changed) {
    for (size_t i = 0; i < json_array_size(list); i++) {
        json_t *item = json_array_get(list, i);
        tslt_string name = tslt_samediff_new_name(
            renames, (tslt_string){json_string_value(item), json_string_length(item)});
        if (!name.data || !json_is_string(item))
            continue;
        *changed = true;
        if (json_string_setn(item, name.data, name.size))
            return false;
    }
    return true;
}

static bool rename_keys(const tslt_samediff_renames *renames, json_t *config, const char *member,
                        bool *changed) {
    json_t *renamed = json_object(), *value;
    const char *key;
    bool ok = renamed;
    json_object_foreach(json_object_get(config, member), key, value) {
        tslt_string name = tslt_samediff_new_name(renames, tslt_string_of(key));
        *changed |= name.data != NULL;
        name = name.data ? name : tslt_string_of(key);
        ok = ok && json_object_setn(renamed, name.data, name.size, value) == 0;
    }
    return json_object_set_new(config, member, renamed) == 0 && ok;
}

tslt_status tslt_samediff_rename_config(const tslt_samediff_renames *renames, tslt_string text,
                                        tslt_arena *arena, tslt_string *out, tslt_error *error) {
    json_error_t fault;
    json_t *config = json_loadb(text.data, text.size, JSON_ALLOW_NUL, &fault), *value;
    if (!config)
        return tslt_fail_refused(error, "cannot rename: the trainingConfig does not parse: %s",
                                 tslt_quote(tslt_string_of(fault.text)).text);
    const char *key;
    bool ok = true, changed = false;
    json_object_foreach(config, key, value) {
        tslt_string member = tslt_string_of(key);
        if (tslt_string_ends(member, "Mapping") || tslt_string_is(member, "lossVariables"))
            ok = ok && rename_items(renames, value, &changed);
        else if (strstr(key, "Evaluation") && json_is_object(value))
            ok = ok && rename_keys(renames, config, key, &changed);
    }
    char *renamed = ok && changed ? json_dumps(config, JSON_INDENT(2)) : NULL;
    json_decref(config);
    TSLT_NEED(ok && (!changed || (renamed && tslt_arena_own(arena, free, renamed))), error);
    *out = tslt_string_of(renamed);
    return TSLT_OK;
}
