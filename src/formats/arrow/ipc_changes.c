#include "formats/arrow/ipc_changes.h"

#include "base/text.h"
#include "formats/arrow/column_write.h"
#include "tenslate/core/values.h"
#include "tensor/values/compare.h"

static tslt_status make_tree(tslt_arena *arena, const tslt_column *columns, size_t count,
                             tslt_field_change **out, tslt_error *error) {
    *out = TSLT_NEW_ARRAY(arena, tslt_field_change, count);
    TSLT_NEED(*out, error);
    for (size_t i = 0; i < count; i++)
        TSLT_TRY(make_tree(arena, columns[i].children, columns[i].child_count, &(*out)[i].children,
                           error));
    return TSLT_OK;
}

static tslt_field_change *change_of(const tslt_table *table, tslt_field_change *tree,
                                    const tslt_column *column) {
    const tslt_column *parent = column->parent;
    return parent ? &change_of(table, tree, parent)->children[column - parent->children]
                  : &tree[column - table->columns];
}

/* The bytes of a tensor's name that come from the structs above `field`, dots included. */
static size_t prefix_size(const tslt_column *field) {
    size_t size = 0;
    for (const tslt_column *at = field->parent; at; at = at->parent)
        if (!at->parent || at->parent->kind == TSLT_COLUMN_STRUCT)
            size += at->name.size + 1;
    return size;
}

static tslt_status plan_rename(const tslt_table *table, tslt_field_change *tree,
                               const tslt_tensor *old, tslt_string name, tslt_error *error) {
    const tslt_column *field = tslt_table_column_of(old);
    while (field->parent && field->parent->kind != TSLT_COLUMN_STRUCT)
        field = field->parent;
    size_t size = prefix_size(field);
    if (size && (name.size <= size || old->name.size < size ||
                 memcmp(name.data, old->name.data, size) != 0))
        return tslt_fail_refused(error, "it is a field of a struct, so only the last part of its "
                                        "name can change");
    if (!tslt_utf8_valid(name))
        return tslt_fail_refused(error, "the name %s is not UTF-8", tslt_quote(name).text);
    change_of(table, tree, field)->name = (tslt_string){name.data + size, name.size - size};
    return TSLT_OK;
}

/* Why the leaf's buffers cannot simply be swapped for new ones, or NULL. */
static const char *find_obstacle(const tslt_arrays *arrays, const tslt_tensor *old,
                                 bool keeps_nulls) {
    const tslt_table *table = &arrays->table;
    const tslt_column *leaf = tslt_table_column_of(old);
    uint64_t rows = tslt_table_rows(table), row_size = rows ? old->count / rows : 0;
    TSLT_INVARIANT(leaf);
    if (arrays->is_big_endian)
        return "is big-endian";
    for (const tslt_column *at = leaf; at; at = at->parent) {
        if (at->kind == TSLT_COLUMN_DICTIONARY)
            return "is a dictionary";
        if (at->has_views)
            return "is stored as views";
    }
    for (size_t batch = 0; batch < table->ends.count; batch++) {
        if ((uint64_t)tslt_array_of(table, leaf, batch)->length !=
            tslt_table_group_rows(table, batch) * row_size)
            return "has items that no row uses";
        for (const tslt_column *at = leaf->parent; at && !keeps_nulls; at = at->parent)
            if (tslt_array_of(table, at, batch)->null_count)
                return "lies in structs that are null";
    }
    return NULL;
}

/* The stored order of the axes is that of falling strides. */
static tslt_status undo_permutation(tslt_arena *arena, const int64_t *strides,
                                    const tslt_tensor **tensor, tslt_error *error) {
    size_t axes[TSLT_MAX_RANK], rank = (*tensor)->rank;
    for (size_t axis = 0; axis < rank; axis++) {
        size_t place = 0;
        for (size_t other = 0; other < rank; other++)
            place +=
                strides[other] > strides[axis] || (strides[other] == strides[axis] && other < axis);
        axes[place] = axis;
    }
    tslt_tensor *stored;
    TSLT_TRY(tslt_tensor_transpose(*tensor, axes, &stored, error));
    *tensor = stored;
    return tslt_tensor_keep(arena, stored, error);
}

static tslt_status plan_values(tslt_arena *arena, const tslt_arrays *arrays, const tslt_tensor *old,
                               const tslt_tensor *given, tslt_field_change *out,
                               tslt_error *error) {
    const char *obstacle = find_obstacle(arrays, old, out->keeps_nulls);
    if (obstacle)
        return tslt_fail_refused(error,
                                 "the column %s, and new values would change that; convert "
                                 "would write a new table to another file",
                                 obstacle);
    if (!tslt_shapes_are_same(old, given) || given->layout != TSLT_DENSE)
        return tslt_fail_refused(error, "a column keeps its shape in place; write to another file");
    if (!(TSLT_BIT(given->dtype) & TSLT_COLUMN_DTYPES))
        return tslt_fail_refused(error, "Arrow has no %s type", tslt_dtype_name(given->dtype));
    for (const tslt_column *at = tslt_table_column_of(old); at; at = at->parent) {
        tslt_string extension = tslt_column_value(at, TSLT_KEY_EXTENSION);
        if (given->dtype != old->dtype && extension.data &&
            !tslt_string_is(extension, TSLT_FIXED_SHAPE))
            return tslt_fail_refused(error,
                                     "a cast would break the column's extension type %s; --keep "
                                     "would exempt it",
                                     tslt_quote(extension).text);
    }
    TSLT_TRY(tslt_tensor_resolve(old, &(const tslt_tensor *){NULL}, error));
    out->tensor = given;
    const int64_t *strides = tslt_table_strides_of(old);
    return strides ? undo_permutation(arena, strides, &out->tensor, error) : TSLT_OK;
}

static tslt_status plan_tensor(tslt_arena *arena, const tslt_arrays *arrays, const tslt_tensor *old,
                               const tslt_change *change, bool is_edit, tslt_field_change *tree,
                               tslt_error *error) {
    const tslt_table *table = &arrays->table;
    const tslt_column *column = tslt_table_column_of(old), *top = tslt_column_top(column);
    tslt_field_change *whole = change_of(table, tree, top);
    *(change->is_left_out ? &whole->is_left_out : &whole->is_kept) = true;
    if (whole->is_left_out && whole->is_kept)
        return tslt_fail_refused(error, "in place, only whole columns can be left out; write to "
                                        "another file");
    if (change->is_left_out)
        return TSLT_OK;
    if (old->fault && old->fault->status != TSLT_ERROR_UNSUPPORTED)
        return tslt_fault_raise(old->fault, error);
    if ((change->name.data || change->tensor) && tslt_column_is_variable(top))
        return tslt_fail_refused(error, "one row of a variable_shape_tensor column cannot change");
    if (change->name.data)
        TSLT_TRY(plan_rename(table, tree, old, change->name, error));
    tslt_field_change *own = change_of(table, tree, column);
    own->keeps_nulls = !is_edit;
    return change->tensor ? plan_values(arena, arrays, old, change->tensor, own, error) : TSLT_OK;
}

tslt_status tslt_ipc_plan_changes(tslt_arena *arena, const tslt_file *file,
                                  const tslt_changes *changes, tslt_field_change **out,
                                  tslt_error *error) {
    const tslt_arrays *arrays = &((const tslt_ipc *)file->state)->arrays;
    TSLT_TRY(make_tree(arena, arrays->table.columns, arrays->table.column_count, out, error));
    for (size_t i = 0; i < changes->metadata_count; i++)
        if (!tslt_utf8_valid(changes->metadata[i].key) ||
            !tslt_utf8_valid(changes->metadata[i].value))
            return tslt_fail_refused(error, "the metadata %s is not UTF-8",
                                     tslt_quote(changes->metadata[i].key).text);
    for (size_t i = 0; i < file->tensors.count; i++) {
        const tslt_tensor *old = file->tensors.items[i];
        TSLT_TRY(tslt_in_tensor(
            plan_tensor(arena, arrays, old, &changes->tensors[i], changes->is_edit, *out, error),
            old, error));
    }
    return TSLT_OK;
}
