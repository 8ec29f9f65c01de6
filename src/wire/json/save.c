/* Writing a document that jansson holds. */
#include "wire/json.h"

static int append_text(const char *text, size_t size, void *buffer) {
    tslt_buffer_append(buffer, text, size);
    return 0;
}

tslt_status tslt_json_save(const json_t *root, tslt_sink *sink, tslt_error *error) {
    tslt_buffer text = {0};
    bool dumped = json_dump_callback(root, append_text, &text, JSON_INDENT(2)) == 0;
    tslt_buffer_text(&text, "\n");
    tslt_status status = dumped && !text.failed ? tslt_sink_write(sink, text.data, text.size, error)
                                                : tslt_fail_memory(error);
    tslt_buffer_free(&text);
    return status;
}
