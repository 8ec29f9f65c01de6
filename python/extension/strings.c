/* Between the canonical bytes of a string tensor and an array of objects. */
#include "binding.h"

#define RECENT_BITS 14
#define BATCH 256
#define LONGEST_JOINED 64

static PyObject *decode_string(tslt_string text) {
    PyObject *decoded = PyUnicode_DecodeUTF8(text.data, text.size, NULL);
    if (decoded || !PyErr_ExceptionMatches(PyExc_UnicodeDecodeError))
        return decoded;
    PyErr_Clear();
    return PyBytes_FromStringAndSize(text.data, text.size);
}

/* A column of labels repeats a few strings, and each of those needs only one object. */
typedef struct recent {
    uint64_t hash;
    PyObject *object; /* borrowed from the array */
} recent;

/* Of the size, and of the first and the last eight bytes. The size lies before the text. */
static uint64_t hash_ends(tslt_string text) {
    uint64_t first, last;
    memcpy(&last, text.data + text.size - sizeof last, sizeof last);
    memcpy(&first, text.data - (text.size < sizeof first ? sizeof first : 0), sizeof first);
    uint64_t mixed = (first + text.size) * UINT64_C(0x9E3779B97F4A7C15) ^ last;
    return (mixed ^ mixed >> 32) * UINT64_C(0x9E3779B97F4A7C15);
}

/* A string whose object is to be made. */
typedef struct wanted {
    tslt_string text;
    uint64_t hash;
    PyObject **item;
    size_t characters;
} wanted;

typedef struct decoder {
    tslt_py_call call;
    recent *table; /* NULL if strings are few, or do not repeat */
    size_t repeats, seen;
    PyObject **items;
    /* Python decodes short strings that are not ASCII twice as fast if they come joined. */
    wanted batch[BATCH];
    size_t count, joined_size;
    char joined[BATCH * LONGEST_JOINED];
} decoder;

/* Takes over `object`, which may be NULL. */
static bool place(decoder *self, const wanted *string, PyObject *object) {
    if (!object)
        return false;
    if (self->table)
        self->table[string->hash >> (64 - RECENT_BITS)] =
            (recent){.hash = string->hash, .object = object};
    Py_XDECREF(*string->item);
    *string->item = object;
    return true;
}

static bool decode_batch(decoder *self) {
    PyObject *whole = PyUnicode_DecodeUTF8(self->joined, self->joined_size, NULL);
    if (!whole)
        PyErr_Clear();
    bool is_done = true;
    for (size_t i = 0, start = 0; is_done && i < self->count;
         start += self->batch[i++].characters) {
        const wanted *string = &self->batch[i];
        is_done = place(self, string,
                        whole ? PyUnicode_Substring(whole, start, start + string->characters)
                              : decode_string(string->text));
    }
    Py_XDECREF(whole);
    self->count = self->joined_size = 0;
    return is_done;
}

/* Every byte but those of the form 10xxxxxx starts one. The last word reaches back into the size.
 */
static size_t count_characters(tslt_string text) {
    const uint64_t ones = UINT64_C(0x0101010101010101);
    uint64_t sums = 0, word;
    for (size_t at = 0; at < text.size; at += sizeof word) {
        size_t excess = at + sizeof word > text.size ? at + sizeof word - text.size : 0;
        memcpy(&word, text.data + at - excess, sizeof word);
        word >>= 8 * excess;
        sums += word >> 7 & ~word >> 6 & ones;
    }
    return text.size - (sums * ones >> 56);
}

static bool has_text(PyObject *object, tslt_string text) {
    Py_ssize_t size = 0;
    char *data = NULL;
    if (PyBytes_CheckExact(object))
        PyBytes_AsStringAndSize(object, &data, &size);
    else if (!(data = (char *)PyUnicode_AsUTF8AndSize(object, &size)))
        PyErr_Clear();
    return data && (size_t)size == text.size && memcmp(data, text.data, text.size) == 0;
}

static bool decode(decoder *self, tslt_string text, PyObject **item) {
    wanted string = {.text = text, .item = item};
    if (self->table) {
        string.hash = hash_ends(text);
        const recent *entry = &self->table[string.hash >> (64 - RECENT_BITS)];
        if (entry->object && entry->hash == string.hash && has_text(entry->object, text)) {
            self->repeats++;
            return place(self, &string, Py_NewRef(entry->object));
        }
    }
    string.characters = text.size <= LONGEST_JOINED ? count_characters(text) : text.size;
    /* One that starts inside a character could complete the one before. */
    if (string.characters == text.size || (text.data[0] & 0xC0) == 0x80)
        return place(self, &string, decode_string(text));
    memcpy(self->joined + self->joined_size, text.data, text.size);
    self->joined_size += text.size;
    self->batch[self->count++] = string;
    return self->count < BATCH || decode_batch(self);
}

static bool decode_strings(decoder *self, const tslt_string *strings, size_t count) {
    for (size_t i = 0; i < count; i++) {
        if (self->seen == (size_t)2 << RECENT_BITS && !self->repeats) {
            PyMem_Free(self->table);
            self->table = NULL;
        }
        if (!decode(self, strings[i], &self->items[self->seen++]))
            return false;
    }
    return decode_batch(self);
}

static bool take_strings(void *user, const tslt_string *strings, size_t count) {
    decoder *self = user;
    tslt_py_enter(&self->call);
    self->call.raised = self->call.raised || !decode_strings(self, strings, count);
    tslt_py_leave(&self->call);
    return !self->call.raised;
}

bool tslt_py_read_strings(const tslt_tensor *tensor, int threads, bool lengthy, PyObject **items) {
    decoder self; /* too large to clear for a few strings */
    self.count = self.joined_size = self.repeats = self.seen = 0;
    self.items = items;
    self.table = NULL;
    if (tslt_tensor_count(tensor) >> RECENT_BITS &&
        !(self.table = PyMem_Calloc((size_t)1 << RECENT_BITS, sizeof *self.table)))
        return PyErr_NoMemory();
    tslt_py_begin(&self.call, lengthy && !tslt_py_is_main_thread() ? 1 : threads, lengthy);
    bool is_done = tslt_py_end(
        &self.call, tslt_tensor_read_strings(tensor, take_strings, &self, &self.call.error));
    PyMem_Free(self.table);
    return is_done;
}

/* Gives the object that keeps `*out` valid. */
static PyObject *string_bytes(PyObject *item, tslt_string *out) {
    if (PyUnicode_CheckExact(item) || PyUnicode_Check(item))
        return tslt_py_text(item, out);
    if (!PyBytes_Check(item))
        return tslt_py_refuse("an array of objects may hold only str and bytes, not %.80R", item);
    *out = (tslt_string){PyBytes_AsString(item), PyBytes_Size(item)};
    return Py_NewRef(item);
}

/* Gives the size of the canonical bytes, or -1, and writes those that fit `room` to `out`. */
static Py_ssize_t frame_strings(PyObject *const *items, size_t count, char *out, size_t room) {
    size_t size = 0;
    for (size_t i = 0; i < count; i++) {
        tslt_string text = {0};
        PyObject *owner = string_bytes(items[i] ? items[i] : Py_None, &text);
        if (!owner)
            return -1;
        if (out && size + sizeof(uint64_t) + text.size <= room) {
            memcpy(out + size, &(uint64_t){text.size}, sizeof(uint64_t));
            memcpy(out + size + sizeof(uint64_t), text.data, text.size);
        }
        size += sizeof(uint64_t) + text.size;
        Py_DECREF(owner);
    }
    return size;
}

PyObject *tslt_py_encode_strings(PyArrayObject *array) {
    PyArrayObject *objects = (PyArrayObject *)PyArray_FromArray(
        array, PyArray_DescrFromType(NPY_OBJECT), NPY_ARRAY_CARRAY_RO);
    if (!objects)
        return NULL;
    size_t count = PyArray_SIZE(objects);
    Py_ssize_t size = frame_strings(PyArray_DATA(objects), count, NULL, 0);
    PyObject *bytes = size < 0 ? NULL : PyBytes_FromStringAndSize(NULL, size);
    if (bytes &&
        frame_strings(PyArray_DATA(objects), count, PyBytes_AsString(bytes), size) != size) {
        Py_CLEAR(bytes);
        if (!PyErr_Occurred())
            tslt_py_refuse("the strings changed while they were read");
    }
    Py_DECREF((PyObject *)objects);
    return bytes;
}
