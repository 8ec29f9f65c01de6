"""Changes of layout, against SciPy and NumPy."""

import itertools

import ml_dtypes
import numpy as np
import pytest
import scipy.sparse as sp
import tenslate
from command import findings, refusal, run
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import basic_indices

VALUE_TYPES = ["bool", "int16", "uint32", "int64", "float32", "float64", "complex64", "complex128"]


@st.composite
def coo_arrays(draw, ranks=(1, 5)):
    """Unsorted, with duplicates, stored zeros and empty slices. Their sums are exact."""
    shape = draw(st.lists(st.integers(0, 7), min_size=ranks[0], max_size=ranks[1]))
    count = draw(st.integers(0, 60)) if all(shape) else 0
    random = np.random.default_rng(draw(st.integers(0, 2**32)))
    index_type = draw(st.sampled_from([np.int32, np.int64]))
    coords = tuple(random.integers(0, max(n, 1), count).astype(index_type) for n in shape)
    values = random.integers(0, 9, count).astype(draw(st.sampled_from(VALUE_TYPES)))
    return sp.coo_array((values, coords), shape=tuple(shape))


def forms(rank, order):
    matrices = [("csr", None), ("csc", None)] if rank == 2 else []
    return [("dense", None), ("coo", None), ("csf", range(rank)), ("csf", order), *matrices]


def assert_same_arrays(ours, theirs):
    assert (ours.format, ours.shape, ours.dtype) == (theirs.format, theirs.shape, theirs.dtype)
    for name in ("data", "coords") if ours.format == "coo" else ("data", "indices", "indptr"):
        np.testing.assert_array_equal(getattr(ours, name), getattr(theirs, name))


@given(coo_arrays() | coo_arrays((2, 2)), st.data())
def test_every_pair_of_layouts(array, data):
    order = data.draw(st.permutations(range(array.ndim)))
    dense = array.toarray()
    summed = array.copy()
    summed.sum_duplicates()
    for source, target in itertools.product(forms(array.ndim, order), repeat=2):
        result = tenslate.tensor(array).to_layout(*source).to_layout(*target)
        assert result.layout == target[0]
        np.testing.assert_array_equal(result.numpy(), dense, strict=True)
        if target[0] != "dense":
            expected = sp.coo_array(dense) if source[0] == "dense" else summed
            layout = "coo" if target[0] == "csf" else target[0]
            assert_same_arrays(result.to_scipy(), expected.asformat(layout))


@given(coo_arrays((2, 2)), st.sampled_from(["csr", "csc"]), st.sampled_from(["csr", "csc"]))
def test_unsorted_compressed_input(array, source, target):
    major, minor = array.coords if source == "csr" else array.coords[::-1]
    order = np.argsort(major, kind="stable")
    indptr = np.searchsorted(major[order], np.arange(array.shape[source == "csc"] + 1))
    unsorted = getattr(sp, f"{source}_array")(
        (array.data[order], minor[order], indptr), shape=array.shape
    )
    result = tenslate.tensor(unsorted).to_layout(target).to_scipy()
    assert_same_arrays(result, array.asformat(target))


@pytest.mark.parametrize("kind", ["random", "banded", "skewed"])
def test_large_matrices_equal_scipy(kind):
    random = np.random.default_rng(1)
    size, count = 50_000, 400_000
    rows, columns = random.integers(0, size, (2, count), dtype=np.int32)
    if kind == "banded":
        columns = (rows + columns % 11) % size
    if kind == "skewed":
        rows, columns = (size ** random.random((2, count)) - 1).astype(np.int32)
    array = sp.coo_array((random.integers(1, 99, count) / 4, (rows, columns)), shape=(size, size))
    csr = tenslate.tensor(array).to_layout("csr")
    assert_same_arrays(csr.to_scipy(), array.tocsr())
    assert_same_arrays(csr.to_layout("csc").to_scipy(), array.tocsc())
    np.testing.assert_array_equal(csr[3:40].numpy(), array.tocsr()[3:40].toarray())


@pytest.mark.parametrize("dtype", ["int8", "int16", "float32", "float64", "complex128"])
@pytest.mark.parametrize("count", [5, 700, 70_001])
def test_entries_spread_over_a_wide_matrix_are_sorted_stably(dtype, count):
    random = np.random.default_rng(count)
    places = np.tile(random.integers(0, 60_000, (2, count), dtype=np.int32), 3)
    places[:, ::count] = 59_999
    # In floats these three sum to 3 only in this order.
    parts = (1e30, -1e30, 3) if np.dtype(dtype).kind != "i" else (1, -1, 3)
    array = sp.coo_array((np.repeat(np.array(parts, dtype), count), places), (60_000, 60_000))
    keys, repeats = np.unique(
        places[0, :count] * np.int64(60_000) + places[1, :count], return_counts=True
    )
    result = tenslate.tensor(array).to_layout("coo").to_scipy()
    np.testing.assert_array_equal(result.coords, np.divmod(keys, 60_000))
    np.testing.assert_array_equal(result.data[repeats == 1], 3)


def test_duplicates_are_summed_in_stored_order():
    values = np.array([1e20, 1, -1e20, 3], np.float32)
    array = sp.coo_array((values, ([0, 0, 0, 0],)), shape=(1,))
    assert tenslate.tensor(array).numpy().tolist() == [3]


def test_an_integer_sum_that_overflows_is_an_error():
    array = sp.coo_array((np.array([2**62, 2**62]), ([1, 1], [2, 2])), shape=(2, 3))
    with pytest.raises(tenslate.Error, match=r"at \[1, 2\] have no sum that fits in int64"):
        tenslate.tensor(array).to_layout("csc")


@pytest.mark.parametrize(
    "dtype", ["float16", "float32", "float64", "complex64", "complex128", "bfloat16", "float8_e5m2"]
)
def test_negative_zero_is_zero_and_nan_is_kept(dtype):
    dense = np.tile(np.array([-0.0, np.nan, 0, 2, 0]), 7).astype(getattr(ml_dtypes, dtype, dtype))
    result = tenslate.tensor(dense).to_layout("coo")
    assert result.nnz == 14
    assert result.numpy().tobytes() == np.where(dense == 0, np.zeros_like(dense), dense).tobytes()


def test_a_huge_shape_with_few_entries():
    size = 10**12
    array = sp.coo_array(([1.0, 2.0, 3.0], ([size - 1, 5, 5], [0, size - 1, 7])), (size, size))
    result = tenslate.tensor(array).to_layout("csf", (1, 0)).to_scipy()
    assert (result.row.tolist(), result.data.tolist()) == ([5, 5, size - 1], [3, 2, 1])
    with pytest.raises(tenslate.Error, match=r"would take 7\.3 TiB"):
        tenslate.tensor(array).to_layout("csr")
    with pytest.raises(tenslate.Error, match=r"would take 7\.3 TiB"):
        tenslate.tensor(sp.coo_array((10**6, 10**6))).numpy()


@given(coo_arrays() | coo_arrays((2, 2)), st.data())
def test_slices_and_transposes_stay_sparse(array, data):
    order, axes = (data.draw(st.permutations(range(array.ndim))) for _ in range(2))
    index = data.draw(basic_indices(array.shape, allow_newaxis=False))
    dense, stored = array.toarray(), tenslate.tensor(array)
    for tensor in [stored, *(stored.to_layout(*form) for form in forms(array.ndim, order)[1:])]:
        part, turned = tensor[index], tensor.transpose(axes)
        assert "dense" not in (part.layout, turned.layout)
        np.testing.assert_array_equal(part.numpy(), dense[index], strict=True)
        np.testing.assert_array_equal(turned.numpy(), dense.transpose(axes), strict=True)
        assert turned.to_scipy().has_canonical_format


@pytest.mark.parametrize("extension", ["npz", "tensor", "onnx", "pb", "tns"])
@given(coo_arrays() | coo_arrays((2, 2)), st.data())
def test_every_layout_through_every_file(tmp_path, extension, array, data):
    array, path = array.real.astype(np.float32), tmp_path / f"m.{extension}"
    order = data.draw(st.permutations(range(array.ndim)))
    stored = tenslate.tensor(array)
    if 0 in array.shape and extension in ("onnx", "pb"):  # ONNX's checker would reject it
        with pytest.raises(tenslate.Error, match="not valid in ONNX"):
            tenslate.save(path, {"m": stored})
        return
    for tensor in [stored, *(stored.to_layout(*form) for form in forms(array.ndim, order)[1:])]:
        tenslate.save(path, {"m": tensor})
        assert tenslate.verify(path).findings == []
        np.testing.assert_array_equal(tenslate.load(path)["m"].toarray(), array.toarray())


@pytest.mark.parametrize("dtype", [object, ml_dtypes.int4, ml_dtypes.float6_e2m3fn])
def test_slices_of_values_that_are_not_whole_words(dtype):
    numbers = np.arange(3000).reshape(50, 60) % 7 % 4
    dense = np.array(["", "a", "", "é" * 9], object)[numbers] if dtype is object else numbers
    dense = dense.astype(dtype)
    part = tenslate.tensor(dense).to_layout("csc")[::-3, 5:].transpose()
    assert part.layout == "csr"
    assert part.numpy().tolist() == dense[::-3, 5:].T.tolist()


def test_a_huge_shape_is_sliced_and_transposed(tmp_path):
    size = 10**12
    array = sp.coo_array(([1.0, 2.0], ([size - 1, 5], [3, size - 1])), (size, size))
    tensor = tenslate.tensor(array, dim_names=["a", "b"])
    assert tensor[-1, :5].numpy().tolist() == [0, 0, 0, 1, 0]
    assert tensor[::-1].to_scipy().row.tolist() == [0, size - 6]
    assert tensor.transpose().dim_names == ("b", "a")
    with pytest.raises(tenslate.Error, match="slice it first"):
        tensor.to_dask()
    tenslate.save(tmp_path / "m.mtx", array)
    (tmp_path / "map.json").write_text('{"m": {"transpose": true}}')
    run("convert", tmp_path / "m.mtx", tmp_path / "t.npz", "--map", tmp_path / "map.json")
    assert_same_arrays(sp.load_npz(tmp_path / "t.npz"), array.T)


@pytest.mark.parametrize("dtype", ["int8", "uint8", "int32", "int64", "uint64"])
def test_no_sum_is_left_for_scipy_to_wrap_around(tmp_path, dtype):
    most, path = np.iinfo(dtype).max, tmp_path / "m.npz"
    fits = sp.coo_array((np.array([most, most - 1, 1], dtype), ([1, 0, 0], [0, 0, 0])))
    sp.save_npz(path, fits)
    assert tenslate.load(path)["m"].toarray().tolist() == [[most], [most]]
    fits.data[1] = most
    sp.save_npz(path, fits)
    assert [finding["code"] for finding in findings(path)] == ["sparse_sum"]
    for job in (
        lambda: tenslate.load(path),
        lambda: tenslate.open(path)["m"].to_scipy(),
        lambda: tenslate.convert(path, tmp_path / "out.mtx"),
        lambda: tenslate.save(tmp_path / "out.npz", fits),
    ):
        with pytest.raises(tenslate.Error, match=rf"at \[0, 0\] have no sum that fits in {dtype}"):
            job()


@pytest.mark.parametrize("name", ["dense.mtx", "dense.mtx.gz", "dense.npy"])
def test_a_dense_file_too_large_for_the_disk_is_refused_at_once(tmp_path, name):
    tenslate.save(tmp_path / "m.mtx", sp.coo_array((10**8, 10**8)))
    assert "PiB" in refusal("convert", tmp_path / "m.mtx", tmp_path / name, "--layout", "dense")
    assert [path.name for path in tmp_path.iterdir()] == ["m.mtx"]


def test_only_csf_takes_an_axis_order():
    with pytest.raises(tenslate.ArgumentError, match="only csf"):
        tenslate.tensor(np.eye(2)).to_layout("coo", (1, 0))


def test_arrays_are_shared_where_nothing_changes():
    csr = sp.random_array((30, 40), density=0.2, format="csr", rng=0)
    for layout, columns in [("csr", "indices"), ("coo", "col")]:
        result = tenslate.tensor(csr).to_layout(layout).to_scipy()
        assert np.shares_memory(result.data, csr.data)
        assert np.shares_memory(getattr(result, columns), csr.indices)
