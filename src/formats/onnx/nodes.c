/* A model's nodes, in the form that every format shares. */
#include "base/limits.h"
#include "base/number.h"
#include "formats/onnx/hooks.h"
#include "formats/onnx/links.h"
#include "formats/onnx/output_types.h"
#include "formats/onnx/reader.h"

#define F(name) TSLT_ONNX_ATTRIBUTE_##name##_FIELD
#define VALUE_FIELDS (TSLT_ONNX_ATTRIBUTE_VALUES | TSLT_BIT(F(REF_ATTR_NAME)))
/* So that one huge name over many tensors costs little. */
#define LONGEST_HASHED 1024

typedef struct lister {
    tslt_graph_builder *graph;
    tslt_resolved_graph *resolved;
    tslt_onnx_output_types *types; /* NULL unless they are asked for */
    size_t *listed;                /* with links: for each resolved node, its index in `graph` */
    uint32_t scope, next_scope;
    tslt_string scopes[TSLT_MAX_DEPTH]; /* the path of each body around the place */
    uint64_t contexts[TSLT_MAX_DEPTH];
    size_t depth, next_tensor;
    tslt_buffer text;
} lister;

/* A function lists names, and a graph declarations. */
static void append_names(tslt_buffer *text, const void *body, uint32_t field) {
    bool is_graph = tslt_pb_type_of(body) == tslt_onnx_graph_descriptor();
    tslt_buffer_text(text, "(");
    for (size_t i = 0; i < tslt_pb_count(body, field); i++) {
        tslt_pb_value value = tslt_pb_get(body, field, i);
        tslt_buffer_text(text, i ? ", " : "");
        tslt_buffer_add(text, is_graph ? tslt_onnx_value_info_name((const void *)value.message)
                                       : value.string);
        if (is_graph && tslt_onnx_value_info_has_type((const void *)value.message)) {
            tslt_buffer_text(text, ": ");
            tslt_onnx_append_type(text, tslt_onnx_value_info_type((const void *)value.message));
        }
    }
    tslt_buffer_text(text, ")");
}

static void append_signature(tslt_buffer *text, const void *body, uint32_t inputs,
                             uint32_t outputs) {
    append_names(text, body, inputs);
    tslt_buffer_text(text, " => ");
    append_names(text, body, outputs);
}

static void append_op(tslt_buffer *text, tslt_string domain, tslt_string op, tslt_string overload) {
    if (!tslt_onnx_is_default_domain(domain)) {
        tslt_buffer_add(text, domain);
        tslt_buffer_text(text, ".");
    }
    tslt_buffer_add(text, op);
    tslt_buffer_text(text, overload.size ? ":" : "");
    tslt_buffer_add(text, overload);
}

static void append_function_name(tslt_buffer *text, const tslt_onnx_function *function) {
    append_op(text, tslt_onnx_function_domain(function), tslt_onnx_function_name(function),
              tslt_onnx_function_overload(function));
}

/* 2.0, so that it differs from the integer. */
static void append_float(tslt_buffer *text, float value) {
    char digits[TSLT_NUMBER_SIZE + 1];
    *tslt_format_f32(digits, value) = '\0';
    tslt_buffer_text(text, digits);
    tslt_buffer_text(text, digits[strspn(digits, "-0123456789")] ? "" : ".0");
}

static void append_value(tslt_buffer *text, const tslt_pb_field *field, tslt_pb_value value) {
    if (field->kind == TSLT_PB_FLOAT)
        append_float(text, value.f32);
    else if (field->kind == TSLT_PB_INT64)
        tslt_buffer_integer(text, value.i64);
    else if (field->kind == TSLT_PB_BYTES)
        tslt_buffer_json_string(text, value.string);
    else if (!field->message)
        tslt_buffer_add(text, value.string);
    else if (field->message == tslt_onnx_type_descriptor())
        tslt_onnx_append_type(text, (const void *)value.message);
    else if (field->message == tslt_onnx_graph_descriptor())
        append_signature(text, value.message, TSLT_ONNX_GRAPH_INPUT_FIELD,
                         TSLT_ONNX_GRAPH_OUTPUT_FIELD);
    else
        tslt_buffer_text(text, "tensor");
}

static void append_attribute(tslt_buffer *text, const tslt_pb_message *attribute) {
    for (uint32_t rest = tslt_pb_present(attribute) & VALUE_FIELDS; rest; rest &= rest - 1) {
        const tslt_pb_field *field =
            tslt_pb_field_numbered(tslt_onnx_attribute_descriptor(), __builtin_ctz(rest));
        tslt_buffer_text(text, field->repeated                     ? "["
                               : field->number == F(REF_ATTR_NAME) ? "@"
                                                                   : "");
        for (size_t i = 0, count = tslt_pb_count(attribute, field->number); i < count; i++) {
            tslt_buffer_text(text, i ? ", " : "");
            append_value(text, field, tslt_pb_get(attribute, field->number, i));
        }
        tslt_buffer_text(text, field->repeated ? "]" : "");
    }
    /* The type is named where the value does not show it, as for an empty list. */
    int32_t type = tslt_pb_get(attribute, F(TYPE), 0).i32;
    const char *name = tslt_pb_enum_name(
        tslt_pb_field_numbered(tslt_onnx_attribute_descriptor(), F(TYPE))->enumeration, type);
    if (!name ||
        (tslt_pb_present(attribute) & VALUE_FIELDS) != TSLT_BIT(tslt_onnx_attribute_field(type)))
        tslt_buffer_printf(text, "(%s)", name ? name : "?");
}

/* Moves the text into the graph. On failure `data` is NULL. */
static tslt_string take_text(lister *self) {
    tslt_string text = tslt_buffer_string(&self->text);
    self->text.size = 0;
    return text.data ? tslt_arena_string(self->graph->arena, text) : text;
}

static tslt_status list_attributes(lister *self, const tslt_onnx_node *message, tslt_node *node,
                                   tslt_error *error) {
    node->attribute_count = tslt_onnx_node_count_attribute(message);
    tslt_pair *pairs = TSLT_NEW_ARRAY(self->graph->arena, tslt_pair, node->attribute_count);
    TSLT_NEED(node->attributes = pairs, error);
    for (size_t i = 0; i < node->attribute_count; i++) {
        const tslt_onnx_attribute *attribute = tslt_onnx_node_attribute(message, i);
        append_attribute(&self->text, TSLT_PB(attribute));
        pairs[i] = (tslt_pair){tslt_onnx_attribute_name(attribute), take_text(self)};
        TSLT_NEED(pairs[i].value.data, error);
    }
    return TSLT_OK;
}

static const tslt_string *names_in(tslt_arena *arena, const void *node, uint32_t field,
                                   size_t *count) {
    *count = tslt_pb_count(node, field);
    tslt_string *names = tslt_arena_allocate(arena, *count * sizeof *names);
    for (size_t i = 0; names && i < *count; i++)
        names[i] = tslt_pb_get(node, field, i).string;
    return names;
}

static tslt_status describe_node(lister *self, const tslt_onnx_place *from, tslt_string op,
                                 tslt_node **out, tslt_error *error) {
    tslt_arena *arena = self->graph->arena;
    tslt_node *node = *out = tslt_graph_last_node(self->graph);
    TSLT_NEED(node, error);
    *node = (tslt_node){.name = tslt_onnx_node_name(from->message),
                        .op = op,
                        .scope = self->scopes[self->depth],
                        .context = self->contexts[self->depth]};
    node->inputs = names_in(arena, from->message, TSLT_ONNX_NODE_INPUT_FIELD, &node->input_count);
    node->outputs =
        names_in(arena, from->message, TSLT_ONNX_NODE_OUTPUT_FIELD, &node->output_count);
    TSLT_NEED(node->inputs && node->outputs, error);
    if (self->types)
        TSLT_TRY(tslt_onnx_output_types_of(
            self->types,
            &self->resolved->nodes[self->resolved->scopes[self->scope].first_node + from->index],
            &self->graph->types[node - self->graph->nodes], error));
    return self->graph->parts & TSLT_GRAPH_ATTRIBUTES
               ? list_attributes(self, from->message, node, error)
               : TSLT_OK;
}

static tslt_status list_node(void *user, tslt_onnx_place *place, tslt_error *error) {
    lister *self = user;
    const tslt_resolved_graph *resolved = self->resolved;
    append_op(&self->text, tslt_onnx_node_domain(place->message),
              tslt_onnx_node_op_type(place->message), tslt_onnx_node_overload(place->message));
    tslt_string op = tslt_buffer_string(&self->text);
    self->text.size = 0;
    TSLT_NEED(op.data, error);
    TSLT_TRY(tslt_graph_count_node(self->graph, &op, error));
    tslt_node *node = NULL;
    if (self->graph->parts)
        TSLT_TRY(describe_node(self, place, op, &node, error));
    if (self->listed) {
        size_t index = self->listed[resolved->scopes[self->scope].first_node + place->index] =
            self->graph->graph.node_count - 1;
        self->graph->links[index].path = tslt_onnx_place_path(self->graph->arena, place);
        TSLT_NEED(self->graph->links[index].path.data, error);
    }
    size_t count = resolved->tensor_count ? tslt_onnx_node_count_input(place->message) : 0;
    for (size_t i = 0; i < count; i++) {
        uint32_t value = tslt_graph_find(resolved, self->scope,
                                         tslt_onnx_node_input(place->message, i)),
                 tensor = value == TSLT_GRAPH_NONE ? value : resolved->values[value].tensor;
        if (tensor == TSLT_GRAPH_NONE || self->graph->uses[tensor].count++)
            continue;
        if (!node)
            TSLT_TRY(describe_node(self, place, op, &node, error));
        self->graph->uses[tensor] = (tslt_use){.node = node, .input = i, .count = 1};
    }
    return TSLT_OK;
}

static uint64_t hash_name(uint64_t context, tslt_string name) {
    return tslt_hash(name.data, tslt_min(name.size, LONGEST_HASHED), context + name.size);
}

/* The place by names of a tensor or a body. */
static uint64_t context_of(const lister *self, const tslt_onnx_place *place) {
    const tslt_onnx_place *holder = place->parent;
    uint64_t context = self->contexts[self->depth];
    if (place->part == TSLT_ONNX_PART_FUNCTION) {
        context = hash_name(context, tslt_onnx_function_domain(place->message));
        context = hash_name(context, tslt_onnx_function_name(place->message));
        return hash_name(context, tslt_onnx_function_overload(place->message));
    }
    if (holder->part != TSLT_ONNX_PART_ATTRIBUTE)
        return context + place->field;
    if (holder->parent->part == TSLT_ONNX_PART_NODE)
        context = hash_name(context, tslt_onnx_node_output(holder->parent->message, 0));
    return hash_name(context, tslt_onnx_attribute_name(holder->message));
}

/* Tensors come in the order in which the file lists them. */
static tslt_status note_tensor(void *user, tslt_onnx_place *place, tslt_error *error) {
    (void)error;
    lister *self = user;
    size_t index = self->next_tensor++;
    tslt_string value_name = tslt_onnx_place_value_name(place);
    if (!value_name.size)
        self->graph->anchors[index] = context_of(self, place);
    else if (self->contexts[self->depth])
        self->graph->anchors[index] = hash_name(self->contexts[self->depth], value_name);
    return TSLT_OK;
}

static tslt_status list_function(lister *self, const tslt_onnx_function *function,
                                 tslt_error *error) {
    tslt_buffer *text = &self->text;
    append_function_name(text, function);
    tslt_pair entry = {take_text(self)};
    append_signature(text, function, TSLT_ONNX_FUNCTION_INPUT_FIELD,
                     TSLT_ONNX_FUNCTION_OUTPUT_FIELD);
    for (size_t i = 0; i < tslt_onnx_function_count_attribute(function); i++) {
        tslt_buffer_text(text, ", ");
        tslt_buffer_add(text, tslt_onnx_function_attribute(function, i));
    }
    for (size_t i = 0; i < tslt_onnx_function_count_attribute_proto(function); i++) {
        const tslt_onnx_attribute *attribute = tslt_onnx_function_attribute_proto(function, i);
        tslt_buffer_text(text, ", ");
        tslt_buffer_add(text, tslt_onnx_attribute_name(attribute));
        tslt_buffer_text(text, " = ");
        append_attribute(text, TSLT_PB(attribute));
    }
    tslt_buffer_text(text, "; opset ");
    tslt_onnx_append_opsets(text, function, TSLT_ONNX_FUNCTION_OPSET_IMPORT_FIELD);
    entry.value = take_text(self);
    TSLT_NEED(entry.key.data && entry.value.data &&
                  TSLT_PUSH(self->graph->arena, self->graph->functions, entry),
              error);
    return TSLT_OK;
}

static tslt_status enter_body(void *user, tslt_onnx_place *place, tslt_error *error) {
    lister *self = user;
    if (self->depth + 1 == TSLT_COUNT(self->scopes))
        return tslt_fail_limit(error, "graphs are nested more than %zu deep", self->depth);
    bool is_main = tslt_onnx_is_main_graph(place);
    tslt_string scope =
        is_main ? TSLT_LITERAL("") : tslt_onnx_place_path(self->graph->arena, place);
    uint64_t context = is_main ? 0 : context_of(self, place);
    TSLT_NEED(scope.data, error);
    self->scope = self->next_scope++;
    self->scopes[++self->depth] = scope;
    self->contexts[self->depth] = context;
    return place->part == TSLT_ONNX_PART_FUNCTION ? list_function(self, place->message, error)
                                                  : TSLT_OK;
}

static tslt_status leave_body(void *user, tslt_onnx_place *place, tslt_error *error) {
    (void)place, (void)error;
    lister *self = user;
    self->depth--;
    self->scope = self->resolved->scopes[self->scope].outer;
    return TSLT_OK;
}

static tslt_status list_all(lister *self, const tslt_file *file, tslt_arena *scratch,
                            tslt_error *error) {
    static const tslt_onnx_visitor visitor = {
        .enter = {[TSLT_ONNX_PART_TENSOR] = note_tensor,
                  [TSLT_ONNX_PART_SPARSE] = note_tensor,
                  [TSLT_ONNX_PART_FUNCTION] = enter_body,
                  [TSLT_ONNX_PART_GRAPH] = enter_body,
                  [TSLT_ONNX_PART_NODE] = list_node},
        .leave = {[TSLT_ONNX_PART_FUNCTION] = leave_body, [TSLT_ONNX_PART_GRAPH] = leave_body}};
    tslt_onnx_place root = tslt_onnx_root_of(file);
    TSLT_TRY(self->graph->parts & (TSLT_GRAPH_TYPES | TSLT_GRAPH_LINKS)
                 ? tslt_graph_resolve(scratch, root.message, &self->resolved, error)
                 : tslt_graph_resolve_stored(scratch, root.message, &self->resolved, error));
    TSLT_TRY(tslt_graph_reserve(self->graph, self->resolved->node_count, error));
    if (self->graph->parts & TSLT_GRAPH_TYPES)
        TSLT_TRY(tslt_onnx_output_types_new(scratch, self->resolved, self->graph->arena,
                                            &self->types, error));
    if (!(self->graph->parts & TSLT_GRAPH_LINKS))
        return tslt_onnx_walk(&root, &visitor, self, error);
    size_t count = self->resolved->node_count;
    self->listed = TSLT_NEW_ARRAY(scratch, size_t, count);
    self->graph->links = TSLT_NEW_ARRAY(self->graph->arena, tslt_node_links, count);
    TSLT_NEED(self->listed && self->graph->links, error);
    TSLT_TRY(tslt_onnx_walk(&root, &visitor, self, error));
    return tslt_onnx_link_nodes(self->resolved, self->listed, self->graph, error);
}

tslt_status tslt_onnx_list_nodes(const tslt_file *file, tslt_graph_builder *graph,
                                 tslt_error *error) {
    lister self = {.graph = graph};
    tslt_arena *scratch = tslt_arena_new();
    TSLT_NEED(scratch, error);
    tslt_status status = list_all(&self, file, scratch, error);
    tslt_arena_release(scratch);
    tslt_buffer_free(&self.text);
    return status;
}
