/* What the listed tensors add up to, and how they fill their data files. */
#include "base/buffer.h"
#include "base/limits.h"
#include "base/text.h"
#include "jobs/listing/listing.h"
#include "tensor/cast/cast.h"
#include "tensor/encodings/encoding.h"

#include <stdlib.h>

/* Past this many, as where each name is a hash, new groups are not worth their memory. */
#define MOST_GROUPS 10000
#define WIDEST_ALIGNMENT (64 * TSLT_KIB)

typedef struct totals {
    TSLT_LIST(tslt_total) list;
    tslt_map names;
    size_t last; /* the one added to last, which the next tensor often shares */
} totals;

static uint64_t add_capped(uint64_t a, uint64_t b) {
    return tslt_add(a, b, &a) ? a : UINT64_MAX;
}

static void add_tensor(tslt_total *total, const tslt_tensor *tensor) {
    total->tensors++;
    total->bytes = add_capped(total->bytes, tslt_tensor_stored_size(tensor));
    if (tensor->role != TSLT_ROLE_STATE)
        total->parameters = add_capped(total->parameters, tensor->count);
}

static bool add_to(tslt_arena *arena, totals *all, tslt_string name, const tslt_tensor *tensor) {
    if (!all->list.count || !tslt_string_equal(all->list.items[all->last].name, name)) {
        if (all->list.count >= MOST_GROUPS && tslt_map_get(&all->names, name) == TSLT_ABSENT)
            name = TSLT_LITERAL("(others)");
        all->last = tslt_map_get(&all->names, name);
    }
    if (all->last == TSLT_ABSENT) {
        name = tslt_arena_string(arena, name);
        size_t *index = name.data ? tslt_map_at(&all->names, arena, name) : NULL;
        if (!index || !TSLT_PUSH(arena, all->list, (tslt_total){.name = name}))
            return false;
        all->last = *index = all->list.count - 1;
    }
    TSLT_INVARIANT(all->list.items);
    add_tensor(&all->list.items[all->last], tensor);
    return true;
}

static bool is_digit(char byte) {
    return byte >= '0' && byte <= '9';
}

/* "layers.12.fc1" becomes "layers.*.fc1": a number that ends a word is part of it. */
static tslt_string fold_numbers(tslt_string name, tslt_buffer *folded) {
    folded->size = 0;
    char *out = tslt_buffer_reserve(folded, name.size);
    bool in_word = false, in_number = false;
    for (size_t i = 0; out && i < name.size; i++) {
        char byte = name.data[i];
        bool folds = is_digit(byte) && !in_word;
        if (!folds || !in_number)
            out[folded->size++] = (char)(folds ? '*' : byte);
        in_number = folds;
        in_word = is_digit(byte) ? in_word : (byte | 0x20) >= 'a' && (byte | 0x20) <= 'z';
    }
    return (tslt_string){out, folded->size};
}

static int largest_first(const void *first, const void *second) {
    const tslt_total *a = first, *b = second;
    return a->bytes != b->bytes ? (a->bytes < b->bytes ? 1 : -1)
                                : tslt_string_compare(a->name, b->name);
}

static const tslt_total *sorted(totals *all, size_t *count) {
    if ((*count = all->list.count))
        qsort(all->list.items, *count, sizeof *all->list.items, largest_first);
    return all->list.items;
}

tslt_status tslt_listing_add_up(tslt_owned_listing *self, tslt_error *error) {
    totals types = {0}, groups = {0};
    tslt_buffer folded = {0};
    bool added = true;
    for (size_t i = 0; added && i < self->rows.count; i++) {
        const tslt_tensor *tensor = self->rows.items[i].tensor;
        add_tensor(&self->shown.total, tensor);
        added =
            add_to(self->arena, &types, tslt_string_of(tslt_tensor_type_name(tensor)), tensor) &&
            add_to(self->arena, &groups, fold_numbers(tensor->name, &folded), tensor) &&
            !folded.failed;
    }
    tslt_buffer_free(&folded);
    TSLT_NEED(added, error);
    self->shown.types = sorted(&types, &self->shown.type_count);
    self->shown.groups = sorted(&groups, &self->shown.group_count);
    return TSLT_OK;
}

typedef struct extent {
    size_t data_file;
    uint64_t begin, end;
} extent;

static int by_place(const void *first, const void *second) {
    const extent *a = first, *b = second;
    return a->data_file != b->data_file ? (a->data_file < b->data_file ? -1 : 1)
                                        : (a->begin > b->begin) - (a->begin < b->begin);
}

/* A gap is padding if it does no more than align what follows. */
static uint64_t unused_between(uint64_t reached, uint64_t next) {
    uint64_t alignment = tslt_min(next & -next, WIDEST_ALIGNMENT);
    return next <= reached || next - reached < alignment ? 0 : next - reached;
}

static void find_gaps(const tslt_file *file, extent *extents, size_t count, tslt_data_use *uses) {
    qsort(extents, count, sizeof *extents, by_place);
    uint64_t reached = 0;
    for (size_t i = 0; i < count; i++) {
        size_t index = extents[i].data_file;
        uses[index].unused_bytes += unused_between(reached, extents[i].begin);
        reached = tslt_max(reached, extents[i].end);
        if (i + 1 == count || extents[i + 1].data_file != index) {
            uses[index].unused_bytes += file->companions.items[index]->about.size - reached;
            reached = 0;
        }
    }
}

tslt_status tslt_listing_survey_data(tslt_owned_listing *self, tslt_error *error) {
    const tslt_file *file = self->shown.file;
    tslt_data_use *uses = TSLT_NEW_ARRAY(self->arena, tslt_data_use, file->companions.count);
    TSLT_NEED(self->shown.data_uses = uses, error);
    tslt_map by_source = {0};
    for (size_t i = 0; i < file->companions.count; i++) {
        const tslt_source *const *source = &file->companions.items[i]->source;
        size_t *index = tslt_map_at(&by_source, self->arena,
                                    (tslt_string){(const char *)source, sizeof *source});
        TSLT_NEED(index, error);
        *index = i;
    }
    TSLT_LIST(extent) extents = {0};
    bool knows_all = true; /* where a sparse or broken tensor lies is not known here */
    for (size_t i = 0; file->companions.count && i < file->tensors.count; i++) {
        const tslt_tensor *tensor = file->tensors.items[i];
        const tslt_blob *bytes = &tensor->bytes;
        knows_all &= !tensor->fault && tensor->layout == TSLT_DENSE;
        size_t index = tslt_map_get(
            &by_source, (tslt_string){(const char *)&bytes->source, sizeof bytes->source});
        if (tensor->load || !bytes->source || !bytes->size || index == TSLT_ABSENT)
            continue;
        uses[index].unaligned +=
            bytes->offset % tslt_max(tslt_dtype_width(tslt_dtype_part(tensor->dtype)), 1) != 0;
        /* A shard has a header too. */
        if (!file->companions.items[index]->part)
            TSLT_NEED(TSLT_PUSH(self->arena, extents,
                                (extent){.data_file = index,
                                         .begin = bytes->offset,
                                         .end = bytes->offset + bytes->size}),
                      error);
    }
    if (knows_all && extents.count)
        find_gaps(file, extents.items, extents.count, uses);
    return TSLT_OK;
}
