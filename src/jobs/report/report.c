#include "jobs/report/report.h"
#include "base/float_mode.h"

#include "base/path.h"
#include "base/text.h"
#include "jobs/destination.h"

#define CONTENT_MARK "<!-- content -->"

static const unsigned char page[] = {
#include "report_page.inc"
    0};

void tslt_report_text(tslt_buffer *json, tslt_string text) {
    tslt_buffer visible = {0};
    tslt_buffer_escape(&visible, text, TSLT_ESCAPE_TERMINAL);
    tslt_buffer_json_string(json, (tslt_string){visible.data, visible.size});
    json->failed |= visible.failed;
    tslt_buffer_free(&visible);
}

static void put_pairs(tslt_buffer *json, const char *key, const tslt_pairs *pairs) {
    tslt_buffer_printf(json, ",\n\"%s\":[", key);
    for (size_t i = 0; i < pairs->count; i++) {
        tslt_buffer_text(json, i ? ",[" : "[");
        tslt_report_text(json, pairs->items[i].key);
        tslt_buffer_text(json, ",");
        tslt_report_text(json, pairs->items[i].value);
        tslt_buffer_text(json, "]");
    }
    tslt_buffer_text(json, "]");
}

static void put_ops(tslt_buffer *json, const tslt_graph *graph) {
    tslt_buffer_text(json, ",\n\"ops\":[");
    for (size_t i = 0; graph && i < graph->op_count; i++) {
        tslt_buffer_text(json, i ? ",[" : "[");
        tslt_report_text(json, graph->ops[i].op);
        tslt_buffer_printf(json, ",%zu]", graph->ops[i].count);
    }
    tslt_buffer_text(json, "]");
}

static tslt_status put_findings(tslt_buffer *json, const tslt_file *file, tslt_error *error) {
    tslt_findings *findings;
    TSLT_TRY(tslt_file_verify(file, &findings, error));
    tslt_buffer_text(json, ",\n\"findings\":[");
    for (size_t i = 0; i < tslt_findings_count(findings); i++) {
        const tslt_finding *finding = tslt_findings_at(findings, i);
        tslt_buffer_printf(
            json, "%s{\"severity\":\"%s\",\"offset\":%" PRId64 ",\"path\":", i ? "," : "",
            finding->severity == TSLT_SEVERITY_ERROR ? "error" : "warning", finding->offset);
        tslt_report_text(json, tslt_string_of(finding->path));
        tslt_buffer_text(json, ",\"name\":");
        tslt_report_text(json, finding->name);
        tslt_buffer_text(json, ",\"message\":");
        tslt_report_text(json, tslt_string_of(finding->message));
        tslt_buffer_text(json, "}");
    }
    tslt_buffer_text(json, "]");
    tslt_findings_free(findings);
    return TSLT_OK;
}

static tslt_status gather(const tslt_file *file, const tslt_graph *graph, tslt_buffer *json,
                          tslt_error *error) {
    /* A page is passed around, so it tells nothing of the folders. */
    tslt_buffer_text(json, "{\"file\":");
    tslt_report_text(json, tslt_string_of(file->name ? tslt_path_base(file->name) : "tensors"));
    tslt_buffer_printf(json, ",\"format\":\"%s\"", tslt_file_format(file));
    put_pairs(json, "properties", &file->properties);
    put_pairs(json, "metadata", &file->metadata);
    put_pairs(json, "inputs", &file->inputs);
    put_pairs(json, "outputs", &file->outputs);
    put_ops(json, graph);
    TSLT_TRY(put_findings(json, file, error));
    tslt_buffer_text(json, ",\n\"tensors\":[");
    TSLT_TRY(tslt_report_tensors(file, graph, json, error));
    tslt_buffer_text(json, "]}");
    TSLT_NEED(!json->failed, error);
    return TSLT_OK;
}

/* Inside a script element only '<' can end the text, and in JSON it occurs only in strings. */
static void put_script_text(tslt_buffer *html, tslt_string json) {
    for (const char *at = json.data, *end = at + json.size; at < end;) {
        const char *bracket = memchr(at, '<', (size_t)(end - at));
        tslt_buffer_append(html, at, (size_t)((bracket ? bracket : end) - at));
        tslt_buffer_text(html, bracket ? "\\u003c" : "");
        at = bracket ? bracket + 1 : end;
    }
}

static tslt_status compose(const tslt_file *file, const tslt_graph *graph, tslt_buffer *json,
                           tslt_buffer *html, tslt_error *error) {
    const char *start = (const char *)page, *mark = strstr(start, CONTENT_MARK);
    TSLT_TRY(gather(file, graph, json, error));
    tslt_buffer_append(html, start, (size_t)(mark - start));
    if (graph && graph->node_count)
        TSLT_TRY(tslt_report_drawing(file, graph, html, error));
    tslt_buffer_text(html, "<script id=\"facts\" type=\"application/json\">");
    put_script_text(html, (tslt_string){json->data, json->size});
    tslt_buffer_printf(html, "</script>%s", mark + strlen(CONTENT_MARK));
    TSLT_NEED(!html->failed, error);
    return TSLT_OK;
}

static tslt_status write_page(const tslt_file *file, tslt_sink *sink, tslt_error *error) {
    tslt_graph *graph;
    TSLT_TRY(tslt_graph_open(file, &graph, error));
    tslt_buffer json = {0}, html = {0};
    tslt_status status = compose(file, graph, &json, &html, error);
    if (status == TSLT_OK)
        status = tslt_sink_write(sink, html.data, html.size, error);
    tslt_buffer_free(&json);
    tslt_buffer_free(&html);
    tslt_graph_close(graph);
    return status;
}

tslt_status tslt_file_report(const tslt_file *file, const char *path, const tslt_options *options,
                             tslt_error *error) {
    TSLT_DEFAULT_FLOAT_MODE;
    TSLT_TRY(tslt_file_check_sizes(file, error));
    tslt_output *output;
    TSLT_TRY(
        tslt_destination_open_apart(file, path, tslt_options_or_defaults(options), &output, error));
    return tslt_output_finish(output, write_page(file, output->sink, error), error);
}
