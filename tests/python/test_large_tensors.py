"""Jobs on a tensor of many chunks, however its file cuts, orders or compresses it."""

import hashlib
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import tenslate
from arrow_messages import write_table
from command import ls, run
from numpy.testing import assert_array_equal

pytestmark = pytest.mark.filterwarnings("ignore::tenslate.Note")


def fixed_lists(array):
    return pa.table({"x": pa.FixedSizeListArray.from_arrays(array.ravel(), array.shape[1])})


def lists(array):
    offsets = np.arange(0, array.size + 1, array.shape[1], dtype="i4")
    return pa.table({"x": pa.ListArray.from_arrays(offsets, array.ravel())})


def in_batches(table_of, rows, compression, path, array):
    write_table(path, table_of(array), rows, compression=compression)


def saved(path, array):
    tenslate.save(path, {"x": array})


WRITERS = {
    "turned.npy": lambda path, x: np.save(path, x.astype(x.dtype.newbyteorder(">"), order="F")),
    "x.npz": lambda path, x: np.savez(path, x=x),
    "plain.arrow": partial(in_batches, fixed_lists, 7_001, None),
    "lz4.arrow": partial(in_batches, fixed_lists, 7_001, "lz4"),
    "zstd.arrow": partial(in_batches, lists, 50_001, "zstd"),
    "x.parquet": lambda path, x: pq.write_table(lists(x), path, row_group_size=40_001),
    **{f"x.{end}": saved for end in ("pt", "fb", "bin", "pb", "onnx", "tensor", "safetensors")},
}


@pytest.mark.parametrize(("dtype", "cast"), [("float32", "float16"), ("uint8", "int16")])
@pytest.mark.parametrize("name", WRITERS)
def test_each_job_sees_each_element_once(tmp_path, name, dtype, cast):
    rows = 600_001 // np.dtype(dtype).itemsize
    array = np.random.default_rng(0).integers(0, 200, (rows, 13)).astype(dtype)
    path, plain = tmp_path / name, tmp_path / "plain.npy"
    WRITERS[name](path, array)
    np.save(plain, array)

    (listed,) = ls(path, "--stats", "--hash")["tensors"]
    assert listed["sha256"] == hashlib.sha256(array).hexdigest()
    found = listed["statistics"]
    assert found["zeros"] == np.count_nonzero(array == 0)
    expected = array.mean(dtype="f8"), array.std(dtype="f8")
    assert (found["mean"], found["deviation"]) == pytest.approx(expected, rel=1e-12)

    run("diff", path, plain, "--ignore", "renamed,metadata,graph")
    run("convert", path, tmp_path / "cast.npy", "--dtype", cast)
    assert_array_equal(np.load(tmp_path / "cast.npy"), array.astype(cast), strict=True)
    with tenslate.open(path) as file:
        (tensor,) = file.values()
        assert_array_equal(tensor[70_001:140_003:3].numpy(), array[70_001:140_003:3])
        assert_array_equal(tensor.to_layout("csr").numpy(), array)
