#include "file/format.h"
#include "file/extras.h"
#include "file/text/fields.h"
#include "formats/mtx/mtx.h"

#define BANNER "MatrixMarket"
#define NUMERIC_DTYPES (TSLT_ALL_DTYPES & ~TSLT_BIT(TSLT_STRING))

static const char *const objects[] = {"matrix", NULL};
static const char *const forms[] = {"coordinate", "array", NULL};
static const char *const symmetries[] = {"general", "symmetric", "skew-symmetric", "hermitian",
                                         NULL};
static const char *const fields[] = {"pattern",          "real", "integer", "complex", "double",
                                     "unsigned-integer", NULL};
static const tslt_dtype field_dtypes[] = {TSLT_FLOAT64,    TSLT_FLOAT64, TSLT_INT64,
                                          TSLT_COMPLEX128, TSLT_FLOAT64, TSLT_UINT64};

/* Takes a comment's marks off its line, and gives whether there were any. */
static bool take_marks(tslt_string *line) {
    size_t marks = 0;
    while (marks < line->size && line->data[marks] == '%')
        marks++;
    if (marks)
        *line = (tslt_string){line->data + marks, line->size - marks};
    return marks;
}

/* Gives the words after the banner's first. Comments may come before it. */
static tslt_status find_banner(tslt_lines *lines, tslt_string *words, tslt_error *error) {
    TSLT_TRY(tslt_lines_next(lines, words, error));
    uint64_t first_number = tslt_max(lines->number, 1);
    tslt_phrase first = tslt_quote(*words);
    while (take_marks(words)) {
        if (tslt_string_is_in_any_case(tslt_take_field(words, '%'), BANNER))
            return TSLT_OK;
        TSLT_TRY(tslt_lines_next(lines, words, error));
    }
    return tslt_fail_on_line(error, "bad_header", first_number,
                             "a Matrix Market file starts with a banner such as '%%%%" BANNER
                             " matrix coordinate real general', not %s",
                             first.text);
}

static tslt_status choose(const tslt_lines *lines, tslt_string *words, const char *const *choices,
                          const char *expected, size_t *out, tslt_error *error) {
    tslt_string word = tslt_take_field(words, '%');
    for (*out = 0; choices[*out]; ++*out)
        if (tslt_string_is_in_any_case(word, choices[*out]))
            return TSLT_OK;
    return tslt_fail_on_line(error, "bad_header", lines->number,
                             "the banner has %s where %s belongs",
                             word.size ? tslt_quote(word).text : "nothing", expected);
}

/* `words` follow the banner's first, and there is padding around the line. */
static bool is_usual_banner(const tslt_lines *lines, tslt_string words) {
    const char *start = words.data - strlen("%" BANNER), *end = words.data + words.size;
    for (size_t i = 0; i < TSLT_TEXT_PADDING / 2 && tslt_is_blank(*end); i++)
        end++;
    return lines->number == 1 && memcmp(start, "%" BANNER, strlen("%" BANNER)) == 0 &&
           (start[-1] != '%' || start[-2] != '%') && (end[0] != '\r' || end[1] == '\n') &&
           !tslt_string_starts(lines->source->head, "\xEF\xBB\xBF");
}

static tslt_status read_banner(tslt_mtx_header *header, tslt_lines *lines, tslt_error *error) {
    tslt_string words;
    size_t object, form, field, symmetry;
    TSLT_TRY(find_banner(lines, &words, error));
    header->odd_line = !is_usual_banner(lines, words);
    TSLT_TRY(choose(lines, &words, objects, "'matrix'", &object, error));
    TSLT_TRY(choose(lines, &words, forms, "'coordinate' or 'array'", &form, error));
    TSLT_TRY(
        choose(lines, &words, fields, "'real', 'integer', 'complex' or 'pattern'", &field, error));
    TSLT_TRY(choose(lines, &words, symmetries,
                    "'general', 'symmetric', 'skew-symmetric' or 'hermitian'", &symmetry, error));
    header->symmetry = (tslt_symmetry)symmetry;
    header->form = (tslt_text_form){lines->source,
                                    .comment = '%',
                                    .rank = form == 0 ? 2 : 0,
                                    .shape = header->shape,
                                    .dtype = field_dtypes[field],
                                    .is_pattern = field == 0,
                                    .is_mirrored = form == 0 && symmetry != TSLT_GENERAL};
    if (header->form.is_pattern && !header->form.rank)
        return tslt_fail_on_line(error, "bad_header", lines->number,
                                 "an array cannot be a pattern");
    return TSLT_OK;
}

static tslt_status read_sizes(tslt_mtx_header *header, tslt_string line, uint64_t number,
                              tslt_error *error) {
    bool is_array = !header->form.rank;
    uint64_t sizes[3] = {0};
    for (size_t at = 0; at < line.size && !header->odd_line; at++)
        header->odd_line = strchr("0123456789 \t", line.data[at]) ? 0 : number;
    if (tslt_count_fields(line, '%') != (is_array ? 2 : 3))
        return tslt_fail_on_line(error, "bad_header", number,
                                 "expected the numbers of rows%s, not %s",
                                 is_array ? " and columns" : ", columns and entries",
                                 line.size ? tslt_quote(line).text : "the end of the file");
    for (size_t i = 0; i < (is_array ? 2 : 3); i++) {
        tslt_string field = tslt_take_field(&line, '%');
        const char *flaw = tslt_field_size(field, &sizes[i]);
        if (flaw)
            return tslt_fail_on_line(error, "bad_header", number, "the size %s %s",
                                     tslt_quote(field).text, flaw);
    }
    if (header->symmetry != TSLT_GENERAL && sizes[0] != sizes[1])
        return tslt_fail_on_line(error, "bad_header", number, "a %s matrix must be square",
                                 symmetries[header->symmetry]);
    header->shape[0] = (int64_t)sizes[0];
    header->shape[1] = (int64_t)sizes[1];
    header->form.count = sizes[2];
    header->form.header_lines = number;
    return TSLT_OK;
}

static tslt_status read_header(void *user, tslt_lines *lines, tslt_error *error) {
    tslt_mtx_header *header = user;
    TSLT_TRY(read_banner(header, lines, error));
    for (tslt_string line;; header->has_comments |= line.size != 0) {
        TSLT_TRY(tslt_lines_next(lines, &line, error));
        if (!take_marks(&line))
            return read_sizes(header, line, lines->number, error);
    }
}

static tslt_status probe_banner(void *user, tslt_lines *lines, tslt_error *error) {
    lines->limit = TSLT_TEXT_PROBE_SIZE;
    return find_banner(lines, user, error);
}

static tslt_match probe(const tslt_source *source) {
    if (!tslt_may_be_text(source))
        return TSLT_MATCH_POSSIBLE;
    if (tslt_lines_read(source, probe_banner, &(tslt_string){0}, NULL) == TSLT_OK)
        return TSLT_MATCH_CERTAIN;
    /* Without its banner a .mtx file would pass for FROSTT, with its size line as an entry. */
    return tslt_text_is_likely(source, '#') ? TSLT_MATCH_LIKELY : TSLT_MATCH_POSSIBLE;
}

static tslt_status load(tslt_tensor *tensor, tslt_error *error) {
    tslt_mtx_header *header = tensor->state;
    tslt_text_table *table;
    TSLT_TRY(tslt_text_read(tensor->arena, &header->form, &table, error));
    if (!header->odd_line)
        header->odd_line = table->facts.odd_line;
    return header->form.rank ? tslt_mtx_set_entries(tensor, header, table, error)
                             : tslt_mtx_set_array(tensor, header, table, error);
}

static uint64_t count_array_entries(const tslt_mtx_header *header, uint64_t elements) {
    uint64_t diagonal = (uint64_t)header->shape[0];
    return header->symmetry == TSLT_GENERAL          ? elements
           : header->symmetry == TSLT_SKEW_SYMMETRIC ? (elements - diagonal) / 2
                                                     : (elements + diagonal) / 2;
}

static tslt_status open_matrix(tslt_file *file, tslt_error *error) {
    tslt_mtx_header *header = file->state = TSLT_NEW(file->arena, tslt_mtx_header);
    TSLT_NEED(header, error);
    TSLT_TRY(tslt_lines_read(file->source, read_header, header, error));
    tslt_text_form *form = &header->form;
    tslt_tensor *tensor;
    TSLT_TRY(tslt_file_add_tensor(file, file->stem, file->stem, &tensor, error));
    tensor->layout = form->rank ? TSLT_COO : TSLT_DENSE;
    TSLT_TRY(tslt_tensor_set_shape(tensor, form->dtype, 2, header->shape, error));
    if (form->rank)
        tensor->nnz = (int64_t)form->count;
    else
        form->count = count_array_entries(header, tensor->count);
    form->index_dtype = tslt_index_dtype_of(tensor, form->count << form->is_mirrored);
    tensor->load = load;
    tensor->loads_own_arrays = form->rank;
    tensor->state = header;
    if (header->has_comments)
        TSLT_TRY(tslt_file_add_extra(file, error, "the comments"));
    tslt_pair symmetry = {TSLT_LITERAL("symmetry"), tslt_string_of(symmetries[header->symmetry])};
    return tslt_file_add_pair(file, &file->properties, symmetry, error);
}

/* The job has read the entries by now. */
static tslt_status verify(const tslt_file *file, tslt_findings *findings, tslt_error *error) {
    (void)error;
    uint64_t line = ((const tslt_mtx_header *)file->state)->odd_line;
    if (line && !findings->has_error)
        tslt_findings_add(findings, TSLT_SEVERITY_WARNING, "unusual_text", file->stem,
                          TSLT_NO_OFFSET,
                          "line %" PRIu64 " is written in a way that SciPy refuses or misreads; "
                          "`tenslate convert` to another .mtx file writes it plainly",
                          line);
    return TSLT_OK;
}

static tslt_status write_matrix(const tslt_contents *contents, const tslt_options *options,
                                tslt_output *output, tslt_error *error) {
    (void)options;
    const tslt_tensor *tensor = contents->tensors[0];
    const int64_t *shape = tensor->shape;
    if (tensor->rank != 2)
        return tslt_fail_refused(error,
                                 "mtx holds a matrix, but %s has the shape %s; tns and npz "
                                 "hold any rank",
                                 tslt_quote(tensor->name).text,
                                 tslt_shape_text(shape, tensor->rank).text);
    const tslt_mtx_header *old = contents->keeps_form ? contents->input->state : NULL;
    if (old && (old->symmetry != TSLT_GENERAL || old->form.is_pattern))
        return tslt_fail_refused(error,
                                 "the banner would lose its '%s', which tenslate does not write; "
                                 "convert to another file",
                                 old->form.is_pattern ? fields[0] : symmetries[old->symmetry]);
    tslt_dtype dtype;
    TSLT_TRY(tslt_text_prepare(output->arena, &tensor, &dtype, error));
    dtype = old && tensor->dtype == TSLT_UINT64 ? TSLT_UINT64 : dtype;
    if (!tensor->sparse) {
        tslt_tensor *by_columns;
        TSLT_TRY(tslt_tensor_transpose(tensor, NULL, &by_columns, error));
        TSLT_TRY(tslt_tensor_keep(output->arena, by_columns, error));
        TSLT_TRY(tslt_tensor_resolve(by_columns, &tensor, error));
    }
    size_t field = 1;
    while (field_dtypes[field] != dtype)
        field++;
    tslt_buffer header = {0};
    tslt_buffer_printf(&header, "%%%%" BANNER " matrix %s %s general\n%" PRId64 " %" PRId64,
                       forms[!tensor->sparse], fields[field], shape[0], shape[1]);
    if (tensor->sparse)
        tslt_buffer_printf(&header, " %" PRIu64, tensor->sparse->nnz);
    tslt_buffer_text(&header, "\n");
    return tslt_text_write(contents, &header, tensor, dtype, output, error);
}

const tslt_format tslt_format_mtx = {
    .name = "mtx",
    .extensions = {".mtx", ".mtx.gz"},
    .holds = {.dtypes = NUMERIC_DTYPES,
              .sparse_dtypes = NUMERIC_DTYPES,
              .layouts = TSLT_BIT(TSLT_LAYOUT_COUNT) - 1,
              .any_names = true},
    .is_text = true,
    .probe = probe,
    .open = open_matrix,
    .verify = verify,
    .write = write_matrix,
};
