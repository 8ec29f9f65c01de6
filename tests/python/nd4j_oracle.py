"""The real ND4J, in one JVM for the whole run. Arrays go in and come out as NumPy arrays."""

import atexit
import base64
import fcntl
import functools
import hashlib
import json
import os
import subprocess
from pathlib import Path
from typing import NamedTuple

import ml_dtypes
import numpy as np
from command import ROOT

SOURCES = ROOT / "tests" / "nd4j"
CACHE = ROOT / "build" / "nd4j"
LIST_JARS = "org.apache.maven.plugins:maven-dependency-plugin:3.6.1:build-classpath"
DTYPES = {
    "BOOL": np.bool_,
    "BYTE": np.int8,
    "SHORT": np.int16,
    "INT": np.int32,
    "LONG": np.int64,
    "UBYTE": np.uint8,
    "UINT16": np.uint16,
    "UINT32": np.uint32,
    "UINT64": np.uint64,
    "HALF": np.float16,
    "BFLOAT16": ml_dtypes.bfloat16,
    "FLOAT": np.float32,
    "DOUBLE": np.float64,
}


class Nd4jError(Exception):
    """ND4J threw. The message is Java's stack trace."""


def cached(kind, pattern, make):
    """A folder that `make` fills once for each content of the sources that match `pattern`."""
    sources = b"".join(path.read_bytes() for path in sorted(SOURCES.glob(pattern)))
    folder = CACHE / f"{kind}-{hashlib.sha256(sources).hexdigest()[:16]}"
    folder.mkdir(parents=True, exist_ok=True)
    with open(folder / "done", "a") as done:
        fcntl.flock(done, fcntl.LOCK_EX)
        if os.fstat(done.fileno()).st_size == 0:
            make(folder)
            done.write("done")
    return folder


def class_path():
    def fetch(folder):
        command = ["mvn", "-B", "-q", LIST_JARS, f"-Dmdep.outputFile={folder / 'list'}"]
        subprocess.run(command, cwd=SOURCES, check=True)

    def build(folder):
        command = ["javac", "-J-XX:TieredStopAtLevel=1", "-proc:none", "-cp", jars, "-d", folder]
        subprocess.run([*command, *SOURCES.glob("*.java")], check=True)

    jars = (cached("jars", "pom.xml", fetch) / "list").read_text()
    return f"{cached('classes', '*', build)}:{jars}"


@functools.cache
def jvm():
    """The running process, and the pipe that it answers on."""
    replies, their_end = os.pipe()
    process = subprocess.Popen(
        ["java", "-XX:+UseSerialGC", "-cp", class_path(), "Oracle", f"/dev/fd/{their_end}"],
        stdin=subprocess.PIPE,
        pass_fds=[their_end],
        cwd=CACHE,
        env={**os.environ, "OMP_NUM_THREADS": "1"},
    )
    os.close(their_end)
    atexit.register(process.communicate)
    return process, os.fdopen(replies, "rb")


def ask(command, path, **fields):
    process, replies = jvm()
    request = {"command": command, "path": os.path.abspath(path), **fields}
    process.stdin.write(json.dumps(request).encode() + b"\n")
    process.stdin.flush()
    line = replies.readline()
    if not line:
        jvm.cache_clear()
        raise Nd4jError(f"the JVM ended with status {process.wait()}")
    reply = json.loads(line)
    if "failure" in reply:
        raise Nd4jError(reply["failure"])
    return reply["result"]


def encode(array):
    array = np.asarray(array)
    if array.dtype.kind in "OU":
        return {"dtype": "UTF8", "shape": array.shape, "data": array.ravel().tolist()}
    return {
        "dtype": next(name for name, dtype in DTYPES.items() if array.dtype == dtype),
        "shape": array.shape,
        "data": base64.b64encode(array.tobytes()).decode(),
        "fortran": np.isfortran(array),
    }


def decode(array):
    if array["dtype"] == "UTF8":
        return np.array(array["data"], object).reshape(array["shape"])
    data = base64.b64decode(array["data"])
    return np.frombuffer(data, DTYPES[array["dtype"]]).reshape(array["shape"])


def each(convert, arrays):
    return {name: convert(array) for name, array in arrays.items()}


def load(path):
    """The constants and trainable variables of a graph, by name."""
    return each(decode, ask("load", path))


def save(path, arrays, trainable=False):
    """Has ND4J save a graph of these arrays. One in Fortran order stays so."""
    ask("save" if trainable else "save_constants", path, arrays=each(encode, arrays))


def run(path, inputs, outputs):
    """Loads a graph, and gives the named outputs."""
    return each(decode, ask("run", path, arrays=each(encode, inputs), outputs=list(outputs)))


def train(path, features, labels):
    """Loads a graph with its updater state, and gives its weights after one more step."""
    arrays = {"features": encode(features), "labels": encode(labels)}
    return each(decode, ask("train", path, arrays=arrays))


def time_load(path):
    """The seconds that one SameDiff.load takes."""
    return ask("time_load", path)


def read_bin(path):
    return decode(ask("read_bin", path))


def write_bin(path, array):
    ask("write_bin", path, array=encode(array))


class Case(NamedTuple):
    path: Path
    inputs: dict
    names: list  # of the outputs
    outputs: dict | None  # None if ND4J saves the graph but fails to run it


@functools.cache
def built(kind):
    def build(folder):
        (folder / "results.json").write_text(json.dumps(ask(f"build_{kind}", folder)))

    folder = cached(kind, "*", build)
    return folder, json.loads((folder / "results.json").read_text())


def built_cases():
    return built("cases")


def built_networks():
    return built("networks")


class Network(NamedTuple):
    path: Path
    inputs: list
    parameters: dict
    outputs: list  # empty if DL4J saves the network but fails to run it
    normalized: list  # the outputs for inputs that its normalizer has scaled


def network(name):
    """A DL4J network of tests/nd4j/*Networks.java, with what DL4J gives once it has restored it."""
    folder, results = built_networks()
    result = results[name]
    if "parameters" not in result:
        raise Nd4jError(result["failure"])
    inputs, outputs, normalized = (
        [decode(array) for array in result.get(key, [])]
        for key in ("inputs", "outputs", "normalized")
    )
    return Network(
        folder / f"{name}.zip", inputs, each(decode, result["parameters"]), outputs, normalized
    )


def case(name):
    """A graph of tests/nd4j/*Cases.java as ND4J saved it, with its inputs and ND4J's outputs."""
    folder, results = built_cases()
    result = results[name]
    if "names" not in result:
        raise Nd4jError(result["failure"])
    outputs = each(decode, result["outputs"]) if "outputs" in result else None
    return Case(folder / f"{name}.fb", each(decode, result["inputs"]), result["names"], outputs)
