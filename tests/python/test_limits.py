"""Past a limit a file is refused at once, and a small file costs little whatever it declares."""

import io
import json
import resource
import struct
import subprocess
import zipfile

import numpy as np
import pytest
from command import TENSLATE
from onnx import TensorProto, helper, numpy_helper
from onnx_models import external, holding, save

HUGE = 10**12


def cheaply(*arguments):
    """The status and all output of the command, given 256 MiB of heap and a second of CPU."""

    def limit():
        resource.setrlimit(resource.RLIMIT_DATA, (256 << 20, 256 << 20))
        resource.setrlimit(resource.RLIMIT_CPU, (1, 1))

    done = subprocess.run([TENSLATE, *arguments], capture_output=True, text=True, preexec_fn=limit)
    assert "out of memory" not in done.stderr
    return done.returncode, done.stdout + done.stderr


def varint(value):
    return bytes([value]) if value < 128 else bytes([value & 127 | 128]) + varint(value >> 7)


def field(number, payload):
    return varint(number << 3 | 2) + varint(len(payload)) + payload


def npy(shape, descr="<f4", data=b""):
    header = repr({"descr": descr, "fortran_order": False, "shape": shape}).encode()
    return b"\x93NUMPY\2\0" + len(header).to_bytes(4, "little") + header + data


def safetensors(header):
    return len(header).to_bytes(8, "little") + header.encode()


def zipped(**members):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, member in members.items():
            archive.writestr(f"{name}.npy", member)
    return content.getvalue()


def nested_graphs(depth):
    graph = b""
    for _ in range(depth):
        graph = field(1, field(5, field(6, graph)))
    return b"\x08\x08" + field(7, graph)


def one_member_listed_many_times():
    content = zipped(a=npy((1 << 20,), data=bytes(4 << 20)))
    start, end = content.index(b"PK\1\2"), content.index(b"PK\5\6")
    directory = content[start:end] * 1000
    counts = (1000).to_bytes(2, "little") * 2 + len(directory).to_bytes(4, "little")
    return content[:start] + directory + content[end : end + 8] + counts + content[end + 16 :]


def too_many_members():
    content = zipped(a=npy((0,)))
    start, end = content.index(b"PK\1\2"), content.index(b"PK\5\6")
    fields = 44, 45, 45, 0, 0, 20_000_001, 20_000_001, end - start, start
    wide = (
        b"PK\6\6" + struct.pack("<QHHIIQQQQ", *fields) + b"PK\6\7" + struct.pack("<IQI", 0, end, 1)
    )
    return content[:end] + wide + content[end:]


def huge_sparse():
    values, indices = np.ones(1, np.float32), np.array([[5, HUGE - 1]])
    parts = numpy_helper.from_array(values, "s"), numpy_helper.from_array(indices)
    return helper.make_sparse_tensor(*parts, [HUGE, HUGE]).SerializeToString()


PAST_A_LIMIT = {
    "rank.npy": (lambda: npy((1,) * 65, data=bytes(4)), "rank 65"),
    "rank.pb": (lambda: TensorProto(dims=[1] * 100_000, data_type=1).SerializeToString(), "rank"),
    "rank.onnx": (lambda: b"\x08\x08" + field(7, field(5, field(1, b"\1" * 20_000_000))), "rank"),
    "unpacked.onnx": (lambda: b"\x08\x08" + field(7, field(5, b"\x08\1" * 20_000_000)), "rank"),
    "values.safetensors.index.json": (
        lambda: b'{"weight_map":{},"x":[' + b"{}," * 2_000_000 + b"0]}",
        "limit",
    ),
    "members.npz": (too_many_members, "limit"),
    "header.npy": (lambda: npy((1,) * 400_000), "1 MiB"),
    "header.safetensors": (lambda: (10**9).to_bytes(8, "little") + b'{"a":', "100 MB"),
    "nesting.safetensors": (lambda: safetensors('{"a":{"x":' + "[" * 100_000), "nests"),
    "nesting.onnx": (lambda: nested_graphs(2000), "nest"),
    "messages.onnx": (lambda: b"\x08\x08" + field(7, b"\x0a\x00" * 20_000_000), "messages"),
    "nesting.safetensors.index.json": (lambda: b'{"weight_map":' + b"[" * 100_000, "depth"),
    "shape.npy": (lambda: npy((HUGE,)), "truncated"),
    "overflow.npy": (lambda: npy((HUGE, HUGE)), "too large"),
    "shape.npz": (lambda: zipped(a=npy((HUGE,))), "truncated"),
    "empty-strings.npy": (lambda: npy((HUGE,), "<U0"), "limit"),
    "overlap.npz": (one_member_listed_many_times, "overlap"),
    "shape.pb": (
        lambda: TensorProto(dims=[HUGE], data_type=1).SerializeToString(),
        "size_mismatch",
    ),
    "entries.mtx": (
        lambda: (
            f"%%MatrixMarket matrix coordinate real general\n{HUGE} {HUGE} {HUGE}\n1 1 1\n".encode()
        ),
        "entries",
    ),
}


@pytest.mark.parametrize("name", PAST_A_LIMIT)
def test_it_is_refused_at_once(tmp_path, name):
    make, words = PAST_A_LIMIT[name]
    (tmp_path / name).write_bytes(make())
    status, output = cheaply("verify", tmp_path / name)
    assert (status, words in output) == (1, True), output
    assert cheaply("convert", tmp_path / name, tmp_path / "out.npz")[0] == 2


SMALL_BUT_VAST = {
    "sparse.pb": huge_sparse,
    "sparse.tns": lambda: f"{HUGE} {HUGE} {HUGE} 1.5\n".encode(),
    "sparse.mtx": lambda: (
        f"%%MatrixMarket matrix coordinate real general\n{HUGE} {HUGE} 1\n1 1 1\n".encode()
    ),
    "empty.npy": lambda: npy((HUGE, 0)),
    "zeros.npz": lambda: zipped(a=npy((75 << 20,), data=bytes(300 << 20))),
}


@pytest.mark.parametrize("name", SMALL_BUT_VAST)
def test_a_vast_tensor_in_a_small_file_is_cheap(tmp_path, name):
    (tmp_path / name).write_bytes(SMALL_BUT_VAST[name]())
    status, output = cheaply("ls", tmp_path / name, "--json")
    assert status == 0
    (tensor,) = json.loads(output)["tensors"]
    assert cheaply("verify", tmp_path / name)[0] == 0
    assert cheaply("show", tmp_path / name, tensor["name"])[0] == 0


def test_a_dense_result_too_large_for_the_disk_is_refused_with_its_size(tmp_path):
    (tmp_path / "s.tns").write_text("100000000 100000000 1.5\n")
    status, output = cheaply("convert", tmp_path / "s.tns", tmp_path / "s.npy", "--layout", "dense")
    assert (status, "71.1 PiB" in output) == (2, True), output


def test_many_tensors_in_one_range_of_a_data_file_are_verified_cheaply(tmp_path):
    (tmp_path / "data").write_bytes(bytes(16 << 20))
    tensors = []
    for index in range(5000):
        tensor = TensorProto(name=f"w{index}", dims=[4 << 20], data_type=1, data_location=1)
        tensor.external_data.add(key="location", value="data")
        tensors.append(tensor)
    graph = helper.make_graph([], "g", [], [], tensors)
    (tmp_path / "m.onnx").write_bytes(helper.make_model(graph).SerializeToString())
    assert cheaply("verify", tmp_path / "m.onnx")[0] == 0


def test_booleans_in_overlapping_ranges_are_scanned_once(tmp_path):
    size, count = 2**24, 3000
    data = bytearray(size + count)
    data[0], data[-3] = 2, 7
    (tmp_path / "d").write_bytes(data)
    tensors = [
        external(f"w{i}", [size], TensorProto.BOOL, location="d", offset=i, length=size)
        for i in reversed(range(count))
    ]
    status, output = cheaply("verify", save(holding(*tensors), tmp_path / "m.onnx"), "--json")
    assert status == 1
    assert [(f["path"], f["message"].split(",")[0]) for f in json.loads(output)["findings"]] == [
        ("graph.initializer[0]", f"element {size - 2} is 7"),
        ("graph.initializer[1]", f"element {size - 1} is 7"),
        (f"graph.initializer[{count - 1}]", "element 0 is 2"),
    ]
