#include "file/table/column.h"

#include "base/text.h"

/* Array2D to Array5D, whose nested lists have the shape that their parameters give. */
#define DATASETS_ARRAY "datasets.features.features.Array"

void tslt_column_link(tslt_column *column) {
    bool is_encoding = column->kind == TSLT_COLUMN_DICTIONARY || column->kind == TSLT_COLUMN_RUNS;
    for (size_t i = 0; i < column->child_count; i++) {
        tslt_column *child = &column->children[i];
        child->parent = column;
        child->lists = column->lists + tslt_column_is_list(column);
        child->depth = column->depth + !is_encoding;
        tslt_column_link(child);
    }
}

size_t tslt_column_height(const tslt_column *column) {
    size_t height = 0;
    for (; column->parent; column = column->parent)
        height++;
    return height;
}

tslt_string tslt_column_value(const tslt_column *column, const char *key) {
    for (size_t i = 0; i < column->metadata_count; i++)
        if (tslt_string_is(column->metadata[i].key, key))
            return column->metadata[i].value;
    return (tslt_string){0};
}

bool tslt_column_key_is_read(const tslt_column *column, tslt_string key) {
    if (!tslt_string_starts(key, "ARROW:extension:"))
        return tslt_string_starts(key, "tenslate:");
    tslt_string extension = tslt_column_value(column, TSLT_KEY_EXTENSION);
    return tslt_string_is(extension, TSLT_FIXED_SHAPE) ||
           tslt_string_is(extension, TSLT_VARIABLE_SHAPE) ||
           tslt_string_starts(extension, DATASETS_ARRAY);
}
