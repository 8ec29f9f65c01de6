/* The dump and pack jobs, and the envelope around a format's JSON view. */
#include "wire/json.h"

#include "base/context.h"
#include "base/float_mode.h"
#include "file/format.h"
#include "file/replace.h"
#include "file/wrong_content.h"
#include "jobs/destination.h"
#include "store/store.h"

#define VIEW_VERSION 1

static tslt_status write_document(const tslt_file *file, tslt_sink *sink, tslt_error *error) {
    char head[256];
    snprintf(head, sizeof head,
             "{\n  \"format\": \"%s\",\n  \"message\": \"%s\",\n  \"version\": %d,\n  \"data\": ",
             file->format->name, file->message, VIEW_VERSION);
    TSLT_TRY(tslt_sink_write(sink, head, strlen(head), error));
    TSLT_TRY(file->format->dump(file, sink, error));
    return tslt_sink_write(sink, "\n}\n", 3, error);
}

static tslt_phrase formats_with_a_view(void) {
    tslt_phrase names = {0};
    const tslt_format *format;
    for (size_t i = 0, used = 0; (format = tslt_format_at(i)) && used < sizeof names.text; i++)
        if (format->pack)
            used += (size_t)snprintf(names.text + used, sizeof names.text - used, "%s%s",
                                     used ? ", " : "", format->name);
    return names;
}

static tslt_status dump(const tslt_file *file, const char *path, const tslt_options *options,
                        tslt_error *error) {
    if (!file->format || !file->format->dump || !file->message)
        return tslt_fail_unsupported(error,
                                     "this file is not a message with a schema: dump reads %s",
                                     formats_with_a_view().text);
    tslt_output *output;
    TSLT_TRY(tslt_destination_open_apart(file, path, options, &output, error));
    return tslt_output_finish(output, write_document(file, output->sink, error), error);
}

tslt_status tslt_file_dump(const tslt_file *file, const char *path, const tslt_options *options,
                           tslt_error *error) {
    TSLT_DEFAULT_FLOAT_MODE;
    TSLT_TRY(tslt_file_check_sizes(file, error));
    return tslt_in_file(dump(file, path, tslt_options_or_defaults(options), error), file->name,
                        error);
}

typedef struct envelope {
    const tslt_format *format;
    tslt_string message;
    const json_t *data;
} envelope;

#define NOT_A_VIEW "this JSON is not what dump writes: "

static tslt_status check_keys(const tslt_json_node *root, tslt_error *error) {
    static const char *const keys[] = {"format", "message", "version", "data"};
    json_t *object = (json_t *)root->value;
    for (size_t i = 0; i < TSLT_COUNT(keys); i++)
        if (!json_object_get(object, keys[i]))
            return tslt_json_fail(root, error, NOT_A_VIEW "'%s' is missing", keys[i]);
    for (void *at = json_object_iter(object); at; at = json_object_iter_next(object, at)) {
        tslt_string key = tslt_string_of(json_object_iter_key(at));
        bool is_known = false;
        for (size_t i = 0; i < TSLT_COUNT(keys); i++)
            is_known |= tslt_string_is(key, keys[i]);
        if (!is_known)
            return tslt_json_fail(root, error, NOT_A_VIEW "%s is not one of its keys",
                                  tslt_quote(key).text);
    }
    return TSLT_OK;
}

static tslt_status read_name(const tslt_json_node *node, tslt_arena *arena, tslt_string *out,
                             tslt_error *error) {
    TSLT_TRY(tslt_json_read_text(node, arena, out, error));
    return memchr(out->data, 0, out->size) ? tslt_json_fail_expected(node, error, "a name")
                                           : TSLT_OK;
}

static tslt_status read_envelope(const json_t *document, tslt_arena *arena, envelope *out,
                                 tslt_error *error) {
    tslt_json_node root = {document};
    TSLT_TRY(check_keys(&root, error));
    tslt_json_node version = tslt_json_member(&root, "version");
    tslt_json_node format = tslt_json_member(&root, "format");
    tslt_json_node message = tslt_json_member(&root, "message");
    if (tslt_json_read_signed(&version, VIEW_VERSION, VIEW_VERSION, &(int64_t){0}, NULL) != TSLT_OK)
        return tslt_json_fail(&version, error, "this tenslate reads version %d of the JSON, not %s",
                              VIEW_VERSION, tslt_json_describe(&version).text);
    tslt_string name;
    TSLT_TRY(read_name(&format, arena, &name, error));
    for (size_t i = 0; (out->format = tslt_format_at(i)); i++)
        if (out->format->pack && tslt_string_is(name, out->format->name))
            break;
    if (!out->format)
        return tslt_json_fail(&format, error, "pack writes %s, not %s", formats_with_a_view().text,
                              tslt_quote(name).text);
    out->data = json_object_get(document, "data");
    return read_name(&message, arena, &out->message, error);
}

static tslt_status pack(tslt_arena *arena, const tslt_source *source, const char *path,
                        const tslt_options *options, tslt_error *error) {
    const json_t *document;
    envelope content;
    TSLT_TRY(tslt_refuse_failed_download(source, error));
    TSLT_TRY(tslt_json_load_view(arena, source, &document, error));
    TSLT_TRY(read_envelope(document, arena, &content, error));
    const tslt_format *asked = options->to.format ? options->to.format : tslt_format_of_path(path);
    if (options->to.format && asked != content.format)
        return tslt_fail_refused(error, "this JSON holds %s, not %s: pack it, then convert that",
                                 content.format->name, asked->name);
    if (asked && asked != content.format)
        tslt_note("%s will hold %s, although its extension suggests %s",
                  tslt_quote(tslt_string_of(path)).text, content.format->name, asked->name);
    if (tslt_source_is_at(source, path))
        return tslt_in_file(tslt_fail_refused(error, "the output would replace its own input"),
                            path, error);
    tslt_output *output;
    TSLT_TRY(tslt_replace_open(path, options->force, &output, error));
    return tslt_output_finish(
        output, content.format->pack(content.message.data, content.data, output, error), error);
}

tslt_status tslt_pack(const char *json_path, const char *output, const tslt_options *options,
                      tslt_error *error) {
    TSLT_DEFAULT_FLOAT_MODE;
    tslt_arena *arena = tslt_arena_new();
    TSLT_NEED(arena, error);
    const tslt_source *source;
    options = tslt_options_or_defaults(options);
    tslt_status status = tslt_input_open_file(
        arena, json_path, options->no_map ? TSLT_SOURCE_UNMAPPED : 0, &source, error);
    if (status == TSLT_OK)
        status = tslt_in_file(pack(arena, source, output, options, error), source->name, error);
    tslt_arena_release(arena);
    return status;
}
