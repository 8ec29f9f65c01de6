"""Matrix Market and FROSTT, against SciPy and NumPy."""

import gzip
import os
import zlib
from decimal import Decimal
from random import Random

import numpy as np
import pytest
import scipy.io
import scipy.sparse as sp
import tenslate
from command import findings, ls, refusal, run
from hypothesis import given
from hypothesis import strategies as st
from test_sparse import coo_arrays

BANNER = "%%MatrixMarket matrix coordinate real general\n"
INTEGERS = BANNER.replace("real", "integer")
SYMMETRIC = BANNER.replace("general", "symmetric")
SKEW = INTEGERS.replace("general", "skew-symmetric")
CLEAN = BANNER + "2 3 2\n1 3 150\n2 1 -0.25\n"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("text")


def dense_of(array):
    return array.toarray() if sp.issparse(array) else array


def read(text, **options):
    (array,) = tenslate.load(text.encode() if isinstance(text, str) else text, **options).values()
    return array


@given(coo_arrays((2, 2)), st.sampled_from(["coo", "csr", "csc", "dense"]), st.booleans())
def test_scipy_reads_our_matrices(folder, array, layout, gzipped):
    path = folder / ("m.mtx.gz" if gzipped else "m.mtx")
    tenslate.save(path, {"m": array.asformat("array" if layout == "dense" else layout)})
    np.testing.assert_array_equal(dense_of(tenslate.load(path)["m"]), array.toarray())
    if all(array.shape):  # SciPy divides by the number of rows
        np.testing.assert_array_equal(dense_of(scipy.io.mmread(path)), array.toarray())


@pytest.mark.parametrize("symmetry", ["general", "symmetric", "skew-symmetric", "hermitian"])
@pytest.mark.parametrize("field", ["real", "integer", "complex", "pattern"])
@pytest.mark.parametrize("form", [sp.coo_array, np.asarray])
def test_we_read_scipys_matrices(folder, symmetry, field, form):
    random = np.random.default_rng(0)
    dense = random.standard_normal((6, 6)) * (random.random((6, 6)) < 0.5)
    dense = {"integer": (dense * 1e17).astype(int), "complex": dense * (1 + 3j)}.get(field, dense)
    mirror = {"symmetric": dense.T, "skew-symmetric": -dense.T, "hermitian": dense.conj().T}
    field = "real" if field == "pattern" and form is np.asarray else field
    path = folder / "m.mtx"
    scipy.io.mmwrite(path, form(dense + mirror.get(symmetry, 0)), field=field, symmetry=symmetry)
    expected = dense_of(scipy.io.mmread(path))
    np.testing.assert_array_equal(dense_of(tenslate.load(path)["m"]), expected, strict=True)


@given(coo_arrays(), st.sampled_from(["t.tns", "t.tns.gz"]), st.sampled_from(["", ":extended"]))
def test_tns_keeps_its_shape(folder, array, name, variant):
    array = array.real
    tenslate.save(folder / name, {"t": array}, to="tns" + variant)
    np.testing.assert_array_equal(tenslate.load(folder / name)["t"].toarray(), array.toarray())
    if array.nnz and not variant:
        *coords, values = np.loadtxt(folder / name, dtype=int, ndmin=2).T
        listed = sp.coo_array((values, np.array(coords) - 1), shape=array.shape)
        np.testing.assert_array_equal(listed.toarray(), array.toarray())


@pytest.mark.parametrize("name", ["m.mtx", "m.mtx.gz", "m.tns", "m.tns.gz"])
@pytest.mark.parametrize("dtype", ["float64", "float32", "int64", "uint64", "int8"])
def test_values_of_any_bits_survive_on_many_threads(folder, name, dtype):
    random = np.random.default_rng(0)
    count = 40_000
    values = np.frombuffer(random.bytes(count * np.dtype(dtype).itemsize), dtype)
    columns = (10 ** (random.random(count) * 17)).astype(np.int64)
    array = sp.coo_array((values, (np.arange(count), columns)), shape=(count, 10**17))
    tenslate.save(folder / name, {"m": array}, threads=3)
    results = [tenslate.load(folder / name, threads=3)["m"]]
    if name == "m.mtx":
        results.append(scipy.io.mmread(folder / name))
    for result in results:
        np.testing.assert_array_equal(result.coords, array.coords)
        with np.errstate(invalid="ignore"):
            np.testing.assert_array_equal(result.data, values.astype(result.dtype))
        assert result.dtype.kind == values.dtype.kind


def test_decimals_round_as_in_python():
    random = Random(0)

    def digits(most):
        return "".join(random.choices("0123456789", k=random.randint(1, most)))

    numbers = [
        random.choice(["", "-", " "])
        + random.choice([digits(1), digits(1), digits(22), "0", "." + digits(3)][: 4 + i % 2])
        + ("" if i % 2 else random.choice([".", "." + digits(22), "." + digits(22)]))
        + random.choice(["", f"E{random.randint(-9, 9):+}", f"e{random.randint(-345, 280)}"])
        for i in range(20_000)
    ]
    text = f"{BANNER}1 1 {len(numbers)}\n" + "".join(f"1 1 {number}\n" for number in numbers)
    assert read(text).data.tobytes() == np.array([float(n) for n in numbers]).tobytes()


@pytest.mark.parametrize("cpu", ["portable", "avx2"])
def test_each_parser_takes_awkward_numbers_in_awkward_lines(folder, cpu):
    random = Random(1)

    def near_a_tie():
        low = random.random() * 10.0 ** random.randint(-320, 15)
        tie = (Decimal(low) + Decimal(np.nextafter(low, 1e99))) / 2
        return f"{tie:.{random.randint(14, 20)}e}"

    def odd():
        digits = "".join(random.choices("0019", k=random.choice([1, 8, 9, 16, 17, 19, 20, 70])))
        point = random.randint(0, len(digits))
        exponent = random.choice(["", "e-0000000007", "E+1", "e-" + digits])
        return digits[:point] + random.choice([".", ""]) + digits[point:] + exponent

    def gap():
        return random.choice([" ", " ", "\t", " " * random.randint(2, 70)])

    numbers = [random.choice(["", "-", "+"]) + make() for make in [near_a_tie, odd] * 4000]
    ends = random.choices(["\n", "\n", "\r\n", " \n", "\n\n", "\n\t"], k=len(numbers))
    lines = [f"{i + 1:0{i % 22}}{gap()}1{gap()}{n}{ends[i]}" for i, n in enumerate(numbers)]
    source, out = folder / "awkward.mtx", folder / f"{cpu}.npz"
    source.write_text(f"{BANNER}{len(lines)} 1 {len(lines)}\n" + "".join(lines))
    run("convert", source, out, env=os.environ | {"TENSLATE_CPU": cpu})
    assert sp.load_npz(out).row.tolist() == list(range(len(lines)))
    assert sp.load_npz(out).data.tobytes() == np.array([float(n) for n in numbers]).tobytes()


def test_digits_are_the_shortest(folder):
    tenslate.save(folder / "m.mtx", {"m": np.array([[0.1, 1e22], [1 / 3, -np.inf]])})
    assert (folder / "m.mtx").read_text().split()[-4:] == ["0.1", repr(1 / 3), "1e+22", "-inf"]


@pytest.mark.parametrize(
    "text",
    [
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        "\ufeff" + CLEAN,
        CLEAN.replace(" ", "\t"),
        CLEAN.replace(" ", "   ").replace("\n", " \n "),
        "\n" + CLEAN.replace("\n", "\n\n"),
        CLEAN.rstrip(),
        CLEAN.replace("\n", "\n% a comment, 1 2 3\n"),
        CLEAN.replace("\n", " % a comment\n"),
        CLEAN.replace("\n", "\n%" + "long " * 9000 + "\n"),
        CLEAN.upper(),
        CLEAN.lower()[1:],
        CLEAN.replace("real", "double"),
        CLEAN.replace("150", "+150.").replace("0.25", ".25"),
        CLEAN.replace("150", "1.5D+02").replace("0.25", "2.5d-1"),
        CLEAN.replace("1 3 150", "1.0 3e+00 1.5e2").replace("2 3 2", "2e0 003 +2"),
        gzip.compress(CLEAN[:50].encode()) + gzip.compress(CLEAN[50:].encode()) + bytes(9),
    ],
    ids=lambda text: repr(text[-40:]),
)
def test_text_as_people_write_it(text):
    assert read(text).toarray().tolist() == [[0, 0, 150], [-0.25, 0, 0]]


@pytest.mark.parametrize(
    ("field", "value"),
    [
        ("1e+05", 100_000),
        ("-2.50D1", -25),
        ("1200e-2", 12),
        ("-0.0", 0),
        ("9.007199254740993e15", 2**53 + 1),
        ("-9223372036854775808", -(2**63)),
    ],
)
def test_integers_are_exact(field, value):
    assert read(f"{INTEGERS}1 1 1\n1 1 {field}").data.tolist() == [value]


def test_either_triangle_may_hold_an_entry():
    expected = [[0, 5, 6], [5, 0, 0], [6, 0, 0]]
    assert read(SYMMETRIC + "3 3 2\n2 1 5\n1 3 6\n").toarray().tolist() == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (INTEGERS + "1 1 1\n1 1 1.5\n", "line 3: the value '1.5' is not an integer"),
        (INTEGERS + "1 1 1\n1 1 9223372036854775808\n", "line 3: .* does not fit in int64"),
        (BANNER + "1 1 1\n\n%\n1 1 1,5\n", "line 5: the value '1,5' has a comma"),
        (BANNER + "1 1 1\r\n1 1 1.5x\r\n", "line 3: the value '1.5x' is not a number"),
        (BANNER + "1 1 1\n1 1 -\n", "line 3: the value '-' is not a number"),
        (BANNER + "1 1 1\n1 1 .e1\n", "line 3: the value '.e1' is not a number"),
        (BANNER + "1 1 1\n1 1 1e\n", "line 3: the value '1e' is not a number"),
        (BANNER + "1 1 1\n1 1-1\n", "line 3: an entry has 3 fields"),
        (BANNER + "1 1 1\n1 1 1e999\n", "line 3: .* is too large for float64"),
        (BANNER + "1 1 1\n0 1 1\n", "line 3: an index is 0"),
        (BANNER + "1 1 1\n1 -1 1\n", "line 3: the index '-1' is negative"),
        (BANNER + "1 1 1\n1 2 1\n", r"line 3: the index 2 .* outside the shape \[1, 1\]"),
        (BANNER + "1 1 1\n1 1\n", "line 3: an entry has 3 fields"),
        (BANNER + "1 1 1\n1 1 1 1\n", "line 3: an entry has 3 fields"),
        (BANNER + "1 1 2\n1 1 1\n", "line 3: the file ends after 1 of the 2 entries"),
        (BANNER + "1 1 99999999999999\n1 1 1\n", "line 3: the file ends after 1 of"),
        (BANNER + "1 1 1\n1 1 1\n\n1 1 1\n", "line 5: there are more entries than the 1"),
        (SYMMETRIC + "2 2 3\n2 1 5\n%\n1 2 5\n2 2 1\n", "line 5: this entry mirrors"),
        (SYMMETRIC + "2 3 0\n", "line 2: a symmetric matrix must be square"),
        (SKEW + "2 2 1\n1 1 4\n", "line 3: .* only zeros on its diagonal"),
        (SKEW + "2 2 1\n2 1 -9223372036854775808\n", "line 3: .* negative does not fit"),
        (BANNER + "2 2\n", "line 2: expected the numbers of rows, columns and entries"),
        (BANNER.replace("matrix", "vector"), "line 1: the banner has 'vector'"),
        ("1 1 1.5\n1 2\n", "line 2: an entry has 3 fields"),
        ("1 1 1.5\n2 0 1\n", "line 2: an index is 0.*tns:zero-based"),
        ("3 2\n4 4 4\n1 1 1 1.5\n", "line 3: the file ends after 1 of the 2"),
        ("2 1\n4 4\n5 1 1.5\n", "line 3: the index 5"),
    ],
)
def test_what_is_ambiguous_is_refused_with_its_line(text, message):
    with pytest.raises(tenslate.Error, match=message):
        read(text)


@pytest.mark.parametrize("pack", [bytes, lambda data: gzip.compress(data, 1)])
def test_lines_are_counted_across_threads_and_batches(pack):
    count = 1_500_000
    text = f"{BANNER}1 1 {count}\n".encode() + b"1 1 1.5\r\n" * count
    assert read(pack(text), threads=2).nnz == count
    assert read(pack(text[text.index(b"1 1 1.5") :]), threads=2).data.sum() == 1.5 * count
    with pytest.raises(tenslate.Error, match=f"line {count + 3}: there are more"):
        read(pack(text + b"1 1 2\n1 1 x\n"), threads=2)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("# made by hand\n1 2 1.5\n2 1 2\n1 2 1\n", [[0, 2.5], [2, 0]]),
        ("2 1\n3 4\n", [0.0, 1, 4]),
        ("2 1\n3 4\n1 5\n", [5.0, 1, 4]),
        ("# extended FROSTT format\n2 1\n2 3\n1 2 7\n", [[0.0, 7, 0], [0, 0, 0]]),
        ("1 1\n3\n2 7\n", [0.0, 7, 0]),
        ("2 0\n1 2\n", [[0.0, 0]]),
        ("0 1 5\n1 0 6\n", [[0.0, 5], [6, 0]]),
        ("1 9007199254740993\n2 3\n", [2**53 + 1, 3]),
        ("1 1e300\n2 0.5\n", [1e300, 0.5]),
    ],
)
def test_forms_of_tns(text, expected):
    np.testing.assert_array_equal(read(text).toarray(), np.array(expected), strict=True)


def test_an_integer_sum_that_overflows_is_not_loaded():
    with pytest.raises(tenslate.Error, match="no sum that fits in int64"):
        read(INTEGERS + f"1 1 2\n1 1 {2**63 - 1}\n1 1 1\n")


@pytest.mark.parametrize("variant", ["tns", "tns:extended"])
def test_entries_that_look_like_an_extended_header(folder, variant):
    tenslate.save(folder / "v.tns", sp.coo_array(([0.0, 4.0], ([1, 2],)), shape=(3,)), to=variant)
    assert tenslate.load(folder / "v.tns")["v"].toarray().tolist() == [0, 0, 4]


def test_a_variant_that_the_file_contradicts_is_refused():
    with pytest.raises(tenslate.Error, match="without a header"):
        read("2 1\n3 4\n1 1 5\n", format="tns:zero-based")
    with pytest.raises(tenslate.Error, match="line 1: extended FROSTT starts with"):
        read("1 2\n3 4\n", format="tns:extended")


def test_a_misspelt_banner_is_quoted():
    with pytest.raises(tenslate.Error, match=r"line 1: .* not '%%Matrix Market"):
        read(CLEAN.replace("MatrixMarket", "Matrix Market"), format="mtx")


def test_tns_origin_and_wide_indices():
    assert read("0 1 5\n", **{"from": "tns:zero-based"}).toarray().tolist() == [[0, 5]]
    assert read("1 1 5\n3000000000 2 6\n").row.tolist() == [0, 2_999_999_999]


def test_formats_are_known_by_content(tmp_path):
    for name, data, expected in [
        ("a.bin", CLEAN.encode(), "mtx"),
        ("b.tns", gzip.compress(CLEAN.encode()), "mtx"),
        ("c.tns", b"1 1 1 2.5\n", "tns"),
        ("d.tns", gzip.compress(b"# note\n1 1 1 2.5\n"), "tns"),
    ]:
        (tmp_path / name).write_bytes(data)
        assert ls(tmp_path / name)["format"] == expected
    (tmp_path / "bare.mtx").write_text(CLEAN.removeprefix(BANNER))
    assert "starts with a banner" in refusal("ls", tmp_path / "bare.mtx")
    (tmp_path / "wide.mtx").write_text(CLEAN, "utf-16")
    assert "UTF-16" in refusal("ls", tmp_path / "wide.mtx")


def test_listing_reads_only_the_header(tmp_path):
    (tmp_path / "m.mtx").write_text(BANNER + "5 6 7\nnonsense\n")
    (listed,) = ls(tmp_path / "m.mtx")["tensors"]
    assert (listed["name"], listed["shape"], listed["nnz"]) == ("m", [5, 6], 7)
    assert [finding["code"] for finding in findings(tmp_path / "m.mtx")] == ["bad_entry"]


def test_damaged_gzip_is_never_read():
    packed = gzip.compress(CLEAN.encode())
    for damaged in [*(packed[:size] for size in range(2, len(packed))), packed + b"more"]:
        with pytest.raises(tenslate.Error, match="gzip data is"):
            read(damaged, **{"from": "mtx"})
    with pytest.raises(tenslate.Error, match="CRC-32"):
        read(packed[:-8] + bytes(4) + packed[-4:], **{"from": "mtx"})


def test_our_gzip_is_one_member(tmp_path):
    array = sp.random_array((300, 300), density=0.5, rng=0)
    for name in ("m.mtx", "m.mtx.gz"):
        tenslate.save(tmp_path / name, {"m": array})
    unpacked = zlib.decompress((tmp_path / "m.mtx.gz").read_bytes(), wbits=31)
    assert unpacked == (tmp_path / "m.mtx").read_bytes()


def test_what_the_formats_cannot_hold(tmp_path):
    cube, out = tmp_path / "cube.npy", tmp_path / "out.tns"
    np.save(cube, np.ones((2, 2, 2)))
    assert "mtx holds a matrix" in refusal("convert", cube, tmp_path / "out.mtx")
    assert "--layout coo" in refusal("convert", cube, out)
    np.save(cube, np.ones(2, complex))
    assert "complex128" in refusal("convert", cube, out, "--layout", "coo")
    (tmp_path / "m.mtx").write_text(CLEAN.replace("\n", "\n% by hand\n", 1))
    assert "the comments" in run("convert", tmp_path / "m.mtx", out).err
