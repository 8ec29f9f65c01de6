/* What `diff` compares of a file besides its tensors, metadata and nodes. A format lists these, as
 * text that is equal where the files mean the same. */
#ifndef TSLT_FILE_FACTS_H
#define TSLT_FILE_FACTS_H

#include "base/blob.h"
#include "base/buffer.h"
#include "tenslate/core/diff.h"

extern const char *const tslt_difference_kind_names[TSLT_DIFFERENCE_GRAPH + 1];

typedef enum tslt_fact_scope {
    TSLT_FACT_IN_FORMAT, /* compared only with a file of the same format */
    TSLT_FACT_IN_BOTH,   /* and only if both have it: it describes a node or tensor, whose absence
                            is reported anyway */
    TSLT_FACT_ANYWHERE   /* data, which a file of any format is said to lack */
} tslt_fact_scope;

/* Facts are paired by name and part, as a tslt_difference has them. */
typedef struct tslt_fact {
    tslt_difference_kind kind;
    tslt_fact_scope scope;
    tslt_string name;
    const char *part; /* a constant */
    tslt_string value;
} tslt_fact;

/* If memory runs out the list remembers it, and the job fails. */
typedef struct tslt_facts {
    tslt_arena *arena;
    TSLT_LIST(tslt_fact) list;
    tslt_buffer text; /* the value of the next fact */
    bool failed;
} tslt_facts;

/* Copies the name, and takes `facts->text` for the value. */
void tslt_facts_add(tslt_facts *facts, tslt_fact fact);

/* Adds data that tenslate cannot interpret, by its digest. */
tslt_status tslt_facts_add_data(tslt_facts *facts, tslt_string name, tslt_blob data,
                                tslt_error *error);

/* Appends "24 bytes with SHA-256 ...". */
tslt_status tslt_append_digest(tslt_buffer *text, tslt_blob data, tslt_error *error);

#endif
