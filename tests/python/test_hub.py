"""hf:// against an imitation of the Hub, which huggingface_hub reads too."""

import json
import os
import pickle
import subprocess
import sys
import threading

import numpy as np
import pytest
import tenslate
import tenslate.dask
from command import BUILD, ls, refusal, run
from web import SIGNATURE, Hub

pytestmark = pytest.mark.usefixtures("no_outside_settings")

MODEL = "hf://owner/model"
INDEX = "model.safetensors.index.json"
TOKEN = "hf_token_that_must_stay_secret"


def publish(hub, value, revision="main", count=3):
    folder = hub.commit(revision)
    weights = {f"w{i}": np.full(50_000, value, np.float32) for i in range(count)}
    tenslate.save(folder / INDEX, weights, shard_size=200_000)
    (folder / "config.json").write_text('{"model_type": "bert"}')
    (folder / "sub folder").mkdir()
    tenslate.save(folder / "sub folder/model.safetensors", {"inner": np.full(3, value)})
    return folder


@pytest.fixture
def hub(tmp_path, monkeypatch, no_outside_settings):
    monkeypatch.chdir(tmp_path)
    os.mkdir("hub")
    with Hub(tmp_path / "hub") as hub:
        monkeypatch.setenv("HF_ENDPOINT", hub.url)
        publish(hub, 1)
        yield hub


def value_of(address):
    (value,) = np.unique(np.concatenate(list(tenslate.load(address).values())))
    return value


def reference(expression):
    """What huggingface_hub gives. It reads its settings once, so it gets its own process."""
    code = f"import json; from huggingface_hub import *; print(json.dumps({expression}))"
    environment = os.environ | {"HF_HUB_DISABLE_XET": "1", "HF_HUB_DISABLE_TELEMETRY": "1"}
    return json.loads(subprocess.check_output([sys.executable, "-c", code], env=environment))


def files_under(folder):
    return {path: path.lstat().st_mtime_ns for path in folder.rglob("*")}


def test_huggingface_hub_sees_the_same_model(hub):
    hub.page_size = 2
    shapes, names = reference(
        "[{name: about.shape"
        "  for shard in get_safetensors_metadata('owner/model').files_metadata.values()"
        "  for name, about in shard.tensors.items()},"
        " [entry.path for entry in list_repo_tree('owner/model')]]"
    )
    assert {tensor["name"]: tensor["shape"] for tensor in ls(MODEL)["tensors"]} == shapes
    run("convert", MODEL, "copy/", "--shard-size", "200000")
    assert sorted(os.listdir("copy")) == sorted(names)


def test_addresses(hub):
    first = hub.refs["main"]
    publish(hub, 2, "refs/pr/7")
    publish(hub, 3, "a/branch")
    publish(hub, 4)
    for address, value in {
        MODEL: 4,
        f"{MODEL}/": 4,
        f"hf://models/owner/model/{INDEX}": 4,
        "hf://datasets/owner/model/sub folder": 4,
        f"{MODEL}@{first}": 1,
        f"{MODEL}@refs/pr/7/sub folder/model.safetensors": 2,
        f"{MODEL}@a%2Fbranch/{INDEX}": 3,
        f"{hub.url}/owner/model/blob/main/sub%20folder/model.safetensors": 4,
        f"{hub.url}/owner/model/resolve/{first}/{INDEX}?download=true": 1,
        f"{hub.url}/owner/model/tree/refs%2Fpr%2F7": 2,
    }.items():
        assert value_of(address) == value, address
    hub.requests.clear()
    for address in (
        "hf://",
        "hf://model",
        "hf://../model",
        f"{MODEL}@",
        f"{MODEL}@..",
        f"{MODEL}/../x",
    ):
        assert "hf://OWNER/NAME" in refusal("ls", address)
    assert hub.requests == []


def test_what_is_missing_or_gated(hub, monkeypatch):
    assert "check its name" in refusal("ls", "hf://owner/mistyped")
    assert "no such branch" in refusal("ls", f"{MODEL}@none")
    assert "no such file" in refusal("ls", f"{MODEL}/none.safetensors")
    hub.token = TOKEN
    assert "gated: ask for access on its page, and log in" in refusal("ls", MODEL)
    monkeypatch.setenv("HF_TOKEN", "hf_wrong")
    message = refusal("ls", f"{MODEL}/{INDEX}")
    assert "your token" in message
    assert "hf_wrong" not in message


@pytest.mark.parametrize("place", ["HF_TOKEN", "HUGGING_FACE_HUB_TOKEN", "home", "HF_TOKEN_PATH"])
def test_the_token_goes_to_the_hub_alone(hub, tmp_path, monkeypatch, place):
    hub.token = TOKEN
    if place.endswith("TOKEN"):
        monkeypatch.setenv(place, TOKEN)
    else:
        monkeypatch.setenv(
            "HF_HOME" if place == "home" else place,
            str(tmp_path / ("" if place == "home" else "token")),
        )
        (tmp_path / "token").write_text(f" {TOKEN}\n")
    assert value_of(MODEL) == 1
    shown = run("report", MODEL, "-").stdout + pickle.dumps(tenslate.open(MODEL)["w0"])
    assert TOKEN.encode() not in shown
    assert SIGNATURE.encode() not in shown
    run("ls", f"{hub.cdn.url}/{hub.refs['main']}/sub folder/model.safetensors?{SIGNATURE}")
    assert {request.headers.get("Authorization") for request in hub.cdn.requests} == {None}
    monkeypatch.setenv("HF_HUB_DISABLE_IMPLICIT_TOKEN", "true")
    assert "gated" in refusal("ls", MODEL)


def test_a_listing_cannot_lead_elsewhere(hub):
    link = {"Link": f'<{hub.cdn.url}/more>; rel="next"'}
    hub.fault = lambda handler: handler.answer(200, link, b"[]")
    assert "not a listing" in refusal("ls", MODEL)
    assert hub.cdn.requests == []


def test_one_commit_holds_for_the_whole_job(hub):
    old = hub.refs["main"]
    new = publish(hub, 2, "next").name

    def move_the_branch(handler):
        if "model-0000" in handler.path:
            hub.refs["main"] = new

    hub.fault = move_the_branch
    file = tenslate.open(MODEL)
    pickled = pickle.dumps(file["w2"])
    assert old.encode() in pickled
    assert {*file["w0"].numpy(), *pickle.loads(pickled).numpy()} == {1}
    assert value_of(MODEL) == 2


def test_an_expired_signature_is_renewed_and_never_shown(hub):
    file = tenslate.open(MODEL)
    publish(hub, 2)
    hub.signature = "another-secret"
    assert {*file["w1"].numpy()} == {1}
    hub.cdn.fault = lambda handler: handler.answer(403)
    with pytest.raises(PermissionError) as failure:
        file["w2"].numpy()
    assert "secret" not in str(failure.value)


def test_shards_and_their_long_headers_are_fetched_side_by_side(hub):
    weights = {f"{'long name ' * 10}{i}": np.zeros(50) for i in range(2000)}
    tenslate.save(hub.commit() / INDEX, weights, shard_size=80_000)
    together = threading.Barrier(10, timeout=20)
    hub.cdn.fault = lambda handler: together.wait() < 0
    assert len(ls(f"{MODEL}/{INDEX}")["tensors"]) == 2000
    assert len(hub.cdn.requests) == 20
    assert not together.broken


def test_the_cache_of_huggingface_hub(hub, tmp_path, monkeypatch):
    cache = tmp_path / "cache"
    monkeypatch.setenv("HF_HUB_CACHE", str(cache))
    shards = [f"model-0000{i}-of-00003.safetensors" for i in (1, 2)]
    reference(f"[hf_hub_download('owner/model', name) for name in {[INDEX, *shards]}]")
    before, commit = files_under(cache), hub.refs["main"]
    pickled = pickle.dumps(tenslate.open(f"{MODEL}/{INDEX}")["w0"])

    hub.cdn.requests.clear()
    assert value_of(MODEL) == 1
    assert all("00003-of" in request.path for request in hub.cdn.requests)
    hub.requests.clear()
    assert value_of(f"{MODEL}@{commit}/{shards[0]}") == 1
    assert hub.requests == []

    publish(hub, 2)
    assert value_of(f"{MODEL}/{shards[0]}") == 2

    hub.fault = lambda handler: handler.answer(503)
    assert "from the cache" in run("ls", f"{MODEL}/{shards[0]}").err
    hub.fault = None

    hub.requests.clear()
    monkeypatch.setenv("HF_HUB_OFFLINE", "Yes")
    assert {*tenslate.open(MODEL)["w1"].numpy()} == {1}
    assert "missing from the cache" in refusal("show", MODEL, "w2")
    assert "HF_HUB_OFFLINE" in refusal("ls", f"{MODEL}/config.json")
    assert "HF_HUB_OFFLINE" in refusal("ls", "hf://owner/other")
    assert hub.requests == []
    assert files_under(cache) == before

    monkeypatch.delenv("HF_HUB_OFFLINE")
    monkeypatch.delenv("HF_HUB_CACHE")
    assert {*pickle.loads(pickled).numpy()} == {1}
    assert not os.path.exists(os.environ["HF_HOME"])


def test_dask_workers_fetch_for_themselves(hub):
    with tenslate.open(MODEL) as file:
        total = tenslate.dask.to_array(file["w1"], chunks=25_000).sum()
    assert total.compute(scheduler="processes", num_workers=1) == 50_000
    results = tenslate.dask.verify(MODEL).compute(scheduler="threads")
    assert [result.ok for result in results.values()] == [True] * 4
    tenslate.dask.convert(MODEL, INDEX, dtype="float16").compute(scheduler="threads")
    assert value_of(INDEX) == 1


def test_each_allocation_failing_in_turn(hub):
    tenslate.save(hub.commit() / INDEX, {"a": np.ones(3), "b": np.ones(3)}, shard_size=24)
    count = subprocess.check_output([BUILD / "tests/faults/sweep", "memory", MODEL, "npz"])
    assert int(count) > 10
