#include "file/collection/names.h"

#include "base/number.h"
#include "base/path.h"
#include "base/text.h"

#define PIECE(text) (int)(text).size, (text).size ? (text).data : ""

/* Takes the last dot, and what follows it, off `text`. Empty if no dot follows the first byte. */
static tslt_string take_extension(tslt_string *text) {
    size_t end = text->size;
    while (end > 1 && text->data[end - 1] != '.')
        end--;
    if (end <= 1)
        return (tslt_string){0};
    tslt_string extension = {text->data + end - 1, text->size - end + 1};
    text->size = end - 1;
    return extension;
}

static tslt_string without_dot(tslt_string extension) {
    return extension.size ? (tslt_string){extension.data + 1, extension.size - 1} : extension;
}

tslt_model_name tslt_model_name_of(const char *path) {
    tslt_model_name plain = {.stem = tslt_string_of(tslt_path_base(path))};
    plain.extension = take_extension(&plain.stem);
    if (!tslt_string_is_in_any_case(plain.extension, ".json"))
        return plain;
    tslt_model_name index = {.stem = plain.stem, .is_index = true};
    tslt_string last = take_extension(&index.stem);
    if (!tslt_string_is_in_any_case(last, ".index")) {
        index.variant = without_dot(last);
        if (!tslt_string_is_in_any_case(take_extension(&index.stem), ".index"))
            return plain;
    }
    index.extension = take_extension(&index.stem);
    /* Older diffusers wrote model.safetensors.fp16.index.json. */
    tslt_string stem = index.stem, before = take_extension(&stem);
    if (!index.variant.size && (tslt_string_is_in_any_case(before, ".safetensors") ||
                                tslt_string_is_in_any_case(before, ".bin")))
        return (tslt_model_name){.stem = stem,
                                 .variant = without_dot(index.extension),
                                 .extension = before,
                                 .is_index = true};
    return index;
}

tslt_model_name tslt_model_name_split_variant(tslt_model_name name) {
    if (!name.variant.size)
        name.variant = without_dot(take_extension(&name.stem));
    return name;
}

const char *tslt_single_name(tslt_arena *arena, tslt_model_name name) {
    return tslt_arena_printf(arena, "%.*s%s%.*s%.*s", PIECE(name.stem),
                             name.variant.size ? "." : "", PIECE(name.variant),
                             PIECE(name.extension))
        .data;
}

const char *tslt_index_name(tslt_arena *arena, tslt_model_name name) {
    return tslt_arena_printf(arena, "%.*s%.*s.index%s%.*s.json", PIECE(name.stem),
                             PIECE(name.extension), name.variant.size ? "." : "",
                             PIECE(name.variant))
        .data;
}

const char *tslt_shard_name(tslt_arena *arena, tslt_model_name name, size_t number, size_t count) {
    return tslt_arena_printf(arena, "%.*s%s%.*s-%05zu-of-%05zu%.*s", PIECE(name.stem),
                             name.variant.size ? "." : "", PIECE(name.variant), number, count,
                             PIECE(name.extension))
        .data;
}

bool tslt_shard_number_of(const char *path, tslt_shard_number *out) {
    const char *name = tslt_path_base(path), *end = name + strlen(name), *of = NULL;
    for (const char *at = name; (at = strstr(at, "-of-")); at++)
        of = at;
    const char *number = of;
    while (number && number > name && number[-1] >= '0' && number[-1] <= '9')
        number--;
    if (number == of || number == name || number[-1] != '-' ||
        tslt_parse_u64(number, of, &out->number) != of)
        return false;
    const char *rest = tslt_parse_u64(of + strlen("-of-"), end, &out->count);
    out->stem = (tslt_string){name, (size_t)(number - 1 - name)};
    out->extension = tslt_string_of(rest ? rest : "");
    return rest && (!*rest || *rest == '.');
}

const char *tslt_shard_renumbered(tslt_arena *arena, const char *name, uint64_t number) {
    tslt_shard_number shard = {.stem = tslt_string_of(name)};
    tslt_shard_number_of(name, &shard);
    const char *digits = shard.stem.data + shard.stem.size + 1, *rest = strchr(digits, '-');
    int width = *digits == '0' ? (int)(rest - digits) : 0;
    return tslt_arena_printf(arena, "%.*s-%0*" PRIu64 "%s", PIECE(shard.stem), width, number, rest)
        .data;
}

/* Takes `start` off the front of `text`, if it is there. */
static bool take_front(tslt_string *text, tslt_string start) {
    if (text->size < start.size || !tslt_string_equal((tslt_string){text->data, start.size}, start))
        return false;
    *text = (tslt_string){text->data + start.size, text->size - start.size};
    return true;
}

bool tslt_is_shard_of(const char *name, const char *model) {
    tslt_shard_number shard, first;
    if (!tslt_shard_number_of(name, &shard))
        return false;
    if (tslt_shard_number_of(model, &first) && tslt_string_equal(shard.stem, first.stem))
        return true;
    tslt_model_name own = tslt_model_name_of(model);
    tslt_string rest = shard.stem;
    if (!take_front(&rest, own.stem) ||
        (own.variant.size &&
         !(take_front(&rest, TSLT_LITERAL(".")) && take_front(&rest, own.variant))))
        return false;
    /* Some tools write model.safetensors-00001-of-00002.safetensors. */
    return !rest.size || tslt_string_equal(rest, own.extension);
}
