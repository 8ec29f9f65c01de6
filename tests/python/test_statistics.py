"""Statistics, `show` and `ls --stats`."""

import math
import statistics

import numpy as np
import pytest
import scipy.sparse
import tenslate
from command import ls, refusal, run
from numerics import NUMERIC, SMALL_FLOATS, bits_of, every_value, on_cpu


def measure(values):
    return tenslate.tensor(values).statistics()


def assert_statistics(found, values):
    wide = np.abs(values.astype("c16")) if values.dtype.kind == "c" else values.astype("f8")
    finite = wide[np.isfinite(wide)]
    assert (found.minimum, found.maximum) == pytest.approx((finite.min(), finite.max()), rel=1e-15)
    assert found.mean == pytest.approx(finite.mean(), rel=1e-12, abs=1e-13 * finite.std())
    assert found.deviation == pytest.approx(finite.std(), rel=1e-12)
    assert found[4:] == ((wide == 0).sum(), np.isnan(wide).sum(), np.isinf(wide).sum())


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("dtype", NUMERIC)
def test_every_type(dtype):
    random = np.random.default_rng(0)
    if bits_of(dtype) <= 16:
        values = random.choice(every_value(dtype), 10_007)
    else:
        values = (random.integers(0, 50, 10_007) * (1 - 2j if "complex" in dtype else 3)).astype(
            dtype
        )
    assert_statistics(measure(values), values)


def test_a_mean_that_dwarfs_the_deviation():
    values = 1e12 + np.random.default_rng(0).standard_normal(20_000)
    assert measure(values).deviation == pytest.approx(statistics.pstdev(values.tolist()), rel=1e-6)


@pytest.mark.parametrize("size", [1.7e308, 1e200, 1e-200, 1e-320])
def test_values_whose_squares_no_double_holds(size):
    found = measure(np.array([size, -size] * 3000))
    assert found[:4] == (
        -size,
        size,
        pytest.approx(0, abs=size * 1e-14),
        pytest.approx(size, 1e-13, 0),
    )


def test_no_finite_value():
    for values in [[], [np.nan, np.inf, -np.inf]]:
        found = measure(np.array(values))
        assert all(map(math.isnan, found[:4]))
        assert found[4:] == (0, len(values) // 3, len(values) // 3 * 2)


@pytest.mark.parametrize("layout", ["coo", "csr", "csc", "csf"])
def test_sparse_zeros_count(layout):
    dense = np.triu(np.arange(1.0, 61).reshape(6, 10))
    dense[1, 5] = np.nan
    assert_statistics(tenslate.tensor(dense).to_layout(layout).statistics(), dense)


def test_a_huge_sparse_tensor_with_duplicates():
    matrix = scipy.sparse.coo_array(([1.0, 2, -2, 5], ([0, 7, 7, 0], [1, 3, 3, 1])), (2**30, 2**30))
    found = measure(matrix)
    assert found[:3] == (0, 6, 6 / 2**60)
    assert (found.deviation, found.zeros) == (pytest.approx(6 / 2**30), 2**60 - 1)


def test_the_bits_depend_on_neither_threads_nor_cpu(tmp_path):
    path, values = tmp_path / "w.npy", np.random.default_rng(0).standard_normal(3_000_001, "f4")
    values[::50_000] = np.nan
    np.save(path, values)
    found = tenslate.open(path, threads=1)["w"].statistics()
    assert_statistics(found, values)
    assert tenslate.open(path, threads=5)["w"].statistics() == found
    program = f"import tenslate; print(tenslate.open({str(path)!r})['w'].statistics())"
    assert on_cpu("portable", "-c", program).strip() == str(found)


def test_ls_stats(tmp_path):
    path = tmp_path / "a.npz"
    np.savez(
        path,
        signed=np.array([2**63 - 1, 0, 1 - 2**63]),
        words=np.array(["a"]),
        unsigned=np.array([2**64 - 1, 2**64 - 2], "u8"),
        odd=np.array([np.nan], "f2"),
        tenth=np.array([0.1], "f4"),
    )
    found = {tensor["name"]: tensor["statistics"] for tensor in ls(path, "--stats")["tensors"]}
    assert (found["signed"]["minimum"], found["signed"]["maximum"]) == (1 - 2**63, 2**63 - 1)
    assert (found["unsigned"]["minimum"], found["unsigned"]["maximum"]) == (2**64 - 2, 2**64 - 1)
    assert found["words"] is None
    assert (found["odd"]["mean"], found["odd"]["nans"]) == (None, 1)
    assert found["tenth"]["maximum"] == float(np.float32(0.1))
    last = run("ls", path, "--stats").out.splitlines()[-1]
    assert last.split()[-7:] == ["0.1", "0.1", "0.1", "0", "0", "0", "0"]


def shown(tmp_path, values, name="w.safetensors"):
    """What `show` prints, without its heading and statistics."""
    tenslate.save(tmp_path / name, {"w": values})
    parts = run("show", tmp_path / name, "w").out.rstrip("\n").split("\n\n")[1:]
    return "\n\n".join(parts[:-1] if "Zeros" in parts[-1] else parts)


@pytest.mark.parametrize(
    "shape", [(), (0,), (3, 0), (1000,), (1001,), (4, 5), (2, 3, 4, 2), (7, 6, 30), (1, 2000)]
)
def test_show_prints_as_numpy_does(tmp_path, shape):
    values = np.arange(math.prod(shape)).reshape(shape) - 5
    assert shown(tmp_path, values) == np.array2string(values, max_line_width=100)


def test_show_each_kind_of_element(tmp_path):
    assert shown(tmp_path, np.array([0.1, -25, np.nan], "f4")) == "[  0.1 -25   nan  ]"
    assert shown(tmp_path, np.array([2**64 - 1], "u8")) == "[18446744073709551615]"
    assert shown(tmp_path, np.array([1 - 0.5j], "c8")) == "[1-0.5j]"
    assert shown(tmp_path, np.array([True, False])) == "[ True False]"
    words = np.array(["\x1b[2J", *"b" * 2000, "é"])
    assert shown(tmp_path, words, "w.npz") == r"['\x1b[2J' 'b' 'b' ... 'b' 'b' 'é']"


@pytest.mark.parametrize("dtype", [*SMALL_FLOATS, "int4", "uint2"])
def test_show_small_types(tmp_path, dtype):
    values = np.resize(every_value(dtype)[1:][:50], 1003)
    cells = shown(tmp_path, values, "w.pb").strip("[]").replace("...", "").split()
    expected = values[[0, 1, 2, -3, -2, -1]].astype("f8")
    np.testing.assert_allclose(np.array(cells, float), expected, rtol=1e-5)


def test_show_many_short_axes_stays_short(tmp_path):
    assert 4096 <= shown(tmp_path, np.ones((2,) * 20, "u1")).count("1") <= 8000


def test_show_sparse_entries(tmp_path):
    at = np.arange(30)[::-1]
    matrix = scipy.sparse.coo_array((at / 2, (at, at * 10**10)), (10**12, 10**12))
    lines = [line.split() for line in shown(tmp_path, matrix, "w.npz").splitlines()]
    assert (len(lines), lines[10]) == (21, ["..."])
    assert (lines[1], lines[-1]) == (
        ["[1,", "10000000000]", "0.5"],
        ["[29,", "290000000000]", "14.5"],
    )


def test_show_an_unknown_name(tmp_path):
    np.savez(tmp_path / "a.npz", a=[1], b=[2])
    assert "'c'" in refusal("show", tmp_path / "a.npz", "c")
