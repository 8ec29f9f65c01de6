#include "file/folder/config.h"

#include "base/limits.h"
#include "base/text.h"
#include "file/folder/folder.h"

/* A key and its value, as offsets into the text. */
typedef struct member {
    tslt_string key;
    size_t start, value;
    size_t depth; /* 1 in the outermost object */
} member;

typedef struct scanner {
    tslt_string text;
    size_t at, depth;
} scanner;

static bool is_at(tslt_string text, size_t at, const char *characters) {
    return at < text.size && text.data[at] && strchr(characters, text.data[at]);
}

static size_t after_space(tslt_string text, size_t at) {
    while (is_at(text, at, " \t\r\n"))
        at++;
    return at;
}

static size_t before_space(tslt_string text, size_t at, size_t least) {
    while (at > least && is_at(text, at - 1, " \t\r\n"))
        at--;
    return at;
}

/* Passes one string or one other character. Gives what lies between a string's quotes. */
static tslt_string step(scanner *self) {
    size_t start = self->at++;
    if (is_at(self->text, start, "{["))
        self->depth++;
    if (is_at(self->text, start, "}]") && self->depth)
        self->depth--;
    if (!is_at(self->text, start, "\""))
        return (tslt_string){0};
    while (self->at < self->text.size && self->text.data[self->at] != '"')
        self->at += self->text.data[self->at] == '\\' ? 2 : 1;
    if (self->at++ < self->text.size)
        return (tslt_string){self->text.data + start + 1, self->at - start - 2};
    self->at = self->text.size;
    return (tslt_string){0};
}

/* Leaves the scanner at the member's value. */
static bool next_member(scanner *self, member *out) {
    while (self->at < self->text.size) {
        *out = (member){.start = self->at, .depth = self->depth};
        out->key = step(self);
        if (out->key.data && is_at(self->text, self->at = after_space(self->text, self->at), ":")) {
            out->value = self->at = after_space(self->text, self->at + 1);
            return true;
        }
    }
    return false;
}

/* Leaves the scanner at the comma or brace that follows. */
static void pass_value(scanner *self, const member *current) {
    while (self->at < self->text.size &&
           !(self->depth == current->depth && is_at(self->text, self->at, ",}")))
        step(self);
}

static tslt_string string_value(scanner self) {
    return is_at(self.text, self.at, "\"") ? step(&self) : (tslt_string){0};
}

tslt_status tslt_config_hold(tslt_arena *arena, const tslt_source *source, tslt_string *out,
                             tslt_error *error) {
    if (source->size > TSLT_MAX_HEADER_SIZE)
        return tslt_in_file(tslt_fail_limit(error, "it is past the limit of 100 MB"), source->name,
                            error);
    char *text = tslt_arena_allocate(arena, source->size + 1);
    TSLT_NEED(text, error);
    *out = (tslt_string){text, source->size};
    return tslt_source_read(source, 0, source->size, text, error);
}

tslt_string tslt_config_text(tslt_string config, const char *key) {
    scanner self = {.text = config};
    for (member current; next_member(&self, &current);)
        if (current.depth == 1 && tslt_string_is(current.key, key))
            return string_value(self);
    return (tslt_string){0};
}

bool tslt_config_takes_dtype(tslt_string name) {
    return tslt_string_is(name, "float16") || tslt_string_is(name, "bfloat16") ||
           tslt_string_is(name, "float32") || tslt_string_is(name, "float64");
}

/* Takes out the member that the scanner has just passed, with one comma. */
static size_t drop_member(const scanner *self, const member *current, tslt_buffer *out) {
    if (is_at(self->text, self->at, ","))
        return after_space(self->text, self->at + 1);
    tslt_string written = {out->data, out->size};
    size_t end = before_space(written, written.size, 0);
    out->size = end && is_at(written, end - 1, ",") ? end - 1 : end;
    return before_space(self->text, self->at, current->value);
}

void tslt_config_change(tslt_string config, const tslt_config_changes *changes, tslt_buffer *out) {
    scanner self = {.text = config};
    size_t copied = 0;
    for (member current; next_member(&self, &current);) {
        bool is_quantization = tslt_string_is(current.key, "quantization_config");
        bool drops = is_quantization ? changes->drops_quantization
                                     : changes->drops_weights_name && current.depth == 1 &&
                                           tslt_string_is(current.key, TSLT_WEIGHTS_KEY);
        bool is_dtype =
            tslt_string_is(current.key, "dtype") || tslt_string_is(current.key, "torch_dtype");
        if (is_quantization || drops)
            pass_value(&self, &current);
        if (drops) {
            tslt_buffer_append(out, config.data + copied, current.start - copied);
            self.at = copied = drop_member(&self, &current, out);
        } else if (is_dtype && changes->dtype && tslt_config_takes_dtype(string_value(self))) {
            tslt_buffer_append(out, config.data + copied, current.value - copied);
            tslt_buffer_printf(out, "\"%s\"", changes->dtype);
            step(&self);
            copied = self.at;
        }
    }
    tslt_buffer_append(out, config.data + copied, config.size - copied);
}
