/* Reads the arguments and runs a command. */
#include "command.h"
#include "console.h"

#include <getopt.h>
#include <locale.h>
#include <stdlib.h>
#include <string.h>

#define MAX_OPTIONS 128
#define FIRST_OPTION 256

static bool takes(const command *self, size_t given) {
    size_t count = 1;
    for (const char *at = self->operands; *at; at++)
        count += *at == ' ';
    if (strstr(self->operands, "..."))
        return given >= count;
    return given == count || (given == count - 1 && strchr(self->operands, '['));
}

static int take_option(const command *self, const tslt_option_info *option, tslt_options *options,
                       invocation *call, int *threads) {
    unsigned flag = command_flag_of(option);
    tslt_error error;
    call->flags |= flag;
    if (!flag)
        return console_outcome(tslt_options_set(options, option->name, optarg, &error), &error);
    if (flag != FLAG_THREADS)
        return EXIT_DONE;
    char *end;
    long count = strtol(optarg, &end, 10);
    if (*end || count < 1 || count > 1 << 20)
        return console_usage(self->name, "--threads takes a whole number from 1 up, not", optarg);
    *threads = (int)count;
    return EXIT_DONE;
}

static int parse_and_run(const command *self, int argc, char **argv, tslt_options *options) {
    struct option known[MAX_OPTIONS + 1] = {{0}};
    const tslt_option_info *option;
    for (int i = 0; i < MAX_OPTIONS && (option = command_option_at(self, (size_t)i)); i++)
        known[i] = (struct option){option->name, option->value ? required_argument : no_argument,
                                   NULL, FIRST_OPTION + i};
    invocation call = {.options = options};
    int threads = 0;
    for (int found; (found = getopt_long(argc, argv, ":h", known, NULL)) != -1;) {
        if (found == ':')
            return console_usage(self->name, "a value must follow", argv[optind - 1]);
        if (found == '?')
            return console_usage(self->name, "this command has no option",
                                 optopt > 0 && optopt < FIRST_OPTION
                                     ? (char[]){'-', (char)optopt, 0}
                                     : argv[optind - 1]);
        if (found == 'h')
            call.flags |= FLAG_HELP;
        else if (take_option(self, command_option_at(self, (size_t)found - FIRST_OPTION), options,
                             &call, &threads) != EXIT_DONE)
            return EXIT_FAILED;
    }
    if (call.flags & FLAG_HELP) {
        print_command_help(self);
        return EXIT_DONE;
    }
    call.operands = argv + optind;
    call.operand_count = (size_t)(argc - optind);
    if (!takes(self, call.operand_count))
        return console_usage(self->name, "this command takes", self->operands);
    console_start(threads, self->jobs & TSLT_JOB_WRITE);
    return self->run(&call);
}

static const command *find_command(const char *name) {
    const command *found;
    for (size_t i = 0; (found = command_at(i)) && strcmp(found->name, name) != 0; i++)
        ;
    return found;
}

/* Options such as --threads may come before the command's name, which then moves to the front. */
static void move_command_first(int argc, char **argv) {
    int at = 1;
    while (argv[1][0] == '-' && at < argc && !find_command(argv[at]))
        at++;
    if (at == argc)
        return;
    char *name = argv[at];
    memmove(argv + 2, argv + 1, (size_t)(at - 1) * sizeof *argv);
    argv[1] = name;
}

static int run(int argc, char **argv) {
    if (argc < 2) {
        print_overview(stderr);
        return EXIT_FAILED;
    }
    move_command_first(argc, argv);
    const char *word = argv[1];
    if (strcmp(word, "--version") == 0) {
        printf("tenslate %s\n", tslt_version());
        return EXIT_DONE;
    }
    if (strcmp(word, "--help") == 0 || strcmp(word, "-h") == 0 || strcmp(word, "help") == 0) {
        const command *topic = argc > 2 ? find_command(argv[2]) : NULL;
        if (topic)
            print_command_help(topic);
        else
            print_overview(stdout);
        return EXIT_DONE;
    }
    const command *self = find_command(word);
    if (!self)
        return console_usage("", "there is no command", word);
    tslt_options *options;
    tslt_error error;
    if (tslt_options_new(&options, &error) != TSLT_OK)
        return console_fail(&error);
    int status = parse_and_run(self, argc - 1, argv + 1, options);
    tslt_options_free(options);
    return status;
}

int main(int argc, char **argv) {
    /* Output is UTF-8 whatever the user's locale; tables need its character widths. */
    setlocale(LC_CTYPE, "C.UTF-8");
    return console_finish(run(argc, argv));
}
