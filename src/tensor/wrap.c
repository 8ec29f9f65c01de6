/* Tensors made from the caller's arrays and names. */
#include "base/float_mode.h"
#include "tensor/strided.h"
#include "tensor/string_values.h"

static tslt_status describe_array(tslt_tensor *tensor, const tslt_array *array, tslt_error *error) {
    TSLT_TRY(tslt_tensor_set_shape(tensor, array->dtype, array->rank, array->shape, error));
    size_t width = tslt_dtype_width(array->dtype);
    uint64_t size = tslt_dtype_size(array->dtype, tensor->count);
    if (tensor->count && !array->data)
        return tslt_fail_argument(error, "the array has elements, but no memory that holds them");
    if (array->dtype == TSLT_STRING) {
        size = array->size;
        TSLT_TRY(tslt_strings_check(array->data, size, tensor->count, error));
    }
    if (!tensor->count || (!array->strides && (!array->big_endian || !width)))
        return tslt_tensor_set_bytes(tensor, tslt_blob_of_memory(array->data, size), error);
    int64_t below = 0, above = (int64_t)size;
    if (array->strides &&
        !tslt_strides_reach(array->shape, array->strides, array->rank, width, &below, &above))
        return tslt_fail_argument(error, "the strides reach outside any memory");
    tslt_blob span =
        tslt_blob_of_memory((const char *)array->data - below, (uint64_t)(below + above));
    return tslt_tensor_set_strided(
        tensor, &(tslt_strided){span, (uint64_t)below, array->strides, array->big_endian}, error);
}

tslt_status tslt_tensor_wrap(const tslt_array *array, tslt_release_fn release, void *owner,
                             tslt_tensor **out, tslt_error *error) {
    TSLT_DEFAULT_FLOAT_MODE;
    tslt_tensor *tensor;
    TSLT_TRY(tslt_tensor_new_owning(release, owner, &tensor, error));
    return tslt_tensor_deliver(tensor, describe_array(tensor, array, error), out, error);
}

tslt_status tslt_tensor_set_names(tslt_tensor *tensor, tslt_string name,
                                  const tslt_string *dim_names, tslt_error *error) {
    tensor->name = tslt_arena_string(tensor->arena, name);
    TSLT_NEED(tensor->name.data, error);
    if (!dim_names)
        return TSLT_OK;
    tslt_string *copies = TSLT_NEW_ARRAY(tensor->arena, tslt_string, tensor->rank);
    TSLT_NEED(copies, error);
    tensor->dim_names = NULL;
    for (size_t axis = 0; axis < tensor->rank; axis++) {
        copies[axis] = tslt_arena_string(tensor->arena, dim_names[axis]);
        TSLT_NEED(copies[axis].data, error);
        if (copies[axis].size)
            tensor->dim_names = copies;
    }
    return TSLT_OK;
}

tslt_status tslt_tensor_named(const tslt_tensor *tensor, tslt_string name,
                              const tslt_string *dim_names, tslt_tensor **out, tslt_error *error) {
    TSLT_DEFAULT_FLOAT_MODE;
    tslt_tensor *named;
    TSLT_TRY(tslt_tensor_derive(tensor, true, &named, error));
    return tslt_tensor_deliver(named, tslt_tensor_set_names(named, name, dim_names, error), out,
                               error);
}
