"""The protobuf engine of the shared library, through its public C API."""

import ctypes
from contextlib import contextmanager
from ctypes import POINTER, byref, c_bool, c_char, c_char_p, c_int, c_size_t, c_uint32, c_void_p

from command import BUILD

library = ctypes.CDLL(str(BUILD / "libtenslate.so"))


class Error(ctypes.Structure):
    _fields_ = (
        ("status", c_int),
        ("os_error", c_int),
        ("offset", ctypes.c_int64),
        ("code", c_char * 32),
        ("file", c_char * 512),
        ("path", c_char * 512),
        ("cause", c_char * 2048),
        ("message", c_char * 3136),
    )


class Enum(ctypes.Structure):
    _fields_ = (("name", c_char_p), ("value_names", POINTER(c_char_p)), ("count", c_int))


class Field(ctypes.Structure):
    _fields_ = (
        ("name", c_char_p),
        ("number", c_uint32),
        ("kind", c_int),
        ("repeated", c_bool),
        ("packed", c_bool),
        ("oneof_members", c_uint32),
        ("oneof", c_char_p),
        ("message", c_void_p),
        ("enumeration", POINTER(Enum)),
    )


def declare(name, result, *parameters):
    function = getattr(library, f"tslt_{name}")
    function.restype, function.argtypes = result, parameters
    return function


descriptor_at = declare("onnx_descriptor_at", c_void_p, c_size_t)
type_name = declare("pb_type_name", c_char_p, c_void_p)
field_at = declare("pb_field_at", POINTER(Field), c_void_p, c_size_t)
equal = declare("pb_equal", c_bool, c_void_p, c_void_p)
hash_of = declare("pb_hash", ctypes.c_uint64, c_void_p)
byte_size = declare("pb_byte_size", ctypes.c_uint64, c_void_p)
_parse = declare("pb_parse", c_int, c_void_p, c_char_p, c_size_t, c_void_p, c_void_p)
_copy = declare("pb_copy", c_int, c_void_p, c_void_p, c_void_p)
_serialize = declare("pb_serialize", c_int, *[c_void_p] * 4)
_debug_string = declare("pb_debug_string", c_int, c_void_p, c_bool, c_void_p, c_void_p)
_free_message = declare("pb_free", None, c_void_p)
_free = declare("free", None, c_void_p)


def listed(function, *arguments):
    """What `function` gives for each index, up to the first NULL."""
    items = []
    while item := function(*arguments, len(items)):
        items.append(item)
    return items


TYPES = {type_name(each).decode(): each for each in listed(descriptor_at)}


class Refused(Exception):
    def __init__(self, error):
        super().__init__(error.message.decode())
        self.code, self.path, self.offset = error.code.decode(), error.path.decode(), error.offset


def call(function, *arguments):
    error = Error()
    if function(*arguments, byref(error)):
        raise Refused(error)


@contextmanager
def made_by(function, *arguments):
    message = c_void_p()
    call(function, *arguments, byref(message))
    try:
        yield message
    finally:
        _free_message(message)


def parsed(kind, data):
    """Our message for the bytes of the reference class `kind`."""
    return made_by(_parse, TYPES[kind.DESCRIPTOR.full_name], data, len(data))


def copied(message):
    return made_by(_copy, message)


def serialize(message):
    data, size = c_void_p(), c_size_t()
    call(_serialize, message, byref(data), byref(size))
    result = ctypes.string_at(data, size.value)
    _free(data)
    return result


def debug_string(message, one_line=False):
    text = c_void_p()
    call(_debug_string, message, one_line, byref(text))
    result = ctypes.string_at(text).decode()
    _free(text)
    return result
