/* Sums, products and quotients of lengths, kept as polynomials in normal form. */
#include "graph/lengths/expression.h"

#include <stdlib.h>

#define UNKNOWN TSLT_UNKNOWN_LENGTH

static size_t degree_of(const tslt_term *term) {
    size_t degree = 0;
    while (degree < TSLT_MAX_FACTORS && term->factors[degree])
        degree++;
    return degree;
}

/* Negative if `a` comes first. Multiplying both by an atom keeps the order, which division needs.
 */
static int compare_terms(const tslt_term *a, const tslt_term *b) {
    size_t first = degree_of(a), second = degree_of(b);
    if (first != second)
        return first > second ? -1 : 1;
    for (size_t f = first; f--;)
        if (a->factors[f] != b->factors[f])
            return a->factors[f] < b->factors[f] ? -1 : 1;
    return 0;
}

void tslt_polynomial_add_term(tslt_polynomial *sum, const tslt_term *term, int64_t scale) {
    int64_t added;
    sum->overflowed |= !tslt_multiply(term->coefficient, scale, &added);
    if (!added || sum->overflowed)
        return;
    size_t at = 0;
    int order = 1;
    while (at < sum->count && (order = compare_terms(term, &sum->terms[at])) > 0)
        at++;
    tslt_term *place = &sum->terms[at];
    if (!order) {
        sum->overflowed = !tslt_add(place->coefficient, added, &place->coefficient);
        if (!place->coefficient)
            memmove(place, place + 1, (--sum->count - at) * sizeof *place);
    } else if (sum->count == TSLT_MAX_TERMS) {
        sum->overflowed = true;
    } else {
        memmove(place + 1, place, (sum->count++ - at) * sizeof *place);
        *place = *term;
        place->coefficient = added;
    }
}

void tslt_polynomial_add(tslt_polynomial *sum, const tslt_lengths *lengths, tslt_length length,
                         int64_t scale) {
    if (tslt_length_is_number(length)) {
        tslt_polynomial_add_term(sum, &(tslt_term){.coefficient = length}, scale);
    } else if (tslt_expression_is(lengths, length, TSLT_EXPRESSION_POLYNOMIAL)) {
        const tslt_expression *added = tslt_expression_of(lengths, length);
        for (size_t i = 0; i < added->term_count; i++)
            tslt_polynomial_add_term(sum, &added->terms[i], scale);
    } else {
        sum->overflowed |= !tslt_length_is_integer(lengths, length);
        tslt_term atom = {.coefficient = 1, .factors = {tslt_expression_index(length)}};
        tslt_polynomial_add_term(sum, &atom, scale);
    }
}

static void expand(const tslt_lengths *lengths, tslt_length length, tslt_polynomial *out) {
    tslt_polynomial_clear(out);
    tslt_polynomial_add(out, lengths, length, 1);
}

static tslt_length add_scaled(tslt_lengths *lengths, tslt_length a, tslt_length b, int64_t scale) {
    tslt_polynomial sum;
    expand(lengths, a, &sum);
    tslt_polynomial_add(&sum, lengths, b, scale);
    return tslt_length_of_polynomial(lengths, &sum);
}

tslt_length tslt_length_add(tslt_lengths *lengths, tslt_length a, tslt_length b) {
    int64_t sum;
    if (tslt_length_is_number(a) && tslt_length_is_number(b))
        return tslt_add(a, b, &sum) ? tslt_length_of(sum) : UNKNOWN;
    return add_scaled(lengths, a, b, 1);
}

tslt_length tslt_length_subtract(tslt_lengths *lengths, tslt_length a, tslt_length b) {
    int64_t difference;
    if (tslt_length_is_number(a) && tslt_length_is_number(b))
        return __builtin_sub_overflow(a, b, &difference) ? UNKNOWN : tslt_length_of(difference);
    return add_scaled(lengths, a, b, -1);
}

/* Adds `scale` times the product of a term and a polynomial. */
static void add_product(tslt_polynomial *sum, const tslt_term *a, const tslt_polynomial *b,
                        int64_t scale) {
    for (const tslt_term *other = b->terms; other < b->terms + b->count; other++) {
        size_t left = degree_of(a), right = degree_of(other);
        tslt_term product = {0};
        sum->overflowed |= left + right > TSLT_MAX_FACTORS ||
                           !tslt_multiply(a->coefficient, other->coefficient, &product.coefficient);
        if (sum->overflowed)
            return;
        for (size_t f = left + right; f--;)
            product.factors[f] =
                !right || (left && a->factors[left - 1] < other->factors[right - 1])
                    ? a->factors[--left]
                    : other->factors[--right];
        tslt_polynomial_add_term(sum, &product, scale);
    }
}

tslt_length tslt_length_multiply(tslt_lengths *lengths, tslt_length a, tslt_length b) {
    int64_t number;
    if (tslt_length_is_number(a) && tslt_length_is_number(b))
        return tslt_multiply(a, b, &number) ? tslt_length_of(number) : UNKNOWN;
    if (a == 1 || b == 1)
        return a == 1 ? b : a;
    tslt_polynomial left, right, product;
    expand(lengths, a, &left);
    expand(lengths, b, &right);
    tslt_polynomial_clear(&product);
    product.overflowed = left.overflowed || right.overflowed;
    for (size_t i = 0; i < left.count; i++)
        add_product(&product, &left.terms[i], &right, 1);
    return tslt_length_of_polynomial(lengths, &product);
}

tslt_length tslt_length_product(tslt_lengths *lengths, const tslt_length *factors, size_t count) {
    tslt_length numbers = 1, others = 1;
    for (size_t i = 0; i < count; i++) {
        if (!factors[i])
            return 0;
        tslt_length *part = tslt_length_is_number(factors[i]) ? &numbers : &others;
        *part = tslt_length_multiply(lengths, *part, factors[i]);
    }
    return tslt_length_multiply(lengths, numbers, others);
}

/* ---- Division ---- */

static bool divide_term(const tslt_term *a, const tslt_term *b, tslt_term *out) {
    if (a->coefficient == INT64_MIN || a->coefficient % b->coefficient)
        return false;
    *out = (tslt_term){.coefficient = a->coefficient / b->coefficient};
    size_t kept = 0, matched = 0, needed = degree_of(b);
    for (size_t f = 0; f < degree_of(a); f++)
        if (matched < needed && a->factors[f] == b->factors[matched])
            matched++;
        else
            out->factors[kept++] = a->factors[f];
    return matched == needed;
}

/* Long division. Unknown if it leaves a remainder. */
static tslt_length divide_exactly(tslt_lengths *lengths, tslt_length a, tslt_length b) {
    tslt_polynomial rest, divisor, quotient;
    expand(lengths, a, &rest);
    expand(lengths, b, &divisor);
    tslt_polynomial_clear(&quotient);
    while (rest.count && divisor.count && !rest.overflowed && !quotient.overflowed) {
        tslt_term next;
        if (!divide_term(rest.terms, divisor.terms, &next))
            return UNKNOWN;
        tslt_polynomial_add_term(&quotient, &next, 1);
        add_product(&rest, &next, &divisor, -1);
    }
    return rest.count || rest.overflowed ? UNKNOWN : tslt_length_of_polynomial(lengths, &quotient);
}

static int64_t common_divisor(int64_t a, int64_t b) {
    return b ? common_divisor(b, a % b) : a;
}

static tslt_length quotient_atom(tslt_lengths *lengths, tslt_length a, tslt_length b) {
    tslt_bounds above = tslt_length_bounds(lengths, a), bounds = {INT64_MIN, INT64_MAX};
    if (tslt_length_is_number(b) && b > 0)
        bounds =
            (tslt_bounds){above.low == INT64_MIN ? INT64_MIN : tslt_floor_divide(above.low, b),
                          above.high == INT64_MAX ? INT64_MAX : tslt_floor_divide(above.high, b)};
    else if (above.low >= 0 && tslt_length_bounds(lengths, b).low >= 0)
        bounds = (tslt_bounds){0, above.high};
    if (bounds.low == bounds.high)
        return tslt_length_of(bounds.low);
    return tslt_length_of_operation(lengths, TSLT_EXPRESSION_QUOTIENT, a, b, bounds);
}

/* (x//a + k)//b is (x + k*a)//(a*b), which keeps the lengths of stacked convolutions short. */
static tslt_length divide_rest(tslt_lengths *lengths, const tslt_polynomial *rest,
                               int64_t divisor) {
    const tslt_term *first = rest->terms;
    tslt_length atom = tslt_expression_length(first->factors[0]);
    bool is_shifted_atom = first->coefficient == 1 && !first->factors[1] &&
                           (rest->count == 1 || (rest->count == 2 && !first[1].factors[0]));
    if (is_shifted_atom && tslt_expression_is(lengths, atom, TSLT_EXPRESSION_QUOTIENT)) {
        tslt_length x = tslt_expression_of(lengths, atom)->operands[0],
                    a = tslt_expression_of(lengths, atom)->operands[1];
        if (tslt_length_is_number(a) && a > 0)
            return tslt_length_divide(
                lengths, add_scaled(lengths, x, a, rest->count == 2 ? first[1].coefficient : 0),
                tslt_length_multiply(lengths, a, divisor));
    }
    tslt_length dividend = tslt_length_of_polynomial(lengths, rest);
    return dividend == UNKNOWN ? UNKNOWN : quotient_atom(lengths, dividend, divisor);
}

/* Takes out all that the divisor divides, so that equal quotients get one form. */
static tslt_length divide_by_number(tslt_lengths *lengths, tslt_length a, int64_t divisor) {
    tslt_polynomial all, whole, rest;
    expand(lengths, a, &all);
    tslt_polynomial_clear(&whole);
    tslt_polynomial_clear(&rest);
    int64_t common = divisor;
    for (size_t i = 0; i < all.count; i++) {
        tslt_term term = all.terms[i], part = term;
        int64_t remainder = term.coefficient % divisor;
        if (!term.factors[0]) {
            part.coefficient = tslt_floor_divide(term.coefficient, divisor);
            term.coefficient = remainder < 0 ? remainder + divisor : remainder;
        } else {
            part.coefficient = remainder ? 0 : term.coefficient / divisor;
            term.coefficient = remainder ? term.coefficient : 0;
            common = common_divisor(common, llabs(remainder));
        }
        tslt_polynomial_add_term(&whole, &part, 1);
        tslt_polynomial_add_term(&rest, &term, 1);
    }
    if (rest.count && rest.terms->factors[0]) {
        for (size_t i = 0; i < rest.count; i++)
            rest.terms[i].coefficient /= common;
        rest.count -= !rest.terms[rest.count - 1].coefficient;
        tslt_polynomial_add(&whole, lengths, divide_rest(lengths, &rest, divisor / common), 1);
    }
    return tslt_length_of_polynomial(lengths, &whole);
}

tslt_length tslt_length_divide(tslt_lengths *lengths, tslt_length a, tslt_length b) {
    if (!b || !tslt_length_is_integer(lengths, a) || !tslt_length_is_integer(lengths, b))
        return UNKNOWN;
    if (b == 1 || b == -1)
        return tslt_length_multiply(lengths, a, b);
    if (tslt_length_is_number(a) && tslt_length_is_number(b))
        return tslt_length_of(tslt_floor_divide(a, b));
    if (tslt_length_is_number(b) && b > 0)
        return divide_by_number(lengths, a, b);
    tslt_length exact = divide_exactly(lengths, a, b);
    return exact != UNKNOWN ? exact : quotient_atom(lengths, a, b);
}
