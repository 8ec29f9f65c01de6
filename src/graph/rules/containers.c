/* Sequences and optionals. The type of a sequence's elements is what holds of them all. */
#include "graph/rules/call.h"

static void wrap(tslt_call *call, tslt_value_kind kind, const tslt_value_type *inner) {
    tslt_value_type plain = *inner;
    tslt_type_forget_elements(&plain);
    *call->outputs = (tslt_value_type){
        .kind = kind, .rank = TSLT_UNKNOWN_RANK, .inner = tslt_call_keep(call, &plain)};
}

static const tslt_value_type *element_of(const tslt_call *call) {
    static const tslt_value_type any_tensor = {.kind = TSLT_VALUE_TENSOR,
                                               .rank = TSLT_UNKNOWN_RANK};
    return input(call, 0)->inner ? input(call, 0)->inner : &any_tensor;
}

static void infer_empty(tslt_call *call) {
    wrap(call, TSLT_VALUE_SEQUENCE,
         &(tslt_value_type){.kind = TSLT_VALUE_TENSOR,
                            .dtype = tslt_call_dtype(call, "dtype", TSLT_FLOAT32),
                            .rank = TSLT_UNKNOWN_RANK,
                            .marks = TSLT_MARK_ABSENT});
}

static void infer_construct(tslt_call *call) {
    const tslt_value_type *common = input(call, 0);
    for (size_t i = 1; i < call->input_count; i++)
        common = tslt_call_either(call, common, input(call, i));
    wrap(call, TSLT_VALUE_SEQUENCE, common);
}

static void infer_insert(tslt_call *call) {
    const tslt_value_type *held = element_of(call);
    if (tslt_types_conflict(held, input(call, 1)))
        type_fault(call, "the sequence holds %s, and %s is %s", tslt_type_text(NULL, held).text,
                   tslt_call_name(call, 1).text, tslt_type_text(NULL, input(call, 1)).text);
    tslt_call_expect_single(call, 2);
    wrap(call, TSLT_VALUE_SEQUENCE, tslt_call_either(call, held, input(call, 1)));
}

static void infer_at(tslt_call *call) {
    tslt_call_expect_single(call, 1);
    *call->outputs = *element_of(call);
}

static void infer_erase(tslt_call *call) {
    tslt_call_expect_single(call, 1);
    wrap(call, TSLT_VALUE_SEQUENCE, element_of(call));
}

static void infer_scalar(tslt_call *call) {
    tslt_call_shape(call, 0, 0, NULL);
}

/* The length that all parts have, if they have one. */
static tslt_length part_length(tslt_call *call, tslt_length length) {
    tslt_numbers sizes = tslt_call_numbers(call, NULL, 1);
    if (!sizes.is_given)
        return 1;
    tslt_length first = item(sizes, 0), total = 0;
    if (rank_of(call, 1) == 0) {
        if (is_below(call, first, 1))
            value_fault(call, "split must be 1 or more");
        return times(call, divided(call, length, first), first) == length ? first : UNKNOWN;
    }
    for (int64_t i = 0; sizes.items && i < sizes.count; i++) {
        total = plus(call, total, sizes.items[i]);
        first = first == sizes.items[i] ? first : UNKNOWN;
    }
    if (sizes.items)
        tslt_call_agree(call, total, length, "the sum of the parts and the length of the axis");
    return first;
}

static void infer_split(tslt_call *call) {
    const tslt_value_type *x = input(call, 0);
    int axis = tslt_call_axis(call, tslt_call_integer(call, "axis", 0), x->rank);
    bool drops = !has_input(call, 1) && !tslt_call_integer(call, "keepdims", 1);
    tslt_call_rank(call, 1, 0, 1);
    call->outputs->kind = TSLT_VALUE_TENSOR;
    call->outputs->dtype = x->dtype;
    if (axis >= 0) {
        tslt_length *shape = tslt_call_shape(call, 0, x->rank - drops, NULL);
        for (int i = 0; i < x->rank - drops; i++)
            shape[i] = x->shape[i + (drops && i >= axis)];
        if (!drops)
            shape[axis] = part_length(call, x->shape[axis]);
    }
    wrap(call, TSLT_VALUE_SEQUENCE, call->outputs);
}

static void infer_concat(tslt_call *call) {
    const tslt_value_type *each = element_of(call);
    int64_t stacks = tslt_call_integer(call, "new_axis", 0);
    if (stacks != 0 && stacks != 1)
        attribute_fault(call, "new_axis must be 0 or 1");
    call->outputs->dtype = each->dtype;
    if (each->rank < 0 || each->rank == TSLT_MAX_RANK || call->has_fault)
        return;
    int rank = each->rank + (int)stacks,
        axis = tslt_call_axis(call, tslt_call_integer(call, "axis", 0), rank);
    tslt_length *shape = tslt_call_shape(call, 0, rank, NULL);
    for (int i = 0; axis >= 0 && i < rank; i++)
        shape[i] = i == axis ? UNKNOWN : each->shape[i - (stacks && i > axis)];
}

static void infer_optional(tslt_call *call) {
    const tslt_onnx_attribute *type = tslt_call_attribute(call, "type");
    if (!type && !has_input(call, 0))
        count_fault(call, "the operator needs an input or the attribute type");
    else
        wrap(call, TSLT_VALUE_OPTIONAL,
             has_input(call, 0) ? input(call, 0)
                                : tslt_call_declared(call, tslt_onnx_attribute_tp(type)));
}

static void infer_get_element(tslt_call *call) {
    const tslt_value_type *given = input(call, 0);
    *call->outputs = *(given->kind == TSLT_VALUE_OPTIONAL ? given->inner : given);
}

const tslt_rule tslt_container_rules[] = {
    {"SequenceEmpty", infer_empty},
    {"SequenceConstruct", infer_construct},
    {"SequenceInsert", infer_insert},
    {"SequenceAt", infer_at},
    {"SequenceErase", infer_erase},
    {"SequenceLength OptionalHasElement", infer_scalar},
    {"SplitToSequence", infer_split},
    {"ConcatFromSequence", infer_concat},
    {"Optional", infer_optional},
    {"OptionalGetElement", infer_get_element},
    {0},
};
