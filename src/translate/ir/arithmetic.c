#include "translate/ir/ir.h"

#include "graph/elements.h"

tslt_val *tslt_ir_cast(tslt_ir *ir, tslt_val *x, tslt_dtype dtype) {
    if (x->dtype == dtype)
        return x;
    tslt_val *y = tslt_ir_emit(ir, "Cast", TSLT_VALS(x), dtype, tslt_val_shape(x));
    tslt_ir_set_int(ir, y, "to", tslt_onnx_element_of(dtype)->code);
    return tslt_ir_fold(ir, y, x->content);
}

static int64_t broadcast_size(int64_t a, int64_t b) {
    if (a == 1 || a == b)
        return b;
    if (b == 1 || tslt_known(a))
        return a;
    return tslt_known(b) ? b : TSLT_OPEN;
}

tslt_ints tslt_ir_broadcast(tslt_ir *ir, tslt_ints a, tslt_ints b) {
    tslt_ints *longer = a.count >= b.count ? &a : &b;
    const tslt_ints *shorter = a.count >= b.count ? &b : &a;
    for (size_t i = 0; i < shorter->count; i++) {
        int64_t *size = &longer->at[longer->count - shorter->count + i];
        int64_t other = shorter->at[i];
        TSLT_REQUIRE(ir, *size == 1 || other == 1 || !tslt_clash(*size, other),
                     "the sizes %" PRId64 " and %" PRId64 " do not broadcast", *size, other);
        *size = broadcast_size(*size, other);
    }
    return *longer;
}

static bool is_among(const char *type, const char *types) {
    return tslt_string_among(tslt_string_of(type), types);
}

static int64_t compute(const char *type, int64_t a, int64_t b) {
    if (strcmp(type, "Mul") == 0)
        return tslt_size_product(a, b);
    if (!tslt_known(a) || !tslt_known(b))
        return TSLT_OPEN;
    if (strcmp(type, "Div") == 0)
        return b > 0 ? a / b : TSLT_OPEN;
    if (strcmp(type, "Max") == 0)
        return a > b ? a : b;
    return tslt_size_sum(a, strcmp(type, "Sub") == 0 ? -b : b);
}

/* Sizes are often worked out from other sizes. */
static tslt_val *fold_pair(tslt_ir *ir, const char *type, tslt_val *y, const tslt_val *a,
                           const tslt_val *b) {
    if (y->rank > 1 || !a->content || !b->content || !is_among(type, " Add Sub Mul Div Max "))
        return y;
    int64_t content[TSLT_IR_MAX_INTS];
    for (int64_t i = 0; i < tslt_val_count(y); i++)
        content[i] =
            compute(type, a->content[i % tslt_val_count(a)], b->content[i % tslt_val_count(b)]);
    return tslt_ir_fold(ir, y, content);
}

tslt_val *tslt_ir_apply(tslt_ir *ir, const char *type, tslt_vals inputs) {
    tslt_ints shape = {0};
    for (size_t i = 0; i < inputs.count; i++)
        shape = tslt_ir_broadcast(ir, shape, tslt_val_shape(inputs.at[i]));
    bool tests = is_among(type, " Equal Less LessOrEqual Greater GreaterOrEqual IsNaN IsInf ");
    tslt_dtype dtype = tests ? TSLT_BOOL : inputs.at[inputs.count - 1]->dtype;
    tslt_val *y = tslt_ir_emit(ir, type, inputs, dtype, shape);
    if (strcmp(type, "Identity") == 0)
        y->content = inputs.at[0]->content;
    return inputs.count == 2 ? fold_pair(ir, type, y, inputs.at[0], inputs.at[1]) : y;
}

tslt_val *tslt_ir_matmul(tslt_ir *ir, tslt_val *a, tslt_val *b) {
    TSLT_REQUIRE(ir, a->rank && b->rank, "it multiplies a scalar as a matrix");
    int64_t columns = a->shape[a->rank - 1];
    int64_t rows = b->shape[b->rank > 1 ? b->rank - 2 : 0];
    TSLT_REQUIRE(ir, !tslt_clash(columns, rows),
                 "it multiplies %" PRId64 " columns by %" PRId64 " rows", columns, rows);
    tslt_ints left = tslt_val_shape(a);
    tslt_ints right = tslt_val_shape(b);
    left.count -= tslt_min(left.count, 2);
    right.count -= tslt_min(right.count, 2);
    tslt_ints shape = tslt_ir_broadcast(ir, left, right);
    if (a->rank > 1)
        tslt_ints_push(ir, &shape, a->shape[a->rank - 2]);
    if (b->rank > 1)
        tslt_ints_push(ir, &shape, b->shape[b->rank - 1]);
    return tslt_ir_emit(ir, "MatMul", TSLT_VALS(a, b), a->dtype, shape);
}

tslt_ints tslt_ir_reduced_shape(const tslt_val *x, const tslt_ints *axes, bool keep) {
    tslt_ints shape = {0};
    for (int64_t axis = 0; axis < x->rank; axis++) {
        bool reduced = tslt_ints_have(axes, axis);
        if (keep || !reduced)
            shape.at[shape.count++] = reduced ? 1 : x->shape[axis];
    }
    return shape;
}

tslt_val *tslt_ir_reduce(tslt_ir *ir, const char *type, tslt_val *x, tslt_ints axes, bool keep) {
    if (!axes.count)
        return x;
    tslt_val *y = tslt_ir_emit(ir, type, TSLT_VALS(x, tslt_ir_ints(ir, axes)), x->dtype,
                               tslt_ir_reduced_shape(x, &axes, keep));
    tslt_ir_set_int(ir, y, "keepdims", keep);
    return y;
}

tslt_val *tslt_ir_iota(tslt_ir *ir, tslt_val *count) {
    count = tslt_ir_reshape_to(ir, tslt_ir_cast(ir, count, TSLT_INT64), TSLT_NO_INTS);
    tslt_vals bounds = TSLT_VALS(tslt_ir_int(ir, 0), count, tslt_ir_int(ir, 1));
    tslt_val *run = tslt_ir_emit(ir, "Range", bounds, TSLT_INT64, tslt_ir_elements(ir, count));
    /* A short run is often a list of axes, which must be constant. */
    return tslt_ir_fold(ir, run, tslt_ints_run(0, TSLT_IR_MAX_INTS).at);
}
