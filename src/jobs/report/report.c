#include "jobs/report/report.h"

#include "base/float_mode.h"
#include "base/number.h"
#include "base/path.h"
#include "base/text.h"
#include "jobs/destination.h"

#include <math.h>

#define CONTENT_MARK "<!-- content -->"
/* A larger graph has its operators counted, and no more. */
#define MAX_NODES 50000

typedef struct subject {
    const tslt_file *file;
    bool is_open; /* otherwise `file` has only a name */
    const tslt_findings *findings;
    const tslt_graph *graph; /* or NULL */
    tslt_boxes boxes;        /* none if the graph is too large */
} subject;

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

void tslt_report_number(tslt_buffer *json, const char *key, double value) {
    char digits[TSLT_NUMBER_SIZE + 1];
    *tslt_format_f64(digits, value) = '\0';
    if (isfinite(value))
        tslt_buffer_printf(json, ",\"%s\":%s", key, digits);
}

tslt_string tslt_report_start(tslt_string text, size_t size) {
    size = tslt_min(text.size, size);
    while (size && size < text.size && (text.data[size] & 0xC0) == 0x80)
        size--;
    return (tslt_string){text.data, size};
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

static void put_findings(tslt_buffer *json, const tslt_findings *findings) {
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
}

static tslt_status gather(const subject *about, tslt_buffer *json, tslt_error *error) {
    const tslt_file *file = about->file;
    /* A page is passed around, so it tells nothing of the folders. */
    tslt_buffer_text(json, "{\"file\":");
    tslt_report_text(json, tslt_string_of(file->name ? tslt_path_base(file->name) : "tensors"));
    if (about->is_open)
        tslt_buffer_printf(json, ",\"format\":\"%s\"", tslt_file_format(file));
    put_pairs(json, "properties", &file->properties);
    put_pairs(json, "metadata", &file->metadata);
    put_pairs(json, "inputs", &file->inputs);
    put_pairs(json, "outputs", &file->outputs);
    put_ops(json, about->graph);
    put_findings(json, about->findings);
    tslt_buffer_text(json, ",\n\"boxes\":[");
    tslt_report_boxes(&about->boxes, json);
    tslt_buffer_text(json, "],\n\"tensors\":[");
    TSLT_TRY(tslt_report_tensors(file, about->graph, json, error));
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

static tslt_status compose(const subject *about, tslt_buffer *json, tslt_buffer *html,
                           tslt_error *error) {
    const char *start = (const char *)page, *mark = strstr(start, CONTENT_MARK);
    TSLT_TRY(gather(about, json, error));
    tslt_buffer_append(html, start, (size_t)(mark - start));
    if (about->graph && about->graph->node_count)
        TSLT_TRY(tslt_report_drawing(&about->boxes, html, error));
    tslt_buffer_text(html, "<script id=\"facts\" type=\"application/json\">");
    put_script_text(html, (tslt_string){json->data, json->size});
    tslt_buffer_printf(html, "</script>%s", mark + strlen(CONTENT_MARK));
    TSLT_NEED(!html->failed, error);
    return TSLT_OK;
}

static tslt_status write_page(const subject *about, tslt_sink *sink, tslt_error *error) {
    tslt_buffer json = {0}, html = {0};
    tslt_status status = compose(about, &json, &html, error);
    if (status == TSLT_OK)
        status = tslt_sink_write(sink, html.data, html.size, error);
    tslt_buffer_free(&json);
    tslt_buffer_free(&html);
    return status;
}

/* Describes the nodes, unless they are too many. */
static tslt_status open_graph(const tslt_file *file, tslt_graph **out, tslt_error *error) {
    TSLT_TRY(tslt_graph_open_with(file, 0, out, error));
    if (!*out || (*out)->node_count > MAX_NODES)
        return TSLT_OK;
    tslt_graph_close(*out);
    return tslt_graph_open_with(file, TSLT_GRAPH_ATTRIBUTES | TSLT_GRAPH_TYPES | TSLT_GRAPH_LINKS,
                                out, error);
}

static tslt_status report_on(const tslt_file *file, tslt_output *output, tslt_error *error) {
    tslt_findings *findings;
    TSLT_TRY(tslt_file_verify(file, &findings, error));
    tslt_graph *graph;
    tslt_status status = open_graph(file, &graph, error);
    subject about = {.file = file, .is_open = true, .findings = findings, .graph = graph};
    if (status == TSLT_OK && graph && graph->nodes)
        status = tslt_boxes_make(output->arena, file, graph, &about.boxes, error);
    if (status == TSLT_OK)
        status = write_page(&about, output->sink, error);
    tslt_graph_close(graph);
    tslt_findings_free(findings);
    return status;
}

tslt_status tslt_file_report(const tslt_file *file, const char *path, const tslt_options *options,
                             tslt_error *error) {
    TSLT_DEFAULT_FLOAT_MODE;
    TSLT_TRY(tslt_file_check_sizes(file, error));
    tslt_output *output;
    TSLT_TRY(
        tslt_destination_open_apart(file, path, tslt_options_or_defaults(options), &output, error));
    return tslt_output_finish(output, report_on(file, output, error), error);
}

/* The page of a file that does not open has its name and one finding. */
static tslt_status report_fault(tslt_status fault, const tslt_error *caught, tslt_sink *sink,
                                tslt_error *error) {
    tslt_findings *findings = tslt_findings_new();
    TSLT_NEED(findings, error);
    tslt_file unopened = {.name = caught->file};
    tslt_status status = tslt_findings_catch(findings, fault, caught, error);
    if (status == TSLT_OK)
        status = tslt_findings_finish(findings, error);
    if (status == TSLT_OK)
        status = write_page(&(subject){.file = &unopened, .findings = findings}, sink, error);
    tslt_findings_free(findings);
    return status;
}

/* Only what was meant as a tensor file gets such a page, and the page replaces no tensor file: the
 * two paths may have been swapped, and the input's data files are not known. */
static bool gets_fault_page(const char *input, const char *output, const tslt_options *options,
                            const tslt_error *caught) {
    bool is_meant =
        options->from.format || tslt_format_of_path(input) || !strcmp(caught->code, "truncated");
    return is_meant && !tslt_format_of_path(output) && !tslt_path_is_same(input, output);
}

tslt_status tslt_report(const char *input, const char *output, const tslt_options *options,
                        tslt_error *error) {
    TSLT_DEFAULT_FLOAT_MODE;
    options = tslt_options_or_defaults(options);
    tslt_file *file;
    tslt_error caught;
    tslt_status status = tslt_file_open(input, options, &file, &caught);
    if (status == TSLT_OK) {
        status = tslt_file_report(file, output, options, error);
        tslt_file_close(file);
        return status;
    }
    if (!tslt_is_content_fault(status) || !gets_fault_page(input, output, options, &caught))
        return tslt_pass(status, &caught, error);
    tslt_output *out;
    TSLT_TRY(tslt_output_open(output, options->force, &out, error));
    return tslt_output_finish(out, report_fault(status, &caught, out->sink, error), error);
}
