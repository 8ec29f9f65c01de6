#include "translate/ir/ir.h"

#include "tenslate/core/values.h"

#include <float.h>
#include <math.h>
#include <stdio.h>

void tslt_ir_refuse(tslt_ir *ir, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(ir->reason, sizeof ir->reason, format, arguments);
    va_end(arguments);
    longjmp(*ir->refused, 1);
}

bool tslt_ir_attempt(tslt_ir *ir, void (*work)(void *user), void *user) {
    jmp_buf here, *outer = ir->refused;
    ir->refused = &here;
    if (setjmp(here)) {
        ir->refused = outer;
        return false;
    }
    work(user);
    ir->refused = outer;
    return true;
}

void tslt_ir_fail(tslt_ir *ir, tslt_status status) {
    ir->status = status;
    longjmp(ir->failed, 1);
}

void *tslt_ir_allocate(tslt_ir *ir, size_t count, size_t size) {
    void *memory = tslt_arena_zeroed(ir->arena, tslt_max(count, 1), size);
    TSLT_IR_NEED(ir, memory);
    return memory;
}

static void *copy_of(tslt_ir *ir, const void *items, size_t count, size_t size) {
    void *copy = tslt_ir_allocate(ir, count, size);
    tslt_copy(copy, items, count * size);
    return copy;
}

tslt_vals tslt_ir_vals(tslt_ir *ir, size_t count) {
    return (tslt_vals){tslt_ir_allocate(ir, count, sizeof(tslt_val *)), count};
}

/* ---- Lists ---- */

void tslt_ints_push(tslt_ir *ir, tslt_ints *list, int64_t value) {
    TSLT_REQUIRE(ir, list->count < TSLT_IR_MAX_INTS, "it has a list of over %d axes or sizes",
                 TSLT_IR_MAX_INTS);
    list->at[list->count++] = value;
}

bool tslt_ints_have(const tslt_ints *list, int64_t value) {
    for (size_t i = 0; i < list->count; i++)
        if (list->at[i] == value)
            return true;
    return false;
}

tslt_ints tslt_ints_run(size_t first, size_t end) {
    tslt_ints run = {0};
    for (size_t i = first; i < end; i++)
        run.at[run.count++] = (int64_t)i;
    return run;
}

tslt_ints tslt_ints_others(const tslt_ints *axes, size_t rank) {
    tslt_ints others = {0};
    for (int64_t axis = 0; axis < (int64_t)rank; axis++)
        if (!tslt_ints_have(axes, axis))
            others.at[others.count++] = axis;
    return others;
}

tslt_ints tslt_ints_join(tslt_ir *ir, tslt_ints first, tslt_ints second) {
    for (size_t i = 0; i < second.count; i++)
        tslt_ints_push(ir, &first, second.at[i]);
    return first;
}

int64_t tslt_ir_axis(tslt_ir *ir, int64_t axis, size_t rank) {
    TSLT_REQUIRE(ir, axis >= -(int64_t)rank && axis < (int64_t)rank,
                 "there is no axis %" PRId64 " at rank %zu", axis, rank);
    return axis < 0 ? axis + (int64_t)rank : axis;
}

tslt_ints tslt_ir_axes(tslt_ir *ir, tslt_ints axes, size_t rank) {
    tslt_ints checked = {0};
    for (size_t i = 0; i < axes.count; i++) {
        int64_t axis = tslt_ir_axis(ir, axes.at[i], rank);
        TSLT_REQUIRE(ir, !tslt_ints_have(&checked, axis), "it names axis %" PRId64 " twice", axis);
        checked.at[checked.count++] = axis;
    }
    return checked;
}

/* ---- Values ---- */

tslt_ints tslt_val_shape(const tslt_val *value) {
    tslt_ints shape = {value->rank};
    tslt_copy(shape.at, value->shape, value->rank * sizeof(int64_t));
    return shape;
}

int64_t tslt_val_count(const tslt_val *value) {
    int64_t count = 1;
    for (unsigned axis = 0; axis < value->rank; axis++)
        if (!tslt_known(value->shape[axis]) || !tslt_multiply(count, value->shape[axis], &count))
            return TSLT_OPEN;
    return count;
}

static bool can_have_content(const tslt_val *value) {
    int64_t count = tslt_val_count(value);
    return (value->dtype == TSLT_INT32 || value->dtype == TSLT_INT64) && tslt_known(count) &&
           count <= TSLT_IR_MAX_INTS;
}

bool tslt_val_ints(const tslt_val *value, tslt_ints *out) {
    int64_t count = tslt_val_count(value);
    *out = TSLT_NO_INTS;
    for (int64_t i = 0; value->content && i < count && tslt_known(value->content[i]); i++)
        out->at[out->count++] = value->content[i];
    return (int64_t)out->count == count;
}

static void read_as(tslt_ir *ir, const tslt_tensor *tensor, tslt_dtype dtype, void *out) {
    tslt_tensor *cast;
    tslt_ir_check(ir, tslt_tensor_cast(tensor, dtype, true, &cast, ir->error));
    tslt_status status =
        tslt_tensor_read(cast, 0, tensor->count * tslt_dtype_width(dtype), out, ir->error);
    tslt_tensor_release(cast);
    tslt_ir_check(ir, status);
}

bool tslt_val_number(tslt_ir *ir, const tslt_val *value, double *out) {
    if (!value->tensor || value->tensor->count != 1)
        return false;
    read_as(ir, value->tensor, TSLT_FLOAT64, out);
    return true;
}

tslt_val *tslt_ir_typed_value(tslt_ir *ir, const tslt_value_type *type) {
    TSLT_IR_NEED(ir, type);
    TSLT_REQUIRE(ir, type->rank != TSLT_UNKNOWN_RANK && type->dtype,
                 "its rank is known only when the model runs");
    TSLT_REQUIRE(ir, type->rank <= TSLT_IR_MAX_RANK, "its rank is over %d", TSLT_IR_MAX_RANK);
    for (int axis = 0; axis < type->rank; axis++)
        TSLT_REQUIRE(ir, !tslt_known(type->shape[axis]) || (uint64_t)type->shape[axis] < TSLT_FAR,
                     "an axis would have the size %" PRId64, type->shape[axis]);
    tslt_val *value = tslt_ir_allocate(ir, 1, sizeof *value);
    *value = (tslt_val){
        .type = type, .dtype = type->dtype, .rank = (unsigned)type->rank, .shape = type->shape};
    value->content = can_have_content(value) ? type->elements : NULL;
    return value;
}

static tslt_value_type *new_type(tslt_ir *ir, tslt_dtype dtype, tslt_ints shape) {
    for (size_t axis = 0; axis < shape.count; axis++)
        if (shape.at[axis] == TSLT_OPEN)
            shape.at[axis] = tslt_length_unnamed(ir->lengths);
    tslt_value_type *type = tslt_ir_allocate(ir, 1, sizeof *type);
    *type = (tslt_value_type){.kind = TSLT_VALUE_TENSOR,
                              .dtype = dtype,
                              .rank = (int)shape.count,
                              .shape = copy_of(ir, shape.at, shape.count, sizeof(int64_t))};
    return type;
}

tslt_val *tslt_ir_value(tslt_ir *ir, tslt_dtype dtype, tslt_ints shape) {
    return tslt_ir_typed_value(ir, new_type(ir, dtype, shape));
}

int64_t tslt_ir_symbol(tslt_ir *ir, tslt_string name) {
    TSLT_IR_NEED(ir, name.data);
    return tslt_length_symbol(ir->lengths, name);
}

tslt_ints tslt_ir_given_shape(tslt_ir *ir, const tslt_input_shape *given) {
    tslt_ints shape = {0};
    for (size_t i = 0; i < given->axes.count; i++) {
        tslt_string symbol = given->axes.items[i].symbol;
        int64_t length = given->axes.items[i].length;
        tslt_ints_push(ir, &shape,
                       length >= 0   ? length
                       : symbol.size ? tslt_ir_symbol(ir, symbol)
                                     : TSLT_OPEN);
    }
    return shape;
}

/* ---- Constants ---- */

tslt_val *tslt_ir_tensor(tslt_ir *ir, const tslt_tensor *tensor) {
    tslt_ir_check(ir, tslt_tensor_resolve(tensor, &tensor, ir->error));
    tslt_ints shape = {tensor->rank};
    tslt_copy(shape.at, tensor->shape, tensor->rank * sizeof(int64_t));
    tslt_value_type *type = new_type(ir, tensor->dtype, shape);
    tslt_val *value = tslt_ir_typed_value(ir, type);
    value->tensor = tensor;
    if (can_have_content(value)) {
        int64_t *content = tslt_ir_allocate(ir, tensor->count, sizeof *content);
        read_as(ir, tensor, TSLT_INT64, content);
        for (size_t i = 0; i < tensor->count; i++)
            content[i] = tslt_length_of(content[i]);
        value->content = type->elements = content;
        type->count = (uint16_t)tensor->count;
    }
    return value;
}

tslt_val *tslt_ir_bytes(tslt_ir *ir, tslt_dtype dtype, tslt_ints shape, tslt_blob bytes) {
    tslt_tensor *tensor = tslt_tensor_new(ir->tensor_arena, NULL);
    TSLT_IR_NEED(ir, tensor);
    tslt_ir_check(ir, tslt_tensor_set_shape(tensor, dtype, shape.count, shape.at, ir->error));
    tslt_ir_check(ir, tslt_tensor_set_bytes(tensor, bytes, ir->error));
    return tslt_ir_tensor(ir, tensor);
}

/* Each element is the low bytes of one of `words`. Equal constants are made once. */
static tslt_val *small_constant(tslt_ir *ir, tslt_dtype dtype, tslt_ints shape,
                                const int64_t *words, size_t count) {
    int64_t key[2 + 2 * TSLT_IR_MAX_INTS] = {dtype, (int64_t)shape.count};
    size_t width = tslt_dtype_width(dtype);
    size_t head = (2 + shape.count) * sizeof(int64_t);
    size_t size = head + count * width;
    tslt_copy(key + 2, shape.at, shape.count * sizeof(int64_t));
    for (size_t i = 0; i < count; i++)
        memcpy((char *)key + head + i * width, &words[i], width);

    size_t index = tslt_map_get(&ir->constant_index, (tslt_string){(char *)key, size});
    if (index != TSLT_ABSENT)
        return ir->constants.items[index];
    const char *kept = copy_of(ir, key, size, 1);
    tslt_val *value =
        tslt_ir_bytes(ir, dtype, shape, tslt_blob_of_memory(kept + head, size - head));
    size_t *slot = tslt_map_at(&ir->constant_index, ir->arena, (tslt_string){kept, size});
    TSLT_IR_NEED(ir, slot && TSLT_PUSH(ir->arena, ir->constants, value));
    *slot = ir->constants.count - 1;
    return value;
}

double tslt_largest_number(tslt_dtype dtype) {
    if (dtype == TSLT_INT32 || dtype == TSLT_FLOAT16)
        return dtype == TSLT_INT32 ? INT32_MAX : 65504;
    return dtype == TSLT_FLOAT32 ? FLT_MAX : DBL_MAX;
}

tslt_val *tslt_ir_number(tslt_ir *ir, tslt_dtype dtype, double number) {
    int64_t word = 0;
    tslt_dtype stored = dtype;
    if (dtype == TSLT_BOOL) {
        word = number != 0;
    } else if (tslt_dtype_is_integer(dtype)) {
        TSLT_REQUIRE(ir, fabs(number) < 0x1p63, "%g is no integer", number);
        word = (int64_t)number;
    } else if (dtype == TSLT_FLOAT64) {
        tslt_store_f64(&word, number);
    } else {
        stored = TSLT_FLOAT32;
        tslt_store_f32(&word, (float)number);
    }
    return tslt_ir_cast(ir, small_constant(ir, stored, TSLT_NO_INTS, &word, 1), dtype);
}

tslt_val *tslt_ir_int(tslt_ir *ir, int64_t number) {
    return small_constant(ir, TSLT_INT64, TSLT_NO_INTS, &number, 1);
}

tslt_val *tslt_ir_ints(tslt_ir *ir, tslt_ints list) {
    return small_constant(ir, TSLT_INT64, TSLT_INTS((int64_t)list.count), list.at, list.count);
}

tslt_val *tslt_ir_fold(tslt_ir *ir, tslt_val *value) {
    tslt_ints all;
    return value->content && tslt_val_ints(value, &all)
               ? small_constant(ir, value->dtype, tslt_val_shape(value), all.at, all.count)
               : value;
}
