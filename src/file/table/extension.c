/* The JSON parameters of fixed_shape_tensor and variable_shape_tensor. */
#include "base/limits.h"
#include "base/text.h"
#include "file/table/column.h"
#include "tensor/strided.h"

#include <jansson.h>

#define MAX_PARAMETERS_SIZE (64 * TSLT_KIB)
#define fail_parameters(error, ...) tslt_fail_invalid(error, "bad_extension", __VA_ARGS__)

/* The list under `key`, with one item for each axis. arrow-rs writes null for what is not set. */
static tslt_status find_list(const json_t *root, const char *key, size_t rank, const json_t **out,
                             tslt_error *error) {
    *out = json_object_get(root, key);
    if (json_is_null(*out))
        *out = NULL;
    if (*out && (!json_is_array(*out) || json_array_size(*out) != rank))
        return fail_parameters(error, "the tensor type's \"%s\" is not a list of %zu items", key,
                               rank);
    return TSLT_OK;
}

/* A null, where `may_vary` allows one, becomes -1. */
static tslt_status parse_integers(tslt_arena *arena, const json_t *root, const char *key,
                                  size_t rank, bool may_vary, const int64_t **out,
                                  tslt_error *error) {
    const json_t *list;
    TSLT_TRY(find_list(root, key, rank, &list, error));
    if (!list)
        return TSLT_OK;
    int64_t *values = TSLT_NEW_ARRAY(arena, int64_t, rank);
    TSLT_NEED(values, error);
    for (size_t axis = 0; axis < rank; axis++) {
        const json_t *item = json_array_get(list, axis);
        values[axis] = json_is_integer(item) ? json_integer_value(item) : -1;
        if (values[axis] < 0 && !(may_vary && json_is_null(item)))
            return fail_parameters(
                error, "item %zu of the tensor type's \"%s\" is not a whole number", axis, key);
    }
    *out = values;
    return TSLT_OK;
}

static tslt_status parse_names(tslt_arena *arena, const json_t *root, tslt_extension *out,
                               tslt_error *error) {
    const json_t *list;
    TSLT_TRY(find_list(root, "dim_names", out->rank, &list, error));
    if (!list)
        return TSLT_OK;
    tslt_string *names = TSLT_NEW_ARRAY(arena, tslt_string, out->rank);
    TSLT_NEED(names, error);
    for (size_t axis = 0; axis < out->rank; axis++) {
        const json_t *item = json_array_get(list, axis);
        if (!json_is_string(item) && !json_is_null(item))
            return fail_parameters(error, "item %zu of the tensor type's \"dim_names\" is not text",
                                   axis);
        names[axis] = tslt_arena_string(
            arena, (tslt_string){json_string_value(item), json_string_length(item)});
        TSLT_NEED(names[axis].data, error);
        if (names[axis].size)
            out->dim_names = names;
    }
    return TSLT_OK;
}

static tslt_status parse_permutation(tslt_arena *arena, const json_t *root, tslt_extension *out,
                                     tslt_error *error) {
    /* The plural is how arrow-rs spells it. */
    const char *key =
        json_is_array(json_object_get(root, "permutations")) ? "permutations" : "permutation";
    const int64_t *axes = NULL;
    TSLT_TRY(parse_integers(arena, root, key, out->rank, false, &axes, error));
    bool seen[TSLT_MAX_RANK] = {0};
    for (size_t axis = 0; axes && axis < out->rank; axis++) {
        if (axes[axis] >= (int64_t)out->rank || seen[axes[axis]])
            return fail_parameters(error, "the permutation %s does not name each axis once",
                                   tslt_shape_text(axes, out->rank).text);
        seen[axes[axis]] = true;
        if (axes[axis] != (int64_t)axis)
            out->permutation = axes;
    }
    return TSLT_OK;
}

static tslt_status parse_root(tslt_arena *arena, const json_t *root, const tslt_column *column,
                              tslt_extension *out, tslt_error *error) {
    bool variable = column->kind == TSLT_COLUMN_STRUCT;
    const json_t *shape = json_object_get(root, "shape");
    if (!json_is_object(root))
        return fail_parameters(error, "the tensor type's metadata is not a JSON object");
    if (!variable && !json_is_array(shape))
        return fail_parameters(error, "the tensor type's metadata has no \"shape\" list");
    out->rank = variable ? (size_t)column->children[1].size : json_array_size(shape);
    if (out->rank > TSLT_MAX_RANK)
        return tslt_fail_limit(error, "rank %zu is past the limit of %d", out->rank, TSLT_MAX_RANK);
    TSLT_TRY(parse_integers(arena, root, variable ? "uniform_shape" : "shape", out->rank, variable,
                            &out->shape, error));
    TSLT_TRY(parse_names(arena, root, out, error));
    return parse_permutation(arena, root, out, error);
}

tslt_status tslt_extension_parse(tslt_arena *arena, const tslt_column *column, const char *key,
                                 tslt_extension *out, tslt_error *error) {
    *out = (tslt_extension){0};
    tslt_string text = tslt_column_value(column, key);
    if (!text.size)
        text = TSLT_LITERAL("{}");
    if (text.size > MAX_PARAMETERS_SIZE)
        return tslt_fail_limit(error, "the tensor type's metadata is past the limit of %s",
                               tslt_size_text(MAX_PARAMETERS_SIZE).text);
    json_error_t fault;
    json_t *root =
        json_loadb(text.data, text.size, JSON_REJECT_DUPLICATES | JSON_ALLOW_NUL, &fault);
    if (!root)
        return !fault.text[0] || json_error_code(&fault) == json_error_out_of_memory
                   ? tslt_fail_memory(error)
                   : fail_parameters(error, "the tensor type's metadata %s is not valid JSON",
                                     tslt_quote(text).text);
    tslt_status status = parse_root(arena, root, column, out, error);
    json_decref(root);
    return status;
}

static size_t stored_axis(const tslt_extension *extension, size_t leading, size_t axis) {
    return extension->permutation && axis >= leading
               ? leading + (size_t)extension->permutation[axis - leading]
               : axis;
}

static tslt_status permute(const tslt_extension *extension, size_t leading, tslt_tensor *tensor,
                           const int64_t **out, tslt_error *error) {
    size_t rank = tensor->rank;
    if (tensor->dtype == TSLT_STRING)
        return tslt_fail_unsupported(error, "a permuted tensor of strings cannot be read");
    int64_t *strides = TSLT_NEW_ARRAY(tensor->arena, int64_t, rank);
    TSLT_NEED(strides, error);
    int64_t steps[TSLT_MAX_RANK], shape[TSLT_MAX_RANK];
    tslt_strides_row_major(tensor->shape, rank, tslt_dtype_width(tensor->dtype), steps);
    for (size_t axis = 0; axis < rank; axis++) {
        shape[axis] = tensor->shape[stored_axis(extension, leading, axis)];
        strides[axis] = steps[stored_axis(extension, leading, axis)];
    }
    *out = strides;
    return tslt_tensor_set_shape(tensor, tensor->dtype, rank, shape, error);
}

tslt_status tslt_extension_apply(const tslt_extension *extension, tslt_dtype dtype, size_t leading,
                                 const int64_t *shape, tslt_tensor *tensor, const int64_t **strides,
                                 tslt_error *error) {
    size_t rank = leading + extension->rank;
    *strides = NULL;
    TSLT_TRY(tslt_tensor_set_shape(tensor, dtype, rank, shape, error));
    if (extension->dim_names) {
        tslt_string *names = TSLT_NEW_ARRAY(tensor->arena, tslt_string, rank);
        TSLT_NEED(names, error);
        for (size_t axis = 0; axis < rank; axis++)
            names[axis] =
                axis < leading
                    ? TSLT_LITERAL("")
                    : extension->dim_names[stored_axis(extension, leading, axis) - leading];
        tensor->dim_names = names;
    }
    return extension->permutation ? permute(extension, leading, tensor, strides, error) : TSLT_OK;
}
