/* The config.json beside a model. It is changed as text, so that all else stays byte for byte, and
 * since Python writes values, such as Infinity, that a JSON parser refuses. */
#ifndef TSLT_FILE_FOLDER_CONFIG_H
#define TSLT_FILE_FOLDER_CONFIG_H

#include "base/buffer.h"
#include "base/source.h"

tslt_status tslt_config_hold(tslt_arena *arena, const tslt_source *source, tslt_string *out,
                             tslt_error *error);

/* The string that a key of the outermost object has, as it is spelled; or an empty one. */
tslt_string tslt_config_text(tslt_string config, const char *key);

typedef struct tslt_config_changes {
    const char *dtype; /* the name of the weights' type, in the config and those nested in it */
    bool drops_quantization;
    bool drops_weights_name;
} tslt_config_changes;

/* Appends the config with these changes. It adds no key. */
void tslt_config_change(tslt_string config, const tslt_config_changes *changes, tslt_buffer *out);

/* Whether loaders take a type of this name in a config. */
bool tslt_config_takes_dtype(tslt_string name);

#endif
