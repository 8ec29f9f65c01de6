#include "command.h"
#include "console.h"
#include "print.h"

#include <inttypes.h>
#include <string.h>

#define MOST_KINDS 16
#define MOST_LISTED 20

/* As in "40 equal, 20 folded". */
static void print_kinds(const tslt_match_pair *pairs, size_t count) {
    struct {
        const char *how;
        size_t count;
    } kinds[MOST_KINDS] = {0};
    for (size_t i = 0; i < count; i++) {
        size_t kind = 0;
        while (kind < MOST_KINDS && kinds[kind].how && strcmp(kinds[kind].how, pairs[i].how) != 0)
            kind++;
        if (kind < MOST_KINDS && pairs[i].is_matched) {
            kinds[kind].how = pairs[i].how;
            kinds[kind].count++;
        }
    }
    for (size_t kind = 0; kind < MOST_KINDS && kinds[kind].how; kind++)
        printf("%s%zu %s", kind ? "; " : " (", kinds[kind].count, kinds[kind].how);
    puts(kinds[0].how ? ")" : "");
}

static void print_unmatched(const tslt_match_pair *pair) {
    fputs("  ", stdout);
    print_text(stdout, pair->name);
    fputs(": ", stdout);
    if (pair->why) {
        print_text(stdout, tslt_string_of(pair->why));
        putchar('\n');
        return;
    }
    for (size_t i = 0; i < pair->from_count; i++) {
        fputs(i ? ", " : "nearest is ", stdout);
        print_text(stdout, pair->from[i]);
    }
    if (strcmp(pair->how, "equal") != 0)
        printf(" (%s)", pair->how);
    printf("; %" PRIu64 " of %" PRIu64 " differ%s, max abs %.3g\n", pair->count, pair->total,
           pair->count == 1 ? "s" : "", pair->max_abs);
}

static void print_rest(size_t count) {
    if (count > MOST_LISTED)
        printf("  and %zu more (--json has them all)\n", count - MOST_LISTED);
}

static void print_verdict(const tslt_matching *matching) {
    size_t count, unused_count, unmatched = 0;
    const tslt_match_pair *pairs = tslt_matching_pairs(matching, &count);
    const tslt_string *unused = tslt_matching_unused(matching, &unused_count);
    for (size_t i = 0; i < count; i++)
        unmatched += !pairs[i].is_matched;
    printf("%s: %zu of %zu weights come from the checkpoint",
           tslt_matching_ok(matching) ? "yes" : "no", count - unmatched, count);
    print_kinds(pairs, count);
    fputs(unmatched ? "\nUnmatched\n" : "", stdout);
    for (size_t i = 0, listed = 0; i < count && listed < MOST_LISTED; i++)
        if (!pairs[i].is_matched) {
            print_unmatched(&pairs[i]);
            listed++;
        }
    print_rest(unmatched);
    for (size_t i = 0; i < unused_count && i < MOST_LISTED; i++) {
        fputs(i ? "  " : "\nUnused\n  ", stdout);
        print_text(stdout, unused[i]);
        putchar('\n');
    }
    print_rest(unused_count);
}

static tslt_status print_matching(const tslt_matching *matching, bool as_json, tslt_error *error) {
    char *json;
    console_clear();
    if (as_json)
        return print_json(tslt_matching_json(matching, &json, error), &json);
    print_verdict(matching);
    return TSLT_OK;
}

int run_match(const invocation *call) {
    tslt_matching *matching = NULL;
    tslt_error error;
    tslt_status status =
        tslt_match_paths(call->operands[0], call->operands[1], call->options, &matching, &error);
    if (status == TSLT_OK)
        status = print_matching(matching, call->flags & FLAG_JSON, &error);
    bool differs = status == TSLT_OK && !tslt_matching_ok(matching);
    tslt_matching_free(matching);
    return differs ? EXIT_FOUND : console_outcome(status, &error);
}
