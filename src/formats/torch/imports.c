/* What loading a file's pickles would import, and whether PyTorch's restricted loader takes it. */
#include "formats/torch/allowed_generated.h"
#include "formats/torch/torch.h"
#include "wire/pickle/opcodes.h"

#include <stdlib.h>

static int by_name(const void *sought, const void *row) {
    return tslt_string_compare(*(const tslt_string *)sought,
                               tslt_string_of(*(const char *const *)row));
}

bool tslt_torch_allows(tslt_string global) {
    return bsearch(&global, allowed_globals, TSLT_COUNT(allowed_globals), sizeof *allowed_globals,
                   by_name) != NULL;
}

static bool has_restricted_opcodes(const tslt_pickle *pickle) {
    static const uint8_t allowed[] = {
        TSLT_OP_PROTO,           TSLT_OP_STOP,        TSLT_OP_MARK,
        TSLT_OP_GLOBAL,          TSLT_OP_REDUCE,      TSLT_OP_NEWOBJ,
        TSLT_OP_BUILD,           TSLT_OP_BINPERSID,   TSLT_OP_NONE,
        TSLT_OP_NEWTRUE,         TSLT_OP_NEWFALSE,    TSLT_OP_BININT,
        TSLT_OP_BININT1,         TSLT_OP_BININT2,     TSLT_OP_LONG1,
        TSLT_OP_BINFLOAT,        TSLT_OP_BINUNICODE,  TSLT_OP_TUPLE,
        TSLT_OP_SHORT_BINSTRING, TSLT_OP_TUPLE1,      TSLT_OP_EMPTY_TUPLE,
        TSLT_OP_TUPLE2,          TSLT_OP_TUPLE3,      TSLT_OP_EMPTY_LIST,
        TSLT_OP_APPEND,          TSLT_OP_APPENDS,     TSLT_OP_EMPTY_DICT,
        TSLT_OP_SETITEM,         TSLT_OP_SETITEMS,    TSLT_OP_EMPTY_SET,
        TSLT_OP_BINPUT,          TSLT_OP_LONG_BINPUT, TSLT_OP_BINGET,
        TSLT_OP_LONG_BINGET};
    for (size_t opcode = 0; opcode < TSLT_COUNT(pickle->uses_opcode); opcode++)
        if (pickle->uses_opcode[opcode] && !memchr(allowed, (int)opcode, sizeof allowed))
            return false;
    return true;
}

tslt_status tslt_torch_warn(tslt_file *file, const char *code, const char *message,
                            tslt_error *error) {
    tslt_torch_file *state = file->state;
    for (size_t i = 0; i < state->warnings.count; i++)
        if (strcmp(state->warnings.items[i].code, code) == 0)
            return TSLT_OK;
    TSLT_NEED(message && TSLT_PUSH(file->arena, state->warnings,
                                   (tslt_torch_warning){.code = code, .message = message}),
              error);
    return TSLT_OK;
}

tslt_status tslt_torch_read_pickle(tslt_file *file, tslt_blob input, uint64_t origin,
                                   tslt_pickle *out, tslt_error *error) {
    tslt_torch_file *state = file->state;
    TSLT_TRY(tslt_pickle_read(file->arena, input, origin, out, error));
    for (size_t i = 0; i < out->globals.count; i++) {
        tslt_string name = out->globals.items[i]->text;
        TSLT_TRY(tslt_file_add_import(file, name, error));
        state->is_restricted &= tslt_torch_allows(name);
    }
    if (has_restricted_opcodes(out))
        return TSLT_OK;
    state->is_restricted = false;
    return tslt_torch_warn(file, "pickle_protocol",
                           "torch.load(weights_only=True) would refuse the pickle's opcodes, as it "
                           "does those of protocols after 2",
                           error);
}
