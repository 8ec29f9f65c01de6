#include "translate/translate.h"

#include "formats/onnx/onnx_file.h"
#include "translate/translators.h"

typedef struct job {
    tslt_ir ir;
    tslt_translator *translator;
    const tslt_file *file;
    const tslt_onnx_model *model;
} job;

static tslt_translator *translator_of(const tslt_file *file, const tslt_format *target) {
    if (!file->has_graph || strcmp(target->name, "onnx") != 0)
        return NULL;
    if (strcmp(file->format->name, "dl4j") == 0)
        return tslt_translate_dl4j;
    return strcmp(file->format->name, "samediff") == 0 ? tslt_translate_samediff : NULL;
}

static void run_translator(void *user) {
    job *j = user;
    j->model = j->translator(&j->ir, j->file, j->ir.options);
}

static tslt_status build_model(job *j) {
    if (setjmp(j->ir.failed))
        return j->ir.status;
    if (!tslt_ir_attempt(&j->ir, run_translator, j))
        tslt_problems_add(&j->ir.problems, "%s", j->ir.reason);
    return tslt_problems_finish(&j->ir.problems, "the graph has no exact translation to ONNX",
                                j->ir.error);
}

static void keep_first_missing_kernel(void *user, const tslt_graph_fault *fault) {
    tslt_phrase *node = user;
    if (!node->text[0] && strcmp(fault->code, "no_kernel") == 0)
        *node = tslt_quote(fault->name);
}

static tslt_status note_missing_kernel(const job *j, tslt_error *error) {
    tslt_phrase node = {""};
    tslt_infer_options options = {
        .report = keep_first_missing_kernel, .user = &node, .checks_kernels = true};
    tslt_resolved_graph *graph;
    tslt_inference *inference;
    TSLT_TRY(tslt_graph_resolve(j->ir.arena, j->model, &graph, error));
    TSLT_TRY(tslt_graph_infer(j->ir.arena, graph, &options, &inference, error));
    if (node.text[0])
        tslt_note("ONNX Runtime has no float64 kernel for the node %s; --compute float32 gives a "
                  "model that it runs",
                  node.text);
    return TSLT_OK;
}

static tslt_status translate(job *j, tslt_file **out, tslt_error *error) {
    TSLT_NEED(tslt_arena_hold(j->ir.arena, j->file->arena), error);
    j->ir.tensor_arena = tslt_arena_new();
    TSLT_NEED(j->ir.tensor_arena && tslt_arena_adopt(j->ir.arena, j->ir.tensor_arena), error);
    j->ir.lengths = tslt_lengths_new(j->ir.arena);
    j->ir.engine = j->ir.lengths ? tslt_engine_new(j->ir.arena, j->ir.lengths) : NULL;
    TSLT_NEED(j->ir.engine, error);
    TSLT_TRY(build_model(j));
    if (j->ir.has_float64 && !j->ir.options->compute)
        TSLT_TRY(note_missing_kernel(j, error));
    return tslt_onnx_file_of_model(j->ir.arena, j->model, j->file->name, out, error);
}

tslt_status tslt_translate(const tslt_file *file, const tslt_format *target,
                           const tslt_options *options, tslt_file **out, tslt_error *error) {
    *out = NULL;
    job j = {.ir = {.options = tslt_options_or_defaults(options), .error = error},
             .translator = translator_of(file, target),
             .file = file};
    if (j.ir.options->normalize && j.translator != tslt_translate_dl4j)
        return tslt_fail_argument(error, "--normalize is for translating a DL4J network to ONNX");
    if (!j.translator)
        return TSLT_OK;
    j.ir.arena = tslt_arena_new();
    TSLT_NEED(j.ir.arena, error);
    tslt_status status = translate(&j, out, error);
    tslt_buffer_free(&j.ir.problems.lines);
    tslt_arena_release(j.ir.arena);
    return tslt_in_file(status, file->name, error);
}
