/* The streaming writer. Where a format stores canonical bytes as they are, the file is written
 * first, with gaps, and chunks go straight into those. Otherwise they go to a temporary file, which
 * is converted at the end. */
#include "tenslate/core/writer.h"
#include "base/chunks.h"
#include "base/float_mode.h"
#include "base/io.h"
#include "base/path.h"
#include "base/text.h"
#include "jobs/convert.h"
#include "jobs/folder_output.h"
#include "tensor/string_values.h"

#include <stdlib.h>

typedef struct slot {
    tslt_tensor *tensor;
    tslt_gap gap;
    int fd;
    uint64_t start, filled;
    tslt_buffer strings;   /* whose size is not known in advance */
    uint64_t string_count; /* of those that came as tensors */
    /* Elements under 8 bits that share a byte with the next chunk. */
    uint8_t spare, spare_bits;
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

static tslt_status find_slot(const tslt_writer *writer, tslt_string name, slot **out,
                             tslt_error *error) {
    size_t index = tslt_map_get(&writer->file->tensor_names, name);
    if (index == TSLT_ABSENT)
        return tslt_fail(error, TSLT_ERROR_NOT_FOUND, "not_found", "%s was not declared",
                         tslt_quote(name).text);
    *out = writer->slots.items[index];
    return TSLT_OK;
}

/* `skipped` bytes past what is filled. */
static tslt_status put(const tslt_writer *writer, const slot *place, uint64_t skipped,
                       const void *data, size_t size, tslt_error *error) {
    return tslt_io_write(place->fd, data, size, (int64_t)(place->start + place->filled + skipped),
                         writer->path, error);
}

tslt_status tslt_writer_write(tslt_writer *writer, tslt_string name, const void *data, size_t size,
                              tslt_error *error) {
    TSLT_DEFAULT_FLOAT_MODE;
    slot *place;
    TSLT_TRY(find_slot(writer, name, &place, error));
    TSLT_TRY(be_filling(writer, error));
    if (place->tensor->dtype == TSLT_STRING) {
        tslt_buffer_append(&place->strings, data, size);
        TSLT_NEED(!place->strings.failed, error);
        return TSLT_OK;
    }
    if (place->spare_bits)
        return tslt_fail_argument(error, "the last chunk of %s ended inside a byte",
                                  tslt_quote(name).text);
    if (!tslt_range_fits(place->filled, size, place->gap.producer.size))
        return tslt_fail_argument(error, "%s has room for %" PRIu64 " more bytes, not %zu",
                                  tslt_quote(name).text, place->gap.producer.size - place->filled,
                                  size);
    TSLT_TRY(put(writer, place, 0, data, size, error));
    place->filled += size;
    return TSLT_OK;
}

/* ---- Chunks that are tensors ---- */

static uint64_t elements_left(const slot *place) {
    const tslt_tensor *tensor = place->tensor;
    uint64_t taken =
        tensor->dtype == TSLT_STRING
            ? place->string_count
            : tslt_divide_up(place->filled * 8 + place->spare_bits, tslt_dtype_bits(tensor->dtype));
    return tensor->count - tslt_min(taken, tensor->count);
}

static bool is_whole_rows(const tslt_tensor *chunk, const tslt_tensor *whole) {
    for (size_t back = 1; back < chunk->rank; back++)
        if (back > whole->rank ||
            chunk->shape[chunk->rank - back] != whole->shape[whole->rank - back])
            return false;
    return true;
}

#define fail_chunk(error, whole, format, ...)                                                      \
    tslt_fail_argument(error, "%s is %s%s, " format, tslt_quote((whole)->name).text,               \
                       tslt_dtype_name((whole)->dtype),                                            \
                       tslt_shape_text((whole)->shape, (whole)->rank).text, __VA_ARGS__)

static tslt_status check_chunk(const slot *place, const tslt_tensor *chunk, tslt_error *error) {
    const tslt_tensor *whole = place->tensor;
    if (chunk->dtype != whole->dtype)
        return fail_chunk(error, whole, "but the chunk is %s", tslt_dtype_name(chunk->dtype));
    if (!is_whole_rows(chunk, whole))
        return fail_chunk(error, whole, "and a chunk of %s is not whole rows",
                          tslt_shape_text(chunk->shape, chunk->rank).text);
    if (chunk->count > elements_left(place))
        return fail_chunk(error, whole, "with room for %" PRIu64 " more elements, not %" PRIu64,
                          elements_left(place), chunk->count);
    return TSLT_OK;
}

typedef struct appending {
    const tslt_writer *writer;
    slot *place;
    uint64_t bits_left; /* of packed elements */
} appending;

static tslt_status put_plain(void *user, const tslt_chunk *part, tslt_error *error) {
    const appending *work = user;
    TSLT_TRY(tslt_chunk_load(part, error));
    return put(work->writer, work->place, part->offset, part->window->data, part->size, error);
}

static tslt_status put_packed(void *user, const tslt_chunk *part, tslt_error *error) {
    appending *work = user;
    slot *place = work->place;
    TSLT_TRY(tslt_chunk_load(part, error));
    uint8_t *shifted = malloc(part->size + 1);
    TSLT_NEED(shifted, error);
    unsigned carry = place->spare, shift = place->spare_bits;
    for (size_t i = 0; i < part->size; i++, carry >>= 8)
        shifted[i] = (uint8_t)(carry |= (unsigned)part->window->data[i] << shift);
    shifted[part->size] = (uint8_t)carry;
    uint64_t taken = tslt_min(8 * part->size, work->bits_left), bits = shift + taken;
    tslt_status status = put(work->writer, place, 0, shifted, tslt_divide_up(bits, 8), error);
    work->bits_left -= taken;
    place->filled += bits / 8;
    place->spare = shifted[bits / 8];
    place->spare_bits = bits % 8;
    free(shifted);
    return status;
}

static tslt_status append(const tslt_writer *writer, slot *place, const tslt_tensor *chunk,
                          tslt_error *error) {
    tslt_blob bytes;
    TSLT_TRY(tslt_tensor_bytes(chunk, &bytes, error));
    unsigned bits = tslt_dtype_bits(chunk->dtype);
    appending work = {.writer = writer, .place = place, .bits_left = chunk->count * bits};
    if (chunk->dtype == TSLT_STRING && bytes.size) {
        void *room = tslt_buffer_reserve(&place->strings, bytes.size);
        TSLT_NEED(room, error);
        TSLT_TRY(tslt_blobs_copy(&bytes, &room, 1, error));
        place->strings.size += bytes.size;
        place->string_count += chunk->count;
    } else if (bits % 8) {
        TSLT_TRY(tslt_chunks_in_order(&bytes, put_packed, &work, error));
    } else {
        TSLT_TRY(tslt_chunks_for_each(&bytes, 1, put_plain, &work, error));
        place->filled += bytes.size;
    }
    /* The last byte is in place already. */
    if (place->spare_bits && !elements_left(place)) {
        place->filled++;
        place->spare_bits = 0;
    }
    return tslt_tensor_check(chunk, error);
}

tslt_status tslt_writer_append(tslt_writer *writer, tslt_string name, const tslt_tensor *chunk,
                               tslt_error *error) {
    TSLT_DEFAULT_FLOAT_MODE;
    slot *place;
    TSLT_TRY(find_slot(writer, name, &place, error));
    TSLT_TRY(check_chunk(place, chunk, error));
    TSLT_TRY(be_filling(writer, error));
    tslt_status status = append(writer, place, chunk, error);
    if (status != TSLT_OK)
        writer->stage = ENDED;
    return status;
}

/* ---- Finishing ---- */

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
