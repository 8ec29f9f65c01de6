"""Tensor and SparseTensor messages, against Arrow C++."""

import itertools

import numpy as np
import pyarrow as pa
import pytest
import scipy.io
import scipy.sparse
import tenslate
from arrow_cpp import oracle, read_messages
from arrow_messages import replace, tensor_message
from command import findings, ls, refusal, run
from numpy.testing import assert_array_equal

BLOCK = np.arange(105, dtype=np.int8).reshape(3, 5, 7)
MATRIX = np.array([[0, 1, 0, 2], [0, 0, 0, 0], [3, 0, 0, 0]], np.float32)


@pytest.fixture(scope="module")
def cases(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cases")
    oracle("write", folder)
    return {path.stem: path for path in sorted(folder.glob("*.tensor"))}


def expected(path):
    return np.load(path.with_suffix(".npy"))


def codes(path, status=1):
    return [finding["code"] for finding in findings(path, status=status)]


def test_reads_every_case_of_arrow(cases):
    assert len(cases) == 186
    for name, path in cases.items():
        (tensor,) = tenslate.open(path).values()
        assert (tensor.name, tensor.layout) == (name, name.split("_")[0])
        assert_array_equal(tensor.numpy(), expected(path), strict=True, err_msg=name)
    assert tenslate.open(cases["csf_named"])["csf_named"].dim_names == ("user", "", "höhe")
    assert tenslate.open(cases["csf_full"])["csf_full"].dim_names is None
    report = run("verify", *cases.values(), "--json").out.splitlines()
    assert [line for line in report if "severity" in line and "colmajor" not in line] == []
    assert codes(cases["coo_colmajor_index"], status=0) == ["index_strides"]


def test_arrow_reads_every_case_rewritten_message_after_message(cases, tmp_path):
    tensors = {name: tenslate.open(path)[name] for name, path in cases.items()}
    tenslate.save(tmp_path / "all.tensor", tensors, metadata={"k": "v"})
    messages = read_messages(tmp_path / "all.tensor")
    for (name, tensor), message in zip(tensors.items(), messages, strict=True):
        assert message["layout"] == tensor.layout
        assert message["dim_names"] == ",".join(tensor.dim_names or [""] * tensor.ndim)
        assert_array_equal(message["values"], expected(cases[name]), strict=True, err_msg=name)
    with tenslate.open(tmp_path / "all.tensor") as file:
        assert (list(file), file.metadata) == (list(cases), {"k": "v"})
        for name, path in cases.items():
            assert_array_equal(file[name].numpy(), expected(path), strict=True)
    assert findings(tmp_path / "all.tensor", status=0) == []


def test_arrow_reads_every_layout_that_we_make(tmp_path):
    cube = tenslate.tensor(BLOCK * (BLOCK % 4 == 1))
    tensors = [cube.to_layout("csf", order) for order in itertools.permutations(range(3))]
    tensors += [cube[0].to_layout(layout) for layout in ("coo", "csr", "csc", "csf")]
    tensors += [cube[0, 0].to_layout("csf"), cube[0, 0, 1].to_layout("coo"), cube.transpose()]
    tensors += [cube[0, 0, 0].to_layout("coo")]
    # Arrow would keep the last of the duplicates that SciPy adds.
    tensors += [tenslate.tensor(scipy.sparse.coo_array(([1, 2, 4], ([1, 0, 1], [1, 0, 1]))))]
    tenslate.save(tmp_path / "t.tensor", {str(i): tensor for i, tensor in enumerate(tensors)})
    for tensor, message in zip(tensors, read_messages(tmp_path / "t.tensor"), strict=True):
        assert_array_equal(message["values"], tensor.numpy(), strict=True)
    assert message["values"][1, 1] == 5


def test_pyarrow_reads_aligned_dense_messages(tmp_path):
    tenslate.save(tmp_path / "t.tensor", {"odd": BLOCK, "next": MATRIX})
    stream = pa.memory_map(str(tmp_path / "t.tensor"))
    for array in BLOCK, MATRIX:
        view = pa.ipc.read_tensor(stream).to_numpy()
        assert view.ctypes.data % 64 == 0
        assert_array_equal(view, array, strict=True)


@pytest.mark.parametrize("prefix", [0, 4])
def test_misaligned_messages_with_either_prefix(tmp_path, prefix):
    path = tmp_path / "two"
    path.write_bytes(b"".join(tensor_message(array)[prefix:] for array in (BLOCK, MATRIX.T)))
    with tenslate.open(path) as file:
        assert (file.format, list(file)) == ("arrow-tensor", ["two", "messages[1]"])
        assert_array_equal(file["two"].numpy(copy=False), BLOCK)
        assert_array_equal(file["messages[1]"].numpy(copy=False), MATRIX.T)


def test_any_strides_inside_the_buffer(tmp_path):
    def with_strides(*strides):
        (tmp_path / "t.tensor").write_bytes(tensor_message(BLOCK))
        return replace(tmp_path / "t.tensor", "q", [35, 7, 1], strides)

    for strides in (1, 3, 15), (0, 20, 2), (7, 21, 1):
        view = np.lib.stride_tricks.as_strided(BLOCK, strides=strides)
        assert_array_equal(tenslate.load(with_strides(*strides))["t"], view)
    for strides in (36, 7, 1), (35, 7, -1), (2**62, 7, 1):
        assert codes(with_strides(*strides)) == ["size_mismatch"]


def test_scipy_through_every_sparse_format(tmp_path):
    matrix = scipy.sparse.random_array((40, 70), density=0.1, rng=0, format="csr")
    tenslate.save(tmp_path / "csr.tensor", {"m": tenslate.tensor(matrix, dim_names=["a", "b"])})
    run("convert", tmp_path / "csr.tensor", tmp_path / "csf.tensor", "--layout", "csf")
    for layout in "csr", "csf":
        (message,) = read_messages(tmp_path / f"{layout}.tensor")
        assert (message["layout"], message["dim_names"]) == (layout, "a,b")
        assert ls(tmp_path / f"{layout}.tensor")["tensors"][0]["dim_names"] == ["a", "b"]
    run("convert", tmp_path / "csf.tensor", tmp_path / "m.onnx")
    assert ls(tmp_path / "m.onnx")["tensors"][0]["dim_names"] == ["a", "b"]
    assert "axis names" in run("convert", tmp_path / "m.onnx", tmp_path / "m.mtx").err
    back = scipy.io.mmread(tmp_path / "m.mtx")
    assert (back.nnz, back.dtype) == (matrix.nnz, matrix.dtype)
    assert_array_equal(back.toarray(), matrix.toarray())


def test_axis_names_pass_through_columns(tmp_path):
    (tmp_path / "a.tensor").write_bytes(tensor_message(BLOCK, ["n", "", "w"]))
    run("convert", tmp_path / "a.tensor", tmp_path / "b.arrow")
    run("convert", tmp_path / "b.arrow", tmp_path / "c.tensor")
    assert pa.ipc.read_tensor(pa.OSFile(str(tmp_path / "c.tensor"))).dim_names == ["n", "", "w"]


def sparse_file(tmp_path, layout):
    """MATRIX with int32 indices. Its buffers are 64 bytes apart."""
    tensor = tenslate.tensor(scipy.sparse.csr_array(MATRIX)).to_layout(layout, None)
    tenslate.save(tmp_path / "t.tensor", {"m": tensor})
    return tmp_path / "t.tensor"


@pytest.mark.parametrize(("indptr", "rows", "columns"), [(12, 8, 12), (16, 8, 16), (64, 64, 64)])
def test_csf_lengths_in_bytes_with_or_without_padding(tmp_path, indptr, rows, columns):
    path = replace(sparse_file(tmp_path, "csf"), "q", [64, 2, 128, 3], [64, rows, 128, columns])
    replace(path, "i", [1, 0, 0, 3, 0], [1, 0, 0, indptr, 0])
    assert_array_equal(tenslate.open(path)["m"].numpy(), MATRIX)
    assert codes(path, status=0) == ["csf_lengths"]


@pytest.mark.parametrize(
    ("layout", "kind", "old", "new", "code"),
    [
        ("csr", "i", [0, 2, 2, 3], [0, 2, 1, 3], "sparse_indptr"),
        ("csr", "i", [0, 2, 2, 3], [1, 2, 2, 3], "sparse_indptr"),
        ("csr", "i", [1, 3, 0, 0], [1, 4, 0, 0], "sparse_range"),
        ("csr", "q", [64, 12], [64, 8], "size_mismatch"),
        ("csr", "q", [128, 12], [184, 12], "buffer_range"),
        ("csr", "q", [128, 12], [-8, 12], "buffer_range"),
        ("coo", "i", [0, 1, 0, 3, 2, 0], [0, 1, 0, 3, -1, 0], "sparse_range"),
        ("coo", "q", [8, 4], [12, 4], "size_mismatch"),
        ("coo", "q", [8, 4], [-8, 4], "size_mismatch"),
        ("csf", "i", [2, 0, 1], [2, 1, 1], "sparse_axis_order"),
        ("csf", "i", [2, 0, 1], [2, 0, -1], "sparse_axis_order"),
        ("csf", "i", [2, 0, 1], [1, 0, 1], "sparse_axis_order"),
    ],
)
def test_a_broken_index_is_never_handed_out(tmp_path, layout, kind, old, new, code):
    path = replace(sparse_file(tmp_path, layout), kind, old, new)
    assert codes(path) == [code]
    assert "messages[0]" in refusal("cat", path, "m")


def test_a_false_claim_of_order_is_an_error_and_the_last_duplicate_wins(tmp_path):
    path = replace(sparse_file(tmp_path, "coo"), "i", [0, 1, 0, 3, 2, 0], [0, 3, 0, 3, 2, 0])
    assert codes(path) == ["not_canonical"]
    assert_array_equal(tenslate.open(path)["m"].numpy(), read_messages(path)[0]["values"])


def test_damaged_framing(tmp_path):
    path, message = tmp_path / "t.tensor", tensor_message(BLOCK)
    for size in 6, 100, len(message) - 1:
        path.write_bytes(message + message[:size])
        (finding,) = findings(path)
        assert (finding["code"], finding["path"]) == ("truncated", "messages[1]")
    path.write_bytes(message + pa.schema([]).serialize().to_pybytes())
    assert "there is a Schema" in refusal("ls", path)


def test_what_cannot_be_written_is_refused(tmp_path):
    for tensors, metadata in ({}, {}), ({"x": BLOCK}, {"tenslate:name": "y"}):
        with pytest.raises(tenslate.Error, match='to="arrow"'):
            tenslate.save(tmp_path / "t.tensor", tensors, metadata=metadata)
