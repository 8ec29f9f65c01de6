"""scipy.sparse arrays in and out of the package."""

import pickle

import numpy as np
import pytest
import scipy.sparse as sp
import tenslate
from package_inputs import assert_same

MATRIX = sp.random_array((300, 200), density=0.05, format="csr", rng=0)


@pytest.mark.parametrize("layout", ["csr", "csc", "coo"])
@pytest.mark.parametrize("index", [np.int32, np.int64])
def test_arrays_are_shared(layout, index):
    indices, indptr = MATRIX.indices.astype(index), MATRIX.indptr.astype(index)
    original = sp.csr_array((MATRIX.data, indices, indptr), MATRIX.shape).asformat(layout)
    tensor = tenslate.tensor(original)
    assert (tensor.layout, tensor.nnz) == (layout, MATRIX.nnz)
    back = tensor.to_scipy()
    assert type(back) is type(original)
    for part in ("data", "row", "col") if layout == "coo" else ("data", "indices", "indptr"):
        assert np.shares_memory(getattr(back, part), getattr(original, part))
    assert_same((back @ back.T).toarray(), (original @ original.T).toarray())
    assert repr(pickle.loads(pickle.dumps(back))) == repr(original)


@pytest.mark.parametrize("kind", [sp.bsr_array, sp.dia_array, sp.dok_array, sp.lil_matrix])
def test_other_scipy_classes_are_saved(tmp_path, kind):
    tenslate.save(tmp_path / "m.npz", kind(MATRIX[:20, :20]))
    assert_same(sp.load_npz(tmp_path / "m.npz").toarray(), MATRIX[:20, :20].toarray())


def test_scipy_cannot_write_into_a_mapping(tmp_path):
    tenslate.save(tmp_path / "m.npz", MATRIX)
    shared = tenslate.open(tmp_path / "m.npz")["m"].to_scipy()
    assert not shared.data.flags.writeable
    assert shared.max() == MATRIX.max()
    with pytest.raises(ValueError, match="read-only"):
        shared.eliminate_zeros()
    owned = tenslate.load(tmp_path / "m.npz")["m"]
    owned *= 2
    owned.eliminate_zeros()
    assert_same(owned.toarray(), shared.toarray() * 2)


def test_an_unsorted_array_is_copied_so_that_scipy_can_sort_it():
    unsorted = sp.csr_array(([1.0, 2.0, 4.0], [2, 0, 2], [0, 3]), shape=(1, 3))
    back = tenslate.tensor(unsorted).to_scipy()
    back.sum_duplicates()
    assert (back.indices.tolist(), back.data.tolist()) == ([0, 2], [2, 5])
    assert unsorted.indices.tolist() == [2, 0, 2]


def test_dense_and_csf_tensors_reach_scipy():
    cube = np.arange(24.0).reshape(2, 3, 4) % 3
    csf = pickle.loads(pickle.dumps(tenslate.tensor(cube).to_layout("csf", (2, 0, 1))))
    assert (csf.layout, csf.nnz) == ("csf", 16)
    assert_same(csf.to_scipy().toarray(), cube)
    assert_same(tenslate.tensor(cube[0]).to_scipy().toarray(), cube[0])
    assert_same(tenslate.tensor(sp.csr_array(cube[0, 0])), cube[0, 0])


def test_a_huge_shape_stays_sparse():
    huge = sp.coo_array(([1.0], ([10**12 - 1], [5])), shape=(10**12, 10**12))
    tensor = tenslate.tensor(huge)
    assert tensor.to_layout("csf").to_scipy().row.tolist() == [10**12 - 1]
    with pytest.raises(tenslate.Error, match="would take"):
        tensor.numpy()


def test_refusals():
    broken = MATRIX.copy()
    broken.indices[7] = 200
    with pytest.raises(tenslate.Error, match="200"):
        tenslate.tensor(broken)
    with pytest.raises(tenslate.Error, match=r"cannot hold.*float16.*astype"):
        tenslate.tensor(MATRIX).astype("float16").to_scipy()
    with pytest.raises(BufferError, match="dense"):
        np.from_dlpack(tenslate.tensor(MATRIX))


def test_a_broken_tensor_gives_its_own_fault(tmp_path):
    sp.save_npz(tmp_path / "m.npz", MATRIX.astype(np.longdouble))
    with pytest.raises(tenslate.Error, match=r"^\S+m.npz: m.*the member 'data'"):
        tenslate.load(tmp_path / "m.npz")


@pytest.mark.parametrize("kind", ["COO", "GCXS", "DOK"])
def test_pydata_arrays(kind):
    import sparse

    cube = np.arange(24.0).reshape(2, 3, 4) % 3
    tensor = tenslate.tensor(getattr(sparse, kind)(sparse.COO(cube)))
    assert tensor.nnz == 16
    assert_same(tensor.numpy(), cube)
    with pytest.raises(tenslate.Error, match="fill value nan"):
        tenslate.tensor(getattr(sparse, kind)(sparse.full((2, 2), np.nan)))


@pytest.mark.filterwarnings("ignore:Sparse:UserWarning")
@pytest.mark.heavy
def test_torch_sparse_tensors():
    import torch

    dense = torch.tensor([[0, 1, 0, 2], [3, 0, 0, 0]], dtype=torch.bfloat16, requires_grad=True)
    repeated = torch.sparse_coo_tensor([[0, 1, 0], [1, 0, 1]], [1, 2, 4], (2, 3))
    for array, layout in [
        (dense.to_sparse_csr(), "csr"),
        (dense.to_sparse_csc(), "csc"),
        (dense.to_sparse_bsr((1, 2)), "coo"),
        (dense[None].to_sparse_csr(), "coo"),
        (repeated, "coo"),
    ]:
        tensor = tenslate.tensor(array)
        assert tensor.layout == layout
        assert torch.equal(torch.from_dlpack(tensor.to_layout("dense")), array.to_dense())
    with pytest.raises(tenslate.Error, match="dense axes"):
        tenslate.tensor(dense.to_sparse(1))


@pytest.mark.parametrize("kind", ["COOTensor", "CSRMatrix", "CSCMatrix"])
def test_pyarrow_sparse_tensors(kind):
    import pyarrow as pa

    dense = pa.Tensor.from_numpy(MATRIX.toarray(), dim_names=["a", "b"])
    tensor = tenslate.tensor(getattr(pa, f"Sparse{kind}").from_tensor(dense))
    assert (tensor.layout, tensor.dim_names) == (kind[:3].lower(), ("a", "b"))
    assert_same(tensor.numpy(), MATRIX.toarray())
    with pytest.raises(tenslate.Error, match="axis order"):
        tenslate.tensor(pa.SparseCSFTensor.from_tensor(dense))
