#include "file/wrong_content.h"

#include "base/bytes.h"
#include "base/number.h"
#include "base/text.h"

#include <stdio.h>
#include <strings.h>

#define HEAD_SIZE 256
/* Longer than any magic number that is text, which a truncated file may end in. */
#define SHORTEST_TEXT 9
#define LONGEST_QUOTE 100

static tslt_string head_of(const tslt_source *source) {
    return (tslt_string){source->head.data, tslt_min(source->head.size, HEAD_SIZE)};
}

/* Past a byte-order mark and blank space. */
static tslt_string text_start(tslt_string text) {
    size_t skipped = tslt_string_starts(text, "\xEF\xBB\xBF") ? 3 : 0;
    while (skipped < text.size && text.data[skipped] && strchr(" \t\r\n", text.data[skipped]))
        skipped++;
    return (tslt_string){text.data + skipped, text.size - skipped};
}

static const char *find(tslt_string text, const char *part) {
    return text.size ? memmem(text.data, text.size, part, strlen(part)) : NULL;
}

static bool is_web_page(tslt_string text) {
    static const char *const openings[] = {"<!doctype html", "<html",   "<head>",  "<body>",
                                           "<h1>",           "<title>", "<Error>", "<!-- "};
    if (tslt_string_starts(text, "<?xml "))
        return find(text, "<Error>") || find(text, "html");
    if (!text.size || text.data[0] != '<' || memchr(text.data, '\0', text.size))
        return false;
    for (size_t i = 0; i < TSLT_COUNT(openings); i++)
        if (text.size >= strlen(openings[i]) &&
            strncasecmp(text.data, openings[i], strlen(openings[i])) == 0)
            return true;
    return false;
}

static tslt_status fail_pointer(tslt_string text, tslt_error *error) {
    const char *line = find(text, "\nsize ");
    uint64_t size = 0;
    if (line)
        tslt_parse_u64(line + strlen("\nsize "), text.data + text.size, &size);
    return tslt_fail_at(error, "lfs_pointer", 0,
                        "this is a Git LFS pointer, not the file itself%s%s; run 'git lfs pull'",
                        size ? ", which has " : "", size ? tslt_size_text(size).text : "");
}

tslt_status tslt_refuse_failed_download(const tslt_source *source, tslt_error *error) {
    tslt_string text = text_start(head_of(source));
    if (tslt_string_starts(text, "version https://git-lfs.github.com/spec/"))
        return fail_pointer(source->head, error);
    if (is_web_page(text))
        return tslt_fail_at(error, "web_page", 0,
                            "this is a saved web page (HTML), not the file itself; download it "
                            "again from its direct link");
    return TSLT_OK;
}

const char *tslt_foreign_kind(const tslt_source *source) {
    static const struct {
        const char *magic, *kind;
    } kinds[] = {
        {"PK\x03\x04", "a zip archive"},
        {"PK\x05\x06", "an empty zip archive"},
        {"\x89HDF\r\n", "an HDF5 file"},
        {"\x80\x02\x8A\x0A", "a PyTorch pickle, which can run code when it is loaded"},
        {"\x80\x04\x95", "a Python pickle, which can run code when it is loaded"},
        {"\x80\x05\x95", "a Python pickle, which can run code when it is loaded"},
        {"\x28\xB5\x2F\xFD", "a Zstandard archive"},
        {"\xFD\x37zXZ", "an xz archive"},
        {"BZh9", "a bzip2 archive"},
    };
    tslt_string start = head_of(source);
    if (tslt_string_starts(start, kinds[0].magic) && memmem(start.data, start.size, "data.pkl", 8))
        return "a PyTorch checkpoint (a zip archive of pickles, which can run code when loaded)";
    for (size_t i = 0; i < TSLT_COUNT(kinds); i++)
        if (tslt_string_starts(start, kinds[i].magic))
            return kinds[i].kind;
    /* A FlatBuffer names its schema after its first offset. */
    tslt_string schema = start.size < 8 ? TSLT_LITERAL("") : (tslt_string){start.data + 4, 4};
    return tslt_string_is(schema, "ORTM")   ? "a model in ONNX Runtime's own format (.ort)"
           : tslt_string_is(schema, "TFL3") ? "a TensorFlow Lite model"
                                            : NULL;
}

static bool is_text(tslt_string head) {
    for (size_t at = 0, length; at < head.size; at += length) {
        uint32_t code;
        length = tslt_utf8_decode((tslt_string){head.data + at, head.size - at}, &code);
        /* The head may end inside a character. */
        if (!length)
            return at + 4 > HEAD_SIZE;
        if ((code < ' ' || code == 0x7F) && !(code >= '\t' && code <= '\r'))
            return false;
    }
    return true;
}

static bool is_json(tslt_string text) {
    if (!tslt_string_starts(text, "{") && !tslt_string_starts(text, "["))
        return false;
    tslt_string rest = text_start((tslt_string){text.data + 1, text.size - 1});
    return rest.size && strchr(*text.data == '{' ? "\"}" : "\"{[]-0123456789", *rest.data);
}

/* Two lines or more, of which the first two have as many commas, tabs or semicolons outside quotes.
 */
static bool is_csv(tslt_string text) {
    size_t separators[2] = {0}, line = 0;
    bool is_quoted = false;
    for (size_t at = 0; at < text.size && line < 2; at++) {
        is_quoted ^= text.data[at] == '"';
        separators[line] += !is_quoted && strchr(",;\t", text.data[at]);
        line += !is_quoted && text.data[at] == '\n';
    }
    return separators[0] && separators[0] == separators[1];
}

/* `expected` is the format that the extension names, or NULL. */
static const char *kind_of_text(const tslt_source *source, const tslt_format *expected) {
    tslt_string text = text_start(source->head);
    return is_json(text)                        ? "JSON"
           : tslt_string_starts(text, "<?xml ") ? "XML"
           : is_csv(text)                       ? "CSV"
           : source->size < SHORTEST_TEXT       ? NULL
           : expected                           ? "text, as a failed download leaves"
                                                : "text";
}

tslt_status tslt_refuse_foreign(const tslt_source *source, const tslt_format *expected,
                                tslt_error *error) {
    tslt_string head = head_of(source);
    bool wants_text = expected && expected->is_text;
    const char *kind = !wants_text && tslt_string_starts(head, "\x1F\x8B\x08")
                           ? "a gzip archive"
                           : tslt_foreign_kind(source);
    const char *wanted = expected ? "in the format " : "a file that tenslate reads";
    const char *name = expected ? expected->name : "";
    if (kind)
        return tslt_fail_at(error, "unknown_format", 0, "this is %s, not %s%s", kind, wanted, name);
    kind = wants_text || !is_text(head) ? NULL : kind_of_text(source, expected);
    if (!kind)
        return TSLT_OK;
    head.size = tslt_min(head.size, LONGEST_QUOTE);
    return tslt_fail_at(error, "unknown_format", 0, "this is %s, not %s%s; it begins %s", kind,
                        wanted, name, tslt_quote(head).text);
}

void tslt_explain_zeros(const tslt_source *source, tslt_error *error) {
    static const char zeros[HEAD_SIZE];
    char found[HEAD_SIZE];
    if (error && error->offset >= 0 &&
        tslt_source_read(source, (uint64_t)error->offset, sizeof found, found, NULL) == TSLT_OK &&
        memcmp(found, zeros, sizeof found) == 0) {
        size_t used = strlen(error->cause);
        snprintf(
            error->cause + used, sizeof error->cause - used,
            "; there are only zeros here, as where a download reserved space and then stopped");
    }
}
