#include "wire/pickle/write.h"

#include "base/buffer.h"
#include "base/limits.h"
#include "wire/pickle/opcodes.h"

typedef tslt_pickle_value value;

value *tslt_pickle_make(tslt_pickle_maker *maker, value model) {
    model.number = maker->value_count++;
    value *made = maker->failed ? NULL : tslt_arena_copy(maker->arena, &model, sizeof model);
    maker->failed = !made;
    return made ? made : &maker->spare;
}

value *tslt_pickle_make_integer(tslt_pickle_maker *maker, int64_t integer) {
    return tslt_pickle_make(maker, (value){.kind = TSLT_PICKLE_INTEGER, .integer = integer});
}

value *tslt_pickle_make_bool(tslt_pickle_maker *maker, bool truth) {
    return tslt_pickle_make(maker, (value){.kind = TSLT_PICKLE_BOOL, .integer = truth});
}

value *tslt_pickle_make_text(tslt_pickle_maker *maker, tslt_string text) {
    maker->failed |= !text.data && text.size;
    return tslt_pickle_make(
        maker, (value){.kind = TSLT_PICKLE_TEXT, .text = text.size ? text : TSLT_LITERAL("")});
}

value *tslt_pickle_make_global(tslt_pickle_maker *maker, const char *name) {
    return tslt_pickle_make(maker, (value){.kind = TSLT_PICKLE_GLOBAL,
                                           .is_shared = true,
                                           .text = tslt_string_of(name),
                                           .module_size = strrchr(name, '.') - name});
}

value *tslt_pickle_make_list(tslt_pickle_maker *maker, tslt_pickle_kind kind,
                             const value *const *items, size_t count) {
    value model = {.kind = kind, .list = {.count = count, .capacity = count}};
    if (count && !(model.list.items = tslt_arena_copy(maker->arena, items, count * sizeof *items)))
        maker->failed = true;
    return tslt_pickle_make(maker, model);
}

void tslt_pickle_append(tslt_pickle_maker *maker, value *list, const value *item) {
    maker->failed = maker->failed || !TSLT_PUSH(maker->arena, list->list, item);
}

value *tslt_pickle_make_object(tslt_pickle_maker *maker, tslt_pickle_object object) {
    value model = {.kind = TSLT_PICKLE_OBJECT,
                   .object = tslt_arena_copy(maker->arena, &object, sizeof object)};
    maker->failed |= !model.object;
    return tslt_pickle_make(maker, model);
}

value *tslt_pickle_make_call(tslt_pickle_maker *maker, const value *callable,
                             const value *arguments) {
    return tslt_pickle_make_object(maker, (tslt_pickle_object){.opcode = TSLT_OP_REDUCE,
                                                               .callable = callable,
                                                               .arguments = arguments});
}

typedef struct writer {
    tslt_arena *arena;
    tslt_pickle_replacer replace;
    void *user;
    tslt_error *error;
    tslt_buffer bytes;
    TSLT_LIST(tslt_blob) parts; /* what comes before `bytes` */
    TSLT_LIST(uint32_t) memo;   /* by a value's number: its memo index plus 1, or 0 */
    uint32_t memo_count;
    unsigned depth;
} writer;

static tslt_status write_value(writer *self, const value *written);

/* An opcode, and the low `size` bytes of its operand. */
static void emit_with(writer *self, uint8_t opcode, uint64_t operand, size_t size) {
    tslt_buffer_append(&self->bytes, &opcode, 1);
    tslt_buffer_append(&self->bytes, &operand, size);
}

static void emit(writer *self, uint8_t opcode) {
    emit_with(self, opcode, 0, 0);
}

static tslt_status finish_part(writer *self) {
    tslt_string part = tslt_buffer_finish(&self->bytes, self->arena);
    self->bytes = (tslt_buffer){0};
    TSLT_NEED(part.data &&
                  TSLT_PUSH(self->arena, self->parts, tslt_blob_of_memory(part.data, part.size)),
              self->error);
    return TSLT_OK;
}

static tslt_status remember(writer *self, const value *written) {
    if (!written->is_shared)
        return TSLT_OK;
    while (self->memo.count <= written->number)
        TSLT_NEED(TSLT_PUSH(self->arena, self->memo, 0), self->error);
    bool is_short = self->memo_count <= UINT8_MAX;
    emit_with(self, is_short ? TSLT_OP_BINPUT : TSLT_OP_LONG_BINPUT, self->memo_count,
              is_short ? 1 : 4);
    self->memo.items[written->number] = ++self->memo_count;
    return TSLT_OK;
}

static void write_integer(writer *self, int64_t integer) {
    if (integer == (uint8_t)integer) {
        emit_with(self, TSLT_OP_BININT1, (uint64_t)integer, 1);
    } else if (integer == (int32_t)integer) {
        emit_with(self, TSLT_OP_BININT, (uint64_t)integer, 4);
    } else {
        emit_with(self, TSLT_OP_LONG1, sizeof integer, 1);
        tslt_buffer_append(&self->bytes, &integer, sizeof integer);
    }
}

static tslt_status write_text(writer *self, const value *text) {
    /* The opcodes whose lengths take 1, 4 and 8 bytes. */
    static const uint8_t opcodes[][3] = {
        [TSLT_PICKLE_BIG_INTEGER] = {TSLT_OP_LONG1, TSLT_OP_LONG4},
        [TSLT_PICKLE_TEXT] = {0, TSLT_OP_BINUNICODE, TSLT_OP_BINUNICODE8},
        [TSLT_PICKLE_OLD_STRING] = {TSLT_OP_SHORT_BINSTRING, TSLT_OP_BINSTRING},
        [TSLT_PICKLE_BYTES] = {TSLT_OP_SHORT_BINBYTES, TSLT_OP_BINBYTES, TSLT_OP_BINBYTES8},
        [TSLT_PICKLE_BYTEARRAY] = {0, 0, TSLT_OP_BYTEARRAY8}};
    const uint8_t *choices = opcodes[text->kind];
    uint64_t size = text->text.size;
    size_t form = size <= UINT8_MAX && choices[0] ? 0 : size <= UINT32_MAX && choices[1] ? 1 : 2;
    emit_with(self, choices[form], size, form ? 4 * form : 1);
    if (text->text.data) {
        tslt_buffer_add(&self->bytes, text->text);
        return TSLT_OK;
    }
    TSLT_TRY(finish_part(self));
    TSLT_NEED(TSLT_PUSH(self->arena, self->parts, *text->in_input), self->error);
    return TSLT_OK;
}

static void write_global(writer *self, const value *global) {
    size_t split = global->module_size;
    tslt_string names[] = {
        {.data = global->text.data, .size = split},
        {.data = global->text.data + split + 1, .size = global->text.size - split - 1}};
    /* A newline would end GLOBAL's line, and what follows it would run as opcodes. */
    bool by_stack = memchr(global->text.data, '\n', global->text.size);
    if (!by_stack)
        emit(self, TSLT_OP_GLOBAL);
    for (size_t i = 0; i < TSLT_COUNT(names); i++) {
        if (by_stack)
            emit_with(self, TSLT_OP_BINUNICODE, names[i].size, 4);
        tslt_buffer_add(&self->bytes, names[i]);
        tslt_buffer_text(&self->bytes, by_stack ? "" : "\n");
    }
    if (by_stack)
        emit(self, TSLT_OP_STACK_GLOBAL);
}

static tslt_status write_items(writer *self, const value *list) {
    for (size_t i = 0; i < list->list.count; i++)
        TSLT_TRY(write_value(self, list->list.items[i]));
    return TSLT_OK;
}

static tslt_status write_marked(writer *self, const value *list, uint8_t opcode) {
    emit(self, TSLT_OP_MARK);
    TSLT_TRY(write_items(self, list));
    emit(self, opcode);
    return TSLT_OK;
}

/* A mutable container is remembered before it is filled, since it may hold itself. */
static tslt_status write_mutable(writer *self, const value *list, uint8_t start, uint8_t fill) {
    emit(self, start);
    TSLT_TRY(remember(self, list));
    return list->list.count ? write_marked(self, list, fill) : TSLT_OK;
}

static tslt_status write_part(writer *self, const value *part, uint8_t opcode) {
    if (part && self->replace)
        TSLT_TRY(self->replace(self->user, &part, self->error));
    return part && part->list.count ? write_marked(self, part, opcode) : TSLT_OK;
}

static tslt_status write_object(writer *self, const value *written) {
    const tslt_pickle_object *object = written->object;
    bool is_old = object->opcode == TSLT_OP_OBJ;
    if (is_old)
        emit(self, TSLT_OP_MARK);
    TSLT_TRY(write_value(self, object->callable));
    TSLT_TRY(is_old ? write_items(self, object->arguments) : write_value(self, object->arguments));
    if (object->keywords)
        TSLT_TRY(write_value(self, object->keywords));
    emit(self, object->opcode);
    TSLT_TRY(remember(self, written));
    TSLT_TRY(write_part(self, object->items, TSLT_OP_APPENDS));
    TSLT_TRY(write_part(self, object->entries, TSLT_OP_SETITEMS));
    if (object->state) {
        TSLT_TRY(write_value(self, object->state));
        emit(self, TSLT_OP_BUILD);
    }
    return TSLT_OK;
}

static tslt_status write_new(writer *self, const value *written) {
    switch (written->kind) {
    case TSLT_PICKLE_LIST:
        return write_mutable(self, written, TSLT_OP_EMPTY_LIST, TSLT_OP_APPENDS);
    case TSLT_PICKLE_SET:
        return write_mutable(self, written, TSLT_OP_EMPTY_SET, TSLT_OP_ADDITEMS);
    case TSLT_PICKLE_DICT:
        return write_mutable(self, written, TSLT_OP_EMPTY_DICT, TSLT_OP_SETITEMS);
    case TSLT_PICKLE_OBJECT:
        return write_object(self, written);
    case TSLT_PICKLE_NONE:
        emit(self, TSLT_OP_NONE);
        break;
    case TSLT_PICKLE_BOOL:
        emit(self, written->integer ? TSLT_OP_NEWTRUE : TSLT_OP_NEWFALSE);
        break;
    case TSLT_PICKLE_INTEGER:
        write_integer(self, written->integer);
        break;
    case TSLT_PICKLE_FLOAT:
        emit_with(self, TSLT_OP_BINFLOAT, __builtin_bswap64(tslt_load_u64(&written->real)), 8);
        break;
    case TSLT_PICKLE_GLOBAL:
        write_global(self, written);
        break;
    case TSLT_PICKLE_FROZENSET:
        TSLT_TRY(write_marked(self, written, TSLT_OP_FROZENSET));
        break;
    case TSLT_PICKLE_TUPLE:
        if (written->list.count)
            TSLT_TRY(write_marked(self, written, TSLT_OP_TUPLE));
        else
            emit(self, TSLT_OP_EMPTY_TUPLE);
        break;
    case TSLT_PICKLE_PERSISTENT:
        TSLT_TRY(write_value(self, written->id));
        emit(self, TSLT_OP_BINPERSID);
        break;
    default:
        TSLT_TRY(write_text(self, written));
    }
    return remember(self, written);
}

static tslt_status write_value(writer *self, const value *written) {
    if (self->replace)
        TSLT_TRY(self->replace(self->user, &written, self->error));
    uint32_t known = written->number < self->memo.count ? self->memo.items[written->number] : 0;
    if (known) {
        bool is_short = known - 1 <= UINT8_MAX;
        emit_with(self, is_short ? TSLT_OP_BINGET : TSLT_OP_LONG_BINGET, known - 1,
                  is_short ? 1 : 4);
        return TSLT_OK;
    }
    /* An object takes up to three levels here for the one that its reader counts. */
    if (++self->depth > 3 * TSLT_MAX_PICKLE_DEPTH)
        return tslt_fail_limit(self->error, "the pickle is nested more than %d deep",
                               TSLT_MAX_PICKLE_DEPTH);
    TSLT_TRY(write_new(self, written));
    self->depth--;
    return TSLT_OK;
}

tslt_status tslt_pickle_write(tslt_pickle_maker *maker, const value *root, unsigned protocol,
                              tslt_pickle_replacer replace, void *user, tslt_blob *out,
                              tslt_error *error) {
    TSLT_NEED(!maker->failed, error);
    writer self = {.arena = maker->arena, .replace = replace, .user = user, .error = error};
    emit_with(&self, TSLT_OP_PROTO, protocol, 1);
    tslt_status status = write_value(&self, root);
    emit(&self, TSLT_OP_STOP);
    if (status == TSLT_OK)
        status = finish_part(&self);
    tslt_buffer_free(&self.bytes);
    TSLT_TRY(status);
    TSLT_NEED(!maker->failed, error);
    return tslt_blob_join(maker->arena, self.parts.items, self.parts.count, out, error);
}
