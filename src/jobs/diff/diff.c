/* The job, and its list of differences. */
#include "jobs/diff/diff.h"

#include "base/float_mode.h"
#include "base/text.h"
#include "file/table/compare.h"

static void keep(tslt_diff *diff, tslt_string *text) {
    if (!text->data)
        return;
    *text = tslt_arena_string(diff->arena, *text);
    diff->failed |= !text->data;
}

static tslt_string present(tslt_string text) {
    return text.data ? text : TSLT_LITERAL("");
}

void tslt_diff_add(tslt_diff *diff, tslt_difference difference) {
    if (diff->ignored & TSLT_BIT(difference.kind))
        return;
    keep(diff, &difference.name);
    keep(diff, &difference.part);
    keep(diff, &difference.before);
    keep(diff, &difference.after);
    difference.name = present(difference.name);
    difference.part = present(difference.part);
    if (difference.index) {
        difference.index = tslt_arena_copy(diff->arena, difference.index,
                                           difference.rank * sizeof *difference.index);
        diff->failed |= !difference.index;
    }
    diff->failed |= !TSLT_PUSH(diff->arena, diff->list, difference);
}

void tslt_diff_add_unequal(tslt_diff *diff, tslt_difference difference) {
    if (!tslt_string_equal(difference.before, difference.after))
        tslt_diff_add(diff, difference);
}

static tslt_string key_of_pair(void *user, size_t side, size_t index) {
    return present(((const tslt_pair_list *)user)[side].items[index].key);
}

/* One of `before` and `after` may be NULL. */
static void add_pair(tslt_diff *diff, tslt_difference model, tslt_string key,
                     const tslt_pair *before, const tslt_pair *after) {
    tslt_buffer part = {0};
    if (model.name.data) {
        tslt_buffer_printf(&part, "%s ", model.part.data);
        tslt_buffer_append(&part, key.data, key.size);
        model.part = tslt_buffer_string(&part);
    } else {
        model.name = key;
    }
    model.before = before ? present(before->value) : (tslt_string){0};
    model.after = after ? present(after->value) : (tslt_string){0};
    diff->failed |= part.failed;
    tslt_diff_add(diff, model);
    tslt_buffer_free(&part);
}

static bool are_same(const tslt_pair_list lists[2]) {
    bool same = lists[0].count == lists[1].count;
    for (size_t i = 0; same && i < lists[0].count; i++)
        same = tslt_string_equal(lists[0].items[i].key, lists[1].items[i].key) &&
               tslt_string_equal(lists[0].items[i].value, lists[1].items[i].value);
    return same;
}

tslt_status tslt_diff_pairs(tslt_diff *diff, tslt_arena *arena, const tslt_pair_list lists[2],
                            tslt_difference model, tslt_error *error) {
    if (are_same(lists))
        return TSLT_OK;
    tslt_pairing pairing;
    TSLT_TRY(tslt_pairing_init(&pairing, arena, lists[0].count, lists[1].count, error));
    TSLT_TRY(tslt_pairing_match(&pairing, arena, key_of_pair, (void *)lists, error));
    for (size_t i = 0; i < lists[0].count; i++) {
        size_t partner = pairing.partners[0][i];
        const tslt_pair *after = partner == TSLT_ABSENT ? NULL : &lists[1].items[partner];
        if (partner == TSLT_ABSENT || !tslt_string_equal(lists[0].items[i].value, after->value))
            add_pair(diff, model, lists[0].items[i].key, &lists[0].items[i], after);
    }
    for (size_t i = 0; i < lists[1].count; i++)
        if (pairing.partners[1][i] == TSLT_ABSENT)
            add_pair(diff, model, lists[1].items[i].key, NULL, &lists[1].items[i]);
    return TSLT_OK;
}

static void close_graph(void *graph) {
    tslt_graph_close(graph);
}

static tslt_status compare(tslt_diff *diff, tslt_arena *scratch, const tslt_file *const given[2],
                           const tslt_options *options, tslt_error *error) {
    TSLT_NEED(diff && scratch, error);
    diff->ignored = options->ignored;
    const tslt_file *files[2];
    for (size_t side = 0; side < 2; side++)
        TSLT_TRY(tslt_table_find_unread(scratch, given[side], &files[side], error));
    const tslt_graph *graphs[2] = {0};
    for (size_t side = 0; files[0]->format->graph && files[1]->format->graph && side < 2; side++) {
        tslt_graph *graph;
        TSLT_TRY(tslt_graph_open(files[side], &graph, error));
        TSLT_NEED(tslt_arena_own(scratch, close_graph, graph), error);
        graphs[side] = graph;
    }
    TSLT_TRY(tslt_diff_tensors(diff, scratch, files, graphs, options, error));
    if (files[0]->format->holds.metadata && files[1]->format->holds.metadata)
        TSLT_TRY(tslt_diff_metadata(diff, scratch, files, error));
    TSLT_TRY(tslt_diff_facts(diff, scratch, files, error));
    if (graphs[0] || graphs[1])
        TSLT_TRY(tslt_diff_graphs(diff, scratch, files, graphs, error));
    TSLT_NEED(!diff->failed, error);
    return TSLT_OK;
}

tslt_status tslt_file_diff(const tslt_file *first, const tslt_file *second,
                           const tslt_options *options, tslt_diff **out, tslt_error *error) {
    TSLT_DEFAULT_FLOAT_MODE;
    *out = NULL;
    TSLT_TRY(tslt_file_check_sizes(first, error));
    TSLT_TRY(tslt_file_check_sizes(second, error));
    tslt_arena *arena = tslt_arena_new(), *scratch = tslt_arena_new();
    tslt_diff *diff = arena ? TSLT_NEW(arena, tslt_diff) : NULL;
    if (diff)
        diff->arena = arena;
    tslt_status status = compare(diff, scratch, (const tslt_file *[]){first, second},
                                 tslt_options_or_defaults(options), error);
    tslt_arena_release(scratch);
    if (status != TSLT_OK)
        tslt_arena_release(arena);
    *out = status == TSLT_OK ? diff : NULL;
    return status;
}

size_t tslt_diff_count(const tslt_diff *diff) {
    return diff->list.count;
}

const tslt_difference *tslt_diff_at(const tslt_diff *diff, size_t index) {
    return index < diff->list.count ? &diff->list.items[index] : NULL;
}

void tslt_diff_free(tslt_diff *diff) {
    if (diff)
        tslt_arena_release(diff->arena);
}

const char *tslt_difference_kind_name(tslt_difference_kind kind) {
    return (unsigned)kind < TSLT_COUNT(tslt_difference_kind_names)
               ? tslt_difference_kind_names[kind]
               : "unknown";
}
