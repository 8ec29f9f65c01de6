#include "base/blob.h"

#include "base/bytes.h"
#include "base/origin.h"

static atomic_bool trusts_mappings;

void tslt_trust_mappings(bool trust) {
    trusts_mappings = trust;
}

bool tslt_blob_is_safe_in_place(const tslt_blob *blob) {
    return blob->data && (!tslt_blob_is_mapped(blob) || trusts_mappings);
}

static tslt_status read_in_grain(const tslt_producer *producer, uint64_t offset, size_t size,
                                 void *out, tslt_error *error) {
    uint8_t whole[TSLT_MAX_GRAIN];
    uint64_t start = offset - offset % producer->grain;
    TSLT_TRY(producer->read(producer, start, tslt_min(producer->grain, producer->size - start),
                            whole, error));
    memcpy(out, whole + (offset - start), size);
    return TSLT_OK;
}

static tslt_status produce(const tslt_producer *producer, uint64_t offset, size_t size,
                           uint8_t *out, tslt_error *error) {
    unsigned grain = producer->grain ? producer->grain : 1;
    size_t head = tslt_min((grain - offset % grain) % grain, size);
    size_t tail = offset + size == producer->size ? 0 : (size - head) % grain;
    size_t body = size - head - tail;
    if (head)
        TSLT_TRY(read_in_grain(producer, offset, head, out, error));
    if (body)
        TSLT_TRY(producer->read(producer, offset + head, body, out + head, error));
    if (tail)
        TSLT_TRY(read_in_grain(producer, offset + head + body, tail, out + head + body, error));
    return TSLT_OK;
}

tslt_status tslt_blob_read(const tslt_blob *blob, uint64_t offset, size_t size, void *out,
                           tslt_error *error) {
    if (!size)
        return TSLT_OK;
    if (blob->source)
        return tslt_source_read(blob->source, blob->offset + offset, size, out, error);
    if (blob->producer)
        return produce(blob->producer, blob->offset + offset, size, out, error);
    TSLT_INVARIANT(blob->data);
    memcpy(out, blob->data + offset, size);
    return TSLT_OK;
}

typedef struct inner_source {
    tslt_producer reader;
    tslt_blob blob;
    tslt_source source;
} inner_source;

static tslt_status read_inner(const tslt_producer *self, uint64_t offset, size_t size, void *out,
                              tslt_error *error) {
    return tslt_blob_read(&((const inner_source *)self)->blob, offset, size, out, error);
}

tslt_status tslt_source_of_blob(tslt_arena *arena, tslt_blob blob, const char *name,
                                const tslt_source **out, tslt_error *error) {
    size_t head_size = tslt_min(blob.size, TSLT_HEAD_SIZE);
    inner_source *self = TSLT_NEW(arena, inner_source);
    char *head = tslt_arena_allocate(arena, head_size);
    TSLT_NEED(self && head, error);
    *self = (inner_source){.reader = {.read = read_inner, .size = blob.size},
                           .blob = blob,
                           .source = {.size = blob.size,
                                      .name = name,
                                      .head = {.data = head, .size = head_size},
                                      .reader = &self->reader,
                                      .fd = -1}};
    *out = &self->source;
    return tslt_blob_read(&blob, 0, head_size, head, error);
}

typedef struct joined {
    tslt_producer producer;
    const tslt_blob *parts;
    const uint64_t *starts;
    size_t count;
    tslt_blob origin;
} joined;

static size_t part_at(const joined *whole, uint64_t offset) {
    return tslt_first_above(whole->starts, sizeof *whole->starts, whole->count, offset) - 1;
}

static tslt_status read_joined(const tslt_producer *self, uint64_t offset, size_t size, void *out,
                               tslt_error *error) {
    const joined *whole = (const joined *)self;
    for (size_t done = 0, part = part_at(whole, offset); done < size; part++) {
        uint64_t inside = offset + done - whole->starts[part];
        size_t taken = tslt_min(whole->parts[part].size - inside, size - done);
        TSLT_TRY(tslt_blob_read(&whole->parts[part], inside, taken, (char *)out + done, error));
        done += taken;
    }
    return TSLT_OK;
}

tslt_status tslt_blob_join(tslt_arena *arena, const tslt_blob *parts, size_t count, tslt_blob *out,
                           tslt_error *error) {
    if (count <= 1) {
        *out = count ? parts[0] : (tslt_blob){0};
        return TSLT_OK;
    }
    joined *whole = TSLT_NEW(arena, joined);
    uint64_t *starts = TSLT_NEW_ARRAY(arena, uint64_t, count);
    const tslt_blob *copies = tslt_arena_copy(arena, parts, count * sizeof *parts);
    TSLT_NEED(whole && starts && copies, error);
    *whole = (joined){{.read = read_joined}, copies, starts, count};
    for (size_t i = 0; i < count; i++) {
        starts[i] = whole->producer.size;
        if (!tslt_add(starts[i], parts[i].size, &whole->producer.size))
            return tslt_fail_limit(error, "the parts add up to more than 2^64 bytes");
        whole->producer.sequential |= tslt_blob_is_sequential(&parts[i]);
    }
    whole->origin = tslt_blob_slice(tslt_blob_origin(parts[0]), 0, 0);
    whole->producer.input = &whole->origin;
    *out = tslt_blob_of_producer(&whole->producer);
    return TSLT_OK;
}

static uint64_t next_part(const tslt_producer *self, uint64_t offset) {
    const joined *whole = (const joined *)self;
    size_t part = part_at(whole, offset);
    return whole->starts[part] == offset ? offset : whole->starts[part] + whole->parts[part].size;
}

tslt_status tslt_blob_join_pieces(tslt_arena *arena, const tslt_blob *parts, size_t count,
                                  tslt_blob *out, tslt_error *error) {
    TSLT_TRY(tslt_blob_join(arena, parts, count, out, error));
    if (count > 1)
        ((tslt_producer *)out->producer)->next_piece = next_part;
    return TSLT_OK;
}
