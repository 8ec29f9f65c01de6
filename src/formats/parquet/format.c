#include "file/format.h"
#include "base/text.h"
#include "file/table/compare.h"
#include "file/table/parts.h"
#include "formats/parquet/parquet.h"

static tslt_match probe(const tslt_source *source) {
    return tslt_string_starts(source->head, "PAR1") || tslt_string_starts(source->head, "PARE")
               ? TSLT_MATCH_CERTAIN
               : TSLT_MATCH_NONE;
}

static tslt_status open_parquet(tslt_file *file, tslt_error *error) {
    if (probe(file->source) == TSLT_MATCH_NONE)
        return tslt_fail_at(error, "bad_magic", 0, "a Parquet file starts with PAR1");
    tslt_parquet *parquet = file->state = TSLT_NEW(file->arena, tslt_parquet);
    TSLT_NEED(parquet, error);
    *parquet = (tslt_parquet){.table = {.reader = &tslt_parquet_reader,
                                        .origin = tslt_blob_of_source(file->source, 0, 0)},
                              .source = file->source};
    file->table = &parquet->table;
    TSLT_TRY(tslt_parquet_read_footer(file, parquet, error));
    TSLT_TRY(tslt_parquet_apply_arrow_schema(file, parquet, error));
    if (parquet->writer.size)
        TSLT_TRY(tslt_file_add_pair(file, &file->properties,
                                    (tslt_pair){TSLT_LITERAL("created_by"), parquet->writer},
                                    error));
    /* The folder lists the columns of its parts. */
    for (size_t i = 0; !file->is_part && i < parquet->table.column_count; i++)
        TSLT_TRY(tslt_table_list_column(file, &parquet->table, i, error));
    return TSLT_OK;
}

/* The job reads each column, and that tests its pages' checksums and counts. */
static tslt_status verify(const tslt_file *file, tslt_findings *findings, tslt_error *error) {
    const tslt_parquet *parquet = file->state;
    if (!parquet)
        return tslt_table_verify_parts(file, findings, error);
    uint64_t rows = tslt_table_rows(&parquet->table);
    if ((uint64_t)parquet->declared_rows != rows)
        tslt_findings_add(findings, TSLT_SEVERITY_ERROR, "bad_length", (tslt_string){0},
                          (int64_t)parquet->data_end,
                          "the footer declares %" PRId64 " rows, and its row groups have %" PRIu64,
                          parquet->declared_rows, rows);
    return TSLT_OK;
}

extern const tslt_format tslt_format_parquet;

static tslt_match probe_folder(const tslt_store_entries *entries) {
    return tslt_table_probe_folder(&tslt_format_parquet, entries);
}

const tslt_format tslt_format_parquet = {
    .name = "parquet",
    .extensions = {".parquet"},
    .holds = {.many = true, .metadata = true, .dim_names = true},
    .probe = probe,
    .open = open_parquet,
    .probe_folder = probe_folder,
    .open_folder = tslt_table_open_folder,
    .facts = tslt_table_list_facts,
    .verify = verify,
};
