#include "file/facts.h"

#include "base/digest.h"
#include "base/text.h"

const char *const tslt_difference_kind_names[] = {"added", "removed", "renamed",  "shape",
                                                  "dtype", "values",  "metadata", "graph"};

void tslt_facts_add(tslt_facts *facts, tslt_fact fact) {
    fact.name = tslt_arena_string(facts->arena, fact.name);
    fact.value = tslt_arena_string(facts->arena, (tslt_string){facts->text.data, facts->text.size});
    facts->text.size = 0;
    if (facts->text.failed || !fact.name.data || !fact.value.data ||
        !TSLT_PUSH(facts->arena, facts->list, fact))
        facts->failed = true;
}

tslt_status tslt_append_digest(tslt_buffer *text, tslt_blob data, tslt_error *error) {
    tslt_digest digest;
    TSLT_TRY(tslt_blob_sha256(&data, &digest, error));
    tslt_buffer_printf(text, "%s with SHA-256 %s", tslt_size_text(data.size).text, digest.hex);
    return TSLT_OK;
}

tslt_status tslt_facts_add_data(tslt_facts *facts, tslt_string name, tslt_blob data,
                                tslt_error *error) {
    TSLT_TRY(tslt_append_digest(&facts->text, data, error));
    tslt_facts_add(facts, (tslt_fact){.kind = TSLT_DIFFERENCE_METADATA,
                                      .scope = TSLT_FACT_ANYWHERE,
                                      .name = name,
                                      .part = "as stored"});
    return TSLT_OK;
}
