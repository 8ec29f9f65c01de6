#include "command.h"
#include "console.h"
#include "print.h"

#include <inttypes.h>
#include <unistd.h>

#define KIND_COUNT (TSLT_DIFFERENCE_GRAPH + 1)
#define SHOWN_OF_A_KIND 5

static void print_side(tslt_string text) {
    tslt_string shown = cut_short(text);
    print_text(stdout, shown);
    fputs(!text.size ? "(empty)" : shown.size < text.size ? "..." : "", stdout);
}

static void print_values(const tslt_difference *difference) {
    printf("%" PRIu64, difference->count);
    if (difference->total != UINT64_MAX)
        printf(" of %" PRIu64, difference->total);
    fputs(difference->count == 1 ? " differs" : " differ", stdout);
    if (difference->max_abs > 0)
        printf(", max abs %.3g, max rel %.3g, rmse %.3g", difference->max_abs, difference->max_rel,
               difference->rmse);
    fputs("; at [", stdout);
    for (size_t axis = 0; axis < difference->rank; axis++)
        printf(axis ? ", %" PRId64 : "%" PRId64, difference->index[axis]);
    fputs("] ", stdout);
}

static void print_difference(const tslt_difference *difference) {
    tslt_difference_kind kind = difference->kind;
    printf("%-10s", tslt_difference_kind_name(kind));
    if (kind != TSLT_DIFFERENCE_RENAMED) {
        print_text(stdout, difference->name);
        fputs(": ", stdout);
    }
    print_text(stdout, difference->part);
    fputs(difference->part.size ? " " : "", stdout);
    if (difference->count)
        print_values(difference);
    if (difference->before.data && difference->after.data) {
        print_side(difference->before);
        fputs(" -> ", stdout);
    } else if (kind == TSLT_DIFFERENCE_METADATA || kind == TSLT_DIFFERENCE_GRAPH) {
        fputs(difference->after.data ? "added, " : "removed, ", stdout);
    }
    print_side(difference->after.data ? difference->after : difference->before);
    putchar('\n');
}

/* For a person: the first few of each kind, and a verdict. */
static void print_folded(const tslt_diff *diff) {
    size_t counts[KIND_COUNT] = {0}, seen[KIND_COUNT] = {0};
    double max_abs = 0;
    const tslt_difference *each;
    for (size_t i = 0; (each = tslt_diff_at(diff, i)); i++) {
        counts[each->kind]++;
        max_abs = each->max_abs > max_abs ? each->max_abs : max_abs;
    }
    bool is_folded = false;
    for (size_t i = 0; (each = tslt_diff_at(diff, i)); i++) {
        size_t count = counts[each->kind], number = ++seen[each->kind];
        if (count <= 2 * SHOWN_OF_A_KIND || number <= SHOWN_OF_A_KIND)
            print_difference(each);
        else if (number == SHOWN_OF_A_KIND + 1)
            printf("%-10s... and %zu more\n", tslt_difference_kind_name(each->kind),
                   count - SHOWN_OF_A_KIND);
        is_folded |= count > 2 * SHOWN_OF_A_KIND;
    }
    const char *separator = "different: ";
    for (unsigned kind = 0; kind < KIND_COUNT; kind++) {
        if (!counts[kind])
            continue;
        printf("%s%zu %s", separator, counts[kind], tslt_difference_kind_name(kind));
        if (kind == TSLT_DIFFERENCE_VALUES && max_abs > 0)
            printf(" (max abs %.3g)", max_abs);
        separator = ", ";
    }
    puts(!tslt_diff_count(diff) ? "equal" : is_folded ? "; a pipe or --json gets them all" : "");
}

static tslt_status print_diff(const tslt_diff *diff, bool as_json, tslt_error *error) {
    console_clear();
    char *json;
    if (as_json)
        return print_json(tslt_diff_json(diff, &json, error), &json);
    if (isatty(STDOUT_FILENO))
        print_folded(diff);
    else
        for (size_t i = 0; i < tslt_diff_count(diff); i++)
            print_difference(tslt_diff_at(diff, i));
    return TSLT_OK;
}

int run_diff(const invocation *call) {
    tslt_file *files[2] = {NULL, NULL};
    tslt_diff *diff = NULL;
    tslt_error error;
    tslt_status status = TSLT_OK;
    for (size_t i = 0; i < 2 && status == TSLT_OK; i++)
        status = tslt_file_open(call->operands[i], call->options, &files[i], &error);
    if (status == TSLT_OK)
        status = tslt_file_diff(files[0], files[1], call->options, &diff, &error);
    if (status == TSLT_OK)
        status = print_diff(diff, call->flags & FLAG_JSON, &error);
    bool differ = status == TSLT_OK && tslt_diff_count(diff);
    tslt_diff_free(diff);
    tslt_file_close(files[0]);
    tslt_file_close(files[1]);
    return differ ? EXIT_FOUND : console_outcome(status, &error);
}
