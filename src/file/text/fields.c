#include "file/text/fields.h"

#include "base/bytes.h"
#include "base/number.h"

#include <math.h>

#define MAX_FORTRAN_FIELD 128

static const char *not_a_number(tslt_string field) {
    return memchr(field.data, ',', field.size)
               ? "has a comma, but decimals take a point and fields are split by blanks"
               : "is not a number";
}

static bool is_digit(char byte) {
    return byte >= '0' && byte <= '9';
}

static bool is_exponent_mark(char byte) {
    return (byte | 0x20) == 'e' || (byte | 0x20) == 'd';
}

const char *tslt_field_real(tslt_string field, double *out) {
    const char *first = field.data, *last = first + field.size;
    first += field.size > 1 && first[0] == '+' && first[1] != '-';
    const char *end = tslt_parse_f64(first, last, out);
    size_t size = (size_t)(last - first);
    if (end && end < last && is_exponent_mark(*end) && size <= MAX_FORTRAN_FIELD) {
        char copy[MAX_FORTRAN_FIELD];
        memcpy(copy, first, size);
        copy[end - first] = 'e';
        end = tslt_parse_f64(copy, copy + size, out) == copy + size ? last : NULL;
    }
    if (end != last)
        return not_a_number(field);
    return isinf(*out) && (is_digit(last[-1]) || last[-1] == '.') ? "is too large for float64"
                                                                  : NULL;
}

/* digits * 10^exponent, where the digits do not end in 0. */
typedef struct decimal {
    bool negative, overflows;
    uint64_t digits;
    int64_t exponent;
} decimal;

static void scale(decimal *number, int64_t zeros) {
    for (; zeros > 0 && number->digits && !number->overflows; zeros--)
        number->overflows = !tslt_multiply(number->digits, 10, &number->digits);
}

static bool parse_exponent(const char *at, const char *last, int64_t *out) {
    bool negative = at < last && *at == '-';
    at += at < last && (*at == '-' || *at == '+');
    const char *first = at;
    int64_t exponent = 0;
    for (; at < last && is_digit(*at); at++)
        exponent = (int64_t)tslt_min((uint64_t)(exponent * 10 + (*at - '0')), INT32_MAX);
    *out += negative ? -exponent : exponent;
    return at == last && at > first;
}

static bool parse_decimal(const char *at, const char *last, decimal *out) {
    *out = (decimal){.negative = at < last && *at == '-'};
    at += at < last && (*at == '-' || *at == '+');
    bool after_point = false, has_digits = false;
    int64_t zeros = 0;
    for (; at < last && (is_digit(*at) || (*at == '.' && !after_point)); at++) {
        if (*at == '.') {
            after_point = true;
            continue;
        }
        has_digits = true;
        out->exponent -= after_point;
        zeros++;
        if (*at != '0') {
            scale(out, zeros);
            out->overflows |= !tslt_add(out->digits, *at - '0', &out->digits);
            zeros = 0;
        }
    }
    out->exponent += zeros;
    return has_digits &&
           (at == last || (is_exponent_mark(*at) && parse_exponent(at + 1, last, &out->exponent)));
}

const char *tslt_field_integer(tslt_string field, bool is_signed, uint64_t *out) {
    decimal number;
    double real;
    if (!parse_decimal(field.data, field.data + field.size, &number))
        return tslt_field_real(field, &real) ? not_a_number(field) : "is not an integer";
    if (number.exponent < 0 && (number.digits || number.overflows))
        return "is not an integer";
    scale(&number, number.exponent);
    if (number.negative && number.digits && !is_signed)
        return "is negative";
    if (number.overflows || (is_signed && number.digits > (uint64_t)INT64_MAX + number.negative))
        return is_signed ? "does not fit in int64" : "does not fit in uint64";
    *out = number.negative ? -number.digits : number.digits;
    return NULL;
}

const char *tslt_field_size(tslt_string field, uint64_t *out) {
    const char *flaw = tslt_field_integer(field, true, out);
    return !flaw && *out > INT64_MAX ? "is negative" : flaw;
}
