"""Arrays for tests, and their canonical bytes."""

import numpy as np

NUMPY_TYPES = [
    *("bool", "int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64"),
    *("float16", "float32", "float64", "complex64", "complex128"),
]


def noise(shape, dtype, seed=0):
    """Every bit pattern is as likely as any other."""
    dtype = np.dtype(dtype)
    size = int(np.prod(shape, dtype=np.int64)) * dtype.itemsize
    raw = np.random.default_rng(seed).integers(0, 2 if dtype.kind == "b" else 256, size, np.uint8)
    return raw.view(dtype).reshape(shape)


def canonical(array):
    if array.dtype.kind in "OSU":
        items = [item.encode() if isinstance(item, str) else bytes(item) for item in array.flat]
        return b"".join(len(item).to_bytes(8, "little") + item for item in items)
    little = array.byteswap() if array.dtype.byteorder == ">" else array
    return little.tobytes(order="C")
