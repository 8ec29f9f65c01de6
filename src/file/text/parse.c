/* Ordinary lines take quick paths that give up at any doubt. A careful one takes the rest. */
#include "file/text/parse.h"

#include "base/number.h"
#include "file/text/fields.h"

#include <math.h>

#define ONE_AS_BITS UINT64_C(0x3ff0000000000000)

/* These give the end of what they take, or NULL. */
static const char *quick_value(const char *at, const char *last, tslt_dtype dtype, uint64_t *out,
                               tslt_text_facts *facts) {
    if (dtype == TSLT_INT64)
        return tslt_parse_i64(at, last, (int64_t *)out);
    if (dtype == TSLT_UINT64)
        return tslt_parse_u64(at, last, out);
    double value = 0;
    at = tslt_parse_f64(at, last, &value);
    facts->has_large_values |= fabs(value) >= 0x1p53;
    tslt_store_f64(out, value);
    return isinf(value) ? NULL : at;
}

static const char *skip_blanks(const char *at) {
    while (tslt_is_blank(*at))
        at++;
    return at;
}

static const char *quick_line(const tslt_text_form *form, const uint64_t *lengths, const char *at,
                              const char *last, tslt_parsed *out) {
    size_t entry = out->facts.count, fields = tslt_text_value_fields(form);
    for (size_t column = 0; column < form->rank + fields; column++) {
        if (column && !tslt_is_blank(*at))
            return NULL;
        bool is_index = column < form->rank;
        uint64_t *word = is_index ? &out->indices[column * out->stride + entry]
                                  : &out->values[entry * fields + column - form->rank];
        at = quick_value(skip_blanks(at), last, is_index ? TSLT_UINT64 : form->dtype, word,
                         &out->facts);
        if (!at || (is_index && --*word >= lengths[column]))
            return NULL;
    }
    at = skip_blanks(at);
    at += *at == '\r';
    return at < last && *at == '\n' ? at + 1 : NULL;
}

static void quick_lines(const tslt_text_form *form, const uint64_t *lengths, tslt_string *lines,
                        uint64_t most, tslt_parsed *out) {
    const char *at = lines->data, *last = at + lines->size, *next;
    uint64_t before = out->facts.count;
    for (;; at = next, out->facts.count++) {
#if TSLT_X86
        if (tslt_cpu_level() >= TSLT_CPU_AVX2)
            at = tslt_text_parse_avx2(form, lengths, at, last, most, out);
#endif
        if (at == last || out->facts.count == most ||
            !(next = quick_line(form, lengths, at, last, out)))
            break;
    }
    out->facts.lines += out->facts.count - before;
    *lines = (tslt_string){at, (size_t)(last - at)};
}

static tslt_status careful_index(const tslt_text_form *form, tslt_string field, size_t axis,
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
                                 tslt_text_facts *facts, tslt_error *error) {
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

/* A line of only a comment, or a number such as +1, 1D+02, or 1e5 where an integer belongs. */
static bool is_odd(const tslt_text_form *form, tslt_string line) {
    if (line.size && line.data[0] == form->comment)
        return true;
    tslt_string field;
    for (size_t i = 0; (field = tslt_take_field(&line, form->comment)).size; i++) {
        const char *marks = i < form->rank                       ? "dDeE."
                            : tslt_dtype_is_integer(form->dtype) ? "dDeE"
                                                                 : "dD";
        for (size_t at = 0; at < field.size; at++)
            if (strchr(marks, field.data[at]) || field.data[0] == '+')
                return true;
    }
    return false;
}

static tslt_status careful_line(const tslt_text_form *form, tslt_string line, uint64_t most,
                                tslt_parsed *out, tslt_error *error) {
    size_t found = tslt_count_fields(line, form->comment), fields = tslt_text_value_fields(form);
    if (!out->facts.odd_line && is_odd(form, line))
        out->facts.odd_line = out->facts.lines;
    if (!found)
        return TSLT_OK;
    if (found != form->rank + fields)
        return tslt_fail_invalid(
            error, "bad_entry", "an entry has %zu field%s, but %s has %zu", form->rank + fields,
            form->rank + fields > 1 ? "s split by blanks" : "", tslt_quote(line).text, found);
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

tslt_status tslt_text_parse(const tslt_text_form *form, tslt_string lines, uint64_t most,
                            tslt_parsed *out, tslt_error *error) {
    uint64_t lengths[TSLT_MAX_RANK];
    for (size_t axis = 0; axis < form->rank; axis++)
        lengths[axis] = form->shape ? (uint64_t)form->shape[axis] : INT64_MAX;
    out->facts = (tslt_text_facts){0};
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
