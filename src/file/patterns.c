/* Trying every glob on every name would take their product. So each glob is filed in a trie under
 * one of its runs of plain text, and is tried only on the names that hold that run. */
#include "file/patterns.h"

#include "base/buffer.h"
#include "base/text.h"

#include <fnmatch.h>

typedef struct pattern {
    const char *text;
    bool has_matched;
    size_t tried_on;      /* the last tensor, counted from 1 */
    struct pattern *next; /* under the same run */
} pattern;

typedef struct trie {
    char byte;
    struct trie *child, *sibling;
    pattern *globs; /* whose run ends here */
} trie;

/* Past the wildcard, bracket or escape at `text`; at the end of the glob if that is not plain to
 * see, which only costs speed. */
static const char *skip_special(const char *text) {
    if (*text != '[')
        return text + 1 + (*text == '\\' && text[1]);
    const char *inside = text + 1 + (text[1] == '!' || text[1] == '^');
    inside += *inside == ']';
    const char *end = inside + strcspn(inside, "[]\\");
    return *end == ']' ? end + 1 : end + strlen(end);
}

/* Takes the next run of plain text off a glob; it is empty at the end. */
static tslt_string take_run(const char **glob) {
    while (**glob && strchr("*?[\\", **glob))
        *glob = skip_special(*glob);
    tslt_string run = {*glob, strcspn(*glob, "*?[\\")};
    *glob += run.size;
    return run;
}

static bool count_runs(tslt_arena *arena, const char *glob, tslt_map *counts) {
    for (tslt_string run; (run = take_run(&glob)).size;) {
        size_t *count = tslt_map_at(counts, arena, run);
        if (!count)
            return false;
        *count = *count == TSLT_ABSENT ? 1 : *count + 1;
    }
    return true;
}

/* The run that the fewest globs share, and of those the longest. */
static tslt_string rarest_run(const char *glob, const tslt_map *counts) {
    tslt_string best = {0};
    size_t fewest = SIZE_MAX;
    for (tslt_string run; (run = take_run(&glob)).size;) {
        size_t count = tslt_map_get(counts, run);
        if (count < fewest || (count == fewest && run.size > best.size)) {
            best = run;
            fewest = count;
        }
    }
    return best;
}

static trie *child_at(const trie *node, char byte) {
    trie *child = node->child;
    while (child && child->byte != byte)
        child = child->sibling;
    return child;
}

static bool file_glob(tslt_arena *arena, trie *node, tslt_string run, pattern *glob) {
    for (size_t i = 0; i < run.size; i++) {
        trie *child = child_at(node, run.data[i]);
        if (!child) {
            if (!(child = TSLT_NEW(arena, trie)))
                return false;
            *child = (trie){.byte = run.data[i], .sibling = node->child};
            node->child = child;
        }
        node = child;
    }
    glob->next = node->globs;
    node->globs = glob;
    return true;
}

/* Each pattern that has not matched yet is a glob. */
static bool build_trie(tslt_arena *arena, pattern *patterns, size_t count, trie *root) {
    tslt_map counts = {0};
    for (size_t i = 0; i < count; i++)
        if (!patterns[i].has_matched && !count_runs(arena, patterns[i].text, &counts))
            return false;
    for (size_t i = 0; i < count; i++)
        if (!patterns[i].has_matched &&
            !file_glob(arena, root, rarest_run(patterns[i].text, &counts), &patterns[i]))
            return false;
    return true;
}

static void try_globs(pattern *glob, const char *name, size_t tensor, bool *matched) {
    for (; glob; glob = glob->next) {
        bool matters = glob->tried_on != tensor + 1 && !(glob->has_matched && matched[tensor]);
        glob->tried_on = tensor + 1;
        if (matters && fnmatch(glob->text, name, 0) == 0)
            glob->has_matched = matched[tensor] = true;
    }
}

static tslt_status match_globs(const tslt_file *file, const trie *root, tslt_buffer *name,
                               bool *matched, tslt_error *error) {
    for (size_t i = 0; i < file->tensors.count; i++) {
        name->size = 0;
        tslt_buffer_add(name, file->tensors.items[i]->name);
        TSLT_NEED(tslt_buffer_string(name).data, error);
        /* No pattern can spell a NUL, and it must not end the name early. */
        for (char *nul; (nul = memchr(name->data, '\0', name->size));)
            *nul = '\1';
        try_globs(root->globs, name->data, i, matched);
        for (const char *start = name->data; *start; start++) {
            const trie *node = root;
            for (const char *at = start; (node = child_at(node, *at)); at++)
                try_globs(node->globs, name->data, i, matched);
        }
    }
    return TSLT_OK;
}

static tslt_status match_exactly(tslt_arena *arena, const tslt_file *file, pattern *patterns,
                                 size_t count, bool *matched, tslt_error *error) {
    tslt_map first_with = {0}; /* the patterns that are no names, and so may be paths */
    for (size_t i = 0; i < count; i++) {
        tslt_string text = tslt_string_of(patterns[i].text);
        size_t tensor = tslt_map_get(&file->tensor_names, text);
        if (tensor != TSLT_ABSENT) {
            patterns[i].has_matched = matched[tensor] = true;
            continue;
        }
        size_t *first = tslt_map_at(&first_with, arena, text);
        TSLT_NEED(first, error);
        /* A repeat has nothing to add. */
        patterns[i].has_matched = *first != TSLT_ABSENT;
        *first = tslt_min(*first, i);
    }
    for (size_t i = 0; file->has_paths && i < file->tensors.count; i++) {
        size_t first = tslt_map_get(&first_with, file->tensors.items[i]->path);
        if (first != TSLT_ABSENT && !patterns[first].has_matched)
            patterns[first].has_matched = matched[i] = true;
    }
    return TSLT_OK;
}

static tslt_status match(tslt_arena *arena, const tslt_file *file, const char *option,
                         const tslt_texts *texts, bool *matched, tslt_error *error) {
    pattern *patterns = TSLT_NEW_ARRAY(arena, pattern, texts->count);
    TSLT_NEED(patterns, error);
    for (size_t i = 0; i < texts->count; i++)
        patterns[i].text = texts->items[i];
    TSLT_TRY(match_exactly(arena, file, patterns, texts->count, matched, error));
    trie root = {0};
    TSLT_NEED(build_trie(arena, patterns, texts->count, &root), error);
    tslt_buffer name = {0};
    tslt_status status =
        root.child || root.globs ? match_globs(file, &root, &name, matched, error) : TSLT_OK;
    tslt_buffer_free(&name);
    for (size_t i = 0; status == TSLT_OK && i < texts->count; i++)
        if (!patterns[i].has_matched)
            return tslt_fail_argument(error, "--%s %s matches no tensor", option,
                                      tslt_quote(tslt_string_of(patterns[i].text)).text);
    return status;
}

tslt_status tslt_patterns_match(const tslt_file *file, const char *option,
                                const tslt_texts *patterns, bool *matched, tslt_error *error) {
    if (!patterns->count)
        return TSLT_OK;
    tslt_arena *arena = tslt_arena_new();
    TSLT_NEED(arena, error);
    tslt_status status = match(arena, file, option, patterns, matched, error);
    tslt_arena_release(arena);
    return status;
}

tslt_status tslt_patterns_choose(tslt_arena *arena, const tslt_file *file,
                                 const tslt_options *options, tslt_choice **out,
                                 tslt_error *error) {
    size_t count = file->tensors.count;
    bool *taken = TSLT_NEW_ARRAY(arena, bool, 2 * count), *excluded = taken ? taken + count : NULL;
    *out = TSLT_NEW_ARRAY(arena, tslt_choice, count);
    TSLT_NEED(taken && *out, error);
    TSLT_TRY(tslt_patterns_match(file, "only", &options->only, taken, error));
    TSLT_TRY(tslt_patterns_match(file, "exclude", &options->exclude, excluded, error));
    uint32_t unmatched = options->roles;
    for (size_t i = 0; i < count; i++) {
        uint32_t role = options->roles ? TSLT_BIT(file->tensors.items[i]->role) : 0;
        unmatched &= ~role;
        (*out)[i] = (tslt_choice){.is_wanted = (taken[i] || !options->only.count) &&
                                               (options->roles & role) == role,
                                  .is_excluded = excluded[i]};
    }
    return unmatched ? tslt_fail_argument(error, "--role %s matches no tensor",
                                          tslt_role_name((tslt_role)__builtin_ctz(unmatched)))
                     : TSLT_OK;
}
