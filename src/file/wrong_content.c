#include "file/wrong_content.h"

#include "base/bytes.h"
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

static bool is_markup(tslt_string text) {
    static const char *const openings[] = {"<!doctype html", "<html",   "<head>", "<body>", "<h1>",
                                           "<title>",        "<Error>", "<?xml ", "<!-- "};
    if (!text.size || text.data[0] != '<' || memchr(text.data, '\0', text.size))
        return false;
    for (size_t i = 0; i < TSLT_COUNT(openings); i++)
        if (text.size >= strlen(openings[i]) &&
            strncasecmp(text.data, openings[i], strlen(openings[i])) == 0)
            return true;
    return false;
}

tslt_status tslt_refuse_failed_download(const tslt_source *source, tslt_error *error) {
    tslt_string text = text_start(head_of(source));
    if (tslt_string_starts(text, "version https://git-lfs.github.com/spec/"))
        return tslt_fail_at(error, "lfs_pointer", 0,
                            "this is a Git LFS pointer, not the file itself; run 'git lfs pull'");
    if (is_markup(text))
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
        {"GGUF", "a GGUF file"},
        {"PAR1", "a Parquet file"},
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
    return NULL;
}

static bool is_text(tslt_string head) {
    for (size_t i = 0; i < head.size; i++)
        if ((head.data[i] < ' ' || head.data[i] > '~') &&
            !(head.data[i] >= '\t' && head.data[i] <= '\r'))
            return false;
    return head.size >= SHORTEST_TEXT;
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
    if (wants_text || !is_text(head))
        return TSLT_OK;
    head.size = tslt_min(head.size, LONGEST_QUOTE);
    return tslt_fail_at(error, "unknown_format", 0,
                        "this is text, as a failed download leaves, not %s%s; it begins %s", wanted,
                        name, tslt_quote(head).text);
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
