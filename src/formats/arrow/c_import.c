/* A tensor, or a file of them, from an ArrowSchema and its ArrowArrays. */
#include "base/context.h"
#include "base/float_mode.h"
#include "base/text.h"
#include "formats/arrow/array.h"
#include "formats/arrow/c_data.h"
#include "os/os.h"

/* The interface gives no sizes: a buffer is as long as its array needs. */
#define UNKNOWN_SIZE ((uint64_t)INT64_MAX)

typedef struct importer {
    tslt_arena *arena;
    tslt_column *root;
    TSLT_LIST(tslt_column_data) batches;
} importer;

static tslt_status fail_array(tslt_error *error) {
    return tslt_fail_argument(error, "the Arrow array does not match its schema");
}

static int64_t count_buffers(const tslt_column *column) {
    if (column->kind == TSLT_COLUMN_FIXED_LIST || column->kind == TSLT_COLUMN_STRUCT)
        return 1;
    return tslt_column_has_strings(column) || column->has_views ? 3 : 2;
}

static tslt_status read_buffers(tslt_arena *arena, const tslt_column *column,
                                const struct ArrowArray *array, tslt_column_data *out,
                                tslt_error *error) {
    /* The last buffer of viewed strings holds the sizes of those with the characters. */
    bool has_sizes = column->has_views && tslt_column_has_strings(column);
    if (has_sizes ? array->n_buffers < TSLT_BUFFER_COUNT
                  : array->n_buffers != count_buffers(column))
        return fail_array(error);
    out->buffer_count = (size_t)array->n_buffers - has_sizes;
    tslt_blob *buffers = TSLT_NEW_ARRAY(arena, tslt_blob, out->buffer_count);
    TSLT_NEED(buffers, error);
    out->buffers = buffers;
    const char *sizes = has_sizes ? array->buffers[out->buffer_count] : NULL;
    /* In memory a producer need not fill in the bitmap of an array without nulls. */
    for (size_t i = !array->null_count; i < out->buffer_count; i++)
        if (array->buffers[i])
            buffers[i] = tslt_blob_of_memory(
                array->buffers[i], sizes && i >= TSLT_BUFFER_SECOND
                                       ? tslt_load_u64(sizes + 8 * (i - TSLT_BUFFER_SECOND))
                                       : UNKNOWN_SIZE);
    return TSLT_OK;
}

static tslt_status read_array(tslt_arena *arena, const tslt_column *column,
                              const struct ArrowArray *array, tslt_column_data *out,
                              tslt_error *error) {
    bool is_dictionary = column->kind == TSLT_COLUMN_DICTIONARY;
    *out = (tslt_column_data){.length = array->length,
                              .offset = array->offset,
                              .null_count = array->null_count,
                              .child_count = is_dictionary ? 0 : column->child_count};
    if (array->n_children != (int64_t)out->child_count || is_dictionary == !array->dictionary)
        return fail_array(error);
    if (column->kind != TSLT_COLUMN_NULLS)
        TSLT_TRY(read_buffers(arena, column, array, out, error));
    tslt_column_data *children = TSLT_NEW_ARRAY(arena, tslt_column_data, column->child_count);
    TSLT_NEED(children, error);
    out->children = children;
    for (size_t i = 0; i < column->child_count; i++)
        TSLT_TRY(read_array(arena, &column->children[i],
                            is_dictionary ? array->dictionary : array->children[i], &children[i],
                            error));
    if (!is_dictionary)
        return TSLT_OK;
    tslt_dictionary *dictionary = TSLT_NEW(arena, tslt_dictionary);
    TSLT_NEED(dictionary, error);
    out->dictionary = dictionary;
    return tslt_dictionary_add(arena, dictionary, children, error);
}

static void release_array(void *owner) {
    struct ArrowArray *array = owner;
    if (array->release)
        array->release(array);
}

/* Moves the array into the arena. It is left as it was only if that fails. */
static tslt_status add_batch(importer *from, struct ArrowArray *array, tslt_error *error) {
    if (!array->release)
        return tslt_fail_argument(error, "the Arrow array has been released");
    struct ArrowArray *moved = tslt_arena_copy(from->arena, array, sizeof *array);
    TSLT_NEED(moved, error);
    array->release = NULL;
    TSLT_NEED(tslt_arena_own(from->arena, release_array, moved), error);
    tslt_column_data batch;
    TSLT_TRY(read_array(from->arena, from->root, moved, &batch, error));
    TSLT_NEED(TSLT_PUSH(from->arena, from->batches, batch), error);
    return TSLT_OK;
}

static tslt_status read_root(importer *from, const struct ArrowSchema *schema, tslt_error *error) {
    from->root = TSLT_NEW(from->arena, tslt_column);
    TSLT_NEED(from->root, error);
    return tslt_c_schema_read(from->arena, schema, from->root, error);
}

static tslt_status fail_stream(struct ArrowArrayStream *stream, int code, tslt_error *error) {
    const char *reason = stream->get_last_error(stream);
    return tslt_fail_argument(
        error, "the Arrow stream failed: %s",
        tslt_quote(tslt_string_of(reason ? reason : tslt_os_error_text(code, (char[128]){0}, 128)))
            .text);
}

static tslt_status read_stream(importer *from, struct ArrowArrayStream *stream, tslt_error *error) {
    if (!stream->release)
        return tslt_fail_argument(error, "the Arrow stream has been released");
    struct ArrowSchema schema = {0};
    int code = stream->get_schema(stream, &schema);
    if (code)
        return fail_stream(stream, code, error);
    tslt_status status = read_root(from, &schema, error);
    if (schema.release)
        schema.release(&schema);
    while (status == TSLT_OK) {
        TSLT_TRY(tslt_progress(from->batches.count, 0, error));
        struct ArrowArray next = {0};
        code = stream->get_next(stream, &next);
        if (code)
            return fail_stream(stream, code, error);
        if (!next.release)
            break;
        status = add_batch(from, &next, error);
        release_array(&next);
    }
    return status;
}

/* A table of `count` columns, with room for their arrays and the rows of each batch. */
static tslt_status start_table(const importer *from, tslt_column *columns, size_t count,
                               tslt_arrays **out, tslt_error *error) {
    tslt_arrays *arrays = *out = TSLT_NEW(from->arena, tslt_arrays);
    TSLT_NEED(arrays, error);
    *arrays = (tslt_arrays){.table = {.reader = &tslt_array_reader,
                                      .columns = columns,
                                      .column_count = count,
                                      .has_views = true},
                            .columns = TSLT_NEW_ARRAY(from->arena, tslt_column_data *, count)};
    TSLT_NEED(arrays->columns, error);
    for (size_t i = 0; i < count; i++)
        tslt_column_link(&columns[i]);
    for (size_t i = 0; i < from->batches.count; i++)
        TSLT_TRY(tslt_table_add_group(from->arena, &arrays->table, from->batches.items[i].length,
                                      error));
    return TSLT_OK;
}

static tslt_status make_tensor(const importer *from, tslt_tensor *tensor, tslt_error *error) {
    const tslt_column *leaf = from->root;
    while (!leaf->other_type && leaf->kind != TSLT_COLUMN_STRUCT && leaf->child_count)
        leaf = leaf->children;
    if (leaf->kind == TSLT_COLUMN_STRUCT)
        return tslt_fail_unsupported(error,
                                     "a table or a struct is not one tensor; give one of its "
                                     "columns, or open it as a file");
    tslt_arrays *arrays;
    TSLT_TRY(start_table(from, from->root, 1, &arrays, error));
    arrays->columns[0] = from->batches.items;
    tensor->name = from->root->name;
    TSLT_TRY(tslt_table_describe(&arrays->table, leaf, tensor, error));
    /* Any fault shows now, rather than at the first use. */
    tslt_status status = tensor->load(tensor, error);
    tensor->load = NULL;
    return status;
}

tslt_status tslt_tensor_import_arrow(const struct ArrowSchema *schema, struct ArrowArray *array,
                                     tslt_tensor **out, tslt_error *error) {
    TSLT_DEFAULT_FLOAT_MODE;
    tslt_tensor *tensor = *out = NULL;
    tslt_status status = tslt_tensor_new_owning(NULL, NULL, &tensor, error);
    if (status == TSLT_OK) {
        importer from = {.arena = tensor->arena};
        status = read_root(&from, schema, error);
        if (status == TSLT_OK)
            status = add_batch(&from, array, error);
        if (status == TSLT_OK)
            status = make_tensor(&from, tensor, error);
        tslt_tensor_deliver(tensor, status, out, error);
    }
    release_array(array);
    return status;
}

tslt_status tslt_tensor_import_arrow_stream(struct ArrowArrayStream *stream, tslt_tensor **out,
                                            tslt_error *error) {
    TSLT_DEFAULT_FLOAT_MODE;
    tslt_tensor *tensor = *out = NULL;
    tslt_status status = tslt_tensor_new_owning(NULL, NULL, &tensor, error);
    if (status == TSLT_OK) {
        importer from = {.arena = tensor->arena};
        status = read_stream(&from, stream, error);
        if (status == TSLT_OK)
            status = make_tensor(&from, tensor, error);
        tslt_tensor_deliver(tensor, status, out, error);
    }
    if (stream->release)
        stream->release(stream);
    return status;
}

/* The batch's own offset and length pass to its columns. */
static tslt_status take_member(const tslt_column_data *batch, size_t member, tslt_column_data *out,
                               tslt_error *error) {
    uint64_t start = (uint64_t)batch->offset;
    *out = batch->children[member];
    TSLT_TRY(tslt_array_locate(out, &start, (uint64_t)batch->length, error));
    out->offset = (int64_t)start;
    out->length = batch->length;
    return TSLT_OK;
}

static tslt_status make_file(const importer *from, tslt_file *file, tslt_error *error) {
    tslt_column *root = from->root;
    if (root->kind != TSLT_COLUMN_STRUCT)
        return tslt_fail_argument(error, "the Arrow stream is one column, and not a table");
    tslt_arrays *arrays;
    TSLT_TRY(start_table(from, root->children, root->child_count, &arrays, error));
    file->table = &arrays->table;
    for (size_t i = 0; i < root->metadata_count; i++)
        TSLT_TRY(tslt_file_set_metadata(file, root->metadata[i], error));
    for (size_t j = 0; j < from->batches.count; j++)
        if (from->batches.items[j].buffers[TSLT_BUFFER_VALIDITY].size)
            return tslt_fail_unsupported(error, "a table cannot have rows that are null");
    for (size_t i = 0; i < root->child_count; i++) {
        arrays->columns[i] = TSLT_NEW_ARRAY(from->arena, tslt_column_data, from->batches.count);
        TSLT_NEED(arrays->columns[i], error);
        for (size_t j = 0; j < from->batches.count; j++)
            TSLT_TRY(take_member(&from->batches.items[j], i, &arrays->columns[i][j], error));
        TSLT_TRY(tslt_table_list_column(file, &arrays->table, i, error));
    }
    return TSLT_OK;
}

tslt_status tslt_file_import_arrow_stream(struct ArrowArrayStream *stream, tslt_file **out,
                                          tslt_error *error) {
    TSLT_DEFAULT_FLOAT_MODE;
    tslt_file *file = *out = NULL;
    tslt_status status = tslt_file_compose(NULL, 0, NULL, 0, &file, error);
    if (status == TSLT_OK) {
        importer from = {.arena = file->arena};
        status = read_stream(&from, stream, error);
        if (status == TSLT_OK)
            status = make_file(&from, file, error);
        tslt_file_deliver(file, status, out, error);
    }
    if (stream->release)
        stream->release(stream);
    return status;
}
