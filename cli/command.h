/* What the commands share. Each is a row of the table in commands.c. */
#ifndef TSLT_CLI_COMMAND_H
#define TSLT_CLI_COMMAND_H

#include "tenslate/tenslate.h"

#include <stdio.h>

enum exit_status {
    EXIT_DONE,
    EXIT_FOUND, /* `verify` found an error, or `diff` a difference */
    EXIT_FAILED
};

/* Options of the command itself, beside the library's. */
enum flag {
    FLAG_JSON = 1,
    FLAG_THREADS = 2,
    FLAG_HELP = 4
};

typedef struct invocation {
    char *const *operands;
    size_t operand_count;
    const tslt_options *options;
    unsigned flags;
} invocation;

typedef struct command {
    const char *name;
    const char *operands; /* "IN OUT"; "FILE..." takes one or more, and "[NAME]" is optional */
    const char *summary;
    const char *example;
    unsigned jobs;  /* the library's options that it takes */
    unsigned flags; /* beside --threads and --help */
    int (*run)(const invocation *call);
} command;

/* NULL past the end. */
const command *command_at(size_t index);

/* The options that a command takes, the library's first; NULL past the end. */
const tslt_option_info *command_option_at(const command *self, size_t index);
/* The flag that an option stands for, or 0 for one of the library's. */
unsigned command_flag_of(const tslt_option_info *option);

void print_overview(FILE *stream);
void print_command_help(const command *self);

/* Opens the first operand for the job, and gives the exit status. */
typedef tslt_status (*file_job)(const tslt_file *file, const invocation *call, tslt_error *error);
int run_on_file(const invocation *call, file_job job);

/* The tensor that the second operand names or, without one, the file's only tensor. */
tslt_status find_tensor(const tslt_file *file, const invocation *call, const tslt_tensor **out,
                        tslt_error *error);

int run_ls(const invocation *call);
int run_show(const invocation *call);
int run_cat(const invocation *call);
int run_verify(const invocation *call);
int run_convert(const invocation *call);
int run_edit(const invocation *call);
int run_diff(const invocation *call);
int run_match(const invocation *call);
int run_dump(const invocation *call);
int run_pack(const invocation *call);
int run_report(const invocation *call);

#endif
