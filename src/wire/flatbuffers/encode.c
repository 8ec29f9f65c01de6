/* Lays drafts out from front to back: each table before what it refers to, and payloads last, so
 * that a reader finds all the metadata in one place. */
#include "base/chunks.h"
#include "base/limits.h"
#include "base/map.h"
#include "base/output.h"
#include "base/resident.h"
#include "base/text.h"
#include "wire/flatbuffers/build.h"

#include <stdlib.h>

/* From here on, a vector of an original streams, and any payload starts on a cache line. */
#define LARGE_VECTOR 4096
#define CACHE_LINE 64

typedef struct payload {
    tslt_blob blob;
    size_t item_size;
    size_t referrer;
} payload;

typedef struct encoder {
    tslt_flat_builder *builder;
    tslt_buffer head;
    tslt_buffer vtable_bytes, table_positions;
    tslt_map vtables;
    TSLT_LIST(payload) payloads;
    tslt_resident resident;
    tslt_error *error;
} encoder;

static tslt_status fail_size(uint64_t size, tslt_error *error) {
    return tslt_fail_refused(error,
                             "the result needs %s or more, and a FlatBuffer holds under 2 GiB",
                             tslt_size_text(size).text);
}

/* The padding at `position` that aligns what follows a header of four bytes. */
static size_t padding_for(uint64_t position, size_t alignment) {
    return -(position + 4) & (tslt_max(alignment, 4) - 1);
}

/* Adds zeroed room for a header of four bytes and `size` more, and points the referrer at it. */
static tslt_status claim(encoder *e, size_t referrer, size_t alignment, size_t size, size_t *at) {
    *at = e->head.size + padding_for(e->head.size, alignment);
    if (!tslt_range_fits(*at + 4, size, TSLT_FLAT_MAX_SIZE))
        return fail_size(*at + size, e->error);
    tslt_buffer_fill(&e->head, 0, *at + 4 + size - e->head.size);
    TSLT_NEED(!e->head.failed, e->error);
    tslt_store_u32(e->head.data + referrer, (uint32_t)(*at - referrer));
    return TSLT_OK;
}

static size_t alignment_of(size_t size) {
    return tslt_min(size & -size, 8);
}

static tslt_status put_string(encoder *e, size_t referrer, tslt_string string) {
    size_t at;
    TSLT_TRY(claim(e, referrer, 1, string.size + 1, &at));
    tslt_store_u32(e->head.data + at, (uint32_t)string.size);
    tslt_copy(e->head.data + at + 4, string.data, string.size);
    return TSLT_OK;
}

static tslt_status put_table(encoder *e, size_t referrer, const tslt_flat_draft *draft,
                             size_t depth);

/* The string, if `type` is NULL, or else the table that an original's offset leads to. */
static tslt_status put_original(encoder *e, size_t referrer, const tslt_flat_type *type,
                                const char *place, size_t depth) {
    const void *target = tslt_flat_follow(place);
    tslt_resident_touch_place(&e->resident, target);
    return type ? put_table(e, referrer, &(tslt_flat_draft){e->builder, type, target}, depth + 1)
                : put_string(e, referrer, tslt_flat_bytes(place, 1));
}

static tslt_status put_given(encoder *e, size_t referrer, const tslt_flat_field *field,
                             const void *value, size_t depth) {
    if (field->kind == TSLT_FLAT_STRING)
        return put_string(e, referrer, *(const tslt_string *)value);
    const tslt_flat_draft *table = *(const tslt_flat_draft *const *)value;
    if (!table)
        return tslt_fail_argument(e->error, "an item of %s is NULL", field->name);
    return put_table(e, referrer, table, depth + 1);
}

static tslt_status defer(encoder *e, size_t referrer, size_t item_size, tslt_blob blob) {
    TSLT_NEED(TSLT_PUSH(e->builder->arena, e->payloads, (payload){blob, item_size, referrer}),
              e->error);
    return TSLT_OK;
}

/* From `value`, or else from the original's field at `place`. */
static tslt_status put_vector(encoder *e, size_t referrer, const tslt_flat_field *field,
                              const tslt_flat_value *value, const char *place, size_t depth) {
    if (value && value->state == TSLT_FLAT_STREAMED)
        return defer(e, referrer, field->size, *value->blob);
    const char *items = value ? value->vector.items : tslt_flat_bytes(place, 1).data;
    if (!value)
        tslt_resident_touch_place(&e->resident, items);
    size_t count = value ? value->vector.count : tslt_flat_count(place);
    size_t size = count * field->size, at;
    bool is_plain = field->kind < TSLT_FLAT_STRING;
    if (is_plain && size >= LARGE_VECTOR)
        return defer(e, referrer, field->size,
                     tslt_blob_of_pointer(e->builder->source, items, size));
    TSLT_TRY(claim(e, referrer, alignment_of(field->size), size, &at));
    tslt_store_u32(e->head.data + at, (uint32_t)count);
    if (is_plain)
        tslt_copy(e->head.data + at + 4, items, size);
    for (size_t i = 0; !is_plain && i < count; i++)
        TSLT_TRY(value ? put_given(e, at + 4 + 4 * i, field,
                                   items + i * tslt_flat_value_size(field), depth)
                       : put_original(e, at + 4 + 4 * i, field->type, items + 4 * i, depth));
    return TSLT_OK;
}

/* Where each field of one table comes from, and where it goes. */
typedef struct layout {
    const tslt_flat_value *values[TSLT_FLAT_MAX_SLOTS]; /* NULL for a field of the original */
    const char *places[TSLT_FLAT_MAX_SLOTS];            /* NULL for an absent field */
    uint16_t vtable[2 + TSLT_FLAT_MAX_SLOTS];
    size_t slots, alignment;
} layout;

static tslt_status gather(const tslt_flat_draft *draft, layout *out, tslt_error *error) {
    const tslt_flat_type *type = draft->type;
    if (draft->original)
        TSLT_TRY(tslt_flat_require_known(type, draft->original, error));
    for (size_t slot = 0; slot < type->field_count; slot++) {
        const tslt_flat_value *value = draft->values ? &draft->values[slot] : NULL;
        if (!value || value->state == TSLT_FLAT_UNSET)
            out->places[slot] = tslt_flat_place(draft->original, slot);
        else if (value->state != TSLT_FLAT_CLEARED) {
            out->values[slot] = value;
            out->places[slot] = value->bytes;
        }
        if (type->fields[slot].kind == TSLT_FLAT_UNION && out->places[slot] &&
            !tslt_flat_member_type(&type->fields[slot],
                                   tslt_flat_uint8(out->places[slot - 1], 0))) {
            if (out->values[slot])
                return tslt_fail_argument(error, "%s.%s has no valid type", type->name,
                                          type->fields[slot].name);
            out->places[slot] = NULL;
        }
        if (out->places[slot])
            out->slots = slot + 1;
        else if (type->required >> slot & 1)
            return tslt_fail_argument(error, "%s lacks its required field %s", type->name,
                                      type->fields[slot].name);
    }
    return TSLT_OK;
}

/* With the widest fields first, none needs padding. */
static void arrange(const tslt_flat_type *type, layout *table) {
    size_t size = 4;
    for (size_t alignment = 8; alignment; alignment /= 2)
        for (size_t slot = 0; slot < table->slots; slot++) {
            size_t field_size = tslt_flat_field_size(&type->fields[slot]);
            if (table->places[slot] && alignment_of(field_size) == alignment) {
                table->vtable[2 + slot] = (uint16_t)size;
                table->alignment = tslt_max(table->alignment, alignment);
                size += field_size;
            }
        }
    table->vtable[0] = (uint16_t)(4 + 2 * table->slots);
    table->vtable[1] = (uint16_t)size;
}

/* Equal vtables are written once. */
static tslt_status put_vtable(encoder *e, const uint16_t *vtable, size_t *at) {
    tslt_string key = {(const char *)vtable, vtable[0]};
    *at = tslt_map_get(&e->vtables, key);
    if (*at != TSLT_ABSENT)
        return TSLT_OK;
    key = tslt_arena_string(e->builder->arena, key);
    size_t *known = key.data ? tslt_map_at(&e->vtables, e->builder->arena, key) : NULL;
    TSLT_NEED(known, e->error);
    *at = *known = e->vtable_bytes.size;
    tslt_buffer_append(&e->vtable_bytes, key.data, key.size);
    return TSLT_OK;
}

/* They follow the tables, since Polars cannot reach a vtable that lies before its table's referrer.
 * Until now each table has held its vtable's place among the others. */
static tslt_status place_vtables(encoder *e) {
    tslt_buffer_fill(&e->head, 0, e->head.size % 2);
    size_t start = e->head.size;
    tslt_buffer_append(&e->head, e->vtable_bytes.data, e->vtable_bytes.size);
    TSLT_NEED(!e->head.failed && !e->vtable_bytes.failed && !e->table_positions.failed, e->error);
    for (size_t i = 0; i < e->table_positions.size; i += sizeof(uint32_t)) {
        size_t at = tslt_load_u32(e->table_positions.data + i);
        tslt_store_u32(e->head.data + at,
                       (uint32_t)(at - start - tslt_load_u32(e->head.data + at)));
    }
    return TSLT_OK;
}

static tslt_status put_field(encoder *e, size_t at, const tslt_flat_field *field,
                             const layout *table, size_t slot, size_t depth) {
    const char *place = table->places[slot];
    if (field->is_vector)
        return put_vector(e, at, field, table->values[slot], place, depth);
    if (!tslt_flat_is_offset(field)) {
        memcpy(e->head.data + at, place, field->size);
        return TSLT_OK;
    }
    if (table->values[slot])
        return put_given(e, at, field, place, depth);
    const tslt_flat_type *type =
        field->kind == TSLT_FLAT_UNION
            ? tslt_flat_member_type(field, tslt_flat_uint8(table->places[slot - 1], 0))
            : field->type;
    return put_original(e, at, type, place, depth);
}

static tslt_status put_table(encoder *e, size_t referrer, const tslt_flat_draft *draft,
                             size_t depth) {
    if (depth == TSLT_MAX_DEPTH)
        return tslt_fail_limit(e->error, "tables are nested more than %d deep", TSLT_MAX_DEPTH);
    TSLT_NEED(!draft->builder->failed, e->error);
    if (draft->original)
        tslt_resident_touch_place(&e->resident, draft->original);
    layout table = {0};
    size_t vtable, at;
    TSLT_TRY(gather(draft, &table, e->error));
    arrange(draft->type, &table);
    TSLT_TRY(put_vtable(e, table.vtable, &vtable));
    TSLT_TRY(claim(e, referrer, table.alignment, table.vtable[1] - 4u, &at));
    tslt_store_u32(e->head.data + at, (uint32_t)vtable);
    tslt_buffer_append(&e->table_positions, &(uint32_t){(uint32_t)at}, sizeof(uint32_t));
    for (size_t slot = 0; slot < table.slots; slot++)
        if (table.places[slot])
            TSLT_TRY(put_field(e, at + table.vtable[2 + slot], &draft->type->fields[slot], &table,
                               slot, depth));
    return TSLT_OK;
}

/* Each payload follows a small part of its own: padding, then its count. */
static tslt_status put_payloads(encoder *e, tslt_flat_encoding *out) {
    tslt_arena *arena = e->builder->arena;
    for (size_t i = 0; i < e->payloads.count; i++) {
        const payload *next = &e->payloads.items[i];
        size_t padding = padding_for(out->size, next->blob.size < LARGE_VECTOR ? 8 : CACHE_LINE);
        char *header = tslt_arena_zeroed(arena, padding + 4, 1);
        TSLT_NEED(header &&
                      TSLT_PUSH(arena, out->parts, tslt_blob_of_memory(header, padding + 4)) &&
                      TSLT_PUSH(arena, out->parts, next->blob),
                  e->error);
        tslt_store_u32(header + padding, (uint32_t)(next->blob.size / next->item_size));
        tslt_store_u32(e->head.data + next->referrer,
                       (uint32_t)(out->size + padding - next->referrer));
        if (!tslt_add(out->size + padding + 4, next->blob.size, &out->size) ||
            out->size > INT64_MAX)
            return fail_size(next->blob.size, e->error);
    }
    return out->size > TSLT_FLAT_MAX_SIZE ? fail_size(out->size, e->error) : TSLT_OK;
}

static tslt_status encode(encoder *e, const tslt_flat_draft *root, bool prefixed,
                          tslt_flat_encoding *out) {
    size_t start = prefixed ? 4 : 0;
    tslt_buffer_fill(&e->head, 0, start + 4);
    TSLT_TRY(put_table(e, start, root, 0));
    TSLT_TRY(place_vtables(e));
    tslt_buffer_fill(&e->head, 0, -e->head.size % 8);
    out->size = e->head.size;
    TSLT_NEED(!e->head.failed && TSLT_PUSH(e->builder->arena, out->parts,
                                           tslt_blob_of_memory(e->head.data, e->head.size)),
              e->error);
    TSLT_TRY(put_payloads(e, out));
    if (prefixed)
        tslt_store_u32(e->head.data, (uint32_t)(out->size - 4));
    return TSLT_OK;
}

tslt_status tslt_flat_encode(const void *draft, unsigned flags, tslt_flat_encoding *out,
                             tslt_error *error) {
    const tslt_flat_draft *root = draft;
    TSLT_NEED(root, error);
    encoder e = {.builder = root->builder, .error = error};
    tslt_resident_start_scattered(&e.resident, e.builder->source);
    *out = (tslt_flat_encoding){0};
    tslt_status status = encode(&e, root, flags & TSLT_FLAT_SIZE_PREFIXED, out);
    tslt_resident_close(&e.resident);
    tslt_buffer_free(&e.vtable_bytes);
    tslt_buffer_free(&e.table_positions);
    TSLT_NEED(tslt_arena_own(e.builder->arena, free, e.head.data), error);
    return status;
}

static tslt_status write_encoding(const tslt_flat_encoding *encoding, tslt_sink *sink,
                                  tslt_error *error) {
    for (size_t i = 0; i < encoding->parts.count; i++) {
        const tslt_blob *part = &encoding->parts.items[i];
        bool is_payload = i && i % 2 == 0;
        TSLT_TRY(is_payload ? tslt_sink_write_blob(sink, *part, error)
                            : tslt_sink_write(sink, part->data, part->size, error));
    }
    return TSLT_OK;
}

tslt_status tslt_flat_write(const void *draft, unsigned flags, tslt_sink *sink, tslt_error *error) {
    tslt_flat_encoding encoding;
    TSLT_TRY(tslt_flat_encode(draft, flags, &encoding, error));
    return write_encoding(&encoding, sink, error);
}

tslt_status tslt_flat_finish(const void *draft, unsigned flags, void **out_data, size_t *out_size,
                             tslt_error *error) {
    tslt_sink sink = tslt_sink_of_memory();
    tslt_status status = tslt_flat_write(draft, flags, &sink, error);
    if (status == TSLT_OK) {
        *out_data = sink.buffer.data;
        *out_size = sink.buffer.size;
        sink.buffer = (tslt_buffer){0};
    }
    tslt_sink_free(&sink);
    return status;
}

tslt_status tslt_flat_save(const void *draft, unsigned flags, const char *path, tslt_error *error) {
    tslt_output *output;
    TSLT_TRY(tslt_output_open(path, flags & TSLT_FLAT_REPLACE, &output, error));
    return tslt_output_finish(output, tslt_flat_write(draft, flags, output->sink, error), error);
}
