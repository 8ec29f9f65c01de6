/* Ordinary lines take a quick path that gives up at any doubt. A careful one takes the rest. */
#include "formats/text/parse.h"

#include "base/number.h"
#include "formats/text/fields.h"

#include <math.h>

#define EACH_BYTE(byte) (UINT64_C(0x0101010101010101) * (byte))
#define ONE_AS_BITS UINT64_C(0x3ff0000000000000)

static const uint64_t powers_of_ten[] = {1,      10,      100,      1000,     10000,
                                         100000, 1000000, 10000000, 100000000};

/* Appends up to 8 digits to `*value`, and returns how many there were. */
TSLT_INLINE unsigned take_digits(const char *at, uint64_t *value) {
    uint64_t digits = tslt_load_u64(at) ^ EACH_BYTE('0');
    uint64_t others = (digits | (digits + EACH_BYTE(0x76))) & EACH_BYTE(0x80);
    unsigned count = others ? (unsigned)__builtin_ctzll(others) / 8 : 8;
    digits = digits << (32 - 4 * count) << (32 - 4 * count);
    digits = (digits * 10 + (digits >> 8)) & 0x00ff00ff00ff00ff;
    digits = (digits * 100 + (digits >> 16)) & 0x0000ffff0000ffff;
    *value = *value * powers_of_ten[count] + (uint32_t)(digits * 10000 + (digits >> 32));
    return count;
}

/* These give the end of the number, or NULL. This one takes at most 18 digits. */
TSLT_INLINE const char *quick_unsigned(const char *at, uint64_t *out) {
    *out = 0;
    unsigned count = take_digits(at, out);
    if (count == 8)
        count += take_digits(at + 8, out);
    if (count == 16)
        count += take_digits(at + 16, out);
    return count - 1 < 18 ? at + count : NULL;
}

TSLT_INLINE const char *quick_value(const char *at, const char *last, tslt_dtype dtype,
                                    uint64_t *out, tslt_table_facts *facts) {
    if (dtype == TSLT_INT64 || dtype == TSLT_UINT64) {
        uint64_t negative = dtype == TSLT_INT64 && *at == '-';
        at = quick_unsigned(at + negative, out);
        *out = (*out ^ -negative) + negative;
        return at;
    }
    double value;
    at = tslt_parse_f64(at, last, &value);
    if (at && fabs(value) >= 0x1p53) {
        facts->has_large_values = true;
        at = isinf(value) ? NULL : at;
    }
    tslt_store_f64(out, value);
    return at;
}

/* NULL unless a field ends at `at`. */
TSLT_INLINE const char *next_field(const char *at) {
    if (!at || !tslt_is_blank(*at))
        return at && tslt_is_line_end(*at) ? at : NULL;
    while (tslt_is_blank(*++at))
        ;
    return at;
}

/* Gives the start of the next line, or NULL. */
TSLT_INLINE const char *quick_line(const tslt_table_form *form, size_t rank, size_t fields,
                                   const uint64_t *lengths, const char *at, const char *last,
                                   size_t entry, tslt_parsed *out) {
    while (tslt_is_blank(*at))
        at++;
    for (size_t axis = 0; axis < rank; axis++) {
        uint64_t index;
        at = next_field(quick_unsigned(at, &index));
        if (!at || index - 1 >= lengths[axis])
            return NULL;
        out->indices[axis * out->stride + entry] = index - 1;
    }
    for (size_t i = 0; i < fields && at; i++)
        at = next_field(
            quick_value(at, last, form->dtype, &out->values[entry * fields + i], &out->facts));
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
