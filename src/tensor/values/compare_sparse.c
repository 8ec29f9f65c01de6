/* Comparing two sparse tensors by merging their sorted entries. */
#include "base/context.h"
#include "base/map.h"
#include "tensor/sparse/sparse.h"
#include "tensor/string_values.h"
#include "tensor/values/compare.h"

#define BLOCK 256
#define WIDEST 16 /* bytes of an element */
#define NO_ENTRY UINT64_MAX

typedef struct side {
    const tslt_tensor *tensor; /* canonical COO */
    const void *numbers;       /* its values, or the numbers of its strings */
    tslt_dtype dtype;          /* of those */
    tslt_dtype wide;           /* holds its values exactly, in whole bytes */
    size_t width;
    uint64_t next;
    /* The block of entries around `next`. */
    uint64_t coordinates[TSLT_MAX_RANK][BLOCK];
    uint8_t values[BLOCK * WIDEST];
    /* Its value, and which entry that is, at each merged position. */
    uint8_t merged[BLOCK * WIDEST];
    uint64_t entries[BLOCK];
} side;

static bool is_done(const side *self) {
    return self->next == self->tensor->sparse->nnz;
}

static void load_block(side *self) {
    const tslt_sparse *sparse = self->tensor->sparse;
    size_t count = tslt_min(BLOCK, sparse->nnz - self->next);
    if (!count)
        return;
    for (size_t axis = 0; axis < self->tensor->rank; axis++)
        tslt_index_load(&sparse->indices[axis], self->next, count, self->coordinates[axis]);
    tslt_cast_elements(self->dtype,
                       (const char *)self->numbers + tslt_dtype_size(self->dtype, self->next),
                       self->wide, self->values, count, false);
}

/* Strings are compared by number. Number n is texts[n - 1], and 0 the empty string. */
typedef struct numbering {
    tslt_map numbers;
    TSLT_LIST(tslt_string) texts;
} numbering;

static tslt_status number_strings(tslt_arena *arena, numbering *strings, side *self,
                                  tslt_error *error) {
    const uint8_t *at = self->numbers;
    uint64_t *numbers = TSLT_NEW_ARRAY(arena, uint64_t, self->tensor->sparse->nnz);
    TSLT_NEED(numbers, error);
    for (uint64_t i = 0; i < self->tensor->sparse->nnz; i++) {
        tslt_string text = tslt_strings_next(&at);
        size_t *number = tslt_map_at(&strings->numbers, arena, text);
        TSLT_NEED(number, error);
        if (*number == TSLT_ABSENT) {
            TSLT_NEED(TSLT_PUSH(arena, strings->texts, text), error);
            *number = text.size ? strings->texts.count : 0;
        }
        numbers[i] = *number;
    }
    self->numbers = numbers;
    self->dtype = TSLT_UINT64;
    return TSLT_OK;
}

static tslt_phrase text_at(const side *self, const numbering *strings, size_t position) {
    if (!strings->texts.count)
        return tslt_element_text(self->wide, self->merged, position);
    uint64_t number = tslt_load_u64(self->merged + position * self->width);
    return tslt_quote(number ? strings->texts.items[number - 1] : TSLT_LITERAL(""));
}

static tslt_status open_side(tslt_arena *arena, const tslt_tensor *tensor, numbering *strings,
                             side *self, tslt_error *error) {
    tslt_tensor *coo;
    TSLT_TRY(tslt_tensor_to_layout(tensor, TSLT_COO, NULL, &coo, error));
    TSLT_TRY(tslt_tensor_keep(arena, coo, error));
    TSLT_TRY(tslt_tensor_resolve(coo, &self->tensor, error));
    self->numbers = self->tensor->sparse->values;
    self->dtype = tensor->dtype;
    if (tensor->dtype == TSLT_STRING)
        TSLT_TRY(number_strings(arena, strings, self, error));
    self->wide = tslt_dtype_width(self->dtype) ? self->dtype : TSLT_FLOAT32;
    self->width = tslt_dtype_width(self->wide);
    load_block(self);
    return TSLT_OK;
}

/* Negative if the first side's next entry comes first, and positive if the second's does. */
static int order(const side sides[2]) {
    if (is_done(&sides[0]) || is_done(&sides[1]))
        return is_done(&sides[0]) ? 1 : -1;
    for (size_t axis = 0; axis < sides[0].tensor->rank; axis++) {
        uint64_t first = sides[0].coordinates[axis][sides[0].next % BLOCK];
        uint64_t second = sides[1].coordinates[axis][sides[1].next % BLOCK];
        if (first != second)
            return first < second ? -1 : 1;
    }
    return 0;
}

/* It copies the widest element, which is quicker than a size known only now. */
static void take(side *self, size_t position, bool has_entry) {
    static const uint8_t zero[WIDEST];
    const uint8_t *value = has_entry ? self->values + self->next % BLOCK * self->width : zero;
    memcpy(self->merged + position * self->width, value, WIDEST);
    self->entries[position] = has_entry ? self->next : NO_ENTRY;
    if (has_entry && ++self->next % BLOCK == 0)
        load_block(self);
}

static size_t merge_block(side sides[2]) {
    size_t count = 0;
    for (; count < BLOCK && !(is_done(&sides[0]) && is_done(&sides[1])); count++) {
        int next = order(sides);
        take(&sides[0], count, next <= 0);
        take(&sides[1], count, next >= 0);
    }
    return count;
}

static tslt_status compare_in(tslt_arena *arena, tslt_comparison *comparison,
                              tslt_tolerance tolerance, int64_t *place, tslt_phrase texts[2],
                              tslt_error *error) {
    side *sides = arena ? TSLT_NEW_ARRAY(arena, side, 2) : NULL;
    TSLT_NEED(sides, error);
    numbering strings = {0};
    for (size_t k = 0; k < 2; k++)
        TSLT_TRY(open_side(arena, comparison->sides[k], &strings, &sides[k], error));
    for (uint64_t done = 0, count; (count = merge_block(sides)); done += count) {
        if (done % (1024 * BLOCK) == 0)
            TSLT_TRY(tslt_progress(sides[0].next, sides[0].tensor->sparse->nnz, error));
        tslt_mismatch part = tslt_elements_compare(
            (tslt_dtype[]){sides[0].wide, sides[1].wide},
            (const uint8_t *[]){sides[0].merged, sides[1].merged}, count, tolerance);
        if (strings.texts.count)
            part = (tslt_mismatch){part.count, .at = part.at};
        size_t worst = part.at;
        part.at += done;
        if (!tslt_mismatch_add(&comparison->mismatch, part))
            continue;
        for (size_t k = 0; k < 2; k++) {
            texts[k] = text_at(&sides[k], &strings, worst);
            if (sides[k].entries[worst] != NO_ENTRY)
                tslt_stored_place(sides[k].tensor, sides[k].entries[worst], place);
        }
    }
    return TSLT_OK;
}

tslt_status tslt_sparse_compare(tslt_comparison *comparison, tslt_tolerance tolerance,
                                int64_t *place, tslt_phrase texts[2], tslt_error *error) {
    tslt_arena *arena = tslt_arena_new();
    tslt_status status = compare_in(arena, comparison, tolerance, place, texts, error);
    tslt_arena_release(arena);
    return status;
}
