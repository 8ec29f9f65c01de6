/* Finding a checkpoint's tensors by the names that a model has for them. */
#ifndef TSLT_JOBS_MATCH_NAMES_H
#define TSLT_JOBS_MATCH_NAMES_H

#include "base/buffer.h"
#include "base/text.h"
#include "passes/weights.h"

/* Wrappers put a prefix on either side's names, such as "module." or "state_dict.". */
typedef struct tslt_name_index {
    tslt_arena *arena;
    const tslt_string *names; /* the checkpoint's; one with no `data` is left out */
    size_t count;
    tslt_string own_prefix, other_prefix; /* of the checkpoint's names, and of the model's */
    bool is_prefix_doubtful;              /* another pair of prefixes fits as many names */
    tslt_map exact, modules;
    size_t *next_in_module;
} tslt_name_index;

/* Borrows the names, and chooses the prefixes under which most of `others` are found. */
tslt_status tslt_name_index_init(tslt_name_index *index, tslt_arena *arena,
                                 const tslt_string *names, size_t count,
                                 const tslt_name_list *others, tslt_error *error);

/* The same with the names that a model's weights and nodes suggest. */
tslt_status tslt_name_index_for(tslt_name_index *index, tslt_arena *arena, const tslt_string *names,
                                size_t count, const tslt_weights *weights, tslt_error *error);

/* These give an index of the checkpoint's names, or TSLT_ABSENT. */

/* By the model's name `module`, a dot and `tail`; either may be empty. */
size_t tslt_name_find(const tslt_name_index *index, tslt_string module, tslt_string tail);
/* The first parameter of the use's module itself; `next_in_module` leads to the others. */
size_t tslt_name_first_in(const tslt_name_index *index, const tslt_weight_use *use);
/* The tensor called as another is, but with `replacement` in place of the last `part`. */
size_t tslt_name_sibling(const tslt_name_index *index, size_t other, const char *part,
                         const char *replacement);
/* What the use's node says that it takes: its module's parameter of the usual name, or else the one
 * that is called there as the weight is in its own module. */
size_t tslt_name_find_for(const tslt_name_index *index, const tslt_weight_use *use);

/* The model's name for a tensor of the checkpoint. No `data` if memory runs out. */
tslt_string tslt_name_in_model(const tslt_name_index *index, size_t tensor);

/* All before the last dot. */
tslt_string tslt_name_module(tslt_string name);
/* Whether the name is that of something in the module, at any depth. */
bool tslt_name_is_within(tslt_string name, tslt_string module);

/* Whether the use's weight is named as its node's module would name it. */
bool tslt_name_suits_node(const tslt_weight_use *use);
/* The name's last level, if that is what PyTorch's own layers call a parameter; else NULL. */
const char *tslt_name_usual_leaf(tslt_string name);

/* Counters and optimizer state, which no exported graph needs. */
bool tslt_is_bookkeeping(const tslt_tensor *tensor);

#endif
