#include "command.h"
#include "console.h"
#include "print.h"

#include <inttypes.h>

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
    fputs("; at ", stdout);
    print_json_shape(difference->index, difference->rank);
    fputs(" ", stdout);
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

static tslt_status print_diff(const tslt_diff *diff, bool as_json, tslt_error *error) {
    console_clear();
    if (!as_json) {
        for (size_t i = 0; i < tslt_diff_count(diff); i++)
            print_difference(tslt_diff_at(diff, i));
        return TSLT_OK;
    }
    char *json;
    tslt_status status = tslt_diff_json(diff, &json, error);
    if (status == TSLT_OK)
        puts(json);
    tslt_free(json);
    return status;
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
