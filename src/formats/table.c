/* The formats. Where two match a file equally well, the earlier wins. */
#include "base/path.h"
#include "base/text.h"
#include "file/collection/names.h"
#include "file/format.h"

#include <strings.h>

/* clang-format off */
#define FORMATS(ROW) \
    ROW(arrow_tensor) \
    ROW(arrow) \
    ROW(parquet) \
    ROW(gguf) \
    ROW(nd4j) \
    ROW(samediff) \
    ROW(npy) \
    ROW(npz) \
    ROW(safetensors) \
    ROW(torch) \
    ROW(dl4j) \
    ROW(onnx) \
    ROW(onnx_tensor) \
    ROW(tns) \
    ROW(mtx) \
    /* end */
/* clang-format on */

#define DECLARE(name) extern const tslt_format tslt_format_##name;
#define POINT_TO(name) &tslt_format_##name,

FORMATS(DECLARE)

static const tslt_format *const formats[] = {FORMATS(POINT_TO) NULL};

const tslt_format *tslt_format_at(size_t index) {
    return index < TSLT_COUNT(formats) ? formats[index] : NULL;
}

const tslt_format *tslt_format_default(void) {
    return &tslt_format_safetensors;
}

const char *tslt_format_name(size_t index) {
    const tslt_format *format = tslt_format_at(index);
    return format ? format->name : NULL;
}

static tslt_status fail_choice(const char *text, tslt_error *error) {
    tslt_buffer list = {0};
    for (const tslt_format *const *row = formats; *row; row++) {
        tslt_buffer_printf(&list, "%s%s", row == formats ? "" : ", ", (*row)->name);
        for (const char *const *variant = (*row)->variants; *variant; variant++)
            tslt_buffer_printf(&list, ", %s:%s", (*row)->name, *variant);
    }
    tslt_status status = list.failed
                             ? tslt_fail_memory(error)
                             : tslt_fail_argument(error, "%s is not a format; choose from %s",
                                                  tslt_quote(tslt_string_of(text)).text,
                                                  tslt_buffer_string(&list).data);
    tslt_buffer_free(&list);
    return status;
}

tslt_status tslt_format_parse(const char *text, tslt_format_choice *out, tslt_error *error) {
    tslt_string name = {text, strcspn(text, ":")};
    const tslt_format *const *row = formats;
    while (*row && !tslt_string_is(name, (*row)->name))
        row++;
    if (!*row)
        return fail_choice(text, error);
    *out = (tslt_format_choice){*row, NULL};
    if (!text[name.size])
        return TSLT_OK;
    for (const char *const *variant = (*row)->variants; *variant; variant++)
        if (strcmp(*variant, text + name.size + 1) == 0)
            out->variant = *variant;
    return out->variant ? TSLT_OK : fail_choice(text, error);
}

static bool has_extension(const tslt_format *format, tslt_string named, bool is_index) {
    for (const char *const *extension = format->extensions; *extension; extension++) {
        size_t size = strlen(*extension);
        /* Most fail on their last letter, which spares the call. */
        if (size <= named.size && (named.data[named.size - 1] | 0x20) == (*extension)[size - 1] &&
            !strncasecmp(named.data + named.size - size, *extension, size))
            return !is_index || format->has_index;
    }
    return false;
}

/* The text that ends in the extension. Of an index, that is the extension of its shards. */
static tslt_string named_part(const char *path, bool *is_index) {
    tslt_model_name name = tslt_model_name_of(path);
    *is_index = name.is_index;
    return name.is_index ? name.extension : tslt_string_of(path);
}

bool tslt_format_claims(const tslt_format *format, const char *path) {
    bool is_index;
    tslt_string named = named_part(path, &is_index);
    return has_extension(format, named, is_index);
}

static bool starts_as_usual(const tslt_format *format, const char *path) {
    for (size_t i = 0; i < TSLT_LOADER_COUNT && format->usual_names[i]; i++)
        if (!strncmp(tslt_path_base(path), format->usual_names[i],
                     strcspn(format->usual_names[i], ".")))
            return true;
    return false;
}

const tslt_format *tslt_format_of_path(const char *path) {
    const tslt_format *first = NULL;
    bool is_index;
    tslt_string named = named_part(path, &is_index);
    for (const tslt_format *const *row = formats; *row; row++) {
        if (!has_extension(*row, named, is_index))
            continue;
        if (starts_as_usual(*row, path))
            return *row;
        first = first ? first : *row;
    }
    return first;
}
