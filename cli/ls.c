#include "ls.h"

#include "command.h"
#include "console.h"
#include "statistics.h"

#include <stdlib.h>

/* A data file's fault is named once, not for each tensor in it. */
static void note_faults(const tslt_file *file) {
    const tslt_data_file *data;
    for (size_t i = 0; (data = tslt_file_data_file_at(file, i)); i++)
        if (data->fault)
            console_note("%s", data->fault);
    size_t broken = 0;
    const tslt_tensor *tensor;
    for (size_t i = 0; (tensor = tslt_file_tensor_at(file, i)); i++)
        broken += tslt_tensor_fault(tensor) != NULL;
    if (broken)
        console_note("%zu tensor%s cannot be read; 'tenslate verify' says why", broken,
                     broken == 1 ? "" : "s");
}

const tslt_statistics *listed_statistics(const listing *list, size_t index) {
    return list->statistics && has_statistics(tslt_file_tensor_at(list->file, index))
               ? &list->statistics[index]
               : NULL;
}

int run_ls(const invocation *call) {
    tslt_file *file;
    tslt_graph *graph = NULL;
    tslt_statistics *statistics = NULL;
    tslt_error error;
    tslt_status status = tslt_file_open(call->operands[0], call->options, &file, &error);
    if (status == TSLT_OK)
        status = tslt_graph_open(file, &graph, &error);
    if (status == TSLT_OK && call->flags & FLAG_STATS)
        status = measure_file(file, &statistics, &error);
    if (status == TSLT_OK) {
        listing list = {file, graph, statistics};
        console_clear();
        (call->flags & FLAG_JSON ? print_listing_json : print_listing_text)(&list);
        note_faults(file);
    }
    free(statistics);
    tslt_graph_close(graph);
    tslt_file_close(file);
    return console_outcome(status, &error);
}
