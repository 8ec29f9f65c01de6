"""A model's data files: their names, what goes in them, and what becomes of older ones."""

from pathlib import Path

import numpy as np
import pytest
import tenslate
from command import findings, refusal, run
from onnx_models import (
    external,
    holding,
    infer,
    initializers,
    model,
    node,
    save,
    tensor,
    value,
    weights,
)

VALUES = weights(2, 300)


@pytest.fixture(autouse=True)
def hub_model(tmp_path, monkeypatch):
    """With the data file named as on the Hub."""
    monkeypatch.chdir(tmp_path)
    Path("m.onnx_data").write_bytes(VALUES.tobytes())
    parts = [
        external(name, [300], location="m.onnx_data", offset=1200 * i, length=1200)
        for i, name in enumerate("ab")
    ]
    save(holding(*parts), Path("m.onnx"))
    save(holding(tensor(VALUES, "w")), Path("other.onnx"))
    np.savez("a.npz", a=np.ones(300, "f4"))


@pytest.mark.parametrize(
    "arguments", ["m.onnx m.onnx --inline", "m.onnx ./m.onnx --dtype float16", "other.onnx m.onnx"]
)
def test_the_data_file_goes_with_its_model(arguments):
    assert run("convert", *arguments.split(), "--force").err == ""
    assert not Path("m.onnx_data").exists()
    assert findings("m.onnx", status=0) == []


def test_an_edit_in_place_leaves_unchanged_tensors_where_they_are():
    done = run("edit", "m.onnx", "m.onnx", "--force", "--weights", "a.npz")
    assert done.err == "tenslate: note: 1 weight was left as it was\n"
    assert Path("m.onnx_data").read_bytes() == VALUES.tobytes()
    run("convert", "m.onnx", "n.onnx")
    for _ in range(3):
        done = run("edit", "n.onnx", "n.onnx", "--force", "--weights", "a.npz")
        assert "'n.onnx.data' is taken, so the new data is in 'n.onnx.1.data'" in done.err
        assert sorted(map(str, Path().glob("n.*"))) == ["n.onnx", "n.onnx.1.data", "n.onnx.data"]
        np.testing.assert_array_equal(initializers("n.onnx")["a"], np.ones(300))
        np.testing.assert_array_equal(initializers("n.onnx")["b"], VALUES[1])


def test_dump_and_pack_spare_the_model_and_its_data():
    for target in "m.onnx", "m.onnx_data":
        with pytest.raises(tenslate.Error, match=r"own input|keeps its data"):
            tenslate.dump("m.onnx", target, force=True)
    tenslate.dump("m.onnx", "m.json")
    assert "keeps its data" in refusal("pack", "m.json", "m.onnx_data", "--force")
    assert "own input" in refusal("pack", "m.json", "m.json", "--force")
    run("pack", "m.json", "m.onnx", "--force")
    np.testing.assert_array_equal(initializers("m.onnx")["a"], VALUES[0])


def test_a_download_that_reserved_its_space_and_stopped():
    whole = holding(tensor(VALUES, "v"), tensor(VALUES, "w")).SerializeToString()
    Path("cut.onnx").write_bytes(whole[:1000].ljust(len(whole), b"\0"))
    assert "download reserved space" in findings("cut.onnx")[0]["message"]


def test_a_server_s_reply_in_place_of_a_data_file_is_quoted():
    Path("m.onnx_data").write_text("Entry not found")
    assert "'Entry not found'" in findings("m.onnx")[0]["message"]


@pytest.mark.parametrize("name", ["v1...onnx", "back\\slash.onnx", "latin\udce9.onnx"])
def test_the_data_file_gets_a_name_that_onnx_loads(name):
    run("convert", "other.onnx", name, "--external")
    Path(name).rename("renamed.onnx")
    np.testing.assert_array_equal(initializers("renamed.onnx")["w"], VALUES)


def test_what_shape_inference_reads_stays_inline():
    nodes = [
        node("Gather", ["x", "order"], ["g"]),
        node("Split", ["g", "sizes"], [f"y{i}" for i in range(200)]),
    ]
    held = [tensor(np.ones(200, "i8"), "sizes"), tensor(np.arange(200)[::-1], "order")]
    save(model(nodes, [value("x", [200])], [value("y0", [1])], held), Path("split.onnx"))
    run("convert", "split.onnx", "apart.onnx", "--external")
    assert Path("apart.onnx.data").read_bytes() == held[1].raw_data
    assert infer("apart.onnx", x=np.arange(200, dtype="f4"))["y0"].tolist() == [199]
