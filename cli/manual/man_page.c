/* tenslate(1), in roff. */
#include "manual.h"

static void print_text(const char *text) {
    print_escaped(text, "-\\");
}

static void print_option(const tslt_option_info *option) {
    printf(".TP\n\\fB\\-\\-");
    print_text(option->name);
    printf("\\fR%s\\fI%s\\fR\n", option->value ? " " : "", option->value ? option->value : "");
    print_text(option->help);
    puts(option->repeats ? " (may be repeated)" : "");
}

static void print_command(const command *self) {
    printf(".SS tenslate %s \\fR[\\fIOPTION\\fR]... \\fI%s\n", self->name, self->operands);
    print_text(self->summary);
    printf(".\n.IP\n.EX\n");
    print_text(self->example);
    printf("\n.EE\n");
    for (size_t i = 0; command_option_at(self, i); i++)
        print_option(command_option_at(self, i));
}

void print_man_page(void) {
    printf(".TH TENSLATE 1 \"\" \"tenslate %s\" \"User Commands\"\n", tslt_version());
    puts(
        ".nh\n.ad l\n"
        ".SH NAME\n"
        "tenslate \\- open, verify, compare and convert tensor and model files\n"
        ".SH SYNOPSIS\n"
        "\\fBtenslate\\fR \\fICOMMAND\\fR [\\fIOPTION\\fR]... \\fIOPERAND\\fR...\n"
        ".SH DESCRIPTION\n"
        "Input is recognised by its content, and the extension of an output selects its format.\n"
        "\\fB\\-\\fR is standard input or output.\n"
        "Values never change unless asked, and what a target has no place for is named in a note.\n"
        "An output is whole or absent, and replaces a file only with \\fB\\-\\-force\\fR.\n"
        ".SH COMMANDS");
    for (size_t i = 0; command_at(i); i++)
        print_command(command_at(i));
    puts(".SH VALUES");
    for (const char *const *value = (const char *[]){"FORMAT", "TYPE", "LAYOUT", "ROLE", NULL};
         *value; value++) {
        printf(".TP\n.I %s\n", *value);
        print_choices(*value, ", ");
        puts("");
    }
    puts(
        ".SH EXIT STATUS\n"
        ".TP\n0\ndone\n"
        ".TP\n1\n\\fBverify\\fR found an error, or \\fBdiff\\fR a difference\n"
        ".TP\n2\nthe job could not be done\n"
        ".SH ENVIRONMENT\n"
        ".TP\n.B TENSLATE_THREADS\nthe most threads to use, unless \\fB\\-\\-threads\\fR is given\n"
        ".TP\n.B TENSLATE_TIMEOUT\nthe seconds for which a server may be silent; 30 by default\n"
        ".TP\n.B HF_TOKEN, HF_HOME, HF_HUB_CACHE, HF_HUB_OFFLINE, HF_ENDPOINT\nfor hf:// "
        "addresses, as in huggingface_hub");
}
