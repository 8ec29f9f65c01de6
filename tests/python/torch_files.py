"""PyTorch's files, built without PyTorch. heavy/test_torch_real.py checks that it loads them."""

import io
import json
import pickle
import struct
import zipfile
from collections import OrderedDict
from dataclasses import dataclass

import numpy as np

STORAGES = {"float32": "Float", "float16": "Half", "int64": "Long", "int8": "Char", "bool": "Bool"}


@dataclass(frozen=True)
class Global:
    name: str

    def __call__(self, *arguments, state=None):
        return Call(self, arguments, state)


@dataclass(eq=False)
class Call:
    function: Global
    arguments: tuple
    state: object = None

    def __reduce__(self):
        return self.function, self.arguments, self.state


@dataclass(eq=False)
class Storage:
    values: np.ndarray
    kind: str = ""
    count: int | None = None


class Pickler(pickle._Pickler):
    def __init__(self, file, protocol, id_tail):
        super().__init__(file, protocol)
        self.storages, self.id_tail = [], id_tail

    def save(self, value, save_persistent_id=True):
        if isinstance(value, Global):
            module, name = value.name.rsplit(".", 1)
            self.write(f"c{module}\n{name}\n".encode())
        else:
            super().save(value, save_persistent_id)

    def persistent_id(self, value):
        if not isinstance(value, Storage):
            return None
        if value not in self.storages:
            self.storages.append(value)
        kind = Global(f"torch.{value.kind or STORAGES[value.values.dtype.name]}Storage")
        count = value.values.size if value.count is None else value.count
        return ("storage", kind, str(self.storages.index(value)), "cpu", count, *self.id_tail)


def pickled(value, protocol=2, id_tail=()):
    """The pickle, and the storages that it refers to."""
    stream = io.BytesIO()
    pickler = Pickler(stream, protocol, id_tail)
    pickler.dump(value)
    return stream.getvalue(), pickler.storages


def rebuild(kind):
    return Global(f"torch._utils._rebuild_{kind}")


def view(storage, offset, shape, strides, *flags):
    return rebuild("tensor_v2")(storage, offset, shape, strides, False, OrderedDict(), *flags)


def tensor(values):
    values = np.array(values, order="C")
    strides = tuple(stride // values.itemsize for stride in values.strides)
    return view(Storage(values), 0, values.shape, strides)


def sparse(layout, *parts):
    return rebuild("sparse_tensor")(Global("torch.serialization._get_layout")(layout), parts)


def write_archive(path, members, method=zipfile.ZIP_STORED):
    with zipfile.ZipFile(path, "w", method) as archive:
        for name, content in members.items():
            archive.writestr(zipfile.ZipInfo(f"archive/{name}"), content, method)
    return path


def save(path, value, protocol=2, method=zipfile.ZIP_STORED):
    data, storages = pickled(value, protocol)
    members = {f"data/{i}": storage.values.tobytes() for i, storage in enumerate(storages)}
    return write_archive(path, {"data.pkl": data, **members, "version": "3\n"}, method)


def legacy(value):
    data, storages = pickled(value, id_tail=(None,))
    head = 0x1950A86A20F9469CFC6C, 1001, {"protocol_version": 1001, "little_endian": True}
    keys = pickle.dumps([str(i) for i in range(len(storages))], 2)
    values = [struct.pack("<q", each.values.size) + each.values.tobytes() for each in storages]
    return b"".join([*(pickle.dumps(part, 2) for part in head), data, keys, *values])


RAMP = np.arange(6, dtype=np.float32)


def training():
    """A checkpoint with nesting, a tie, a view, an optimizer and plain values."""
    shared = Storage(RAMP)
    model = OrderedDict(
        embed=view(shared, 0, (2, 3), (3, 1)),
        head=view(shared, 0, (2, 3), (3, 1)),
        turned=view(shared, 1, (2, 2), (1, 3)),
        bias=rebuild("parameter")(tensor(RAMP[:2]), True, OrderedDict()),
    )
    groups = [{"lr": 0.5, "betas": (0.5, 0.25), "amsgrad": False, "fused": None}]
    adam = {"state": {0: {"exp_avg": tensor(RAMP / 2)}}, "param_groups": groups}
    return {"epoch": 3, "note": "é", "model": model, "adam": adam}


def oddities():
    """A tensor of each other kind that has values."""
    codes = Storage(np.array([-3, 0, 5, 7], np.int8), "QInt8")
    scheme = Global("torch.per_channel_affine"), [0.5, 0.25], [1, 3], 0
    size, values = Global("torch.Size")((2, 3)), tensor(RAMP[1:3])
    return {
        "q": rebuild("qtensor")(codes, 0, (2, 2), (2, 1), scheme, False, OrderedDict()),
        "neg": view(Storage(RAMP), 0, (3,), (2,), {"neg": True}),
        "coo": sparse("torch.sparse_coo", tensor([[1, 0], [2, 1]]), values, size),
        "csr": sparse("torch.sparse_csr", tensor([0, 1, 2]), tensor([2, 0]), values, size),
        "array": np.asfortranarray(RAMP.reshape(2, 3) * 100),
        "seed": [2**70, b"\xff", np.float32(1.5)],
    }


def exported(path):
    def numbers(*values):
        return [{"as_int": value} for value in values]

    about = {"dtype": 7, "sizes": numbers(2, 2), "strides": numbers(1, 3)}
    about["storage_offset"] = {"as_int": 1}
    # jansson aborts if its buffer cannot grow inside a string, so a long number grows it first.
    config = {"n": 1e-5 / 3, "config": {"w": {"path_name": "weight_0", "tensor_meta": about}}}
    members = {"data/weights/weight_0": RAMP.tobytes(), "archive_format": "pt2", "version": "6"}
    members["data/weights/model_weights_config.json"] = json.dumps(config)
    return write_archive(path, members)


def distributed(path, grid):
    """A .metadata file and its data file, for the matrix that np.block makes of `grid`."""

    def record(name, state):
        return Global(f"torch.distributed.checkpoint.metadata.{name}")(state=state)

    data, places, chunks, size = io.BytesIO(), {}, [], Global("torch.Size")

    def add(name, start, value):
        content = save(io.BytesIO(), value).getvalue()
        place = {"relative_path": "__0_0.distcp", "offset": data.tell(), "length": len(content)}
        places[record("MetadataIndex", {"fqn": name, "offset": start})] = record("Info", place)
        data.write(content)

    for i, row in reversed(list(enumerate(grid))):
        for j, block in enumerate(row):
            start = size((sum(len(r[0]) for r in grid[:i]), sum(b.shape[1] for b in row[:j])))
            add("w", start, tensor(block))
            chunks.append(record("Chunk", {"offsets": start, "sizes": size(block.shape)}))
    add("step", None, 7)
    about = {"size": size(np.block(grid).shape), "chunks": chunks}
    about["properties"] = record("TensorProperties", (Global("torch.float32"),))
    entries = {"w": record("TensorStorageMetadata", about), "step": record("Bytes", None)}
    root = record("Metadata", {"state_dict_metadata": entries, "storage_data": places})
    (path.parent / "__0_0.distcp").write_bytes(data.getvalue())
    path.write_bytes(pickled(root, 4)[0])
    return path
