/* The streaming writer. Where a format stores canonical bytes as they are, the file is written
 * first, with gaps, and chunks go straight into those. Otherwise they go to a temporary file, which
 * is converted at the end. */
#include "tenslate/core/writer.h"
#include "base/float_mode.h"
#include "base/io.h"
#include "base/path.h"
#include "base/text.h"
#include "jobs/convert.h"
#include "jobs/folder_output.h"
#include "tensor/string_values.h"

typedef struct slot {
    tslt_tensor *tensor;
    tslt_gap gap;
    int fd;
    uint64_t start, filled;
    tslt_buffer strings; /* whose size is not known in advance */
} slot;

struct tslt_writer {
    tslt_file *file;
    const char *path;
    tslt_options options;
    TSLT_LIST(slot *) slots;
    enum {
        DECLARING,
        FILLING,
        ENDED
    } stage;
    tslt_conversion direct; /* its output is NULL if chunks are spooled */
    int spool;
};

static const char *fix_path(tslt_arena *arena, const char *path) {
    return strcmp(path, "-") == 0 ? "-" : tslt_path_absolute(arena, path);
}

tslt_status tslt_writer_open(const char *path, const tslt_options *options, tslt_writer **out,
                             tslt_error *error) {
    TSLT_DEFAULT_FLOAT_MODE;
    tslt_file *file;
    TSLT_TRY(tslt_file_compose(NULL, 0, NULL, 0, &file, error));
    tslt_writer *writer = TSLT_NEW(file->arena, tslt_writer);
    tslt_options own = *tslt_options_or_defaults(options);
    /* The working directory may change before these are used. */
    if (!(path = fix_path(file->arena, path)) ||
        (own.map && !(own.map = fix_path(file->arena, own.map))) || !writer) {
        tslt_file_close(file);
        return tslt_fail_memory(error);
    }
    *writer = (tslt_writer){.file = file, .path = path, .options = own, .spool = -1};
    *out = writer;
    return TSLT_OK;
}

void tslt_writer_close(tslt_writer *writer) {
    if (!writer)
        return;
    tslt_output_close(writer->direct.to.output);
    if (writer->spool >= 0)
        tslt_os_close(writer->spool);
    for (size_t i = 0; i < writer->slots.count; i++)
        tslt_buffer_free(&writer->slots.items[i]->strings);
    tslt_file_close(writer->file);
}

static tslt_status check_declaring(const tslt_writer *writer, tslt_error *error) {
    return writer->stage == DECLARING
               ? TSLT_OK
               : tslt_fail_argument(error, "tensors and metadata come before the first chunk");
}

tslt_status tslt_writer_declare(tslt_writer *writer, tslt_string name, tslt_dtype dtype,
                                size_t rank, const int64_t *shape, const tslt_string *dim_names,
                                tslt_error *error) {
    TSLT_DEFAULT_FLOAT_MODE;
    TSLT_TRY(check_declaring(writer, error));
    tslt_arena *arena = writer->file->arena;
    slot *added = TSLT_NEW(arena, slot);
    tslt_tensor *tensor = tslt_tensor_new(arena, NULL);
    TSLT_NEED(added && tensor, error);
    added->tensor = tensor;
    TSLT_TRY(tslt_tensor_set_shape(tensor, dtype, rank, shape, error));
    TSLT_TRY(tslt_tensor_set_names(tensor, name, dim_names, error));
    TSLT_TRY(tslt_tensor_set_bytes(
        tensor, tslt_gap_init(&added->gap, tslt_dtype_size(dtype, tensor->count)), error));
    TSLT_NEED(TSLT_PUSH(arena, writer->slots, added), error);
    tslt_status status = tslt_file_add_named(writer->file, tensor, error);
    writer->slots.count -= status != TSLT_OK;
    return status;
}

tslt_status tslt_writer_set_metadata(tslt_writer *writer, tslt_pair entry, tslt_error *error) {
    TSLT_DEFAULT_FLOAT_MODE;
    TSLT_TRY(check_declaring(writer, error));
    return tslt_file_set_metadata(writer->file, entry, error);
}

/* Leaves `writer->direct` without an output if the format needs the bytes first. */
static tslt_status try_gaps(tslt_writer *writer, tslt_error *error) {
    for (size_t i = 0; i < writer->slots.count; i++)
        if (writer->slots.items[i]->tensor->dtype == TSLT_STRING)
            return TSLT_OK;
    if (tslt_output_is_stream(writer->path) ||
        tslt_is_folder_output(writer->file, writer->path, &writer->options))
        return TSLT_OK;
    tslt_error caught;
    tslt_status status = tslt_conversion_begin(writer->file, writer->path, &writer->options,
                                               &writer->direct, &caught);
    if (status != TSLT_OK)
        return strcmp(caught.code, "gap") == 0 ? TSLT_OK : tslt_pass(status, &caught, error);
    for (size_t i = 0; i < writer->slots.count; i++) {
        slot *place = writer->slots.items[i];
        place->fd = place->gap.sink ? place->gap.sink->fd : -1;
        place->start = place->gap.position;
        if (place->fd < 0 && place->gap.producer.size) {
            tslt_output_close(writer->direct.to.output);
            writer->direct.to.output = NULL;
            break;
        }
    }
    return TSLT_OK;
}

static tslt_status start_filling(tslt_writer *writer, tslt_error *error) {
    TSLT_TRY(try_gaps(writer, error));
    if (writer->direct.to.output)
        return TSLT_OK;
    /* Beside the output, since TMPDIR may be small or in memory. */
    const char *folder = tslt_path_folder(writer->file->arena, writer->path);
    if (folder && !*tslt_path_base(writer->path) && !tslt_os_kind_at(folder))
        folder = tslt_path_folder(writer->file->arena, folder);
    TSLT_NEED(folder, error);
    TSLT_TRY(tslt_io_temporary(tslt_output_is_stream(writer->path) ? NULL : folder, &writer->spool,
                               error));
    int64_t start = 0;
    for (size_t i = 0; i < writer->slots.count; i++) {
        slot *place = writer->slots.items[i];
        place->fd = writer->spool;
        place->start = (uint64_t)start;
        if (!tslt_add(start, place->gap.producer.size, &start))
            return tslt_fail_limit(error, "the tensors add up to more than 8 EiB");
    }
    return TSLT_OK;
}

static tslt_status be_filling(tslt_writer *writer, tslt_error *error) {
    if (writer->stage == ENDED)
        return tslt_fail_argument(error, "the writer has finished or failed");
    if (writer->stage == DECLARING) {
        writer->stage = ENDED;
        TSLT_TRY(start_filling(writer, error));
        writer->stage = FILLING;
    }
    return TSLT_OK;
}

tslt_status tslt_writer_write(tslt_writer *writer, tslt_string name, const void *data, size_t size,
                              tslt_error *error) {
    TSLT_DEFAULT_FLOAT_MODE;
    size_t index = tslt_map_get(&writer->file->tensor_names, name);
    if (index == TSLT_ABSENT)
        return tslt_fail(error, TSLT_ERROR_NOT_FOUND, "not_found", "%s was not declared",
                         tslt_quote(name).text);
    TSLT_TRY(be_filling(writer, error));
    slot *place = writer->slots.items[index];
    if (place->tensor->dtype == TSLT_STRING) {
        tslt_buffer_append(&place->strings, data, size);
        TSLT_NEED(!place->strings.failed, error);
        return TSLT_OK;
    }
    if (!tslt_range_fits(place->filled, size, place->gap.producer.size))
        return tslt_fail_argument(error, "%s has room for %" PRIu64 " more bytes, not %zu",
                                  tslt_quote(name).text, place->gap.producer.size - place->filled,
                                  size);
    TSLT_TRY(tslt_io_write(place->fd, data, size, (int64_t)(place->start + place->filled),
                           writer->path, error));
    place->filled += size;
    return TSLT_OK;
}

static tslt_status take_from_spool(slot *place, const tslt_source *spool, tslt_error *error) {
    tslt_tensor *tensor = place->tensor;
    if (tensor->dtype != TSLT_STRING)
        return tslt_tensor_set_bytes(
            tensor, tslt_blob_of_source(spool, place->start, place->filled), error);
    TSLT_TRY(tslt_strings_check((const uint8_t *)place->strings.data, place->strings.size,
                                tensor->count, error));
    return tslt_tensor_set_strings(tensor, &place->strings, error);
}

tslt_status tslt_writer_finish(tslt_writer *writer, tslt_error *error) {
    TSLT_DEFAULT_FLOAT_MODE;
    TSLT_TRY(be_filling(writer, error));
    slot *const *slots = writer->slots.items;
    for (size_t i = 0; i < writer->slots.count; i++)
        if (slots[i]->filled < slots[i]->gap.producer.size)
            return tslt_fail_argument(error, "%s was given %" PRIu64 " of its %" PRIu64 " bytes",
                                      tslt_quote(slots[i]->tensor->name).text, slots[i]->filled,
                                      slots[i]->gap.producer.size);
    writer->stage = ENDED;
    if (writer->direct.to.output) {
        for (size_t i = 0; i < writer->slots.count; i++)
            slots[i]->gap.is_filled = slots[i]->gap.sink != NULL;
        return tslt_conversion_finish(&writer->direct, error);
    }
    const tslt_source *spool;
    int fd = writer->spool;
    writer->spool = -1;
    TSLT_TRY(tslt_source_of_fd(writer->file->arena, fd, "a temporary file", 0, &spool, error));
    for (size_t i = 0; i < writer->slots.count; i++)
        TSLT_TRY(tslt_in_tensor(take_from_spool(slots[i], spool, error), slots[i]->tensor, error));
    return tslt_file_save(writer->file, writer->path, &writer->options, error);
}
