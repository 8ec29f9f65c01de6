/* How expressions are stored. Each is an atom (a symbol, a quotient, a minimum...) or a polynomial
 * in atoms. */
#ifndef TSLT_GRAPH_LENGTHS_EXPRESSION_H
#define TSLT_GRAPH_LENGTHS_EXPRESSION_H

#include "base/map.h"
#include "graph/lengths/lengths.h"

#define TSLT_MAX_FACTORS 6
#define TSLT_MAX_TERMS 12

typedef enum tslt_expression_kind {
    TSLT_EXPRESSION_UNKNOWN,
    TSLT_EXPRESSION_REAL,
    TSLT_EXPRESSION_SYMBOL,
    TSLT_EXPRESSION_UNNAMED,
    TSLT_EXPRESSION_POLYNOMIAL,
    TSLT_EXPRESSION_QUOTIENT,
    TSLT_EXPRESSION_MIN,
    TSLT_EXPRESSION_MAX,
    TSLT_EXPRESSION_BROADCAST
} tslt_expression_kind;

typedef struct tslt_term {
    int64_t coefficient;
    uint32_t factors[TSLT_MAX_FACTORS]; /* atoms by index, highest first; zeros fill the rest */
} tslt_term;

/* Terms of the highest degree come first, and none is zero. */
typedef struct tslt_polynomial {
    unsigned count;
    bool overflowed; /* then the terms mean nothing */
    tslt_term terms[TSLT_MAX_TERMS];
} tslt_polynomial;

/* INT64_MIN and INT64_MAX stand for no bound. */
typedef struct tslt_bounds {
    int64_t low, high;
} tslt_bounds;

typedef struct tslt_expression {
    uint8_t kind;
    uint8_t term_count;
    uint8_t size; /* how many parts it has when written out */
    bool is_resolved;
    uint32_t newest; /* the index of its latest unnamed symbol, or 0 */
    tslt_bounds bounds;
    union {
        double real;
        tslt_string name;
        const tslt_term *terms;
        tslt_length operands[2];
    };
} tslt_expression;

struct tslt_lengths {
    tslt_arena *arena;
    TSLT_LIST(tslt_expression) expressions; /* the first is the unknown one */
    tslt_map symbols, contents;             /* to an expression's index */
    bool failed;
};

static inline uint32_t tslt_expression_index(tslt_length length) {
    return (uint32_t)(length - TSLT_UNKNOWN_LENGTH);
}

static inline tslt_length tslt_expression_length(uint32_t index) {
    return TSLT_UNKNOWN_LENGTH + index;
}

/* Valid until the next expression is made. */
static inline tslt_expression *tslt_expression_of(const tslt_lengths *lengths, tslt_length length) {
    return &lengths->expressions.items[tslt_expression_index(length)];
}

static inline bool tslt_expression_is(const tslt_lengths *lengths, tslt_length length,
                                      tslt_expression_kind kind) {
    return !tslt_length_is_number(length) && tslt_expression_of(lengths, length)->kind == kind;
}

/* Whether arithmetic can use it. */
static inline bool tslt_length_is_integer(const tslt_lengths *lengths, tslt_length length) {
    return tslt_length_is_number(length) ||
           tslt_expression_of(lengths, length)->kind > TSLT_EXPRESSION_REAL;
}

/* ---- store.c ---- */

tslt_length tslt_length_of_operation(tslt_lengths *lengths, tslt_expression_kind kind,
                                     tslt_length a, tslt_length b, tslt_bounds bounds);
tslt_length tslt_length_of_polynomial(tslt_lengths *lengths, const tslt_polynomial *polynomial);

/* ---- arithmetic.c ---- */

static inline void tslt_polynomial_clear(tslt_polynomial *polynomial) {
    polynomial->count = 0;
    polynomial->overflowed = false;
}

void tslt_polynomial_add_term(tslt_polynomial *sum, const tslt_term *term, int64_t scale);
void tslt_polynomial_add(tslt_polynomial *sum, const tslt_lengths *lengths, tslt_length length,
                         int64_t scale);

/* ---- order.c ---- */

tslt_bounds tslt_length_bounds(const tslt_lengths *lengths, tslt_length length);
tslt_bounds tslt_polynomial_bounds(const tslt_lengths *lengths, const tslt_polynomial *polynomial);

/* `divisor` is not zero, and the quotient fits. */
static inline int64_t tslt_floor_divide(int64_t value, int64_t divisor) {
    return value / divisor - (value % divisor != 0 && (value < 0) != (divisor < 0));
}

#endif
