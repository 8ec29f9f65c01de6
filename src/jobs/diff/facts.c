/* Comparing the facts that formats list. */
#include "base/path.h"
#include "base/text.h"
#include "file/folder/attachments.h"
#include "jobs/diff/diff.h"

typedef struct job {
    tslt_facts sides[2];
    bool have_one_format;
} job;

static tslt_string key_of_fact(void *user, size_t side, size_t index) {
    tslt_facts *facts = &((job *)user)->sides[side];
    const tslt_fact *fact = &facts->list.items[index];
    tslt_buffer key = {0};
    tslt_buffer_append(&key, fact->part, strlen(fact->part) + 1);
    tslt_buffer_add(&key, fact->name);
    tslt_string kept = tslt_buffer_finish(&key, facts->arena);
    facts->failed |= !kept.data;
    return kept;
}

/* One of the two may be NULL. */
static void compare(tslt_diff *diff, const job *self, const tslt_fact *before,
                    const tslt_fact *after) {
    TSLT_INVARIANT(before || after);
    const tslt_fact *fact = before ? before : after;
    TSLT_INVARIANT(fact);
    if (fact->scope != TSLT_FACT_ANYWHERE && !self->have_one_format)
        return;
    if (before && after ? tslt_string_equal(before->value, after->value)
                        : fact->scope == TSLT_FACT_IN_BOTH)
        return;
    tslt_diff_add(diff, (tslt_difference){.kind = fact->kind,
                                          .name = fact->name,
                                          .part = tslt_string_of(fact->part),
                                          .before = before ? before->value : (tslt_string){0},
                                          .after = after ? after->value : (tslt_string){0}});
}

static tslt_status list_own_facts(const tslt_file *file, tslt_facts *facts, tslt_error *error) {
    for (size_t i = 0; file->collection && i < file->companions.count; i++)
        if (file->companions.items[i]->part)
            TSLT_TRY(list_own_facts(file->companions.items[i]->part, facts, error));
    return file->format->facts && !file->collection ? file->format->facts(file, facts, error)
                                                    : TSLT_OK;
}

static tslt_status list_attachments(const tslt_file *file, tslt_facts *facts, tslt_error *error) {
    tslt_attachments attachments;
    TSLT_TRY(tslt_attachments_open(facts->arena, file, NULL, &attachments, error));
    for (size_t i = 0; i < attachments.files.count; i++) {
        const tslt_attachment *found = &attachments.files.items[i];
        /* No loader reads these. */
        if (tslt_path_has_extension(found->location, ".md") ||
            *tslt_path_base(found->location) == '.')
            continue;
        TSLT_TRY(tslt_facts_add_data(facts, tslt_string_of(found->location),
                                     tslt_blob_of_source(found->source, 0, found->source->size),
                                     error));
    }
    return TSLT_OK;
}

static tslt_status list_facts(job *self, const tslt_file *const files[2], size_t side,
                              tslt_error *error) {
    const tslt_file *file = files[side];
    tslt_facts *facts = &self->sides[side];
    tslt_status status = self->have_one_format || file->format->has_data_facts
                             ? list_own_facts(file, facts, error)
                             : TSLT_OK;
    if (status == TSLT_OK && files[0]->folder && files[1]->folder)
        status = list_attachments(file, facts, error);
    tslt_buffer_free(&facts->text);
    return tslt_in_file(status, file->name, error);
}

tslt_status tslt_diff_facts(tslt_diff *diff, tslt_arena *arena, const tslt_file *const files[2],
                            tslt_error *error) {
    job self = {.sides = {{.arena = arena}, {.arena = arena}},
                .have_one_format = files[0]->format == files[1]->format};
    for (size_t side = 0; side < 2; side++)
        TSLT_TRY(list_facts(&self, files, side, error));
    const tslt_fact *first = self.sides[0].list.items, *second = self.sides[1].list.items;
    tslt_pairing pairing;
    TSLT_TRY(tslt_pairing_init(&pairing, arena, self.sides[0].list.count, self.sides[1].list.count,
                               error));
    /* Most have not moved, and need no key. */
    for (size_t i = 0; i < tslt_min(pairing.counts[0], pairing.counts[1]); i++)
        if (first[i].part == second[i].part && tslt_string_equal(first[i].name, second[i].name))
            tslt_pairing_join(&pairing, i, i);
    TSLT_TRY(tslt_pairing_match(&pairing, arena, key_of_fact, &self, error));
    TSLT_NEED(!self.sides[0].failed && !self.sides[1].failed, error);
    for (size_t i = 0; i < pairing.counts[0]; i++) {
        size_t partner = pairing.partners[0][i];
        compare(diff, &self, &first[i], partner == TSLT_ABSENT ? NULL : &second[partner]);
    }
    for (size_t i = 0; i < pairing.counts[1]; i++)
        if (pairing.partners[1][i] == TSLT_ABSENT)
            compare(diff, &self, NULL, &second[i]);
    return TSLT_OK;
}
