/* Choosing and ordering the rows of a listing. */
#include "jobs/listing/listing.h"

#include "base/float_mode.h"
#include "base/text.h"
#include "file/patterns.h"
#include "file/table/compare.h"

#include <stdlib.h>

static tslt_status choose_rows(tslt_owned_listing *self, const tslt_options *options,
                               tslt_error *error) {
    const tslt_file *file = self->shown.file;
    tslt_choice *choices;
    TSLT_TRY(tslt_patterns_choose(self->arena, file, options, &choices, error));
    for (size_t i = 0; i < file->tensors.count; i++)
        if (choices[i].is_wanted && !choices[i].is_excluded)
            TSLT_NEED(TSLT_PUSH(self->arena, self->rows,
                                (tslt_row){.tensor = file->tensors.items[i], .index = i}),
                      error);
    return TSLT_OK;
}

static int by_size(const void *first, const void *second) {
    const tslt_row *a = first, *b = second;
    uint64_t a_size = tslt_tensor_stored_size(a->tensor),
             b_size = tslt_tensor_stored_size(b->tensor);
    return a_size != b_size ? (a_size < b_size ? 1 : -1) : a->index < b->index ? -1 : 1;
}

static size_t digits_at(tslt_string text, size_t start) {
    size_t end = start;
    while (end < text.size && text.data[end] >= '0' && text.data[end] <= '9')
        end++;
    return end - start;
}

/* By bytes, but a longer number comes later, so that layer 10 follows layer 9. */
static int by_name(const void *first, const void *second) {
    tslt_string a = ((const tslt_row *)first)->tensor->name;
    tslt_string b = ((const tslt_row *)second)->tensor->name;
    for (size_t at = 0; at < a.size && at < b.size;) {
        size_t a_digits = digits_at(a, at), b_digits = digits_at(b, at);
        if (a_digits && b_digits && a_digits != b_digits)
            return a_digits < b_digits ? -1 : 1;
        size_t step = a_digits && b_digits ? a_digits : 1;
        int order = memcmp(a.data + at, b.data + at, step);
        if (order)
            return order;
        at += step;
    }
    return (a.size > b.size) - (a.size < b.size);
}

static void close_graph(void *graph) {
    tslt_graph_close(graph);
}

static tslt_status fill(tslt_owned_listing *self, const tslt_options *options, tslt_error *error) {
    if (options->summary && (options->stats || options->hash || options->sort))
        return tslt_fail_argument(error, "--summary leaves no rows for --stats, --hash or --sort");
    TSLT_TRY(tslt_file_check_sizes(self->shown.file, error));
    tslt_graph *graph;
    TSLT_NEED(tslt_arena_hold(self->arena, self->shown.file->arena), error);
    if (options->stats || options->hash)
        TSLT_TRY(tslt_table_find_unread(self->arena, self->shown.file, &self->shown.file, error));
    TSLT_TRY(tslt_graph_open_with(self->shown.file, self->shown.has_nodes ? TSLT_GRAPH_TYPES : 0,
                                  &graph, error));
    TSLT_NEED(tslt_arena_own(self->arena, close_graph, graph), error);
    self->shown.graph = graph;
    TSLT_TRY(choose_rows(self, options, error));
    if (options->sort && self->rows.count)
        qsort(self->rows.items, self->rows.count, sizeof *self->rows.items,
              options->sort == TSLT_SORT_SIZE ? by_size : by_name);
    self->shown.row_count = options->summary ? 0 : self->rows.count;
    TSLT_TRY(tslt_listing_add_up(self, error));
    TSLT_TRY(tslt_listing_survey_data(self, error));
    return options->stats || options->hash ? tslt_listing_read_values(self, error) : TSLT_OK;
}

tslt_status tslt_listing_open(const tslt_file *file, const tslt_options *options,
                              tslt_listing **out, tslt_error *error) {
    TSLT_DEFAULT_FLOAT_MODE;
    *out = NULL;
    options = tslt_options_or_defaults(options);
    tslt_arena *arena = tslt_arena_new();
    TSLT_NEED(arena, error);
    /* A new arena has room for this. */
    tslt_owned_listing *self = TSLT_NEW(arena, tslt_owned_listing);
    *self = (tslt_owned_listing){.shown = {.file = file,
                                           .is_summary = options->summary,
                                           .has_nodes = options->nodes && !options->summary,
                                           .has_statistics = options->stats,
                                           .has_hashes = options->hash},
                                 .arena = arena};
    tslt_status status = tslt_in_file(fill(self, options, error), file->name, error);
    if (status == TSLT_OK)
        *out = &self->shown;
    else
        tslt_arena_release(arena);
    return status;
}

void tslt_listing_close(tslt_listing *listing) {
    if (listing)
        tslt_arena_release(((tslt_owned_listing *)listing)->arena);
}

const tslt_row *tslt_listing_row_at(const tslt_listing *listing, size_t index) {
    return index < listing->row_count ? &((const tslt_owned_listing *)listing)->rows.items[index]
                                      : NULL;
}
