"""Changes of layout, against SciPy and NumPy."""

import itertools

import ml_dtypes
import numpy as np
import pytest
import scipy.sparse as sp
import tenslate
from hypothesis import given
from hypothesis import strategies as st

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


def test_arrays_are_shared_where_nothing_changes():
    csr = sp.random_array((30, 40), density=0.2, format="csr", rng=0)
    for layout, columns in [("csr", "indices"), ("coo", "col")]:
        result = tenslate.tensor(csr).to_layout(layout).to_scipy()
        assert np.shares_memory(result.data, csr.data)
        assert np.shares_memory(getattr(result, columns), csr.indices)
