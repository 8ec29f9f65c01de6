/* What the files of the samediff format share. */
#ifndef TSLT_FORMATS_SAMEDIFF_PARTS_H
#define TSLT_FORMATS_SAMEDIFF_PARTS_H

#include "base/resident.h"
#include "formats/nd4j/array.h"
#include "formats/samediff/model.h"

/* ND4J saves uint32 and uint64, but cannot load them. */
#define TSLT_SAMEDIFF_DTYPES                                                                       \
    ((TSLT_ND4J_DTYPES | TSLT_BIT(TSLT_STRING)) & ~(TSLT_BIT(TSLT_UINT32) | TSLT_BIT(TSLT_UINT64)))

static inline int64_t tslt_samediff_offset(const tslt_file *file, const void *table) {
    return (int64_t)tslt_source_offset_of(file->source, table);
}

/* Gives the tensor its shape and content. `owner` is the array's variable, or NULL. */
tslt_status tslt_samediff_array_read(tslt_tensor *tensor, const tslt_source *source,
                                     const tslt_samediff_array *array,
                                     const tslt_samediff_variable *owner, tslt_error *error);

/* Streams from `tensor`, which is resolved and must outlive the writing. `replaced` is the array
 * whose place it takes, or NULL. */
tslt_status tslt_samediff_array_draft_of(tslt_flat_builder *builder, const tslt_tensor *tensor,
                                         const tslt_samediff_array *replaced,
                                         tslt_samediff_array_draft **out, tslt_error *error);

/* The values of a graph: its variables, then any output of a node that has no variable. */
typedef struct tslt_samediff_value {
    int32_t id[2];
    tslt_string name; /* a copy */
} tslt_samediff_value;

typedef struct tslt_samediff_values {
    TSLT_LIST(const tslt_samediff_value *) list;
    tslt_map ids, names; /* to the first place in the list */
} tslt_samediff_values;

tslt_status tslt_samediff_values_of(const tslt_file *file, tslt_arena *arena,
                                    tslt_samediff_values *out, tslt_error *error);

/* The place in the list, or TSLT_ABSENT. */
size_t tslt_samediff_value_with_id(const tslt_samediff_values *values, int32_t first,
                                   int32_t second);
size_t tslt_samediff_value_find(const tslt_samediff_values *values,
                                const tslt_samediff_int_pair *id);

bool tslt_samediff_produces(const tslt_samediff_node *node, tslt_string name);

tslt_match tslt_samediff_probe(const tslt_source *source);
/* Verifies the buffer, and refuses layouts that it would misread. */
tslt_status tslt_samediff_recognise(const tslt_source *source, unsigned flags,
                                    const tslt_samediff_graph **out, tslt_error *error);

tslt_status tslt_samediff_open(tslt_file *file, tslt_error *error);
tslt_status tslt_samediff_verify(const tslt_file *file, tslt_findings *findings, tslt_error *error);
tslt_status tslt_samediff_view(const tslt_file *file, tslt_graph_builder *graph, tslt_error *error);
tslt_status tslt_samediff_list_facts(const tslt_file *file, tslt_facts *facts, tslt_error *error);
/* Appends the values in a slot, with commas between them. An array goes by its name. */
void tslt_samediff_append_field(tslt_buffer *text, const tslt_file *file,
                                const tslt_flat_type *type, const void *table, size_t slot);
tslt_status tslt_samediff_rewrite(const tslt_file *file, const tslt_changes *changes,
                                  const tslt_options *options, tslt_output *output,
                                  tslt_error *error);

#endif
