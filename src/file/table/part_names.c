/* The names that parts go by: data-00000-of-00002.arrow, train-00000-of-00002-HASH.parquet,
 * part-00000-UUID.snappy.parquet, part.0.parquet and 0000.parquet. */
#include "base/path.h"
#include "base/text.h"
#include "file/folder/folder.h"
#include "file/table/parts.h"

#include <stdlib.h>

#define DIGITS "0123456789"
#define MOST_DIGITS 9

typedef struct part_name {
    tslt_string name;
    tslt_string set; /* what comes before the number */
    uint64_t number;
    uint64_t total; /* 0 unless the name gives it */
} part_name;

typedef TSLT_LIST(part_name) part_names;

static bool has_extension(const tslt_format *format, const char *name) {
    const char *const *extension = format->extensions;
    while (*extension && !tslt_path_has_extension(name, *extension))
        extension++;
    return *extension;
}

/* The number is the one before "-of-", or else the first that stands by itself. */
static bool parse_name(const tslt_format *format, const tslt_store_entry *entry, part_name *out) {
    const char *name = entry->name.data;
    if (entry->is_folder || *name == '.' || *name == '_' || !has_extension(format, name))
        return false;
    *out = (part_name){0};
    for (const char *at = name + strcspn(name, DIGITS), *end; *at && !out->total;
         at = end + strcspn(end, DIGITS)) {
        end = at + strspn(at, DIGITS);
        bool has_total = strncmp(end, "-of-", 4) == 0 && strspn(end + 4, DIGITS) - 1 < MOST_DIGITS;
        bool stands_alone = (at == name || strchr("-_.", at[-1])) && strchr("-_.", *end);
        if (end - at <= MOST_DIGITS && (has_total || (stands_alone && !out->name.data)))
            *out = (part_name){.name = entry->name,
                               .set = {name, (size_t)(at - name)},
                               .number = strtoull(at, NULL, 10),
                               .total = has_total ? strtoull(end + 4, NULL, 10) : 0};
    }
    return out->name.data;
}

tslt_match tslt_table_probe_folder(const tslt_format *format, const tslt_store_entries *entries) {
    for (size_t i = 0; i < entries->count; i++)
        if (parse_name(format, &entries->items[i], &(part_name){0}))
            return TSLT_MATCH_LIKELY;
    return TSLT_MATCH_NONE;
}

static int by_set_and_number(const void *first, const void *second) {
    const part_name *a = first, *b = second;
    int order = tslt_string_compare(a->set, b->set);
    return order ? order : (a->number > b->number) - (a->number < b->number);
}

/* "train" for "train-". */
static tslt_string label_of(tslt_string set) {
    return (tslt_string){set.data, set.size - (set.size && strchr("-_.", set.data[set.size - 1]))};
}

/* Beside names that give a total, the others are caches or the like. */
static tslt_status gather(const tslt_file *file, const tslt_store_entries *entries, part_names *out,
                          tslt_error *error) {
    for (size_t i = 0; i < entries->count; i++) {
        part_name part;
        if (!parse_name(file->format, &entries->items[i], &part) ||
            (file->folder->variant && !tslt_string_is(label_of(part.set), file->folder->variant)) ||
            (out->count && out->items->total && !part.total))
            continue;
        if (out->count && !out->items->total && part.total)
            out->count = 0;
        TSLT_NEED(TSLT_PUSH(file->arena, *out, part), error);
    }
    if (!out->count)
        return tslt_fail_argument(error, "--variant %s matches no part",
                                  tslt_quote(tslt_string_of(file->folder->variant)).text);
    qsort(out->items, out->count, sizeof *out->items, by_set_and_number);
    return TSLT_OK;
}

static tslt_status check_whole(const part_name *parts, size_t count, tslt_error *error) {
    const part_name *last = &parts[count - 1];
    /* Most writers count from 0. Without a total, a first part of 1 cannot be told from that. */
    uint64_t first = parts->number && (!parts->total || last->number == parts->total);
    for (size_t i = 0; i < tslt_max(count, parts->total); i++) {
        if (i && i < count &&
            (parts[i].number == parts[i - 1].number || parts[i].total != parts->total))
            return tslt_fail_invalid(error, "stray_part", "%s and %s cannot be parts of one table",
                                     tslt_quote(parts[i - 1].name).text,
                                     tslt_quote(parts[i].name).text);
        if (i == count || parts[i].number != first + i)
            return tslt_fail_invalid(error, "external_missing",
                                     "part %" PRIu64 " of the table is missing, beside %s",
                                     first + i, tslt_quote(parts->name).text);
    }
    if (parts->total && count > parts->total)
        return tslt_fail_invalid(error, "stray_part", "%s is one part too many",
                                 tslt_quote(last->name).text);
    return TSLT_OK;
}

tslt_status tslt_table_find_parts(const tslt_file *file, const tslt_store_entries *entries,
                                  tslt_string **out, size_t *count, tslt_error *error) {
    part_names parts = {0};
    TSLT_TRY(gather(file, entries, &parts, error));
    const part_name *first = parts.items, *end = first + parts.count;
    for (const part_name *set = first, *next = set; set < end; set = next) {
        while (next < end && tslt_string_equal(next->set, set->set))
            next++;
        TSLT_TRY(check_whole(set, (size_t)(next - set), error));
    }
    if (!tslt_string_equal(first->set, end[-1].set))
        return tslt_fail_argument(error,
                                  "the folder holds more than one table, such as %s and %s; "
                                  "--variant would pick one",
                                  tslt_quote(label_of(first->set)).text,
                                  tslt_quote(label_of(end[-1].set)).text);
    *count = parts.count;
    *out = TSLT_NEW_ARRAY(file->arena, tslt_string, parts.count);
    TSLT_NEED(*out, error);
    for (size_t i = 0; i < parts.count; i++)
        (*out)[i] = parts.items[i].name;
    return TSLT_OK;
}
