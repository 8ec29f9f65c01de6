"""--force replaces a model: its own files go, and those of others stay."""

import json
import os
import shutil
import struct
import subprocess
from pathlib import Path

import numpy as np
import pytest
import tenslate
from command import TENSLATE, refusal, run
from onnx_models import initializers
from safetensors.numpy import load_file

INDEX = "model.safetensors.index.json"
ACL = "system.posix_acl_access"


def weights(value):
    return {name: np.full(300, value, np.float32) for name in "ab"}


def names():
    return sorted(os.listdir())


def first_value(path):
    return tenslate.load(path)["a"][0]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    (tmp_path / "work").mkdir()
    monkeypatch.chdir(tmp_path / "work")
    tenslate.save("../2.npz", weights(2))


def replace_onnx():
    return run("convert", "../2.npz", "m.onnx", "--external", "--force").err


def test_each_replacement_leaves_the_usual_names():
    for value in range(3):
        tenslate.save("m.onnx", weights(value), external=True)
        tenslate.save(INDEX, weights(value), shard_size=1200)
        shards = [f"model-0000{number}-of-00002.safetensors" for number in (1, 2)]
        assert names() == ["m.onnx", "m.onnx.data", *shards, INDEX]
        assert initializers("m.onnx")["b"][0] == load_file(shards[1])["b"][0] == value


@pytest.mark.parametrize("keep", [shutil.copy, os.link])
@pytest.mark.parametrize("other", ["m.onnx.bak", "backup", ".hidden.npy"])
def test_data_that_another_model_uses_stays_whatever_that_is_called(keep, other):
    tenslate.save("m.onnx", weights(1), external=True)
    keep("m.onnx", other)
    notes = replace_onnx()
    assert f"'m.onnx.data' is kept, as '{other}' uses it" in notes
    assert "the new data is in 'm.onnx.1.data'" in notes
    assert (first_value(other), initializers("m.onnx")["a"][0]) == (1, 2)
    replace_onnx()
    assert names() == sorted(["m.onnx", "m.onnx.1.data", "m.onnx.data", other])


def test_shards_that_another_index_reaches_through_a_link_stay():
    tenslate.save(INDEX, weights(1), shard_size=1200)
    os.symlink("model-00001-of-00002.safetensors", "first")
    Path("other.txt").write_text(json.dumps({"weight_map": {"a": "./first"}}))
    with pytest.warns(tenslate.Note, match="'other.txt' uses it"):
        tenslate.save("model.safetensors", weights(2))
    assert names() == [
        "first",
        "model-00001-of-00002.safetensors",
        "model.safetensors",
        "other.txt",
    ]
    assert first_value("other.txt") == 1


def test_a_link_to_the_model_is_no_other_model():
    tenslate.save("m.onnx", weights(1), external=True)
    os.symlink("m.onnx", "latest.onnx")
    assert replace_onnx() == ""
    assert first_value("latest.onnx") == 2


@pytest.mark.parametrize("old_name", ["base.onnx", "m_v2.onnx"])
def test_data_that_is_named_after_another_model_stays(old_name):
    tenslate.save(old_name, weights(1), external=True)
    os.rename(old_name, "m.onnx")
    assert "is kept, as it is not named after" in replace_onnx()
    assert names() == sorted([f"{old_name}.data", "m.onnx", "m.onnx.data"])


def test_a_file_that_the_old_model_did_not_use_is_not_overwritten():
    tenslate.save("m.onnx", weights(1))
    Path("m.onnx.data").write_text("notes")
    assert "'m.onnx.data' is taken" in replace_onnx()
    assert Path("m.onnx.data").read_text() == "notes"
    assert initializers("m.onnx")["a"][0] == 2


def test_in_a_cache_only_the_links_go():
    tenslate.save(INDEX, weights(1), shard_size=1200)
    before = names()
    os.mkdir("../blobs")
    for name in before:
        os.rename(name, f"../blobs/{name}")
        os.symlink(f"../blobs/{name}", name)
    run("convert", INDEX, INDEX, "--dtype", "float16", "--force")
    assert names() == before
    assert tenslate.open(INDEX)["a"].dtype == "float16"
    assert tenslate.open(f"../blobs/{INDEX}")["a"].dtype == "float32"


def test_a_single_file_and_an_index_replace_each_other():
    tenslate.save("model.safetensors", weights(1))
    splitting = ["convert", "model.safetensors", "model.safetensors", "--shard-size", "1200"]
    assert "without --force" in refusal(*splitting)
    run(*splitting, "--force")
    assert "model.safetensors" not in names()
    assert "without --force" in refusal("convert", INDEX, "model.safetensors")
    run("convert", INDEX, "model.safetensors", "--force")
    assert names() == ["model.safetensors"]
    assert first_value("model.safetensors") == 1


def test_an_index_is_refused_beside_a_single_file_that_out_does_not_name():
    tenslate.save("model.safetensors", weights(1))
    assert "a loader could pick 'model.safetensors'" in refusal(
        "convert", "../2.npz", INDEX, "--force"
    )
    assert names() == ["model.safetensors"]


def test_an_index_stays_when_one_of_its_shards_is_replaced():
    tenslate.save("model.safetensors", weights(1))
    Path(INDEX).write_text(json.dumps({"weight_map": dict.fromkeys("ab", "model.safetensors")}))
    tenslate.save("model.safetensors", weights(2))
    assert first_value(INDEX) == 2


def test_merging_in_place_keeps_all_that_the_index_says_or_refuses():
    tenslate.save(INDEX, weights(1), shard_size=1200)
    Path(INDEX).write_text(json.dumps(json.loads(Path(INDEX).read_text()) | {"tied": []}))
    assert "would lose the index's" in refusal("convert", INDEX, "model.safetensors", "--force")
    run("convert", INDEX, INDEX, "--force", "--shard-size", "1GB")
    assert names() == ["model-00001-of-00001.safetensors", INDEX]
    assert json.loads(Path(INDEX).read_text())["tied"] == []


def acl(named_user):
    """user::rw, user:1234:?, group::---, mask::rw, other::---"""
    anyone = 0xFFFFFFFF
    entries = (
        (1, 6, anyone),
        (2, named_user, 1234),
        (4, 0, anyone),
        (16, 6, anyone),
        (32, 0, anyone),
    )
    return struct.pack("<I", 2) + b"".join(struct.pack("<HHI", *entry) for entry in entries)


def test_each_file_keeps_its_access_and_gains_none_from_the_folder():
    tenslate.save("m.onnx", weights(1), external=True)
    os.setxattr("m.onnx", ACL, acl(4))
    os.chmod("m.onnx.data", 0o640)
    os.setxattr(".", "system.posix_acl_default", acl(6))
    replace_onnx()
    assert os.getxattr("m.onnx", ACL) == acl(4)
    assert ACL not in os.listxattr("m.onnx.data")
    assert os.stat("m.onnx.data").st_mode & 0o777 == 0o640


def test_shards_are_as_private_as_the_file_that_they_replace():
    tenslate.save("model.safetensors", weights(1))
    os.chmod("model.safetensors", 0o600)
    run("convert", "../2.npz", "model.safetensors", "--force", "--shard-size", "1200")
    assert [os.stat(name).st_mode & 0o777 for name in names()] == [0o600] * 3


def streaming(path, **options):
    writer = tenslate.Writer(path, **options)
    for name in "ab":
        writer.declare(name, "float32", (300,))
    for name, values in weights(2).items():
        writer.write(name, values)
    return writer


FORMS = {
    "m.safetensors": {},
    "m.npz": {},
    "m.onnx": {"external": True},
    INDEX: {"shard_size": 1200},
}


@pytest.mark.parametrize("path", FORMS)
def test_a_model_that_appears_meanwhile_is_replaced_only_by_force(path):
    forced, polite = (streaming(path, force=force, **FORMS[path]) for force in (True, False))
    tenslate.save(path, weights(1), **FORMS[path])
    before = names()
    with pytest.raises(FileExistsError):
        polite.close()
    assert (names(), first_value(path)) == (before, 1)
    forced.close()
    assert (names(), first_value(path)) == (before, 2)


@pytest.mark.parametrize("path", FORMS)
def test_a_writer_keeps_its_place_when_the_directory_changes(path):
    os.mkdir("sub")
    for place in path, f"sub/{path}":
        tenslate.save(place, weights(1), **FORMS[path])
    writer = streaming(path, **FORMS[path])
    os.chdir("sub")
    writer.close()
    assert (first_value(path), first_value(f"../{path}")) == (1, 2)


def test_jobs_that_race_leave_one_whole_model():
    for value in range(6):
        tenslate.save(f"../{value}.npz", weights(value))
    options = [INDEX, "--shard-size", "1200", "--force"]
    jobs = [subprocess.Popen([TENSLATE, "convert", f"../{n}.npz", *options]) for n in range(6)]
    assert [job.wait() for job in jobs] == [0] * 6
    assert len(names()) == 3
    assert tenslate.load(INDEX)["b"][0] == first_value(INDEX)
