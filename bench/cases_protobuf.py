"""The protobuf engine beside Python and C++ protobuf, and the JSON view beside json_format."""

import subprocess
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import onnx
from google.protobuf import json_format
from harness import (
    ROOT,
    TENSLATE,
    Row,
    Work,
    best,
    cached,
    case,
    command,
    native,
    peak_mib,
    scratch,
)
from inputs import chain_onnx
from onnx import helper, numpy_helper


def weights() -> Path:
    def make(path: Path) -> None:
        values = np.random.default_rng(0).standard_normal((32, 1024, 1024), np.float32)
        tensors = [numpy_helper.from_array(array, f"w{i}") for i, array in enumerate(values)]
        onnx.save(helper.make_model(helper.make_graph([], "weights", [], [], tensors)), path)

    return cached("weights-128.onnx", make)


def tiny_tensor() -> Path:
    tensor = numpy_helper.from_array(np.arange(64, dtype=np.float32).reshape(8, 8), "weight")
    return cached("tiny-tensor.pb", lambda path: path.write_bytes(tensor.SerializeToString()))


def cpp_program() -> Path:
    def make(path: Path) -> None:
        folder = path.parent
        protoc = ["protoc", f"-I{ROOT / 'schema'}", f"--cpp_out={folder}", "onnx.proto"]
        subprocess.run(protoc, check=True)
        sources = [ROOT / "bench/peers/protobuf.cpp", folder / "onnx.pb.cc"]
        flags = ["-O2", "-DNDEBUG", f"-I{folder}", "-o", path, "-lprotobuf"]
        subprocess.run(["c++", *sources, *flags], check=True)

    return cached("protobuf-cpp", make)


def engine_row(title: str, job: str, path: Path, python: Work, loops: int = 1) -> Row:
    peers = {
        "Python protobuf": best(python, loops=loops),
        "C++ protobuf": float(subprocess.check_output([cpp_program(), job, path])),
    }
    peer = min(peers, key=peers.__getitem__)
    return Row(title, "C", native("protobuf", job, path), peer, peers[peer])


@case
def engine() -> Iterator[Row]:
    path = chain_onnx(100_000)
    data, tiny = path.read_bytes(), tiny_tensor().read_bytes()
    model = onnx.ModelProto.FromString(data)
    yield engine_row("Parse 100,000 nodes", "parse", path, lambda: model.FromString(data))
    yield engine_row("Serialize 100,000 nodes", "serialize", path, model.SerializeToString)
    yield engine_row(
        "Parse a 64-value TensorProto",
        "tensor",
        tiny_tensor(),
        lambda: onnx.TensorProto.FromString(tiny),
        loops=10_000,
    )


def json_rows(what: str, path: Path) -> Iterator[Row]:
    def to_json(out: Path) -> None:
        out.write_text(json_format.MessageToJson(onnx.load(path), preserving_proto_field_name=True))

    def from_json() -> None:
        onnx.save(json_format.Parse(theirs.read_bytes(), onnx.ModelProto()), scratch("out.onnx"))

    def dump(out: Path) -> None:
        with out.open("wb") as file:
            subprocess.run([TENSLATE, "dump", path], stdout=file, check=True)

    ours, theirs = cached(f"{path.stem}.json", dump), cached(f"{path.stem}-peer.json", to_json)
    yield Row(
        f"Dump {what}",
        "command",
        best(lambda: dump(scratch("out.json"))),
        "json_format",
        best(lambda: to_json(scratch("out.json"))),
        peak_mib=peak_mib("dump", path),
    )
    pack = ("pack", ours, scratch("out.onnx"))
    yield Row(
        f"Pack {what}",
        "command",
        best(command(*pack)),
        "json_format",
        best(from_json),
        peak_mib=peak_mib(*pack),
    )


@case
def json_graph() -> Iterator[Row]:
    yield from json_rows("20,000 nodes", chain_onnx(20_000))


@case
def json_weights() -> Iterator[Row]:
    yield from json_rows("128 MiB of weights", weights())
