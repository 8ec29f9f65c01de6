/* Which file of a folder is its model. */
#include "base/context.h"
#include "base/text.h"
#include "file/collection/names.h"
#include "file/folder/folder.h"

#define MOST_CANDIDATES_NAMED 20

const tslt_store_entry *tslt_folder_find(const tslt_store_entries *entries, const char *name) {
    for (size_t i = 0; i < entries->count; i++)
        if (tslt_string_is(entries->items[i].name, name))
            return &entries->items[i];
    return NULL;
}

const tslt_format *tslt_folder_claimant(const tslt_store_entries *entries,
                                        const tslt_format *given) {
    const tslt_format *format, *claimant = NULL;
    tslt_match best = TSLT_MATCH_NONE;
    for (size_t i = 0; (format = tslt_format_at(i)); i++) {
        if (!format->probe_folder || (given && format != given))
            continue;
        tslt_match match = format->probe_folder(entries);
        if (match > best) {
            best = match;
            claimant = format;
        }
    }
    return claimant;
}

/* ---- Usual names ---- */

static tslt_model_name name_of_set(const tslt_shard_number *shard) {
    tslt_model_name name = {.stem = shard->stem, .extension = shard->extension};
    /* Older diffusers put the variant after the numbers. */
    const char *last = strrchr(shard->extension.data, '.');
    if (last && last != shard->extension.data) {
        name.variant =
            (tslt_string){shard->extension.data + 1, (size_t)(last - shard->extension.data) - 1};
        name.extension = tslt_string_of(last);
    }
    /* Some tools repeat the extension before them. */
    if (last && tslt_string_ends(name.stem, last))
        name.stem.size -= strlen(last);
    return name;
}

static bool is_called(tslt_model_name name, const char *usual) {
    tslt_model_name wanted = tslt_model_name_of(usual);
    return tslt_string_equal(name.stem, wanted.stem) &&
           tslt_string_equal(name.extension, wanted.extension);
}

bool tslt_usual_name_of(const char *name, tslt_usual_name *out) {
    tslt_shard_number shard;
    bool is_shard = tslt_shard_number_of(name, &shard);
    tslt_model_name parsed =
        tslt_model_name_split_variant(is_shard ? name_of_set(&shard) : tslt_model_name_of(name));
    out->variant = parsed.variant;
    out->form = is_shard ? TSLT_FORM_SHARD : parsed.is_index ? TSLT_FORM_INDEX : TSLT_FORM_SINGLE;
    for (size_t i = 0; (out->format = tslt_format_at(i)); i++)
        for (out->loader = 0; out->loader < TSLT_LOADER_COUNT; out->loader++)
            if (out->format->usual_names[out->loader] &&
                is_called(parsed, out->format->usual_names[out->loader]))
                return true;
    return false;
}

/* Lower is better. No loader takes shards without their index, so those come last. */
static size_t rank_of(const tslt_usual_name *name) {
    tslt_form preferred =
        name->loader == TSLT_LOADER_DIFFUSERS ? TSLT_FORM_INDEX : TSLT_FORM_SINGLE;
    size_t rank = (name->form == TSLT_FORM_SHARD ? TSLT_LOADER_COUNT : 0) + name->loader;
    rank = 2 * rank + (name->format != tslt_format_default());
    return 2 * rank + (name->form != preferred);
}

const char *tslt_folder_choose_usual(const tslt_store_entries *entries, const tslt_format *given,
                                     const char *variant) {
    const char *chosen = NULL;
    size_t best = SIZE_MAX;
    for (size_t i = 0; i < entries->count; i++) {
        const tslt_store_entry *entry = &entries->items[i];
        tslt_usual_name name;
        if (!entry->is_folder && tslt_usual_name_of(entry->name.data, &name) &&
            (!given || name.format == given) &&
            tslt_string_is(name.variant, variant ? variant : "") && rank_of(&name) < best) {
            best = rank_of(&name);
            chosen = entry->name.data;
        }
    }
    return chosen;
}

/* ---- Any other names ---- */

bool tslt_is_shard_of_index(const char *name) {
    tslt_shard_number shard;
    const tslt_format *format = tslt_format_of_path(name);
    return format && format->has_index && tslt_shard_number_of(name, &shard) && shard.count &&
           shard.number <= shard.count;
}

tslt_status tslt_folder_list_set(tslt_arena *arena, const tslt_store_entries *entries,
                                 const char *name, tslt_locations *out, tslt_error *error) {
    tslt_shard_number shard;
    tslt_shard_number_of(name, &shard);
    /* A few tools count from 0. */
    for (uint64_t number = shard.number ? 1 : 0; out->count < shard.count; number++) {
        tslt_string location = tslt_string_of(tslt_shard_renumbered(arena, name, number));
        TSLT_NEED(location.data && TSLT_PUSH(arena, *out, location), error);
        if (!tslt_folder_find(entries, location.data))
            return tslt_fail_invalid(error, "external_missing", "the shard %s is missing",
                                     tslt_quote(location).text);
    }
    return TSLT_OK;
}

static bool has_index_for(const tslt_store_entries *entries, const char *shard) {
    for (size_t i = 0; i < entries->count; i++) {
        const char *index = entries->items[i].name.data;
        const tslt_format *format = tslt_is_index_name(index) ? tslt_format_of_path(index) : NULL;
        if (format && tslt_is_shard_of(shard, index) && tslt_format_claims(format, shard))
            return true;
    }
    return false;
}

tslt_status tslt_folder_candidates(tslt_arena *arena, const tslt_store_entries *entries,
                                   const tslt_format *given, tslt_texts *out, tslt_error *error) {
    *out = (tslt_texts){0};
    tslt_map sets = {0};
    for (size_t i = 0; i < entries->count; i++) {
        const char *name = entries->items[i].name.data;
        if (entries->items[i].is_folder || *name == '.' ||
            !(given ? tslt_format_claims(given, name) : tslt_format_of_path(name) != NULL))
            continue;
        tslt_shard_number shard;
        if (tslt_shard_number_of(name, &shard)) {
            const char *first = tslt_shard_renumbered(arena, name, 1);
            size_t *seen = first ? tslt_map_at(&sets, arena, tslt_string_of(first)) : NULL;
            TSLT_NEED(seen, error);
            bool is_listed = *seen != TSLT_ABSENT || has_index_for(entries, name);
            *seen = i;
            if (is_listed)
                continue;
        }
        TSLT_NEED(TSLT_PUSH(arena, *out, name), error);
    }
    return TSLT_OK;
}

tslt_status tslt_folder_fail_choice(const tslt_texts *candidates, const char *variant,
                                    tslt_error *error) {
    tslt_buffer text = {0};
    if (variant)
        tslt_buffer_printf(&text, "the folder has no model of the variant %s",
                           tslt_quote(tslt_string_of(variant)).text);
    else
        tslt_buffer_text(&text, candidates->count ? "the folder has no model under a usual name"
                                                  : "the folder has no model file");
    for (size_t i = 0; i < tslt_min(candidates->count, MOST_CANDIDATES_NAMED); i++)
        tslt_buffer_printf(&text, "%s%s", i ? ", " : "; name one of ",
                           tslt_quote(tslt_string_of(candidates->items[i])).text);
    if (candidates->count > MOST_CANDIDATES_NAMED)
        tslt_buffer_printf(&text, " and %zu more", candidates->count - MOST_CANDIDATES_NAMED);
    const char *message = tslt_buffer_string(&text).data;
    tslt_status status =
        message ? tslt_fail_argument(error, "%s", message) : tslt_fail_memory(error);
    tslt_buffer_free(&text);
    return status;
}
