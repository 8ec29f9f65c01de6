#include "base/text.h"
#include "formats/gguf/gguf.h"

static tslt_match probe(const tslt_source *source) {
    return tslt_string_starts(source->head, TSLT_GGUF_MAGIC) ? TSLT_MATCH_CERTAIN
                                                             : TSLT_MATCH_POSSIBLE;
}

const tslt_format tslt_format_gguf = {
    .name = "gguf",
    .extensions = {".gguf"},
    .variants = {"little-endian", TSLT_GGUF_BIG_ENDIAN},
    .holds = {.dtypes = TSLT_IEEE_DTYPES | TSLT_BIT(TSLT_BFLOAT16) | TSLT_BIT(TSLT_FLOAT8_E4M3FN) |
                        TSLT_BIT(TSLT_INT8) | TSLT_BIT(TSLT_INT16) | TSLT_BIT(TSLT_INT32) |
                        TSLT_BIT(TSLT_INT64),
              .layouts = TSLT_BIT(TSLT_DENSE),
              .many = true,
              .metadata = true,
              .any_names = true,
              .shards = true,
              .typed_metadata = true,
              .encodings = true},
    .probe = probe,
    .open = tslt_gguf_open,
    .verify = tslt_gguf_verify,
    .write = tslt_gguf_write,
    .exempt = tslt_gguf_exempt,
};
