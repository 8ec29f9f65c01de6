/* DLPack, out and in. The structs follow version 1.1 of its ABI. */
#include "binding.h"

enum {
    DEVICE_CPU = 1,
    DEVICE_CUDA_HOST = 3,
    DEVICE_ROCM_HOST = 11
};
enum {
    FLAG_COPIED = 2,
    FLAG_PADDED = 4
};

typedef struct dl_tensor {
    void *data;
    int32_t device, device_number;
    int32_t rank;
    uint8_t code, bits;
    uint16_t lanes;
    int64_t *shape;
    int64_t *strides; /* in elements */
    uint64_t byte_offset;
} dl_tensor;

typedef struct dl_legacy {
    dl_tensor tensor;
    void *owner;
    void (*deleter)(struct dl_legacy *self);
} dl_legacy;

typedef struct dl_versioned {
    uint32_t major, minor;
    void *owner;
    void (*deleter)(struct dl_versioned *self);
    uint64_t flags;
    dl_tensor tensor;
} dl_versioned;

static uint8_t type_code(tslt_dtype dtype) {
    static const uint8_t by_type[TSLT_DTYPE_COUNT] = {
        [TSLT_BFLOAT16] = 4,       [TSLT_FLOAT8_E4M3FN] = 10,   [TSLT_FLOAT8_E4M3FNUZ] = 11,
        [TSLT_FLOAT8_E5M2] = 12,   [TSLT_FLOAT8_E5M2FNUZ] = 13, [TSLT_FLOAT8_E8M0FNU] = 14,
        [TSLT_FLOAT6_E2M3FN] = 15, [TSLT_FLOAT6_E3M2FN] = 16,   [TSLT_FLOAT4_E2M1FN] = 17};
    static const uint8_t by_kind[TSLT_KIND_STRING + 1] = {[TSLT_KIND_SIGNED] = 0,
                                                          [TSLT_KIND_UNSIGNED] = 1,
                                                          [TSLT_KIND_FLOAT] = 2,
                                                          [TSLT_KIND_COMPLEX] = 5,
                                                          [TSLT_KIND_BOOL] = 6};
    return by_type[dtype] ? by_type[dtype] : by_kind[tslt_dtype_kind(dtype)];
}

/* PyTorch ignores the read-only flag, so each export has memory that nothing else sees. */
typedef struct export {
    union {
        dl_legacy legacy;
        dl_versioned versioned;
    };
    tslt_release_fn release;
    void *memory;
    int64_t shape_and_strides[];
}
export;

static void delete_export(export *self) {
    self->release(self->memory);
    free(self);
}

static void delete_legacy(dl_legacy *self) {
    delete_export(self->owner);
}

static void delete_versioned(dl_versioned *self) {
    delete_export(self->owner);
}

/* A consumer renames the capsule when it takes the tensor. */
static void drop_capsule(PyObject *capsule) {
    const char *name = PyCapsule_GetName(capsule);
    if (strncmp(name, "used_", 5) != 0)
        delete_export(PyCapsule_GetPointer(capsule, name));
}

static dl_tensor describe(const tslt_tensor *tensor, void *data, int64_t *shape) {
    size_t rank = tslt_tensor_rank(tensor);
    int64_t *strides = shape + rank;
    tslt_dtype dtype = tslt_tensor_dtype(tensor);
    /* PyTorch takes float4 only in pairs along the last axis, as float4_e2m1fn_x2. */
    bool is_paired =
        dtype == TSLT_FLOAT4_E2M1FN && rank && tslt_tensor_shape(tensor)[rank - 1] % 2 == 0;
    uint16_t lanes = is_paired ? 2 : 1;
    uint64_t stride = 1;
    for (size_t i = rank; i-- > 0;) {
        shape[i] = tslt_tensor_shape(tensor)[i] / (i + 1 == rank ? lanes : 1);
        strides[i] = (int64_t)stride;
        stride *= shape[i] ? shape[i] : 1;
    }
    return (dl_tensor){data,
                       DEVICE_CPU,
                       .rank = (int32_t)rank,
                       type_code(dtype),
                       tslt_dtype_bits(dtype),
                       .lanes = lanes,
                       shape,
                       strides};
}

/* Gives `self` its memory. It is to be released even if this fails. */
static void *acquire(const tslt_py_tensor *tensor, PyObject *copy, export *self, bool *copied) {
    if (copy == Py_True) {
        PyObject *bytes = tslt_py_read_bytes(tensor);
        *self = (export){.release = bytes ? tslt_py_release : free, .memory = bytes};
        *copied = true;
        return bytes ? PyArray_DATA((PyArrayObject *)bytes) : NULL;
    }
    void *data;
    *self = (export){.release = tslt_private_release};
    if (!TSLT_PY_RUN(tensor->threads, tensor->lengthy,
                     tslt_tensor_private(tensor->handle, &data, &self->memory, error)))
        return NULL;
    *copied = !tslt_private_is_mapped(self->memory);
    if (*copied && copy == Py_False)
        return PyErr_Format(PyExc_BufferError, "%R cannot be exported without a copy", tensor);
    return data;
}

/* Takes whether the consumer knows versioned capsules, and True, False or None for `copy`. */
PyObject *tslt_py_to_dlpack(tslt_py_tensor *tensor, PyObject *arguments) {
    int versioned;
    PyObject *copy;
    if (!PyArg_ParseTuple(arguments, "pO", &versioned, &copy))
        return NULL;
    export *self = malloc(sizeof *self + 2 * tslt_tensor_rank(tensor->handle) * sizeof(int64_t));
    if (!self)
        return PyErr_NoMemory();
    bool copied = false;
    void *data = acquire(tensor, copy, self, &copied);
    dl_tensor about = describe(tensor->handle, data, self->shape_and_strides);
    if (versioned)
        self->versioned =
            (dl_versioned){1, 1, self, delete_versioned, copied ? FLAG_COPIED : 0, about};
    else
        self->legacy = (dl_legacy){about, self, delete_legacy};
    PyObject *capsule =
        data ? PyCapsule_New(self, versioned ? "dltensor_versioned" : "dltensor", drop_capsule)
             : NULL;
    if (!capsule)
        delete_export(self);
    return capsule;
}

static void release_legacy(void *owner) {
    dl_legacy *managed = owner;
    if (managed->deleter)
        managed->deleter(managed);
}

static void release_versioned(void *owner) {
    dl_versioned *managed = owner;
    if (managed->deleter)
        managed->deleter(managed);
}

static bool is_row_major(const dl_tensor *from) {
    uint64_t stride = 1;
    for (int32_t i = from->rank; from->strides && i-- > 0; stride *= from->shape[i])
        if (from->shape[i] != 1 && (uint64_t)from->strides[i] != stride)
            return false;
    return true;
}

static tslt_dtype dtype_of(const dl_tensor *from) {
    for (tslt_dtype dtype = TSLT_BOOL; dtype < TSLT_STRING; dtype++)
        if (type_code(dtype) == from->code && tslt_dtype_bits(dtype) == from->bits)
            return dtype;
    return TSLT_DTYPE_UNKNOWN;
}

/* The lanes of an element, as in PyTorch's float4_e2m1fn_x2, lengthen the last axis. */
static bool parse_array(const dl_tensor *from, uint64_t flags, int64_t *shape, int64_t *strides,
                        tslt_array *out) {
    if (from->device != DEVICE_CPU && from->device != DEVICE_CUDA_HOST &&
        from->device != DEVICE_ROCM_HOST)
        return tslt_py_refuse("the tensor is not in main memory: move it to the CPU first");
    if (from->rank < 0 || from->rank > TSLT_MAX_RANK)
        return tslt_py_refuse("more than %d axes", TSLT_MAX_RANK);
    bool row_major = is_row_major(from);
    *out = (tslt_array){dtype_of(from), from->rank, shape,
                        from->data ? (char *)from->data + from->byte_offset : NULL,
                        row_major ? NULL : strides};
    if (!out->dtype || (from->bits < 8 && flags & FLAG_PADDED) || (from->lanes != 1 && !out->rank))
        return tslt_py_refuse("no element type has DLPack's code %d with %d lanes of %d bits",
                              from->code, from->lanes, from->bits);
    if (!row_major && (from->bits < 8 || from->lanes != 1))
        return tslt_py_refuse("a tensor of packed elements must be contiguous");
    for (size_t i = 0; i < out->rank; i++) {
        shape[i] = from->shape[i] * (i + 1 == out->rank ? from->lanes : 1);
        strides[i] = row_major ? 0 : from->strides[i] * (from->bits / 8);
    }
    return true;
}

static PyObject *from_dlpack(PyObject *Py_UNUSED(module), PyObject *capsule) {
    bool versioned = PyCapsule_IsValid(capsule, "dltensor_versioned");
    void *owner = PyCapsule_GetPointer(capsule, versioned ? "dltensor_versioned" : "dltensor");
    if (!owner)
        return NULL;
    const dl_versioned *managed = owner;
    if (versioned && managed->major != 1)
        return tslt_py_refuse("DLPack %u is not supported", managed->major);
    int64_t shape[TSLT_MAX_RANK], strides[TSLT_MAX_RANK];
    tslt_array array;
    if (!parse_array(versioned ? &managed->tensor : &((const dl_legacy *)owner)->tensor,
                     versioned ? managed->flags : 0, shape, strides, &array) ||
        PyCapsule_SetName(capsule, versioned ? "used_dltensor_versioned" : "used_dltensor") < 0)
        return NULL;
    tslt_tensor *out = NULL;
    bool made = TSLT_PY_RUN(0, false,
                            tslt_tensor_wrap(&array, versioned ? release_versioned : release_legacy,
                                             owner, &out, error));
    return (PyObject *)tslt_py_tensor_new(out, made);
}

PyMethodDef tslt_py_dlpack_functions[] = {
    {"from_dlpack", from_dlpack, METH_O, NULL},
    {0},
};
