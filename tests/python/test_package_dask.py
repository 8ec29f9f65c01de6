"""Dask arrays and shard tasks, on a real cluster of worker processes."""

import json
import os
import signal

import ml_dtypes
import numpy as np
import pytest
import safetensors.numpy
import scipy.sparse
import tenslate
from distributed import Client, LocalCluster, WorkerPlugin
from package_inputs import assert_same, save_shards

VALUES = np.arange(64 * 48, dtype=np.float32).reshape(64, 48)
GROUPS = [{f"w{number}": VALUES + number} for number in range(6)] + [{"steps": np.arange(3)}]


@pytest.fixture(scope="module")
def client():
    options = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    with LocalCluster(n_workers=2, **options) as cluster, Client(cluster) as client:
        yield client


@pytest.fixture
def index(tmp_path):
    return save_shards(tmp_path, GROUPS)[0]


def read_checkpoint(index):
    places = json.loads(index.read_text())["weight_map"]
    return {name: safetensors.numpy.load_file(index.parent / places[name])[name] for name in places}


def test_a_tensor_is_a_chunked_array(client, index):
    tensor = tenslate.open(index)["w1"]
    array = tensor.to_dask((10, 20))
    assert array.numblocks == (7, 3)
    assert_same(array.compute(), VALUES + 1)
    assert_same(array[::-3, [1, 40]][None, 2:].compute(), (VALUES + 1)[None, ::-3, [1, 40]][:, 2:])
    assert array.name != tensor.astype("float64").to_dask((10, 20)).name
    assert_same(
        client.submit(np.asarray, tensor[3].astype("float64")).result(),
        VALUES[3] + 1.0 * np.float64(1),
    )


@pytest.mark.parametrize(
    "value", [VALUES.astype(ml_dtypes.bfloat16), np.array(["a", "b"], object), np.float32(2)]
)
def test_tensors_from_memory(client, value):
    assert_same(tenslate.tensor(value).to_dask().compute(), value)


def test_a_sparse_tensor_gives_dense_chunks():
    array = tenslate.tensor(scipy.sparse.csr_array(VALUES)).to_dask(16)
    assert_same(array.compute(scheduler="threads"), VALUES)


def test_a_file_changed_since_fails_the_task(client, tmp_path):
    tenslate.save(tmp_path / "w.npy", VALUES)
    array = tenslate.open(tmp_path / "w.npy")["w"].to_dask()
    tenslate.save(tmp_path / "w.npy", VALUES[1:])
    with pytest.raises(tenslate.Error, match="changed"):
        array.sum().compute()


def test_verify_gives_a_result_for_each_shard(client, index, tmp_path):
    assert [result.ok for result in tenslate.dask.verify(index).compute().values()] == [True] * 8
    os.truncate(tmp_path / "part-1.safetensors", 1000)
    os.remove(tmp_path / "part-2.safetensors")
    results = tenslate.dask.verify(index).compute()
    broken = {os.path.basename(path) for path, result in results.items() if not result.ok}
    assert broken == {index.name, "part-1.safetensors", "part-2.safetensors"}
    listed = tenslate.dask.verify(sorted(tmp_path.glob("part-[01]*"))).compute()
    assert [result.ok for result in listed.values()] == [True, False]


class KillOnce(WorkerPlugin):
    """Kills the first worker that has converted one shard and is starting another."""

    def __init__(self, marker):
        self.marker = marker
        self.started = 0

    def transition(self, key, start, finish, **_):
        self.started += finish == "executing" and key.startswith("convert_shard")
        if self.started == 2 and not self.marker.exists():
            self.marker.touch(exist_ok=False)
            os.kill(os.getpid(), signal.SIGKILL)


def test_convert_survives_a_killed_worker(client, index, tmp_path):
    out = tmp_path / "out" / "half.safetensors.index.json"
    out.parent.mkdir()
    client.register_plugin(KillOnce(tmp_path / "killed"), name="kill")
    tenslate.dask.convert(index, out, dtype="float16", keep="w0", exclude="w5").compute()
    client.unregister_worker_plugin("kill")
    assert (tmp_path / "killed").exists()

    tenslate.convert(index, tmp_path / "one.safetensors", dtype="float16", keep="w0", exclude="w5")
    expected, converted = (
        safetensors.numpy.load_file(tmp_path / "one.safetensors"),
        read_checkpoint(out),
    )
    assert converted.keys() == expected.keys()
    for name in expected:
        assert_same(converted[name], expected[name])
    shards = [f"half-0000{number}-of-00006.safetensors" for number in range(1, 7)]
    assert sorted(os.listdir(out.parent)) == [*shards, out.name]
    assert tenslate.verify(out).findings == []
    assert tenslate.open(out).metadata == {"format": "pt"}


def test_convert_in_place_replaces_the_shards(index, tmp_path):
    (tmp_path / "map.json").write_text('{"w0": "first"}')
    with pytest.raises(FileExistsError):
        tenslate.dask.convert(index, index)
    renaming = tenslate.dask.convert(index, index, map=tmp_path / "map.json", force=True)
    with pytest.warns(tenslate.Note, match="is kept, as it is not named after"):
        renaming.compute(scheduler="sync")
    index.write_text(json.dumps(json.loads(index.read_text()) | {"tied": ["w1"]}))
    names = sorted(os.listdir(tmp_path))
    tenslate.dask.convert(index, index, dtype="float64", force=True).compute(scheduler="sync")
    assert_same(read_checkpoint(index)["first"], VALUES.astype(np.float64))
    assert sorted(os.listdir(tmp_path)) == names
    assert json.loads(index.read_text())["tied"] == ["w1"]


def test_convert_leaves_no_single_file_beside_its_index(index, tmp_path):
    single = tmp_path / "new.safetensors"
    tenslate.save(single, {"old": VALUES})
    with pytest.raises(tenslate.Error, match="a loader could pick"):
        tenslate.dask.convert(index, f"{single}.index.json", force=True)
    tenslate.dask.convert(index, single, force=True).compute(scheduler="sync")
    assert not single.exists()
    assert tenslate.diff(index, f"{single}.index.json").equal


def test_a_conversion_that_fails_leaves_nothing(client, tmp_path):
    index, shards = save_shards(tmp_path, [{"small": VALUES}, {"large": VALUES * 1e6}])
    before = sorted(os.listdir(tmp_path))
    with pytest.raises(tenslate.Error, match="large"):
        tenslate.dask.convert(index, tmp_path / "out.index.json", dtype="float16").compute()
    assert sorted(os.listdir(tmp_path)) == before
    os.remove(shards[0])
    with pytest.raises(tenslate.Error, match="part-0"):
        tenslate.dask.convert(index, tmp_path / "out.index.json")
