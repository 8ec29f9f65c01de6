/* What the parts of `verify` share. */
#ifndef TSLT_FORMATS_ONNX_VERIFY_H
#define TSLT_FORMATS_ONNX_VERIFY_H

#include "formats/onnx/reader.h"
#include "graph/infer/infer.h"

typedef struct tslt_onnx_verifier {
    const tslt_file *file;
    tslt_findings *findings;
    tslt_arena *arena; /* for the length of the job */
    int64_t ir;        /* INT64_MAX if none is stated */
    const tslt_resolved_graph *graph;
    /* For each node, as checking the wiring finds them. */
    bool *is_malformed;    /* so its operator is not blamed as well */
    uint32_t *name_hashes; /* 0 if it has no name */
} tslt_onnx_verifier;

/* Adds a finding. It is an error if it `breaks` whichever the job asks about: the standard, or
 * ONNX Runtime. */
__attribute__((cold)) void tslt_onnx_add_finding(const tslt_onnx_verifier *verifier,
                                                 unsigned breaks, const tslt_onnx_place *place,
                                                 const char *code, const char *format, ...)
    TSLT_PRINTF(5);
#define tslt_onnx_report(verifier, ...)                                                            \
    tslt_onnx_add_finding(verifier, TSLT_BREAKS_BOTH, __VA_ARGS__)
/* For what ONNX Runtime tolerates. */
#define tslt_onnx_report_tolerated(verifier, ...)                                                  \
    tslt_onnx_add_finding(verifier, TSLT_BREAKS_STANDARD, __VA_ARGS__)

tslt_severity tslt_onnx_severity(const tslt_onnx_verifier *verifier, unsigned breaks);

/* Reports a type that is newer than the model's IR version. */
void tslt_onnx_verify_ir(const tslt_onnx_verifier *verifier, const tslt_onnx_place *place,
                         const char *type, int64_t needed);

/* Graphs, functions and nodes, and how they are wired. */
tslt_status tslt_onnx_verify_wiring(const tslt_onnx_verifier *verifier, tslt_error *error);

/* Operators, types and shapes, and the names of nodes. */
tslt_status tslt_onnx_verify_operators(const tslt_onnx_verifier *verifier, tslt_error *error);

#endif
