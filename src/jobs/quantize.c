#include "jobs/quantize.h"

#include "base/text.h"
#include "tensor/encodings/quantisation.h"

tslt_status tslt_quantize_start(tslt_arena *arena, const tslt_options **options,
                                tslt_error *error) {
    if (!(*options)->quantize)
        return TSLT_OK;
    tslt_options *copy = tslt_arena_copy(arena, *options, sizeof *copy);
    TSLT_NEED(copy && (copy->quantisation = TSLT_NEW(arena, tslt_quantisation)), error);
    copy->quantisation->arena = arena;
    *options = copy;
    return TSLT_OK;
}

static uint64_t size_of_input(const tslt_file *file) {
    uint64_t size = file->source ? file->source->size : 0;
    for (size_t i = 0; i < file->companions.count; i++)
        size += file->companions.items[i]->about.size;
    if (size)
        return size;
    for (size_t i = 0; i < file->tensors.count; i++)
        size += tslt_tensor_stored_size(file->tensors.items[i]);
    return size;
}

tslt_status tslt_quantize_summary(const tslt_file *input, const tslt_options *options,
                                  const tslt_output *output, const char **out, tslt_error *error) {
    *out = NULL;
    if (!options->quantize)
        return TSLT_OK;
    uint64_t before = size_of_input(input), after = output->sink->position;
    for (size_t i = 0; i < output->added.count; i++)
        after += output->added.items[i].file->sink.position;
    double ratio;
    const tslt_tensor *worst = tslt_quantisation_worst(options->quantisation, &ratio);
    *out = tslt_arena_printf(
               output->arena, "%s: %s -> %s (%.0f%%); the worst relative error is %.3g%s%s",
               options->quantize, tslt_size_text(before).text, tslt_size_text(after).text,
               100 * (double)after / (double)tslt_max(before, 1), ratio, worst ? ", in " : "",
               worst ? tslt_quote(worst->name).text : "")
               .data;
    TSLT_NEED(*out, error);
    return TSLT_OK;
}
