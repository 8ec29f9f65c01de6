#include "graph/infer/engine.h"

#define F(name) TSLT_ONNX_##name##_FIELD

/* The largest tensor whose elements are worked out. */
#define MOST_ELEMENTS 64

/* ---- Attributes ---- */

static const tslt_attribute_rule *rule_of(const tslt_call *call, const char *name,
                                          const tslt_onnx_attribute **given) {
    const tslt_attribute_rule *rules = tslt_operator_attributes + call->op->first_attribute;
    *given = NULL;
    for (size_t i = 0; i < call->op->attribute_count; i++)
        if (rules[i].name[0] == name[0] && strcmp(rules[i].name, name) == 0) {
            *given = call->given >> i & 1 ? call->attributes[i] : NULL;
            return &rules[i];
        }
    return NULL;
}

const tslt_onnx_attribute *tslt_call_attribute(const tslt_call *call, const char *name) {
    const tslt_onnx_attribute *given;
    rule_of(call, name, &given);
    return given;
}

int64_t tslt_call_integer(const tslt_call *call, const char *name, int64_t otherwise) {
    const tslt_onnx_attribute *given;
    const tslt_attribute_rule *rule = rule_of(call, name, &given);
    if (!given)
        return rule && rule->has_default ? rule->integer : otherwise;
    const tslt_pb_slot *slot = tslt_pb_slot_of(TSLT_PB(given), F(ATTRIBUTE_I));
    int64_t value = slot ? (int64_t)slot->bits : 0;
    /* It must not pass for an expression, and is as absurd either way. */
    return is_number(value) ? value : UNKNOWN - 1;
}

tslt_string tslt_call_text(const tslt_call *call, const char *name) {
    const tslt_onnx_attribute *given;
    const tslt_attribute_rule *rule = rule_of(call, name, &given);
    return given ? tslt_graph_text(given, F(ATTRIBUTE_S)) : tslt_string_of(rule ? rule->text : "");
}

int tslt_call_choice(tslt_call *call, const char *name, const char *choices) {
    tslt_string text = tslt_call_text(call, name);
    int index = 0;
    for (const char *at = choices; *at && text.size; index++) {
        size_t size = strcspn(at, " ");
        if (tslt_string_equal(text, (tslt_string){at, size}))
            return index;
        at += size + (at[size] == ' ');
    }
    if (text.size)
        attribute_fault(call, "%s is %s, and must be one of: %s", name, tslt_quote(text).text,
                        choices);
    return 0;
}

tslt_dtype tslt_call_dtype(tslt_call *call, const char *name, tslt_dtype otherwise) {
    int64_t code = tslt_call_integer(call, name, 0);
    tslt_dtype dtype =
        code == (int32_t)code ? tslt_onnx_dtype_of((int32_t)code) : TSLT_DTYPE_UNKNOWN;
    if (code && !dtype)
        attribute_fault(call, "%s is %" PRId64 ", which is no element type", name, code);
    return code ? dtype : otherwise;
}

tslt_length tslt_call_positive(tslt_call *call, const char *name) {
    int64_t value = tslt_call_integer(call, name, 0);
    if (value < 1 && tslt_call_attribute(call, name))
        attribute_fault(call, "%s must be 1 or more, and is %" PRId64, name, value);
    return value < 1 ? UNKNOWN : value;
}

/* ---- Numbers ---- */

static tslt_numbers numbers_in(tslt_call *call, const tslt_onnx_attribute *attribute) {
    static const tslt_length none[1];
    const tslt_pb_message *message = TSLT_PB(attribute);
    size_t reals = tslt_pb_slot_of(message, F(ATTRIBUTE_FLOATS))
                       ? tslt_onnx_attribute_count_floats(attribute)
                       : 0;
    tslt_numbers numbers = {.is_given = true,
                            .count = reals ? reals : tslt_onnx_attribute_count_ints(attribute)};
    if (reals) {
        tslt_length *items = TSLT_NEW_ARRAY(call->engine->arena, tslt_length, reals);
        for (size_t i = 0; items && i < reals; i++)
            items[i] = tslt_length_of_real(call->lengths, tslt_onnx_attribute_floats(attribute, i));
        numbers.items = items;
    } else {
        numbers.items = numbers.count ? tslt_pb_view(message, F(ATTRIBUTE_INTS)) : none;
    }
    tslt_engine_need(call->engine, numbers.items);
    for (int64_t i = 0; !reals && numbers.items && i < numbers.count; i++)
        if (!is_number(numbers.items[i]))
            numbers.items = NULL;
    return numbers;
}

tslt_numbers tslt_call_numbers(tslt_call *call, const char *attribute, size_t index) {
    const tslt_onnx_attribute *given;
    if (attribute && rule_of(call, attribute, &given))
        return given ? numbers_in(call, given) : (tslt_numbers){0};
    if (!has_input(call, index))
        return (tslt_numbers){0};
    const tslt_value_type *type = input(call, index);
    if (type->marks & TSLT_MARK_EXTERNAL)
        tslt_call_fault(call, TSLT_BREAKS_BOTH, "external_shape",
                        "%s decides a shape, so its values must lie in the model, and they are in "
                        "a data file",
                        tslt_call_name(call, index).text);
    call->lacks_numbers |= !type->elements;
    tslt_length count = type->elements ? type->count : count_of(call, index);
    return (tslt_numbers){
        .is_given = true, .count = is_number(count) ? count : -1, .items = type->elements};
}

tslt_length tslt_call_scalar(tslt_call *call, size_t input, tslt_length otherwise) {
    tslt_call_expect_single(call, input);
    return item_or(tslt_call_numbers(call, NULL, input), 0, otherwise);
}

/* ---- Checks ---- */

bool tslt_call_rank(tslt_call *call, size_t input, int least, int most) {
    int rank = rank_of(call, input);
    if (rank < 0 || (rank >= least && rank <= most))
        return rank >= 0;
    shape_fault(call, "%s must have rank %d%s", tslt_call_name(call, input).text,
                rank < least ? least : most,
                least == most  ? ""
                : rank < least ? " or more"
                               : " or less");
    return false;
}

tslt_length tslt_call_agree(tslt_call *call, tslt_length a, tslt_length b, const char *what) {
    if (a == b)
        return a;
    if (differs(call, a, b))
        shape_fault(call, "%s must be equal, and are %s and %s", what,
                    tslt_call_length_text(call, a).text, tslt_call_length_text(call, b).text);
    return tslt_length_plainer(call->lengths, a, b);
}

tslt_length tslt_call_expect(tslt_call *call, size_t input, int64_t axis, tslt_length expected) {
    tslt_length length = length_of(call, input, axis);
    if (differs(call, length, expected))
        shape_fault(call, "axis %" PRId64 " of %s must have length %s",
                    axis < 0 ? axis + rank_of(call, input) : axis, tslt_call_name(call, input).text,
                    tslt_call_length_text(call, expected).text);
    return tslt_length_plainer(call->lengths, expected, length);
}

void tslt_call_expect_shape(tslt_call *call, size_t input, int rank, const tslt_length *expected) {
    if (rank >= 0 && tslt_call_rank(call, input, rank, rank))
        for (int i = 0; i < rank; i++)
            tslt_call_expect(call, input, i, expected[i]);
}

void tslt_call_expect_single(tslt_call *call, size_t input) {
    if (rank_of(call, input) > 0 && differs(call, count_of(call, input), 1))
        shape_fault(call, "%s must have one element", tslt_call_name(call, input).text);
}

void tslt_call_expect_broadcast(tslt_call *call, size_t index, int rank, const tslt_length *shape) {
    if (rank < 0 || !tslt_call_rank(call, index, 0, rank))
        return;
    for (int back = 1; back <= rank_of(call, index); back++) {
        tslt_length length = length_of(call, index, -back), whole = shape[rank - back];
        if (differs(call, length, whole) && differs(call, length, 1))
            shape_fault(call, "axis %d of %s must have length %s or 1", rank_of(call, index) - back,
                        tslt_call_name(call, index).text, tslt_call_length_text(call, whole).text);
    }
}

bool tslt_call_expect_count(tslt_call *call, tslt_numbers numbers, const char *what,
                            int64_t count) {
    if (numbers.is_given && numbers.count >= 0 && count >= 0 && numbers.count != count)
        value_fault(call, "%s must have %" PRId64 " %s, and has %" PRId64, what, count,
                    count == 1 ? "entry" : "entries", numbers.count);
    return !call->has_fault;
}

int tslt_call_axis(tslt_call *call, tslt_length axis, int rank) {
    if (rank < 0 || !is_number(axis))
        return -1;
    if (axis >= -rank && axis < rank)
        return (int)(axis < 0 ? axis + rank : axis);
    value_fault(call, "axis %" PRId64 " is out of range for rank %d", axis, rank);
    return -1;
}

bool tslt_call_axes(tslt_call *call, tslt_numbers axes, int rank, bool may_repeat, int *out,
                    uint64_t *mask) {
    bool is_known = axes.items && rank >= 0 && rank <= TSLT_MAX_RANK && axes.count <= TSLT_MAX_RANK;
    *mask = 0;
    for (int64_t i = 0; is_known && i < axes.count; i++) {
        int axis = tslt_call_axis(call, axes.items[i], rank);
        if (axis < 0)
            return false;
        if (!may_repeat && *mask >> axis & 1)
            value_fault(call, "axis %d is given twice", axis);
        *mask |= (uint64_t)1 << axis;
        if (out)
            out[i] = axis;
    }
    return is_known && !call->has_fault;
}

void tslt_call_broadcast(tslt_call *call, tslt_length *shape, int whole, const tslt_length *other,
                         int rank) {
    for (int back = 1; back <= rank; back++) {
        tslt_length *a = &shape[whole - back], b = other[rank - back];
        if (*a == b || b == 1)
            continue;
        if (*a != 1 && differs(call, *a, b) && differs(call, *a, 1) && differs(call, b, 1))
            shape_fault(call, "the lengths %s and %s do not broadcast",
                        tslt_call_length_text(call, *a).text, tslt_call_length_text(call, b).text);
        *a = tslt_length_broadcast(call->lengths, *a, b);
    }
}

tslt_length tslt_call_divide(tslt_call *call, tslt_length a, tslt_length b, const char *what) {
    if (is_number(a) && is_number(b) && b > 0 && a % b)
        shape_fault(call, "%s must be a multiple of %" PRId64 ", and is %" PRId64, what, b, a);
    return divided(call, a, b);
}

/* ---- Outputs ---- */

tslt_value_type *tslt_call_output(tslt_call *call, size_t index) {
    return index < call->output_count ? &call->outputs[index] : &call->engine->spare_type;
}

tslt_length *tslt_call_shape(tslt_call *call, size_t output, int64_t rank,
                             const tslt_length *from) {
    tslt_value_type *type = tslt_call_output(call, output);
    tslt_length *shape = NULL;
    if (rank >= 0 && rank <= TSLT_MAX_RANK) {
        shape = tslt_arena_allocate(call->engine->arena, rank * sizeof *shape);
        tslt_engine_need(call->engine, shape);
    }
    type->rank = shape ? (int)rank : TSLT_UNKNOWN_RANK;
    type->shape = shape;
    tslt_type_forget_elements(type);
    if (!shape) {
        shape = call->engine->spare_shape;
        rank = TSLT_MAX_RANK;
        from = NULL;
    }
    for (int64_t i = 0; i < rank; i++)
        shape[i] = from ? from[i] : UNKNOWN;
    return shape;
}

/* Negative unless the shape is static, with few elements. */
static int64_t small_count(const tslt_value_type *type, int64_t most) {
    int64_t count = type->rank < 0 ? -1 : 1;
    for (int i = 0; i < type->rank && count >= 0; i++)
        count = type->shape[i] < 0 || type->shape[i] > most || count * type->shape[i] > most
                    ? -1
                    : count * type->shape[i];
    return count;
}

tslt_length *tslt_call_elements(tslt_call *call, size_t output) {
    tslt_value_type *type = tslt_call_output(call, output);
    int64_t count = small_count(type, MOST_ELEMENTS);
    if (count < 0 || call->has_fault || !type->dtype)
        return NULL;
    tslt_length *elements = tslt_arena_allocate(call->engine->arena, count * sizeof *elements);
    if (!tslt_engine_need(call->engine, elements))
        return NULL;
    type->elements = elements;
    type->count = (uint16_t)count;
    type->marks |= TSLT_MARK_COMPUTED;
    return elements;
}

void tslt_call_keep_elements(tslt_call *call) {
    tslt_value_type *type = tslt_call_output(call, 0);
    const tslt_value_type *from = input(call, 0);
    if (from->elements && small_count(type, UINT16_MAX) == from->count) {
        type->elements = from->elements;
        type->count = from->count;
        type->marks |= TSLT_MARK_COMPUTED;
    }
}

void tslt_type_strides(const tslt_value_type *type, int rank, int64_t *strides) {
    int64_t stride = type->count != 0;
    for (int back = 1; back <= rank; back++) {
        int64_t length = back <= type->rank ? type->shape[type->rank - back] : 1;
        strides[rank - back] = length == 1 ? 0 : stride;
        stride *= length;
    }
}

int64_t tslt_type_offset(const tslt_value_type *type, int64_t index, const int64_t *strides) {
    int64_t offset = 0;
    for (int axis = type->rank; index && axis--; index /= type->shape[axis])
        offset += index % type->shape[axis] * strides[axis];
    return offset;
}

void tslt_call_gather(tslt_call *call, size_t output, const tslt_value_type *from, int64_t first,
                      const int64_t *strides) {
    tslt_length *elements = from->elements ? tslt_call_elements(call, output) : NULL;
    const tslt_value_type *type = tslt_call_output(call, output);
    for (int64_t i = 0; elements && i < type->count; i++) {
        int64_t offset = first + tslt_type_offset(type, i, strides);
        elements[i] = offset >= 0 && offset < from->count ? from->elements[offset] : UNKNOWN;
    }
}

static const tslt_value_type *or_unknown(tslt_call *call, const tslt_value_type *type) {
    return tslt_engine_need(call->engine, type) ? type : &tslt_unknown_type;
}

const tslt_value_type *tslt_call_keep(tslt_call *call, const tslt_value_type *type) {
    tslt_value_type *kept = tslt_arena_allocate(call->engine->arena, sizeof *kept);
    if (kept)
        *kept = *type;
    return kept ? kept : or_unknown(call, NULL);
}

const tslt_value_type *tslt_call_either(tslt_call *call, const tslt_value_type *a,
                                        const tslt_value_type *b) {
    return or_unknown(call, tslt_type_either(call->engine->arena, a, b));
}

const tslt_value_type *tslt_call_declared(tslt_call *call, const tslt_onnx_type *declared) {
    return or_unknown(call, tslt_type_of_declared(call->engine->arena, call->lengths, declared));
}

const tslt_value_type *tslt_call_tensor(tslt_call *call, const tslt_onnx_tensor *tensor) {
    tslt_engine *engine = call->engine;
    const tslt_value_type *type = NULL;
    if (engine->status == TSLT_OK)
        engine->status =
            tslt_type_of_tensor(engine->arena, call->lengths, tensor, &type, &engine->error);
    return engine->status == TSLT_OK ? type : &tslt_unknown_type;
}
