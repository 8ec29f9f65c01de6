"""Sparse .npz files, against SciPy and pydata/sparse."""

import numpy as np
import pytest
import scipy.sparse as sp
import tenslate
from command import findings, ls, refusal, run
from hypothesis import given
from hypothesis import strategies as st
from test_sparse import assert_same_arrays, coo_arrays

MATRIX = sp.random_array((12, 8), density=0.3, rng=0)


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("npz") / "m.npz"


@given(coo_arrays() | coo_arrays((2, 2)), st.sampled_from(["coo", "csr", "csc"]), st.booleans())
def test_scipy_reads_ours_and_we_read_its(path, array, layout, compressed):
    array = array.asformat(layout) if array.ndim == 2 else array
    sp.save_npz(path, array, compressed)
    assert_same_arrays(tenslate.load(path)["m"], array)
    tenslate.save(path, {"m": array})
    assert_same_arrays(sp.load_npz(path), array)


@pytest.mark.parametrize(
    "array",
    [
        MATRIX.tobsr((3, 2)),
        MATRIX.todia(),
        sp.dia_array((np.arange(24).reshape(4, 6), [0, -3, 9, 2]), shape=(5, 4)),
        sp.csr_array(np.array([0, 2.5, 0, 1])),
        sp.csr_matrix(MATRIX),
        sp.bsr_array((4, 6)),
        sp.dia_array((4, 6)),
    ],
    ids=repr,
)
def test_other_scipy_formats(path, array):
    sp.save_npz(path, array)
    assert ls(path)["tensors"][0]["nnz"] == array.nnz
    np.testing.assert_array_equal(tenslate.load(path)["m"].toarray(), array.toarray(), strict=True)


def test_pydata_sparse(path):
    import sparse

    random = np.random.default_rng(0)
    dense = random.integers(0, 5, (3, 4, 5)) * (random.random((3, 4, 5)) < 0.3)
    arrays = [sparse.COO.from_numpy(dense), sparse.COO.from_numpy(dense[0, 0])]
    for part, axes in [(dense, (1,)), (dense, (0, 2)), (dense[0], (0,)), (dense[0], (1,))]:
        # Built with SciPy, which spares pydata/sparse the compiling of its kernels.
        rest = [axis for axis in range(part.ndim) if axis not in axes]
        rows = np.prod([part.shape[axis] for axis in axes])
        csr = sp.csr_array(part.transpose(*axes, *rest).reshape(rows, -1))
        sparse.save_npz(path, sparse.GCXS((csr.data, csr.indices, csr.indptr), part.shape, axes))
        np.testing.assert_array_equal(tenslate.load(path)["m"].toarray(), part)
    for array in arrays:
        sparse.save_npz(path, array)
        np.testing.assert_array_equal(tenslate.load(path)["m"].toarray(), array.todense())
    sparse.save_npz(path, sparse.COO.from_numpy(dense, fill_value=1))
    assert "fill value is not zero" in refusal("cat", path, "m")
    assert "fill_value" in tenslate.open(path, **{"from": "npz:arrays"})


def test_older_pydata_files_name_no_format(path):
    np.savez(path, coords=[[0, 1], [2, 0]], data=[5, 6], shape=(2, 3), fill_value=0)
    assert tenslate.load(path)["m"].toarray().tolist() == [[0, 0, 5], [6, 0, 0]]


def test_other_members_stay_tensors(path):
    np.savez(path, row=[0], col=[1], data=[2.0], shape=(1, 2), format="coo", labels=[7, 8])
    assert list(tenslate.load(path)) == ["labels", "m"]
    np.savez(path, data=[2.0], shape=(1, 2), format="png")
    assert list(tenslate.load(path)) == ["data", "shape", "format"]


@pytest.mark.parametrize(
    ("change", "code"),
    [
        ({"indices": [0, 3]}, "sparse_range"),
        ({"indices": [0, -1]}, "sparse_range"),
        ({"indices": [0.0, 1.0]}, "sparse_shape"),
        ({"indices": [0]}, "sparse_count"),
        ({"indptr": [0, 3, 2]}, "sparse_indptr"),
        ({"indptr": [0, 2]}, "sparse_indptr"),
        ({"shape": (2, 3, 4)}, "sparse_shape"),
        ({"shape": (2, -3)}, "bad_dims"),
        ({"format": "coo"}, "missing_member"),
        ({"format": "bsr", "data": np.ones((2, 2, 2))}, "sparse_shape"),
        ({"format": "dia", "data": np.ones((2, 2)), "offsets": [0]}, "sparse_count"),
        ({"format": "gcxs", "compressed_axes": [2]}, "sparse_axis_order"),
    ],
)
def test_broken_arrays(path, change, code):
    sound = {"format": "csr", "shape": (2, 3), "data": [1, 2], "indices": [0, 2]}
    np.savez(path, **(sound | {"indptr": [0, 1, 2]} | change))
    assert [finding["code"] for finding in findings(path)] == [code]


def test_damaged_values_are_not_loaded(path):
    sp.save_npz(path, MATRIX, compressed=False)
    path.write_bytes(path.read_bytes().replace(MATRIX.data[:1].tobytes(), bytes(8)))
    with pytest.raises(tenslate.Error, match="checksum"):
        tenslate.load(path)


def test_what_scipy_could_not_load_is_refused(tmp_path):
    out = tmp_path / "out.npz"
    with pytest.raises(tenslate.Error, match='layout="dense", or choose it with only='):
        tenslate.save(out, {"a": MATRIX, "b": np.ones(3)})
    with pytest.raises(tenslate.Error, match='sparse float16; dtype="float32"'):
        tenslate.save(out, {"a": tenslate.tensor(MATRIX).astype("float16")})
    with pytest.raises(tenslate.Error, match="scalar"):
        tenslate.save(out, {"a": tenslate.tensor(np.array(1.0)).to_layout("coo")})
    assert not out.exists()


def test_convert_changes_the_layout(tmp_path):
    np.save(tmp_path / "m.npy", MATRIX.toarray())
    for layout, stored in [("csc", "csc"), ("csf", "coo")]:
        run("convert", tmp_path / "m.npy", tmp_path / f"{layout}.npz", "--layout", layout)
        assert_same_arrays(sp.load_npz(tmp_path / f"{layout}.npz"), MATRIX.tocsr().asformat(stored))
    assert "--layout dense" in refusal("convert", tmp_path / "csc.npz", tmp_path / "back.npy")
    run("convert", tmp_path / "csc.npz", tmp_path / "back.npy", "--layout", "dense")
    np.testing.assert_array_equal(np.load(tmp_path / "back.npy"), MATRIX.toarray())


@pytest.mark.parametrize("name", ["stored.npz", "deflated.npz", "m.mtx", "m.tns"])
def test_loaded_arrays_are_writable_and_free_of_the_file(tmp_path, name):
    if name == "deflated.npz":
        sp.save_npz(tmp_path / name, MATRIX)
    else:
        tenslate.save(tmp_path / name, {"m": MATRIX})
    with tenslate.open(tmp_path / name) as file:
        (first,), (second,) = tenslate.load(file).values(), tenslate.load(file).values()
        second.data[:] = second.row[:] = 0
        assert_same_arrays(file[name.split(".")[0]].to_scipy(), MATRIX)
    (tmp_path / name).write_bytes(b"")
    assert_same_arrays(first, MATRIX)
