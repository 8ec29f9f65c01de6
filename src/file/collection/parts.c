/* Opening data files as files in their own right. */
#include "base/parallel.h"
#include "base/path.h"
#include "base/text.h"
#include "file/collection/collection.h"

tslt_status tslt_file_reject_part(tslt_file *file, tslt_companion *companion, tslt_error *caught,
                                  tslt_error *error) {
    tslt_status status = caught->status;
    if (tslt_is_content_fault(status))
        tslt_error_set(caught, status, caught->code, TSLT_NO_OFFSET, "the shard %s: %s",
                       tslt_quote(companion->about.location).text, caught->cause);
    TSLT_TRY(tslt_fault_catch(file->arena, &companion->fault, status, caught, error));
    companion->about.fault = companion->fault.cause;
    companion->part = NULL;
    return TSLT_OK;
}

static tslt_status read_part(tslt_file *file, const tslt_format *format, tslt_companion *companion,
                             tslt_error *error) {
    tslt_file *part = TSLT_NEW(file->arena, tslt_file);
    tslt_string stem =
        tslt_arena_string(file->arena, tslt_path_stem(companion->about.location.data));
    TSLT_NEED(part && stem.data, error);
    *part = (tslt_file){.arena = file->arena,
                        .format = format,
                        .source = companion->source,
                        .name = companion->source->name,
                        .stem = stem,
                        .is_part = true,
                        .source_flags = file->source_flags,
                        .notes_losses = file->notes_losses};
    companion->part = part;
    tslt_error caught;
    return tslt_file_read(part, &caught) == TSLT_OK
               ? TSLT_OK
               : tslt_file_reject_part(file, companion, &caught, error);
}

static tslt_status add_part(tslt_file *file, const tslt_format *format, tslt_string location,
                            tslt_companion **out, tslt_error *error) {
    const tslt_source *source;
    tslt_error caught;
    tslt_status status = tslt_file_open_companion(file, location, &source, &caught);
    if (!tslt_is_content_fault(status))
        TSLT_TRY(tslt_pass(status, &caught, error));
    *out = file->companions.items[tslt_map_get(&file->companion_names, location)];
    return (*out)->part || (*out)->fault.status ? TSLT_OK : read_part(file, format, *out, error);
}

typedef struct headers {
    const tslt_format *format;
    TSLT_LIST(const tslt_source *) sources;
} headers;

static tslt_status prefetch_header(void *user, size_t index, size_t worker, tslt_error *error) {
    (void)worker;
    const headers *all = user;
    const tslt_source *source = all->sources.items[index];
    tslt_extent header = all->format->locate_header(source);
    return tslt_source_prefetch(source, &header, 1, error);
}

static tslt_status prefetch_parts(tslt_file *file, const tslt_format *format,
                                  const tslt_string *locations, size_t count, tslt_error *error) {
    TSLT_TRY(tslt_store_prefetch(file->store, file->arena, locations, count, error));
    if (!format)
        format = tslt_format_of_path(file->name);
    headers all = {.format = format};
    for (size_t i = 0; format && format->locate_header && i < count; i++) {
        const tslt_source *source;
        tslt_error caught;
        tslt_status status = tslt_file_open_companion(file, locations[i], &source, &caught);
        if (status == TSLT_OK)
            TSLT_NEED(TSLT_PUSH(file->arena, all.sources, source), error);
        else if (!tslt_is_content_fault(status))
            return tslt_pass(status, &caught, error);
    }
    return tslt_parallel_for(all.sources.count, tslt_connection_limit(TSLT_MOST_REQUESTS),
                             prefetch_header, &all, error);
}

tslt_status tslt_file_add_parts(tslt_file *file, const tslt_format *format,
                                const tslt_string *locations, size_t count, tslt_companion **out,
                                tslt_error *error) {
    if (file->store && file->store->is_remote)
        TSLT_TRY(prefetch_parts(file, format, locations, count, error));
    for (size_t i = 0; i < count; i++)
        TSLT_TRY(add_part(file, format, locations[i], &out[i], error));
    return TSLT_OK;
}
