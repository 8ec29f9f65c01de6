#include "print.h"

#include "console.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <wchar.h>

#define LONGEST_VALUE 200
#define MAX_COLUMNS 24
/* One very long cell does not widen its whole column. */
#define WIDEST_COLUMN 100

void print_text(FILE *stream, tslt_string text) {
    char small[512];
    size_t size = tslt_escape(text, TSLT_ESCAPE_TERMINAL, small, sizeof small);
    char *large = size < sizeof small ? NULL : console_need(malloc(size + 1));
    if (large)
        tslt_escape(text, TSLT_ESCAPE_TERMINAL, large, size + 1);
    fwrite_unlocked(large ? large : small, 1, size, stream);
    free(large);
}

tslt_string cut_short(tslt_string text) {
    size_t shown = text.size < LONGEST_VALUE ? text.size : LONGEST_VALUE;
    while (shown && shown < text.size && (text.data[shown] & 0xC0) == 0x80)
        shown--;
    return (tslt_string){text.data, shown};
}

tslt_status print_json(tslt_status made, char *const *json) {
    if (made == TSLT_OK) {
        puts(*json);
        tslt_free(*json);
    }
    return made;
}

void print_count(FILE *stream, uint64_t count) {
    if (count >= 1000)
        print_count(stream, count / 1000);
    fprintf(stream, count >= 1000 ? ",%03u" : "%u", (unsigned)(count % 1000));
}

/* fprintf would take a tenth of the time of a long listing. A broken shape may be negative. */
static void print_length(FILE *stream, int64_t length) {
    if (length < 0) {
        fprintf(stream, "%" PRId64, length);
        return;
    }
    if (length >= 10)
        print_length(stream, length / 10);
    putc_unlocked('0' + (int)(length % 10), stream);
}

void print_shape(FILE *stream, const tslt_tensor *tensor) {
    const tslt_string *names = tslt_tensor_dim_names(tensor);
    putc_unlocked('[', stream);
    for (size_t axis = 0; axis < tslt_tensor_rank(tensor); axis++) {
        fputs_unlocked(axis ? ", " : "", stream);
        if (names && names[axis].size) {
            print_text(stream, names[axis]);
            fputc('=', stream);
        }
        print_length(stream, tslt_tensor_shape(tensor)[axis]);
    }
    putc_unlocked(']', stream);
}

void print_size(FILE *stream, uint64_t bytes) {
    char text[32];
    tslt_format_size(bytes, text, sizeof text);
    fputs_unlocked(text, stream);
}

void table_start(table *rows, const char *alignments) {
    *rows = (table){alignments};
    rows->cell = console_need(open_memstream(&rows->text, &rows->size));
}

void table_next(table *rows) {
    putc_unlocked('\0', rows->cell);
}

void table_add(table *rows, const char *text) {
    fputs_unlocked(text, rows->cell);
    table_next(rows);
}

/* The columns that UTF-8 text takes on a terminal. */
static size_t text_width(const char *text) {
    size_t width = 0;
    while ((signed char)text[width] > 0)
        width++;
    text += width;
    for (mbstate_t state = {0}; *text;) {
        wchar_t character = 0;
        size_t size = (unsigned char)*text < 0x80 ? 1 : mbrtowc(&character, text, 4, &state);
        int columns = character ? wcwidth(character) : (*text & 0xC0) != 0x80;
        width += columns < 0 ? 1 : (size_t)columns;
        text += size <= 4 ? size : 1;
    }
    return width;
}

void table_print(table *rows, size_t indent, bool has_heading) {
    console_need(fclose(rows->cell) == 0 ? rows->text : NULL);
    size_t columns = strlen(rows->alignments), widths[MAX_COLUMNS] = {0}, at = 0;
    bool used[MAX_COLUMNS] = {0};
    const char *end = rows->text + rows->size;
    for (const char *cell = rows->text; cell < end; cell += strlen(cell) + 1, at++) {
        size_t width = text_width(cell), column = at % columns;
        widths[column] = width > widths[column] && width <= WIDEST_COLUMN ? width : widths[column];
        used[column] |= width && (at >= columns || !has_heading);
    }
    at = 0;
    size_t owed = 0; /* blanks, which are printed only before more text */
    for (const char *cell = rows->text; cell < end; cell += strlen(cell) + 1, at++) {
        size_t width = text_width(cell), column = at % columns;
        size_t slack = widths[column] > width ? widths[column] - width : 0;
        bool right = rows->alignments[column] == 'r';
        if (column == 0)
            owed = indent;
        if (used[column] && *cell) {
            for (owed += right ? slack : 0; owed; owed--)
                putchar_unlocked(' ');
            fputs_unlocked(cell, stdout);
        }
        owed += !used[column] ? 0 : right && *cell ? 2 : slack + 2;
        if (column + 1 == columns)
            putchar_unlocked('\n');
    }
    free(rows->text);
}
