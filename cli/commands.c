/* The table of commands, and the help that follows from it. */
#include "command.h"

#include <string.h>

#define COUNT(array) (sizeof(array) / sizeof((array)[0]))
#define READS TSLT_JOB_OPEN
#define WRITES TSLT_JOB_WRITE

static const command commands[] = {
    {"ls", "FILE", "List totals, tensors, metadata, inputs, outputs and data files",
     "tenslate ls model.onnx", READS | TSLT_JOB_LIST, FLAG_JSON, run_ls},
    {"show", "FILE [NAME]", "Print a tensor's values and statistics",
     "tenslate show model.onnx encoder.weight", READS, 0, run_show},
    {"cat", "FILE [NAME]", "Write a tensor's dense, row-major, little-endian bytes",
     "tenslate cat model.onnx encoder.weight | sha256sum", READS, 0, run_cat},
    {"verify", "FILE...", "Report every fault, with its path and byte offset",
     "tenslate verify model.onnx *.safetensors", READS | TSLT_JOB_VERIFY, FLAG_JSON, run_verify},
    {"convert", "IN OUT", "Write a file in another format, type or layout",
     "tenslate convert model.onnx weights.safetensors --role weight --dtype float16",
     READS | TSLT_JOB_CONVERT | WRITES, 0, run_convert},
    {"edit", "IN OUT", "Change weights, names or metadata, and keep all the rest",
     "tenslate edit model.onnx tuned.onnx --weights tuned.safetensors --set-meta run=7",
     READS | TSLT_JOB_EDIT | WRITES, 0, run_edit},
    {"diff", "A B", "Compare values, metadata and graphs, across formats",
     "tenslate diff model.onnx weights.safetensors --atol 1e-3", READS | TSLT_JOB_DIFF, FLAG_JSON,
     run_diff},
    {"match", "MODEL CHECKPOINT", "Prove that a graph's weights come from a checkpoint",
     "tenslate match model.onnx checkpoint.pt", READS | TSLT_JOB_MATCH, FLAG_JSON, run_match},
    {"dump", "FILE", "Print the whole message as JSON", "tenslate dump model.onnx > model.json",
     READS, 0, run_dump},
    {"pack", "JSON OUT", "Write the file that such JSON describes",
     "tenslate pack model.json model.onnx", WRITES, 0, run_pack},
    {"report", "FILE OUT.html", "Write one self-contained page with pictures",
     "tenslate report model.onnx model.html", READS | WRITES, 0, run_report},
};

/* In the order of enum flag. */
static const tslt_option_info flags[] = {
    {"json", NULL, "print JSON"},
    {"threads", "N", "use at most N threads (default: TENSLATE_THREADS, or all CPUs)"},
    {"help", NULL, "show this help"},
};

const command *command_at(size_t index) {
    return index < COUNT(commands) ? &commands[index] : NULL;
}

const tslt_option_info *command_option_at(const command *self, size_t index) {
    const tslt_option_info *option;
    for (size_t i = 0; (option = tslt_option_at(i)); i++)
        if (option->job & self->jobs && index-- == 0)
            return option;
    for (size_t i = 0; i < COUNT(flags); i++)
        if ((self->flags | FLAG_THREADS | FLAG_HELP) >> i & 1 && index-- == 0)
            return &flags[i];
    return NULL;
}

unsigned command_flag_of(const tslt_option_info *option) {
    return option->job ? 0 : 1u << (option - flags);
}

static void print_formats(FILE *stream) {
    fputs("Formats:", stream);
    for (size_t i = 0; tslt_format_name(i); i++)
        fprintf(stream, "%s %s", i == 0 ? "" : i % 7 ? "," : ",\n        ", tslt_format_name(i));
    fputs("\n", stream);
}

void print_overview(FILE *stream) {
    fputs("Open, verify, compare and convert tensor and model files without loading them.\n\n"
          "Usage: tenslate COMMAND [OPTION]... OPERAND...\n\n",
          stream);
    for (const command *row = commands; row < commands + COUNT(commands); row++)
        fprintf(stream, "  %-8s%-18s%s\n", row->name, row->operands, row->summary);
    fputs("\n", stream);
    print_formats(stream);
    fputs(
        "\n'-' is standard input or output. 'tenslate COMMAND --help' gives options and an "
        "example.\n"
        "Exit status: 0 done, 1 an error or a difference was found, 2 the job could not be done.\n",
        stream);
}

void print_command_help(const command *self) {
    printf("%s.\n\nUsage: tenslate %s [OPTION]... %s\n\n", self->summary, self->name,
           self->operands);
    const tslt_option_info *option;
    for (size_t i = 0; (option = command_option_at(self, i)); i++)
        printf("  --%s %-*s%s%s\n", option->name, 19 - (int)strlen(option->name),
               option->value ? option->value : "", option->help,
               option->repeats ? " (may be repeated)" : "");
    puts("");
    print_formats(stdout);
    printf("\nExample:\n  %s\n", self->example);
}
