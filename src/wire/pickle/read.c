/* Following a pickle's opcodes, with records in place of imports and calls. */
#include "base/bytes.h"
#include "base/limits.h"
#include "base/number.h"
#include "wire/pickle/input.h"
#include "wire/pickle/opcodes.h"
#include "wire/pickle/pickle.h"

#define HIGHEST_PROTOCOL 5

typedef tslt_pickle_value value;

typedef struct reader {
    tslt_arena *arena;
    tslt_arena *scratch; /* for the three lists */
    tslt_pickle *pickle;
    tslt_error *error;
    tslt_pickle_input input;
    uint64_t offset; /* of the current opcode in the file */
    TSLT_LIST(value *) stack, memo;
    TSLT_LIST(size_t) marks;
    size_t memo_entries;
    value *small_integers[256];
} reader;

/* The size of the little-endian number that follows each opcode. */
static const uint8_t operand_sizes[256] = {
    [TSLT_OP_PROTO] = 1,       [TSLT_OP_FRAME] = 8,          [TSLT_OP_BININT1] = 1,
    [TSLT_OP_BININT2] = 2,     [TSLT_OP_BININT] = 4,         [TSLT_OP_BINFLOAT] = 8,
    [TSLT_OP_LONG1] = 1,       [TSLT_OP_LONG4] = 4,          [TSLT_OP_SHORT_BINSTRING] = 1,
    [TSLT_OP_BINSTRING] = 4,   [TSLT_OP_BINUNICODE] = 4,     [TSLT_OP_SHORT_BINUNICODE] = 1,
    [TSLT_OP_BINUNICODE8] = 8, [TSLT_OP_SHORT_BINBYTES] = 1, [TSLT_OP_BINBYTES] = 4,
    [TSLT_OP_BINBYTES8] = 8,   [TSLT_OP_BYTEARRAY8] = 8,     [TSLT_OP_BINGET] = 1,
    [TSLT_OP_LONG_BINGET] = 4, [TSLT_OP_BINPUT] = 1,         [TSLT_OP_LONG_BINPUT] = 4};

/* A macro, so that the compiler sees the status. */
#define fail_damaged(self, what)                                                                   \
    tslt_fail_at((self)->error, "bad_pickle", (self)->offset, "the pickle is damaged: " what)

static tslt_status push(reader *self, value *pushed) {
    TSLT_NEED(pushed && TSLT_PUSH(self->scratch, self->stack, pushed), self->error);
    return TSLT_OK;
}

/* NULL if memory runs out. */
static value *make(reader *self, value model) {
    value *made = tslt_arena_allocate(self->arena, sizeof *made);
    if (made) {
        *made = model;
        made->number = self->pickle->value_count++;
    }
    return made;
}

/* The top `count` values, which must all lie above the last mark. They stay on the stack. */
static tslt_status peek(reader *self, size_t count, value ***out) {
    size_t floor = self->marks.count ? self->marks.items[self->marks.count - 1] : 0;
    if (self->stack.count - floor < count)
        return fail_damaged(self, "an opcode lacks the values that it works on");
    *out = count ? self->stack.items + self->stack.count - count : NULL;
    return TSLT_OK;
}

/* The same, but they leave the stack, and are valid until the next push. */
static tslt_status pop(reader *self, size_t count, value ***out) {
    TSLT_TRY(peek(self, count, out));
    self->stack.count -= count;
    return TSLT_OK;
}

/* Removes the last mark, and counts the values above it. */
static tslt_status pop_mark(reader *self, size_t *count) {
    *count = 0;
    if (!self->marks.count)
        return fail_damaged(self, "an opcode lacks its mark");
    *count = self->stack.count - self->marks.items[--self->marks.count];
    return TSLT_OK;
}

static tslt_status push_integer(reader *self, int64_t integer) {
    value model = {.kind = TSLT_PICKLE_INTEGER, .integer = integer};
    if ((uint64_t)integer >= TSLT_COUNT(self->small_integers))
        return push(self, make(self, model));
    if (!self->small_integers[integer])
        self->small_integers[integer] = make(self, model);
    return push(self, self->small_integers[integer]);
}

static tslt_status push_text(reader *self, tslt_pickle_kind kind, uint64_t size) {
    value model = {.kind = kind, .text.size = size};
    if (size > TSLT_PICKLE_LONGEST_COPY) {
        tslt_blob *payload = TSLT_NEW(self->arena, tslt_blob);
        TSLT_NEED(payload, self->error);
        TSLT_TRY(tslt_pickle_skip(&self->input, size, payload, self->error));
        model.in_input = payload;
    } else {
        const uint8_t *bytes;
        TSLT_TRY(tslt_pickle_take(&self->input, size, &bytes, self->error));
        model.text.data = (const char *)bytes;
        model.text = tslt_arena_string(self->arena, model.text);
        TSLT_NEED(model.text.data, self->error);
    }
    return push(self, make(self, model));
}

static tslt_status push_long(reader *self, uint64_t size) {
    if (size > sizeof(int64_t))
        return push_text(self, TSLT_PICKLE_BIG_INTEGER, size);
    const uint8_t *bytes;
    TSLT_TRY(tslt_pickle_take(&self->input, size, &bytes, self->error));
    int64_t integer = size && bytes[size - 1] & 0x80 ? -1 : 0;
    tslt_copy(&integer, bytes, size);
    return push_integer(self, integer);
}

/* Python 2 writes an int past 32 bits in decimal. */
static tslt_status push_decimal(reader *self) {
    tslt_string line;
    int64_t integer;
    TSLT_TRY(tslt_pickle_take_line(&self->input, &line, self->error));
    if (tslt_parse_i64(line.data, line.data + line.size, &integer) != line.data + line.size)
        return fail_damaged(self, "an integer is not valid");
    return push_integer(self, integer);
}

static tslt_status push_float(reader *self, uint64_t big_endian) {
    uint64_t bits = __builtin_bswap64(big_endian);
    return push(self, make(self, (value){.kind = TSLT_PICKLE_FLOAT, .real = tslt_load_f64(&bits)}));
}

static tslt_status push_sequence(reader *self, tslt_pickle_kind kind, size_t count) {
    value **items;
    if (kind == TSLT_PICKLE_DICT && count % 2)
        return fail_damaged(self, "a key has no value");
    TSLT_TRY(pop(self, count, &items));
    value model = {.kind = kind, .list = {.count = count, .capacity = count}};
    if (count)
        TSLT_NEED(model.list.items = tslt_arena_copy(self->arena, items, count * sizeof *items),
                  self->error);
    return push(self, make(self, model));
}

static tslt_status push_marked(reader *self, tslt_pickle_kind kind) {
    size_t count;
    TSLT_TRY(pop_mark(self, &count));
    return push_sequence(self, kind, count);
}

/* Moves `count` values into the list, set, dict or object below them. */
static tslt_status extend(reader *self, tslt_pickle_kind kind, size_t count) {
    value **top;
    TSLT_TRY(peek(self, count + 1, &top));
    value *target = top[0];
    if (target->kind == TSLT_PICKLE_OBJECT && kind != TSLT_PICKLE_SET) {
        value **part = kind == TSLT_PICKLE_DICT ? &target->object->entries : &target->object->items;
        TSLT_NEED(*part || (*part = make(self, (value){.kind = kind, .list = {0}})), self->error);
        target = *part;
    }
    if (target->kind != kind || (kind == TSLT_PICKLE_DICT && count % 2))
        return fail_damaged(self, "items are added to what cannot take them");
    for (size_t i = 1; i <= count; i++)
        TSLT_NEED(TSLT_PUSH(self->arena, target->list, top[i]), self->error);
    self->stack.count -= count;
    return TSLT_OK;
}

static tslt_status extend_marked(reader *self, tslt_pickle_kind kind) {
    size_t count;
    TSLT_TRY(pop_mark(self, &count));
    return extend(self, kind, count);
}

static tslt_status push_global(reader *self, tslt_string module, tslt_string name) {
    size_t size = module.size + 1 + name.size;
    char *joined = tslt_arena_zeroed(self->arena, size + 1, 1);
    TSLT_NEED(joined, self->error);
    tslt_copy(joined, module.data, module.size);
    joined[module.size] = '.';
    tslt_copy(joined + module.size + 1, name.data, name.size);
    value *global = make(self, (value){.kind = TSLT_PICKLE_GLOBAL,
                                       .text = {.data = joined, .size = size},
                                       .module_size = module.size});
    TSLT_NEED(global && TSLT_PUSH(self->arena, self->pickle->globals, global), self->error);
    if (self->pickle->globals.count > TSLT_MAX_PICKLE_IMPORTS)
        return tslt_fail_limit(self->error, "the pickle has more than %d imports",
                               TSLT_MAX_PICKLE_IMPORTS);
    return push(self, global);
}

static tslt_status read_global(reader *self) {
    tslt_string module, name;
    TSLT_TRY(tslt_pickle_take_line(&self->input, &module, self->error));
    module = tslt_arena_string(self->scratch, module);
    TSLT_NEED(module.data, self->error);
    TSLT_TRY(tslt_pickle_take_line(&self->input, &name, self->error));
    return push_global(self, module, name);
}

static tslt_status read_stack_global(reader *self) {
    value **names;
    TSLT_TRY(pop(self, 2, &names));
    tslt_string module = tslt_pickle_text(names[0]), name = tslt_pickle_text(names[1]);
    if (!module.size || !name.size)
        return fail_damaged(self, "what it imports is not a name");
    return push_global(self, module, name);
}

static tslt_status push_object(reader *self, uint8_t opcode) {
    value **parts;
    TSLT_TRY(pop(self, opcode == TSLT_OP_NEWOBJ_EX ? 3 : 2, &parts));
    if (parts[1]->kind != TSLT_PICKLE_TUPLE)
        return fail_damaged(self, "the arguments of a call are not a tuple");
    tslt_pickle_object *object = tslt_arena_allocate(self->arena, sizeof *object);
    TSLT_NEED(object, self->error);
    *object = (tslt_pickle_object){.opcode = opcode,
                                   .callable = parts[0],
                                   .arguments = parts[1],
                                   .keywords = opcode == TSLT_OP_NEWOBJ_EX ? parts[2] : NULL};
    return push(self, make(self, (value){.kind = TSLT_PICKLE_OBJECT, .object = object}));
}

/* An instance of one of Python 2's old classes: the class, then its arguments. */
static tslt_status push_old_instance(reader *self) {
    size_t count;
    TSLT_TRY(pop_mark(self, &count));
    if (!count)
        return fail_damaged(self, "an instance has no class");
    TSLT_TRY(push_sequence(self, TSLT_PICKLE_TUPLE, count - 1));
    return push_object(self, TSLT_OP_OBJ);
}

static tslt_status set_state(reader *self) {
    value **top;
    TSLT_TRY(peek(self, 2, &top));
    if (top[0]->kind != TSLT_PICKLE_OBJECT || top[0]->object->state)
        return fail_damaged(self, "it sets the state of what is not a new object");
    top[0]->object->state = top[1];
    self->stack.count--;
    return TSLT_OK;
}

static tslt_status push_persistent(reader *self) {
    value **id;
    TSLT_TRY(pop(self, 1, &id));
    value *made = make(self, (value){.kind = TSLT_PICKLE_PERSISTENT, .id = *id});
    TSLT_NEED(made && TSLT_PUSH(self->arena, self->pickle->persistent, made), self->error);
    return push(self, made);
}

static tslt_status memoize(reader *self, uint64_t index) {
    value **top;
    TSLT_TRY(peek(self, 1, &top));
    /* Picklers count up, so a few bytes need never claim a large table. */
    if (index > self->pickle->operation_count + UINT8_MAX)
        return fail_damaged(self, "a memo index is far past those before it");
    while (self->memo.count <= index)
        TSLT_NEED(TSLT_PUSH(self->scratch, self->memo, NULL), self->error);
    self->memo_entries += !self->memo.items[index];
    self->memo.items[index] = *top;
    return TSLT_OK;
}

static tslt_status push_again(reader *self, value *again) {
    if (!again)
        return fail_damaged(self, "it refers to a value that it has not made");
    again->is_shared = true;
    return push(self, again);
}

static tslt_status drop(reader *self, bool to_mark) {
    size_t count = 1;
    value **dropped;
    if (to_mark)
        TSLT_TRY(pop_mark(self, &count));
    self->pickle->drops_values = true;
    return pop(self, count, &dropped);
}

static tslt_status follow(reader *self, uint8_t opcode, uint64_t operand) {
    value **top;
    switch (opcode) {
    case TSLT_OP_PROTO:
        self->pickle->protocol = (unsigned)operand;
        return operand <= HIGHEST_PROTOCOL ? TSLT_OK
                                           : fail_damaged(self, "no such protocol exists");
    case TSLT_OP_FRAME:
    case TSLT_OP_READONLY_BUFFER:
        return TSLT_OK;
    case TSLT_OP_MARK:
        TSLT_NEED(TSLT_PUSH(self->scratch, self->marks, self->stack.count), self->error);
        return TSLT_OK;
    case TSLT_OP_NONE:
        return push(self, make(self, (value){.kind = TSLT_PICKLE_NONE}));
    case TSLT_OP_NEWTRUE:
    case TSLT_OP_NEWFALSE:
        return push(self, make(self, (value){.kind = TSLT_PICKLE_BOOL,
                                             .integer = opcode == TSLT_OP_NEWTRUE}));
    case TSLT_OP_BININT1:
    case TSLT_OP_BININT2:
        return push_integer(self, (int64_t)operand);
    case TSLT_OP_BININT:
        return push_integer(self, (int32_t)operand);
    case TSLT_OP_INT:
        return push_decimal(self);
    case TSLT_OP_LONG1:
    case TSLT_OP_LONG4:
        return push_long(self, operand);
    case TSLT_OP_BINFLOAT:
        return push_float(self, operand);
    case TSLT_OP_SHORT_BINUNICODE:
    case TSLT_OP_BINUNICODE:
    case TSLT_OP_BINUNICODE8:
        return push_text(self, TSLT_PICKLE_TEXT, operand);
    case TSLT_OP_SHORT_BINSTRING:
    case TSLT_OP_BINSTRING:
        return push_text(self, TSLT_PICKLE_OLD_STRING, operand);
    case TSLT_OP_SHORT_BINBYTES:
    case TSLT_OP_BINBYTES:
    case TSLT_OP_BINBYTES8:
        return push_text(self, TSLT_PICKLE_BYTES, operand);
    case TSLT_OP_BYTEARRAY8:
        return push_text(self, TSLT_PICKLE_BYTEARRAY, operand);
    case TSLT_OP_EMPTY_TUPLE:
        return push_sequence(self, TSLT_PICKLE_TUPLE, 0);
    case TSLT_OP_TUPLE1:
    case TSLT_OP_TUPLE2:
    case TSLT_OP_TUPLE3:
        return push_sequence(self, TSLT_PICKLE_TUPLE, opcode - TSLT_OP_TUPLE1 + 1);
    case TSLT_OP_EMPTY_LIST:
        return push_sequence(self, TSLT_PICKLE_LIST, 0);
    case TSLT_OP_EMPTY_SET:
        return push_sequence(self, TSLT_PICKLE_SET, 0);
    case TSLT_OP_EMPTY_DICT:
        return push_sequence(self, TSLT_PICKLE_DICT, 0);
    case TSLT_OP_TUPLE:
        return push_marked(self, TSLT_PICKLE_TUPLE);
    case TSLT_OP_LIST:
        return push_marked(self, TSLT_PICKLE_LIST);
    case TSLT_OP_FROZENSET:
        return push_marked(self, TSLT_PICKLE_FROZENSET);
    case TSLT_OP_DICT:
        return push_marked(self, TSLT_PICKLE_DICT);
    case TSLT_OP_APPEND:
        return extend(self, TSLT_PICKLE_LIST, 1);
    case TSLT_OP_SETITEM:
        return extend(self, TSLT_PICKLE_DICT, 2);
    case TSLT_OP_APPENDS:
        return extend_marked(self, TSLT_PICKLE_LIST);
    case TSLT_OP_ADDITEMS:
        return extend_marked(self, TSLT_PICKLE_SET);
    case TSLT_OP_SETITEMS:
        return extend_marked(self, TSLT_PICKLE_DICT);
    case TSLT_OP_GLOBAL:
        return read_global(self);
    case TSLT_OP_STACK_GLOBAL:
        return read_stack_global(self);
    case TSLT_OP_REDUCE:
    case TSLT_OP_NEWOBJ:
    case TSLT_OP_NEWOBJ_EX:
        return push_object(self, opcode);
    case TSLT_OP_OBJ:
        return push_old_instance(self);
    case TSLT_OP_BUILD:
        return set_state(self);
    case TSLT_OP_BINPERSID:
        return push_persistent(self);
    case TSLT_OP_BINPUT:
    case TSLT_OP_LONG_BINPUT:
        return memoize(self, operand);
    case TSLT_OP_MEMOIZE:
        return memoize(self, self->memo_entries);
    case TSLT_OP_BINGET:
    case TSLT_OP_LONG_BINGET:
        return push_again(self, operand < self->memo.count ? self->memo.items[operand] : NULL);
    case TSLT_OP_DUP:
        TSLT_TRY(peek(self, 1, &top));
        return push_again(self, *top);
    case TSLT_OP_POP:
    case TSLT_OP_POP_MARK:
        return drop(self, opcode == TSLT_OP_POP_MARK);
    default:
        return tslt_fail_at(self->error, "bad_pickle", self->offset,
                            "the pickle is damaged, or has an opcode that tenslate does not read: "
                            "0x%02x",
                            opcode);
    }
}

static tslt_status read_opcodes(reader *self) {
    tslt_pickle *pickle = self->pickle;
    for (; pickle->operation_count < TSLT_MAX_PICKLE_OPCODES; pickle->operation_count++) {
        const uint8_t *bytes;
        self->offset = self->input.origin + tslt_pickle_position(&self->input);
        TSLT_TRY(tslt_pickle_take(&self->input, 1, &bytes, self->error));
        uint8_t opcode = *bytes;
        pickle->uses_opcode[opcode] = true;
        if (opcode == TSLT_OP_STOP)
            return TSLT_OK;
        uint64_t operand = 0;
        TSLT_TRY(tslt_pickle_take(&self->input, operand_sizes[opcode], &bytes, self->error));
        for (size_t i = operand_sizes[opcode]; i-- > 0;)
            operand = operand << 8 | bytes[i];
        TSLT_TRY(follow(self, opcode, operand));
    }
    return tslt_fail_limit(self->error, "the pickle has more than %d opcodes",
                           TSLT_MAX_PICKLE_OPCODES);
}

tslt_status tslt_pickle_read(tslt_arena *arena, tslt_blob input, uint64_t origin, tslt_pickle *out,
                             tslt_error *error) {
    *out = (tslt_pickle){0};
    reader self = {.arena = arena,
                   .scratch = tslt_arena_new(),
                   .pickle = out,
                   .error = error,
                   .input = {.blob = input, .origin = origin}};
    TSLT_NEED(self.scratch, error);
    value **root;
    tslt_status status = read_opcodes(&self);
    if (status == TSLT_OK)
        status = pop(&self, 1, &root);
    if (status == TSLT_OK) {
        out->root = *root;
        out->size = tslt_pickle_position(&self.input);
        out->drops_values |= self.stack.count > 0;
    }
    tslt_window_close(&self.input.window);
    tslt_arena_release(self.scratch);
    return status;
}
