#include "jobs/keeping.h"

#include "base/path.h"

static bool has_tensor_from(const tslt_file *composed, const char *path) {
    const char *tried = NULL;
    for (size_t i = 0; i < composed->tensors.count; i++) {
        const char *origin = composed->tensors.items[i]->file;
        if (origin && origin != tried && tslt_path_is_same(origin, path))
            return true;
        tried = origin;
    }
    return false;
}

tslt_status tslt_spare_origin(const tslt_file *composed, const char *path, tslt_error *error) {
    if (!has_tensor_from(composed, path))
        return TSLT_OK;
    tslt_file *origin;
    tslt_error caught;
    tslt_status status =
        tslt_file_open(path, &(tslt_options){.notes_losses = true}, &origin, &caught);
    if (status != TSLT_OK)
        return tslt_is_content_fault(status) ? TSLT_OK : tslt_pass(status, &caught, error);
    if (origin->extras.count)
        status = tslt_fail_refused(error,
                                   "replacing the file that these tensors come from would lose %s; "
                                   "edit it, or write to another file",
                                   origin->extras.items[0]);
    tslt_file_close(origin);
    return status;
}
