"""The Arrow PyCapsule protocol, against pyarrow and Polars."""

import gc
import itertools
import weakref

import ml_dtypes
import numpy as np
import polars as pl
import pyarrow as pa
import pytest
import tenslate
from arrow_messages import lists_of
from numpy.testing import assert_array_equal

BLOCK = np.arange(120, dtype=np.float32).reshape(5, 2, 3, 4)


@pytest.mark.parametrize("code", "bBhHiIqQefd")
def test_both_ways_share_the_values(code):
    array = BLOCK.astype(code)
    exported = pa.array(tenslate.tensor(array))
    exported.validate(full=True)
    assert exported.type == pa.fixed_shape_tensor(pa.from_numpy_dtype(array.dtype), [2, 3, 4])
    assert exported.buffers()[-1].address == array.ctypes.data
    back = tenslate.tensor(exported).numpy(copy=False)
    assert back.ctypes.data == array.ctypes.data
    assert_array_equal(back, array, strict=True)


def test_rank_one_is_a_plain_array():
    array = np.arange(7)
    exported = pa.array(tenslate.tensor(array))
    assert exported.equals(pa.array(array))
    assert tenslate.tensor(exported[3:]).numpy().ctypes.data == array[3:].ctypes.data


@pytest.mark.parametrize(
    "array", [BLOCK.T, BLOCK[::-1, :, ::2], BLOCK.astype(">f4"), BLOCK % 3 == 0, BLOCK[:0]]
)
def test_what_cannot_be_shared_is_copied(array):
    exported = pa.array(tenslate.tensor(array))
    assert exported.storage.flatten().to_pylist() == array.ravel().tolist()
    assert_array_equal(tenslate.tensor(exported).numpy(), array)


def test_strings_and_scalars():
    words = pa.array(["skipped", "", "höhe", "a\0b"])[1:]
    assert pa.array(tenslate.tensor(words)).equals(words)
    assert pa.array(tenslate.tensor([b"\xff"])).equals(pa.array([b"\xff"]))
    assert pa.array(tenslate.tensor(np.float32(3))).storage.to_pylist() == [[3]]


def test_axis_names():
    tensor = tenslate.tensor(BLOCK, dim_names=["n", "c", "", 'w"'])
    assert pa.array(tensor).type.dim_names == ["c", "", 'w"']
    assert tenslate.tensor(pa.array(tensor)).dim_names == ("", "c", "", 'w"')


def test_slices_at_both_levels():
    rows = pa.FixedSizeListArray.from_arrays(pa.array(BLOCK.ravel())[24:], 24)
    assert_array_equal(tenslate.tensor(rows[1:3]).numpy(), BLOCK.reshape(5, 24)[2:4])
    flags = np.arange(100) % 3 == 0
    for start in range(10):
        assert_array_equal(tenslate.tensor(pa.array(flags)[start:91]).numpy(), flags[start:91])


@pytest.mark.parametrize("axes", list(itertools.permutations(range(3))))
def test_a_permutation_is_a_view(axes):
    kind = pa.fixed_shape_tensor(pa.float32(), [2, 3, 4], permutation=axes)
    view = tenslate.tensor(pa.ExtensionArray.from_storage(kind, lists_of(BLOCK))).numpy(copy=False)
    assert_array_equal(view, BLOCK.transpose(0, *np.add(axes, 1)), strict=True)


def test_a_null_is_an_error_unless_sliced_away():
    for array in (
        pa.array([1, 2, None, 4]),
        pa.array([[1], [2], None, [4]], pa.list_(pa.int8(), 1)),
        pa.array([[1, 1], [2, 2], [3, None], [4, 4]], pa.list_(pa.int8(), 2)),
    ):
        with pytest.raises(tenslate.Error, match="row 1 has a null"):
            tenslate.tensor(array[1:])
        assert tenslate.tensor(array[3:]).numpy().tolist() == array[3:].to_pylist()


def test_streams():
    rows = pa.FixedShapeTensorArray.from_numpy_ndarray(BLOCK)
    assert_array_equal(tenslate.tensor(pa.chunked_array([rows[:2], rows[:0], rows[2:]])), BLOCK)
    assert tenslate.tensor(pa.chunked_array([rows])).numpy().ctypes.data == BLOCK.ctypes.data
    assert tenslate.tensor(pa.chunked_array([], rows.type)).shape == (0, 2, 3, 4)
    with pytest.raises(tenslate.Error, match="row 2 has a null"):
        tenslate.tensor(pa.chunked_array([[1, 2], [None]]))


def test_polars():
    tensor = tenslate.tensor(pl.Series("x", BLOCK))
    assert tensor.name == "x"
    assert_array_equal(tensor.numpy(), BLOCK, strict=True)
    assert pl.Series(tenslate.tensor(np.arange(3))).to_list() == [0, 1, 2]


@pytest.mark.parametrize(
    ("value", "words"),
    [
        (pa.array([5, 6], pa.timestamp("s")), r"timestamp\[s\]"),
        (pa.array([[1], [2, 3]]), "row 1 does not have the shape"),
        (pa.RunEndEncodedArray.from_arrays([2], [7]), r"'\+r'"),
        (pa.table({"x": [1]}), "table"),
    ],
)
def test_other_arrays_are_refused(value, words):
    with pytest.raises(tenslate.Error, match=words):
        tenslate.tensor(value)


def test_what_arrow_lacks_is_refused():
    with pytest.raises(tenslate.Error, match="no bfloat16"):
        pa.array(tenslate.tensor(BLOCK.astype(ml_dtypes.bfloat16)))
    with pytest.raises(tenslate.Error, match="no sparse"):
        pa.array(tenslate.tensor(BLOCK).to_layout("coo"))


def test_memory_lives_exactly_as_long_as_its_users():
    array = BLOCK.copy()
    watch = weakref.ref(array)
    tenslate.tensor(array).__arrow_c_array__()  # capsules that nobody takes
    view = tenslate.tensor(pa.array(tenslate.tensor(array))).numpy()
    del array
    gc.collect()
    assert watch() is not None
    assert_array_equal(view, BLOCK)
    del view
    assert watch() is None


@pytest.mark.parametrize("kind", [pa.string_view(), pa.binary_view()])
def test_string_views(kind):
    texts = ["", "twelve bytes", "thirteen byte", "é" * 40]
    array = pa.concat_arrays([pa.array([None, *texts], kind), pa.array(texts[::-1], kind)])
    assert tenslate.tensor(array[1:]).numpy().tolist() == texts + texts[::-1]
    assert tenslate.tensor(array[:0]).shape == (0,)
    with pytest.raises(tenslate.Error, match="row 0 has a null"):
        tenslate.tensor(array)


def test_polars_strings():
    import polars as pl

    pairs = [["a", "b" * 30], ["", "c"]]
    assert tenslate.tensor(pl.Series(pairs[0])).numpy().tolist() == pairs[0]
    assert tenslate.tensor(pl.Series(pairs, dtype=pl.Array(pl.String, 2))).numpy().tolist() == pairs
