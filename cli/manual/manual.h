/* The man page and the shell completions, printed at build time from the command's own tables. */
#ifndef TSLT_CLI_MANUAL_H
#define TSLT_CLI_MANUAL_H

#include "../command.h"

/* Prints `text` with a backslash before each character in `special`. */
void print_escaped(const char *text, const char *special);

/* Prints what may stand for a value such as "FORMAT", with `separator` between. It prints nothing
 * unless has_choices(value). */
void print_choices(const char *value, const char *separator);
bool has_choices(const char *value);

void print_man_page(void);
void print_bash_completion(void);
void print_fish_completion(void);
void print_zsh_completion(void);

#endif
