/* Protobuf's text format, for people to read. */
#include "base/float_mode.h"
#include "base/number.h"
#include "wire/protobuf/layout.h"
#include "wire/protobuf/wire.h"

typedef struct printer {
    tslt_buffer text;
    bool one_line;
    size_t depth;
} printer;

static void begin_line(printer *p) {
    tslt_buffer_fill(&p->text, ' ', p->one_line ? p->text.size > 0 : 2 * p->depth);
}

static void end_line(printer *p) {
    tslt_buffer_fill(&p->text, '\n', !p->one_line);
}

static void open_braces(printer *p) {
    tslt_buffer_text(&p->text, " {");
    end_line(p);
    p->depth++;
}

static void close_braces(printer *p) {
    p->depth--;
    begin_line(p);
    tslt_buffer_text(&p->text, "}");
}

static void print_bytes(printer *p, tslt_string bytes) {
    static const char special[] = "\n\r\t\"'\\", letters[] = "nrt\"'\\";
    tslt_buffer_text(&p->text, ": \"");
    for (size_t i = 0; i < bytes.size; i++) {
        unsigned char byte = (unsigned char)bytes.data[i];
        const char *found = byte ? strchr(special, byte) : NULL;
        if (found)
            tslt_buffer_printf(&p->text, "\\%c", letters[found - special]);
        else if (byte < ' ' || byte > '~')
            tslt_buffer_printf(&p->text, "\\%03o", byte);
        else
            tslt_buffer_append(&p->text, &byte, 1);
    }
    tslt_buffer_text(&p->text, "\"");
}

static void print_number(printer *p, const tslt_pb_field *field, tslt_pb_value value) {
    char digits[TSLT_NUMBER_SIZE];
    const char *end = field->kind == TSLT_PB_FLOAT    ? tslt_format_f32(digits, value.f32)
                      : field->kind == TSLT_PB_DOUBLE ? tslt_format_f64(digits, value.f64)
                      : field->kind == TSLT_PB_UINT64 ? tslt_format_u64(digits, value.u64)
                      : field->kind == TSLT_PB_INT64  ? tslt_format_i64(digits, value.i64)
                                                      : tslt_format_i64(digits, value.i32);
    tslt_buffer_text(&p->text, ": ");
    if (field->enumeration)
        tslt_buffer_text(&p->text, tslt_pb_enum_name(field->enumeration, value.i32));
    else
        tslt_buffer_append(&p->text, digits, (size_t)(end - digits));
}

static void print_unknown(printer *p, tslt_string fields) {
    while (fields.size) {
        tslt_pb_unknown field = tslt_pb_unknown_first(fields);
        begin_line(p);
        tslt_buffer_integer(&p->text, field.number);
        if (field.wire_type == TSLT_PB_WIRE_GROUP) {
            open_braces(p);
            print_unknown(p, field.payload);
            close_braces(p);
        } else if (field.wire_type == TSLT_PB_WIRE_SIZED) {
            print_bytes(p, field.payload);
        } else if (field.wire_type == TSLT_PB_WIRE_VARINT) {
            tslt_buffer_printf(&p->text, ": %" PRIu64, field.value);
        } else {
            int digits = field.wire_type == TSLT_PB_WIRE_FIXED32 ? 8 : 16;
            tslt_buffer_printf(&p->text, ": 0x%0*" PRIx64, digits, field.value);
        }
        end_line(p);
        fields = (tslt_string){fields.data + field.encoded.size, fields.size - field.encoded.size};
    }
}

static void print_message(printer *p, const tslt_pb_message *message);

static void print_field(printer *p, const tslt_pb_field *field, tslt_pb_value value) {
    begin_line(p);
    tslt_buffer_text(&p->text, field->name);
    if (field->message) {
        open_braces(p);
        print_message(p, value.message);
        close_braces(p);
    } else if (tslt_pb_is_bytes(field->kind)) {
        print_bytes(p, value.string);
    } else {
        print_number(p, field, value);
    }
    end_line(p);
}

static void print_message(printer *p, const tslt_pb_message *message) {
    TSLT_PB_EACH (number, message->present) {
        for (size_t i = 0, count = tslt_pb_count(message, number); i < count; i++) {
            tslt_pb_value value = tslt_pb_get(message, number, i);
            if (number == TSLT_PB_UNKNOWN)
                print_unknown(p, value.string);
            else
                print_field(p, message->type->fields[number], value);
        }
    }
}

tslt_status tslt_pb_debug_string(const tslt_pb_message *message, bool one_line, char **out,
                                 tslt_error *error) {
    TSLT_DEFAULT_FLOAT_MODE;
    printer p = {.one_line = one_line};
    print_message(&p, message);
    *out = tslt_buffer_reserve(&p.text, 0) ? (char *)tslt_buffer_string(&p.text).data : NULL;
    if (*out)
        return TSLT_OK;
    tslt_buffer_free(&p.text);
    return tslt_fail_memory(error);
}
