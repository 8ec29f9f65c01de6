"""Arrow files as pyarrow writes them, and with one detail changed."""

import struct

import numpy as np
import pyarrow as pa


def write_table(path, table, rows=None, **options):
    new = pa.ipc.new_stream if path.suffix == ".arrows" else pa.ipc.new_file
    with new(path, table.schema, options=pa.ipc.IpcWriteOptions(**options)) as writer:
        writer.write_table(table, max_chunksize=rows)
    return path


def read_table(path):
    reader = pa.ipc.open_stream if path.suffix == ".arrows" else pa.ipc.open_file
    table = reader(pa.memory_map(str(path))).read_all()
    table.validate(full=True)
    return table


def lists_of(array):
    """The rows of `array` as fixed-size lists."""
    size = int(np.prod(array.shape[1:]))
    return pa.FixedSizeListArray.from_arrays(pa.array(array.ravel()), size)


def extension_table(storage, parameters, name="arrow.fixed_shape_tensor"):
    """A table of one column "x", whose parameters pyarrow does not get to see."""
    metadata = {"ARROW:extension:name": name, "ARROW:extension:metadata": parameters}
    return pa.table([storage], pa.schema([pa.field("x", storage.type, metadata=metadata)]))


def tensor_message(array, dim_names=None):
    sink = pa.BufferOutputStream()
    pa.ipc.write_tensor(pa.Tensor.from_numpy(array, dim_names), sink)
    return sink.getvalue().to_pybytes()


def replace(path, code, old, new):
    """Replaces the one run of packed values `old` in a file."""
    data, before = path.read_bytes(), struct.pack(f"<{len(old)}{code}", *old)
    assert data.count(before) == 1
    path.write_bytes(data.replace(before, struct.pack(f"<{len(new)}{code}", *new)))
    return path
