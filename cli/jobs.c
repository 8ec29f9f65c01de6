/* The commands that only hand a file to the library. */
#include "command.h"
#include "console.h"

#include <unistd.h>

int run_on_file(const invocation *call, file_job job) {
    tslt_file *file;
    tslt_error error;
    tslt_status status = tslt_file_open(call->operands[0], call->options, &file, &error);
    if (status == TSLT_OK)
        status = job(file, call, &error);
    tslt_file_close(file);
    return console_outcome(status, &error);
}

tslt_status find_tensor(const tslt_file *file, const invocation *call, const tslt_tensor **out,
                        tslt_error *error) {
    return call->operand_count > 1
               ? tslt_file_find(file, tslt_string_of(call->operands[1]), out, error)
               : tslt_file_only_tensor(file, out, error);
}

static tslt_status cat(const tslt_file *file, const invocation *call, tslt_error *error) {
    const tslt_tensor *tensor;
    tslt_status status = find_tensor(file, call, &tensor, error);
    return status == TSLT_OK ? tslt_tensor_write_fd(tensor, STDOUT_FILENO, error) : status;
}

int run_cat(const invocation *call) {
    return run_on_file(call, cat);
}

static tslt_status edit(const tslt_file *file, const invocation *call, tslt_error *error) {
    return tslt_file_edit(file, NULL, call->operands[1], call->options, error);
}

int run_edit(const invocation *call) {
    return run_on_file(call, edit);
}

int run_convert(const invocation *call) {
    tslt_error error;
    return console_outcome(
        tslt_convert(call->operands[0], call->operands[1], call->options, &error), &error);
}

static tslt_status dump(const tslt_file *file, const invocation *call, tslt_error *error) {
    return tslt_file_dump(file, "-", call->options, error);
}

int run_dump(const invocation *call) {
    return run_on_file(call, dump);
}

int run_pack(const invocation *call) {
    tslt_error error;
    return console_outcome(tslt_pack(call->operands[0], call->operands[1], call->options, &error),
                           &error);
}

int run_report(const invocation *call) {
    tslt_error error;
    return console_outcome(tslt_report(call->operands[0], call->operands[1], call->options, &error),
                           &error);
}
