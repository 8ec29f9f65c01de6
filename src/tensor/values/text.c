/* A tensor's values as text. */
#include "base/buffer.h"
#include "base/float_mode.h"
#include "tenslate/core/values.h"
#include "tensor/seekable.h"
#include "tensor/values/walk.h"

/* NumPy's defaults. */
#define THRESHOLD 1000
#define EDGE 3
/* It holds an elided row of float32. */
#define LINE_WIDTH 100
/* Many short axes would still print millions of values. */
#define MAX_CELLS 8000
/* Of a sparse tensor, at each end. */
#define EDGE_ENTRIES 10

/* The positions that are printed along an axis: the first `head`, and the last `tail`. */
typedef struct shown {
    int64_t head, tail;
} shown;

typedef struct printer {
    tslt_arena *arena;
    const tslt_tensor *tensor;
    tslt_string_cursor values; /* only its blob, for numbers */
    shown axes[TSLT_MAX_RANK];
    TSLT_LIST(const char *) cells;
    size_t printed;
    size_t left, right; /* the widest whole part, and the widest rest */
    size_t line_start;
    tslt_buffer text;
} printer;

/* Values are read in rising order. */
static tslt_status read_value(printer *self, uint64_t index, tslt_phrase *out, tslt_error *error) {
    tslt_dtype dtype = self->tensor->dtype;
    if (dtype == TSLT_STRING)
        return tslt_string_cursor_quote(&self->values, index, out, error);
    uint8_t bytes[16];
    size_t lead = tslt_dtype_bits(dtype) < 8 ? index % 4 : 0;
    TSLT_TRY(tslt_blob_read(&self->values.blob, tslt_dtype_size(dtype, index - lead),
                            tslt_dtype_size(dtype, lead + 1), bytes, error));
    *out = tslt_element_text(dtype, bytes, lead);
    return TSLT_OK;
}

static void choose_positions(printer *self) {
    uint64_t cells = 1;
    for (size_t axis = self->tensor->rank; axis-- > 0;) {
        int64_t length = self->tensor->shape[axis];
        bool is_elided = self->tensor->count > THRESHOLD && length > 2 * EDGE;
        shown wanted = is_elided ? (shown){EDGE, EDGE} : (shown){length, 0};
        bool has_room = cells * (uint64_t)(wanted.head + wanted.tail) <= MAX_CELLS;
        self->axes[axis] = has_room ? wanted : (shown){1, 0};
        cells *= (uint64_t)(self->axes[axis].head + self->axes[axis].tail);
    }
}

/* Numbers line up on their points. */
static size_t whole_part(const printer *self, const char *cell) {
    return strcspn(cell, self->tensor->dtype == TSLT_BOOL ? "" : ".e");
}

static tslt_status add_cell(printer *self, uint64_t index, tslt_error *error) {
    tslt_phrase value;
    TSLT_TRY(read_value(self, index, &value, error));
    tslt_string cell = tslt_arena_string(self->arena, tslt_string_of(value.text));
    TSLT_NEED(cell.data && TSLT_PUSH(self->arena, self->cells, cell.data), error);
    self->left = tslt_max(self->left, whole_part(self, cell.data));
    self->right = tslt_max(self->right, cell.size - whole_part(self, cell.data));
    return TSLT_OK;
}

static tslt_status read_cells(printer *self, size_t axis, uint64_t index, tslt_error *error) {
    if (axis == self->tensor->rank)
        return add_cell(self, index, error);
    shown part = self->axes[axis];
    int64_t length = self->tensor->shape[axis];
    for (int64_t i = 0; i < length; i = i + 1 == part.head ? length - part.tail : i + 1)
        TSLT_TRY(read_cells(self, axis + 1, index * (uint64_t)length + (uint64_t)i, error));
    return TSLT_OK;
}

static void break_line(printer *self, size_t breaks, size_t indent) {
    while (self->text.size && self->text.data[self->text.size - 1] == ' ')
        self->text.size--;
    tslt_buffer_fill(&self->text, '\n', breaks);
    self->line_start = self->text.size;
    tslt_buffer_fill(&self->text, ' ', indent);
}

/* Comes between two items along `axis`; `width` is that of the second, if it is a value. */
static void separate(printer *self, size_t axis, size_t width) {
    size_t rank = self->tensor->rank;
    if (axis + 1 < rank)
        break_line(self, tslt_min(rank - axis - 1, 3), axis + 1);
    else if (self->text.size - self->line_start + 1 + width + rank > LINE_WIDTH)
        break_line(self, 1, rank);
    else
        tslt_buffer_text(&self->text, " ");
}

static size_t next_width(const printer *self) {
    return self->tensor->dtype == TSLT_STRING ? strlen(self->cells.items[self->printed])
                                              : self->left + self->right;
}

static void print_cell(printer *self) {
    size_t padding = next_width(self) - strlen(self->cells.items[self->printed]);
    const char *cell = self->cells.items[self->printed++];
    size_t before = padding ? self->left - whole_part(self, cell) : 0;
    tslt_buffer_fill(&self->text, ' ', before);
    tslt_buffer_text(&self->text, cell);
    tslt_buffer_fill(&self->text, ' ', padding - before);
}

static void print_axis(printer *self, size_t axis) {
    if (axis == self->tensor->rank) {
        print_cell(self);
        return;
    }
    shown part = self->axes[axis];
    tslt_buffer_text(&self->text, "[");
    for (int64_t i = 0; i < part.head + part.tail; i++) {
        if (i)
            separate(self, axis, next_width(self));
        print_axis(self, axis + 1);
        if (i + 1 == part.head && part.head + part.tail < self->tensor->shape[axis]) {
            separate(self, axis, 3);
            tslt_buffer_text(&self->text, "...");
        }
    }
    tslt_buffer_text(&self->text, "]");
}

static tslt_status print_dense(printer *self, tslt_error *error) {
    choose_positions(self);
    TSLT_TRY(read_cells(self, 0, 0, error));
    print_axis(self, 0);
    return TSLT_OK;
}

static tslt_phrase place_text(const tslt_tensor *tensor, uint64_t entry) {
    int64_t place[TSLT_MAX_RANK];
    tslt_stored_place(tensor, entry, place);
    return tslt_shape_text(place, tensor->rank);
}

static tslt_status print_sparse(printer *self, tslt_error *error) {
    uint64_t nnz = self->tensor->sparse->nnz, entries[2 * EDGE_ENTRIES];
    size_t count = tslt_min(nnz, TSLT_COUNT(entries)), width = 0;
    for (size_t i = 0; i < count; i++) {
        entries[i] = i < EDGE_ENTRIES ? i : nnz - count + i;
        width = tslt_max(width, strlen(place_text(self->tensor, entries[i]).text));
        TSLT_TRY(add_cell(self, entries[i], error));
    }
    for (size_t i = 0; i < count; i++) {
        if (i)
            break_line(self, 1, 0);
        if (i == EDGE_ENTRIES && count < nnz)
            tslt_buffer_text(&self->text, "...\n");
        tslt_buffer_printf(&self->text, "%-*s  ", (int)width,
                           place_text(self->tensor, entries[i]).text);
        print_cell(self);
    }
    break_line(self, 0, 0);
    return TSLT_OK;
}

static tslt_status print(printer *self, const tslt_tensor *tensor, tslt_error *error) {
    TSLT_NEED(self->arena, error);
    TSLT_TRY(tslt_tensor_merged(self->arena, tensor, &self->tensor, error));
    /* Skipping to the last rows would otherwise rearrange all those before them. */
    if (self->tensor->stored && !self->tensor->sparse)
        TSLT_TRY(tslt_tensor_seekable(self->tensor, &self->tensor, error));
    self->values.blob = tslt_stored_values(self->tensor);
    if (!tslt_stored_count(self->tensor))
        tslt_buffer_text(&self->text, "[]");
    else
        TSLT_TRY(self->tensor->sparse ? print_sparse(self, error) : print_dense(self, error));
    TSLT_NEED(tslt_buffer_string(&self->text).data, error);
    return TSLT_OK;
}

tslt_status tslt_tensor_text(const tslt_tensor *tensor, char **out, tslt_error *error) {
    TSLT_DEFAULT_FLOAT_MODE;
    printer self = {.arena = tslt_arena_new()};
    tslt_status status = print(&self, tensor, error);
    if (status != TSLT_OK)
        tslt_buffer_free(&self.text);
    *out = self.text.data;
    tslt_window_close(&self.values.window);
    tslt_arena_release(self.arena);
    return tslt_in_tensor(status, tensor, error);
}
