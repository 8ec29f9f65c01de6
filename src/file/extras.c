#include "file/extras.h"

#include "base/buffer.h"

tslt_status tslt_file_add_extra(tslt_file *file, tslt_error *error, const char *format, ...) {
    tslt_buffer text = {0};
    va_list arguments;
    va_start(arguments, format);
    tslt_buffer_vprintf(&text, format, arguments);
    va_end(arguments);
    const char *phrase = tslt_buffer_finish(&text, file->arena).data;
    TSLT_NEED(phrase && TSLT_PUSH(file->arena, file->extras, phrase), error);
    return TSLT_OK;
}
