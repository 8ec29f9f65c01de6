/* Proving one length to be at most another, and what follows: minima, maxima and broadcasts. */
#include "graph/lengths/expression.h"

#define UNKNOWN TSLT_UNKNOWN_LENGTH
/* How many atoms a proof may take apart. Its cost triples with each. */
#define PROOF_DEPTH 4

/* ---- Bounds ---- */

static bool is_open(int64_t bound) {
    return bound == INT64_MIN || bound == INT64_MAX;
}

static int64_t bound_product(int64_t a, int64_t b) {
    int64_t product;
    if (!a || !b)
        return 0;
    if (is_open(a) || is_open(b) || !tslt_multiply(a, b, &product))
        return (a < 0) == (b < 0) ? INT64_MAX : INT64_MIN;
    return product;
}

static int64_t bound_sum(int64_t a, int64_t b, int64_t open) {
    int64_t sum;
    return is_open(a) || is_open(b) || !tslt_add(a, b, &sum) ? open : sum;
}

static int64_t lesser(int64_t a, int64_t b) {
    return a < b ? a : b;
}

static int64_t greater(int64_t a, int64_t b) {
    return a > b ? a : b;
}

static tslt_bounds multiply_bounds(tslt_bounds a, tslt_bounds b) {
    int64_t p = bound_product(a.low, b.low), q = bound_product(a.low, b.high),
            r = bound_product(a.high, b.low), s = bound_product(a.high, b.high);
    return (tslt_bounds){lesser(lesser(p, q), lesser(r, s)), greater(greater(p, q), greater(r, s))};
}

tslt_bounds tslt_length_bounds(const tslt_lengths *lengths, tslt_length length) {
    return tslt_length_is_number(length) ? (tslt_bounds){length, length}
                                         : tslt_expression_of(lengths, length)->bounds;
}

tslt_bounds tslt_polynomial_bounds(const tslt_lengths *lengths, const tslt_polynomial *polynomial) {
    tslt_bounds sum = {0, 0};
    for (size_t i = 0; i < polynomial->count; i++) {
        const tslt_term *term = &polynomial->terms[i];
        tslt_bounds product = {term->coefficient, term->coefficient};
        for (size_t f = 0; f < TSLT_MAX_FACTORS && term->factors[f]; f++)
            product = multiply_bounds(product, lengths->expressions.items[term->factors[f]].bounds);
        sum = (tslt_bounds){bound_sum(sum.low, product.low, INT64_MIN),
                            bound_sum(sum.high, product.high, INT64_MAX)};
    }
    return sum;
}

void tslt_length_note_axis(tslt_lengths *lengths, tslt_length length) {
    if (tslt_length_is_number(length) || !tslt_length_is_integer(lengths, length))
        return;
    tslt_expression *axis = tslt_expression_of(lengths, length);
    if (axis->bounds.low >= 0 || axis->bounds.high < 0)
        return;
    axis->bounds.low = 0;
    if (axis->kind != TSLT_EXPRESSION_POLYNOMIAL || axis->term_count != 2)
        return;
    /* If k*x + c is 0 or more, x is at least -c/k. */
    const tslt_term *x = &axis->terms[0], *c = &axis->terms[1];
    if (x->coefficient > 0 && !x->factors[1] && !c->factors[0] && c->coefficient != INT64_MIN) {
        tslt_bounds *bounds = &lengths->expressions.items[x->factors[0]].bounds;
        bounds->low = greater(bounds->low, -tslt_floor_divide(c->coefficient, x->coefficient));
    }
}

/* ---- Proofs ---- */

static bool is_not_negative(const tslt_lengths *lengths, const tslt_polynomial *sum, int depth);

/* Whether the sum is still 0 or more when the atom that is its term `at` becomes (a + b)/scale. */
static bool holds_with(const tslt_lengths *lengths, const tslt_polynomial *sum, size_t at,
                       tslt_length a, tslt_length b, int64_t scale, int depth) {
    tslt_polynomial scaled;
    tslt_polynomial_clear(&scaled);
    for (size_t i = 0; i < sum->count; i++)
        if (i != at)
            tslt_polynomial_add_term(&scaled, &sum->terms[i], scale);
    tslt_polynomial_add(&scaled, lengths, a, sum->terms[at].coefficient);
    tslt_polynomial_add(&scaled, lengths, b, sum->terms[at].coefficient);
    /* The sum is whole, so it is enough that it be above -1. */
    tslt_polynomial_add(&scaled, lengths, scale - 1, 1);
    return is_not_negative(lengths, &scaled, depth - 1);
}

static const tslt_expression *lone_atom(const tslt_lengths *lengths, const tslt_term *term) {
    return &lengths->expressions.items[term->factors[1] ? 0 : term->factors[0]];
}

static bool is_not_negative(const tslt_lengths *lengths, const tslt_polynomial *sum, int depth) {
    if (sum->overflowed)
        return false;
    tslt_bounds bounds = tslt_polynomial_bounds(lengths, sum);
    if (bounds.low >= 0 || bounds.high < 0 || !depth)
        return bounds.low >= 0;
    /* A minimum that is added, or a maximum that is taken away, may be either operand. */
    for (size_t i = 0; i < sum->count; i++) {
        const tslt_expression *atom = lone_atom(lengths, &sum->terms[i]);
        if (atom->kind ==
            (sum->terms[i].coefficient > 0 ? TSLT_EXPRESSION_MIN : TSLT_EXPRESSION_MAX))
            return holds_with(lengths, sum, i, atom->operands[0], 0, 1, depth) &&
                   holds_with(lengths, sum, i, atom->operands[1], 0, 1, depth);
    }
    for (size_t i = 0; i < sum->count; i++) {
        const tslt_expression *atom = lone_atom(lengths, &sum->terms[i]);
        if (atom->kind < TSLT_EXPRESSION_QUOTIENT || atom->kind > TSLT_EXPRESSION_MAX)
            continue;
        tslt_length a = atom->operands[0], b = atom->operands[1];
        /* Any other adds at least as much as either operand, or as their mean. */
        if (atom->kind != TSLT_EXPRESSION_QUOTIENT)
            return holds_with(lengths, sum, i, a, 0, 1, depth) ||
                   holds_with(lengths, sum, i, b, 0, 1, depth) ||
                   holds_with(lengths, sum, i, a, b, 2, depth);
        /* a//b lies between (a - b + 1)/b and a/b. */
        if (tslt_length_is_number(b) && b > 0)
            return holds_with(lengths, sum, i, a,
                              sum->terms[i].coefficient > 0 ? tslt_length_of(1 - b) : 0, b, depth);
    }
    return false;
}

/* Whether a + gap <= b, for a gap of 0 or 1. */
static bool is_ordered(const tslt_lengths *lengths, tslt_length a, int64_t gap, tslt_length b) {
    if (tslt_length_is_number(a) && tslt_length_is_number(b))
        return gap ? a < b : a <= b;
    if (!tslt_length_is_integer(lengths, a) || !tslt_length_is_integer(lengths, b))
        return false;
    tslt_bounds first = tslt_length_bounds(lengths, a), second = tslt_length_bounds(lengths, b);
    if (gap ? first.high < second.low : first.high <= second.low)
        return true;
    if (a == b)
        return !gap;
    tslt_polynomial difference;
    tslt_polynomial_clear(&difference);
    tslt_polynomial_add(&difference, lengths, b, 1);
    tslt_polynomial_add(&difference, lengths, a, -1);
    tslt_polynomial_add(&difference, lengths, gap, -1);
    return is_not_negative(lengths, &difference, PROOF_DEPTH);
}

bool tslt_length_at_most(tslt_lengths *lengths, tslt_length a, tslt_length b) {
    return is_ordered(lengths, a, 0, b);
}

bool tslt_length_below(tslt_lengths *lengths, tslt_length a, tslt_length b) {
    return is_ordered(lengths, a, 1, b);
}

bool tslt_length_differs(tslt_lengths *lengths, tslt_length a, tslt_length b) {
    return a != b && (is_ordered(lengths, a, 1, b) || is_ordered(lengths, b, 1, a));
}

/* ---- Choosing ---- */

/* For an operation whose operands may change places. A number comes first. */
static tslt_length in_order(tslt_lengths *lengths, tslt_expression_kind kind, tslt_length a,
                            tslt_length b, tslt_bounds bounds) {
    if (!tslt_length_is_integer(lengths, a) || !tslt_length_is_integer(lengths, b))
        return UNKNOWN;
    bool swaps = tslt_length_is_number(b) || (!tslt_length_is_number(a) && b < a);
    return tslt_length_of_operation(lengths, kind, swaps ? b : a, swaps ? a : b, bounds);
}

tslt_length tslt_length_min(tslt_lengths *lengths, tslt_length a, tslt_length b) {
    if (tslt_length_at_most(lengths, a, b))
        return a;
    if (tslt_length_at_most(lengths, b, a))
        return b;
    tslt_bounds p = tslt_length_bounds(lengths, a), q = tslt_length_bounds(lengths, b);
    return in_order(lengths, TSLT_EXPRESSION_MIN, a, b,
                    (tslt_bounds){lesser(p.low, q.low), lesser(p.high, q.high)});
}

tslt_length tslt_length_max(tslt_lengths *lengths, tslt_length a, tslt_length b) {
    if (tslt_length_at_most(lengths, b, a))
        return a;
    if (tslt_length_at_most(lengths, a, b))
        return b;
    tslt_bounds p = tslt_length_bounds(lengths, a), q = tslt_length_bounds(lengths, b);
    return in_order(lengths, TSLT_EXPRESSION_MAX, a, b,
                    (tslt_bounds){greater(p.low, q.low), greater(p.high, q.high)});
}

/* Whether broadcasting `part` against `whole` can only give `whole`. */
static bool is_absorbed(tslt_lengths *lengths, tslt_length part, tslt_length whole) {
    if (part == whole || part == 1)
        return true;
    if (tslt_expression_is(lengths, whole, TSLT_EXPRESSION_BROADCAST)) {
        tslt_expression both = *tslt_expression_of(lengths, whole);
        return is_absorbed(lengths, part, both.operands[0]) ||
               is_absorbed(lengths, part, both.operands[1]);
    }
    /* The smaller gives way, unless it is 0 and the larger is not. */
    return tslt_length_at_most(lengths, part, whole) &&
           tslt_length_at_most(lengths, tslt_length_min(lengths, whole, 1), part);
}

tslt_length tslt_length_broadcast(tslt_lengths *lengths, tslt_length a, tslt_length b) {
    if (a == b || a == 1 || b == 1)
        return a == 1 ? b : a;
    bool a_stays = tslt_length_differs(lengths, a, 1), b_stays = tslt_length_differs(lengths, b, 1);
    if (a_stays || b_stays)
        return a_stays && b_stays ? tslt_length_plainer(lengths, a, b) : a_stays ? a : b;
    if (is_absorbed(lengths, b, a))
        return a;
    if (is_absorbed(lengths, a, b))
        return b;
    tslt_bounds p = tslt_length_bounds(lengths, a), q = tslt_length_bounds(lengths, b);
    return in_order(lengths, TSLT_EXPRESSION_BROADCAST, a, b,
                    (tslt_bounds){lesser(p.low, q.low), greater(p.high, q.high)});
}
