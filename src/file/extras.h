/* Naming what a conversion to another format loses: see `extras` of tslt_file. */
#ifndef TSLT_FILE_EXTRAS_H
#define TSLT_FILE_EXTRAS_H

#include "file/file.h"

tslt_status tslt_file_add_extra(tslt_file *file, tslt_error *error, const char *format, ...)
    TSLT_PRINTF(3);

#endif
