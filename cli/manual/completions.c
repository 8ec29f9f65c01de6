/* Completions for bash, fish and zsh. An operand, or the value FILE, completes as a file name. */
#include "manual.h"

#include <string.h>

static bool takes_file(const tslt_option_info *option) {
    return strcmp(option->value, "FILE") == 0;
}

static void print_bash_command(const command *self) {
    const tslt_option_info *option;
    printf("    %s)\n        [[ $current != -* ]] || words='", self->name);
    for (size_t i = 0; (option = command_option_at(self, i)); i++)
        printf(" --%s", option->name);
    puts("'\n        case $previous in");
    for (size_t i = 0; (option = command_option_at(self, i)); i++)
        if (option->value && has_choices(option->value)) {
            printf("        --%s) words='", option->name);
            print_choices(option->value, " ");
            puts("' ;;");
        }
    puts("        esac ;;");
}

void print_bash_completion(void) {
    puts("_tenslate() {\n"
         "    local current=$2 previous=$3 words=\n"
         "    # bash splits --dtype=float16 into three words.\n"
         "    [[ $previous != = ]] || previous=${COMP_WORDS[COMP_CWORD - 2]}\n"
         "    ((COMP_CWORD == 1)) || case ${COMP_WORDS[1]} in");
    for (size_t i = 0; command_at(i); i++)
        print_bash_command(command_at(i));
    printf("    esac\n    ((COMP_CWORD > 1)) || words='--help --version");
    for (size_t i = 0; command_at(i); i++)
        printf(" %s", command_at(i)->name);
    puts("'\n"
         "    mapfile -t COMPREPLY < <(compgen -W \"$words\" -- \"$current\")\n"
         "}\n"
         "complete -o default -F _tenslate tenslate");
}

static void print_fish_description(const char *text) {
    printf(" -d '");
    print_escaped(text, "'\\");
    puts("'");
}

static void print_fish_option(const command *self, const tslt_option_info *option) {
    printf("complete -c tenslate -n '__fish_seen_subcommand_from %s' -l %s", self->name,
           option->name);
    if (option->value && takes_file(option)) {
        printf(" -r");
    } else if (option->value) {
        printf(" -x -a '");
        print_choices(option->value, " ");
        printf("'");
    }
    print_fish_description(option->help);
}

void print_fish_completion(void) {
    const command *self;
    for (size_t i = 0; (self = command_at(i)); i++) {
        printf("complete -c tenslate -n __fish_use_subcommand -f -a %s", self->name);
        print_fish_description(self->summary);
        for (size_t j = 0; command_option_at(self, j); j++)
            print_fish_option(self, command_option_at(self, j));
    }
}

#define ZSH_SPECIAL "\"\\$`[]"

static void print_zsh_option(const tslt_option_info *option) {
    printf("        \"%s--%s%s[", option->repeats ? "*" : "", option->name,
           option->value ? "=" : "");
    print_escaped(option->help, ZSH_SPECIAL);
    printf("]");
    if (option->value)
        printf(":%s:%s", option->value, takes_file(option) ? "_files" : "");
    if (option->value && has_choices(option->value)) {
        printf("(");
        print_choices(option->value, " ");
        printf(")");
    }
    puts("\" \\");
}

void print_zsh_completion(void) {
    const command *self;
    puts("#compdef tenslate\n\nlocal -a subcommands=(");
    for (size_t i = 0; (self = command_at(i)); i++) {
        printf("    \"%s:", self->name);
        print_escaped(self->summary, ZSH_SPECIAL);
        puts("\"");
    }
    puts(")\n"
         "if ((CURRENT == 2)); then\n"
         "    _describe command subcommands\n"
         "    return\n"
         "fi\n"
         "shift words\n"
         "((CURRENT--))\n"
         "case $words[1] in");
    for (size_t i = 0; (self = command_at(i)); i++) {
        printf("%s)\n    _arguments -S \\\n", self->name);
        for (size_t j = 0; command_option_at(self, j); j++)
            print_zsh_option(command_option_at(self, j));
        puts("        '*:file:_files' ;;");
    }
    puts("esac");
}
