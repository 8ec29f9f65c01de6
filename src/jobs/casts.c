/* The stage of a plan for --dtype. */
#include "base/context.h"
#include "base/text.h"
#include "jobs/plan.h"
#include "tenslate/core/values.h"
#include "tensor/cast/cast.h"

#define NOT_QUANTISATION                                                                           \
    "an integer --dtype casts a graph's integer tensors, such as indices, and is not "             \
    "quantisation: --quantize is"

static bool is_stored_as(const tslt_tensor *tensor, tslt_dtype dtype) {
    return tensor->dtype == dtype && !tslt_tensor_encoding(tensor);
}

tslt_status tslt_plan_exempt(tslt_plan *plan, tslt_error *error) {
    const tslt_options *options = plan->options;
    plan->is_for_graph = plan->file->has_graph;
    if (!plan->file->format->exempt || (!options->dtype && !options->has_layout))
        return TSLT_OK;
    tslt_exemption *exemptions = TSLT_NEW_ARRAY(plan->arena, tslt_exemption, plan->count);
    TSLT_NEED(exemptions, error);
    for (size_t i = 0; i < plan->count; i++) {
        const tslt_plan_entry *entry = &plan->entries[i];
        tslt_dtype dtype = entry->tensor->dtype;
        exemptions[i] = (tslt_exemption){
            .from_dtype = entry->kept || is_stored_as(entry->tensor, options->dtype) ||
                          !tslt_dtypes_are_akin(dtype, options->dtype),
            .from_layout = entry->kept || !options->has_layout};
    }
    TSLT_TRY(plan->file->format->exempt(plan->file, options, exemptions, error));
    for (size_t i = 0; i < plan->count; i++)
        plan->entries[i].exempt = exemptions[i];
    return TSLT_OK;
}

static bool has_akin(const tslt_plan *plan, tslt_dtype dtype) {
    for (size_t i = 0; i < plan->count; i++)
        if (!plan->entries[i].left_out &&
            tslt_dtypes_are_akin(plan->entries[i].tensor->dtype, dtype))
            return true;
    return false;
}

/* Sets `*out` to a type of the family that --dtype casts. */
static tslt_status choose_family(const tslt_plan *plan, tslt_dtype *out, tslt_error *error) {
    tslt_dtype dtype = *out = plan->options->dtype;
    bool is_integer = tslt_dtype_is_integer(dtype);
    bool is_float = tslt_dtype_kind(dtype) == TSLT_KIND_FLOAT;
    if (!tslt_dtypes_are_akin(dtype, dtype))
        return tslt_fail_argument(error, "--dtype takes a float, integer or complex type, not %s",
                                  tslt_dtype_name(dtype));
    if (is_float && !plan->is_for_graph && !has_akin(plan, dtype))
        *out = TSLT_INT64;
    if (has_akin(plan, *out))
        return TSLT_OK;
    return tslt_fail_argument(error, "--dtype %s matches nothing: there is no %s tensor%s",
                              tslt_dtype_name(dtype),
                              is_integer ? "integer"
                              : is_float ? "float"
                                         : "complex",
                              is_integer && plan->is_for_graph ? "; " NOT_QUANTISATION : "");
}

/* A clamped index or size would give a model that runs and is wrong, so --saturate is no way out.
 */
static tslt_status check_integers_fit(const tslt_tensor *tensor, tslt_dtype dtype,
                                      tslt_error *error) {
    tslt_statistics found;
    TSLT_TRY(tslt_tensor_statistics(&tensor, 1, &found, error));
    uint64_t cast;
    bool least_fits = tslt_from_doubles(dtype, &found.minimum, 1, &cast);
    if (!found.count || (least_fits && tslt_from_doubles(dtype, &found.maximum, 1, &cast)))
        return TSLT_OK;
    return tslt_fail_refused(error, "%s has the value %s, which %s cannot hold; " NOT_QUANTISATION,
                             tslt_quote(tensor->name).text,
                             least_fits ? found.maximum_text : found.minimum_text,
                             tslt_dtype_name(dtype));
}

tslt_status tslt_plan_cast(tslt_plan *plan, tslt_error *error) {
    tslt_dtype dtype = plan->options->dtype, family;
    if (!dtype)
        return TSLT_OK;
    TSLT_TRY(choose_family(plan, &family, error));
    bool is_exact = plan->is_for_graph && tslt_dtype_is_integer(dtype);
    /* Not the plan's own arena: a tensor derived from a cast holds this one, and the plan holds
     * that. */
    tslt_arena *casts = tslt_arena_new(), *held = NULL;
    TSLT_NEED(casts && tslt_arena_adopt(plan->arena, casts), error);
    for (tslt_plan_entry *entry = plan->entries; entry < plan->entries + plan->count; entry++) {
        if (entry->left_out || entry->kept || entry->exempt.from_dtype ||
            is_stored_as(entry->tensor, dtype) ||
            !tslt_dtypes_are_akin(entry->tensor->dtype, family))
            continue;
        if (is_exact)
            TSLT_TRY(check_integers_fit(entry->tensor, dtype, error));
        if (entry->tensor->arena != held)
            TSLT_NEED(tslt_arena_hold(casts, held = entry->tensor->arena), error);
        TSLT_TRY(tslt_tensor_cast_in(casts, entry->tensor, dtype,
                                     plan->options->saturate && !is_exact, &entry->tensor, error));
    }
    if (is_exact)
        tslt_note("the float weights are as they were: " NOT_QUANTISATION);
    return TSLT_OK;
}
