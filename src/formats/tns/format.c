/* FROSTT: a table of entries. The plain form has no header. The extended one starts with a line of
 * the rank and the count, and a line of the lengths. We write the plain one, which every reader
 * takes, under a comment that says the same. */
#include "file/format.h"
#include "file/extras.h"
#include "file/text/fields.h"
#include "file/text/table.h"

#define OUR_COMMENT "# tenslate "
#define REAL_DTYPES (TSLT_ALL_DTYPES & ~TSLT_COMPLEX_DTYPES & ~TSLT_BIT(TSLT_STRING))

typedef struct header {
    tslt_text_form form;
    int64_t shape[TSLT_MAX_RANK];
    bool has_comments;
    uint64_t bad_comment_line; /* of one that starts as ours does, but goes on otherwise */
    bool counts_from_zero;
} header;

static bool take_size(tslt_string *line, uint64_t *out) {
    return !tslt_field_size(tslt_take_field(line, '#'), out);
}

static bool take_word(tslt_string *line, const char *word) {
    return tslt_string_is(tslt_take_field(line, '#'), word);
}

/* The rest of a line as the shape. */
static bool take_shape(header *found, tslt_string line) {
    size_t rank = tslt_count_fields(line, '#');
    bool fits = rank > 0 && rank <= TSLT_MAX_RANK;
    for (size_t axis = 0; fits && axis < rank; axis++)
        fits = take_size(&line, (uint64_t *)&found->shape[axis]);
    found->form.rank = rank;
    return fits;
}

/* "# tenslate dtype float64 entries 2 shape 3 4 5" */
static void read_comment(header *found, tslt_string line, uint64_t number) {
    static const tslt_dtype dtypes[] = {TSLT_FLOAT64, TSLT_INT64, TSLT_UINT64};
    tslt_string name = {0};
    uint64_t count;
    if (tslt_string_starts(line, OUR_COMMENT)) {
        line = (tslt_string){line.data + strlen(OUR_COMMENT), line.size - strlen(OUR_COMMENT)};
        if (take_word(&line, "dtype"))
            name = tslt_take_field(&line, '#');
    }
    for (size_t i = 0; i < TSLT_COUNT(dtypes) && !found->form.shape; i++)
        if (tslt_string_is(name, tslt_dtype_name(dtypes[i])) && take_word(&line, "entries") &&
            take_size(&line, &count) && take_word(&line, "shape") && take_shape(found, line)) {
            found->form.dtype = dtypes[i];
            found->form.count = count;
            found->form.shape = found->shape;
            return;
        }
    if (name.size && !found->form.shape)
        found->bad_comment_line = number;
    found->has_comments |= !memmem(line.data, line.size, "extended FROSTT", 15);
}

static tslt_status next_row(header *found, tslt_lines *lines, tslt_string *row, tslt_error *error) {
    for (;;) {
        TSLT_TRY(tslt_lines_next(lines, row, error));
        if (!row->size || row->data[0] != '#')
            return TSLT_OK;
        read_comment(found, *row, lines->number);
    }
}

/* A plain file of rank 1 has two fields on every line. So has an empty extended matrix, which our
 * comment tells from two entries such as "2 0" and "3 4". */
static tslt_status read_extension(header *found, tslt_lines *lines, tslt_string row,
                                  tslt_error *error) {
    uint64_t rank, count;
    header extended = {found->form};
    if (!take_size(&row, &rank) || !take_size(&row, &count) ||
        (found->form.shape && found->form.rank != rank))
        return TSLT_OK;
    TSLT_TRY(next_row(&extended, lines, &row, error));
    if (!take_shape(&extended, row) || extended.form.rank != rank)
        return TSLT_OK;
    uint64_t header_lines = lines->number;
    TSLT_TRY(next_row(&(header){0}, lines, &row, error));
    if (rank == 2 && (row.size ? tslt_count_fields(row, '#') == 2 : count != 0))
        return TSLT_OK;
    memcpy(found->shape, extended.shape, sizeof found->shape);
    found->form.shape = found->shape;
    found->form.rank = rank;
    found->form.count = count;
    found->form.header_lines = header_lines;
    return TSLT_OK;
}

static tslt_status read_header(void *user, tslt_lines *lines, tslt_error *error) {
    header *found = user;
    tslt_text_form *form = &found->form;
    *form = (tslt_text_form){lines->source, .comment = '#', .dtype = TSLT_FLOAT64,
                             .count = TSLT_ANY_COUNT};
    tslt_string row;
    TSLT_TRY(next_row(found, lines, &row, error));
    if (found->bad_comment_line)
        return tslt_fail_on_line(error, "bad_header", found->bad_comment_line,
                                 "the type and shape are not given as in '" OUR_COMMENT
                                 "dtype float64 entries 2 shape 3 4'; without the line they follow "
                                 "from the entries");
    size_t fields = tslt_count_fields(row, '#');
    if (!form->shape) {
        if (fields < 2 || fields > TSLT_MAX_RANK + 1)
            return tslt_fail_on_line(error, "bad_entry", tslt_max(lines->number, 1),
                                     "expected 1 to %d indices and a value split by blanks, not %s",
                                     TSLT_MAX_RANK,
                                     row.size ? tslt_quote(row).text : "the end of the file");
        form->rank = fields - 1;
    }
    return fields == 2 ? read_extension(found, lines, row, error) : TSLT_OK;
}

static tslt_status probe_comment(void *user, tslt_lines *lines, tslt_error *error) {
    lines->limit = TSLT_TEXT_PROBE_SIZE;
    return next_row(user, lines, &(tslt_string){0}, error);
}

static tslt_match probe(const tslt_source *source) {
    if (!tslt_may_be_text(source))
        return TSLT_MATCH_POSSIBLE;
    header found = {0};
    tslt_lines_read(source, probe_comment, &found, NULL);
    return found.form.shape                   ? TSLT_MATCH_CERTAIN
           : tslt_text_is_likely(source, '#') ? TSLT_MATCH_LIKELY
                                              : TSLT_MATCH_POSSIBLE;
}

static tslt_status load(tslt_tensor *tensor, tslt_error *error) {
    tslt_text_table *table;
    TSLT_TRY(tslt_text_read(tensor->arena, tensor->state, &table, error));
    return tslt_text_to_coo(table, tensor->state, tensor, error);
}

/* Indices are read as int32 and values as float64, and read again if that lost anything. */
static tslt_status read_exactly(tslt_arena *arena, tslt_text_form *form, tslt_text_table **table,
                                tslt_error *error) {
    form->index_dtype = TSLT_INT32;
    TSLT_TRY(tslt_text_read(arena, form, table, error));
    uint64_t largest = 0;
    for (size_t axis = 0; axis < form->rank; axis++)
        largest = tslt_max(largest, (*table)->facts.largest[axis]);
    form->index_dtype = tslt_index_dtype_for(largest + 1);
    if (form->index_dtype != TSLT_INT32) {
        tslt_text_clear(*table);
        TSLT_TRY(tslt_text_read(arena, form, table, error));
    }
    static const tslt_dtype integers[] = {TSLT_INT64, TSLT_UINT64};
    for (size_t i = 0; i < TSLT_COUNT(integers) && (*table)->facts.has_large_values; i++) {
        tslt_text_form integral = *form;
        integral.dtype = integers[i];
        tslt_text_table *exact;
        tslt_error caught;
        tslt_status status = tslt_text_read(arena, &integral, &exact, &caught);
        if (status == TSLT_ERROR_INVALID)
            continue;
        TSLT_TRY(tslt_pass(status, &caught, error));
        tslt_text_clear(*table);
        *table = exact;
        *form = integral;
    }
    return TSLT_OK;
}

/* A file with a 0 on every axis counts from 0. With one on only some, readers disagree. */
static tslt_status find_origin(const tslt_text_facts *facts, size_t rank, bool *from_zero,
                               tslt_error *error) {
    uint64_t first_line = UINT64_MAX;
    size_t axes_with_zero = 0;
    for (size_t axis = 0; axis < rank; axis++)
        if (facts->zero_lines[axis]) {
            axes_with_zero++;
            first_line = tslt_min(first_line, facts->zero_lines[axis]);
        }
    *from_zero = axes_with_zero;
    if (axes_with_zero && axes_with_zero < rank)
        return tslt_fail_on_line(
            error, "sparse_range", first_line,
            "an index is 0, but indices start at 1; if all of them start at 0, "
            "use --from tns:zero-based");
    return TSLT_OK;
}

static tslt_status open_plain(tslt_tensor *tensor, header *found, bool from_zero,
                              tslt_error *error) {
    tslt_text_form *form = &found->form;
    tslt_text_table *table;
    TSLT_TRY(read_exactly(tensor->arena, form, &table, error));
    if (!from_zero)
        TSLT_TRY(find_origin(&table->facts, form->rank, &from_zero, error));
    found->counts_from_zero = from_zero;
    int64_t shape[TSLT_MAX_RANK];
    size_t width = tslt_dtype_width(form->index_dtype);
    for (size_t axis = 0; axis < form->rank; axis++) {
        shape[axis] = (int64_t)(table->facts.largest[axis] + from_zero);
        char *index = table->indices[axis];
        for (uint64_t i = 0; from_zero && i < table->facts.count; i++, index += width)
            tslt_store_unsigned(index, width, tslt_load_unsigned(index, width) + 1);
    }
    TSLT_TRY(tslt_tensor_set_shape(tensor, form->dtype, form->rank, shape, error));
    return tslt_text_to_coo(table, form, tensor, error);
}

static bool is_variant(const tslt_file *file, const char *name) {
    return file->variant && strcmp(file->variant, name) == 0;
}

static tslt_status check_variant(const tslt_file *file, const tslt_text_form *form,
                                 tslt_error *error) {
    if (is_variant(file, "zero-based") && form->shape)
        return tslt_fail_argument(
            error, "tns:zero-based is for a file without a header; with one, indices start at 1");
    if (is_variant(file, "extended") && !form->header_lines)
        return tslt_fail_on_line(error, "bad_header", 1,
                                 "extended FROSTT starts with a line of the rank and the count, "
                                 "and a line with the size of each axis");
    return TSLT_OK;
}

static tslt_status open_tensor(tslt_file *file, tslt_error *error) {
    header *found = file->state = TSLT_NEW(file->arena, header);
    TSLT_NEED(found, error);
    TSLT_TRY(tslt_lines_read(file->source, read_header, found, error));
    if (found->has_comments)
        TSLT_TRY(tslt_file_add_extra(file, error, "the comments"));
    tslt_text_form *form = &found->form;
    TSLT_TRY(check_variant(file, form, error));
    tslt_tensor *tensor;
    TSLT_TRY(tslt_file_add_tensor(file, file->stem, file->stem, &tensor, error));
    tensor->layout = TSLT_COO;
    if (!form->shape)
        return open_plain(tensor, found, is_variant(file, "zero-based"), error);
    TSLT_TRY(tslt_tensor_set_shape(tensor, form->dtype, form->rank, form->shape, error));
    form->index_dtype = tslt_index_dtype_of(tensor, form->count);
    tensor->nnz = (int64_t)form->count;
    tensor->load = load;
    tensor->loads_own_arrays = true;
    tensor->state = form;
    return TSLT_OK;
}

static void append_shape(tslt_buffer *text, const tslt_tensor *tensor) {
    for (size_t axis = 0; axis < tensor->rank; axis++)
        tslt_buffer_printf(text, "%" PRId64 "%c", tensor->shape[axis],
                           axis + 1 < tensor->rank ? ' ' : '\n');
}

static tslt_status write_tensor(const tslt_contents *contents, const tslt_options *options,
                                tslt_output *output, tslt_error *error) {
    const tslt_tensor *tensor = contents->tensors[0];
    const char *variant = options->to.variant;
    if (variant && strcmp(variant, "extended") != 0)
        return tslt_fail_argument(error, "tns:%s is only read", variant);
    if (!tensor->rank)
        return tslt_fail_refused(error, "tns cannot hold %s, which is a scalar",
                                 tslt_quote(tensor->name).text);
    const header *old = contents->keeps_form ? contents->input->state : NULL;
    if (old && old->counts_from_zero)
        return tslt_fail_refused(
            error,
            "the indices count from 0, and tenslate writes them from 1; convert to another file");
    bool is_extended = variant || (old && old->form.header_lines);
    tslt_dtype dtype;
    TSLT_TRY(tslt_text_prepare(output->arena, &tensor, &dtype, error));
    uint64_t count = tensor->sparse->nnz;
    tslt_buffer text = {0};
    if (is_extended)
        tslt_buffer_text(&text, "# extended FROSTT format\n");
    tslt_buffer_printf(&text, OUR_COMMENT "dtype %s entries %" PRIu64 " shape ",
                       tslt_dtype_name(dtype), count);
    append_shape(&text, tensor);
    if (is_extended) {
        tslt_buffer_printf(&text, "%u %" PRIu64 "\n", tensor->rank, count);
        append_shape(&text, tensor);
    }
    return tslt_text_write(contents, &text, tensor, dtype, output, error);
}

const tslt_format tslt_format_tns = {
    .name = "tns",
    .extensions = {".tns", ".tns.gz"},
    .variants = {"extended", "zero-based"},
    .holds = {.sparse_dtypes = REAL_DTYPES,
              .dtypes = REAL_DTYPES,
              .layouts = (TSLT_BIT(TSLT_LAYOUT_COUNT) - 1) & ~TSLT_BIT(TSLT_DENSE),
              .any_names = true},
    .is_text = true,
    .probe = probe,
    .open = open_tensor,
    .write = write_tensor,
};
