/* The parts of the report. C gathers the facts as JSON, and the scripts show them. */
#ifndef TSLT_JOBS_REPORT_REPORT_H
#define TSLT_JOBS_REPORT_REPORT_H

#include "file/format.h"
#include "file/links.h"

/* A node, or an input or output of the model. */
typedef struct tslt_box {
    const tslt_node *node;
    tslt_pair end; /* without a node: the name and the declared type */
    bool is_output;
    /* Not drawn: a constant that is only an operand, or an input that is a weight. */
    bool is_hidden;
    tslt_node_links links; /* a link's `node` is the index of a box */
} tslt_box;

/* The nodes come first, in the graph's order. */
typedef struct tslt_boxes {
    const tslt_file *file;
    const tslt_graph *graph;
    tslt_box *items;
    size_t count;
} tslt_boxes;

tslt_status tslt_boxes_make(tslt_arena *arena, const tslt_file *file, const tslt_graph *graph,
                            tslt_boxes *out, tslt_error *error);

/* The functions below append, and the caller checks the buffer. */

/* The members of a JSON array. */
void tslt_report_boxes(const tslt_boxes *boxes, tslt_buffer *json);

/* As "float32[batch, 4]"; nothing if it is not known. */
void tslt_report_type(tslt_buffer *text, const tslt_output_type *type);

/* `graph` is NULL if the file has none. */
tslt_status tslt_report_tensors(const tslt_file *file, const tslt_graph *graph, tslt_buffer *json,
                                tslt_error *error);

/* Members of a tensor's object: where its entries lie. `side` is at most TSLT_PICTURE_SIDE. */
#define TSLT_PICTURE_SIDE 64
void tslt_report_picture(tslt_buffer *json, const tslt_tensor *sparse, size_t side);

/* An <svg> element or, where there can be none, a sentence that says why. */
tslt_status tslt_report_drawing(const tslt_boxes *boxes, tslt_buffer *html, tslt_error *error);

/* Runs Graphviz. `*excuse` is NULL if `svg` has the picture. */
tslt_status tslt_graphviz_draw(tslt_string dot, tslt_buffer *svg, const char **excuse,
                               tslt_error *error);

/* A JSON string of the text as a terminal would show it, so that control characters are seen. */
void tslt_report_text(tslt_buffer *json, tslt_string text);

/* A member that follows another, unless the number is not finite. */
void tslt_report_number(tslt_buffer *json, const char *key, double value);

/* At most `size` bytes of the text, ending with a whole character. */
tslt_string tslt_report_start(tslt_string text, size_t size);

#endif
