"""The architecture: includes run only downward, and the command and Python use the public API."""

import re

import pytest
from command import ROOT

LAYERS = [
    "os",
    "base",
    "store",
    "wire",
    "tensor",
    "file",
    "graph",
    "formats",
    "translate",
    "passes",
    "jobs",
]
# The formats that build on others.
BUILDS_ON = {"parquet": {"arrow"}, "npz": {"npy"}, "dl4j": {"nd4j"}, "samediff": {"nd4j"}}


def includes(folder):
    for path in sorted((ROOT / folder).rglob("*")):
        if path.suffix in (".c", ".h", ".cc"):
            for name in re.findall(r'^#include "([^"]+)"', path.read_text(), re.MULTILINE):
                yield path, name


def test_every_folder_is_a_layer():
    assert sorted(path.name for path in (ROOT / "src").iterdir()) == sorted(LAYERS)


@pytest.mark.parametrize("layer", LAYERS)
def test_a_layer_includes_none_above_it(layer):
    above = LAYERS[LAYERS.index(layer) + 1 :]
    assert [
        pair for pair in includes(f"src/{layer}") if pair[1].split("/")[0] in (*above, "..")
    ] == []


@pytest.mark.parametrize("folder", ["cli", "python", "examples", "include", "bench"])
def test_users_of_the_library_include_only_its_public_headers(folder):
    assert [pair for pair in includes(folder) if {*pair[1].split("/")} & {*LAYERS, "src"}] == []


def test_only_the_translator_knows_two_formats():
    strays = []
    for path, name in [*includes("src/formats"), *includes("src/jobs")]:
        own = path.parent.name if path.parent.parent.name == "formats" else None
        if (other := re.match(r"formats/(\w+)/", name)) and other[1] not in {
            own,
            *BUILDS_ON.get(own, ()),
        }:
            strays.append((path, name))
    assert strays == []


def sources_outside(layer):
    for path in sorted((ROOT / "src").rglob("*")):
        if path.suffix in (".c", ".h", ".cc") and path.relative_to(ROOT).parts[1] != layer:
            yield path, path.read_text()


def test_only_the_os_layer_calls_the_system():
    headers = r"#include <(sys/.*|linux/.*|(dirent|dlfcn|fcntl|poll|sched|signal|spawn|unistd)\.h)>"
    calls = r"(?<![\w.>])(fopen|realpath|rename|mkstemp|system|popen|strerror(_r)?)\("
    assert [
        path for path, text in sources_outside("os") if re.search(f"{headers}|{calls}", text)
    ] == []


def test_only_the_base_layer_uses_the_pointer_of_a_source():
    assert [
        path for path, text in sources_outside("base") if re.search(r"source(->|\.)data\b", text)
    ] == []


def test_public_functions_set_the_default_float_modes():
    headers = "".join(path.read_text() for path in (ROOT / "include/tenslate/core").iterdir())
    without_floats = r"tslt_(file_find|memory_admit|\w+_parse)"
    code = "".join(text for _, text in sources_outside("os"))
    first_lines = dict(re.findall(r"^tslt_status (\w+)\([^;{]*\{\n +(.*)", code, re.MULTILINE))
    assert [
        name
        for name in re.findall(r"TSLT_API tslt_status\s+(\w+)", headers)
        if not re.fullmatch(without_floats, name)
        and first_lines[name] != "TSLT_DEFAULT_FLOAT_MODE;"
    ] == []
