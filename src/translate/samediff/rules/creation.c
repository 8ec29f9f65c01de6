/* Ops that make new values. The file gives the type of each result. */
#include "translate/samediff/rules/rules.h"

static tslt_val *fill(tslt_ir *ir) {
    TSLT_REQUIRE(ir, tslt_arg_count(ir) > 1 || (tslt_arg_count(ir) && tslt_arg_real_count(ir)),
                 "it needs a shape and a value");
    tslt_val *shape = tslt_arg_list(ir, 0, 0);
    return tslt_ir_expand(ir, tslt_arg_scalar(ir, 1, 0, 0, tslt_step_dtype(ir)), shape);
}

static tslt_val *fill_like(tslt_ir *ir, double number) {
    tslt_val *shape = tslt_ir_shape(ir, tslt_arg_data(ir, 0));
    return tslt_ir_expand(ir, tslt_ir_number(ir, tslt_step_dtype(ir), number), shape);
}

static tslt_val *zeros_like(tslt_ir *ir) {
    return fill_like(ir, 0);
}

static tslt_val *ones_like(tslt_ir *ir) {
    return fill_like(ir, 1);
}

/* Inputs, integers or reals give the limit; the start and the limit; or those and the step. */
static tslt_vals read_bounds(tslt_ir *ir) {
    size_t count = tslt_arg_count(ir);
    bool from_ints = !count && tslt_arg_int_count(ir);
    bool is_whole = count ? tslt_dtype_is_integer(tslt_arg_input(ir, 0)->dtype) : from_ints;
    if (!count)
        count = from_ints ? tslt_arg_int_count(ir) : tslt_arg_real_count(ir);
    TSLT_REQUIRE(ir, count >= 1 && count <= 3, "it has %zu bounds", count);
    tslt_dtype dtype = is_whole ? TSLT_INT64 : TSLT_FLOAT64;
    tslt_vals bounds = tslt_ir_vals(ir, 3);
    bounds.at[0] = tslt_ir_number(ir, dtype, 0);
    bounds.at[2] = tslt_ir_number(ir, dtype, 1);
    for (size_t i = 0; i < count; i++)
        bounds.at[i + (count == 1)] =
            from_ints ? tslt_ir_int(ir, tslt_arg_int(ir, i)) : tslt_arg_scalar(ir, i, i, 0, dtype);
    return bounds;
}

/* ND4J takes a last, partial step only if it starts nearer to zero than the limit is. */
static tslt_val *count_steps(tslt_ir *ir, tslt_vals bounds) {
    tslt_val *whole = tslt_ir_reduce_formula(ir, "Div(Sub(b, a), c)", bounds, NULL, false);
    whole = tslt_ir_cast(ir, whole, TSLT_INT64);
    if (bounds.at[2]->content && bounds.at[2]->content[0] == 1)
        return whole;
    tslt_val *has_rest = TSLT_FORMULA(ir, "Less(Abs(Add(a, Mul(Number(d), c))), Abs(b))",
                                      bounds.at[0], bounds.at[1], bounds.at[2], whole);
    return TSLT_FORMULA(ir, "Add(a, Number(b))", whole, has_rest);
}

/* The start and the step take the result's type first. ONNX's Range would add up rounding errors.
 */
static tslt_val *range(tslt_ir *ir) {
    tslt_vals bounds = read_bounds(ir);
    tslt_dtype dtype =
        tslt_dtype_is_integer(tslt_step_dtype(ir)) ? TSLT_INT64 : tslt_step_dtype(ir);
    return TSLT_FORMULA(ir, "Add(a, Mul(Number(c), b))", tslt_ir_cast(ir, bounds.at[0], dtype),
                        tslt_ir_cast(ir, bounds.at[2], dtype),
                        tslt_ir_iota(ir, count_steps(ir, bounds)));
}

static tslt_val *evenly_spaced(tslt_ir *ir) {
    TSLT_REQUIRE(ir, tslt_arg_count(ir) == 3, "it needs a start, a stop and a count as inputs");
    tslt_val *start = tslt_arg_scalar(ir, 0, 0, 0, TSLT_FLOAT64);
    tslt_val *stop = tslt_arg_scalar(ir, 1, 1, 0, TSLT_FLOAT64);
    tslt_val *count = tslt_arg_scalar(ir, 2, 2, 0, TSLT_INT64);
    return TSLT_FORMULA(ir, "Add(a, Mul(Number(d), Div(Sub(b, a), Max(Sub(Number(c), 1), 1))))",
                        start, stop, count, tslt_ir_iota(ir, count));
}

/* ONNX's OneHot counts a negative index from the end, where ND4J sets nothing. */
static tslt_val *one_hot(tslt_ir *ir) {
    tslt_val *indices = tslt_ir_cast(ir, tslt_arg_data(ir, 0), TSLT_INT64);
    size_t rank = indices->rank + 1;
    int64_t axis = tslt_ir_axis(ir, tslt_arg_int_or(ir, 0, -1), rank);
    tslt_val *depth =
        tslt_arg_count(ir) > 1 ? tslt_arg_input(ir, 1) : tslt_ir_int(ir, tslt_arg_int(ir, 1));
    tslt_val *classes = tslt_ir_along(ir, tslt_ir_iota(ir, depth), (size_t)axis, rank);
    tslt_val *on = tslt_arg_scalar(ir, 2, 0, 1, tslt_step_dtype(ir));
    tslt_val *off = tslt_arg_scalar(ir, 3, 1, 0, on->dtype);
    return TSLT_FORMULA(ir, "Where(Equal(a, b), c, d)",
                        tslt_ir_unsqueeze(ir, indices, TSLT_INTS(axis)), classes, on, off);
}

static tslt_val *sequence_mask(tslt_ir *ir) {
    tslt_val *lengths = tslt_ir_cast(ir, tslt_arg_data(ir, 0), TSLT_INT64);
    tslt_val *width =
        tslt_ir_reduce(ir, "ReduceMax", lengths, tslt_ints_run(0, lengths->rank), false);
    if (tslt_arg_count(ir) > 1)
        width = TSLT_FORMULA(ir, "Max(a, b)", width, tslt_arg_scalar(ir, 1, 0, 0, TSLT_INT64));
    else if (tslt_arg_int_count(ir))
        width = TSLT_FORMULA(ir, "Max(a, b)", width, tslt_ir_int(ir, tslt_arg_int(ir, 0)));
    return TSLT_FORMULA(ir, "Less(a, b)", tslt_ir_iota(ir, width),
                        tslt_ir_unsqueeze(ir, lengths, TSLT_INTS(lengths->rank)));
}

/* The text compares each row's number, plus a diagonal, with each column's. */
static tslt_val *compare_places(tslt_ir *ir, int64_t diagonal) {
    tslt_val *rows = tslt_ir_iota(ir, tslt_ir_int(ir, tslt_arg_int(ir, 0)));
    int64_t columns = tslt_arg_int_or(ir, 1, tslt_arg_int(ir, 0));
    return TSLT_FORMULA(ir, tslt_step_text(ir, TSLT_FLOAT32), tslt_ir_along(ir, rows, 0, 2),
                        tslt_ir_iota(ir, tslt_ir_int(ir, columns)), tslt_ir_int(ir, diagonal));
}

static tslt_val *eye(tslt_ir *ir) {
    TSLT_REQUIRE(ir, tslt_arg_int_count(ir) <= 2, "only a single matrix is translated");
    return compare_places(ir, 0);
}

static tslt_val *ones_below(tslt_ir *ir) {
    return compare_places(ir, tslt_arg_int_or(ir, 2, 0));
}

/* It keeps so many diagonals below and above the main one, or all for a negative number. */
static tslt_val *band(tslt_ir *ir) {
    tslt_val *x = tslt_arg_data(ir, 0);
    int64_t below = tslt_arg_fixed_int(ir, 1, 0, -1), above = tslt_arg_fixed_int(ir, 2, 1, -1);
    if (below >= 0)
        x = tslt_ir_apply(ir, "Trilu", TSLT_VALS(x, tslt_ir_int(ir, -below)));
    return above < 0
               ? x
               : tslt_ir_apply_int(ir, "Trilu", TSLT_VALS(x, tslt_ir_int(ir, above)), "upper", 0);
}

static tslt_val *upper_triangle(tslt_ir *ir) {
    tslt_val *x = tslt_arg_data(ir, 0);
    TSLT_REQUIRE(ir, x->rank > 1, "it needs a matrix");
    tslt_val *diagonal = tslt_ir_int(ir, tslt_arg_int_or(ir, 0, 0));
    return tslt_ir_apply(ir, "Trilu", TSLT_VALS(x, diagonal));
}

const tslt_sd_rule tslt_sd_creation_rules[] = {
    {"fill", TSLT_ANY, fill},
    {"zeroslike", TSLT_ANY, zeros_like},
    {"ones_as", TSLT_ANY, ones_like},
    {"range", TSLT_ANY, range},
    {"lin_space", TSLT_ANY, evenly_spaced},
    {"linspace", TSLT_ANY, evenly_spaced},
    {"onehot", TSLT_NUMBERS, one_hot},
    {"sequence_mask", TSLT_NUMBERS, sequence_mask},
    {"eye", TSLT_ANY, eye, "Equal(a, b)"},
    {"tri", TSLT_ANY, ones_below, "GreaterOrEqual(Add(a, c), b)"},
    {"matrix_band_part", TSLT_ANY, band},
    {"triu", TSLT_ANY, upper_triangle},
    {0},
};
