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


def test_lists_are_views_and_dictionaries_are_decoded():
    rows = pa.ListArray.from_arrays(np.arange(6) * 24, BLOCK.ravel())
    assert tenslate.tensor(rows[2:]).numpy().ctypes.data == BLOCK[2:].ctypes.data
    assert tenslate.tensor(pa.array([5, 6, 5]).dictionary_encode()).numpy().tolist() == [5, 6, 5]
    assert_array_equal(tenslate.tensor(pl.Series([[1.5, None]])).numpy(), [[1.5, np.nan]])


def test_a_table_opens_as_a_file():
    frame = pl.DataFrame({"s": [{"a": 1, "b": "x"}], "day": [0]}).cast({"day": pl.Date})
    file = tenslate.open(frame)
    assert list(file) == ["s.a", "s.b", "day"]
    with pytest.warns(tenslate.Note, match="'day'"):
        assert {k: v.tolist() for k, v in tenslate.load(file).items()} == {"s.a": [1], "s.b": ["x"]}
    with pytest.raises(tenslate.Error, match="not a table"):
        tenslate.open(frame["day"])


@pytest.mark.parametrize("shift", range(1, 8))
def test_a_misaligned_view_is_exported_as_an_aligned_copy(shift):
    array = np.frombuffer(bytes(shift) + np.arange(5.0).tobytes(), np.float64, offset=shift)
    exported = pa.array(tenslate.tensor(array))
    assert exported.buffers()[1].address % 8 == 0
    assert exported.to_pylist() == array.tolist()


def export_as(value, kind):
    """Unlike pyarrow.array, this casts nothing itself."""
    capsules = tenslate.tensor(value).__arrow_c_array__(kind.__arrow_c_schema__())
    array = pa.Array._import_from_c_capsule(*capsules)
    array.validate(full=True)
    return array


@pytest.mark.parametrize(
    ("value", "kind"),
    [
        (np.arange(3), pa.int8()),
        (np.arange(3), pa.float64()),
        (np.arange(3).astype(ml_dtypes.bfloat16), pa.float32()),
        (BLOCK[:, 0, 0], pa.list_(pa.float32(), 4)),
        (BLOCK[:, 0, 0], pa.list_(pa.field("v", pa.float64(), nullable=False))),
        (BLOCK[:, 0], pa.large_list(pa.list_(pa.float16(), 4))),
        (BLOCK[:, 0] > 9, pa.list_(pa.list_(pa.bool_()))),
        (np.array([["a", "é"]], object), pa.list_(pa.large_string())),
        (np.array([b"a"], object), pa.binary()),
    ],
)
def test_the_requested_type_is_honoured(value, kind):
    exported = export_as(value, kind)
    assert exported.type == kind
    assert exported.to_pylist() == value.tolist()


def test_a_request_for_flat_rows_or_for_the_extension():
    assert export_as(BLOCK, pa.list_(pa.float32(), 24)).equals(lists_of(BLOCK))
    kind = pa.fixed_shape_tensor(pa.float64(), [2, 3, 4])
    assert export_as(BLOCK, kind).type == kind


@pytest.mark.parametrize(
    "kind",
    [
        pa.float32(),
        pa.list_(pa.float32(), 23),
        pa.list_(pa.int32(), 24),
        pa.list_(pa.string()),
        pa.fixed_shape_tensor(pa.float32(), [4, 3, 2]),
        pa.run_end_encoded(pa.int32(), pa.float32()),
    ],
)
def test_a_request_that_cannot_be_met_gives_the_usual_type(kind):
    assert export_as(BLOCK, kind).equals(pa.array(tenslate.tensor(BLOCK)))


def test_a_requested_cast_never_changes_a_value_in_silence():
    with pytest.raises(tenslate.Error, match="300"):
        export_as(np.array([300]), pa.int8())
