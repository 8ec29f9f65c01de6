/* An element type, in each way that numpy.dtype lets text spell one. */
#include "base/bytes.h"
#include "base/number.h"
#include "base/text.h"
#include "formats/npy/npy.h"

static const char kind_letters[] = {
    [TSLT_KIND_BOOL] = 'b',  [TSLT_KIND_SIGNED] = 'i',  [TSLT_KIND_UNSIGNED] = 'u',
    [TSLT_KIND_FLOAT] = 'f', [TSLT_KIND_COMPLEX] = 'c', [TSLT_KIND_STRING] = 'S'};

/* Each letter and name with its usual spelling. C's types have their sizes on 64-bit Unix. */
static const char *const aliases[][2] = {
    {"?", "b1"},          {"b", "i1"},          {"B", "u1"},           {"h", "i2"},
    {"H", "u2"},          {"i", "i4"},          {"I", "u4"},           {"l", "i8"},
    {"L", "u8"},          {"q", "i8"},          {"Q", "u8"},           {"n", "i8"},
    {"N", "u8"},          {"p", "i8"},          {"P", "u8"},           {"e", "f2"},
    {"f", "f4"},          {"d", "f8"},          {"g", "f16"},          {"F", "c8"},
    {"D", "c16"},         {"G", "c32"},         {"c", "S1"},           {"S", "S0"},
    {"a", "S0"},          {"U", "U0"},          {"V", "V0"},           {"M", "M8"},
    {"m", "m8"},          {"bool_", "b1"},      {"byte", "i1"},        {"ubyte", "u1"},
    {"short", "i2"},      {"ushort", "u2"},     {"intc", "i4"},        {"uintc", "u4"},
    {"int", "i8"},        {"int_", "i8"},       {"intp", "i8"},        {"long", "i8"},
    {"longlong", "i8"},   {"uint", "u8"},       {"uintp", "u8"},       {"ulong", "u8"},
    {"ulonglong", "u8"},  {"half", "f2"},       {"single", "f4"},      {"float", "f8"},
    {"double", "f8"},     {"float128", "f16"},  {"longdouble", "f16"}, {"csingle", "c8"},
    {"complex", "c16"},   {"cdouble", "c16"},   {"complex256", "c32"}, {"clongdouble", "c32"},
    {"bytes", "S0"},      {"bytes_", "S0"},     {"str", "U0"},         {"str_", "U0"},
    {"unicode", "U0"},    {"void", "V0"},       {"object", "O"},       {"object_", "O"},
    {"datetime64", "M8"}, {"timedelta64", "m8"}};

static tslt_string usual_spelling(tslt_string text) {
    for (size_t i = 0; i < TSLT_COUNT(aliases); i++)
        if (text.size && *text.data == *aliases[i][0] && tslt_string_is(text, aliases[i][0]))
            return tslt_string_of(aliases[i][1]);
    return text;
}

/* NULL if NumPy has no such type either. */
static const char *unread_elements(char letter, uint64_t size) {
    if (letter == 'V')
        return "raw bytes, as NumPy saves bfloat16 and float8 without recording which it was";
    if ((letter == 'M' || letter == 'm') && size == 8)
        return letter == 'M' ? "dates" : "spans of time";
    uint64_t part = letter == 'f' ? size : letter == 'c' && size % 2 == 0 ? size / 2 : 0;
    return part == 12 || part == 16 ? "long doubles, whose layout depends on the machine" : NULL;
}

static bool parse_sized(tslt_string text, tslt_npy_type *type) {
    const char *end = text.data + text.size;
    if (text.size < 2 || tslt_parse_u64(text.data + 1, end, &type->item_size) != end ||
        type->item_size > INT32_MAX)
        return false;
    char letter = *text.data;
    type->unicode = letter == 'U';
    type->item_size *= type->unicode ? 4 : 1;
    if (letter == 'S' || letter == 'a' || letter == 'U')
        type->dtype = TSLT_STRING;
    for (tslt_dtype dtype = TSLT_BOOL; !type->dtype && dtype < TSLT_DTYPE_COUNT; dtype++)
        if (TSLT_NPY_DTYPES & TSLT_BIT(dtype) && kind_letters[tslt_dtype_kind(dtype)] == letter &&
            tslt_dtype_width(dtype) == type->item_size)
            type->dtype = dtype;
    type->unread = type->dtype ? NULL : unread_elements(letter, type->item_size);
    return type->dtype || type->unread;
}

/* ml_dtypes teaches NumPy the names of the types that it lacks. */
static bool parse_name(tslt_string text, tslt_npy_type *type) {
    for (tslt_dtype dtype = TSLT_BOOL; dtype < TSLT_DTYPE_COUNT; dtype++)
        if (dtype != TSLT_STRING && tslt_dtype_bits(dtype) % 8 == 0 &&
            tslt_string_is(text, tslt_dtype_name(dtype)))
            *type = (tslt_npy_type){.dtype = dtype, .item_size = tslt_dtype_width(dtype)};
    return type->dtype;
}

bool tslt_npy_parse_type(tslt_string text, tslt_npy_type *out) {
    bool has_order = text.size && strchr("<>|=", *text.data);
    *out = (tslt_npy_type){.big_endian = has_order && *text.data == '>'};
    tslt_copy(out->spelling, text.data, tslt_min(text.size, sizeof out->spelling - 1));
    text = (tslt_string){text.data + has_order, text.size - has_order};
    if (!text.size)
        return false;
    /* "f4,i8", "3f4" and "(2,3)f4". The size of these is not worked out. */
    if (memchr(text.data, ',', text.size) || strchr("(123456789", *text.data)) {
        out->unread = TSLT_NPY_RECORDS;
        return true;
    }
    const char *unit = memchr(text.data, '[', text.size);
    text.size = unit ? (size_t)(unit - text.data) : text.size;
    text = usual_spelling(text);
    if (unit && *text.data != 'M' && *text.data != 'm')
        return false;
    if (tslt_string_is(text, "O") || tslt_string_is(text, "O8") || tslt_string_is(text, "O4")) {
        out->unread = "pickled Python objects, which can run code when loaded";
        out->is_pickled = true;
        return true;
    }
    return parse_sized(text, out) || (!has_order && parse_name(text, out));
}

void tslt_npy_append_type(tslt_buffer *out, const tslt_npy_type *type) {
    bool has_order = type->unicode || (type->dtype != TSLT_STRING && type->item_size > 1);
    tslt_buffer_text(out, !has_order ? "|" : type->big_endian ? ">" : "<");
    tslt_buffer_fill(out, type->unicode ? 'U' : kind_letters[tslt_dtype_kind(type->dtype)], 1);
    tslt_buffer_integer(out, (int64_t)type->item_size / (type->unicode ? 4 : 1));
}
