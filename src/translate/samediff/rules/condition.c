/* Ops that test each element with one of ND4J's Conditions. */
#include "translate/samediff/rules/rules.h"

#define NOT_FINITE "Or(IsNaN(a), IsInf(a))"

/* By ND4J's number for the test. `b` is what it compares with, and `c` the tolerance. */
static const char *const tests[] = {
    "LessOrEqual(Abs(Sub(a, b)), c)",
    "Greater(Abs(Sub(a, b)), c)",
    "Less(a, b)",
    "Greater(a, b)",
    "LessOrEqual(a, b)",
    "GreaterOrEqual(a, b)",
    "Less(Abs(a), b)",
    "Greater(Abs(a), b)",
    "IsInf(a)",
    "IsNaN(a)",
    "Equal(a, b)", /* Java calls it absEquals */
    "Not(Equal(a, b))",
    "GreaterOrEqual(Abs(a), b)",
    "LessOrEqual(Abs(a), b)",
    ("Not(" NOT_FINITE ")"),
    NOT_FINITE,
};

tslt_val *tslt_arg_matches(tslt_ir *ir, tslt_val *x, size_t first) {
    double test = tslt_arg_real(ir, first + 1);
    TSLT_REQUIRE(ir, test >= 0 && test < (int)TSLT_COUNT(tests), "its condition is %g", test);
    tslt_val *other = tslt_ir_number(ir, x->dtype, tslt_arg_real(ir, 0));
    return TSLT_FORMULA(ir, tests[(size_t)test], x, other,
                        tslt_ir_number(ir, x->dtype, tslt_arg_real(ir, first)));
}

static tslt_val *match(tslt_ir *ir) {
    return tslt_arg_matches(ir, tslt_arg_data(ir, 0), 1);
}

/* What matches takes the value of a second input, or else the second real setting. */
static tslt_val *replace(tslt_ir *ir) {
    tslt_val *x = tslt_arg_data(ir, 0);
    tslt_val *other = tslt_arg_count(ir) > 1 ? tslt_arg_like(ir, 1, x)
                                             : tslt_ir_number(ir, x->dtype, tslt_arg_real(ir, 1));
    return TSLT_FORMULA(ir, "Where(c, b, a)", x, other, tslt_arg_matches(ir, x, 2));
}

const tslt_sd_rule tslt_sd_condition_rules[] = {
    {"match_condition_transform", TSLT_NUMBERS, match},
    {"cas", TSLT_NUMBERS, replace},
    {"car", TSLT_NUMBERS, replace},
    {0},
};
