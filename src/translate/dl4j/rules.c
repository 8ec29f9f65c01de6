/* Finding and applying a rule, and giving it its parameters and settings. */
#include "translate/dl4j/rules.h"

const tslt_dl4j_rule *tslt_dl4j_rule_of(tslt_dl4j_object object) {
    const tslt_dl4j_rule *const families[] = {tslt_dl4j_dense_rules, tslt_dl4j_image_rules,
                                              tslt_dl4j_recurrent_rules, tslt_dl4j_vertex_rules,
                                              tslt_dl4j_preprocessor_rules};
    for (size_t i = 0; i < TSLT_COUNT(families); i++)
        for (const tslt_dl4j_rule *rule = families[i]; rule->name; rule++)
            if (tslt_string_is(object.kind, rule->name))
                return rule;
    return NULL;
}

static tslt_dl4j_step step_for(const tslt_dl4j_step *outer, tslt_dl4j_object object) {
    tslt_dl4j_step s = *outer;
    s.object = object;
    s.rule = tslt_dl4j_rule_of(object);
    TSLT_REQUIRE(s.ir, s.rule, "the class %s is not translated", tslt_quote(object.kind).text);
    return s;
}

void tslt_dl4j_check(const tslt_dl4j_step *outer, tslt_dl4j_object object) {
    tslt_dl4j_step s = step_for(outer, object);
    if (s.rule->traits &
        (TSLT_DL4J_ACTIVATES | TSLT_DL4J_ACTIVATES_FEATURES | TSLT_DL4J_ACTIVATES_ITSELF)) {
        tslt_dl4j_activation_name(&s, "activation");
        tslt_dl4j_activation_name(&s, "gateActivation");
    }
    if (s.rule->wrapped)
        tslt_dl4j_check(&s, tslt_dl4j_member(object, s.rule->wrapped));
}

int64_t tslt_dl4j_size(tslt_dl4j_object object, const char *key) {
    int64_t size = json_integer_value(json_object_get(object.fields, key));
    return size > 0 && size <= INT32_MAX ? size : 0;
}

bool tslt_dl4j_is_channels_last(tslt_dl4j_object object, const char *key) {
    const char *format = key ? json_string_value(json_object_get(object.fields, key)) : NULL;
    return tslt_string_among(tslt_string_of(format), " NWC NHWC NDHWC ");
}

tslt_val *tslt_dl4j_apply(const tslt_dl4j_step *outer, tslt_dl4j_object object, tslt_val *x) {
    tslt_dl4j_step s = step_for(outer, object);
    tslt_ir *ir = s.ir;
    TSLT_REQUIRE(ir, s.rule->rank ? x->rank == s.rule->rank : x->rank > 0,
                 "its input has rank %u, not %u", x->rank, s.rule->rank ? s.rule->rank : 2);
    bool moves = tslt_dl4j_is_channels_last(object, s.rule->format);
    if (moves && x->rank > 2)
        x = tslt_ir_move_axis(ir, x, x->rank - 1, 1);
    if (s.rule->traits & TSLT_DL4J_HAS_NIN)
        TSLT_REQUIRE(ir, !tslt_clash(x->shape[1], tslt_dl4j_int(&s, "nin", 0)),
                     "its input has %" PRId64 " features, and it takes %" PRId64, x->shape[1],
                     tslt_dl4j_int(&s, "nin", 0));
    x = s.rule->build(&s, x);
    if (s.rule->traits & TSLT_DL4J_ACTIVATES_FEATURES)
        x = tslt_dl4j_activate(&s, "activation", x, 1);
    if (moves && x->rank > 2)
        x = tslt_ir_move_axis(ir, x, 1, x->rank - 1);
    return s.rule->traits & TSLT_DL4J_ACTIVATES ? tslt_dl4j_activate(&s, "activation", x, -1) : x;
}

tslt_val *tslt_dl4j_apply_wrapped(const tslt_dl4j_step *s, tslt_val *x) {
    return tslt_dl4j_apply(s, tslt_dl4j_member(s->object, s->rule->wrapped), x);
}

tslt_val *tslt_dl4j_parameter_if_any(const tslt_dl4j_step *s, const char *key) {
    tslt_string name =
        tslt_arena_printf(s->ir->arena, "%s_%s%s", s->vertex->name.data, s->prefix, key);
    TSLT_IR_NEED(s->ir, name.data);
    const tslt_tensor *tensor =
        tslt_file_tensor_at(s->file, tslt_map_get(&s->file->tensor_names, name));
    if (!tensor)
        return NULL;
    tslt_val *value = tslt_ir_tensor(s->ir, tensor);
    value->name = name;
    value->movable = true;
    return value;
}

tslt_val *tslt_dl4j_parameter(const tslt_dl4j_step *s, const char *key) {
    tslt_val *value = tslt_dl4j_parameter_if_any(s, key);
    TSLT_REQUIRE(s->ir, value, "it has no parameter %s", key);
    return value;
}

static const json_t *setting(const tslt_dl4j_step *s, const char *key) {
    const json_t *value = json_object_get(s->object.fields, key);
    return json_is_null(value) ? NULL : value;
}

double tslt_dl4j_real(const tslt_dl4j_step *s, const char *key, double otherwise) {
    const json_t *value = setting(s, key);
    TSLT_REQUIRE(s->ir, !value || json_is_number(value), "its %s is not a finite number", key);
    return value ? json_number_value(value) : otherwise;
}

static int64_t java_int(const tslt_dl4j_step *s, const char *key, const json_t *value) {
    int64_t number = json_integer_value(value);
    TSLT_REQUIRE(s->ir, json_is_integer(value) && number >= INT32_MIN && number <= INT32_MAX,
                 "its %s is not a 32-bit integer", key);
    return number;
}

int64_t tslt_dl4j_int(const tslt_dl4j_step *s, const char *key, int64_t otherwise) {
    return setting(s, key) ? java_int(s, key, setting(s, key)) : otherwise;
}

tslt_ints tslt_dl4j_ints(const tslt_dl4j_step *s, const char *key) {
    const json_t *value = setting(s, key);
    if (value && !json_is_array(value))
        return TSLT_INTS(java_int(s, key, value));
    tslt_ints list = {0};
    for (size_t i = 0; i < json_array_size(value); i++)
        tslt_ints_push(s->ir, &list, java_int(s, key, json_array_get(value, i)));
    return list;
}

size_t tslt_dl4j_choice(const tslt_dl4j_step *s, const char *key, const char *const *names) {
    const json_t *value = setting(s, key);
    tslt_string text = tslt_string_of(json_string_value(value));
    size_t place = 0;
    while (value && names[place] && !tslt_string_is(text, names[place]))
        place++;
    TSLT_REQUIRE(s->ir, names[place], "its %s is %s, which is not translated", key,
                 tslt_quote(text).text);
    return place;
}
