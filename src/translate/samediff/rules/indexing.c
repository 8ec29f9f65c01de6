/* Ops that pick or replace elements by position. */
#include "translate/samediff/rules/rules.h"

static tslt_val *entry(tslt_ir *ir, tslt_val *list, size_t index) {
    return tslt_ir_gather(ir, list, tslt_ir_ints(ir, TSLT_INTS((int64_t)index)), 0);
}

/* List `which` of several of one length: an input after the data, or a run of settings. */
static tslt_val *nth_list(tslt_ir *ir, size_t which, size_t first_setting, size_t length) {
    if (tslt_arg_count(ir) > 1 + which)
        return tslt_arg_list(ir, 1 + which, 0);
    return tslt_ir_ints(ir, tslt_arg_ints(ir, first_setting + which * length, length));
}

static tslt_val *slice(tslt_ir *ir) {
    tslt_val *x = tslt_arg_data(ir, 0);
    tslt_val *starts = nth_list(ir, 0, 0, x->rank);
    tslt_val *sizes = nth_list(ir, 1, 0, x->rank);
    tslt_val *far = tslt_ir_ints(ir, TSLT_INTS(TSLT_FAR));
    for (size_t axis = 0; axis < x->rank; axis++) {
        tslt_val *start = entry(ir, starts, axis);
        tslt_val *size = entry(ir, sizes, axis);
        int64_t length = tslt_ir_elements(ir, size).at[0];
        const char *end = tslt_known(length) ? "Add(a, b)" : "Where(Less(b, 0), c, Add(a, b))";
        x = tslt_ir_slice(ir, x, (int64_t)axis, start,
                          length == -1 ? far : TSLT_FORMULA(ir, end, start, size, far), 1);
    }
    return x;
}

enum {
    BEGIN_MASK,
    ELLIPSIS_MASK,
    END_MASK,
    NEW_AXIS_MASK,
    SHRINK_MASK,
    MASK_COUNT
};

static bool masked(tslt_ir *ir, size_t mask, size_t index) {
    return (uint64_t)tslt_arg_int(ir, mask) >> index & 1;
}

static tslt_ints read_steps(tslt_ir *ir, const tslt_val *starts, size_t length) {
    if (tslt_arg_count(ir) > 3)
        return tslt_arg_fixed_list(ir, 3, SIZE_MAX);
    if (length)
        return tslt_arg_ints(ir, MASK_COUNT + 2 * length, length);
    tslt_ints ones = tslt_ir_elements(ir, starts);
    for (size_t i = 0; i < ones.count; i++)
        ones.at[i] = 1;
    return ones;
}

static tslt_val *strided_slice(tslt_ir *ir) {
    (void)tslt_arg_int(ir, SHRINK_MASK);
    size_t length = (tslt_arg_int_count(ir) - MASK_COUNT) / 3;
    tslt_val *x = tslt_arg_data(ir, 0);
    tslt_val *starts = nth_list(ir, 0, MASK_COUNT, length);
    if (tslt_arg_count(ir) > 2)
        tslt_arg_expect_rank(ir, 2, tslt_arg_input(ir, 1)->rank);
    tslt_val *ends = nth_list(ir, 1, MASK_COUNT, length);
    tslt_ints steps = read_steps(ir, starts, length);
    int64_t axis = 0;
    bool goes_back = false;
    for (size_t i = 0; i < steps.count; i++) {
        if (masked(ir, ELLIPSIS_MASK, i)) {
            axis = x->rank;
            for (size_t later = i + 1; later < steps.count; later++)
                axis -= !masked(ir, NEW_AXIS_MASK, later);
            TSLT_REQUIRE(ir, axis >= 0, "it slices more axes than there are");
        } else if (masked(ir, NEW_AXIS_MASK, i)) {
            x = tslt_ir_unsqueeze(ir, x, TSLT_INTS(axis++));
        } else if (masked(ir, SHRINK_MASK, i)) {
            tslt_val *index = tslt_ir_gather(ir, starts, tslt_ir_int(ir, (int64_t)i), 0);
            x = tslt_ir_gather(ir, x, index, tslt_ir_axis(ir, axis, x->rank));
        } else {
            bool back = steps.at[i] < 0;
            goes_back |= back;
            tslt_val *start = masked(ir, BEGIN_MASK, i) ? tslt_ir_ints(ir, TSLT_INTS(back ? -1 : 0))
                                                        : entry(ir, starts, i);
            tslt_val *end = masked(ir, END_MASK, i)
                                ? tslt_ir_ints(ir, TSLT_INTS(back ? -TSLT_FAR : TSLT_FAR))
                                : entry(ir, ends, i);
            x = tslt_ir_slice(ir, x, tslt_ir_axis(ir, axis++, x->rank), start, end, steps.at[i]);
        }
    }
    if (goes_back)
        tslt_note("%s slices with a negative step, which ND4J 1.0.0-M2.1 gets wrong; the model "
                  "slices as NumPy does",
                  tslt_step_name(ir).text);
    return x;
}

static tslt_val *reverse(tslt_ir *ir) {
    tslt_val *x = tslt_arg_data(ir, 0);
    tslt_ints axes = tslt_ir_axes(ir, tslt_arg_fixed_list(ir, 1, 0), x->rank);
    for (size_t i = 0; i < axes.count; i++)
        x = tslt_ir_reverse(ir, x, axes.at[i]);
    return x;
}

static tslt_val *reverse_sequence(tslt_ir *ir) {
    tslt_val *x = tslt_arg_data(ir, 0);
    tslt_ints axes = TSLT_INTS(tslt_arg_int(ir, 0), tslt_arg_int_or(ir, 1, 0));
    axes = tslt_ir_axes(ir, axes, x->rank);
    TSLT_REQUIRE(ir, axes.at[0] + axes.at[1] == 1,
                 "ONNX needs time and batch on the first two axes");
    tslt_val *lengths = tslt_ir_cast(ir, tslt_arg_input(ir, 1), TSLT_INT64);
    tslt_ir_node *node = tslt_ir_add_node(ir, "ReverseSequence", TSLT_VALS(x, lengths), 1);
    tslt_ir_set_int(ir, node, "time_axis", axes.at[0]);
    tslt_ir_set_int(ir, node, "batch_axis", axes.at[1]);
    return tslt_ir_finish(ir, node);
}

static tslt_val *read_indices(tslt_ir *ir) {
    return tslt_ir_cast(ir, tslt_arg_input(ir, 1), TSLT_INT64);
}

static tslt_val *gather(tslt_ir *ir) {
    tslt_val *x = tslt_arg_data(ir, 0);
    int64_t axis = tslt_ir_axis(ir, tslt_arg_fixed_int(ir, 2, 0, 0), x->rank);
    if (tslt_arg_count(ir) > 1)
        return tslt_ir_gather(ir, x, read_indices(ir), axis);
    bool is_one = tslt_arg_int_count(ir) <= 2;
    return tslt_ir_gather(
        ir, x, is_one ? tslt_ir_int(ir, tslt_arg_int(ir, 1)) : tslt_arg_list(ir, 1, 1), axis);
}

static tslt_val *look_up(tslt_ir *ir) {
    tslt_val *table = tslt_arg_data(ir, 0);
    return tslt_ir_gather(ir, table, read_indices(ir), tslt_ir_axis(ir, 0, table->rank));
}

static tslt_val *gather_nd(tslt_ir *ir) {
    tslt_val *x = tslt_arg_data(ir, 0);
    return tslt_ir_apply(ir, "GatherND", TSLT_VALS(x, read_indices(ir)));
}

/* The text is ONNX's reduction, or "sub". */
static tslt_val *scatter_at(tslt_ir *ir, tslt_val *indices) {
    tslt_val *x = tslt_arg_data(ir, 0);
    tslt_val *updates = tslt_arg_like(ir, 2, x);
    const char *reduction = tslt_step_text(ir, x->dtype);
    if (strcmp(reduction, "sub") == 0) {
        updates = TSLT_FORMULA(ir, "Neg(a)", updates);
        reduction = "add";
    }
    return tslt_ir_apply_text(ir, "ScatterND", TSLT_VALS(x, indices, updates), "reduction",
                              reduction);
}

static tslt_val *scatter_nd(tslt_ir *ir) {
    return scatter_at(ir, read_indices(ir));
}

static tslt_val *scatter_rows(tslt_ir *ir) {
    tslt_val *rows = read_indices(ir);
    return scatter_at(ir, tslt_ir_unsqueeze(ir, rows, TSLT_INTS(rows->rank)));
}

const tslt_sd_rule tslt_sd_indexing_rules[] = {
    {"slice", TSLT_ANY, slice},
    {"strided_slice", TSLT_ANY, strided_slice},
    {"stridedslice", TSLT_ANY, strided_slice},
    {"reverse", TSLT_ANY, reverse},
    {"reverse_v2", TSLT_ANY, reverse},
    {"reverse_sequence", TSLT_NUMBERS | TSLT_BOOLS, reverse_sequence},
    {"gather", TSLT_ANY, gather},
    {"embedding_lookup", TSLT_ANY, look_up},
    {"gather_nd", TSLT_ANY, gather_nd},
    {"scatter_nd_update", TSLT_ANY, scatter_nd, "none"},
    {"scatter_nd_add", TSLT_WIDE, scatter_nd, "add"},
    {"scatter_nd_sub", TSLT_WIDE, scatter_nd, "sub"},
    {"scatter_add", TSLT_WIDE, scatter_rows, "add"},
    {"scatter_sub", TSLT_WIDE, scatter_rows, "sub"},
    {"scatter_mul", TSLT_WIDE, scatter_rows, "mul"},
    {"scatter_max", TSLT_WIDE, scatter_rows, "max"},
    {"scatter_min", TSLT_WIDE, scatter_rows, "min"},
    {0},
};
