/* Reading environment variables and headers. */
#ifndef TSLT_STORE_REMOTE_SETTINGS_H
#define TSLT_STORE_REMOTE_SETTINGS_H

#include "base/text.h"

#include <stdlib.h>

/* The variable's value or, if it is unset or empty, `otherwise`. */
static inline const char *tslt_setting(const char *name, const char *otherwise) {
    const char *value = getenv(name);
    return value && *value ? value : otherwise;
}

#endif
