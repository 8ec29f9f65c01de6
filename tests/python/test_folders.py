"""Folders as IN and as OUT. heavy/test_transformers.py has their real loader judge them."""

import json
import os
import pickle
import shutil
from pathlib import Path

import numpy as np
import pytest
import tenslate
from command import cat, findings, ls, refusal, run
from safetensors.numpy import load_file

INDEX = "model.safetensors.index.json"
SHARDS = [f"model-0000{number}-of-00002.safetensors" for number in (1, 2)]
CONFIG = """{
  "rms_norm_eps": 1e-05, "limit": Infinity, "note": "\\"dtype\\": \\"float32\\"",
  "quantization_config": {"dtype": "float32"},
  "text_config": {"dtype": "float32"},
  "torch_dtype" : "float32"
}"""


def weights(value, prefix=""):
    return {prefix + name: np.full(100, value, np.float32) for name in "ab"}


def put(path, value=1, **options):
    """Writes it elsewhere first, since tenslate leaves no two forms of a model side by side."""
    os.mkdir("apart")
    tenslate.save(Path("apart", Path(path).name), weights(value), **options)
    shutil.copytree("apart", Path(path).parent, dirs_exist_ok=True)
    shutil.rmtree("apart")


def write(path, text=""):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(text)


def tree(folder):
    files = (path for path in Path(folder).rglob("*") if not path.is_dir())
    return {str(path.relative_to(folder)): path.read_bytes() for path in files}


def value_of(source, name="a", **options):
    return tenslate.load(source, **options)[name][0]


@pytest.fixture(autouse=True)
def workplace(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def model():
    put("old/model.safetensors", metadata={"format": "pt"})
    write("old/config.json", CONFIG)
    write("old/1_Pooling/config.json", CONFIG)


# ---- In ----


def test_the_order_of_preference_is_that_of_transformers():
    order = ["model.safetensors", INDEX, "pytorch_model.bin", "pytorch_model.bin.index.json"]
    order += ["adapter_model.safetensors", "other.npz"]
    for value, name in enumerate(order):
        put(f"m/{name}", value)
    for value, name in enumerate(order[:-1]):
        assert value_of("m") == value
        assert value >= 4 or value_of("m", format="torch") == max(value, 2)
        os.remove(f"m/{name}")


def test_config_json_may_name_the_weights():
    put("m/model.safetensors", 1)
    put("m/tuned.safetensors", 2)
    write("m/config.json", '{"a": 1,\n "transformers_weights": "tuned.safetensors"\n}')
    run("convert", "m", "new/")
    assert load_file("new/model.safetensors")["a"][0] == 2
    assert Path("new/config.json").read_text() == '{"a": 1\n}'


@pytest.mark.parametrize(
    "name",
    [
        "model.fp16.safetensors",
        "model.safetensors.index.fp16.json",
        "diffusion_pytorch_model.safetensors.fp16.index.json",
        "pytorch_model.fp16.bin",
    ],
)
def test_a_variant_is_taken_only_when_asked(name):
    put("m/model.safetensors", 1)
    put(f"m/{name}", 2)
    assert (value_of("m"), value_of("m", variant="fp16")) == (1, 2)
    assert name in refusal("ls", "m", "--variant", "bf16")
    assert "this is none" in refusal("convert", f"m/{name}", "x.npz", "--variant", "fp16")


def test_python_takes_the_variant_of_a_checkpoint():
    put("m/model.safetensors", 1)
    put("m/model.fp16.safetensors", 2)
    put("m/other.safetensors", 3)
    tenslate.edit("m/other.safetensors", "e.safetensors", weights=Path("m"), variant="fp16")
    assert value_of("e.safetensors") == 2
    assert tenslate.match(tenslate.open("e.safetensors"), "m", variant="fp16")


def test_without_a_convention_there_must_be_one_candidate():
    os.mkdir("m")
    assert "no model file" in refusal("ls", "m")
    put("m/first.onnx", external=True)
    assert ls("m")["format"] == "onnx"
    put("m/second.safetensors.index.json", shard_size=400)
    assert "name one of 'first.onnx', 'second.safetensors.index.json'\n" in refusal("ls", "m")


def test_shards_without_their_index_must_all_be_there():
    put(f"m/{INDEX}", shard_size=400)
    os.remove(f"m/{INDEX}")
    assert list(tenslate.open("m")) == ["a", "b"]
    assert [finding["code"] for finding in findings("m", status=0)] == ["missing_index"]
    shutil.copytree("m", "mended")
    run("convert", "mended", "mended/", "--force")
    assert sorted(tree("mended")) == [*SHARDS, INDEX]
    shutil.copy(f"m/{SHARDS[0]}", "m/model-00001-of-00001.safetensors")
    assert "name one of" in refusal("ls", "m")
    os.remove("m/model-00001-of-00001.safetensors")
    os.truncate(f"m/{SHARDS[1]}", 100)
    assert SHARDS[1] in refusal("ls", "m")
    os.remove(f"m/{SHARDS[0]}")
    assert f"'{SHARDS[0]}' is missing" in refusal("ls", "m")
    assert "external_missing" in [finding["code"] for finding in findings("m")]


def test_every_command_takes_a_folder(model):
    put("tuned/model.safetensors", 2)
    assert cat("old", "a") == weights(1)["a"].tobytes()
    run("show", "old/", "a")
    run("report", "old", "page.html")
    run("diff", "old", "old/model.safetensors")
    run("diff", "old", "tuned", status=1)
    run("edit", "old", "edited.safetensors", "--weights", "tuned")
    assert value_of("edited.safetensors") == 2
    assert pickle.loads(pickle.dumps(tenslate.open("old")["b"])).numpy()[0] == 1


def test_diff_compares_the_attachments_of_two_folders(model):
    run("convert", "old", "new/", "--shard-size", "400")
    write("new/README.md", "A copy.")
    run("diff", "old", "new")
    write("new/1_Pooling/config.json", "{}")
    assert [found.name for found in tenslate.diff("old", "new").differences] == [
        "1_Pooling/config.json"
    ]


def as_cache(folder):
    snapshot = Path("cache/snapshots/0123abc")
    write("cache/refs/main", snapshot.name)
    os.mkdir("cache/blobs")
    for number, (name, content) in enumerate(tree(folder).items()):
        (blob := Path(f"cache/blobs/{number}")).write_bytes(content)
        (snapshot / name).parent.mkdir(parents=True, exist_ok=True)
        (snapshot / name).symlink_to(os.path.relpath(blob, (snapshot / name).parent))
    return snapshot


def test_the_hub_s_cache_is_read_through_its_links(model):
    run("convert", "old", "sharded/", "--shard-size", "400")
    for number, source in enumerate([as_cache("sharded"), "cache"]):
        assert findings(source, status=0) == []
        run("convert", source, f"new{number}/")
        assert tree(f"new{number}") == tree("sharded")
        assert not any(path.is_symlink() for path in Path(f"new{number}").rglob("*"))


def test_verify_checks_every_model_file_once(model):
    put(f"old/text/{INDEX}", shard_size=400)
    put("old/onnx/model.onnx", external=True)
    Path("old/openvino_model.bin").write_bytes(bytes(range(200)))
    os.symlink("..", "old/onnx/up")
    assert findings("old", status=0) == []
    os.truncate(f"old/text/{SHARDS[1]}", 100)
    write("old/pytorch_model.bin", "version https://git-lfs.github.com/spec/v1\nsize 1\n")
    os.symlink("nowhere", "old/model.fp16.safetensors")
    assert [(found["code"], found["message"].split(":")[0]) for found in findings("old")] == [
        ("external_missing", "in 'model.fp16.safetensors'"),
        ("lfs_pointer", "in 'pytorch_model.bin'"),
        ("truncated", f"in 'text/{INDEX}'"),
    ]
    assert not tenslate.verify("old").ok


# ---- Out ----


def test_a_cast_makes_the_config_true_and_changes_no_other_byte(model):
    assert run("convert", "old/", "new/", "--dtype", "bfloat16", "--shard-size", "200").err == ""
    assert sorted(tree("new")) == ["1_Pooling/config.json", "config.json", *SHARDS, INDEX]
    expected = CONFIG.replace('"float32"},\n  "torch', '"bfloat16"},\n  "torch')
    expected = expected.replace(': "float32"\n', ': "bfloat16"\n')
    assert Path("new/config.json").read_text() == expected != CONFIG
    assert Path("new/1_Pooling/config.json").read_text() == CONFIG
    assert sorted(os.listdir()) == ["new", "old"]


@pytest.mark.parametrize("options", [[], ["--dtype", "float8_e5m2"], ["--to", "torch"]])
def test_otherwise_the_config_stays(model, options):
    run("convert", "old", "new/", "--shard-size", "2GB", *options)
    name = "pytorch_model.bin" if "torch" in options else "model.safetensors"
    assert sorted(os.listdir("new")) == ["1_Pooling", "config.json", name]
    assert Path("new/config.json").read_text() == CONFIG


def test_stale_weights_are_no_attachments(model):
    stale = ["pytorch_model.bin", "model.fp16.safetensors", "tf_model.h5", "onnx/model.onnx"]
    kept = ["training_args.bin", "2_Dense/model.safetensors", "tokenizer.model", ".gitattributes"]
    for name in [*stale, *kept, ".git/HEAD"]:
        write(f"old/{name}", name)
    note = run("convert", "old", "new/").err
    assert "'model.fp16.safetensors', 'onnx', 'pytorch_model.bin', 'tf_model.h5'" in note
    assert tree("new").keys() == {
        *kept,
        "config.json",
        "1_Pooling/config.json",
        "model.safetensors",
    }


def test_a_link_that_leads_outside_is_not_copied(model):
    write("secret", "x")
    os.symlink("../secret", "old/vocab.txt")
    assert "'vocab.txt' leads outside" in refusal("convert", "old", "new/")
    assert sorted(os.listdir()) == ["old", "secret"]


def test_a_failed_job_leaves_no_folder(model):
    put("old/model.safetensors", 1e30)
    refusal("convert", "old", "new/", "--dtype", "float16")
    assert os.listdir() == ["old"]


def test_in_a_folder_that_exists_only_the_model_is_replaced(model):
    put("new/pytorch_model.bin.index.json", 2, shard_size=400)
    put("new/pytorch_model.bin", 2)
    write("new/config.json", "{}")
    write("new/logs/run.txt", "mine")
    before, inode = tree("new"), os.stat("new").st_ino
    assert "without --force" in refusal("convert", "old", "new/", "--shard-size", "400")
    assert tree("new") == before
    run("convert", "old", "new/", "--shard-size", "400", "--force")
    run("convert", "old", "first/", "--shard-size", "400")
    assert tree("new") == tree("first") | {"logs/run.txt": b"mine"}
    assert os.stat("new").st_ino == inode
    assert sorted(os.listdir()) == ["first", "new", "old"]


def test_another_format_goes_only_if_a_loader_would_pick_it(model):
    put("old/pytorch_model.bin", 2)
    note = run("convert", "old", "old/", "--dtype", "float16", "--force").err
    assert "stay as they were: 'pytorch_model.bin'" in note
    assert value_of("old/pytorch_model.bin") == 2
    assert run("convert", "old", "old/", "--to", "torch", "--force").err == ""
    assert sorted(os.listdir("old")) == ["1_Pooling", "config.json", "pytorch_model.bin"]
    assert value_of("old") == 1


def test_the_splits_of_a_gguf_model_are_replaced_as_one(model):
    run("convert", "old", "g/", "--to", "gguf", "--shard-size", "400")
    run("edit", "g", "g/", "--set-meta", "k=v", "--force")
    assert len(list(Path("g").glob("model-*-of-00002.gguf"))) == 2
    run("convert", "g", "g/", "--to", "gguf", "--force")
    assert sorted(os.listdir("g")) == ["1_Pooling", "config.json", "model.gguf"]
    assert tenslate.open("g").metadata["k"] == "v"


def test_a_folder_is_converted_in_place_from_inside(model):
    run("convert", "old", "first/", "--shard-size", "200", "--dtype", "float16")
    run("convert", ".", "./", "--shard-size", "200", "--dtype", "float16", "--force", cwd="old")
    assert tree("old") == tree("first")


def test_a_variant_is_the_model_of_a_new_folder_and_stays_a_variant_in_its_own(model):
    put("old/model.fp16.safetensors", 2, dtype="float16")
    run("convert", "old", "new/", "--variant", "fp16")
    assert value_of("new") == 2
    assert '"torch_dtype" : "float16"' in Path("new/config.json").read_text()
    run("convert", "old", "old/", "--variant", "fp16", "--shard-size", "200", "--force")
    assert (value_of("old"), value_of("old/model.safetensors.index.fp16.json")) == (1, 2)
    assert not Path("old/model.fp16.safetensors").exists()
    assert Path("old/config.json").read_text() == CONFIG


def test_an_edit_of_a_folder_keeps_its_form(model):
    run("convert", "old", "m/", "--to", "torch", "--shard-size", "400")
    np.savez("b.npz", b=weights(2)["b"])
    before = tree("m")
    run("edit", "m", "copy/", "--weights", "b.npz")
    run("edit", "m", "m/", "--weights", "b.npz", "--force")
    assert tree("m") == tree("copy")
    changed = [name for name, content in tree("m").items() if content != before[name]]
    assert changed == ["pytorch_model-00002-of-00002.bin"]


def test_python_writes_folders(model):
    tenslate.convert(Path("old"), Path("new"), dtype="float16")
    assert tenslate.open("new")["a"].dtype == "float16"
    tenslate.save("saved/", weights(2), shard_size=400)
    assert sorted(tree("saved")) == [*SHARDS, INDEX]
    with tenslate.Writer("streamed/") as writer:
        writer.declare("a", "float32", (100,))
        writer.write("a", weights(3)["a"])
    assert value_of("streamed/model.safetensors") == 3
    file = tenslate.open("old")
    os.chdir("saved")
    write("old/config.json", "unrelated")
    tenslate.convert(file, "later/")
    assert Path("later/config.json").read_text() == CONFIG


# ---- diffusers ----


@pytest.fixture
def pipeline():
    parts = {name: ["diffusers", "Class"] for name in ("unet", "text_encoder", "tokenizer")}
    write("p/model_index.json", json.dumps(parts | {"safety_checker": [None, None]}))
    put("p/unet/diffusion_pytorch_model.safetensors.index.json", 1, shard_size=400)
    put("p/unet/diffusion_pytorch_model.safetensors", 7)
    put("p/unet/diffusion_pytorch_model.fp16.safetensors", 2)
    put("p/text_encoder/pytorch_model.bin", 3)
    put("p/whole.safetensors", 9)
    write("p/unet/config.json", "{}")
    write("p/text_encoder/config.json", '{"dtype": "float32"}')
    write("p/tokenizer/vocab.json", "{}")


def test_a_tree_names_each_tensor_after_its_component(pipeline):
    values = {name: array[0] for name, array in tenslate.load("p").items()}
    assert values == {"text_encoder.a": 3, "text_encoder.b": 3, "unet.a": 1, "unet.b": 1}
    assert [value_of("p", f"{name}.a", variant="fp16") for name in ("unet", "text_encoder")] == [
        2,
        3,
    ]
    assert "no model of the variant" in refusal("ls", "p", "--variant", "bf16")
    run("convert", "p", "unet.npz", "--only", "unet.*", "--strip-prefix", "unet.")
    assert list(np.load("unet.npz")) == ["a", "b"]
    assert findings("p", status=0) == []


@pytest.mark.parametrize("cached", [False, True])
def test_a_tree_is_written_as_a_tree(pipeline, cached):
    run(
        "convert",
        as_cache("p") if cached else "p",
        "new/",
        "--dtype",
        "float16",
        "--keep",
        "unet.b",
    )
    assert sorted(tree("new")) == [
        "model_index.json",
        "text_encoder/config.json",
        "text_encoder/model.safetensors",
        "tokenizer/vocab.json",
        "unet/config.json",
        *(f"unet/diffusion_pytorch_{name}" for name in (*SHARDS, INDEX)),
    ]
    assert json.loads(Path("new/text_encoder/config.json").read_text()) == {"dtype": "float16"}
    assert load_file("new/text_encoder/model.safetensors")["a"].dtype == np.float16
    assert [tensor.dtype for tensor in tenslate.open("new/unet").values()] == ["float16", "float32"]


def test_a_tree_of_graphs_is_opened_one_component_at_a_time(pipeline):
    put("p/tokenizer/model.onnx")
    assert "its component 'tokenizer' is onnx" in refusal("ls", "p")
    assert ls("p/tokenizer")["format"] == "onnx"


def test_a_tree_is_edited_in_place(pipeline):
    np.savez("w.npz", **{"unet.b": weights(5)["b"]})
    run(
        "edit",
        "p",
        "p/",
        "--force",
        "--weights",
        "w.npz",
        "--rename",
        "text_encoder.a=text_encoder.c",
    )
    assert value_of("p", "unet.b") == 5
    assert list(tenslate.open("p/text_encoder/pytorch_model.bin")) == ["c", "b"]
    assert "that of its component" in refusal("edit", "p", "q/", "--rename", "unet.a=a")


# ---- --strip-prefix ----


def test_prefixes_come_off_in_order_and_after_the_map():
    tenslate.save("in.npz", weights(1, "module._orig_mod.") | {"step": np.ones(1)})
    write("map.json", '{"module._orig_mod.b": "module.kept"}')
    tenslate.convert("in.npz", "out.npz", strip_prefix=["module.", "_orig_mod."], map="map.json")
    assert list(np.load("out.npz")) == ["a", "module.kept", "step"]
    assert "matches no tensor" in refusal("convert", "in.npz", "x.npz", "--strip-prefix", "net.")
    tenslate.save("clash.npz", weights(1) | weights(2, "m."))
    assert "which is taken" in refusal("convert", "clash.npz", "x.npz", "--strip-prefix", "m.")


@pytest.mark.parametrize("extension", ["safetensors", "pt", "onnx"])
def test_an_edit_strips_the_names_of_the_weights_or_else_its_own(extension):
    tenslate.save(f"wrapped.{extension}", weights(2, "module."))
    tenslate.save(f"m.{extension}", weights(1))
    stripping = ["--strip-prefix", "module."]
    run(
        "edit",
        f"m.{extension}",
        f"tuned.{extension}",
        "--weights",
        f"wrapped.{extension}",
        *stripping,
    )
    run("edit", f"wrapped.{extension}", f"bare.{extension}", *stripping)
    assert value_of(f"tuned.{extension}") == value_of(f"bare.{extension}") == 2
