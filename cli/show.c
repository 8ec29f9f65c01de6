#include "command.h"
#include "console.h"
#include "statistics.h"

#include <inttypes.h>

static void print_heading(const tslt_tensor *tensor) {
    print_text(stdout, tslt_tensor_name(tensor));
    printf(": %s", tslt_dtype_name(tslt_tensor_dtype(tensor)));
    print_shape(stdout, tensor);
    if (tslt_tensor_layout(tensor) != TSLT_DENSE)
        printf(", %s", tslt_layout_name(tslt_tensor_layout(tensor)));
    if (tslt_tensor_nnz(tensor) >= 0)
        printf(", %" PRId64 " stored", tslt_tensor_nnz(tensor));
    fputs("\n\n", stdout);
}

static tslt_status print_statistics(const tslt_tensor *tensor, tslt_error *error) {
    tslt_statistics statistics;
    tslt_status status = tslt_tensor_statistics(&tensor, 1, &statistics, error);
    if (status != TSLT_OK)
        return status;
    table rows;
    table_start(&rows, STATISTICS_ALIGNMENTS);
    add_statistics_headings(&rows);
    add_statistics(&rows, &statistics);
    console_clear();
    putchar('\n');
    table_print(&rows, 0, true);
    return TSLT_OK;
}

static tslt_status show(const tslt_file *file, const invocation *call, tslt_error *error) {
    const tslt_tensor *tensor;
    char *values;
    tslt_status status = find_tensor(file, call, &tensor, error);
    if (status == TSLT_OK)
        status = tslt_tensor_text(tensor, &values, error);
    if (status != TSLT_OK)
        return status;
    console_clear();
    print_heading(tensor);
    puts(values);
    tslt_free(values);
    /* The values need not wait for a pass over a huge tensor. */
    fflush(stdout);
    return tslt_tensor_dtype(tensor) != TSLT_STRING ? print_statistics(tensor, error) : TSLT_OK;
}

int run_show(const invocation *call) {
    return run_on_file(call, show);
}
