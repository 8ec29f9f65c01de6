/* job NAME FILE [OTHER] [--OPTION [VALUE]]...: one whole job, given as to the command. */
#include "tenslate/tenslate.h"
#include "timing.h"

#include <string.h>

typedef struct job {
    const char *name, *path, *other;
    tslt_options *options;
} job;

static bool is(const job *self, const char *name) {
    return strcmp(self->name, name) == 0;
}

static void verify(const tslt_file *file) {
    tslt_error error;
    tslt_findings *findings;
    MUST(tslt_file_verify(file, &findings, &error));
    if (!tslt_findings_ok(findings))
        abort();
    tslt_findings_free(findings);
}

static void compare(const tslt_file *file, const job *self) {
    tslt_error error;
    tslt_file *other;
    tslt_diff *diff;
    MUST(tslt_file_open(self->other, NULL, &other, &error));
    MUST(tslt_file_diff(file, other, self->options, &diff, &error));
    tslt_diff_free(diff);
    tslt_file_close(other);
}

static void match(const job *self) {
    tslt_error error;
    tslt_matching *matching;
    MUST(tslt_match_paths(self->path, self->other, self->options, &matching, &error));
    tslt_matching_free(matching);
}

static void run(void *user) {
    const job *self = user;
    tslt_error error;
    tslt_file *file;
    MUST(tslt_file_open(self->path, NULL, &file, &error));
    if (is(self, "verify"))
        verify(file);
    else if (is(self, "diff"))
        compare(file, self);
    else if (is(self, "match"))
        match(self);
    else if (is(self, "convert"))
        MUST(tslt_file_save(file, self->other, self->options, &error));
    else if (is(self, "edit"))
        MUST(tslt_file_edit(file, NULL, self->other, self->options, &error));
    else if (is(self, "report"))
        MUST(tslt_file_report(file, self->other, self->options, &error));
    else if (!is(self, "ls"))
        abort();
    tslt_file_close(file);
}

static void remove_output(void *user) {
    const job *self = user;
    if (self->other && !is(self, "diff") && !is(self, "match"))
        remove(self->other);
}

static bool is_value(const char *word) {
    return word && strncmp(word, "--", 2) != 0;
}

int main(int argc, char **argv) {
    if (argc < 3)
        return 2;
    tslt_error error;
    job self = {argv[1], argv[2], is_value(argv[3]) ? argv[3] : NULL};
    MUST(tslt_options_new(&self.options, &error));
    for (int i = self.other ? 4 : 3; i < argc; i++) {
        const char *name = argv[i] + 2;
        MUST(
            tslt_options_set(self.options, name, is_value(argv[i + 1]) ? argv[++i] : NULL, &error));
    }
    print_best_after(remove_output, run, &self, 1);
    tslt_options_free(self.options);
    return 0;
}
