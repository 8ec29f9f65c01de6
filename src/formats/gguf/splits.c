/* A model in files called NAME-00001-of-00003.gguf and so on. Each is a whole GGUF file, with three
 * keys that number it. Those describe the files and not the model, so they are not metadata. */
#include "base/path.h"
#include "base/text.h"
#include "file/collection/collection.h"
#include "file/collection/names.h"
#include "file/extras.h"
#include "file/metadata.h"
#include "file/replace.h"
#include "formats/gguf/gguf.h"

#define NUMBER TSLT_LITERAL("split.no")   /* from 0 */
#define COUNT TSLT_LITERAL("split.count") /* 0 in a file that llama.cpp has merged */
#define TOTAL TSLT_LITERAL("split.tensors.count")

bool tslt_gguf_is_split_key(tslt_string key) {
    return tslt_string_equal(key, NUMBER) || tslt_string_equal(key, COUNT) ||
           tslt_string_equal(key, TOTAL);
}

static uint64_t split_key(const tslt_file *file, tslt_string key) {
    return tslt_gguf_integer(&((const tslt_gguf_file *)file->state)->split_keys, key, 0);
}

static tslt_model_name model_name(const char *path) {
    tslt_shard_number shard;
    return tslt_shard_number_of(path, &shard)
               ? (tslt_model_name){.stem = shard.stem, .extension = shard.extension}
               : tslt_model_name_of(path);
}

/* ---- Reading ---- */

/* Only a split knows its tensors. So one broken tensor stands for those of a split that cannot be
 * read, and stops any job that would have needed them. */
static tslt_status add_stand_in(tslt_file *file, tslt_string name, const char *code,
                                const char *cause, tslt_error *error) {
    tslt_tensor *tensor;
    tslt_error caught;
    TSLT_TRY(tslt_file_add_tensor(file, name, name, &tensor, error));
    return tslt_tensor_catch(tensor, tslt_fail_invalid(&caught, code, "%s", cause), &caught, error);
}

static tslt_status check_split(const tslt_file *first, const tslt_file *part, size_t number,
                               tslt_error *error) {
    if (split_key(part, NUMBER) != number || split_key(part, COUNT) != split_key(first, COUNT) ||
        split_key(part, TOTAL) != split_key(first, TOTAL))
        return tslt_fail_invalid(error, "split_mismatch",
                                 "its keys do not make it split %zu of this model", number + 1);
    for (size_t i = 0; i < part->tensors.count; i++)
        if (tslt_map_get(&first->tensor_names, part->tensors.items[i]->name) != TSLT_ABSENT)
            return tslt_fail_invalid(error, "duplicate_name", "an earlier split has %s too",
                                     tslt_quote(part->tensors.items[i]->name).text);
    return TSLT_OK;
}

static bool has_keys_of_its_own(const tslt_file *first, const tslt_file *part) {
    for (size_t i = 0; i < part->metadata.count; i++)
        if (!tslt_file_metadata_text(first, part->metadata.items[i].key).data)
            return true;
    return false;
}

static tslt_status add_split(tslt_file *file, tslt_companion *split, size_t number,
                             tslt_error *error) {
    tslt_error caught;
    if (split->part && check_split(file, split->part, number, &caught) != TSLT_OK)
        TSLT_TRY(tslt_file_reject_part(file, split, &caught, error));
    if (!split->part) {
        bool is_missing = strcmp(split->fault.code, "external_missing") == 0;
        return add_stand_in(file, split->about.location,
                            is_missing ? "split_missing" : split->fault.code, split->fault.cause,
                            error);
    }
    for (size_t i = 0; i < split->part->tensors.count; i++)
        TSLT_TRY(tslt_file_add_named(file, split->part->tensors.items[i], error));
    if (has_keys_of_its_own(file, split->part))
        TSLT_TRY(tslt_file_add_extra(file, error, "the keys of a later split"));
    return TSLT_OK;
}

static tslt_status add_splits(tslt_file *file, size_t count, tslt_error *error) {
    tslt_string *locations = TSLT_NEW_ARRAY(file->arena, tslt_string, count);
    tslt_companion **splits = TSLT_NEW_ARRAY(file->arena, tslt_companion *, count);
    TSLT_NEED(locations && splits, error);
    for (size_t i = 1; i < count; i++) {
        locations[i] =
            tslt_string_of(tslt_shard_name(file->arena, model_name(file->path), i + 1, count));
        TSLT_NEED(locations[i].data, error);
    }
    TSLT_TRY(tslt_file_add_parts(file, file->format, locations + 1, count - 1, splits + 1, error));
    for (size_t i = 1; i < count; i++)
        TSLT_TRY(add_split(file, splits[i], i, error));
    return TSLT_OK;
}

tslt_status tslt_gguf_open_splits(tslt_file *file, tslt_error *error) {
    uint64_t number = split_key(file, NUMBER), count = split_key(file, COUNT);
    const tslt_file *keys = &((const tslt_gguf_file *)file->state)->split_keys;
    /* To take such a key for absent would pass one split off as the whole model. */
    for (size_t i = 0; i < keys->metadata.count; i++)
        if (tslt_gguf_integer(keys, keys->metadata.items[i].key, UINT64_MAX) == UINT64_MAX)
            return add_stand_in(file, TSLT_LITERAL("the other splits"), "split_mismatch",
                                "a key that numbers the splits is not a whole number", error);
    if (count < 2)
        return TSLT_OK;
    tslt_string place =
        tslt_arena_printf(file->arena, "%" PRIu64 " of %" PRIu64, number + 1, count);
    TSLT_NEED(place.data, error);
    TSLT_TRY(tslt_file_add_pair(file, &file->properties, (tslt_pair){TSLT_LITERAL("split"), place},
                                error));
    if (number) {
        TSLT_TRY(tslt_file_add_extra(file, error, "the other splits (the first opens them all)"));
        return TSLT_OK;
    }
    tslt_shard_number named;
    if (file->path && tslt_shard_number_of(file->path, &named) && named.number == 1 &&
        named.count == count && count <= UINT16_MAX)
        return add_splits(file, count, error);
    return add_stand_in(file, TSLT_LITERAL("the other splits"), "split_missing",
                        "this is the first of several splits, and only a file name such as "
                        "model-00001-of-00003.gguf leads to the others",
                        error);
}

void tslt_gguf_verify_splits(const tslt_file *file, tslt_findings *findings) {
    bool is_whole = file->companions.count;
    for (size_t i = 0; i < file->companions.count; i++)
        is_whole &= file->companions.items[i]->part != NULL;
    if (is_whole && split_key(file, TOTAL) != file->tensors.count)
        tslt_findings_add(findings, TSLT_SEVERITY_ERROR, "split_mismatch", TOTAL, TSLT_NO_OFFSET,
                          "it is %" PRIu64 ", and the splits have %zu tensors",
                          split_key(file, TOTAL), file->tensors.count);
}

/* ---- Writing ---- */

typedef struct splitter {
    tslt_gguf_image whole;
    const tslt_contents *contents;
    tslt_output *output;
    TSLT_LIST(size_t) ends; /* of each split's tensors */
    bool is_as_before;      /* the splits are those of the input */
} splitter;

static tslt_status split_image(const splitter *self, size_t number, size_t first, size_t end,
                               tslt_gguf_image *out, tslt_error *error) {
    tslt_file *keys = TSLT_NEW(self->output->arena, tslt_file);
    TSLT_NEED(keys, error);
    keys->arena = self->output->arena;
    *out = self->whole;
    out->tensors += first;
    out->tensor_count = end - first;
    out->keys[0] = number ? NULL : self->whole.keys[0];
    out->alignment = number ? TSLT_GGUF_DEFAULT_ALIGNMENT : self->whole.alignment;
    out->keys[1] = keys;
    uint16_t own = (uint16_t)number, count = (uint16_t)self->ends.count;
    int32_t total = (int32_t)self->whole.tensor_count;
    TSLT_TRY(tslt_file_set_metadata_scalar(keys, NUMBER, TSLT_UINT16, &own, error));
    TSLT_TRY(tslt_file_set_metadata_scalar(keys, COUNT, TSLT_UINT16, &count, error));
    return tslt_file_set_metadata_scalar(keys, TOTAL, TSLT_INT32, &total, error);
}

/* No file is over the limit, unless the metadata or a single tensor is. */
static tslt_status cut_by_size(splitter *self, uint64_t limit, tslt_error *error) {
    tslt_arena *arena = self->output->arena;
    uint64_t overheads[2];
    for (size_t number = 0; number < 2; number++) {
        tslt_gguf_image bare;
        TSLT_TRY(split_image(self, number, 0, 0, &bare, error));
        TSLT_TRY(tslt_gguf_measure_keys(&bare, arena, &overheads[number], error));
    }
    uint64_t size = overheads[0];
    for (size_t i = 0; i < self->whole.tensor_count; i++) {
        uint64_t own = tslt_gguf_measure_tensor(
            self->whole.tensors[i], tslt_max(self->whole.alignment, TSLT_GGUF_DEFAULT_ALIGNMENT));
        if (size + own > limit && (i || overheads[1] + own <= limit)) {
            TSLT_NEED(TSLT_PUSH(arena, self->ends, i), error);
            size = overheads[1];
        }
        size += own;
    }
    TSLT_NEED(TSLT_PUSH(arena, self->ends, self->whole.tensor_count), error);
    return self->ends.count <= UINT16_MAX
               ? TSLT_OK
               : tslt_fail_refused(error, "gguf has at most 65535 splits; raise --shard-size");
}

/* An output that is named as the first of as many splits as the input has gets the same splits. */
static tslt_status cut_as_before(splitter *self, tslt_error *error) {
    const tslt_file *input = self->contents->origin;
    tslt_shard_number named;
    self->is_as_before = input && input->companions.count &&
                         tslt_shard_number_of(self->output->path, &named) && named.number == 1 &&
                         named.count == input->companions.count + 1;
    for (size_t i = 0, end = 0; self->is_as_before && i <= input->companions.count; i++) {
        const tslt_file *split = i ? input->companions.items[i - 1]->part : input;
        end += ((const tslt_gguf_file *)split->state)->header.records.count;
        TSLT_NEED(TSLT_PUSH(self->output->arena, self->ends, end), error);
    }
    return TSLT_OK;
}

static bool stays_put(const splitter *self, size_t number) {
    const tslt_contents *contents = self->contents;
    if (!self->is_as_before || !contents->in_place ||
        self->whole.is_big_endian !=
            ((const tslt_gguf_file *)contents->origin->state)->header.is_big_endian)
        return false;
    for (size_t i = self->ends.items[number - 1]; i < self->ends.items[number]; i++)
        if (self->whole.tensors[i] != contents->origin->tensors.items[i])
            return false;
    return true;
}

/* The model that the user named goes, be it one file or another number of splits. */
static tslt_status name_output(tslt_output *output, tslt_model_name name, size_t count,
                               tslt_error *error) {
    const char *given = tslt_path_base(output->path);
    const char *first = tslt_shard_name(output->arena, name, 1, count);
    TSLT_NEED(first, error);
    if (strcmp(given, first) != 0) {
        TSLT_TRY(tslt_output_rename(output, first, error));
        TSLT_TRY(tslt_replace_twin(output, given, true, error));
    }
    tslt_names others = {0};
    tslt_error caught;
    tslt_status status = tslt_path_list(output->arena, output->folder, &others, &caught);
    if (status != TSLT_ERROR_SYSTEM)
        TSLT_TRY(tslt_pass(status, &caught, error));
    for (size_t i = 0; i < others.count; i++) {
        tslt_shard_number other;
        if (tslt_shard_number_of(others.items[i], &other) && other.number == 1 &&
            other.count != count && strcmp(others.items[i], given) != 0 &&
            tslt_string_equal(other.stem, name.stem) &&
            tslt_string_equal(other.extension, name.extension))
            TSLT_TRY(tslt_replace_twin(output, others.items[i], true, error));
    }
    return TSLT_OK;
}

/* Splits are found by their names alone. So while a commit swaps them, the first holds it all. */
static tslt_status write_merged(void *whole, const char *const *names, tslt_sink *sink,
                                tslt_error *error) {
    (void)names;
    const tslt_gguf_image *image = whole;
    return tslt_gguf_write_image(image, image->keys[0]->arena, sink, error);
}

static tslt_status write_split(const splitter *self, tslt_model_name model, size_t number,
                               tslt_error *error) {
    tslt_output *output = self->output;
    tslt_sink *sink = output->sink;
    const char *name = tslt_shard_name(output->arena, model, number + 1, self->ends.count);
    TSLT_NEED(name, error);
    if (number && stays_put(self, number))
        return tslt_output_keep(output, tslt_string_of(name), error);
    if (number)
        TSLT_TRY(tslt_output_add(output, name, &sink, error));
    tslt_gguf_image image;
    TSLT_TRY(split_image(self, number, number ? self->ends.items[number - 1] : 0,
                         self->ends.items[number], &image, error));
    TSLT_TRY(tslt_gguf_write_image(&image, output->arena, sink, error));
    TSLT_TRY(tslt_sink_flush(sink, error));
    tslt_sink_free(sink);
    return TSLT_OK;
}

tslt_status tslt_gguf_write_splits(const tslt_gguf_image *whole, const tslt_contents *contents,
                                   const tslt_options *options, tslt_output *output,
                                   tslt_error *error) {
    splitter self = {.whole = *whole, .contents = contents, .output = output};
    if (options->shard_size && output->is_stream)
        return tslt_fail_argument(error, "--shard-size needs an output that is a file");
    TSLT_TRY(options->shard_size ? cut_by_size(&self, options->shard_size, error)
                                 : cut_as_before(&self, error));
    if (!self.ends.count) {
        if (contents->keeps_form && split_key(contents->input, COUNT) < 2)
            self.whole.keys[1] = &((const tslt_gguf_file *)contents->input->state)->split_keys;
        return tslt_gguf_write_image(&self.whole, output->arena, output->sink, error);
    }
    tslt_model_name model = model_name(output->path);
    TSLT_TRY(name_output(output, model, self.ends.count, error));
    output->needs_usual_names = true;
    output->write_main = write_merged;
    TSLT_NEED(output->write_main_user = tslt_arena_copy(output->arena, whole, sizeof *whole),
              error);
    for (size_t number = 0; number < self.ends.count; number++)
        TSLT_TRY(write_split(&self, model, number, error));
    return TSLT_OK;
}
