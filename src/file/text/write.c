/* Writing a table: threads format and compress parts of it, and write them in turn. */
#include "base/chunks.h"
#include "base/number.h"
#include "base/path.h"
#include "file/text/table.h"
#include "tensor/element.h"
#include "tensor/sparse/entries.h"

#include <stdlib.h>

#define PART_ENTRIES (16 * TSLT_BLOCK)
#define MAX_THREADS 16

typedef struct workspace {
    tslt_buffer text, packed;
    tslt_window window;
    tslt_scratch coordinates;
} workspace;

typedef struct writing {
    tslt_sink *sink;
    bool gzipped;
    tslt_gzip_sum sum;
    tslt_dtype stored, written; /* the types of the values */
    tslt_blob values;
    uint64_t count;
    size_t part_entries;
    tslt_entries entries;  /* of rank 0 for a dense tensor */
    workspace *workspaces; /* for each worker */
} writing;

/* Writes up to 8 bytes too many. */
TSLT_INLINE char *put_unsigned(char *out, uint64_t value) {
    if (value >= 100000000)
        return tslt_format_u64(out, value);
    /* Halves, quarters and then digits, each in a lane of its own. */
    uint64_t lanes = value / 10000 | value % 10000 << 32;
    uint64_t high = lanes * 10486 >> 20 & 0x0000007f0000007f;
    lanes = high | (lanes - high * 100) << 16;
    high = lanes * 103 >> 10 & 0x000f000f000f000f;
    lanes = high | (lanes - high * 10) << 8;
    unsigned zeros = (unsigned)__builtin_ctzll(lanes | (uint64_t)1 << 56) / 8;
    tslt_store_u64(out, (lanes | 0x3030303030303030) >> 8 * zeros);
    return out + 8 - zeros;
}

TSLT_INLINE char *put_value(char *out, tslt_dtype dtype, const uint64_t *word) {
    if (dtype == TSLT_FLOAT64)
        return tslt_format_f64(out, tslt_load_f64(word));
    bool negative = dtype == TSLT_INT64 && *word > INT64_MAX;
    *out = '-';
    return put_unsigned(out + negative, negative ? -*word : *word);
}

TSLT_INLINE char *put_lines_body(const writing *work, const uint64_t *coordinates,
                                 const uint64_t *words, size_t count, char *out) {
    size_t rank = work->entries.rank, parts = tslt_dtype_part_count(work->written);
    tslt_dtype dtype = tslt_dtype_part(work->written);
    for (size_t i = 0; i < count; i++) {
        for (size_t axis = 0; axis < rank; axis++) {
            out = put_unsigned(out, coordinates[axis * TSLT_BLOCK + i] + 1);
            *out++ = ' ';
        }
        for (size_t part = 0; part < parts; part++) {
            out = put_value(out, dtype, words++);
            *out++ = ' ';
        }
        out[-1] = '\n';
    }
    return out;
}

TSLT_KERNEL(char *, put_lines,
            (const writing *work, const uint64_t *coordinates, const uint64_t *words, size_t count,
             char *out),
            (work, coordinates, words, count, out))

static tslt_status format_block(const writing *work, workspace *own, const uint8_t *values,
                                uint64_t first, size_t count, tslt_error *error) {
    size_t rank = work->entries.rank;
    uint64_t words[2 * TSLT_BLOCK];
    uint64_t *coordinates = tslt_scratch_reserve(&own->coordinates, rank * TSLT_BLOCK * 8);
    char *out = tslt_buffer_reserve(&own->text, count * (rank + 2) * (TSLT_NUMBER_SIZE + 1));
    TSLT_NEED(coordinates && out, error);
    for (size_t axis = 0; axis < rank; axis++)
        tslt_entries_load(&work->entries, axis, first, count, coordinates + axis * TSLT_BLOCK);
    tslt_cast_elements(work->stored, values, work->written, words, count, false);
    own->text.size += (size_t)(put_lines(work, coordinates, words, count, out) - out);
    return TSLT_OK;
}

/* `turn` is NULL for the header. */
static tslt_status emit(writing *work, workspace *own, tslt_turn *turn, tslt_error *error) {
    const tslt_buffer *bytes = work->gzipped ? &own->packed : &own->text;
    tslt_gzip_sum sum;
    if (work->gzipped)
        TSLT_TRY(tslt_gzip_part((tslt_string){own->text.data, own->text.size}, &own->packed, &sum,
                                error));
    if (turn)
        TSLT_TRY(tslt_turn_begin(turn, error));
    if (work->gzipped)
        tslt_gzip_add(&work->sum, sum);
    return tslt_sink_write(work->sink, bytes->data, bytes->size, error);
}

static tslt_status write_part(void *user, tslt_turn *turn, tslt_error *error) {
    writing *work = user;
    workspace *own = &work->workspaces[turn->worker];
    uint64_t first = turn->index * work->part_entries;
    size_t count = tslt_min(work->part_entries, work->count - first);
    TSLT_TRY(tslt_window_move(&own->window, &work->values, tslt_dtype_size(work->stored, first),
                              tslt_dtype_size(work->stored, count), error));
    own->text.size = 0;
    for (size_t done = 0; done < count; done += TSLT_BLOCK)
        TSLT_TRY(format_block(work, own, own->window.data + tslt_dtype_size(work->stored, done),
                              first + done, tslt_min(TSLT_BLOCK, count - done), error));
    return emit(work, own, turn, error);
}

static tslt_status write_all(writing *work, size_t threads, tslt_error *error) {
    TSLT_NEED(!work->workspaces->text.failed, error);
    /* No line is shorter than "0\n". */
    TSLT_TRY(tslt_sink_admit(work->sink, 2 * tslt_min(work->count, INT64_MAX), error));
    if (work->gzipped)
        TSLT_TRY(tslt_gzip_begin(work->sink, error));
    TSLT_TRY(emit(work, work->workspaces, NULL, error));
    TSLT_TRY(tslt_parallel_in_turns(tslt_divide_up(work->count, work->part_entries), threads,
                                    write_part, work, error));
    return work->gzipped ? tslt_gzip_end(work->sink, work->sum, error) : TSLT_OK;
}

static bool is_gzipped(const tslt_contents *contents, const char *path) {
    if (contents->keeps_form && tslt_source_is_at(contents->input->source, path))
        return tslt_gzip_has_magic(contents->input->source);
    return tslt_path_has_extension(path, ".gz");
}

tslt_status tslt_text_write(const tslt_contents *contents, tslt_buffer *header,
                            const tslt_tensor *tensor, tslt_dtype dtype, tslt_output *output,
                            tslt_error *error) {
    const tslt_sparse *sparse = tensor->sparse;
    writing work = {output->sink, is_gzipped(contents, output->path), .stored = tensor->dtype,
                    .written = dtype, .values = tslt_stored_values(tensor),
                    .count = tslt_stored_count(tensor),
                    /* Longer parts let a dense tensor be transposed in wider strips. */
                    .part_entries = sparse ? PART_ENTRIES : 8 * PART_ENTRIES};
    size_t threads =
        tslt_blob_is_sequential(&work.values) ? 1 : tslt_min(tslt_thread_limit(), MAX_THREADS);
    work.workspaces = TSLT_NEW_ARRAY(output->arena, workspace, threads);
    if (!work.workspaces) {
        tslt_buffer_free(header);
        return tslt_fail_memory(error);
    }
    work.workspaces->text = *header;
    tslt_status status =
        sparse ? tslt_entries_open(output->arena, tensor, &work.entries, error) : TSLT_OK;
    if (status == TSLT_OK)
        status = write_all(&work, threads, error);
    for (workspace *own = work.workspaces; own < work.workspaces + threads; own++) {
        tslt_buffer_free(&own->text);
        tslt_buffer_free(&own->packed);
        tslt_window_close(&own->window);
        free(own->coordinates.data);
    }
    return tslt_in_tensor(status, tensor, error);
}

static tslt_status find_top_bit(void *user, const tslt_chunk *chunk, tslt_error *error) {
    TSLT_TRY(tslt_chunk_load(chunk, error));
    uint64_t bits = 0;
    for (size_t at = 0; at < chunk->size; at += 8)
        bits |= tslt_load_u64(chunk->window->data + at);
    if (bits > INT64_MAX)
        *(atomic_bool *)user = true;
    return TSLT_OK;
}

tslt_status tslt_text_prepare(tslt_arena *arena, const tslt_tensor **tensor, tslt_dtype *dtype,
                              tslt_error *error) {
    tslt_dtype stored = (*tensor)->dtype;
    tslt_kind kind = tslt_dtype_kind(stored);
    *dtype = kind == TSLT_KIND_COMPLEX ? TSLT_COMPLEX128
             : kind == TSLT_KIND_FLOAT ? TSLT_FLOAT64
                                       : TSLT_INT64;
    const tslt_sparse *sparse = (*tensor)->sparse;
    if (sparse && (stored != *dtype || sparse->duplicates != TSLT_DUPLICATES_SUM))
        TSLT_TRY(tslt_tensor_merged(arena, *tensor, tensor, error));
    TSLT_TRY(tslt_tensor_check_sums(*tensor, error));
    if (stored != TSLT_UINT64)
        return TSLT_OK;
    tslt_blob values = tslt_stored_values(*tensor);
    atomic_bool needs_unsigned = false;
    TSLT_TRY(tslt_chunks_for_each(&values, 1, find_top_bit, &needs_unsigned, error));
    *dtype = needs_unsigned ? TSLT_UINT64 : TSLT_INT64;
    return TSLT_OK;
}
