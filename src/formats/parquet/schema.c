/* The schema's flat list of elements as a tree of columns, in which each repeated field is a list.
 * A column that is not required takes one definition level, and a list takes one more. */
#include "formats/arrow/schema.h"
#include "base/limits.h"
#include "base/text.h"
#include "formats/parquet/element.h"
#include "wire/json/base64.h"

#define MAX_FIELDS 500000

typedef struct reader {
    tslt_arena *arena;
    tslt_thrift *in;
    size_t left; /* elements that no group has claimed */
} reader;

#define fail_schema(error, ...) tslt_fail_invalid(error, "bad_schema", __VA_ARGS__)

static tslt_status read_element(reader *from, tslt_parquet_element *out, tslt_error *error) {
    tslt_thrift_item(from->in);
    tslt_parquet_read_element(from->in, out);
    if (from->in->problem)
        return tslt_fail_invalid(error, "bad_footer", "the footer is damaged: %s",
                                 from->in->problem);
    if ((uint64_t)out->child_count > from->left || (uint64_t)out->repetition > TSLT_REPEATED)
        return fail_schema(error, "the field %s has impossible children or repetition",
                           tslt_quote(out->name).text);
    from->left -= (size_t)out->child_count;
    return TSLT_OK;
}

static tslt_status read_field(reader *from, unsigned depth, tslt_column *out,
                              tslt_parquet_element *element, tslt_error *error);

/* `last` is set to the last child's element. */
static tslt_status read_children(reader *from, const tslt_parquet_element *group, unsigned depth,
                                 tslt_column *out, tslt_parquet_element *last, tslt_error *error) {
    *out = (tslt_column){.kind = TSLT_COLUMN_STRUCT, .child_count = (size_t)group->child_count};
    out->children = TSLT_NEW_ARRAY(from->arena, tslt_column, out->child_count);
    TSLT_NEED(out->children, error);
    for (size_t i = 0; i < out->child_count; i++)
        TSLT_TRY(read_field(from, depth + 1, &out->children[i], last, error));
    return TSLT_OK;
}

/* In older files the repeated group is the item itself, and not a wrapper around it. */
static bool wraps_item(const tslt_parquet_element *list, const tslt_parquet_element *repeated,
                       const tslt_column *group) {
    tslt_string name = repeated->name;
    bool is_tuple =
        tslt_string_ends(name, "_tuple") &&
        tslt_string_equal((tslt_string){name.data, name.size - strlen("_tuple")}, list->name);
    return group->kind == TSLT_COLUMN_STRUCT && group->child_count == 1 && !group->other_type &&
           !is_tuple && !tslt_string_is(name, "array");
}

static tslt_status read_group(reader *from, const tslt_parquet_element *element, unsigned depth,
                              tslt_column *out, tslt_error *error) {
    tslt_parquet_element child = {0};
    if (!element->child_count)
        return fail_schema(error, "the group %s has no fields", tslt_quote(element->name).text);
    TSLT_TRY(read_children(from, element, depth, out, &child, error));
    bool holds_list = out->child_count == 1 && child.repetition == TSLT_REPEATED;
    if (element->logical == TSLT_LOGICAL_LIST && !holds_list)
        return fail_schema(error, "the list %s must have one repeated field",
                           tslt_quote(element->name).text);
    if (holds_list &&
        (element->logical == TSLT_LOGICAL_LIST || element->logical == TSLT_LOGICAL_MAP)) {
        *out = *out->children;
        if (element->logical == TSLT_LOGICAL_LIST && wraps_item(element, &child, out->children))
            out->children = out->children->children;
    }
    if (element->logical && element->logical != TSLT_LOGICAL_LIST) {
        out->other_type = tslt_parquet_type_name(from->arena, element);
        TSLT_NEED(out->other_type, error);
    }
    return TSLT_OK;
}

static tslt_status read_field(reader *from, unsigned depth, tslt_column *out,
                              tslt_parquet_element *element, tslt_error *error) {
    if (depth > TSLT_MAX_DEPTH)
        return tslt_fail_limit(error, "the fields nest deeper than the limit of %d",
                               TSLT_MAX_DEPTH);
    TSLT_TRY(read_element(from, element, error));
    if (element->type < 0) {
        TSLT_TRY(read_group(from, element, depth, out, error));
    } else {
        tslt_parquet_field *field = TSLT_NEW(from->arena, tslt_parquet_field);
        TSLT_NEED(field, error);
        TSLT_TRY(tslt_parquet_type_leaf(from->arena, element, out, field, error));
        out->own = field;
    }
    out->is_required = element->repetition != TSLT_OPTIONAL;
    out->name = tslt_arena_string(from->arena, element->name);
    TSLT_NEED(out->name.data, error);
    if (element->repetition != TSLT_REPEATED)
        return TSLT_OK;
    tslt_column *item = tslt_arena_copy(from->arena, out, sizeof *out);
    TSLT_NEED(item, error);
    *out = (tslt_column){.name = item->name,
                         .kind = TSLT_COLUMN_LIST,
                         .is_required = true,
                         .children = item,
                         .child_count = 1};
    return TSLT_OK;
}

static tslt_status number_leaves(tslt_arena *arena, tslt_parquet *parquet,
                                 const tslt_column *column, tslt_error *error) {
    for (size_t i = 0; i < column->child_count; i++)
        TSLT_TRY(number_leaves(arena, parquet, &column->children[i], error));
    if (column->child_count)
        return TSLT_OK;
    ((tslt_parquet_field *)column->own)->leaf = parquet->leaves.count;
    TSLT_NEED(TSLT_PUSH(arena, parquet->leaves, column), error);
    return TSLT_OK;
}

tslt_status tslt_parquet_read_schema(tslt_arena *arena, tslt_thrift *in, tslt_parquet *parquet,
                                     tslt_error *error) {
    size_t count = tslt_thrift_structs(in);
    if (count > MAX_FIELDS)
        return tslt_fail_limit(error, "the schema is past the limit of %d fields", MAX_FIELDS);
    if (!count)
        return TSLT_OK;
    reader from = {.arena = arena, .in = in, .left = count - 1};
    tslt_parquet_element element, child;
    tslt_column root;
    TSLT_TRY(read_element(&from, &element, error));
    TSLT_TRY(read_children(&from, &element, 0, &root, &child, error));
    if (from.left)
        return fail_schema(error, "the schema has %zu fields that belong to no group", from.left);
    parquet->table.columns = root.children;
    parquet->table.column_count = root.child_count;
    for (size_t i = 0; i < root.child_count; i++) {
        tslt_column_link(&root.children[i]);
        TSLT_TRY(number_leaves(arena, parquet, &root.children[i], error));
    }
    return TSLT_OK;
}

/* ---- The Arrow schema */

static void apply_field(tslt_column *column, const tslt_column *arrow) {
    if (arrow->kind == TSLT_COLUMN_DICTIONARY)
        arrow = arrow->children;
    bool are_lists = tslt_column_is_list(column) && tslt_column_is_list(arrow);
    if (column->child_count != arrow->child_count ||
        (column->child_count && !are_lists && column->kind != arrow->kind))
        return;
    column->metadata = arrow->metadata;
    column->metadata_count = arrow->metadata_count;
    if (are_lists && arrow->kind == TSLT_COLUMN_FIXED_LIST) {
        column->kind = arrow->kind;
        column->size = arrow->size;
    }
    /* A duration is stored as a plain integer. */
    if (!column->child_count && !column->other_type && arrow->kind == TSLT_COLUMN_VALUES)
        column->other_type = arrow->other_type;
    for (size_t i = 0; i < column->child_count; i++)
        apply_field(&column->children[i], &arrow->children[i]);
}

static tslt_status decode_schema(tslt_file *file, tslt_string text, const tslt_arrow_schema **out,
                                 tslt_error *error) {
    size_t digits = tslt_base64_span((const uint8_t *)text.data, text.size);
    digits -= digits % 4 == 1;
    size_t size = tslt_base64_decoded_size(digits);
    uint8_t *bytes = tslt_arena_allocate(file->arena, size + 1);
    TSLT_NEED(bytes, error);
    tslt_base64_decode((const uint8_t *)text.data, digits, bytes);
    tslt_file message = {.arena = file->arena,
                         .source = tslt_source_of_memory(file->arena, bytes, size, file->name)};
    TSLT_NEED(message.source, error);
    tslt_frame frame;
    TSLT_TRY(tslt_frame_read(&message, 0, &frame, error));
    *out = tslt_arrow_message_header_as_schema(frame.message);
    return *out ? TSLT_OK : tslt_frame_fail_header(&frame, "a Schema", error);
}

tslt_status tslt_parquet_apply_arrow_schema(tslt_file *file, tslt_parquet *parquet,
                                            tslt_error *error) {
    if (!parquet->arrow_schema.size)
        return TSLT_OK;
    const tslt_arrow_schema *schema = NULL;
    tslt_column *columns = NULL;
    tslt_error caught;
    tslt_status status = decode_schema(file, parquet->arrow_schema, &schema, &caught);
    if (status == TSLT_OK)
        status = tslt_arrow_read_schema(file->arena, schema, &columns, &caught);
    if (status == TSLT_ERROR_INVALID)
        return tslt_fail_invalid(error, "bad_schema", "the key ARROW:schema is damaged: %.1000s",
                                 caught.cause);
    TSLT_TRY(tslt_pass(status, &caught, error));
    /* A tool that drops or adds columns may leave the key as it was. */
    bool fits = tslt_arrow_schema_fields_count(schema) == parquet->table.column_count;
    for (size_t i = 0; fits && i < parquet->table.column_count; i++)
        if (tslt_string_equal(parquet->table.columns[i].name, columns[i].name))
            apply_field(&parquet->table.columns[i], &columns[i]);
    return TSLT_OK;
}
