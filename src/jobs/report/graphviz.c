/* Running `dot`, without a shell and within bounds. */
#include "base/context.h"
#include "base/io.h"
#include "base/limits.h"
#include "jobs/report/report.h"

#define MAX_MILLISECONDS 10000
#define MAX_PICTURE (16 * TSLT_MIB)
#define POLL_MILLISECONDS 50

/* Reads to the end, unless that takes too long. */
static tslt_status collect(int fd, tslt_buffer *text, bool *ended, tslt_error *error) {
    for (int64_t start = tslt_os_milliseconds(); !*ended;) {
        int64_t spent = tslt_os_milliseconds() - start;
        if (spent > MAX_MILLISECONDS || text->size > MAX_PICTURE)
            break;
        TSLT_TRY(tslt_progress((uint64_t)spent, MAX_MILLISECONDS, error));
        if (!tslt_os_wait(fd, false, POLL_MILLISECONDS))
            continue;
        char *room = tslt_buffer_reserve(text, 64 * TSLT_KIB);
        TSLT_NEED(room, error);
        size_t size;
        TSLT_TRY(tslt_io_read_some(fd, room, 64 * TSLT_KIB, &size, "dot", error));
        text->size += size;
        *ended = size == 0;
    }
    return TSLT_OK;
}

/* Takes the element out of the XML document. */
static const char *extract(tslt_buffer *document, tslt_buffer *svg) {
    const char *text = tslt_buffer_string(document).data;
    const char *start = text ? strstr(text, "<svg") : NULL;
    if (!start || !strstr(start, "</svg>"))
        return "Graphviz could not draw the graph.";
    tslt_buffer_text(svg, start);
    return NULL;
}

static tslt_status run(int input, tslt_buffer *svg, const char **excuse, tslt_error *error) {
    tslt_os_child child;
    bool started = tslt_os_spawn((char *[]){"dot", "-Tsvg", NULL}, input, &child) == 0;
    bool ended = false;
    tslt_buffer document = {0};
    tslt_status status = started ? collect(child.output, &document, &ended, error) : TSLT_OK;
    if (started)
        tslt_os_finish_child(&child, !ended);
    *excuse = !started ? "Install Graphviz, whose dot command draws the graph."
              : !ended ? "Graphviz took too long to draw the graph."
                       : extract(&document, svg);
    tslt_buffer_free(&document);
    return status;
}

tslt_status tslt_graphviz_draw(tslt_string dot, tslt_buffer *svg, const char **excuse,
                               tslt_error *error) {
    /* With a file for its input, neither side can wait for the other. */
    int input;
    TSLT_TRY(tslt_io_temporary(NULL, &input, error));
    tslt_status status = tslt_io_write(input, dot.data, dot.size, 0, "a temporary file", error);
    if (status == TSLT_OK)
        status = run(input, svg, excuse, error);
    tslt_os_close(input);
    return status;
}
