"""npy and npz, against NumPy and Python's zipfile."""

import io
import zipfile

import numpy as np
import pytest
from arrays import NUMPY_TYPES, canonical, noise
from command import cat, findings, ls, refusal, run


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
@pytest.mark.parametrize("byte_order", "<>")
@pytest.mark.parametrize("order", "CF")
def test_every_type_order_and_compression_is_read_and_written(tmp_path, save, byte_order, order):
    arrays = {
        f"{name}{len(shape)}": np.array(
            noise(shape, np.dtype(name).newbyteorder(byte_order)), order=order
        )
        for name in NUMPY_TYPES
        for shape in [(), (0, 3), (5,), (3, 70, 41)]
    }
    save(tmp_path / "in.npz", **arrays)
    run("verify", tmp_path / "in.npz")
    run("convert", tmp_path / "in.npz", tmp_path / "out.npz")
    assert zipfile.ZipFile(tmp_path / "out.npz").testzip() is None
    with np.load(tmp_path / "out.npz") as written:
        assert list(written) == list(arrays)
        for name, array in arrays.items():
            assert (written[name].dtype.name, written[name].shape) == (
                array.dtype.name,
                array.shape,
            )
            assert written[name].tobytes() == canonical(array)


@pytest.mark.parametrize("shape", [(2100, 2300), (3, 1500001), (1500001, 3), (17, 129, 33, 70)])
@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_a_large_fortran_array_is_reordered(tmp_path, shape, save):
    array = np.arange(np.prod(shape), dtype=">i4").reshape(shape[::-1]).T
    save(tmp_path / "in.npz", a=array % 251 if save is np.savez_compressed else array)
    run("convert", tmp_path / "in.npz", tmp_path / "out.npy")
    assert np.array_equal(np.load(tmp_path / "out.npy"), np.load(tmp_path / "in.npz")["a"])


@pytest.mark.parametrize("dtype", ["<U7", ">U7", "S9"])
@pytest.mark.parametrize("order", "CF")
def test_strings(tmp_path, dtype, order):
    texts = [["", "a\0b", "naïve"], ["😀", "x" * 7, " "]]
    items = [[text.encode() for text in row] for row in texts] if dtype == "S9" else texts
    np.save(tmp_path / "s.npy", np.array(items, dtype, order=order))
    assert cat(tmp_path / "s.npy", "s") == canonical(np.array(texts))
    run("convert", tmp_path / "s.npy", tmp_path / "out.npy")
    assert np.load(tmp_path / "out.npy").tolist() == items


def test_strings_that_are_not_utf8_stay_bytes(tmp_path):
    np.save(tmp_path / "s.npy", np.array([b"\xff\xfe", b"ok"]))
    run("convert", tmp_path / "s.npy", tmp_path / "out.npy")
    assert np.load(tmp_path / "out.npy").tolist() == [b"\xff\xfe", b"ok"]


@pytest.mark.parametrize("version", [(1, 0), (2, 0), (3, 0)])
def test_header_versions(tmp_path, version):
    array = noise((2, 3), "float32")
    with open(tmp_path / "a.npy", "wb") as file:
        np.lib.format.write_array(file, array, version)
    assert cat(tmp_path / "a.npy", "a") == array.tobytes()


@pytest.mark.parametrize(
    "header",
    [
        "{'descr': '<i2', 'fortran_order': False, 'shape': (2L, 1L), }",
        '{"shape":(2,1),"fortran_order":False,"descr":"<i2"}\r\n',
        " { 'descr' : 'i2' ,\t'fortran_order' : True , 'shape' : ( 2 , 1 , ) } ",
    ],
)
def test_headers_as_other_writers_spell_them(tmp_path, header):
    content = b"\x93NUMPY\1\0" + len(header).to_bytes(2, "little") + header.encode() + b"abcd"
    (tmp_path / "a.npy").write_bytes(content)
    assert ls(tmp_path / "a.npy")["tensors"][0]["shape"] == [2, 1]
    assert cat(tmp_path / "a.npy", "a") == b"abcd"


@pytest.mark.parametrize(
    ("array", "cause"),
    [
        (np.array([{}], object), "pickled"),
        (np.zeros(2, [("a", "i4")]), "structured"),
        (np.zeros(2, "datetime64[s]"), "'<M8[s]'"),
        (np.zeros(2, "V2"), "raw bytes"),
    ],
)
def test_an_array_of_another_kind_is_refused_and_its_neighbours_are_read(tmp_path, array, cause):
    np.savez(tmp_path / "a.npz", odd=array, fine=np.arange(3, dtype="u1"))
    assert cause in refusal("cat", tmp_path / "a.npz", "odd")
    assert cause in refusal("convert", tmp_path / "a.npz", tmp_path / "out.npz")
    run("convert", tmp_path / "a.npz", tmp_path / "out.npy", "--exclude", "odd")
    assert np.load(tmp_path / "out.npy").tolist() == [0, 1, 2]


def test_written_members_are_aligned_also_in_a_pipe(tmp_path):
    arrays = {"x" * size: noise((size * 9000,), "int16") for size in range(1, 9)}
    np.savez(tmp_path / "in.npz", **arrays)
    run("convert", tmp_path / "in.npz", tmp_path / "out.npz")
    content = (tmp_path / "out.npz").read_bytes()
    assert run("convert", tmp_path / "in.npz", "-", "--to", "npz").stdout == content
    assert {content.index(array.tobytes()) % 64 for array in arrays.values()} == {0}


def test_more_members_than_a_plain_zip_counts(tmp_path):
    member = io.BytesIO()
    np.save(member, np.uint8(7))
    with zipfile.ZipFile(tmp_path / "in.npz", "w") as archive:
        for index in range(65540):
            archive.writestr(f"{index}.npy", member.getvalue())
    run("convert", tmp_path / "in.npz", tmp_path / "out.npz")
    with np.load(tmp_path / "out.npz") as written:
        assert (len(written), written["65539"]) == (65540, 7)


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_a_flipped_bit_is_never_copied(tmp_path, save):
    save(tmp_path / "a.npz", w=noise((50000,), "float32"))
    content = bytearray((tmp_path / "a.npz").read_bytes())
    content[150000] ^= 1
    (tmp_path / "a.npz").write_bytes(content)
    assert [(f["code"], f["path"]) for f in findings(tmp_path / "a.npz")] == [("checksum", "w.npy")]
    assert "CRC-32" in refusal("cat", tmp_path / "a.npz", "w")
    assert "CRC-32" in refusal("convert", tmp_path / "a.npz", tmp_path / "out.safetensors")
    assert "CRC-32" in refusal(
        "convert", tmp_path / "a.npz", tmp_path / "out.npy", "--dtype", "float64"
    )
    assert [path.name for path in tmp_path.iterdir()] == ["a.npz"]


def test_other_members_and_further_arrays_are_named_in_a_note(tmp_path):
    with open(tmp_path / "two.npy", "wb") as file:
        np.save(file, np.arange(2))
        np.save(file, np.arange(3))
    assert findings(tmp_path / "two.npy", status=0)[0]["code"] == "trailing_data"
    assert "follows the first array" in run("convert", tmp_path / "two.npy", tmp_path / "a.npz").err
    with zipfile.ZipFile(tmp_path / "a.npz", "a") as archive:
        archive.writestr("README", "text")
    assert "'README'" in run("convert", tmp_path / "a.npz", tmp_path / "b.npy").err
    assert "'README'" in refusal(
        "edit", tmp_path / "a.npz", tmp_path / "c.npz", "--rename", "two=x"
    )


def test_another_member_that_cannot_be_unpacked_is_compared_as_it_is(tmp_path):
    for name, text in ("a.npz", "one"), ("b.npz", "one"), ("c.npz", "two"):
        np.savez(tmp_path / name, x=np.arange(3))
        with zipfile.ZipFile(tmp_path / name, "a", zipfile.ZIP_BZIP2) as archive:
            archive.writestr("README", text)
    run("diff", tmp_path / "a.npz", tmp_path / "b.npz")
    assert "README" in run("diff", tmp_path / "a.npz", tmp_path / "c.npz", status=1).out


def test_names_that_numpy_would_confuse_are_refused(tmp_path):
    np.savez(tmp_path / "in.npz", a=1, b=2)
    assert "'a.npy'" in refusal(
        "edit", tmp_path / "in.npz", tmp_path / "out.npz", "--rename", "b=a.npy"
    )


def test_a_bool_that_is_neither_is_found(tmp_path):
    np.save(tmp_path / "b.npy", np.array([0, 1, 7], "u1").view(bool))
    assert "element 2 is 7" in findings(tmp_path / "b.npy")[0]["message"]
