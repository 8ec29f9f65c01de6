#include "file/replace.h"

#include "base/context.h"
#include "base/path.h"
#include "base/text.h"
#include "file/collection/names.h"
#include "file/format.h"
#include "os/os.h"

#include <ctype.h>

#define USED_BY_NEW "the new model uses it"

typedef struct twin {
    const char *name, *path;
    bool is_named;
    bool goes;
} twin;

typedef struct tslt_replacement {
    TSLT_LIST(twin) twins;
} replacement;

/* One look at the folder. */
typedef struct survey {
    tslt_output *output;
    const char *main_name;
    tslt_map by_name; /* places in the output's `old_files` */
} survey;

/* ---- Names ---- */

static const char *without_interim_prefix(const char *name) {
    if (!tslt_string_starts(tslt_string_of(name), TSLT_INTERIM_PREFIX))
        return name;
    const char *number = name + strlen(TSLT_INTERIM_PREFIX);
    size_t digits = strspn(number, "0123456789");
    return digits && number[digits] == '-' ? number + digits + 1 : name;
}

static bool is_word(const char *text) {
    while (isalpha((unsigned char)*text))
        text++;
    return !*text;
}

/* For "m.onnx": m.onnx.data, m.onnx_data_2, m.weights, m_data and m-00001-of-00002.data. */
static bool is_named_after(const char *name, const char *model) {
    if (tslt_is_shard_of(name, model))
        return true;
    /* Such a file may be a model in its own right. */
    if (tslt_format_of_path(name))
        return false;
    tslt_string stem = tslt_path_stem(model);
    size_t size = strlen(model);
    if (strncmp(name, model, size) == 0)
        return name[size] && strchr("._-", name[size]);
    return strncmp(name, stem.data, stem.size) == 0 && name[stem.size] &&
           strchr("._", name[stem.size]) && is_word(name + stem.size + 1);
}

static bool is_usual_name(const tslt_output *output, const char *name) {
    for (size_t i = 0; i < output->added.count; i++)
        if (strcmp(output->added.items[i].usual_name, name) == 0)
            return true;
    return false;
}

/* The same text for all the ways to spell one file. NULL if memory runs out. */
static const char *identity_of(const tslt_output *output, const char *location) {
    char resolved[TSLT_OS_PATH_SIZE];
    const char *path = tslt_output_path_of(output, location);
    if (!path || tslt_os_resolve(path, resolved))
        return path;
    return tslt_arena_string(output->arena, tslt_string_of(resolved)).data;
}

/* ---- The files that a model uses ---- */

typedef struct uses {
    tslt_texts locations;
    bool is_unknown; /* it may be a model with data files, but it cannot be read */
} uses;

static tslt_status copy_locations(tslt_arena *arena, const tslt_file *model, uses *out,
                                  tslt_error *error) {
    for (size_t i = 0; i < model->companions.count; i++) {
        const char *location =
            tslt_arena_string(arena, model->companions.items[i]->about.location).data;
        TSLT_NEED(location, error);
        while (location[0] == '.' && location[1] == '/')
            location += 1 + strspn(location + 1, "/");
        TSLT_NEED(TSLT_PUSH(arena, out->locations, location), error);
    }
    return TSLT_OK;
}

static tslt_status find_uses(const tslt_output *output, const char *name, uses *out,
                             tslt_error *error) {
    *out = (uses){0};
    const char *path = tslt_output_path_of(output, name);
    TSLT_NEED(path, error);
    if (!tslt_path_is_file(path))
        return TSLT_OK;
    tslt_file *model;
    tslt_error caught;
    tslt_status status = tslt_file_open_for_data_files(path, &model, &caught);
    if (tslt_is_content_fault(status) || status == TSLT_ERROR_SYSTEM) {
        const tslt_format *named = tslt_format_of_path(name);
        out->is_unknown = status != TSLT_ERROR_INVALID &&
                          (tslt_is_index_name(name) || (named && named->holds.external_data));
        return TSLT_OK;
    }
    TSLT_TRY(tslt_pass(status, &caught, error));
    status = copy_locations(output->arena, model, out, error);
    tslt_file_close(model);
    return status;
}

static bool uses_file(const uses *model, const char *name) {
    for (size_t i = 0; i < model->locations.count; i++)
        if (strcmp(model->locations.items[i], name) == 0)
            return true;
    return false;
}

/* ---- The old model's files ---- */

static tslt_status add_old_file(survey *self, tslt_old_file old, tslt_error *error) {
    tslt_output *output = self->output;
    const char *path = tslt_output_path_of(output, old.name);
    TSLT_NEED(path, error);
    tslt_os_kind kind = tslt_os_kind_at(path);
    if ((kind != TSLT_OS_FILE && kind != TSLT_OS_LINK) || strcmp(old.name, self->main_name) == 0)
        return TSLT_OK;
    size_t *slot = tslt_map_at(&self->by_name, output->arena, tslt_string_of(old.name));
    TSLT_NEED(slot, error);
    if (*slot == TSLT_ABSENT) {
        TSLT_NEED(TSLT_PUSH(output->arena, output->old_files, old), error);
        *slot = output->old_files.count - 1;
    }
    return TSLT_OK;
}

static tslt_status add_data_files(survey *self, const char *model, const uses *used,
                                  tslt_error *error) {
    for (size_t i = 0; i < used->locations.count; i++) {
        const char *name = used->locations.items[i], *usual = without_interim_prefix(name);
        bool is_own = !strchr(name, '/') &&
                      (is_named_after(usual, model) || is_usual_name(self->output, usual));
        const char *why_kept = is_own ? NULL : "it is not named after the model that used it";
        TSLT_TRY(add_old_file(self, (tslt_old_file){.name = name, .why_kept = why_kept}, error));
        /* A job was killed between its two switches, when it had claimed the usual name. */
        if (is_own && usual != name)
            TSLT_TRY(add_old_file(self, (tslt_old_file){.name = usual}, error));
    }
    return TSLT_OK;
}

static tslt_status fail_twin(const tslt_output *output, const char *name, const char *remedy,
                             tslt_error *error) {
    const char *spelling = tslt_output_spelling_of(output, name);
    TSLT_NEED(spelling, error);
    return tslt_in_file(tslt_fail_refused(error, "a loader could pick %s instead of the output%s%s",
                                          tslt_quote(tslt_string_of(spelling)).text,
                                          remedy[0] == ';' ? "" : ", and ", remedy),
                        output->path, error);
}

static tslt_status add_twin(survey *self, twin *other, const uses *by_main, uses *by_twin,
                            tslt_error *error) {
    tslt_output *output = self->output;
    TSLT_NEED(other->path = tslt_output_path_of(output, other->name), error);
    tslt_os_kind kind = tslt_os_kind_at(other->path);
    if (kind)
        TSLT_TRY(find_uses(output, other->name, by_twin, error));
    /* An index that has the output as a shard leads to the new data. */
    other->goes =
        (kind == TSLT_OS_FILE || kind == TSLT_OS_LINK) && !uses_file(by_twin, self->main_name);
    if (!other->goes)
        return TSLT_OK;
    if (!other->is_named && !uses_file(by_main, other->name))
        return fail_twin(output, other->name,
                         "; to replace that file, give its name as OUT, with --shard-size", error);
    if (!output->force) {
        const char *spelling = tslt_output_spelling_of(output, other->name);
        TSLT_NEED(spelling, error);
        return tslt_fail_system(error, EEXIST, spelling,
                                "another form of the output, and " TSLT_NEEDS_FORCE);
    }
    return add_old_file(self, (tslt_old_file){.name = other->name, .is_twin = true}, error);
}

static tslt_status list_candidates(survey *self, tslt_error *error) {
    tslt_output *output = self->output;
    twin *twins = output->replacement->twins.items;
    size_t count = output->replacement->twins.count;
    uses by_main = {0}, *by_twin = TSLT_NEW_ARRAY(output->arena, uses, count);
    TSLT_NEED(by_twin, error);
    if (output->force && output->replaces)
        TSLT_TRY(find_uses(output, self->main_name, &by_main, error));
    for (size_t i = 0; i < count; i++)
        TSLT_TRY(add_twin(self, &twins[i], &by_main, &by_twin[i], error));
    TSLT_TRY(add_data_files(self, self->main_name, &by_main, error));
    for (size_t i = 0; i < count; i++)
        if (twins[i].goes)
            TSLT_TRY(add_data_files(self, twins[i].name, &by_twin[i], error));
    return TSLT_OK;
}

/* ---- Those that must stay ---- */

/* Files that stay, by their identity, each with the reason. */
typedef struct claims {
    tslt_map by_identity;
    tslt_texts reasons;
    const char *on_all; /* a reason to keep every file, or NULL */
} claims;

static tslt_status add_claim(const tslt_output *output, claims *all, const char *location,
                             const char *reason, tslt_error *error) {
    const char *identity = identity_of(output, location);
    size_t *slot =
        identity ? tslt_map_at(&all->by_identity, output->arena, tslt_string_of(identity)) : NULL;
    TSLT_NEED(slot, error);
    if (*slot == TSLT_ABSENT) {
        TSLT_NEED(TSLT_PUSH(output->arena, all->reasons, reason), error);
        *slot = all->reasons.count - 1;
    }
    return TSLT_OK;
}

/* A link to the output's path will lead to the new model. */
static bool is_alias(const survey *self, const char *path, const char *main_path) {
    return self->output->force && tslt_os_kind_at(path) == TSLT_OS_LINK &&
           tslt_os_kind_at(main_path) == TSLT_OS_FILE && tslt_path_resolves_alike(path, main_path);
}

static tslt_status add_claims_of(const survey *self, const char *name, claims *all,
                                 tslt_error *error) {
    const tslt_output *output = self->output;
    const char *path = tslt_output_path_of(output, name);
    const char *main_path = tslt_output_path_of(output, self->main_name);
    TSLT_NEED(path && main_path, error);
    if (strcmp(name, self->main_name) == 0 || is_alias(self, path, main_path) ||
        tslt_string_starts(tslt_string_of(name), TSLT_STAGED_PREFIX) ||
        tslt_map_get(&self->by_name, tslt_string_of(name)) != TSLT_ABSENT)
        return TSLT_OK;
    uses used;
    TSLT_TRY(find_uses(output, name, &used, error));
    if (!used.locations.count && !used.is_unknown)
        return TSLT_OK;
    const char *reason =
        tslt_arena_printf(output->arena,
                          used.is_unknown ? "%s cannot be read, and may use it" : "%s uses it",
                          tslt_quote(tslt_string_of(name)).text)
            .data;
    TSLT_NEED(reason, error);
    all->on_all = used.is_unknown ? reason : all->on_all;
    for (size_t i = 0; i < used.locations.count; i++)
        TSLT_TRY(add_claim(output, all, used.locations.items[i], reason, error));
    return TSLT_OK;
}

/* Any file in the folder may be a model, whatever it is called. */
static tslt_status add_claims_of_others(const survey *self, claims *all, tslt_error *error) {
    tslt_names names;
    tslt_error caught;
    tslt_status status = tslt_path_list(self->output->arena, self->output->folder, &names, &caught);
    if (status == TSLT_ERROR_SYSTEM) {
        all->on_all = "its folder cannot be listed, and other models may use it";
        return TSLT_OK;
    }
    TSLT_TRY(tslt_pass(status, &caught, error));
    for (size_t i = 0; i < names.count; i++) {
        if (!self->output->must_finish)
            TSLT_TRY(tslt_progress(i, names.count, error));
        TSLT_TRY(add_claims_of(self, names.items[i], all, error));
    }
    return TSLT_OK;
}

/* Sets `*some_go` if a file is left that would go. */
static tslt_status apply_claims(const tslt_output *output, const claims *all, bool are_own,
                                bool *some_go, tslt_error *error) {
    *some_go = false;
    for (size_t i = 0; i < output->old_files.count; i++) {
        tslt_old_file *old = &output->old_files.items[i];
        const char *identity = identity_of(output, old->name);
        TSLT_NEED(identity, error);
        size_t claim = tslt_map_get(&all->by_identity, tslt_string_of(identity));
        const char *reason = claim < all->reasons.count ? all->reasons.items[claim] : all->on_all;
        old->is_used |= are_own && reason;
        old->why_kept = old->why_kept ? old->why_kept : reason;
        *some_go |= !old->why_kept;
        if (old->is_twin && old->why_kept && !old->is_used)
            return fail_twin(output, old->name, old->why_kept, error);
    }
    return TSLT_OK;
}

static tslt_status find_old_files(tslt_output *output, tslt_error *error) {
    survey self = {.output = output, .main_name = tslt_path_base(output->path)};
    TSLT_TRY(list_candidates(&self, error));
    claims own = {0}, others = {0};
    for (size_t i = 0; output->old_files.count && i < output->kept.count; i++)
        TSLT_TRY(add_claim(output, &own, output->kept.items[i], USED_BY_NEW, error));
    bool some_go;
    TSLT_TRY(apply_claims(output, &own, true, &some_go, error));
    if (!some_go)
        return TSLT_OK;
    TSLT_TRY(add_claims_of_others(&self, &others, error));
    return apply_claims(output, &others, false, &some_go, error);
}

/* ---- For jobs and writers ---- */

tslt_status tslt_replace_open(const char *path, bool force, tslt_output **out, tslt_error *error) {
    TSLT_TRY(tslt_output_open(path, force, out, error));
    (*out)->find_old_files = find_old_files;
    if (((*out)->replacement = TSLT_NEW((*out)->arena, replacement)))
        return TSLT_OK;
    tslt_output_close(*out);
    *out = NULL;
    return tslt_fail_memory(error);
}

static tslt_status add_twins(tslt_output *output, const char *const *names, size_t count,
                             bool are_named, tslt_error *error) {
    bool some_exist = false;
    for (size_t i = 0; i < count && !output->is_stream; i++) {
        const char *path = tslt_output_path_of(output, names[i]);
        TSLT_NEED(path, error);
        twin added = {.name = tslt_path_base(path), .path = path, .is_named = are_named};
        TSLT_NEED(TSLT_PUSH(output->arena, output->replacement->twins, added), error);
        some_exist |= tslt_os_kind_at(path) != TSLT_OS_NOTHING;
    }
    if (!some_exist)
        return TSLT_OK;
    /* The commit looks again, but a refusal should come before the work. */
    output->old_files.count = 0;
    TSLT_TRY(find_old_files(output, error));
    output->replaces |= output->old_files.count != 0;
    return TSLT_OK;
}

tslt_status tslt_replace_twin(tslt_output *output, const char *name, bool is_named,
                              tslt_error *error) {
    return add_twins(output, &name, 1, is_named, error);
}

tslt_status tslt_replace_twins(tslt_output *output, const char *const *names, size_t count,
                               tslt_error *error) {
    return add_twins(output, names, count, true, error);
}

bool tslt_replace_takes(const tslt_output *output, const tslt_source *source) {
    if (!output->replaces || !source)
        return false;
    for (size_t i = 0; i < output->replacement->twins.count; i++) {
        const twin *other = &output->replacement->twins.items[i];
        if (other->goes && tslt_source_is_at(source, other->path))
            return true;
    }
    return tslt_source_is_at(source, output->path);
}
