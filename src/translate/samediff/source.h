/* The SameDiff graph, as the translator walks it. */
#ifndef TSLT_TRANSLATE_SAMEDIFF_SOURCE_H
#define TSLT_TRANSLATE_SAMEDIFF_SOURCE_H

#include "formats/samediff/model.h"
#include "translate/ir/guards.h"

typedef struct tslt_sd_node tslt_sd_node;

typedef struct tslt_sd_variable {
    tslt_string name;
    tslt_dtype dtype; /* TSLT_DTYPE_UNKNOWN if the file gives none */
    int8_t kind;      /* a VarType */
    const tslt_samediff_variable *stored;
    const tslt_tensor *tensor;
    tslt_sd_node *producer;
    bool has_default_name; /* the one that ND4J made from its node's */
    tslt_guards guards;
    unsigned marks; /* these two are for choosing the outputs */
    struct tslt_sd_variable *named_origin;
    size_t uses; /* by the outputs and the nodes that they need */

    struct tslt_val *value;
    /* The placeholder that makes it a scalar, if that was saved without a shape. */
    const struct tslt_sd_variable *shapeless;
} tslt_sd_variable;

typedef struct tslt_sd_variables {
    tslt_sd_variable **at;
    size_t count;
} tslt_sd_variables;

typedef enum tslt_sd_role {
    TSLT_SD_OP,     /* a rule translates it */
    TSLT_SD_EFFECT, /* it computes nothing: Assert and noop */
    TSLT_SD_SWITCH,
    TSLT_SD_MERGE, /* with a condition, once regions are found */
    TSLT_SD_ENTER,
    TSLT_SD_EXIT, /* none is left once regions are found */
    TSLT_SD_NEXT,
    TSLT_SD_PASS,
    TSLT_SD_STATE, /* a merge at the head of a loop; its one input is the first value */
    TSLT_SD_IDLE,  /* a merge that feeds itself: the counter that whileLoop makes and never uses */
    /* A whole loop. Its inputs are its states, their next values, and its condition. Its outputs
     * are the states' last values, and NULL where the graph takes none. */
    TSLT_SD_LOOP
} tslt_sd_role;

struct tslt_sd_node {
    tslt_string name;
    tslt_string op;
    tslt_sd_role role;
    const tslt_samediff_node *stored; /* NULL for a loop */
    tslt_sd_variables inputs, outputs;
    const char *fault; /* why it cannot be translated, whatever its op */
    tslt_guards guards;

    tslt_sd_node *loop;          /* of an enter or a state */
    size_t place;                /* of a state in its loop */
    tslt_sd_variable *condition; /* of a switch, a merge or a loop */
    size_t true_input;           /* of a merge */

    unsigned visits;
    bool is_needed;
    bool is_refused;
};

typedef struct tslt_sd_graph {
    tslt_arena *arena;
    const tslt_file *file;
    tslt_sd_variable *variables;
    size_t variable_count;
    tslt_map names;
    TSLT_LIST(tslt_sd_node *) nodes; /* each after its inputs, once regions are found */
} tslt_sd_graph;

tslt_status tslt_sd_read(tslt_arena *arena, const tslt_file *file, tslt_sd_graph *out,
                         tslt_error *error);

/* NULL if there is none of that name. */
tslt_sd_variable *tslt_sd_find(const tslt_sd_graph *graph, tslt_string name);

/* Makes one node of each loop, orders the nodes, and gives them and the variables their guards. */
tslt_status tslt_sd_find_regions(tslt_sd_graph *graph, tslt_error *error);

/* Takes the outputs that `names` asks for, or else the results that need no labels. Marks the nodes
 * that they need. */
tslt_status tslt_sd_choose_outputs(tslt_sd_graph *graph, const tslt_texts *names,
                                   tslt_sd_variables *out, tslt_error *error);

#endif
