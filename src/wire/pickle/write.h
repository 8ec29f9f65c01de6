/* Making records, and writing them as a pickle. */
#ifndef TSLT_WIRE_PICKLE_WRITE_H
#define TSLT_WIRE_PICKLE_WRITE_H

#include "wire/pickle/pickle.h"

/* Set `arena`, and `value_count` to that of the pickle whose values the new ones will join. Once
 * memory runs out the calls give None, and writing fails. */
typedef struct tslt_pickle_maker {
    tslt_arena *arena;
    uint32_t value_count;
    bool failed;
    tslt_pickle_value spare; /* that None */
} tslt_pickle_maker;

/* A new value like `model`. Set `is_shared` on one that must be a single object wherever it is. */
tslt_pickle_value *tslt_pickle_make(tslt_pickle_maker *maker, tslt_pickle_value model);

tslt_pickle_value *tslt_pickle_make_integer(tslt_pickle_maker *maker, int64_t integer);
tslt_pickle_value *tslt_pickle_make_bool(tslt_pickle_maker *maker, bool truth);
/* These two borrow their text. A global is given as "module.name". */
tslt_pickle_value *tslt_pickle_make_text(tslt_pickle_maker *maker, tslt_string text);
tslt_pickle_value *tslt_pickle_make_global(tslt_pickle_maker *maker, const char *name);

/* A tuple, list or dict of a copy of `items`. */
tslt_pickle_value *tslt_pickle_make_list(tslt_pickle_maker *maker, tslt_pickle_kind kind,
                                         const tslt_pickle_value *const *items, size_t count);
#define TSLT_PICKLE_TUPLE_OF(maker, ...)                                                           \
    tslt_pickle_make_list(maker, TSLT_PICKLE_TUPLE, (const tslt_pickle_value *[]){__VA_ARGS__},    \
                          TSLT_COUNT(((const tslt_pickle_value *[]){__VA_ARGS__})))
void tslt_pickle_append(tslt_pickle_maker *maker, tslt_pickle_value *list,
                        const tslt_pickle_value *item);

tslt_pickle_value *tslt_pickle_make_object(tslt_pickle_maker *maker, tslt_pickle_object object);
tslt_pickle_value *tslt_pickle_make_call(tslt_pickle_maker *maker,
                                         const tslt_pickle_value *callable,
                                         const tslt_pickle_value *arguments);

/* Is asked about each value before it is written, and may put another in its place. */
typedef tslt_status (*tslt_pickle_replacer)(void *user, const tslt_pickle_value **value,
                                            tslt_error *error);

/* The pickle, whose long payloads are still lazy. `replace` may be NULL. For the kinds of value
 * that protocol 2 has, it uses only opcodes that PyTorch's restricted loader takes. */
tslt_status tslt_pickle_write(tslt_pickle_maker *maker, const tslt_pickle_value *root,
                              unsigned protocol, tslt_pickle_replacer replace, void *user,
                              tslt_blob *out, tslt_error *error);

#endif
