/* NumPy's arrays and scalars, as they are pickled. */
#include "base/number.h"
#include "formats/torch/torch.h"
#include "tensor/strided.h"

typedef tslt_pickle_value value;

typedef struct array {
    const value *shape, *type, *bytes; /* a scalar has no shape */
    bool is_column_major;
    const value *axes; /* if set, axis i is axis `axes[i]` of what is stored */
} array;

/* NumPy 2 renamed the module `core` to `_core`. */
static bool calls(const value *call, const char *ending) {
    tslt_string name = tslt_pickle_callable(call);
    return tslt_string_starts(name, "numpy.") && tslt_string_ends(name, ending);
}

bool tslt_numpy_is_array(const value *call) {
    return calls(call, "core.multiarray._reconstruct") || calls(call, "core.numeric._frombuffer");
}

bool tslt_numpy_is_scalar(const value *call) {
    return calls(call, "core.multiarray.scalar");
}

static array parts_of(const value *call) {
    const value *arguments = call->object->arguments, *state = call->object->state;
    if (tslt_numpy_is_scalar(call))
        return (array){.type = tslt_pickle_item(arguments, 0),
                       .bytes = tslt_pickle_item(arguments, 1)};
    if (calls(call, "._frombuffer"))
        return (array){.bytes = tslt_pickle_item(arguments, 0),
                       .type = tslt_pickle_item(arguments, 1),
                       .shape = tslt_pickle_item(arguments, 2),
                       .is_column_major =
                           tslt_string_is(tslt_pickle_text(tslt_pickle_item(arguments, 3)), "F"),
                       .axes = tslt_pickle_item(arguments, 4)};
    const value *fortran = tslt_pickle_item(state, 3);
    return (array){.shape = tslt_pickle_item(state, 1),
                   .type = tslt_pickle_item(state, 2),
                   .is_column_major = tslt_pickle_is(fortran, TSLT_PICKLE_BOOL) && fortran->integer,
                   .bytes = tslt_pickle_item(state, 4)};
}

const value *tslt_numpy_objects(const value *call) {
    const value *items = parts_of(call).bytes;
    return tslt_pickle_is(items, TSLT_PICKLE_LIST) ? items : NULL;
}

/* NumPy's own types go by a letter and their bytes, as in "f4", and those of ml_dtypes by class. */
static tslt_dtype find_dtype(const value *code) {
    static const char letters[] = {[TSLT_KIND_BOOL] = 'b',
                                   [TSLT_KIND_SIGNED] = 'i',
                                   [TSLT_KIND_UNSIGNED] = 'u',
                                   [TSLT_KIND_FLOAT] = 'f',
                                   [TSLT_KIND_COMPLEX] = 'c'};
    const tslt_dtype_set own =
        TSLT_BIT(TSLT_BOOL) | TSLT_INTEGER_DTYPES | TSLT_IEEE_DTYPES | TSLT_COMPLEX_DTYPES;
    tslt_string text = tslt_pickle_text(code), global = tslt_pickle_global(code);
    uint64_t width = 0;
    if (text.size > 1)
        tslt_parse_u64(text.data + 1, text.data + text.size, &width);
    for (tslt_dtype dtype = TSLT_BOOL; dtype < TSLT_DTYPE_COUNT; dtype++)
        if (own & TSLT_BIT(dtype)
                ? width == tslt_dtype_width(dtype) &&
                      text.data[0] == letters[tslt_dtype_kind(dtype)]
                : tslt_dtype_width(dtype) && tslt_string_starts(global, "ml_dtypes.") &&
                      strcmp(global.data + strlen("ml_dtypes."), tslt_dtype_name(dtype)) == 0)
            return dtype;
    return TSLT_DTYPE_UNKNOWN;
}

static tslt_status permute(tslt_tensor *tensor, const value *axes, int64_t *strides,
                           tslt_error *error) {
    int64_t order[TSLT_MAX_RANK], shape[TSLT_MAX_RANK], stored[TSLT_MAX_RANK];
    size_t count;
    uint64_t seen = 0;
    TSLT_TRY(tslt_torch_read_lengths(axes, order, &count, error));
    memcpy(stored, strides, tensor->rank * sizeof *strides);
    for (size_t i = 0; i < tensor->rank; i++) {
        if (count != tensor->rank || (uint64_t)order[i] >= count || seen >> order[i] & 1)
            return tslt_fail_invalid(error, "bad_dims", "the array's order of axes is not valid");
        seen |= (uint64_t)1 << order[i];
        shape[i] = tensor->shape[order[i]];
        strides[i] = stored[order[i]];
    }
    return tslt_tensor_set_shape(tensor, tensor->dtype, tensor->rank, shape, error);
}

tslt_status tslt_numpy_describe(const value *call, tslt_tensor *tensor, tslt_error *error) {
    array parts = parts_of(call);
    int64_t shape[TSLT_MAX_RANK], strides[TSLT_MAX_RANK];
    size_t rank = 0;
    if (!tslt_numpy_is_scalar(call))
        TSLT_TRY(tslt_torch_read_lengths(parts.shape, shape, &rank, error));
    const value *code = tslt_pickle_argument(parts.type, 0);
    tslt_torch_type type = {.dtype = find_dtype(code)};
    TSLT_TRY(tslt_torch_set_shape(tensor, type.dtype ? &type : NULL, tslt_pickle_text(code), rank,
                                  shape, error));
    TSLT_INVARIANT(parts.type); /* since its code was known */
    const value *byte_order = tslt_pickle_item(parts.type->object->state, 1);
    tslt_strided stored = {.strides = strides,
                           .big_endian = tslt_string_is(tslt_pickle_text(byte_order), ">")};
    uint64_t size = tslt_dtype_size(type.dtype, tensor->count);
    TSLT_TRY(tslt_pickle_bytes(tensor->arena, parts.bytes, size, &stored.blob, error));
    TSLT_TRY(tslt_tensor_set_bytes(tensor, stored.blob, error));
    (parts.is_column_major ? tslt_strides_column_major : tslt_strides_row_major)(
        shape, rank, tslt_dtype_width(type.dtype), strides);
    if (tslt_pickle_is_sequence(parts.axes))
        TSLT_TRY(permute(tensor, parts.axes, strides, error));
    return tslt_tensor_set_strided(tensor, &stored, error);
}
