/* One comparison finds all of a line's runs of digits, and a few multiplications convert each. */
#include "base/number.h"
#include "file/text/parse.h"

#if TSLT_X86
#include <immintrin.h>

#define STEP TSLT_AVX2 TSLT_INLINE
#define UNLIKELY(condition) __builtin_expect(condition, 0)
#define MAX_DIGITS 19                              /* that always fit in 64 bits */
#define LARGE_AS_BITS UINT64_C(0x4340000000000000) /* 2^53 */

#define FIVE_POWERS(first) first, first * 10, first * 100, first * 1000, first * 10000
static const uint64_t powers_of_ten[MAX_DIGITS + 1] = {
    FIVE_POWERS(UINT64_C(1)), FIVE_POWERS(UINT64_C(100000)), FIVE_POWERS(UINT64_C(10000000000)),
    FIVE_POWERS(UINT64_C(1000000000000000))};

typedef struct cursor {
    const char *line;
    uint64_t others; /* of the line's first 64 bytes, those ahead that are not digits */
    size_t at;       /* just past the byte that ended the last run */
    char mark;       /* that byte */
} cursor;

STEP uint32_t find_others(const char *text) {
    __m256i bytes = _mm256_loadu_si256((const void *)text);
    __m256i lowest = _mm256_add_epi8(bytes, _mm256_set1_epi8(128 - '0'));
    return (uint32_t)_mm256_movemask_epi8(
        _mm256_cmpgt_epi8(lowest, _mm256_set1_epi8(INT8_MIN + 9)));
}

/* Passes a run of digits and the byte after it. Past 64 bytes the length makes no sense. */
STEP size_t take_run(cursor *self) {
    size_t end = _tzcnt_u64(self->others), length = end - self->at;
    self->others &= self->others - 1;
    self->at = end + 1;
    self->mark = self->line[end];
    return length;
}

STEP void skip_if(cursor *self, bool skips) {
    self->others &= self->others - skips;
    self->at += skips;
}

STEP void skip_blanks(cursor *self) {
    while (UNLIKELY(self->line[self->at] <= ' ') && self->at < 64 &&
           tslt_is_blank(self->line[self->at]))
        skip_if(self, true);
}

/* The 0 to 16 digits before `end`, as two numbers of 8 with the last in the upper half. */
STEP uint64_t halves_before(const char *end, size_t count) {
    static const char floors[] = "\xff\xff\xff\xff\xff\xff\xff\xff\xff\xff\xff\xff\xff\xff\xff\xff"
                                 "0000000000000000";
    __m128i digits = _mm_subs_epu8(_mm_loadu_si128((const void *)(end - 16)),
                                   _mm_loadu_si128((const void *)(floors + count)));
    __m128i pairs = _mm_maddubs_epi16(digits, _mm_set1_epi16(10 | 1 << 8));
    __m128i fours = _mm_madd_epi16(pairs, _mm_set1_epi32(100 | 1 << 16));
    return (uint64_t)_mm_cvtsi128_si64(
        _mm_madd_epi16(_mm_packus_epi32(fours, fours), _mm_set1_epi32(10000 | 1 << 16)));
}

/* Of the run just taken. Whether a float has over 16 digits is a toss-up, so no branch asks. */
STEP uint64_t value_of_run(const cursor *self, size_t count) {
    const char *end = self->line + self->at - 1;
    if (count <= 8)
        return halves_before(end, count) >> 32;
    size_t low = tslt_min(count, 16);
    uint64_t halves = halves_before(end, low);
    return (halves_before(end - 16, count - low) >> 32) * powers_of_ten[16] +
           (uint32_t)halves * powers_of_ten[8] + (halves >> 32);
}

STEP bool take_unsigned(cursor *self, uint64_t *out) {
    size_t count = take_run(self);
    if (UNLIKELY(count - 1 >= MAX_DIGITS - 1))
        return false;
    *out = value_of_run(self, count);
    return true;
}

/* Gives the bits of a number that has no sign. */
STEP bool take_real(cursor *self, uint64_t *out) {
    uint64_t digits = (uint8_t)(self->line[self->at] - '0'), exponent = 0;
    size_t count = take_run(self), decimals = 0;
    if (count == 1)
        count = digits != 0;
    else if (count <= MAX_DIGITS)
        digits = value_of_run(self, count);
    else
        return false;
    bool has_digits = (uint8_t)((self->line + self->at)[-2] - '0') <= 9;
    if (self->mark == '.') {
        decimals = take_run(self);
        if (UNLIKELY(decimals - 1 >= MAX_DIGITS - count))
            return false;
        digits = digits * powers_of_ten[decimals] + value_of_run(self, decimals);
    } else if (!has_digits) {
        return false;
    }
    if ((self->mark | 0x20) == 'e') {
        uint64_t negative = self->line[self->at] == '-';
        skip_if(self, negative | (self->line[self->at] == '+'));
        if (!take_unsigned(self, &exponent))
            return false;
        exponent = (exponent ^ -negative) + negative;
    }
    *out = tslt_f64_bits_of_decimal(digits, (int64_t)(exponent - decimals));
    return *out < LARGE_AS_BITS;
}

STEP bool take_value(cursor *self, tslt_dtype dtype, uint64_t *out) {
    uint64_t negative = (dtype != TSLT_UINT64) & (self->line[self->at] == '-'), magnitude;
    bool is_real = dtype != TSLT_INT64 && dtype != TSLT_UINT64;
    skip_if(self, negative);
    if (!(is_real ? take_real(self, &magnitude) : take_unsigned(self, &magnitude)))
        return false;
    *out = is_real ? magnitude | negative << 63 : (magnitude ^ -negative) + negative;
    return true;
}

STEP bool begin_field(cursor *self) {
    if (UNLIKELY(self->mark != ' ') && self->mark != '\t')
        return false;
    skip_blanks(self);
    return true;
}

typedef struct columns {
    size_t rank, fields;
    tslt_dtype dtype;
} columns;

/* Gives the line's size, or 0. */
STEP size_t take_line(columns form, const uint64_t *lengths, const char *line, uint64_t *indices,
                      size_t stride, uint64_t *values) {
    cursor self = {line, find_others(line) | (uint64_t)find_others(line + 32) << 32, 0, ' '};
#pragma GCC unroll 3
    for (size_t axis = 0; axis < form.rank; axis++) {
        uint64_t index;
        if (!begin_field(&self) || !take_unsigned(&self, &index) || index - 1 >= lengths[axis])
            return 0;
        indices[axis * stride] = index - 1;
    }
    for (size_t i = 0; i < form.fields; i++)
        if (!begin_field(&self) || !take_value(&self, form.dtype, &values[i]))
            return 0;
    if (self.mark == '\n')
        return self.at;
    return self.mark == '\r' && line[self.at] == '\n' ? self.at + 1 : 0;
}

STEP const char *take_lines(columns form, const uint64_t *lengths, const char *at, const char *last,
                            uint64_t most, tslt_parsed *out) {
    uint64_t *indices = out->indices, *values = out->values;
    size_t entry = out->facts.count, stride = out->stride;
    for (; entry < most && at < last; entry++) {
        size_t size =
            take_line(form, lengths, at, indices + entry, stride, values + entry * form.fields);
        if (size - 1 >= (size_t)(last - at))
            break;
        at += size;
    }
    out->facts.count = entry;
    return at;
}

TSLT_AVX2 const char *tslt_text_parse_avx2(const tslt_text_form *form, const uint64_t *lengths,
                                           const char *at, const char *last, uint64_t most,
                                           tslt_parsed *out) {
    columns general = {form->rank, tslt_text_value_fields(form), form->dtype};
    if (general.rank == 2 && general.fields == 1 && general.dtype == TSLT_FLOAT64)
        return take_lines((columns){2, 1, TSLT_FLOAT64}, lengths, at, last, most, out);
    return take_lines(general, lengths, at, last, most, out);
}
#endif
