/* Comparing metadata. Values are compared as JSON, so a typed value equals its copy in a format
 * that holds only text. Between files of one format the types must agree too. */
#include "file/metadata.h"

#include "base/chunks.h"
#include "base/text.h"
#include "jobs/diff/diff.h"

/* One key of one file. */
typedef struct entry {
    tslt_string shown, whole; /* `data` is NULL where the file lacks the key */
    const tslt_tensor *value;
} entry;

static const char *type_of(tslt_arena *arena, const tslt_tensor *value) {
    if (!value || (!value->rank && value->dtype == TSLT_STRING))
        return value ? "nested array" : "string";
    return tslt_arena_printf(arena, value->rank ? "%s array" : "%s", tslt_dtype_name(value->dtype))
        .data;
}

/* Names the first element that differs, in arrays of one length. */
static tslt_status add_element(tslt_diff *diff, tslt_arena *arena, tslt_difference model,
                               const entry sides[2], tslt_error *error) {
    const uint8_t *elements[2];
    for (size_t side = 0; side < 2; side++) {
        tslt_blob bytes;
        TSLT_TRY(tslt_tensor_bytes(sides[side].value, &bytes, error));
        TSLT_TRY(tslt_blob_hold(arena, &bytes, &elements[side], error));
    }
    tslt_buffer texts[2] = {0};
    uint64_t index = 0;
    for (; index < sides[0].value->count; index++) {
        for (size_t side = 0; side < 2; side++) {
            texts[side].size = 0;
            tslt_value_append_element(&texts[side], sides[side].value->dtype, &elements[side]);
        }
        if (texts[0].failed || texts[1].failed ||
            !tslt_string_equal((tslt_string){texts[0].data, texts[0].size},
                               (tslt_string){texts[1].data, texts[1].size}))
            break;
    }
    model.before = tslt_buffer_finish(&texts[0], arena);
    model.after = tslt_buffer_finish(&texts[1], arena);
    model.part = tslt_arena_printf(arena, "element %" PRIu64, index);
    TSLT_NEED(model.before.data && model.after.data && model.part.data, error);
    tslt_diff_add(diff, model);
    return TSLT_OK;
}

/* JSON spells a byte that is not UTF-8 as it does the text \xNN, which takes more room. */
static bool have_other_sizes(const tslt_tensor *a, const tslt_tensor *b) {
    return a && b && a->dtype == TSLT_STRING && b->dtype == TSLT_STRING &&
           a->bytes.size != b->bytes.size;
}

static tslt_status compare_entry(tslt_diff *diff, tslt_arena *arena, tslt_string key,
                                 const entry sides[2], bool compares_types, tslt_error *error) {
    tslt_difference model = {.kind = TSLT_DIFFERENCE_METADATA,
                             .name = key,
                             .before = sides[0].shown,
                             .after = sides[1].shown};
    const tslt_tensor *a = sides[0].value, *b = sides[1].value;
    bool in_both = sides[0].whole.data && sides[1].whole.data;
    if (!in_both || !tslt_string_equal(sides[0].whole, sides[1].whole)) {
        if (a && b && a->rank && b->rank && a->count == b->count)
            TSLT_TRY(add_element(diff, arena, model, sides, error));
        else
            tslt_diff_add(diff, model);
    } else if (have_other_sizes(a, b)) {
        tslt_diff_add(diff, model);
    }
    if (!in_both || !compares_types || (!a && !b))
        return TSLT_OK;
    const char *types[2] = {type_of(arena, a), type_of(arena, b)};
    TSLT_NEED(types[0] && types[1], error);
    model.part = TSLT_LITERAL("type");
    model.before = tslt_string_of(types[0]);
    model.after = tslt_string_of(types[1]);
    tslt_diff_add_unequal(diff, model);
    return TSLT_OK;
}

static entry entry_at(const tslt_file *file, const tslt_pair *whole, size_t index) {
    if (index == TSLT_ABSENT)
        return (entry){0};
    return (entry){.shown = file->metadata.items[index].value,
                   .whole = whole[index].value,
                   .value = tslt_file_metadata_value(file, index)};
}

/* A PyTorch file need not say format=pt. */
static bool is_implied(const tslt_file *file, tslt_pair pair) {
    return file->format->framework && tslt_string_is(pair.key, TSLT_FRAMEWORK_KEY) &&
           tslt_string_is(pair.value, file->format->framework);
}

tslt_status tslt_diff_metadata(tslt_diff *diff, tslt_arena *arena, const tslt_file *const files[2],
                               tslt_error *error) {
    const tslt_pair *whole[2];
    for (size_t side = 0; side < 2; side++)
        TSLT_TRY(tslt_metadata_as_text(arena, files[side]->metadata.items,
                                       files[side]->metadata_values.items,
                                       files[side]->metadata.count, &whole[side], error));
    for (size_t side = 0; side < 2; side++)
        for (size_t i = 0; i < files[side]->metadata.count; i++) {
            tslt_string key = files[side]->metadata.items[i].key;
            size_t partner = tslt_map_get(&files[!side]->metadata_keys, key);
            if (partner == TSLT_ABSENT ? is_implied(files[!side], files[side]->metadata.items[i])
                                       : side)
                continue;
            entry sides[2];
            sides[side] = entry_at(files[side], whole[side], i);
            sides[!side] = entry_at(files[!side], whole[!side], partner);
            TSLT_TRY(compare_entry(diff, arena, key, sides, files[0]->format == files[1]->format,
                                   error));
        }
    return TSLT_OK;
}
