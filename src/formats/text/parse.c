/* Ordinary lines take a quick path that gives up at any doubt. A careful one takes the rest. */
#include "formats/text/parse.h"

#include "base/number.h"
#include "formats/text/fields.h"

#include <math.h>
#if TSLT_X86
#include <emmintrin.h>
#endif

#define EACH_BYTE(byte) (UINT64_C(0x0101010101010101) * (byte))
#define MAX_DIGITS 19 /* that always fit in 64 bits */
#define ONE_AS_BITS UINT64_C(0x3ff0000000000000)
#define LARGE_AS_BITS UINT64_C(0x4340000000000000) /* 2^53 */

#define FIVE_POWERS(first) first, first * 10, first * 100, first * 1000, first * 10000
static const uint64_t powers_of_ten[MAX_DIGITS + 1] = {
    FIVE_POWERS(UINT64_C(1)), FIVE_POWERS(UINT64_C(100000)), FIVE_POWERS(UINT64_C(10000000000)),
    FIVE_POWERS(UINT64_C(1000000000000000))};

/* Which of 64 bytes are not digits. With this at hand, finding the end of one number does not have
 * to wait for the bytes of the one before. */
typedef struct survey {
    const char *start;
    uint64_t others;
} survey;

TSLT_INLINE survey survey_from(const char *start) {
    uint64_t digits = 0;
    for (size_t i = 0; i < 64; i += 16) {
#if TSLT_X86
        __m128i bytes = _mm_loadu_si128((const void *)(start + i));
        __m128i lowest = _mm_add_epi8(bytes, _mm_set1_epi8(128 - '0'));
        __m128i is_digit = _mm_cmplt_epi8(lowest, _mm_set1_epi8(INT8_MIN + 10));
        digits |= (uint64_t)(unsigned)_mm_movemask_epi8(is_digit) << i;
#else
        for (size_t k = i; k < i + 16; k++)
            digits |= (uint64_t)((uint8_t)(start[k] - '0') <= 9) << k;
#endif
    }
    return (survey){start, ~digits | (uint64_t)1 << 63};
}

/* Exact up to MAX_DIGITS + 1. */
TSLT_INLINE size_t count_digits(survey *ahead, const char *at) {
    if (__builtin_expect(at - ahead->start > 62 - MAX_DIGITS, 0))
        *ahead = survey_from(at);
    return (size_t)__builtin_ctzll(ahead->others >> (at - ahead->start));
}

/* Of 0 to 8 digits. */
TSLT_INLINE uint64_t short_value(const char *at, size_t count) {
    uint64_t digits = (tslt_load_u64(at) & EACH_BYTE(15)) << (32 - 4 * count) << (32 - 4 * count);
    digits = (digits * 2561 >> 8) & 0x00ff00ff00ff00ff;
    digits = (digits * 6553601 >> 16) & 0x0000ffff0000ffff;
    return digits * 42949672960001 >> 32;
}

/* Whether a float has more than 16 digits is a toss-up, so no branch asks. */
TSLT_INLINE uint64_t digits_value(const char *at, size_t count) {
    if (count <= 8)
        return short_value(at, count);
    size_t first = tslt_max(count, 16) - 16, second = count - 8 - first;
    return short_value(at, first) * powers_of_ten[16] +
           short_value(at + first, second) * powers_of_ten[8] + short_value(at + count - 8, 8);
}

/* These give the end of the number, or NULL. */
TSLT_INLINE const char *quick_unsigned(survey *ahead, const char *at, uint64_t *out) {
    size_t count = count_digits(ahead, at);
    if (!count || count >= MAX_DIGITS)
        return NULL;
    *out = digits_value(at, count);
    return at + count;
}

/* Gives the bits of a number without a sign. */
TSLT_INLINE const char *quick_real(survey *ahead, const char *at, uint64_t *out) {
    uint64_t digits = (uint8_t)(*at - '0'), exponent = 0;
    size_t count = digits != 0, decimals = 0;
    if (digits <= 9 && at[1] == '.') {
        at++;
    } else {
        count = count_digits(ahead, at);
        if (!(at = quick_unsigned(ahead, at, &digits)))
            return NULL;
    }
    if (*at == '.') {
        decimals = count_digits(ahead, ++at);
        if (count + decimals > MAX_DIGITS)
            return NULL;
        digits = digits * powers_of_ten[decimals] + digits_value(at, decimals);
        at += decimals;
    }
    if ((*at | 0x20) == 'e') {
        uint64_t negative = at[1] == '-';
        at += 1 + (negative | (at[1] == '+'));
        if (!(at = quick_unsigned(ahead, at, &exponent)))
            return NULL;
        exponent = (exponent ^ -negative) + negative;
    }
    *out = tslt_f64_bits_of_decimal(digits, (int64_t)(exponent - decimals));
    return *out < LARGE_AS_BITS ? at : NULL;
}

static const char *any_real(const char *at, const char *last, uint64_t *out,
                            tslt_table_facts *facts) {
    double value = 0;
    at = tslt_parse_f64(at, last, &value);
    facts->has_large_values |= fabs(value) >= 0x1p53;
    tslt_store_f64(out, value);
    return isinf(value) ? NULL : at;
}

TSLT_INLINE const char *quick_value(survey *ahead, const char *at, const char *last, tslt_dtype dtype,
                                    uint64_t *out, tslt_table_facts *facts) {
    uint64_t negative = (dtype != TSLT_UINT64) & (*at == '-'), magnitude = 0;
    if (dtype == TSLT_INT64 || dtype == TSLT_UINT64) {
        at = quick_unsigned(ahead, at + negative, &magnitude);
        *out = (magnitude ^ -negative) + negative;
        return at;
    }
    const char *end = quick_real(ahead, at + negative, &magnitude);
    *out = magnitude | negative << 63;
    return end ? end : any_real(at, last, out, facts);
}

/* NULL unless a field ends at `at`. */
TSLT_INLINE const char *next_field(const char *at) {
    if (!at || *at == '\n' || *at == '\r')
        return at;
    if (*at != ' ' && *at != '\t')
        return NULL;
    while (tslt_is_blank(*++at))
        ;
    return at;
}

/* Gives the start of the next line, or NULL. */
TSLT_INLINE const char *quick_line(const tslt_table_form *form, size_t rank, size_t fields,
                                   const uint64_t *lengths, const char *at, const char *last,
                                   size_t entry, tslt_parsed *out) {
    survey ahead = survey_from(at);
    while (tslt_is_blank(*at))
        at++;
    for (size_t axis = 0; axis < rank; axis++) {
        uint64_t index = 0;
        at = next_field(quick_unsigned(&ahead, at, &index));
        if (!at || index - 1 >= lengths[axis])
            return NULL;
        out->indices[axis * out->stride + entry] = index - 1;
    }
    for (size_t i = 0; i < fields && at; i++)
        at = next_field(
            quick_value(&ahead, at, last, form->dtype, &out->values[entry * fields + i], &out->facts));
    if (at && *at == '\r')
        at++;
    return at && at < last && *at == '\n' ? at + 1 : NULL;
}

TSLT_INLINE void quick_lines_as(const tslt_table_form *form, size_t rank, size_t fields,
                                const uint64_t *lengths, tslt_string *lines, uint64_t most,
                                tslt_parsed *out) {
    const char *at = lines->data, *last = at + lines->size, *next;
    size_t entry = out->facts.count;
    for (; entry < most && at < last; entry++, at = next)
        if (!(next = quick_line(form, rank, fields, lengths, at, last, entry, out)))
            break;
    out->facts.lines += entry - out->facts.count;
    out->facts.count = entry;
    *lines = (tslt_string){at, (size_t)(last - at)};
}

TSLT_INLINE void quick_lines_body(const tslt_table_form *form, const uint64_t *lengths,
                                  tslt_string *lines, uint64_t most, tslt_parsed *out) {
    size_t fields = tslt_table_value_fields(form);
    if (form->rank == 2 && fields == 1)
        quick_lines_as(form, 2, 1, lengths, lines, most, out);
    else
        quick_lines_as(form, form->rank, fields, lengths, lines, most, out);
}

TSLT_VOID_KERNEL(quick_lines,
                 (const tslt_table_form *form, const uint64_t *lengths, tslt_string *lines,
                  uint64_t most, tslt_parsed *out),
                 (form, lengths, lines, most, out))

static tslt_status careful_index(const tslt_table_form *form, tslt_string field, size_t axis,
                                 tslt_parsed *out, tslt_error *error) {
    uint64_t index;
    const char *flaw = tslt_field_size(field, &index);
    if (flaw)
        return tslt_fail_invalid(error, "bad_number", "the index %s %s", tslt_quote(field).text,
                                 flaw);
    if (form->shape && !index)
        return tslt_fail_invalid(error, "sparse_range", "an index is 0, but indices start at 1");
    if (form->shape && index > (uint64_t)form->shape[axis])
        return tslt_fail_invalid(error, "sparse_range",
                                 "the index %" PRIu64 " in column %zu is outside the shape %s",
                                 index, axis + 1, tslt_shape_text(form->shape, form->rank).text);
    if (!index && !out->facts.zero_lines[axis])
        out->facts.zero_lines[axis] = out->facts.lines;
    out->indices[axis * out->stride + out->facts.count] = index - 1;
    return TSLT_OK;
}

static tslt_status careful_value(tslt_dtype dtype, tslt_string field, uint64_t *out,
                                 tslt_table_facts *facts, tslt_error *error) {
    double real = 0;
    const char *flaw = tslt_dtype_is_integer(dtype)
                           ? tslt_field_integer(field, dtype == TSLT_INT64, out)
                           : tslt_field_real(field, &real);
    if (flaw)
        return tslt_fail_invalid(error, "bad_number", "the value %s %s", tslt_quote(field).text,
                                 flaw);
    if (!tslt_dtype_is_integer(dtype))
        tslt_store_f64(out, real);
    facts->has_large_values |= fabs(real) >= 0x1p53;
    return TSLT_OK;
}

static tslt_status careful_line(const tslt_table_form *form, tslt_string line, uint64_t most,
                                tslt_parsed *out, tslt_error *error) {
    size_t found = tslt_count_fields(line, form->comment), fields = tslt_table_value_fields(form);
    if (!found)
        return TSLT_OK;
    if (found != form->rank + fields)
        return tslt_fail_invalid(error, "bad_entry",
                                 "an entry has %zu fields split by blanks, but %s has %zu",
                                 form->rank + fields, tslt_quote(line).text, found);
    if (out->facts.count == most)
        return tslt_fail_invalid(error, "sparse_count",
                                 "there are more entries than the %" PRIu64 " declared",
                                 form->count);
    for (size_t axis = 0; axis < form->rank; axis++)
        TSLT_TRY(careful_index(form, tslt_take_field(&line, form->comment), axis, out, error));
    for (size_t i = 0; i < fields; i++)
        TSLT_TRY(careful_value(form->dtype, tslt_take_field(&line, form->comment),
                               &out->values[out->facts.count * fields + i], &out->facts, error));
    out->facts.count++;
    return TSLT_OK;
}

tslt_status tslt_table_parse(const tslt_table_form *form, tslt_string lines, uint64_t most,
                             tslt_parsed *out, tslt_error *error) {
    uint64_t lengths[TSLT_MAX_RANK];
    for (size_t axis = 0; axis < form->rank; axis++)
        lengths[axis] = form->shape ? (uint64_t)form->shape[axis] : INT64_MAX;
    out->facts = (tslt_table_facts){0};
    for (quick_lines(form, lengths, &lines, most, out); lines.size;
         quick_lines(form, lengths, &lines, most, out)) {
        out->facts.lines++;
        TSLT_TRY(careful_line(form, tslt_take_line(&lines), most, out, error));
    }
    for (size_t entry = 0; form->is_pattern && entry < out->facts.count; entry++)
        out->values[entry] = ONE_AS_BITS;
    for (size_t axis = 0; !form->shape && axis < form->rank; axis++) {
        uint64_t largest = 0;
        for (size_t entry = 0; entry < out->facts.count; entry++)
            largest = tslt_max(largest, out->indices[axis * out->stride + entry] + 1);
        out->facts.largest[axis] = largest;
    }
    return TSLT_OK;
}
