/* What the parts of `verify` share. */
#ifndef TSLT_FORMATS_ONNX_VERIFY_H
#define TSLT_FORMATS_ONNX_VERIFY_H

#include "formats/onnx/reader.h"

typedef struct tslt_onnx_verifier {
    const tslt_file *file;
    tslt_findings *findings;
    tslt_arena *arena; /* for the length of the job */
    int64_t ir;        /* INT64_MAX if none is stated */
} tslt_onnx_verifier;

/* Adds an error finding. */
__attribute__((cold)) void tslt_onnx_report(const tslt_onnx_verifier *verifier,
                                            const tslt_onnx_place *place, const char *code,
                                            const char *format, ...) TSLT_PRINTF(4);

/* Reports a type that is newer than the model's IR version. */
void tslt_onnx_verify_ir(const tslt_onnx_verifier *verifier, const tslt_onnx_place *place,
                         const char *type, int64_t needed);

/* Graphs, functions and nodes, and how they are wired. */
tslt_status tslt_onnx_verify_graphs(const tslt_onnx_verifier *verifier, tslt_error *error);

#endif
