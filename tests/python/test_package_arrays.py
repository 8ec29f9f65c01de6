"""Views, copies, slices, DLPack and pickles."""

import copy
import gc
import os
import pickle
from concurrent.futures import ThreadPoolExecutor

import ml_dtypes
import numpy as np
import onnx
import pytest
import safetensors.numpy
import tenslate
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays
from package_inputs import assert_same, save_model

VALUES = np.arange(256 * 128, dtype=np.float32).reshape(256, 128)


@pytest.fixture
def path(tmp_path):
    safetensors.numpy.save_file({"w": VALUES}, tmp_path / "w.safetensors", {"k": "v"})
    return tmp_path / "w.safetensors"


def is_mapped(path):
    with open("/proc/self/maps") as maps:
        return str(path) in maps.read()


def test_a_file_is_a_mapping(tmp_path):
    with tenslate.open(save_model(tmp_path / "m.onnx", {"w": VALUES, "b": VALUES[0]})) as file:
        assert (file.format, list(file), len(file)) == ("onnx", ["w", "b"], 2)
        assert file.keys() == {"w", "b"} and [t.name for t in file.values()] == ["w", "b"]
        assert "w" in file and "x" not in file and 1 not in file and file.get("x") is None
        assert list(file.outputs) == ["w.out", "b.out"] and file.inputs == {}
        tensor = file["graph.initializer[0]"]
        assert (tensor.name, tensor.dtype, tensor.shape) == ("w", "float32", (256, 128))
        assert (tensor.layout, tensor.nnz, tensor.dim_names) == ("dense", None, None)
        assert repr(tensor) == "<tenslate.Tensor 'w' float32[256, 128]>"
        assert repr(file).endswith("m.onnx': onnx, 2 tensors>")
        with pytest.raises(KeyError, match="x"):
            file["x"]
    with pytest.raises(ValueError, match="closed"):
        file["w"]


def test_a_view_is_read_only_and_outlives_its_file(path):
    with tenslate.open(path) as file:
        view = file["w"].numpy(copy=False)
        assert np.shares_memory(view, np.asarray(file["w"]))
        assert np.array(file["w"]).flags.writeable
    del file
    with pytest.raises(ValueError, match="WRITEABLE"):
        view.flags.writeable = True
    assert_same(view, VALUES)
    assert is_mapped(path)
    del view
    assert not is_mapped(path)


def test_loaded_arrays_are_owned_and_can_be_saved_over_their_file(path):
    large = np.arange(2**20, dtype=np.float32)
    tenslate.save(path, {"w": VALUES, "large": large})
    loaded = tenslate.load(path)
    assert not is_mapped(path)
    for array in loaded.values():
        assert array.flags.owndata and array.flags.aligned
        array += 1
    tenslate.save(path, loaded)
    assert_same(safetensors.numpy.load_file(path)["large"], large + 1)


@pytest.mark.parametrize("kind", [bytes, bytearray, memoryview, lambda b: np.frombuffer(b, "u1")])
def test_a_buffer_is_viewed_in_place(path, kind):
    buffer = kind(path.read_bytes())
    view = tenslate.open(buffer)["w"].numpy()
    assert np.shares_memory(view, np.frombuffer(buffer, np.uint8))
    del buffer
    assert_same(view, VALUES)


def test_a_buffer_cannot_be_resized_under_a_view(path):
    buffer = bytearray(path.read_bytes())
    view = tenslate.open(buffer)["w"].numpy()
    with pytest.raises(BufferError):
        buffer.clear()
    del view
    buffer.clear()


def test_copy_false_raises_where_there_is_no_view(tmp_path):
    np.save(tmp_path / "big.npy", VALUES.astype(">f4"))
    tensor = tenslate.open(tmp_path / "big.npy")["big"]
    with pytest.raises(tenslate.Error, match="no view"):
        tensor.numpy(copy=False)
    with pytest.raises(ValueError, match="no view"):
        np.asarray(tensor, copy=False)
    assert_same(tensor.numpy(), VALUES)


def test_names_and_strings_that_are_not_utf8():
    strings = onnx.TensorProto(name="NAME", data_type=onnx.TensorProto.STRING, dims=[2])
    strings.string_data.extend(["é".encode(), b"\xff"])
    file = tenslate.open(strings.SerializeToString().replace(b"NAME", b"N\xffME"))
    assert list(file) == ["N\udcffME"]
    assert file["N\udcffME"].numpy().tolist() == ["é", b"\xff"]


@given(st.data(), st.sampled_from([np.dtype("<i2"), np.dtype(">f8"), ml_dtypes.int4, object]))
def test_slices_agree_with_numpy(data, dtype):
    shape = data.draw(arrays.array_shapes(min_dims=0, max_dims=4, min_side=0))
    array = (np.arange(np.prod(shape, dtype=int)) % 7).reshape(shape)
    array = np.asarray(array.astype(str) if dtype is object else array).astype(dtype)
    index = data.draw(arrays.basic_indices(shape))
    assert_same(tenslate.tensor(array)[index].numpy(), np.asarray(array[index], dtype))


@pytest.mark.parametrize("index", [256, -257, (0, 0, 0), None, [0, 1], True, (..., ...)])
def test_bad_indices(index):
    with pytest.raises(IndexError):
        tenslate.tensor(VALUES)[index]


def test_a_slice_reads_only_its_part(tmp_path):
    huge = np.lib.format.open_memmap(tmp_path / "huge.npy", "w+", ">f4", (2**20, 2**18))
    huge[-2, :3] = [1, 2, 3]
    tensor = tenslate.open(tmp_path / "huge.npy")["huge"]
    assert tensor.astype("float16")[-2, :3].numpy().tolist() == [1, 2, 3]
    with pytest.raises(tenslate.Error, match=r"would take 1(\.0+)? TiB"):
        tensor.numpy()


def test_astype():
    tensor = tenslate.tensor(np.float32([1.5, 1000]))
    assert_same(tensor.astype(ml_dtypes.bfloat16), np.array([1.5, 1000], ml_dtypes.bfloat16))
    assert tensor.astype("float8_e4m3fn", saturate=True).numpy().tolist() == [1.5, 448]
    with pytest.raises(tenslate.Error, match="1000"):
        tensor.astype("float8_e4m3fn").numpy()


@pytest.mark.parametrize(
    ("value", "cause"),
    [
        (np.zeros(2, "datetime64[s]"), "datetime64"),
        (np.zeros(2, "i4,f4"), "void"),
        (np.zeros(2, np.longdouble), "float128"),
        (np.array(["a", None]), "None"),
        (["a", 1], "only str and bytes"),
        (np.ma.masked_equal([1, 2], 2), "mask"),
    ],
)
def test_what_no_format_holds_is_refused_by_name(tmp_path, value, cause):
    with pytest.raises(tenslate.Error, match=f"'bad'.*{cause}"):
        tenslate.save(tmp_path / "out.npz", {"good": VALUES, "bad": value})
    assert os.listdir(tmp_path) == []


@pytest.mark.heavy
def test_each_dlpack_export_is_private(path):
    import torch

    before = path.read_bytes()
    tensor = tenslate.open(path)["w"]
    first, second = torch.from_dlpack(tensor), np.from_dlpack(tensor, copy=False)
    first += 1
    assert_same(first, VALUES + 1)
    assert_same(second, VALUES)
    assert_same(tensor, VALUES)
    assert_same(np.from_dlpack(tensor, copy=True), VALUES)
    assert path.read_bytes() == before
    unused = tensor.__dlpack__()
    del tensor, first, second, unused
    gc.collect()
    assert not is_mapped(path)


def test_dlpack_aligns_what_numpy_views_misaligned(tmp_path):
    misaligned = 0
    for name in ("a", "ab", "abc", "abcd"):
        tensor = tenslate.open(save_model(tmp_path / f"{name}.onnx", {name: VALUES}))[name]
        exported = np.from_dlpack(tensor)
        assert exported.flags.aligned
        assert_same(exported, VALUES)
        if not tensor.numpy(copy=False).flags.aligned:
            misaligned += 1
            with pytest.raises(BufferError):
                np.from_dlpack(tensor, copy=False)
    assert misaligned


@pytest.mark.parametrize(
    "name", ["bool", "uint8", "int64", "bfloat16", "complex64", "float8_e4m3fn", "float8_e5m2fnuz"]
)
@pytest.mark.heavy
def test_dlpack_with_torch(name):
    import torch

    original = torch.arange(24.0).reshape(2, 3, 4).to(getattr(torch, name)).permute(2, 0, 1)[1:]
    tensor = tenslate.tensor(original)
    assert (tensor.dtype, tensor.shape) == (name, (3, 2, 3))
    assert tensor.numpy().ctypes.data == original.data_ptr()
    assert tensor.numpy().tolist() == original.tolist()
    for back in (torch.from_dlpack(tensor), torch.from_dlpack(tensor.__dlpack__())):
        assert back.dtype == original.dtype and back.tolist() == original.tolist()


@pytest.mark.heavy
def test_torch_tensors_that_are_more_than_their_memory():
    import torch

    conjugate = torch.tensor([1 + 2j]).conj()
    assert tenslate.tensor(conjugate).numpy().tolist() == [1 - 2j]
    assert tenslate.tensor(conjugate.imag).numpy().tolist() == [-2]
    assert tenslate.tensor(torch.nn.Parameter(torch.ones(1))).numpy().tolist() == [1]
    assert tenslate.tensor(torch.ones(0, 3)).numpy().shape == (0, 3)
    pairs = torch.tensor([0x42], dtype=torch.uint8).view(torch.float4_e2m1fn_x2)
    assert tenslate.tensor(pairs).numpy().tolist() == [1, 2]


def test_a_pickle_refers_to_its_file(path, monkeypatch):
    monkeypatch.chdir(path.parent)
    with tenslate.open(path.name, format="safetensors") as file:
        pickled = pickle.dumps([file, file["w"], file["w"][::2].astype("float64").transpose()])
    assert len(pickled) < 1000
    monkeypatch.chdir("/")
    file, whole, derived = pickle.loads(pickled)
    assert file.metadata == {"k": "v"}
    assert_same(whole, VALUES)
    assert_same(derived, VALUES[::2].astype(np.float64).T)
    tenslate.save(path, {"w": VALUES + 1})
    with pytest.raises(tenslate.Error, match="changed"):
        pickle.loads(pickled)


def test_a_pickle_notices_changed_external_data(tmp_path):
    path = save_model(tmp_path / "m.onnx", {"w": VALUES}, save_as_external_data=True, location="d")
    pickled = pickle.dumps(tenslate.open(path)["w"])
    assert_same(pickle.loads(pickled), VALUES)
    os.utime(tmp_path / "d", (1, 1))
    with pytest.raises(tenslate.Error, match="changed"):
        pickle.loads(pickled)


def test_a_tensor_in_memory_pickles_its_values(path):
    named = tenslate.tensor(VALUES, name="w", dim_names=["y", "x"])
    for tensor in (tenslate.open(path.read_bytes())["w"][3], named[3]):
        assert len(pickle.dumps(tensor)) < 1000
        assert_same(copy.deepcopy(tensor), VALUES[3])
    assert repr(copy.deepcopy(named)) == "<tenslate.Tensor 'w' float32['y': 256, 'x': 128]>"


def test_a_tensor_from_a_pipe_pickles_its_values(path, tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with ThreadPoolExecutor() as pool:
        pool.submit((tmp_path / "pipe").write_bytes, path.read_bytes())
        file = tenslate.open(tmp_path / "pipe")
    assert_same(copy.deepcopy(file["w"]), VALUES)
    with pytest.raises(TypeError, match="regular file"):
        pickle.dumps(file)


@pytest.mark.heavy
def test_a_torch_tensor_without_memory_is_refused():
    import torch

    with pytest.raises(tenslate.ArgumentError, match="no memory"):
        tenslate.tensor(torch._efficientzerotensor(3))


@pytest.mark.parametrize("value", [None, {"nested": np.ones(2)}, object()])
def test_what_is_no_array_is_called_so(tmp_path, value):
    with pytest.raises(tenslate.ArgumentError, match="'w': expected an array, not"):
        tenslate.save(tmp_path / "w.npz", {"w": value})


@pytest.mark.parametrize("odd", ["", "a\0b", "é" * 100, "\U0001f600", b"\xc3", b"\xa9"])
def test_one_odd_string_among_many_keeps_its_value(odd):
    words = np.array([f"tökén{i}" for i in range(600)], object)
    words[255:258] = odd
    assert tenslate.tensor(words).numpy().tolist() == words.tolist()


def test_the_halves_of_a_character_in_two_strings_stay_bytes():
    words = np.array(["é", b"\xc3\xa9\xc3", b"\xa9\xc3\xa9", "é€"], object)
    assert tenslate.tensor(words).numpy().tolist() == words.tolist()


@pytest.mark.parametrize("threads", [1, 2])
def test_megabytes_of_labels_share_their_objects(tmp_path, threads):
    # The last two differ only in the middle.
    labels = [b"cat", "émeu".encode(), b"\xff", b"", b"12345678a12345678", b"12345678b12345678"]
    stored = [labels[i % 6] for i in range(300_000)]
    stored[100_000] = b"long" * 700_000
    made = onnx.TensorProto(data_type=onnx.TensorProto.STRING, dims=[len(stored)], name="x")
    made.string_data.extend(stored)
    loaded = tenslate.load(made.SerializeToString(), threads=threads)["x"]
    assert loaded.tolist() == [each if each == b"\xff" else each.decode() for each in stored]
    for first in range(4):
        assert loaded[6000 + first] is loaded[299_994 + first]


@pytest.mark.parametrize("order", ["C", "F"])
def test_many_strings_of_any_script_survive_npy(tmp_path, order):
    words = [f"{'aé€😀'[i % 4] * (i % 23)}{i % 50_000}" for i in range(120_000)]
    array = np.array(words).reshape(400, 300, order=order)
    np.save(tmp_path / "a.npy", array)
    loaded = tenslate.load(tmp_path / "a.npy")
    assert loaded["a"].tolist() == array.tolist()
    tenslate.save(tmp_path / "b.npy", loaded)
    np.testing.assert_array_equal(np.load(tmp_path / "b.npy"), array, strict=True)


@pytest.mark.parametrize("dtype", ["u1", "u2", "u4", "u8"])
@pytest.mark.parametrize("shape", [(16, 16), (37, 3), (3, 37), (67, 531), (5, 33, 270)])
def test_a_transposed_array_of_any_width_is_put_in_order(dtype, shape):
    array = np.random.default_rng(0).integers(0, np.iinfo(dtype).max, shape[::-1], dtype).T
    np.testing.assert_array_equal(tenslate.tensor(array).numpy(copy=True), array, strict=True)
