"""The rules that convert and edit keep for every format."""

import json

import numpy as np
import pytest
from arrays import noise
from command import cat, ls, refusal, run
from safetensors.numpy import load_file, save_file

ARRAYS = {
    "enc.w": np.arange(6, dtype="f4").reshape(2, 3),
    "enc.b[0]": np.ones(3, "f4"),
    "dec.w": np.arange(24, dtype="f8").reshape(2, 3, 4),
    "steps": np.array([300], "i8"),
}


@pytest.fixture(autouse=True)
def model(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save_file(ARRAYS, "m.safetensors", {"run": "7"})


def converted(*options):
    run("convert", "m.safetensors", "out.safetensors", *options)
    return load_file("out.safetensors")


def write_map(entries):
    with open("map.json", "w") as file:
        json.dump(entries, file)
    return "--map", "map.json"


@pytest.mark.parametrize(
    ("options", "names"),
    [
        (["--only", "enc.*"], {"enc.w", "enc.b[0]"}),
        (["--only", "enc.b[0]", "--only", "st?ps"], {"enc.b[0]", "steps"}),
        (["--only", "*.w", "--exclude", "[d]ec*"], {"enc.w"}),
        (["--role", "weight"], set(ARRAYS)),
    ],
)
def test_selection(options, names):
    assert set(converted(*options)) == names


def test_dtype_casts_its_own_family_but_for_what_is_kept():
    types = {n: a.dtype.name for n, a in converted("--dtype", "float16", "--keep", "dec.*").items()}
    assert types == {
        "enc.w": "float16",
        "enc.b[0]": "float16",
        "dec.w": "float64",
        "steps": "int64",
    }


def test_a_value_that_does_not_fit_needs_saturate():
    assert "--saturate" in refusal("convert", "m.safetensors", "out.npz", "--dtype", "int8")
    assert converted("--dtype", "int8", "--saturate")["steps"].tolist() == [127]


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("o.npz --only nothing", "--only 'nothing' matches no tensor"),
        ("o.npz --exclude nothing", "--exclude 'nothing' matches no tensor"),
        ("o.npz --dtype float16 --keep nothing", "--keep 'nothing' matches no tensor"),
        ("o.npz --role state", "--role state matches no tensor"),
        ("o.npz --exclude *", "leave no tensor"),
        ("o.npz --only steps --dtype complex64", "no complex tensor"),
        ("o.npz --dtype halves", "choose from bool, int2"),
        ("o.npz --dtype bool", "float, integer or complex"),
        ("o.npz --dtype bfloat16", "'enc.w' is bfloat16; --dtype float32"),
        ("o.npz --saturate", "without --dtype"),
        ("o.npz --keep steps", "without --dtype or --layout"),
        ("o.npz --external", "means nothing for npz"),
        ("o.npz --shard-size 1MB", "means nothing for npz"),
        ("o.safetensors --shard-size lots", "not a size"),
        ("o.safetensors --layout coo", "only dense"),
        ("o.npz --outputs y", "translated"),
        ("o.npz --to pickle", "choose from"),
        ("o.npy", "holds one tensor, and there are 4; --only"),
        ("o.what", "--to"),
        ("missing/o.npz", "No such file"),
    ],
)
def test_a_refusal_names_its_cause_and_writes_nothing(tmp_path, arguments, words):
    assert words in refusal("convert", "m.safetensors", *arguments.split())
    assert [path.name for path in tmp_path.iterdir()] == ["m.safetensors"]


def test_what_is_dropped_is_noted_once_and_never_dropped_in_place():
    assert run("convert", "m.safetensors", "o.npz").err == (
        "tenslate: note: not carried over to npz: the metadata ('run')\n"
    )
    assert "would lose" in refusal("convert", *["m.safetensors"] * 2, "--to", "npz", "--force")
    assert ls("m.safetensors")["metadata"] == {"run": "7"}


def test_map_renames_swaps_and_transposes():
    entries = {
        "enc.w": {"name": "steps", "transpose": True},
        "steps": "enc.w",
        "dec.w": {"transpose": [2, 0, 1]},
    }
    result = converted(*write_map(entries))
    assert np.array_equal(result["steps"], ARRAYS["enc.w"].T)
    assert np.array_equal(result["enc.w"], ARRAYS["steps"])
    assert np.array_equal(result["dec.w"], ARRAYS["dec.w"].transpose(2, 0, 1))


@pytest.mark.parametrize(
    ("entries", "words"),
    [
        ({"nothing": "x"}, "'nothing': it matches no tensor"),
        ({"enc.w": "dec.w"}, "is taken"),
        ({"enc.w": "x", "dec.w": "x"}, "is taken"),
        ({"enc.w": {"transpose": [0, 0]}}, "each of the 2 axes once"),
        ({"enc.w": {"transpose": [0]}}, "list of its 2 axes"),
        ({"enc.w": {"transposed": True}}, "its keys may be only"),
        ({"enc.w": 3}, "must be a string"),
        (["enc.w"], "JSON object"),
    ],
)
def test_a_wrong_map_is_refused(entries, words):
    assert words in refusal("convert", "m.safetensors", "o.npz", *write_map(entries))


def test_edit_changes_only_what_it_is_told():
    tuned = noise((3, 2), "float32")
    np.savez("tuned.npz", linear=tuned)
    mapping = write_map({"linear": {"name": "enc.w", "transpose": True}})
    run("edit", "m.safetensors", "o.safetensors", "--weights", "tuned.npz", *mapping,
        "--rename", "steps=count", "--set-meta", "run=8", "--set-meta", "by=me")  # fmt: skip
    assert ls("o.safetensors")["metadata"] == {"run": "8", "by": "me"}
    assert cat("o.safetensors", "enc.w") == tuned.T.tobytes()
    assert cat("o.safetensors", "count") == ARRAYS["steps"].tobytes()
    assert cat("o.safetensors", "dec.w") == ARRAYS["dec.w"].tobytes()


def test_edit_chooses_and_casts_the_weights_that_it_is_given():
    np.savez("w.npz", head=np.ones(1), **{"enc.w": np.full((2, 3), 0.5, "f2")})
    arguments = "edit", "m.safetensors", "o.safetensors", "--weights", "w.npz"
    assert "--dtype would cast it" in refusal(*arguments)
    run(*arguments, "--exclude", "head", "--dtype", "float32")
    expected = ARRAYS | {"enc.w": np.full((2, 3), 0.5, "f4")}
    result = load_file("o.safetensors")
    assert {n: (a.dtype, a.tobytes()) for n, a in result.items()} == {
        n: (a.dtype, a.tobytes()) for n, a in expected.items()
    }


def test_edit_lists_every_weight_that_does_not_fit():
    wrong = {f"stranger{i}": np.ones(1) for i in range(200)}
    np.savez("w.npz", **wrong, **{"enc.w": np.ones((3, 2), "f4"), "steps": np.ones(1, "i4")})
    message = refusal("edit", "m.safetensors", "o.safetensors", "--weights", "w.npz")
    assert all(f"'{name}' matches no tensor" in message for name in wrong)
    assert "'enc.w' has the shape [3, 2], and the model's has [2, 3]; --map" in message
    assert "'steps' has the type int32" in message


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("o.safetensors", "nothing to edit"),
        ("o.safetensors --set-meta a=b --dtype float16", "only the tensors of --weights"),
        ("o.npz --set-meta a=b", "use convert"),
        ("o.safetensors --rename nothing=x", "matches no tensor"),
        ("o.safetensors --rename steps=enc.w", "is taken"),
        ("o.safetensors --rename steps=a --rename steps=b", "one new name"),
        ("o.safetensors --rename steps=__metadata__", "reserved"),
        ("o.safetensors --set-meta novalue", "NAME=VALUE"),
    ],
)
def test_a_wrong_edit_is_refused(arguments, words):
    assert words in refusal("edit", "m.safetensors", *arguments.split())
