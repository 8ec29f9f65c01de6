/* Writes the man page and the completions into the current folder. */
#include "manual.h"

#include <string.h>

void print_escaped(const char *text, const char *special) {
    for (; *text; text++)
        printf("%s%c", strchr(special, *text) ? "\\" : "", *text);
}

/* NULL past the end. */
static const char *choice_at(const char *value, size_t index) {
    if (strcmp(value, "FORMAT") == 0)
        return tslt_format_name(index);
    if (strcmp(value, "TYPE") == 0 && TSLT_BOOL + index < TSLT_DTYPE_COUNT)
        return tslt_dtype_name((tslt_dtype)(TSLT_BOOL + index));
    if (strcmp(value, "LAYOUT") == 0 && index < TSLT_LAYOUT_COUNT)
        return tslt_layout_name((tslt_layout)index);
    if (strcmp(value, "ROLE") == 0 && index < TSLT_ROLE_COUNT)
        return tslt_role_name((tslt_role)index);
    return NULL;
}

bool has_choices(const char *value) {
    return choice_at(value, 0);
}

void print_choices(const char *value, const char *separator) {
    for (size_t i = 0; choice_at(value, i); i++)
        printf("%s%s", i ? separator : "", choice_at(value, i));
}

static bool write_file(const char *name, void (*print)(void)) {
    bool opened = freopen(name, "w", stdout);
    if (opened)
        print();
    if (opened && fflush(stdout) == 0)
        return true;
    perror(name);
    return false;
}

int main(void) {
    return !(write_file("tenslate.1", print_man_page) &&
             write_file("tenslate.bash", print_bash_completion) &&
             write_file("tenslate.fish", print_fish_completion) &&
             write_file("_tenslate", print_zsh_completion));
}
