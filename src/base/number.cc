#include "base/number.h"

#include <charconv>
#include <fast_float/fast_float.h>

namespace {

template <typename Number> char *format(char *out, Number value) {
    return std::to_chars(out, out + TSLT_NUMBER_SIZE, value).ptr;
}

template <typename Integer>
const char *parse_integer(const char *first, const char *last, Integer *out) {
    auto result = std::from_chars(first, last, *out);
    return result.ec == std::errc() ? result.ptr : nullptr;
}

template <typename Float> const char *parse_float(const char *first, const char *last, Float *out) {
    auto result = fast_float::from_chars(first, last, *out);
    return result.ec == std::errc::invalid_argument ? nullptr : result.ptr;
}

} // namespace

char *tslt_format_i64(char *out, int64_t value) {
    return format(out, value);
}

const char *tslt_parse_i64(const char *first, const char *last, int64_t *out) {
    return parse_integer(first, last, out);
}

char *tslt_format_u64(char *out, uint64_t value) {
    return format(out, value);
}

const char *tslt_parse_u64(const char *first, const char *last, uint64_t *out) {
    return parse_integer(first, last, out);
}

char *tslt_format_f32(char *out, float value) {
    return format(out, value);
}

char *tslt_format_f64(char *out, double value) {
    return format(out, value);
}

char *tslt_format_rounded(char *out, double value, int digits) {
    return std::to_chars(out, out + TSLT_NUMBER_SIZE, value, std::chars_format::general, digits)
        .ptr;
}

const char *tslt_parse_f64(const char *first, const char *last, double *out) {
    return parse_float(first, last, out);
}

uint64_t tslt_f64_bits_of_decimal(uint64_t digits, int64_t exponent) {
    auto nearest = fast_float::compute_float<fast_float::binary_format<double>>(exponent, digits);
    return nearest.power2 < 0 ? INT64_MAX : nearest.mantissa | uint64_t(nearest.power2) << 52;
}
