/* --map: a JSON object from a tensor's name to its new name, or to {"name", "transpose"}. */
#include "base/context.h"
#include "base/text.h"
#include "jobs/plan.h"
#include "wire/json.h"

static tslt_status set_name(tslt_plan *plan, tslt_plan_entry *entry, const json_t *name,
                            tslt_error *error) {
    if (!json_string_length(name))
        return tslt_fail_argument(error, "the new name must be a string that is not empty");
    entry->name = tslt_arena_string(
        plan->arena, (tslt_string){json_string_value(name), json_string_length(name)});
    TSLT_NEED(entry->name.data, error);
    return TSLT_OK;
}

static tslt_status transpose(tslt_plan *plan, tslt_plan_entry *entry, const json_t *how,
                             tslt_error *error) {
    if (json_is_false(how) || entry->left_out)
        return TSLT_OK;
    size_t axes[TSLT_MAX_RANK], rank = entry->tensor->rank;
    bool valid = json_is_true(how) || (json_is_array(how) && json_array_size(how) == rank);
    for (size_t i = 0; valid && i < json_array_size(how); i++) {
        valid = json_is_integer(json_array_get(how, i));
        axes[i] = (size_t)json_integer_value(json_array_get(how, i));
    }
    if (!valid)
        return tslt_fail_argument(
            error, "\"transpose\" must be true, false or a list of its %zu axes", rank);
    tslt_tensor *transposed;
    TSLT_TRY(
        tslt_tensor_transpose(entry->tensor, json_is_true(how) ? NULL : axes, &transposed, error));
    entry->transposed = true;
    return tslt_plan_replace(plan, entry, transposed, error);
}

static tslt_status apply_rule(tslt_plan *plan, tslt_string key, const json_t *rule,
                              tslt_error *error) {
    size_t index = tslt_file_index_of(plan->file, key);
    if (index == TSLT_ABSENT)
        return tslt_fail_argument(error, "it matches no tensor");
    tslt_plan_entry *entry = &plan->entries[index];
    if (!json_is_object(rule))
        return set_name(plan, entry, rule, error);
    const json_t *name = json_object_get(rule, "name"), *how = json_object_get(rule, "transpose");
    if (json_object_size(rule) != (size_t)(name != NULL) + (how != NULL))
        return tslt_fail_argument(error, "its keys may be only \"name\" and \"transpose\"");
    if (name)
        TSLT_TRY(set_name(plan, entry, name, error));
    return how ? transpose(plan, entry, how, error) : TSLT_OK;
}

static tslt_status apply_entries(tslt_plan *plan, json_t *root, tslt_error *error) {
    if (!json_is_object(root))
        return tslt_fail_argument(error, "a map is a JSON object, as in {\"old\": \"new\"}");
    tslt_problems problems = {0};
    tslt_string key;
    json_t *rule;
    json_object_keylen_foreach(root, key.data, key.size, rule) {
        tslt_error caught;
        tslt_status status = apply_rule(plan, key, rule, &caught);
        if (status == TSLT_ERROR_ARGUMENT) {
            tslt_problems_add(&problems, "%s: %s", tslt_quote(key).text, caught.cause);
        } else if (status != TSLT_OK) {
            tslt_buffer_free(&problems.lines);
            return tslt_pass(status, &caught, error);
        }
    }
    return tslt_problems_finish(&problems, "--map does not fit the tensors", error);
}

static tslt_status apply_map(tslt_plan *plan, tslt_error *error) {
    const tslt_source *source;
    json_t *root;
    TSLT_TRY(tslt_input_open_file(plan->arena, plan->options->map, 0, &source, error));
    TSLT_TRY(tslt_in_file(tslt_json_load(source, &root, error), source->name, error));
    tslt_status status = tslt_in_file(apply_entries(plan, root, error), source->name, error);
    json_decref(root);
    return status;
}

tslt_status tslt_plan_map(tslt_plan *plan, tslt_error *error) {
    if (!plan->options->map && !plan->options->strip_prefix.count)
        return TSLT_OK;
    if (plan->options->map)
        TSLT_TRY(apply_map(plan, error));
    TSLT_TRY(tslt_plan_strip(plan, error));
    return tslt_plan_check_names(plan, error);
}
