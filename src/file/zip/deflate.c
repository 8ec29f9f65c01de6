/* Deflating a member: threads compress chunks of it, and write them in turn. */
#include "base/chunks.h"
#include "base/turns.h"
#include "file/text/gzip.h"
#include "file/zip/records.h"

typedef struct worker {
    tslt_window window;
    tslt_buffer packed;
} worker;

typedef struct deflating {
    tslt_sink *sink;
    tslt_string head;
    tslt_blob body;
    size_t chunk;
    tslt_gzip_sum sum;
    worker *workers;
} deflating;

/* The head is part 0, and the body's chunks follow. */
static tslt_status write_part(void *user, tslt_turn *turn, tslt_error *error) {
    deflating *work = user;
    worker *own = &work->workers[turn->worker];
    tslt_string bytes = work->head;
    if (turn->index) {
        uint64_t offset = (turn->index - 1) * work->chunk;
        bytes.size = tslt_min(work->chunk, work->body.size - offset);
        TSLT_TRY(tslt_window_move(&own->window, &work->body, offset, bytes.size, error));
        bytes.data = (const char *)own->window.data;
    }
    tslt_gzip_sum sum;
    TSLT_TRY(tslt_gzip_part(bytes, &own->packed, &sum, error));
    TSLT_TRY(tslt_turn_begin(turn, error));
    tslt_gzip_add(&work->sum, sum);
    return tslt_sink_write(work->sink, own->packed.data, own->packed.size, error);
}

tslt_status tslt_zip_deflate(tslt_arena *arena, tslt_string head, tslt_blob body, tslt_sink *sink,
                             uint32_t *crc, tslt_error *error) {
    static const uint8_t empty_last_block[] = {3, 0};
    size_t chunk = tslt_chunk_size(&body);
    size_t threads = body.size <= chunk || tslt_blob_is_sequential(&body) ? 1 : tslt_thread_limit();
    deflating work = {.sink = sink,
                      .head = head,
                      .body = body,
                      .chunk = chunk,
                      .workers = TSLT_NEW_ARRAY(arena, worker, threads)};
    TSLT_NEED(work.workers, error);
    tslt_status status = tslt_parallel_in_turns(1 + tslt_divide_up(body.size, chunk), threads,
                                                write_part, &work, error);
    for (size_t i = 0; i < threads; i++) {
        tslt_window_close(&work.workers[i].window);
        tslt_buffer_free(&work.workers[i].packed);
    }
    TSLT_TRY(status);
    *crc = work.sum.crc;
    return tslt_sink_write(sink, empty_last_block, sizeof empty_last_block, error);
}
