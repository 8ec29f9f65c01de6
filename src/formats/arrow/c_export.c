/* A tensor as an ArrowSchema and an ArrowArray. A consumer may move a child out and release it
 * last, so each struct has its own reference to the arena. */
#include "base/bytes.h"
#include "base/chunks.h"
#include "base/float_mode.h"
#include "base/memory.h"
#include "base/text.h"
#include "formats/arrow/array.h"
#include "formats/arrow/c_data.h"
#include "formats/arrow/column_write.h"

#include <stdlib.h>

/* The leaf, or one of the lists around it. */
typedef struct level {
    struct ArrowSchema schema, *schema_children[1];
    struct ArrowArray array, *array_children[1];
    const void *buffers[TSLT_BUFFER_COUNT];
} level;

static void release_schema(struct ArrowSchema *schema) {
    if (schema->n_children && schema->children[0]->release)
        release_schema(schema->children[0]);
    schema->release = NULL;
    tslt_arena_release(schema->private_data);
}

static void release_array(struct ArrowArray *array) {
    if (array->n_children && array->children[0]->release)
        release_array(array->children[0]);
    array->release = NULL;
    tslt_arena_release(array->private_data);
}

/* ---- The type that the consumer asks for */

static bool can_cast(tslt_dtype from, tslt_dtype to) {
    if (tslt_dtype_kind(to) == TSLT_KIND_FLOAT && tslt_dtype_kind(from) == TSLT_KIND_FLOAT)
        return true;
    return from == to || (tslt_dtype_is_integer(from) && to != TSLT_BOOL);
}

static tslt_status has_extension_shape(tslt_arena *arena, const tslt_column *column,
                                       const tslt_tensor *tensor, bool *out, tslt_error *error) {
    tslt_extension extension;
    TSLT_TRY(tslt_extension_parse(arena, column, TSLT_KEY_PARAMETERS, &extension, error));
    *out = !extension.permutation && extension.rank + 1 == tensor->rank &&
           !memcmp(extension.shape, tensor->shape + 1, extension.rank * sizeof *tensor->shape);
    return TSLT_OK;
}

/* Gives each list its size: there is one for each axis of a row, or one for them all. `*leaf` is
 * NULL if the tensor cannot take that form. */
static void fit_lists(tslt_column *column, const tslt_tensor *tensor, tslt_column **leaf) {
    size_t lists = 0;
    for (const tslt_column *at = column; tslt_column_is_list(at); at = at->children)
        lists++;
    bool fits = tensor->rank && (lists == 1 ? tensor->rank > 1 : lists + 1 == tensor->rank);
    int64_t items = fits ? tensor->shape[0] : 0;
    for (size_t axis = 1; fits && axis <= lists; axis++, column = column->children) {
        int64_t size = tensor->shape[axis];
        for (size_t more = 2; lists == 1 && more < tensor->rank; more++)
            size *= tensor->shape[more];
        items *= size;
        fits = !column->has_views && !column->other_type &&
               (column->kind == TSLT_COLUMN_LIST ? column->dtype == TSLT_INT64 || items <= INT32_MAX
                                                 : column->size == size);
        column->size = size;
    }
    *leaf = fits && !column->has_views && !column->other_type ? column : NULL;
}

/* Leaves `*is_planned` false if the request cannot be met, which the consumer then sees. */
static tslt_status plan_requested(tslt_arena *arena, const struct ArrowSchema *requested,
                                  const tslt_tensor **tensor, tslt_column_plan *plan,
                                  bool *is_planned, tslt_error *error) {
    tslt_error caught;
    tslt_status status = tslt_c_schema_read(arena, requested, &plan->column, &caught);
    if (status != TSLT_OK)
        return status == TSLT_ERROR_UNSUPPORTED ? TSLT_OK : tslt_pass(status, &caught, error);
    tslt_column *leaf;
    fit_lists(&plan->column, *tensor, &leaf);
    bool has_strings = (*tensor)->dtype == TSLT_STRING;
    bool fits = leaf && (has_strings ? tslt_column_has_strings(leaf)
                                     : leaf->kind == TSLT_COLUMN_VALUES &&
                                           can_cast((*tensor)->dtype, leaf->dtype));
    if (fits &&
        tslt_string_is(tslt_column_value(&plan->column, TSLT_KEY_EXTENSION), TSLT_FIXED_SHAPE))
        TSLT_TRY(has_extension_shape(arena, &plan->column, *tensor, &fits, error));
    if (!fits)
        return TSLT_OK;
    if (!has_strings && leaf->dtype != (*tensor)->dtype) {
        TSLT_TRY(tslt_tensor_cast_in(arena, *tensor, leaf->dtype, false, tensor, error));
        TSLT_TRY(tslt_tensor_resolve(*tensor, tensor, error));
    }
    plan->rows = (*tensor)->shape[0];
    TSLT_TRY(tslt_leaf_buffers_make(arena, (*tensor)->dtype, (*tensor)->bytes, (*tensor)->count,
                                    leaf->dtype, &plan->leaf, error));
    *is_planned = plan->leaf.column.dtype == leaf->dtype &&
                  (plan->leaf.column.kind == leaf->kind || leaf->kind == TSLT_COLUMN_BINARY);
    return TSLT_OK;
}

/* ---- The structs */

static tslt_status allocate(tslt_arena *arena, uint64_t size, void **out, tslt_error *error) {
    TSLT_TRY(tslt_memory_admit(size, "the Arrow array", error));
    *out = tslt_allocate(size);
    TSLT_NEED(*out && tslt_arena_own(arena, free, *out), error);
    return TSLT_OK;
}

/* Consumers load whole elements, so a view that lies between them is copied. */
static tslt_status hold_aligned(tslt_arena *arena, const tslt_blob *blob, size_t alignment,
                                const void **out, tslt_error *error) {
    *out = blob->data;
    if (blob->size && blob->data && (uintptr_t)blob->data % alignment == 0)
        return TSLT_OK;
    void *copy;
    TSLT_TRY(allocate(arena, tslt_max(blob->size, 1), &copy, error));
    *out = copy;
    return tslt_blobs_copy(blob, &copy, 1, error);
}

static tslt_status make_offsets(tslt_arena *arena, const tslt_column *list, int64_t count,
                                const void **out, tslt_error *error) {
    size_t width = tslt_dtype_width(list->dtype);
    void *offsets;
    TSLT_TRY(allocate(arena, ((uint64_t)count + 1) * width, &offsets, error));
    for (int64_t i = 0; i <= count; i++)
        memcpy((char *)offsets + (size_t)i * width, &(int64_t){i * list->size}, width);
    *out = offsets;
    return TSLT_OK;
}

static tslt_status make_level(tslt_arena *arena, const tslt_column *column, int64_t length,
                              const tslt_leaf_buffers *leaf, level **out, tslt_error *error) {
    level *made = *out = TSLT_NEW(arena, level), *child;
    TSLT_NEED(made, error);
    TSLT_TRY(tslt_c_schema_describe(arena, column, &made->schema, error));
    made->schema.release = release_schema;
    made->schema.private_data = arena;
    made->array = (struct ArrowArray){.length = length,
                                      .n_buffers = 1,
                                      .buffers = made->buffers,
                                      .release = release_array,
                                      .private_data = arena};
    for (size_t i = 0; !column->child_count && i < leaf->count; i++)
        TSLT_TRY(hold_aligned(arena, &leaf->blobs[i], tslt_dtype_width(column->dtype),
                              &made->buffers[made->array.n_buffers++], error));
    if (!column->child_count)
        return TSLT_OK;
    if (column->kind == TSLT_COLUMN_LIST)
        TSLT_TRY(
            make_offsets(arena, column, length, &made->buffers[made->array.n_buffers++], error));
    TSLT_TRY(make_level(arena, column->children, length * column->size, leaf, &child, error));
    made->array.n_children = made->schema.n_children = 1;
    made->array_children[0] = &child->array;
    made->array.children = made->array_children;
    made->schema_children[0] = &child->schema;
    made->schema.children = made->schema_children;
    return TSLT_OK;
}

static tslt_status build(tslt_arena *arena, const tslt_tensor *given,
                         const struct ArrowSchema *requested, level **out, tslt_error *error) {
    if (given->layout != TSLT_DENSE)
        return tslt_fail_refused(
            error, "Arrow has no sparse arrays; change the layout from %s to dense first",
            tslt_layout_name(given->layout));
    TSLT_NEED(tslt_arena_hold(arena, given->arena), error);
    tslt_column_plan plan;
    const tslt_tensor *tensor = given;
    bool is_planned = false;
    if (requested)
        TSLT_TRY(plan_requested(arena, requested, &tensor, &plan, &is_planned, error));
    if (!(TSLT_BIT(tensor->dtype) & TSLT_COLUMN_DTYPES))
        return tslt_fail_refused(error, "Arrow has no %s type; cast the tensor first",
                                 tslt_dtype_name(tensor->dtype));
    if (!is_planned)
        TSLT_TRY(tslt_column_from_tensor(arena, tensor, !tensor->rank, TSLT_FORM_EXTENSION, &plan,
                                         error));
    TSLT_TRY(make_level(arena, &plan.column, plan.rows, &plan.leaf, out, error));
    const struct ArrowArray *leaf = &(*out)->array;
    while (leaf->n_children)
        leaf = leaf->children[0];
    bool is_view = leaf->buffers[TSLT_BUFFER_VALUES] == tensor->bytes.data;
    return is_view ? TSLT_OK : tslt_tensor_check(tensor, error);
}

tslt_status tslt_tensor_export_arrow_as(const tslt_tensor *tensor,
                                        const struct ArrowSchema *requested,
                                        struct ArrowSchema *schema, struct ArrowArray *array,
                                        tslt_error *error) {
    TSLT_DEFAULT_FLOAT_MODE;
    schema->release = NULL;
    array->release = NULL;
    TSLT_TRY(tslt_tensor_resolve(tensor, &tensor, error));
    tslt_arena *arena = tslt_arena_new();
    TSLT_NEED(arena, error);
    level *made;
    tslt_status status = build(arena, tensor, requested, &made, error);
    if (status == TSLT_OK) {
        *schema = made->schema;
        *array = made->array;
        for (const struct ArrowArray *at = array; at; at = at->n_children ? at->children[0] : NULL)
            tslt_arena_retain(tslt_arena_retain(arena));
    }
    tslt_arena_release(arena);
    return tslt_in_tensor(status, tensor, error);
}

tslt_status tslt_tensor_export_arrow(const tslt_tensor *tensor, struct ArrowSchema *schema,
                                     struct ArrowArray *array, tslt_error *error) {
    TSLT_DEFAULT_FLOAT_MODE;
    return tslt_tensor_export_arrow_as(tensor, NULL, schema, array, error);
}
