/* Holding a plan against what the target format can store. */
#include "base/context.h"
#include "base/text.h"
#include "file/collection/collection.h"
#include "file/metadata.h"
#include "jobs/plan.h"

/* The type to name as the way out: the first wider one that the target holds, or the nearest. */
static const char *wider_type(tslt_dtype dtype, tslt_dtype_set held) {
    static const tslt_dtype wider[] = {TSLT_INT8,    TSLT_UINT8,      TSLT_INT16,
                                       TSLT_INT32,   TSLT_INT64,      TSLT_FLOAT32,
                                       TSLT_FLOAT64, TSLT_COMPLEX128, TSLT_COMPLEX64};
    bool integer = tslt_dtype_is_integer(dtype);
    const char *nearest = NULL;
    for (size_t i = 0; i < TSLT_COUNT(wider); i++) {
        bool akin = integer ? tslt_dtype_is_integer(wider[i])
                            : tslt_dtype_kind(wider[i]) == tslt_dtype_kind(dtype);
        if (!akin || !(held & TSLT_BIT(wider[i])))
            continue;
        nearest = tslt_dtype_name(wider[i]);
        if (tslt_dtype_bits(wider[i]) > tslt_dtype_bits(dtype))
            break;
    }
    return nearest;
}

static void check_tensor(const tslt_plan_entry *entry, const tslt_capacity *holds,
                         tslt_problems *problems) {
    const tslt_tensor *tensor = entry->tensor;
    bool dense = tensor->layout == TSLT_DENSE;
    tslt_dtype_set dtypes = dense ? holds->dtypes : holds->sparse_dtypes;
    if (!(holds->layouts & TSLT_BIT(tensor->layout))) {
        tslt_problems_add(problems, "%s is %s; --layout %s would convert it",
                          tslt_quote(entry->name).text, dense ? "dense" : "sparse",
                          dense ? "coo" : "dense");
    } else if (tslt_tensor_encoding(tensor) && !holds->encodings) {
        tslt_problems_add(problems, "%s is %s; --dtype float32 would decode it",
                          tslt_quote(entry->name).text, tslt_tensor_encoding(tensor));
    } else if (!(dtypes & TSLT_BIT(tensor->dtype))) {
        const char *wider = wider_type(tensor->dtype, dtypes);
        tslt_problems_add(problems, "%s is %s%s; %s%s%s--exclude would leave it out",
                          tslt_quote(entry->name).text, dense ? "" : "sparse ",
                          tslt_dtype_name(tensor->dtype), wider ? "--dtype " : "",
                          wider ? wider : "", wider ? " would cast it, and " : "");
    }
    if (!holds->any_names && holds->many && !tslt_utf8_valid(entry->name))
        tslt_problems_add(problems,
                          "the name %s is not UTF-8; --map would rename it by its path, %s",
                          tslt_quote(entry->name).text, tslt_quote(tensor->path).text);
}

static tslt_status check_contents(const tslt_plan *plan, const tslt_format *target,
                                  const tslt_contents *contents, tslt_error *error) {
    const tslt_capacity *holds = &target->holds;
    if (!holds->many && contents->tensor_count != 1)
        return tslt_fail_refused(error, "%s holds one tensor, and there are %zu%s", target->name,
                                 contents->tensor_count,
                                 contents->tensor_count ? "; --only would choose one" : "");
    tslt_problems problems = {0};
    for (size_t i = 0; i < plan->count; i++)
        if (!plan->entries[i].left_out)
            check_tensor(&plan->entries[i], holds, &problems);
    for (size_t i = 0; !holds->any_names && i < contents->metadata_count; i++)
        if (!tslt_utf8_valid(contents->metadata[i].key) ||
            !tslt_utf8_valid(contents->metadata[i].value))
            tslt_problems_add(&problems, "the metadata %s is not UTF-8",
                              tslt_quote(contents->metadata[i].key).text);
    const char *heading = tslt_arena_printf(plan->arena, "%s cannot hold this", target->name).data;
    return tslt_problems_finish(&problems, heading ? heading : target->name, error);
}

static tslt_status finish_step(const tslt_plan *plan, tslt_plan_entry *entry,
                               const tslt_tensor **out, tslt_error *error) {
    if (!tslt_string_equal(entry->name, entry->tensor->name)) {
        tslt_tensor *named;
        TSLT_TRY(tslt_tensor_named(entry->tensor, entry->name, NULL, &named, error));
        TSLT_TRY(tslt_plan_replace(plan, entry, named, error));
    }
    return tslt_tensor_resolve(entry->tensor, out, error);
}

tslt_status tslt_plan_tensors(tslt_plan *plan, tslt_contents *out, tslt_error *error) {
    const tslt_tensor **tensors = TSLT_NEW_ARRAY(plan->arena, const tslt_tensor *, plan->count);
    TSLT_NEED(tensors, error);
    out->tensors = tensors;
    out->tensor_count = 0;
    for (tslt_plan_entry *entry = plan->entries; entry < plan->entries + plan->count; entry++)
        if (!entry->left_out)
            TSLT_TRY(finish_step(plan, entry, &tensors[out->tensor_count++], error));
    return TSLT_OK;
}

static tslt_status gather_metadata(const tslt_plan *plan, const tslt_format *target,
                                   tslt_contents *out, tslt_error *error) {
    const tslt_file *from = plan->file;
    out->new_metadata = plan->options->set_meta;
    const char *framework = target->holds.framework ? from->format->framework : NULL;
    if (framework) {
        tslt_file *merged = TSLT_NEW(plan->arena, tslt_file);
        TSLT_NEED(merged, error);
        merged->arena = plan->arena;
        TSLT_TRY(tslt_file_set_metadata(merged,
                                        (tslt_pair){.key = TSLT_LITERAL(TSLT_FRAMEWORK_KEY),
                                                    .value = tslt_string_of(framework)},
                                        error));
        TSLT_TRY(tslt_file_copy_metadata(merged, from, error));
        from = merged;
    }
    /* An optimizer's settings go with its tensors, unless the file's own nesting may be kept. */
    uint32_t roles = plan->options->roles;
    if (roles && !(roles & TSLT_BIT(TSLT_ROLE_STATE)) && target != plan->file->format)
        TSLT_TRY(
            tslt_metadata_changed(plan->arena, from, &plan->file->state_keys, false, &from, error));
    /* ComfyUI lists its scaled layers under this key. */
    tslt_pair stale = {.key = TSLT_LITERAL("_quantization_metadata")};
    TSLT_TRY(tslt_metadata_changed(
        plan->arena, from, &(tslt_pairs){.items = &stale, .count = plan->options->dequantize},
        false, &from, error));
    TSLT_TRY(tslt_metadata_changed(plan->arena, from, &out->new_metadata,
                                   target->holds.typed_metadata, &from, error));
    out->metadata = from->metadata.items;
    out->metadata_values = from->metadata_values.items;
    out->metadata_count = from->metadata.count;
    return TSLT_OK;
}

static tslt_status list_kept(const tslt_plan *plan, tslt_contents *out, tslt_error *error) {
    bool *next = TSLT_NEW_ARRAY(plan->arena, bool, plan->count);
    TSLT_NEED(next, error);
    out->kept = next;
    for (size_t i = 0; i < plan->count; i++)
        if (!plan->entries[i].left_out)
            *next++ = plan->entries[i].kept;
    return TSLT_OK;
}

/* Comes before the tensors get their new names, which replaces them. */
static tslt_status trace_provenance(const tslt_plan *plan, tslt_contents *out, tslt_error *error) {
    tslt_provenance *next = TSLT_NEW_ARRAY(plan->arena, tslt_provenance, plan->count);
    TSLT_NEED(next, error);
    out->input = plan->file;
    out->provenance = next;
    for (size_t i = 0; i < plan->count; i++)
        if (!plan->entries[i].left_out)
            *next++ = (tslt_provenance){.index = i,
                                        .is_unchanged = plan->entries[i].tensor ==
                                                        plan->file->tensors.items[i]};
    return TSLT_OK;
}

tslt_status tslt_plan_contents(tslt_plan *plan, const tslt_format *target, tslt_contents *out,
                               tslt_error *error) {
    if (target->holds.metadata)
        TSLT_TRY(gather_metadata(plan, target, out, error));
    if (!target->holds.typed_metadata) {
        TSLT_TRY(tslt_metadata_as_text(plan->arena, out->metadata, out->metadata_values,
                                       out->metadata_count, &out->metadata, error));
        out->metadata_values = NULL;
    }
    if (plan->file->format == target && !plan->file->collection)
        TSLT_TRY(trace_provenance(plan, out, error));
    if (plan->options->keep.count)
        TSLT_TRY(list_kept(plan, out, error));
    out->keeps_form &= out->input != NULL;
    TSLT_TRY(tslt_plan_tensors(plan, out, error));
    if (out->input && out->tensor_count == plan->count)
        out->origin = plan->file;
    if (plan->file->collection && out->tensor_count == plan->count)
        out->collection = plan->file;
    out->in_place &= out->origin || (out->collection && plan->file->format == target);
    return check_contents(plan, target, out, error);
}

/* Lets checksums be taken while the bytes are copied, which spares a second pass. */
static tslt_status read_through_checks(tslt_arena *arena, tslt_contents *contents,
                                       tslt_error *error) {
    const tslt_tensor **tensors = NULL;
    for (size_t i = 0; i < contents->tensor_count; i++) {
        const tslt_tensor *tensor = contents->tensors[i];
        tslt_blob bytes = tslt_tensor_bytes_to_copy(tensor);
        if (bytes.producer == tensor->bytes.producer)
            continue;
        if (!tensors)
            tensors =
                tslt_arena_copy(arena, contents->tensors, contents->tensor_count * sizeof *tensors);
        tslt_tensor *copy = tslt_arena_copy(arena, tensor, sizeof *tensor);
        TSLT_NEED(tensors && copy, error);
        copy->bytes = bytes;
        tensors[i] = copy;
    }
    contents->tensors = tensors ? tensors : contents->tensors;
    return TSLT_OK;
}

tslt_status tslt_contents_write(const tslt_contents *contents, const tslt_format *target,
                                const tslt_options *options, tslt_output *output,
                                tslt_error *error) {
    if (target->check)
        TSLT_TRY(target->check(contents, error));
    /* A writer of the input's own format may look at where the tensors lie. */
    tslt_contents copied = *contents;
    if (!contents->input && !contents->collection)
        TSLT_TRY(read_through_checks(output->arena, &copied, error));
    TSLT_TRY(tslt_shards_write(&copied, target, options, output, error));
    TSLT_TRY(tslt_output_flush(output, error));
    return tslt_tensors_check(contents->tensors, contents->tensor_count, error);
}
