#include "jobs/quantize.h"

#include "base/context.h"
#include "base/number.h"
#include "base/text.h"
#include "tensor/encodings/quantisation.h"

#include <stdio.h>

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

tslt_summary tslt_quantize_summary(const tslt_file *input, const tslt_options *options,
                                   const tslt_output *output) {
    tslt_summary summary = {0};
    if (!options->quantize)
        return summary;
    uint64_t before = tslt_max(size_of_input(input), 1), after = output->sink->position;
    for (size_t i = 0; i < output->added.count; i++)
        after += output->added.items[i].file->sink.position;
    double ratio;
    const tslt_tensor *worst = tslt_quantisation_worst(options->quantisation, &ratio);
    char error[TSLT_NUMBER_SIZE + 1];
    *tslt_format_rounded(error, ratio, 3) = '\0';
    snprintf(summary.text, sizeof summary.text,
             "%.16s: %.32s -> %.32s (%.0f%%); the worst relative error is %s%s%s",
             options->quantize, tslt_size_text(before).text, tslt_size_text(after).text,
             100 * (double)after / (double)before, error, worst ? ", in " : "",
             worst ? tslt_quote(worst->name).text : "");
    return summary;
}

void tslt_summary_note(const tslt_summary *summary) {
    if (*summary->text)
        tslt_note("%s", summary->text);
}
