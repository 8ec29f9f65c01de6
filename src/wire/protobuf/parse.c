/* The parser. It gathers a message's fields on the stack, then stores those that are present. */
#include "base/limits.h"
#include "wire/protobuf/census.h"
#include "wire/protobuf/layout.h"
#include "wire/protobuf/varints.h"
#include "wire/protobuf/wire.h"

#define LARGEST_COPIED_UNKNOWN 4096
#define LONGEST_GATHERED_RUN 65536
#define MESSAGES_BEFORE_CENSUS 500000
#define MOST_DIMS 1024

typedef struct step {
    const tslt_pb_field *field;
    size_t index;
} step;

typedef struct parser {
    const tslt_pb_home *home;
    tslt_arena *arena;
    const uint8_t *base;
    const tslt_pb_type *root_type;
    uint64_t root_start;
    uint64_t message_count;
    tslt_resident *resident; /* NULL unless the source is mapped */
    uintptr_t next_page;
    bool thorough;
    tslt_error *error;
    tslt_status status;
    size_t step_count;
    step steps[TSLT_MAX_DEPTH + 2]; /* the way to a fault, innermost first */
} parser;

typedef struct frame {
    uint32_t present;
    unsigned depth;
    const uint8_t *end;
    tslt_pb_slot slots[TSLT_PB_NUMBERS]; /* by number */
} frame;

/* Each function that takes `at` returns where it stopped, or NULL after one of these. */
#define COLD static __attribute__((cold, noinline))

COLD const uint8_t *out_of_memory(parser *p) {
    p->status = tslt_fail_memory(p->error);
    return NULL;
}

COLD const uint8_t *malformed(parser *p, const uint8_t *at, const char *cause) {
    p->status = tslt_fail_at(p->error, "malformed", at - p->base, "%s", cause);
    return NULL;
}

COLD const uint8_t *too_deep(parser *p, const uint8_t *at) {
    p->status = tslt_fail_limit(p->error, "messages are nested more than %d deep", TSLT_MAX_DEPTH);
    tslt_error_locate(p->error, NULL, (tslt_string){0}, at - p->base);
    return NULL;
}

COLD bool passes_census(parser *p) {
    if (tslt_pb_has_too_many_messages(p->home->source, p->root_type, p->root_start))
        p->status = tslt_fail_limit(p->error, "the file holds more than %" PRIu64 " messages",
                                    TSLT_MAX_MESSAGES);
    return p->status == TSLT_OK;
}

/* A cut shows at the outermost message, since the sizes of all others were found to fit. */
COLD const uint8_t *cut_short(parser *p, const frame *f, const uint8_t *at) {
    if (f->depth)
        return malformed(p, at, "a field runs past the end of its message");
    p->status = tslt_fail_at(p->error, "truncated", at - p->base,
                             "the file is truncated, as by a cut download: it ends inside a field");
    return NULL;
}

COLD const uint8_t *too_long(parser *p, const frame *f, const uint8_t *at, uint64_t size) {
    if (f->depth)
        return cut_short(p, f, at);
    p->status = tslt_fail_at(p->error, "truncated", at - p->base,
                             "the file is truncated, as by a cut download: this field has %" PRIu64
                             " bytes, but only %td are left",
                             size, f->end - at);
    return NULL;
}

COLD const uint8_t *bad_number(parser *p, const frame *f, const uint8_t *at) {
    return f->end - at < TSLT_PB_MAX_VARINT ? cut_short(p, f, at)
                                            : malformed(p, at, "a varint has more than ten bytes");
}

COLD void enter_page(parser *p, const uint8_t *at) {
    /* Without it, `next_page` is past every address. */
    TSLT_INVARIANT(p->resident);
    tslt_resident_touch(p->resident, p->home->source, (uint64_t)(at - p->base), 1);
    p->next_page = (uintptr_t)p->base + p->resident->end;
}

TSLT_INLINE void keep_little_resident(parser *p, const uint8_t *at) {
    if (__builtin_expect((uintptr_t)at >= p->next_page, 0))
        enter_page(p, at);
}

TSLT_INLINE const uint8_t *read_tag(parser *p, const frame *f, const uint8_t *at, uint64_t *tag) {
    const uint8_t *next = tslt_pb_read_varint(at, f->end, tag);
    if (!next)
        return bad_number(p, f, at);
    if (next - at > TSLT_PB_MAX_TAG || *tag > UINT32_MAX)
        return malformed(p, at, "a field's tag is too long");
    return next;
}

/* A size may be padded to five bytes, as a tag may. Only one that needs more may have more. */
TSLT_INLINE const uint8_t *read_size(parser *p, const frame *f, const uint8_t *at, uint64_t *size) {
    const uint8_t *next = tslt_pb_read_varint(at, f->end, size);
    if (!next)
        return bad_number(p, f, at);
    if (next - at > TSLT_PB_MAX_TAG && (size_t)(next - at) > tslt_pb_varint_size(*size))
        return malformed(p, at, "a field's size is padded to more than five bytes");
    return *size <= (uint64_t)(f->end - next) ? next : too_long(p, f, next, *size);
}

TSLT_INLINE bool is_present(const frame *f, const tslt_pb_field *field) {
    return f->present & TSLT_PB_BIT(field->number);
}

/* The field's slot, zeroed if it was absent. */
TSLT_INLINE tslt_pb_slot *claim(frame *f, const tslt_pb_field *field) {
    tslt_pb_slot *slot = &f->slots[field->number];
    if (!is_present(f, field))
        *slot = (tslt_pb_slot){0};
    f->present = (f->present & ~field->oneof_members) | TSLT_PB_BIT(field->number);
    return slot;
}

TSLT_INLINE bool store(parser *p, frame *f, const tslt_pb_field *field, tslt_pb_slot value,
                       size_t item_size) {
    tslt_pb_slot *slot = claim(f, field);
    if (field->repeated)
        return tslt_pb_list_push(p->arena, slot, &value, item_size);
    *slot = value;
    return true;
}

TSLT_INLINE bool store_number(parser *p, frame *f, const tslt_pb_field *field, uint64_t bits) {
    return tslt_pb_item_size(field->kind) == 4
               ? store(p, f, field, (tslt_pb_slot){.bits = (uint32_t)bits}, 4)
               : store(p, f, field, (tslt_pb_slot){.bits = bits}, 8);
}

TSLT_INLINE bool store_bytes(parser *p, frame *f, const tslt_pb_field *field, const uint8_t *at,
                             size_t size, bool copy) {
    tslt_pb_slot value = {.data = (void *)at, .size = size};
    if (copy) {
        uint8_t *text = value.data = tslt_arena_allocate(p->arena, size + 1);
        if (!text)
            return false;
        tslt_pb_copy_text(text, at, size);
        text[size] = '\0';
    }
    return store(p, f, field, value, sizeof value);
}

/* ---- Unknown fields ---- */

static const uint8_t *skip_value(parser *p, const frame *f, const uint8_t *at, uint64_t tag,
                                 unsigned depth);

static const uint8_t *skip_group(parser *p, const frame *f, const uint8_t *at, uint64_t number,
                                 unsigned depth) {
    if (depth > TSLT_MAX_DEPTH)
        return too_deep(p, at);
    for (uint64_t tag; at && (at = read_tag(p, f, at, &tag));
         at = skip_value(p, f, at, tag, depth)) {
        keep_little_resident(p, at);
        if (tag == (number << 3 | TSLT_PB_WIRE_GROUP_END))
            return at;
    }
    return NULL;
}

static const uint8_t *skip_value(parser *p, const frame *f, const uint8_t *at, uint64_t tag,
                                 unsigned depth) {
    uint64_t value;
    if (tag >> 3 == 0)
        return malformed(p, at - 1, "a field has the number 0");
    switch (tag & 7) {
    case TSLT_PB_WIRE_VARINT:
    case TSLT_PB_WIRE_FIXED64:
    case TSLT_PB_WIRE_FIXED32: {
        const uint8_t *next = tslt_pb_read_number(at, f->end, tag & 7, &value);
        return next ? next : bad_number(p, f, at);
    }
    case TSLT_PB_WIRE_SIZED:
        at = read_size(p, f, at, &value);
        return at ? at + value : NULL;
    case TSLT_PB_WIRE_GROUP:
        return skip_group(p, f, at, tag >> 3, depth + 1);
    case TSLT_PB_WIRE_GROUP_END:
        return malformed(p, at - 1, "a group ends that was not begun");
    default:
        return malformed(p, at - 1, "a field has a wire type that does not exist");
    }
}

static const uint8_t *keep_unknown(parser *p, frame *f, const uint8_t *start, const uint8_t *end) {
    size_t size = (size_t)(end - start);
    return store_bytes(p, f, &tslt_pb_unknown_field, start, size, size <= LARGEST_COPIED_UNKNOWN)
               ? end
               : out_of_memory(p);
}

/* ---- Packed fields, which stay encoded ---- */

static tslt_pb_runs *claim_runs(parser *p, frame *f, const tslt_pb_field *field) {
    tslt_pb_slot *slot = claim(f, field);
    if (slot->data)
        return slot->data;
    tslt_pb_runs *runs = tslt_arena_allocate(p->arena, sizeof *runs);
    if (runs)
        *runs = (tslt_pb_runs){.arena = p->arena};
    *slot = (tslt_pb_slot){.data = runs, .form = TSLT_PB_RUNS};
    return runs;
}

static bool add_run(tslt_pb_runs *runs, const uint8_t *at, size_t size, size_t spare) {
    tslt_pb_slot run = {.data = (void *)at, .size = size};
    runs->spare = spare;
    return at && tslt_pb_list_push(runs->arena, &runs->list, &run, sizeof run);
}

static tslt_pb_slot *last_run(const tslt_pb_runs *runs) {
    return (tslt_pb_slot *)runs->list.data + runs->list.size - 1;
}

/* Copies an unpacked value to the end of a run of our own. */
static bool gather(tslt_pb_runs *runs, const uint8_t *at, size_t size) {
    if (runs->spare < size) {
        size_t room = runs->list.size ? last_run(runs)->size * 2 : 0;
        room = tslt_min(room, LONGEST_GATHERED_RUN) + size;
        if (!add_run(runs, tslt_arena_allocate(runs->arena, room), 0, room))
            return false;
    }
    tslt_pb_slot *run = last_run(runs);
    memcpy((uint8_t *)run->data + run->size, at, size);
    run->size += size;
    runs->spare -= size;
    return true;
}

static const uint8_t *parse_run(parser *p, frame *f, const tslt_pb_field *field, const uint8_t *at,
                                size_t size) {
    if (!size)
        return at;
    if (tslt_pb_is_varint(field->kind) ? at[size - 1] >= 0x80
                                       : size & (tslt_pb_item_size(field->kind) - 1))
        return malformed(p, at, "a run of packed numbers ends inside a number");
    if (p->thorough && tslt_pb_is_varint(field->kind)) {
        tslt_blob run = tslt_blob_of_pointer(p->home->source, at, size);
        if ((p->status = tslt_varints_count(&run, &(uint64_t){0}, p->error)) != TSLT_OK)
            return NULL;
    }
    tslt_pb_runs *runs = claim_runs(p, f, field);
    return runs && add_run(runs, at, size, 0) ? at + size : out_of_memory(p);
}

/* ---- Known fields ---- */

/* A shape far past the limit on rank is refused before it is stored, at eight bytes for each one
 * of the file. The typed API takes any message. */
COLD bool admits_more(parser *p, const tslt_pb_field *field) {
    if (!p->thorough && strcmp(field->name, "dims") == 0)
        p->status = tslt_fail_limit(p->error, "a rank of %d or more is past the limit", MOST_DIMS);
    return p->status == TSLT_OK;
}

TSLT_INLINE const uint8_t *add_number(parser *p, frame *f, const tslt_pb_field *field,
                                      uint64_t bits, const uint8_t *next) {
    if (!store_number(p, f, field, bits))
        return out_of_memory(p);
    bool is_long = field->repeated && f->slots[field->number].size == MOST_DIMS;
    return !is_long || admits_more(p, field) ? next : NULL;
}

/* Numbers that came packed, although the schema does not pack them. */
static const uint8_t *parse_numbers(parser *p, frame *f, const tslt_pb_field *field,
                                    const uint8_t *at, size_t size) {
    for (const uint8_t *end = at + size, *next; at < end; at = next) {
        uint64_t bits;
        keep_little_resident(p, at);
        if (!(next = tslt_pb_read_number(at, end, tslt_pb_wire_of(field->kind), &bits)))
            return malformed(p, at, "a run of packed numbers has a broken number");
        if (!add_number(p, f, field, bits, next))
            return NULL;
    }
    return at;
}

static const uint8_t *parse_message(parser *p, const tslt_pb_type *type, const uint8_t *at,
                                    const uint8_t *end, unsigned depth, tslt_pb_message **message);

TSLT_INLINE const uint8_t *parse_child(parser *p, frame *f, const tslt_pb_field *field,
                                       const uint8_t *at, size_t size) {
    if (f->depth == TSLT_MAX_DEPTH)
        return too_deep(p, at);
    if (++p->message_count == MESSAGES_BEFORE_CENSUS && !passes_census(p))
        return NULL;
    tslt_pb_message *child =
        !field->repeated && is_present(f, field) ? f->slots[field->number].data : NULL;
    if (!(at = parse_message(p, field->message, at, at + size, f->depth + 1, &child)))
        return NULL;
    return store(p, f, field, (tslt_pb_slot){.data = child}, sizeof child) ? at : out_of_memory(p);
}

TSLT_INLINE const uint8_t *parse_sized(parser *p, frame *f, const tslt_pb_field *field,
                                       const uint8_t *at) {
    uint64_t size;
    if (!(at = read_size(p, f, at, &size)))
        return NULL;
    if (tslt_pb_is_bytes(field->kind))
        return store_bytes(p, f, field, at, size, field->kind == TSLT_PB_STRING) ? at + size
                                                                                 : out_of_memory(p);
    if (field->kind == TSLT_PB_MESSAGE)
        return parse_child(p, f, field, at, size);
    return field->packed ? parse_run(p, f, field, at, size) : parse_numbers(p, f, field, at, size);
}

TSLT_INLINE const uint8_t *parse_number(parser *p, frame *f, const tslt_pb_field *field,
                                        const uint8_t *tag_at, const uint8_t *at,
                                        tslt_pb_wire wire) {
    uint64_t bits;
    const uint8_t *next = tslt_pb_read_number(at, f->end, wire, &bits);
    if (!next)
        return bad_number(p, f, at);
    if (field->enumeration && (uint32_t)bits >= (uint32_t)field->enumeration->count)
        return keep_unknown(p, f, tag_at, next);
    if (!field->packed)
        return add_number(p, f, field, bits, next);
    tslt_pb_runs *runs = claim_runs(p, f, field);
    return runs && gather(runs, at, (size_t)(next - at)) ? next : out_of_memory(p);
}

COLD void add_step(parser *p, const frame *f, const tslt_pb_field *field) {
    bool indexed = field->repeated && !tslt_pb_is_number(field->kind);
    size_t count = indexed && is_present(f, field) ? f->slots[field->number].size : 0;
    p->steps[p->step_count++] = (step){field, indexed ? count : TSLT_PB_END};
}

TSLT_INLINE const uint8_t *parse_field(parser *p, frame *f, const tslt_pb_type *type,
                                       const uint8_t *start) {
    uint64_t tag;
    const uint8_t *at = read_tag(p, f, start, &tag);
    if (!at)
        return NULL;
    const tslt_pb_field *field = tag >> 3 < TSLT_PB_UNKNOWN ? type->fields[tag >> 3] : NULL;
    tslt_pb_wire wire = tag & 7;
    if (field && wire == TSLT_PB_WIRE_SIZED &&
        (!tslt_pb_is_number(field->kind) || field->repeated)) {
        at = parse_sized(p, f, field, at);
    } else if (field && wire == tslt_pb_wire_of(field->kind)) {
        at = parse_number(p, f, field, start, at, wire);
    } else {
        at = skip_value(p, f, at, tag, f->depth);
        return at ? keep_unknown(p, f, start, at) : NULL;
    }
    if (!at)
        add_step(p, f, field);
    return at;
}

/* ---- Messages ---- */

TSLT_INLINE bool commit(parser *p, const frame *f, tslt_pb_message *message) {
    unsigned count = tslt_pb_bit_count(f->present);
    if (count > message->capacity) {
        if (!(message->slots = tslt_arena_allocate(p->arena, count * sizeof *message->slots)))
            return false;
        message->capacity = (uint8_t)count;
    }
    tslt_pb_slot *slot = message->slots;
    message->present = f->present;
    TSLT_PB_EACH (number, f->present) {
        TSLT_INVARIANT(slot);
        *slot++ = f->slots[number];
    }
    return true;
}

/* Merges into `*message`, or makes it if it is NULL. */
static const uint8_t *parse_message(parser *p, const tslt_pb_type *type, const uint8_t *at,
                                    const uint8_t *end, unsigned depth, tslt_pb_message **message) {
    frame f;
    f.present = 0;
    f.depth = depth;
    f.end = end;
    if (*message) {
        const tslt_pb_slot *slot = (*message)->slots;
        f.present = (*message)->present;
        TSLT_PB_EACH (number, f.present) {
            f.slots[number] = *slot++;
        }
    } else if ((*message = tslt_arena_allocate(p->arena, sizeof **message))) {
        **message = (tslt_pb_message){.type = type, .home = p->home, .offset = at - p->base};
    } else {
        return out_of_memory(p);
    }
    while (at < end) {
        keep_little_resident(p, at);
        if (!(at = parse_field(p, &f, type, at)))
            return NULL;
    }
    return commit(p, &f, *message) ? at : out_of_memory(p);
}

static void name_the_place(const parser *p) {
    tslt_buffer path = {0};
    for (size_t i = p->step_count; i-- > 0;) {
        tslt_buffer_printf(&path, "%s%s", path.size ? "." : "", p->steps[i].field->name);
        if (p->steps[i].index != TSLT_PB_END)
            tslt_buffer_printf(&path, "[%zu]", p->steps[i].index);
    }
    tslt_error_locate(p->error, p->home->source->name, tslt_buffer_string(&path), TSLT_NO_OFFSET);
    tslt_buffer_free(&path);
}

tslt_status tslt_pb_parse_range(const tslt_pb_home *home, const tslt_pb_type *type, uint64_t start,
                                bool thorough, tslt_pb_message **out, tslt_error *error) {
    const tslt_source *source = home->source;
    parser p; /* clearing its steps would double the time of a tiny message */
    p.home = home;
    p.arena = home->arena;
    p.base = tslt_blob_of_source(source, 0, source->size).data;
    p.root_type = type;
    p.root_start = start;
    p.message_count = 0;
    p.resident = source->mapped ? &(tslt_resident){0} : NULL;
    p.next_page = p.resident ? 0 : UINTPTR_MAX;
    p.thorough = thorough;
    p.error = error;
    p.status = TSLT_OK;
    p.step_count = 0;
    *out = NULL;
    parse_message(&p, type, p.base + start, p.base + source->size, 0, out);
    if (p.resident)
        tslt_source_evict(source, 0, source->size);
    if (p.status != TSLT_OK) {
        *out = NULL;
        name_the_place(&p);
    }
    return p.status;
}

tslt_status tslt_pb_parse_source(tslt_arena *arena, const tslt_pb_type *type,
                                 const tslt_source *source, tslt_pb_message **out,
                                 tslt_error *error) {
    TSLT_TRY(tslt_source_in_place(arena, source, &source, error));
    const tslt_pb_home *home = tslt_pb_home_new(arena, source);
    TSLT_NEED(home, error);
    return tslt_pb_parse_range(home, type, 0, false, out, error);
}
