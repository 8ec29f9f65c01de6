/* Lengths of axes, and the elements of small tensors, as numbers or as expressions in symbols. */
#ifndef TSLT_GRAPH_LENGTHS_LENGTHS_H
#define TSLT_GRAPH_LENGTHS_LENGTHS_H

#include "base/buffer.h"

/* A number stands for itself, except in one range far below zero, whose members stand for the
 * expressions of a tslt_lengths. Expressions are kept in a normal form and stored once, so `==`
 * proves two lengths equal, unless they are TSLT_UNKNOWN_LENGTH. `!=` proves nothing. */
typedef int64_t tslt_length;
typedef struct tslt_lengths tslt_lengths;

#define TSLT_UNKNOWN_LENGTH (-INT64_C(0x5A5A5A5A00000000))

static inline bool tslt_length_is_number(tslt_length length) {
    return (uint64_t)length - (uint64_t)TSLT_UNKNOWN_LENGTH > UINT32_MAX;
}

/* For a number from a file, which may lie in the reserved range. */
static inline tslt_length tslt_length_of(int64_t number) {
    return tslt_length_is_number(number) ? number : TSLT_UNKNOWN_LENGTH;
}

/* NULL if memory runs out. If it does so later, results are unknown and `failed` says so. */
tslt_lengths *tslt_lengths_new(tslt_arena *arena);
bool tslt_lengths_failed(const tslt_lengths *lengths);

/* A symbol is 0 or more. The name is borrowed. */
tslt_length tslt_length_symbol(tslt_lengths *lengths, tslt_string name);
/* A new symbol without a name, for a length that only a run can tell. */
tslt_length tslt_length_unnamed(tslt_lengths *lengths);

/* Whether it is a number, or an expression whose symbols all have names. */
bool tslt_length_is_resolved(const tslt_lengths *lengths, tslt_length length);

/* Tells the unnamed symbols made from now on from the earlier ones. */
uint32_t tslt_lengths_mark(const tslt_lengths *lengths);
bool tslt_length_is_newer(const tslt_lengths *lengths, tslt_length length, uint32_t mark);

/* The element of a float tensor: a whole number is itself, and any other is stored. */
tslt_length tslt_length_of_real(tslt_lengths *lengths, double real);
bool tslt_length_to_real(const tslt_lengths *lengths, tslt_length length, double *out);

/* ---- Arithmetic. The result is unknown if an operand is, or if it grows too large. ---- */

tslt_length tslt_length_add(tslt_lengths *lengths, tslt_length a, tslt_length b);
tslt_length tslt_length_subtract(tslt_lengths *lengths, tslt_length a, tslt_length b);
tslt_length tslt_length_multiply(tslt_lengths *lengths, tslt_length a, tslt_length b);
tslt_length tslt_length_divide(tslt_lengths *lengths, tslt_length a, tslt_length b); /* floor */
tslt_length tslt_length_min(tslt_lengths *lengths, tslt_length a, tslt_length b);
tslt_length tslt_length_max(tslt_lengths *lengths, tslt_length a, tslt_length b);
tslt_length tslt_length_product(tslt_lengths *lengths, const tslt_length *factors, size_t count);

/* The length that two give when they are broadcast, provided that they can be. */
tslt_length tslt_length_broadcast(tslt_lengths *lengths, tslt_length a, tslt_length b);

/* The plainer of two lengths that must be equal. */
tslt_length tslt_length_plainer(const tslt_lengths *lengths, tslt_length a, tslt_length b);

/* ---- What is certain, whatever the symbols are. False means "not proved". ---- */

bool tslt_length_at_most(tslt_lengths *lengths, tslt_length a, tslt_length b);
bool tslt_length_below(tslt_lengths *lengths, tslt_length a, tslt_length b);
bool tslt_length_differs(tslt_lengths *lengths, tslt_length a, tslt_length b);

/* Records that an expression is 0 or more, since every run has an axis of that length. */
void tslt_length_note_axis(tslt_lengths *lengths, tslt_length length);

/* Writes "768", "batch*sequence" or "min(512, (n + 1)//2)", and "?" for what is not resolved. */
void tslt_length_append(tslt_buffer *text, const tslt_lengths *lengths, tslt_length length);

#endif
