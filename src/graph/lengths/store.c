/* Storing each expression once, and writing it out. */
#include "base/text.h"
#include "graph/lengths/expression.h"

#include <math.h>

/* A larger expression helps nobody, and sizes could otherwise double with each node. */
#define LARGEST_SIZE 48

static const tslt_bounds unbounded = {INT64_MIN, INT64_MAX};

static tslt_length push(tslt_lengths *self, tslt_expression expression) {
    if (self->expressions.count < UINT32_MAX &&
        TSLT_PUSH(self->arena, self->expressions, expression))
        return tslt_expression_length((uint32_t)self->expressions.count - 1);
    self->failed = true;
    return TSLT_UNKNOWN_LENGTH;
}

tslt_lengths *tslt_lengths_new(tslt_arena *arena) {
    tslt_lengths *self = TSLT_NEW(arena, tslt_lengths);
    if (!self)
        return NULL;
    self->arena = arena;
    push(self, (tslt_expression){.bounds = unbounded, .size = UINT8_MAX});
    return self->failed ? NULL : self;
}

bool tslt_lengths_failed(const tslt_lengths *lengths) {
    return lengths->failed;
}

/* `key` must live as long as the map. */
static tslt_length enter(tslt_lengths *self, tslt_map *map, tslt_string key,
                         tslt_expression expression) {
    size_t *index = key.data ? tslt_map_at(map, self->arena, key) : NULL;
    if (!index) {
        self->failed = true;
        return TSLT_UNKNOWN_LENGTH;
    }
    if (*index == TSLT_ABSENT)
        *index = tslt_expression_index(push(self, expression));
    return tslt_expression_length((uint32_t)*index);
}

/* The keys of polynomials and of other expressions differ in size. */
static tslt_length intern(tslt_lengths *self, const void *key, size_t size,
                          tslt_expression expression) {
    size_t index = tslt_map_get(&self->contents, (tslt_string){key, size});
    if (index != TSLT_ABSENT)
        return tslt_expression_length((uint32_t)index);
    void *kept = tslt_arena_copy(self->arena, key, size);
    if (expression.kind == TSLT_EXPRESSION_POLYNOMIAL)
        expression.terms = kept;
    return enter(self, &self->contents, (tslt_string){kept, size}, expression);
}

tslt_length tslt_length_symbol(tslt_lengths *lengths, tslt_string name) {
    return enter(lengths, &lengths->symbols, name,
                 (tslt_expression){.kind = TSLT_EXPRESSION_SYMBOL,
                                   .size = 1,
                                   .is_resolved = true,
                                   .bounds = {0, INT64_MAX},
                                   .name = name});
}

tslt_length tslt_length_unnamed(tslt_lengths *lengths) {
    return push(lengths, (tslt_expression){.kind = TSLT_EXPRESSION_UNNAMED,
                                           .size = 1,
                                           .newest = tslt_lengths_mark(lengths),
                                           .bounds = {0, INT64_MAX}});
}

tslt_length tslt_length_of_real(tslt_lengths *lengths, double real) {
    if (fabs(real) < 0x1p53 && real == (double)(int64_t)real && (real != 0 || !signbit(real)))
        return (int64_t)real;
    int64_t key[3] = {TSLT_EXPRESSION_REAL};
    tslt_store_f64(&key[1], real);
    return intern(lengths, key, sizeof key,
                  (tslt_expression){
                      .kind = TSLT_EXPRESSION_REAL, .size = 1, .bounds = unbounded, .real = real});
}

bool tslt_length_to_real(const tslt_lengths *lengths, tslt_length length, double *out) {
    bool is_stored = tslt_expression_is(lengths, length, TSLT_EXPRESSION_REAL);
    *out = is_stored ? tslt_expression_of(lengths, length)->real : (double)length;
    return is_stored || tslt_length_is_number(length);
}

/* Gives the size of the part. */
static unsigned include(const tslt_lengths *self, tslt_expression *whole, tslt_length part) {
    if (tslt_length_is_number(part))
        return 1;
    const tslt_expression *inner = tslt_expression_of(self, part);
    whole->is_resolved &= inner->is_resolved;
    whole->newest = (uint32_t)tslt_max(whole->newest, inner->newest);
    return inner->size;
}

tslt_length tslt_length_of_operation(tslt_lengths *lengths, tslt_expression_kind kind,
                                     tslt_length a, tslt_length b, tslt_bounds bounds) {
    tslt_expression made = {.kind = kind,
                            .is_resolved = kind != TSLT_EXPRESSION_BROADCAST,
                            .bounds = bounds,
                            .operands = {a, b}};
    unsigned size = 1 + include(lengths, &made, a) + include(lengths, &made, b);
    made.size = (uint8_t)size;
    int64_t key[3] = {kind, a, b};
    return size > LARGEST_SIZE ? TSLT_UNKNOWN_LENGTH : intern(lengths, key, sizeof key, made);
}

tslt_length tslt_length_of_polynomial(tslt_lengths *lengths, const tslt_polynomial *polynomial) {
    const tslt_term *terms = polynomial->terms;
    if (polynomial->overflowed)
        return TSLT_UNKNOWN_LENGTH;
    if (!polynomial->count || !terms->factors[0])
        return polynomial->count ? tslt_length_of(terms->coefficient) : 0;
    if (polynomial->count == 1 && terms->coefficient == 1 && !terms->factors[1])
        return tslt_expression_length(terms->factors[0]);
    tslt_expression made = {.kind = TSLT_EXPRESSION_POLYNOMIAL,
                            .term_count = (uint8_t)polynomial->count,
                            .is_resolved = true,
                            .bounds = tslt_polynomial_bounds(lengths, polynomial)};
    unsigned size = polynomial->count;
    for (size_t i = 0; i < polynomial->count; i++)
        for (size_t f = 0; f < TSLT_MAX_FACTORS && terms[i].factors[f]; f++)
            size += include(lengths, &made, tslt_expression_length(terms[i].factors[f]));
    made.size = (uint8_t)size;
    return size > LARGEST_SIZE ? TSLT_UNKNOWN_LENGTH
                               : intern(lengths, terms, polynomial->count * sizeof *terms, made);
}

bool tslt_length_is_resolved(const tslt_lengths *lengths, tslt_length length) {
    return tslt_length_is_number(length) || tslt_expression_of(lengths, length)->is_resolved;
}

uint32_t tslt_lengths_mark(const tslt_lengths *lengths) {
    return (uint32_t)lengths->expressions.count;
}

bool tslt_length_is_newer(const tslt_lengths *lengths, tslt_length length, uint32_t mark) {
    return !tslt_length_is_number(length) && tslt_expression_of(lengths, length)->newest >= mark;
}

tslt_length tslt_length_plainer(const tslt_lengths *lengths, tslt_length a, tslt_length b) {
    if (tslt_length_is_number(a) || tslt_length_is_number(b))
        return tslt_length_is_number(a) ? a : b;
    const tslt_expression *first = tslt_expression_of(lengths, a),
                          *second = tslt_expression_of(lengths, b);
    if (first->is_resolved != second->is_resolved)
        return first->is_resolved ? a : b;
    return first->size <= second->size ? a : b;
}

/* ---- Text ---- */

/* How tightly a place binds what is written in it. */
typedef enum binding {
    ALONE,
    IN_CALL,
    IN_SUM,
    IN_PRODUCT
} binding;

static void append(tslt_buffer *text, const tslt_lengths *self, tslt_length length, binding place);

static bool is_word(tslt_string name) {
    for (size_t i = 0; i < name.size; i++)
        if (strchr(" +-*/(),", name.data[i]))
            return false;
    return true;
}

static void append_term(tslt_buffer *text, const tslt_lengths *self, const tslt_term *term,
                        bool is_first) {
    bool is_negative = term->coefficient < 0;
    uint64_t size = is_negative ? -(uint64_t)term->coefficient : (uint64_t)term->coefficient;
    tslt_buffer_text(text, is_first ? (is_negative ? "-" : "") : (is_negative ? " - " : " + "));
    if (size != 1 || !term->factors[0])
        tslt_buffer_printf(text, "%" PRIu64 "%s", size, term->factors[0] ? "*" : "");
    bool is_product = size != 1 || term->factors[1] || (is_first && is_negative);
    for (size_t f = TSLT_MAX_FACTORS; f--;)
        if (term->factors[f]) {
            append(text, self, tslt_expression_length(term->factors[f]),
                   is_product ? IN_PRODUCT : IN_SUM);
            tslt_buffer_text(text, f ? "*" : "");
        }
}

/* What is added comes before what is taken away. */
static void append_polynomial(tslt_buffer *text, const tslt_lengths *self,
                              const tslt_expression *sum) {
    size_t written = 0;
    for (int negative = 0; negative < 2; negative++)
        for (size_t i = 0; i < sum->term_count; i++)
            if ((sum->terms[i].coefficient < 0) == negative)
                append_term(text, self, &sum->terms[i], !written++);
}

static void append(tslt_buffer *text, const tslt_lengths *self, tslt_length length, binding place) {
    if (tslt_length_is_number(length)) {
        tslt_buffer_integer(text, length);
        return;
    }
    const tslt_expression *it = tslt_expression_of(self, length);
    bool is_call = it->kind == TSLT_EXPRESSION_MIN || it->kind == TSLT_EXPRESSION_MAX;
    bool encloses = it->kind == TSLT_EXPRESSION_SYMBOL ? place >= IN_SUM && !is_word(it->name)
                                                       : is_call || place == IN_PRODUCT;
    if (is_call)
        tslt_buffer_text(text, it->kind == TSLT_EXPRESSION_MIN ? "min" : "max");
    tslt_buffer_text(text, encloses ? "(" : "");
    if (it->kind == TSLT_EXPRESSION_SYMBOL) {
        tslt_buffer_add(text, it->name);
    } else if (it->kind == TSLT_EXPRESSION_POLYNOMIAL) {
        append_polynomial(text, self, it);
    } else {
        append(text, self, it->operands[0], is_call ? IN_CALL : IN_PRODUCT);
        tslt_buffer_text(text, is_call ? ", " : "//");
        append(text, self, it->operands[1], is_call ? IN_CALL : IN_PRODUCT);
    }
    tslt_buffer_text(text, encloses ? ")" : "");
}

void tslt_length_append(tslt_buffer *text, const tslt_lengths *lengths, tslt_length length) {
    if (tslt_length_is_resolved(lengths, length))
        append(text, lengths, length, ALONE);
    else
        tslt_buffer_text(text, "?");
}
