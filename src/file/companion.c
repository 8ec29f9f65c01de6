/* Data files and shards, which must lie in their model's folder. */
#include "base/text.h"
#include "file/file.h"
#include "file/wrong_content.h"

static tslt_status open_inside(tslt_file *file, tslt_string location, const tslt_source **out,
                               tslt_error *error) {
    TSLT_TRY(tslt_store_open(file->store, file->arena, location, out, error));
    if (tslt_refuse_failed_download(*out, error) == TSLT_OK)
        return TSLT_OK;
    return tslt_fail_invalid(error, error->code, "the data file %s: %s", tslt_quote(location).text,
                             error->cause);
}

static tslt_status add_companion(tslt_file *file, tslt_string location, tslt_error *error) {
    tslt_companion *companion = TSLT_NEW(file->arena, tslt_companion);
    location = tslt_arena_string(file->arena, location);
    TSLT_NEED(companion && location.data, error);
    companion->about.location = location;
    tslt_error caught;
    const tslt_source *source = NULL;
    tslt_status status = open_inside(file, location, &source, &caught);
    if (status == TSLT_OK) {
        companion->source = source;
        companion->about.size = source->size;
    } else {
        TSLT_TRY(tslt_fault_catch(file->arena, &companion->fault, status, &caught, error));
        companion->about.fault = companion->fault.cause;
    }
    size_t *index = tslt_map_at(&file->companion_names, file->arena, location);
    TSLT_NEED(index && TSLT_PUSH(file->arena, file->companions, companion), error);
    *index = file->companions.count - 1;
    return TSLT_OK;
}

tslt_status tslt_file_open_companion(tslt_file *file, tslt_string location, const tslt_source **out,
                                     tslt_error *error) {
    size_t index = tslt_map_get(&file->companion_names, location);
    if (index == TSLT_ABSENT) {
        index = file->companions.count;
        TSLT_TRY(add_companion(file, location, error));
    }
    const tslt_companion *companion = file->companions.items[index];
    *out = companion->source;
    return *out ? TSLT_OK : tslt_fault_raise(&companion->fault, error);
}
