/* The parts of the report. C gathers the facts as JSON, and page.js shows them. */
#ifndef TSLT_JOBS_REPORT_REPORT_H
#define TSLT_JOBS_REPORT_REPORT_H

#include "file/format.h"

/* `graph` is NULL if the file has none. These append, and the caller checks the buffer. */
tslt_status tslt_report_tensors(const tslt_file *file, const tslt_graph *graph, tslt_buffer *json,
                                tslt_error *error);

/* Appends an <svg> element or, where there can be none, a sentence that says why. */
tslt_status tslt_report_drawing(const tslt_file *file, const tslt_graph *graph, tslt_buffer *html,
                                tslt_error *error);

/* Runs Graphviz. `*excuse` is NULL if `svg` has the picture. */
tslt_status tslt_graphviz_draw(tslt_string dot, tslt_buffer *svg, const char **excuse,
                               tslt_error *error);

/* A JSON string of the text as a terminal would show it, so that control characters are seen. */
void tslt_report_text(tslt_buffer *json, tslt_string text);

#endif
