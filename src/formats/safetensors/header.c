/* A JSON scanner for the header alone: a general parser takes three times the reference's time. */
#include "base/limits.h"
#include "base/memory.h"
#include "base/text.h"
#include "formats/safetensors/safetensors.h"

typedef struct scanner {
    char *start, *at, *end;
    tslt_error *error;
} scanner;

static tslt_status fail_expected(const scanner *scan, const char *wanted) {
    return tslt_fail_at(scan->error, "bad_header", 8 + (scan->at - scan->start),
                        "the header is not valid: expected %s", wanted);
}

static char peek(scanner *scan) {
    while (*scan->at == ' ' || *scan->at == '\n' || *scan->at == '\r' || *scan->at == '\t')
        scan->at++;
    return *scan->at;
}

static bool take(scanner *scan, char wanted) {
    bool found = *scan->at == wanted || peek(scan) == wanted;
    scan->at += found;
    return found;
}

static bool take_word(scanner *scan, const char *word) {
    peek(scan);
    bool found = strncmp(scan->at, word, strlen(word)) == 0;
    scan->at += found ? strlen(word) : 0;
    return found;
}

static bool take_hex(scanner *scan, uint32_t *unit) {
    *unit = 0;
    for (int i = 0; i < 4; i++, scan->at++) {
        unsigned digit = (uint8_t)*scan->at - '0', letter = ((uint8_t)*scan->at | 0x20) - 'a';
        if (digit > 9 && letter > 5)
            return false;
        *unit = *unit << 4 | (digit <= 9 ? digit : letter + 10);
    }
    return true;
}

/* Writes the character that the escape after a backslash stands for, and returns its length. */
static size_t unescape(scanner *scan, char *out) {
    static const char letters[] = "\"\\/bfnrt", meanings[] = "\"\\/\b\f\n\r\t";
    const char *letter = *scan->at ? strchr(letters, *scan->at) : NULL;
    if (!letter && *scan->at != 'u')
        return 0;
    scan->at++;
    uint32_t code_point = letter ? (uint8_t)meanings[letter - letters] : 0, low;
    if (!letter && !take_hex(scan, &code_point))
        return 0;
    if (code_point >> 10 == 0xD800 >> 10 && strncmp(scan->at, "\\u", 2) == 0) {
        scan->at += 2;
        if (!take_hex(scan, &low) || low >> 10 != 0xDC00 >> 10)
            return 0;
        code_point = 0x10000 + ((code_point & 0x3FF) << 10 | (low & 0x3FF));
    }
    return tslt_utf8_encode(code_point, out);
}

static tslt_status scan_string(scanner *scan, tslt_string *out) {
    if (!take(scan, '"'))
        return fail_expected(scan, "a string");
    char *first = scan->at, *end = first;
    while ((uint8_t)*end >= 0x20 && *end != '"' && *end != '\\')
        end++;
    for (scan->at = end; *scan->at != '"';) {
        if ((uint8_t)*scan->at < 0x20)
            return fail_expected(scan, "the end of a string");
        char next = *scan->at++;
        *end = next;
        size_t length = next == '\\' ? unescape(scan, end) : 1;
        if (!length)
            return fail_expected(scan, "a valid escape");
        end += length;
    }
    scan->at++;
    *end = '\0';
    *out = (tslt_string){first, (size_t)(end - first)};
    return TSLT_OK;
}

static bool is_digit(char c) {
    return c >= '0' && c <= '9';
}

static tslt_status scan_size(scanner *scan, int64_t *out) {
    if (!is_digit(peek(scan)) || (scan->at[0] == '0' && is_digit(scan->at[1])))
        return fail_expected(scan, "a whole number of 0 or more");
    int64_t value = 0;
    for (; is_digit(*scan->at); scan->at++)
        if (!tslt_multiply(value, 10, &value) || !tslt_add(value, *scan->at - '0', &value))
            return fail_expected(scan, "a number below 2^63");
    *out = value;
    return TSLT_OK;
}

/* Counts every number, and stores those that fit. */
static tslt_status scan_sizes(scanner *scan, int64_t *out, size_t capacity, size_t *count) {
    if (!take(scan, '['))
        return fail_expected(scan, "a list");
    for (*count = 0; !take(scan, ']'); ++*count) {
        int64_t ignored;
        if (*count && !take(scan, ','))
            return fail_expected(scan, "',' or ']'");
        TSLT_TRY(scan_size(scan, *count < capacity ? &out[*count] : &ignored));
    }
    return TSLT_OK;
}

/* Reads up to the value of an object's next member. `key->data` is NULL at the object's end. */
static tslt_status next_member(scanner *scan, bool first, tslt_string *key) {
    *key = (tslt_string){0};
    if (first && !take(scan, '{'))
        return fail_expected(scan, "an object");
    if (take(scan, '}'))
        return TSLT_OK;
    if (!first && !take(scan, ','))
        return fail_expected(scan, "',' or '}'");
    TSLT_TRY(scan_string(scan, key));
    return take(scan, ':') ? TSLT_OK : fail_expected(scan, "':'");
}

static bool skip_digits(scanner *scan) {
    const char *first = scan->at;
    while (is_digit(*scan->at))
        scan->at++;
    return scan->at > first;
}

static bool skip_number(scanner *scan) {
    scan->at += *scan->at == '-';
    if (*scan->at == '0')
        scan->at++;
    else if (!skip_digits(scan))
        return false;
    if (*scan->at == '.' && (scan->at++, !skip_digits(scan)))
        return false;
    if ((*scan->at | 0x20) != 'e')
        return true;
    scan->at += scan->at[1] == '+' || scan->at[1] == '-' ? 2 : 1;
    return skip_digits(scan);
}

static tslt_status skip_value(scanner *scan, unsigned depth) {
    tslt_string text;
    if (depth > TSLT_MAX_DEPTH)
        return tslt_fail_limit(scan->error, "the header nests more than %d deep", TSLT_MAX_DEPTH);
    if (peek(scan) == '"')
        return scan_string(scan, &text);
    if (*scan->at == '{') {
        for (bool first = true;; first = false) {
            TSLT_TRY(next_member(scan, first, &text));
            if (!text.data)
                return TSLT_OK;
            TSLT_TRY(skip_value(scan, depth + 1));
        }
    }
    if (take(scan, '[')) {
        for (bool first = true; !take(scan, ']'); first = false) {
            if (!first && !take(scan, ','))
                return fail_expected(scan, "',' or ']'");
            TSLT_TRY(skip_value(scan, depth + 1));
        }
        return TSLT_OK;
    }
    if (take_word(scan, "null") || take_word(scan, "true") || take_word(scan, "false") ||
        skip_number(scan))
        return TSLT_OK;
    return fail_expected(scan, "a value");
}

static tslt_status scan_metadata(scanner *scan, tslt_file *file) {
    if (take_word(scan, "null"))
        return TSLT_OK;
    for (bool first = true;; first = false) {
        tslt_pair entry;
        TSLT_TRY(next_member(scan, first, &entry.key));
        if (!entry.key.data)
            return TSLT_OK;
        TSLT_TRY(scan_string(scan, &entry.value));
        TSLT_TRY(tslt_file_set_metadata(file, entry, scan->error));
    }
}

static tslt_status scan_range(scanner *scan, tslt_safetensors_entry *entry) {
    int64_t range[2] = {0};
    size_t count;
    TSLT_TRY(scan_sizes(scan, range, 2, &count));
    entry->begin = (uint64_t)range[0];
    entry->end = (uint64_t)range[1];
    return count == 2 ? TSLT_OK : fail_expected(scan, "two data_offsets");
}

static tslt_status scan_entry(scanner *scan, tslt_safetensors_entry *entry) {
    enum {
        TYPE = 1,
        SHAPE = 2,
        RANGE = 4
    };
    unsigned seen = 0;
    for (bool first = true;; first = false) {
        tslt_string key;
        TSLT_TRY(next_member(scan, first, &key));
        if (!key.data)
            break;
        unsigned field = tslt_string_is(key, "dtype")          ? TYPE
                         : tslt_string_is(key, "shape")        ? SHAPE
                         : tslt_string_is(key, "data_offsets") ? RANGE
                                                               : 0;
        if (seen & field)
            return fail_expected(scan, "each field of a tensor once");
        seen |= field;
        TSLT_TRY(field == TYPE    ? scan_string(scan, &entry->type)
                 : field == SHAPE ? scan_sizes(scan, entry->shape, TSLT_MAX_RANK, &entry->rank)
                 : field == RANGE ? scan_range(scan, entry)
                                  : skip_value(scan, 2));
    }
    return seen == (TYPE | SHAPE | RANGE) ? TSLT_OK
                                          : fail_expected(scan, "dtype, shape and data_offsets");
}

/* Each entry has a brace, and takes 48 bytes or more. */
static size_t most_entries(const char *header, size_t size) {
    uint32_t braces = 0;
    for (size_t i = 0; i < size; i++)
        braces += header[i] == '{';
    return tslt_min(braces, size / 48);
}

tslt_status tslt_safetensors_scan(tslt_file *file, char *header, size_t size,
                                  tslt_safetensors_visit visit, tslt_error *error) {
    scanner scan = {header, header, header + size, error};
    if (!tslt_utf8_valid((tslt_string){header, size}))
        return fail_expected(&scan, "UTF-8 text");
    TSLT_NEED(tslt_map_reserve(&file->tensor_names, file->arena, most_entries(header, size)),
              error);
    bool has_metadata = false;
    char *given_back = header;
    for (bool first = true;; first = false) {
        tslt_safetensors_entry entry;
        TSLT_TRY(next_member(&scan, first, &entry.name));
        if (!entry.name.data)
            break;
        if (tslt_string_is(entry.name, TSLT_SAFETENSORS_METADATA)) {
            TSLT_TRY(has_metadata ? fail_expected(&scan, TSLT_SAFETENSORS_METADATA " only once")
                                  : scan_metadata(&scan, file));
            has_metadata = true;
            continue;
        }
        entry.offset = 8 + (uint64_t)(entry.name.data - 1 - header);
        tslt_status status = scan_entry(&scan, &entry);
        if (status != TSLT_OK) {
            tslt_error_locate(error, NULL, entry.name, TSLT_NO_OFFSET);
            return status;
        }
        TSLT_TRY(visit(file, &entry, error));
        /* A large header goes as the tensors come, so that the two are not in memory at once. */
        if ((size_t)(scan.at - given_back) >= TSLT_HUGE_PAGE) {
            tslt_memory_give_back(given_back, TSLT_HUGE_PAGE);
            given_back += TSLT_HUGE_PAGE;
        }
    }
    peek(&scan);
    return scan.at == scan.end ? TSLT_OK : fail_expected(&scan, "only spaces after the object");
}
