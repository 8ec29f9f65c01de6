#include "ls.h"

#include "command.h"
#include "console.h"
#include "print.h"

#include <unistd.h>

/* A column that is no tensor is ordinary, and no matter for `verify`. */
static bool is_other_column(const tslt_file *file, const tslt_tensor *tensor) {
    return tslt_file_is_table(file) && tslt_tensor_is_unsupported(tensor);
}

static void print_other_columns(const tslt_listing *listing) {
    const char *heading = "\nNot read\n";
    for (size_t i = 0; i < listing->row_count; i++) {
        const tslt_tensor *tensor = tslt_listing_row_at(listing, i)->tensor;
        if (!is_other_column(listing->file, tensor))
            continue;
        printf("%s  ", heading);
        print_text(stdout, tslt_tensor_name(tensor));
        printf(": %s\n", tslt_tensor_fault(tensor));
        heading = "";
    }
}

/* A data file's fault is named once, not for each tensor in it. */
static void note_faults(const tslt_file *file) {
    const tslt_data_file *data;
    for (size_t i = 0; (data = tslt_file_data_file_at(file, i)); i++)
        if (data->fault)
            console_note("%s", data->fault);
    size_t broken = 0;
    const tslt_tensor *tensor;
    for (size_t i = 0; (tensor = tslt_file_tensor_at(file, i)); i++)
        broken += tslt_tensor_fault(tensor) && !is_other_column(file, tensor);
    if (broken)
        console_note("%zu tensor%s cannot be read; 'tenslate verify' says why", broken,
                     broken == 1 ? "" : "s");
}

static tslt_status list(const tslt_file *file, const invocation *call, tslt_error *error) {
    tslt_listing *listing;
    tslt_status status = tslt_listing_open(file, call->options, &listing, error);
    if (status != TSLT_OK)
        return status;
    console_clear();
    if (call->flags & FLAG_JSON)
        status = tslt_listing_write_json(listing, STDOUT_FILENO, error);
    else
        print_listing(listing);
    if (!(call->flags & FLAG_JSON))
        print_other_columns(listing);
    note_faults(file);
    tslt_listing_close(listing);
    return status;
}

int run_ls(const invocation *call) {
    return run_on_file(call, list);
}
