/* The file is copied to memory, but for holes where its weights are. That copy is parsed as usual,
 * so offsets are the file's, and then each value that lies in a hole is pointed at the source. */
#include "formats/onnx/outline.h"

#include "base/context.h"
#include "base/limits.h"
#include "tenslate/onnx.h"
#include "wire/protobuf/wire.h"

#include <stdlib.h>

/* A shorter value comes with its neighbours sooner than a request could skip it. */
#define SHORTEST_HOLE (32 * TSLT_KIB)
/* A model with more than this besides its weights goes to a temporary file instead. */
#define MOST_COPIED (32 * TSLT_MIB)

typedef enum level {
    IN_MODEL,
    IN_GRAPH,
    IN_TENSOR
} level;

typedef struct outline {
    tslt_arena *arena;
    const tslt_source *source;
    uint8_t *copy;
    uint64_t copied;
    bool is_abandoned;
    TSLT_LIST(tslt_extent) holes; /* in the order of the file */
} outline;

static tslt_status copy_range(outline *self, uint64_t offset, uint64_t size, tslt_error *error) {
    self->is_abandoned |= (self->copied += size) > MOST_COPIED;
    return self->is_abandoned
               ? TSLT_OK
               : tslt_source_read(self->source, offset, size, self->copy + offset, error);
}

static bool holds_values(uint64_t number) {
    return number == TSLT_ONNX_TENSOR_RAW_DATA_FIELD ||
           number == TSLT_ONNX_TENSOR_FLOAT_DATA_FIELD ||
           number == TSLT_ONNX_TENSOR_DOUBLE_DATA_FIELD;
}

/* What is malformed, or a group, is left to the parser of the whole file. */
static tslt_status copy_message(outline *self, level depth, uint64_t at, uint64_t end,
                                tslt_error *error) {
    static const uint64_t inner[] = {TSLT_ONNX_MODEL_GRAPH_FIELD,
                                     TSLT_ONNX_GRAPH_INITIALIZER_FIELD};
    while (at < end && !self->is_abandoned) {
        size_t head_size = tslt_min(end - at, 2 * TSLT_PB_MAX_VARINT);
        TSLT_TRY(tslt_progress(at, self->source->size, error));
        TSLT_TRY(tslt_source_read(self->source, at, head_size, self->copy + at, error));
        const uint8_t *head_end = self->copy + at + head_size;
        uint64_t tag, size = 0;
        const uint8_t *next = tslt_pb_read_varint(self->copy + at, head_end, &tag);
        tslt_pb_wire wire = tag & 7;
        bool is_sized = wire == TSLT_PB_WIRE_SIZED;
        if (next && wire != TSLT_PB_WIRE_GROUP && wire != TSLT_PB_WIRE_GROUP_END)
            next =
                tslt_pb_read_number(next, head_end, is_sized ? TSLT_PB_WIRE_VARINT : wire, &size);
        else
            next = NULL;
        size = is_sized ? size : 0;
        self->is_abandoned =
            !next || size > end - (uint64_t)(next - self->copy) || self->copied > MOST_COPIED;
        if (self->is_abandoned)
            break;
        self->copied += (uint64_t)(next - self->copy) - at;
        at = (uint64_t)(next - self->copy);
        if (size >= SHORTEST_HOLE && depth == IN_TENSOR && holds_values(tag >> 3))
            TSLT_NEED(
                TSLT_PUSH(self->arena, self->holes, (tslt_extent){.offset = at, .size = size}),
                error);
        else if (size >= SHORTEST_HOLE && depth != IN_TENSOR && tag >> 3 == inner[depth])
            TSLT_TRY(copy_message(self, depth + 1, at, at + size, error));
        else
            TSLT_TRY(copy_range(self, at, size, error));
        at += size;
    }
    return TSLT_OK;
}

static int by_offset(const void *first, const void *second) {
    const tslt_extent *a = first, *b = second;
    return (a->offset > b->offset) - (a->offset < b->offset);
}

static bool lies_in_hole(void *user, tslt_blob *value) {
    const outline *self = user;
    tslt_extent wanted = {.offset = value->offset};
    if (!value->source || value->size < SHORTEST_HOLE ||
        !bsearch(&wanted, self->holes.items, self->holes.count, sizeof wanted, by_offset))
        return false;
    *value = tslt_blob_of_source(self->source, value->offset, value->size);
    return true;
}

static tslt_status fill_holes(outline *self, const tslt_onnx_model *model, tslt_error *error) {
    const tslt_onnx_graph *graph = tslt_onnx_model_graph(model);
    for (size_t i = 0; self->holes.count && i < tslt_onnx_graph_count_initializer(graph); i++)
        TSLT_TRY(
            tslt_pb_move_values((tslt_pb_message *)TSLT_PB(tslt_onnx_graph_initializer(graph, i)),
                                lies_in_hole, self, error));
    return TSLT_OK;
}

tslt_status tslt_onnx_parse_outline(tslt_arena *arena, const tslt_source *source,
                                    tslt_pb_message **out, tslt_error *error) {
    const tslt_pb_type *type = tslt_onnx_model_descriptor();
    /* Pages that are never touched cost nothing. */
    outline self = {.arena = arena,
                    .source = source,
                    .copy = source->size <= TSLT_PB_MAX_SIZE ? calloc(source->size, 1) : NULL};
    self.is_abandoned = !self.copy;
    tslt_status status = copy_message(&self, IN_MODEL, 0, source->size, error);
    if (status != TSLT_OK || self.is_abandoned) {
        free(self.copy);
        return status == TSLT_OK ? tslt_pb_parse_source(arena, type, source, out, error) : status;
    }
    TSLT_NEED(tslt_arena_own(arena, free, self.copy), error);
    const tslt_source *copy = tslt_source_of_memory(arena, self.copy, source->size, source->name);
    TSLT_NEED(copy, error);
    TSLT_TRY(tslt_pb_parse_source(arena, type, copy, out, error));
    return fill_holes(&self, (const tslt_onnx_model *)*out, error);
}
