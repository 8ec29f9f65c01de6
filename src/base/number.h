/* Numbers in text, whatever the locale. */
#ifndef TSLT_BASE_NUMBER_H
#define TSLT_BASE_NUMBER_H

#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define TSLT_NUMBER_SIZE 32

/* Each writes at most TSLT_NUMBER_SIZE bytes, unterminated, and returns their end. Floats get the
 * shortest digits that read back exactly. */
char *tslt_format_i64(char *out, int64_t value);
char *tslt_format_u64(char *out, uint64_t value);
char *tslt_format_f32(char *out, float value);
char *tslt_format_f64(char *out, double value);
/* As printf's %g writes it, with at most 17 digits. */
char *tslt_format_rounded(char *out, double value, int digits);

/* Each returns the end of the number that starts at `first`, or NULL if there is none or an integer
 * overflows. No blanks and no '+' are taken. */
const char *tslt_parse_i64(const char *first, const char *last, int64_t *out);
const char *tslt_parse_u64(const char *first, const char *last, uint64_t *out);
const char *tslt_parse_f64(const char *first, const char *last, double *out);

/* The bits of the float64 nearest to digits * 10^exponent; those of a NaN in the rare cases that
 * only tslt_parse_f64 can settle. */
uint64_t tslt_f64_bits_of_decimal(uint64_t digits, int64_t exponent);

#ifdef __cplusplus
}
#endif

#endif
