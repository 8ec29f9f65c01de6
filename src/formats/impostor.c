#include "formats/impostor.h"

#include "base/bytes.h"
#include "base/text.h"

#include <strings.h>

#define HEAD_SIZE 256

static tslt_string read_head(const tslt_source *source, char head[static HEAD_SIZE]) {
    size_t size = tslt_min(source->size, HEAD_SIZE);
    if (!source->mapped)
        return (tslt_string){(const char *)source->data, size};
    return (tslt_string){head, tslt_source_read(source, 0, size, head, NULL) == TSLT_OK ? size : 0};
}

/* Past a byte-order mark and blank space. */
static tslt_string text_start(tslt_string text) {
    size_t skipped = tslt_string_starts(text, "\xEF\xBB\xBF") ? 3 : 0;
    while (skipped < text.size && text.data[skipped] && strchr(" \t\r\n", text.data[skipped]))
        skipped++;
    return (tslt_string){text.data + skipped, text.size - skipped};
}

static bool is_markup(tslt_string text) {
    static const char *const openings[] = {"<!doctype html", "<html",  "<head>",
                                           "<body>",         "<?xml ", "<!-- "};
    if (!text.size || text.data[0] != '<' || memchr(text.data, '\0', text.size))
        return false;
    for (size_t i = 0; i < TSLT_COUNT(openings); i++)
        if (text.size >= strlen(openings[i]) &&
            strncasecmp(text.data, openings[i], strlen(openings[i])) == 0)
            return true;
    return false;
}

tslt_status tslt_refuse_failed_download(const tslt_source *source, tslt_error *error) {
    char head[HEAD_SIZE];
    tslt_string text = text_start(read_head(source, head));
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
    char head[HEAD_SIZE];
    tslt_string start = read_head(source, head);
    if (tslt_string_starts(start, kinds[0].magic) && memmem(start.data, start.size, "data.pkl", 8))
        return "a PyTorch checkpoint (a zip archive of pickles, which can run code when loaded)";
    for (size_t i = 0; i < TSLT_COUNT(kinds); i++)
        if (tslt_string_starts(start, kinds[i].magic))
            return kinds[i].kind;
    return NULL;
}
