/* SameDiff has TensorFlow 1's control flow. A switch hands a value to one side of a condition, and
 * a merge takes whichever side ran. A loop runs enter, merge, switch, its body, next_iteration and
 * merge again, and leaves by the false side of the switch and exit. */
#include "base/text.h"
#include "translate/samediff/source.h"

/* The condition that TensorFlow copies into each branch is a few copies deep at most. */
#define MAX_COPIES 16

typedef struct loop {
    tslt_sd_node node;
    int64_t frame;
    TSLT_LIST(tslt_sd_variable *) states, nexts;
} loop;

typedef struct finder {
    tslt_sd_graph *graph;
    tslt_arena *arena;
    tslt_map frames;
    TSLT_LIST(loop *) loops;
} finder;

static bool comes_from(const tslt_sd_variable *variable, tslt_sd_role role) {
    return variable->producer && variable->producer->role == role;
}

static tslt_sd_variable *original_of(tslt_sd_variable *variable) {
    for (int i = 0; i < MAX_COPIES && variable->producer; i++) {
        const tslt_sd_node *node = variable->producer;
        bool copies = node->role == TSLT_SD_PASS || tslt_string_is(node->op, "identity");
        if (!copies || node->inputs.count != 1)
            break;
        variable = node->inputs.at[0];
    }
    return variable;
}

/* ---- Loops ---- */

static bool join_frame(finder *f, tslt_sd_node *enter) {
    int64_t frame = tslt_samediff_node_extra_integer(enter->stored, 0);
    size_t index = tslt_map_get(&f->frames, (tslt_string){(const char *)&frame, sizeof frame});
    if (index >= f->loops.count) {
        loop *l = TSLT_NEW(f->arena, loop);
        if (!l || !TSLT_PUSH(f->arena, f->loops, l))
            return false;
        *l = (loop){{.name = enter->name, .op = TSLT_LITERAL("loop"), .role = TSLT_SD_LOOP}, frame};
        size_t *slot =
            tslt_map_at(&f->frames, f->arena, (tslt_string){(const char *)&l->frame, sizeof frame});
        if (!slot)
            return false;
        index = *slot = f->loops.count - 1;
    }
    enter->loop = &f->loops.items[index]->node;
    return true;
}

static bool find_state(finder *f, tslt_sd_node *merge) {
    size_t first = comes_from(merge->inputs.at[0], TSLT_SD_NEXT);
    tslt_sd_variable *start = merge->inputs.at[first];
    tslt_sd_variable *next = merge->inputs.at[!first];
    if (next->producer == merge) {
        merge->role = TSLT_SD_IDLE;
        merge->inputs.count = 0;
    }
    if (!comes_from(start, TSLT_SD_ENTER) || !comes_from(next, TSLT_SD_NEXT))
        return true;
    loop *l = (loop *)start->producer->loop;
    merge->role = TSLT_SD_STATE;
    merge->loop = &l->node;
    merge->place = l->states.count;
    merge->inputs.at[0] = start;
    merge->inputs.count = 1;
    return TSLT_PUSH(f->arena, l->states, merge->outputs.at[0]) &&
           TSLT_PUSH(f->arena, l->nexts, next);
}

static bool connect_loop(finder *f, loop *l, const tslt_sd_node *gate) {
    size_t count = l->states.count;
    tslt_sd_variable **at = TSLT_NEW_ARRAY(f->arena, tslt_sd_variable *, 3 * count + 1);
    if (!at)
        return false;
    memcpy(at, l->states.items, count * sizeof *at);
    memcpy(at + count, l->nexts.items, count * sizeof *at);
    at[2 * count] = gate->inputs.at[1];
    l->node.condition = gate->condition;
    l->node.inputs = (tslt_sd_variables){at, 2 * count + 1};
    l->node.outputs = (tslt_sd_variables){at + 2 * count + 1, count};
    return TSLT_PUSH(f->arena, f->graph->nodes, &l->node);
}

/* The loop takes over the exit's result. */
static bool find_exit(finder *f, tslt_sd_node *exit) {
    const tslt_sd_variable *side = exit->inputs.at[0];
    const tslt_sd_node *gate = side->producer;
    exit->role = TSLT_SD_PASS;
    exit->fault = "it does not leave a loop by the false side of the loop's condition";
    if (!comes_from(side, TSLT_SD_SWITCH) || side != gate->outputs.at[0] ||
        !comes_from(gate->inputs.at[0], TSLT_SD_STATE))
        return true;
    const tslt_sd_node *state = gate->inputs.at[0]->producer;
    tslt_sd_node *whole = state->loop;
    if (!whole->condition && !connect_loop(f, (loop *)whole, gate))
        return false;
    if (whole->condition != gate->condition)
        return true;
    exit->fault = NULL;
    tslt_sd_variable **last = &whole->outputs.at[state->place];
    if (*last) {
        exit->inputs.at[0] = *last;
        return true;
    }
    *last = exit->outputs.at[0];
    (*last)->producer = whole;
    exit->inputs.count = exit->outputs.count = 0;
    return true;
}

/* ---- Branches ---- */

static bool find_condition(finder *f, tslt_sd_node *gate) {
    (void)f;
    gate->condition = original_of(gate->inputs.at[1]);
    return true;
}

/* A branch that is made of constants passes no switch. For "S/Merge", TensorFlow always makes
 * "S/Switch" on the same condition, which becomes the merge's third input. */
static bool find_pivot(finder *f, tslt_sd_node *merge) {
    const char *slash = memrchr(merge->name.data, '/', merge->name.size);
    if (!slash || strncmp(slash, "/Merge", strlen("/Merge")) != 0)
        return true;
    tslt_string name = tslt_arena_printf(f->arena, "%.*s/Switch", (int)(slash - merge->name.data),
                                         merge->name.data);
    if (!name.data)
        return false;
    const tslt_sd_variable *pivot = tslt_sd_find(f->graph, name);
    if (pivot && comes_from(pivot, TSLT_SD_SWITCH))
        merge->inputs.at[merge->inputs.count++] = pivot->producer->condition;
    return true;
}

static bool is_on_side(const tslt_sd_variable *variable, const void *condition, bool side) {
    return tslt_guards_have(variable->guards,
                            (tslt_guard){condition, side ? TSLT_GUARD_TRUE : TSLT_GUARD_FALSE});
}

static void find_sides(tslt_sd_node *merge) {
    tslt_sd_variable **inputs = merge->inputs.at;
    for (size_t i = 0; i < inputs[0]->guards.count; i++) {
        tslt_guard guard = inputs[0]->guards.at[i];
        if (is_on_side(inputs[1], guard.subject, guard.kind == TSLT_GUARD_FALSE))
            merge->condition = (tslt_sd_variable *)guard.subject;
    }
    if (!merge->condition && merge->inputs.count == 3)
        merge->condition = inputs[2];
    if (!merge->condition)
        merge->fault =
            "a branch uses nothing from outside it, so ND4J itself ignores the condition";
    merge->true_input = !is_on_side(inputs[0], merge->condition, true) &&
                        !is_on_side(inputs[1], merge->condition, false);
}

/* ---- Order and guards ---- */

/* A node's `visits` counts its inputs that have been followed, plus one; DONE once it is placed. */
#define DONE UINT32_MAX

static bool order_nodes(finder *f) {
    size_t count = f->graph->nodes.count;
    tslt_sd_node **unordered = f->graph->nodes.items;
    tslt_sd_node **ordered = TSLT_NEW_ARRAY(f->arena, tslt_sd_node *, 2 * count);
    if (!ordered)
        return false;
    tslt_sd_node **path = ordered + count;
    for (size_t i = 0, placed = 0, depth = 0; i < count || depth;) {
        tslt_sd_node *last = depth ? path[depth - 1] : NULL;
        if (last && last->visits > last->inputs.count) {
            last->visits = DONE;
            ordered[placed++] = path[--depth];
            continue;
        }
        tslt_sd_node *next = last ? last->inputs.at[last->visits++ - 1]->producer : unordered[i++];
        if (next && !next->visits) {
            next->visits = 1;
            path[depth++] = next;
        } else if (next && last && next->visits != DONE) {
            last->fault = "it is part of a cycle that is no loop";
        }
    }
    f->graph->nodes.items = ordered;
    f->graph->nodes.capacity = count;
    return true;
}

static bool adjust_guards(finder *f, tslt_sd_node *node) {
    tslt_guard in_loop = {node->role == TSLT_SD_IDLE ? node : node->loop, TSLT_GUARD_LOOP};
    switch (node->role) {
    case TSLT_SD_ENTER:
        if (tslt_guards_have(node->guards, in_loop))
            node->fault = "it enters a loop from inside it";
        return tslt_guards_add(f->arena, &node->guards, in_loop);
    case TSLT_SD_IDLE:
        return tslt_guards_add(f->arena, &node->guards, in_loop);
    case TSLT_SD_MERGE:
        find_sides(node);
        return tslt_guards_drop(f->arena, &node->guards, node->condition);
    case TSLT_SD_LOOP:
        return tslt_guards_drop(f->arena, &node->guards, node) &&
               tslt_guards_drop(f->arena, &node->guards, node->condition);
    default:
        return true;
    }
}

/* A node with a fault gets no guards, so that it is reported and not passed over. */
static bool find_guards(finder *f, tslt_sd_node *node) {
    for (size_t i = 0; i < node->inputs.count && node->guards.count < TSLT_MAX_GUARDS; i++)
        if (!tslt_guards_join(f->arena, &node->guards, node->inputs.at[i]->guards))
            return false;
    if (node->guards.count >= TSLT_MAX_GUARDS)
        node->fault = "its branches and loops nest too deeply";
    if (!adjust_guards(f, node))
        return false;
    if (node->fault)
        node->guards.count = 0;
    for (size_t i = 0; i < node->outputs.count; i++) {
        tslt_sd_variable *output = node->outputs.at[i];
        tslt_guard side = {node->condition, i ? TSLT_GUARD_TRUE : TSLT_GUARD_FALSE};
        if (output)
            output->guards = node->guards;
        if (output && node->role == TSLT_SD_SWITCH && !node->fault &&
            !tslt_guards_add(f->arena, &output->guards, side))
            return false;
    }
    return true;
}

tslt_status tslt_sd_find_regions(tslt_sd_graph *graph, tslt_error *error) {
    static const struct {
        tslt_sd_role role;
        bool (*visit)(finder *f, tslt_sd_node *node);
    } passes[] = {
        {TSLT_SD_SWITCH, find_condition}, {TSLT_SD_ENTER, join_frame}, {TSLT_SD_MERGE, find_state},
        {TSLT_SD_EXIT, find_exit},        {TSLT_SD_MERGE, find_pivot},
    };
    finder f = {graph, graph->arena};
    for (size_t pass = 0; pass < TSLT_COUNT(passes); pass++)
        for (size_t i = 0; i < graph->nodes.count; i++)
            if (graph->nodes.items[i]->role == passes[pass].role)
                TSLT_NEED(passes[pass].visit(&f, graph->nodes.items[i]), error);
    TSLT_NEED(order_nodes(&f), error);
    for (size_t i = 0; i < graph->nodes.count; i++)
        TSLT_NEED(find_guards(&f, graph->nodes.items[i]), error);
    return TSLT_OK;
}
