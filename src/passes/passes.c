#include "passes/passes.h"

#include "graph/elements.h"
#include "translate/translate.h"

#include <stdio.h>

extern const tslt_format tslt_format_onnx;

typedef struct pass {
    tslt_pass_fn *run;
    /* Gives the name of the option that asks for it, or NULL. */
    const char *(*asked_by)(const tslt_options *options);
    bool is_optional;  /* it helps an option that files without an ONNX graph take too */
    bool is_unchecked; /* its result can have no fault that its input lacks */
} pass;

#define ASKED_BY(function, ...)                                                                    \
    static const char *function(const tslt_options *options) {                                     \
        return __VA_ARGS__;                                                                        \
    }

ASKED_BY(by_dtype, options->dtype ? "dtype" : NULL)
ASKED_BY(by_ends, options->inputs.count ? "inputs" : options->outputs.count ? "outputs" : NULL)
ASKED_BY(by_shapes, options->shapes.count ? "shape" : options->dims.count ? "dim" : NULL)
ASKED_BY(by_opset, options->opset ? "opset" : NULL)
ASKED_BY(by_simplify, options->simplify ? "simplify" : NULL)
ASKED_BY(by_compute, options->compute ? "compute" : NULL)
ASKED_BY(by_quantize,
         options->quantize && !(options->to.format && options->to.format->holds.encodings)
             ? "quantize"
             : NULL)
ASKED_BY(by_storage, options->dtype ? "dtype" : options->has_layout ? "layout" : NULL)
ASKED_BY(by_infer, options->infer ? "infer" : NULL)
ASKED_BY(by_ir, options->ir ? "ir" : NULL)

/* A type that came after float16 may need a newer opset. */
static const char *by_any(const tslt_options *options) {
    bool may_raise = tslt_onnx_element_of(options->dtype)->cast_opset >
                     tslt_onnx_element_of(TSLT_FLOAT16)->cast_opset;
    return may_raise ? "dtype" : tslt_passes_option(options);
}

static tslt_status translate(const tslt_file *file, const tslt_options *options, tslt_file **out,
                             tslt_error *error) {
    return tslt_translate(file, options->to.format, options, out, error);
}

/* The first row runs on any file, and the others on an ONNX graph. */
static const pass passes[] = {
    {.run = translate},
    {.run = tslt_pass_sort, .asked_by = by_any, .is_optional = true, .is_unchecked = true},
    {.run = tslt_pass_extract, .asked_by = by_ends},
    {.run = tslt_pass_shapes, .asked_by = by_shapes},
    {.run = tslt_pass_redeclare, .asked_by = by_shapes, .is_unchecked = true},
    {.run = tslt_pass_opset, .asked_by = by_opset},
    {.run = tslt_pass_simplify, .asked_by = by_simplify},
    {.run = tslt_pass_compute_opset, .asked_by = by_compute},
    {.run = tslt_pass_compute, .asked_by = by_compute},
    {.run = tslt_pass_quantize_opset, .asked_by = by_quantize},
    {.run = tslt_pass_quantize, .asked_by = by_quantize},
    {.run = tslt_pass_merge_casts, .asked_by = by_dtype, .is_optional = true},
    {.run = tslt_pass_storage_versions, .asked_by = by_storage, .is_optional = true},
    {.run = tslt_pass_ir, .asked_by = by_ir},
    {.run = tslt_pass_infer, .asked_by = by_infer, .is_unchecked = true},
};

const char *tslt_passes_option(const tslt_options *options) {
    for (const pass *row = passes; row < passes + TSLT_COUNT(passes); row++)
        if (row->asked_by && !row->is_optional && row->asked_by(options))
            return row->asked_by(options);
    return options->normalize ? "normalize" : NULL;
}

static tslt_status should_run(const pass *row, const tslt_file *file, const tslt_options *options,
                              bool *out, tslt_error *error) {
    const char *option = row->asked_by ? row->asked_by(options) : NULL;
    bool is_onnx_graph = file->format == &tslt_format_onnx && file->has_graph;
    if (option && !is_onnx_graph && !row->is_optional)
        return tslt_fail_argument(
            error, "--%s is for an ONNX graph, or one that is being translated", option);
    *out = !row->asked_by || (option && is_onnx_graph &&
                              (!row->is_optional || options->to.format == &tslt_format_onnx));
    return TSLT_OK;
}

tslt_status tslt_passes_run(tslt_arena *arena, const tslt_file *file, const tslt_format *target,
                            const tslt_options *options, const tslt_file **out, tslt_error *error) {
    tslt_options remaining = *options;
    remaining.to.format = target;
    *out = file;
    for (const pass *row = passes; row < passes + TSLT_COUNT(passes); row++) {
        bool runs;
        tslt_file *result = NULL;
        TSLT_TRY(should_run(row, *out, &remaining, &runs, error));
        if (runs)
            TSLT_TRY(row->run(*out, &remaining, &result, error));
        if (!result)
            continue;
        TSLT_NEED(tslt_arena_adopt(arena, result->arena), error);
        if (row->asked_by && !row->is_unchecked) {
            char option[32];
            snprintf(option, sizeof option, "--%s", row->asked_by(&remaining));
            TSLT_TRY(tslt_check_result(*out, result, &remaining, option, error));
        }
        *out = result;
        /* A translator has chosen these already, by their names in its own format. */
        if (row->run == translate)
            remaining.outputs.count = 0;
    }
    return TSLT_OK;
}
