/* Feeding a document to jansson. Nearly all of a model's JSON is a few long strings of base64,
 * which jansson would take a byte at a time and hold twice. So it is given "" in their place, and
 * then each is put back as a reference to the source. */
#include "base/context.h"
#include "base/limits.h"
#include "os/os.h"
#include "wire/json/base64.h"
#include "wire/json/spelling.h"

#define SHORTEST_PAYLOAD 128
#define SCAN_STEP 4096
/* No document can hold a string that starts with this byte, as it is not UTF-8. */
#define PAYLOAD_MARK '\xFF'

typedef struct lifted {
    uint64_t ordinal; /* among the document's strings, keys included */
    tslt_json_payload payload;
} lifted;

typedef struct feeder {
    const tslt_source *source;
    const uint8_t *text;
    uint64_t position;
    bool lifts, in_string, is_escaped;
    bool lacked_memory;
    uint64_t string_count;
    uint64_t cost; /* about what jansson has allocated */
    tslt_buffer lifted;
    size_t restored;
    tslt_resident resident;
    tslt_status status;
    tslt_error *error;
} feeder;

bool tslt_json_payload_of(const json_t *value, tslt_json_payload *out) {
    const char *text = json_string_value(value);
    if (!text || text[0] != PAYLOAD_MARK)
        return false;
    memcpy(out, text + 1, sizeof *out);
    return true;
}

static uint64_t end_of_digits(feeder *f, uint64_t position) {
    for (size_t span = SCAN_STEP; span == SCAN_STEP; position += span) {
        tslt_resident_touch(&f->resident, f->source, position, SCAN_STEP);
        span =
            tslt_base64_span(f->text + position, tslt_min(f->source->size - position, SCAN_STEP));
    }
    return position;
}

static bool is_key(const feeder *f, uint64_t closing_quote) {
    uint64_t next = closing_quote + 1;
    while (next < f->source->size && f->text[next] <= ' ')
        next++;
    return next < f->source->size && f->text[next] == ':';
}

/* At the start of a string: moves to its closing quote if it is a payload. */
static void lift(feeder *f) {
    const tslt_source *source = f->source;
    uint64_t digits_end = end_of_digits(f, f->position), end = digits_end;
    if (end - f->position < SHORTEST_PAYLOAD)
        return;
    while (end < source->size && f->text[end] == '=')
        end++;
    if (end == source->size || f->text[end] != '"' || is_key(f, end))
        return;
    lifted entry = {
        f->string_count,
        {tslt_blob_of_source(source, f->position, end - f->position), end - digits_end}};
    tslt_buffer_append(&f->lifted, &entry, sizeof entry);
    f->position = end;
}

/* Two bytes of text can cost jansson two hundred. A view holds a whole model, and has no limit. */
static tslt_status check_cost(const feeder *f) {
    if (f->lifts || f->cost <= 128 * TSLT_MIB + 4 * f->position)
        return TSLT_OK;
    return tslt_fail_limit(f->error, "the JSON has more values than the limit for its size");
}

static size_t feed(void *buffer, size_t capacity, void *user) {
    feeder *f = user;
    size_t count = 0;
    if ((f->status = tslt_progress(f->position, f->source->size, f->error)) != TSLT_OK ||
        (f->status = check_cost(f)) != TSLT_OK)
        return (size_t)-1;
    tslt_resident_touch(&f->resident, f->source, f->position, capacity);
    while (count < capacity && f->position < f->source->size) {
        uint8_t c = ((uint8_t *)buffer)[count++] = f->text[f->position++];
        if (c == '"' && !f->is_escaped && (f->in_string = !f->in_string)) {
            f->string_count++;
            if (f->lifts)
                lift(f);
        }
        if (!f->in_string)
            f->cost += c == '{' || c == '[' ? 224 : c == ',' || c == ':' ? 80 : 0;
        f->is_escaped = c == '\\' && !f->is_escaped;
    }
    return count;
}

/* Counts the strings again, in the order of the document, which jansson keeps. */
static bool restore(feeder *f, json_t *value) {
    const lifted *entries = (const lifted *)f->lifted.data;
    if (f->restored == f->lifted.size / sizeof *entries)
        return true;
    if (json_is_string(value) && ++f->string_count == entries[f->restored].ordinal) {
        char marked[1 + sizeof(tslt_json_payload)] = {PAYLOAD_MARK};
        memcpy(marked + 1, &entries[f->restored++].payload, sizeof(tslt_json_payload));
        return json_string_setn_nocheck(value, marked, sizeof marked) == 0;
    }
    for (size_t i = 0; i < json_array_size(value); i++)
        if (!restore(f, json_array_get(value, i)))
            return false;
    for (void *at = json_object_iter(value); at; at = json_object_iter_next(value, at)) {
        f->string_count++;
        if (!restore(f, json_object_iter_value(at)))
            return false;
    }
    return true;
}

static const char *advice(const json_error_t *problem) {
    if (json_error_code(problem) == json_error_invalid_utf8)
        return "; JSON must be UTF-8";
    return strstr(problem->text, "'NaN'") || strstr(problem->text, "'Infinity'")
               ? "; put it in quotes"
               : "";
}

static tslt_status fail_syntax(const tslt_source *source, const json_error_t *problem,
                               tslt_error *error) {
    enum json_error_code code = json_error_code(problem);
    tslt_string text = source->head;
    /* jansson leaves the text empty after some of its failures to allocate. */
    if (!problem->text[0] || code == json_error_out_of_memory)
        return tslt_fail_memory(error);
    if (tslt_string_starts(text, "\xFF\xFE") || tslt_string_starts(text, "\xFE\xFF") ||
        (text.size >= 2 && memchr(text.data, '{', 2) && memchr(text.data, '\0', 2)))
        return tslt_fail_at(error, "bad_json", 0, "the file is UTF-16, and JSON must be UTF-8");
    if (!text.size)
        return tslt_fail_at(error, "truncated", 0, "the file is empty");
    bool is_cut = code == json_error_premature_end_of_input;
    char reason[2 * sizeof problem->text];
    tslt_escape(tslt_string_of(problem->text), TSLT_ESCAPE_TERMINAL, reason, sizeof reason);
    return tslt_fail_invalid(error, is_cut ? "truncated" : "bad_json",
                             "the JSON is %s at line %d, column %d: %s%s",
                             is_cut ? "truncated" : "not valid", problem->line, problem->column,
                             reason, advice(problem));
}

static tslt_status parse(feeder *f, json_t **out) {
    json_error_t problem;
    errno = 0;
    *out = json_load_callback(feed, f, JSON_REJECT_DUPLICATES | JSON_ALLOW_NUL, &problem);
    f->lacked_memory = errno == ENOMEM;
    TSLT_TRY(f->status);
    /* jansson reports most failed allocations as faults of syntax. */
    TSLT_NEED(*out || !f->lacked_memory, f->error);
    if (!*out)
        return fail_syntax(f->source, &problem, f->error);
    f->string_count = 0;
    TSLT_NEED(!f->lifted.failed && restore(f, *out), f->error);
    return TSLT_OK;
}

static tslt_status load_once(const tslt_source *source, bool lifts, json_t **out,
                             bool *lacked_memory, tslt_error *error) {
    feeder f = {.source = source,
                .text = tslt_blob_of_source(source, 0, source->size).data,
                .position = tslt_string_starts(source->head, "\xEF\xBB\xBF") ? 3 : 0,
                .lifts = lifts,
                .error = error};
    tslt_status status = parse(&f, out);
    *lacked_memory = f.lacked_memory;
    tslt_buffer_free(&f.lifted);
    tslt_resident_close(&f.resident);
    if (status != TSLT_OK) {
        json_decref(*out);
        *out = NULL;
    }
    return status;
}

/* Where jansson cannot grow its buffer, it drops a character and goes on. malloc may also set errno
 * and succeed, so a document that is in doubt is parsed again and compared. */
static tslt_status load(tslt_arena *arena, const tslt_source *source, bool lifts, json_t **out,
                        tslt_error *error) {
    *out = NULL;
    bool in_doubt;
    TSLT_TRY(tslt_source_in_place(arena, source, &source, error));
    TSLT_TRY(load_once(source, lifts, out, &in_doubt, error));
    if (!in_doubt)
        return TSLT_OK;
    json_t *again;
    bool agrees =
        load_once(source, lifts, &again, &in_doubt, error) == TSLT_OK && json_equal(*out, again);
    json_decref(again);
    if (agrees)
        return TSLT_OK;
    json_decref(*out);
    *out = NULL;
    return tslt_fail_memory(error);
}

tslt_status tslt_json_load(const tslt_source *source, json_t **out, tslt_error *error) {
    *out = NULL;
    tslt_arena *scratch = tslt_arena_new();
    TSLT_NEED(scratch, error);
    tslt_status status = load(scratch, source, false, out, error);
    tslt_arena_release(scratch);
    return status;
}

static void release_document(void *document) {
    json_decref(document);
}

tslt_status tslt_json_load_view(tslt_arena *arena, const tslt_source *source, const json_t **out,
                                tslt_error *error) {
    json_t *document;
    TSLT_TRY(load(arena, source, true, &document, error));
    TSLT_NEED(tslt_arena_own(arena, release_document, document), error);
    *out = document;
    return TSLT_OK;
}
