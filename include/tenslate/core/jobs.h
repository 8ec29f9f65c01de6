/* Whole-file jobs. An output is whole or absent, "-" is standard output, and an existing file is
 * replaced only with the option "force". */
#ifndef TENSLATE_CORE_JOBS_H
#define TENSLATE_CORE_JOBS_H

#include "tenslate/core/file.h"

/* Writes `file` in the format that the option "to" or the extension of `path` selects. */
TSLT_API tslt_status tslt_file_save(const tslt_file *file, const char *path,
                                    const tslt_options *options, tslt_error *error);

/* Opens `input` and saves it as `output`. */
TSLT_API tslt_status tslt_convert(const char *input, const char *output,
                                  const tslt_options *options, tslt_error *error);

/* A lazy file of the tensors that tslt_file_save would write under the options "only", "exclude",
 * "role", "map", "dtype", "saturate", "layout" and "keep", with the metadata of `file`. */
TSLT_API tslt_status tslt_file_select(const tslt_file *file, const tslt_options *options,
                                      tslt_file **out, tslt_error *error);

/* Comes before the shards of `input` are converted apart, to be joined at `path`. It refuses or
 * notes what would be lost, and gives the name of the format in which to write the parts. */
TSLT_API tslt_status tslt_shards_prepare(const tslt_file *input, const char *path,
                                         const tslt_options *options, const char **format_name,
                                         tslt_error *error);

/* Makes a sharded checkpoint of files that were written apart, in the folder of `path`: it gives
 * them the names of shards, then writes the index. A failure may remove them. */
TSLT_API tslt_status tslt_shards_join(const char *const *parts, size_t count, const char *path,
                                      const tslt_options *options, tslt_error *error);

/* The same, and the index keeps the other members of that of `input`. */
TSLT_API tslt_status tslt_shards_join_like(const tslt_file *input, const char *const *parts,
                                           size_t count, const char *path,
                                           const tslt_options *options, tslt_error *error);

/* Writes `file` in its own format with the changes in `options`, and keeps everything else.
 * `weights` may stand in for the option of that name, or be NULL. */
TSLT_API tslt_status tslt_file_edit(const tslt_file *file, const tslt_file *weights,
                                    const char *path, const tslt_options *options,
                                    tslt_error *error);

/* The whole message as JSON, and back. */
TSLT_API tslt_status tslt_file_dump(const tslt_file *file, const char *path,
                                    const tslt_options *options, tslt_error *error);
TSLT_API tslt_status tslt_pack(const char *json_path, const char *output,
                               const tslt_options *options, tslt_error *error);

/* Writes one self-contained HTML page about `file`. */
TSLT_API tslt_status tslt_file_report(const tslt_file *file, const char *path,
                                      const tslt_options *options, tslt_error *error);
/* The same from a path. A tensor file too damaged to open gets a page with that finding. */
TSLT_API tslt_status tslt_report(const char *input, const char *output, const tslt_options *options,
                                 tslt_error *error);

typedef enum tslt_severity {
    TSLT_SEVERITY_ERROR,  /* the format's rules are broken */
    TSLT_SEVERITY_WARNING /* legal, but it will trouble a known reader */
} tslt_severity;

typedef struct tslt_finding {
    tslt_severity severity;
    const char *code;
    const char *path;
    int64_t offset; /* or TSLT_NO_OFFSET */
    const char *message;
    tslt_string name; /* of its tensor or node; `data` is NULL if it is about neither */
} tslt_finding;

typedef struct tslt_findings tslt_findings;

/* Faults in the content are findings. These calls fail only if the job cannot be done. */
TSLT_API tslt_status tslt_verify(const char *path, const tslt_options *options, tslt_findings **out,
                                 tslt_error *error);
TSLT_API tslt_status tslt_verify_memory(const void *data, size_t size, const tslt_options *options,
                                        tslt_findings **out, tslt_error *error);
TSLT_API tslt_status tslt_file_verify(const tslt_file *file, tslt_findings **out,
                                      tslt_error *error);
/* The same with options, such as "finite". */
TSLT_API tslt_status tslt_file_verify_with(const tslt_file *file, const tslt_options *options,
                                           tslt_findings **out, tslt_error *error);

/* True if no finding is an error. */
TSLT_API bool tslt_findings_ok(const tslt_findings *findings);
/* With the option "for", the release that was predicted, as "ONNX Runtime 1.2.3". Otherwise NULL.
 */
TSLT_API const char *tslt_findings_runtime(const tslt_findings *findings);
TSLT_API size_t tslt_findings_count(const tslt_findings *findings);
TSLT_API const tslt_finding *tslt_findings_at(const tslt_findings *findings, size_t index);
TSLT_API void tslt_findings_free(tslt_findings *findings);

/* The line that `tenslate verify --json` prints for `file`. Pass it to tslt_free. */
TSLT_API tslt_status tslt_findings_json(const tslt_findings *findings, const char *file, char **out,
                                        tslt_error *error);

#endif
