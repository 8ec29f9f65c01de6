/* A table has labels, dates and ragged lists beside its tensors. A job that was not asked for them
 * leaves out those that it cannot carry, and says so. */
#include "jobs/columns.h"
#include "base/context.h"
#include "base/limits.h"
#include "base/text.h"
#include "file/table/table.h"
#include "jobs/losses.h"
#include "tensor/values/walk.h"

/* Strings that are padded to the longest may grow to this size, or else by this factor. */
#define FREE_PADDED_SIZE (64 * TSLT_MIB)
#define MOST_PADDED_GROWTH 16

static tslt_status find_padding_fault(tslt_string_cursor *strings, uint64_t count,
                                      const char **reason, tslt_error *error) {
    uint64_t longest = 0;
    while (strings->begun < count && !*reason) {
        TSLT_TRY(tslt_string_cursor_next(strings, error));
        longest = tslt_max(longest, strings->left);
        tslt_string piece = {0};
        while (strings->left)
            TSLT_TRY(tslt_string_cursor_take(strings, &piece, error));
        if (piece.size && !piece.data[piece.size - 1])
            *reason = "a string ends in a NUL";
    }
    if (count &&
        longest > tslt_max(FREE_PADDED_SIZE, MOST_PADDED_GROWTH * strings->blob.size) / count)
        *reason = "text that would be mostly padding";
    return TSLT_OK;
}

/* Sets `*reason` if the target cannot take the column. */
static tslt_status find_reason(tslt_arena *arena, const tslt_tensor *tensor,
                               const tslt_capacity *holds, const char **reason, tslt_error *error) {
    bool has_strings = tensor->dtype == TSLT_STRING;
    if (has_strings && !(holds->dtypes & TSLT_BIT(TSLT_STRING))) {
        *reason = "text";
        return TSLT_OK;
    }
    tslt_error caught;
    tslt_status status = tslt_table_probe(tensor, &caught);
    if (status == TSLT_ERROR_UNSUPPORTED) {
        const char *type = tslt_table_column_of(tensor)->other_type;
        *reason = type ? type : tslt_arena_string(arena, tslt_string_of(caught.cause)).data;
        TSLT_NEED(*reason, error);
        return TSLT_OK;
    }
    TSLT_TRY(tslt_pass(status, &caught, error));
    if (!has_strings || !holds->pads_strings)
        return TSLT_OK;
    tslt_string_cursor strings = {0};
    TSLT_TRY(tslt_tensor_bytes(tensor, &strings.blob, error));
    status = find_padding_fault(&strings, tensor->count, reason, error);
    tslt_window_close(&strings.window);
    return tslt_in_tensor(status, tensor, error);
}

static bool is_candidate(const tslt_plan_entry *entry) {
    return !entry->left_out && tslt_table_is_optional(entry->tensor);
}

/* pandas saves one for a frame that has been filtered or shuffled. */
static bool is_row_label(const tslt_plan_entry *entry) {
    return !entry->left_out && tslt_string_starts(entry->name, "__index_level_");
}

/* Where the target holds one tensor, an index or text gives way to numbers, and all else to a
 * column whose type says that it is a matrix. */
static void make_room(const tslt_plan *plan, const char **reasons) {
    bool has_numbers = false, has_matrix = false;
    for (size_t i = 0; i < plan->count; i++) {
        const tslt_plan_entry *entry = &plan->entries[i];
        if (entry->left_out || entry->tensor->fault)
            continue;
        has_numbers |= entry->tensor->dtype != TSLT_STRING && !is_row_label(entry);
        has_matrix |= !is_candidate(entry) && entry->tensor->rank > 1;
    }
    for (size_t i = 0; i < plan->count; i++) {
        const tslt_tensor *tensor = plan->entries[i].tensor;
        bool has_strings = tensor->dtype == TSLT_STRING;
        if (has_numbers && is_row_label(&plan->entries[i]))
            reasons[i] = "the index of a data frame";
        else if (is_candidate(&plan->entries[i]) && !tensor->fault &&
                 (has_strings ? has_numbers : has_matrix))
            reasons[i] = has_strings ? "text" : "there is room for one tensor";
    }
}

static size_t count_remaining(const tslt_plan *plan, const char *const *reasons) {
    size_t count = 0;
    for (size_t i = 0; i < plan->count; i++)
        count += !plan->entries[i].left_out && !reasons[i];
    return count;
}

/* If they are all there is, they stay, and are refused like any other tensor. */
static tslt_status drop(tslt_plan *plan, const char *const *reasons, tslt_error *error) {
    if (!count_remaining(plan, reasons))
        return TSLT_OK;
    for (size_t i = 0; i < plan->count; i++) {
        if (!reasons[i])
            continue;
        plan->entries[i].left_out = true;
        const char *phrase = tslt_arena_printf(plan->arena, "the column %s (%s)",
                                               tslt_quote(plan->entries[i].name).text, reasons[i])
                                 .data;
        TSLT_NEED(phrase && TSLT_PUSH(plan->arena, plan->dropped, phrase), error);
    }
    return TSLT_OK;
}

tslt_status tslt_plan_columns(tslt_plan *plan, const tslt_capacity *holds, tslt_error *error) {
    if (!plan->file->table || plan->options->only.count)
        return TSLT_OK;
    const char **reasons = TSLT_NEW_ARRAY(plan->arena, const char *, plan->count);
    TSLT_NEED(reasons, error);
    if (!holds->many)
        make_room(plan, reasons);
    size_t chosen = count_remaining(plan, reasons);
    for (size_t i = 0; chosen > 1 && i < plan->count; i++)
        if (is_candidate(&plan->entries[i]) && !reasons[i])
            TSLT_TRY(find_reason(plan->arena, plan->entries[i].tensor, holds, &reasons[i], error));
    return drop(plan, reasons, error);
}

tslt_status tslt_plan_columns_as_weights(tslt_plan *plan, const tslt_file *model,
                                         tslt_error *error) {
    static const tslt_capacity anything = {.dtypes = TSLT_ALL_DTYPES};
    if (!plan->file->table || plan->options->only.count)
        return TSLT_OK;
    const char **reasons = TSLT_NEW_ARRAY(plan->arena, const char *, plan->count);
    TSLT_NEED(reasons, error);
    for (size_t i = 0; i < plan->count; i++) {
        const tslt_tensor *column = plan->file->tensors.items[i];
        if (plan->entries[i].left_out || !tslt_table_is_optional(column))
            continue;
        if (column->dtype == TSLT_STRING &&
            tslt_file_index_of(model, plan->entries[i].name) == TSLT_ABSENT)
            reasons[i] = "text";
        else
            TSLT_TRY(find_reason(plan->arena, column, &anything, &reasons[i], error));
    }
    TSLT_TRY(drop(plan, reasons, error));
    return tslt_plan_note_dropped(plan, error);
}
