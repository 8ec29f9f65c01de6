/* Checking the result of a pass with the inference engine. */
#include "base/context.h"
#include "formats/onnx/reader.h"
#include "graph/infer/infer.h"
#include "passes/passes.h"

#include <stdio.h>

/* The first fault of each kind: one that breaks the standard, and one that breaks the runtime. */
typedef struct verdict {
    unsigned breaks;
    char messages[2][512];
} verdict;

static void record(void *user, const tslt_graph_fault *fault) {
    verdict *found = user;
    for (unsigned kind = 0; kind < 2; kind++)
        if (fault->breaks & ~found->breaks & 1u << kind)
            snprintf(found->messages[kind], sizeof found->messages[kind], "%s", fault->message);
    found->breaks |= fault->breaks;
}

static tslt_status judge(const tslt_file *file, verdict *out, tslt_error *error) {
    tslt_arena *arena = tslt_arena_new();
    TSLT_NEED(arena, error);
    tslt_infer_options options = {.report = record, .user = out, .checks_kernels = true};
    tslt_resolved_graph *graph;
    tslt_inference *inference;
    tslt_status status = tslt_graph_resolve(arena, tslt_onnx_root_of(file).message, &graph, error);
    if (status == TSLT_OK && !graph->is_sound)
        record(out, &(tslt_graph_fault){.message = "a value is not defined once and before its use",
                                        .breaks = TSLT_BREAKS_BOTH});
    else if (status == TSLT_OK)
        status = tslt_graph_infer(arena, graph, &options, &inference, error);
    tslt_arena_release(arena);
    return status;
}

tslt_status tslt_check_result(const tslt_file *input, const tslt_file *result,
                              const tslt_options *options, const char *change, tslt_error *error) {
    verdict before = {0}, after = {0};
    TSLT_TRY(judge(result, &after, error));
    if (after.breaks)
        TSLT_TRY(judge(input, &before, error));
    unsigned added = after.breaks & ~before.breaks;
    if (added & TSLT_BREAKS_STANDARD)
        return tslt_fail_refused(error, "%s would break the model: %s", change, after.messages[0]);
    if (!added)
        return TSLT_OK;
    /* Whoever asks for bfloat16 has another provider in mind. */
    if (options->compute != TSLT_BFLOAT16 || strcmp(change, "--compute") != 0)
        return tslt_fail_refused(error, "after %s, ONNX Runtime would no longer run the model: %s",
                                 change, after.messages[1]);
    tslt_note(
        "ONNX Runtime's CPU provider has few bfloat16 kernels, and will not run the result: %s",
        after.messages[1]);
    return TSLT_OK;
}
