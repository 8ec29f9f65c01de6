"""Casts, against ml_dtypes and exact arithmetic."""

import ml_dtypes
import numpy as np
import pytest
import scipy.sparse
import tenslate
from numerics import FLOATS, INTEGERS, NUMERIC, SMALL_FLOATS, bits_of, every_value, on_cpu

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

POWERS = "float8_e8m0fnu"
SMALL = [dtype for dtype in NUMERIC if bits_of(dtype) <= 16]


def cast(values, dtype, saturate=False):
    return tenslate.tensor(values).astype(dtype, saturate=saturate).numpy()


def assert_same(actual, expected):
    """The same bits, but for those of a NaN."""
    assert actual.dtype == expected.dtype
    wide_actual, wide_expected = actual.astype("float64"), expected.astype("float64")
    np.testing.assert_array_equal(wide_actual, wide_expected)
    numbers = ~np.isnan(wide_expected)
    assert (np.signbit(wide_actual) == np.signbit(wide_expected))[numbers].all()


def assert_refused(values, dtype, saturate):
    """Tries those nearest to zero on each side, and a few more, each amid values that fit."""
    order = values[np.argsort(np.abs(values.astype("float64")))]
    negative = np.signbit(order.astype("float64"))
    for value in [*order[negative][:1], *order[~negative][:1], *order[-2:]]:
        amid = np.ones(40, values.dtype)
        amid[17] = value
        with pytest.raises(tenslate.Error, match=r"element \[17\] .* cannot hold"):
            cast(amid, dtype, saturate)


def float_outcome(exact, dtype):
    """For float32 values: the clamped result, what fits, and what fits when clamped."""
    about = ml_dtypes.finfo(dtype)
    finite = np.isfinite(exact)
    low = np.float32(2**-127) if dtype == POWERS else np.float32(max(float(about.min), -3.5e38))
    clamped = np.where(finite, np.clip(exact, low, np.float32(about.max)), exact)
    plain = exact.astype(dtype).astype("float64")
    fits = np.where(
        finite, np.isfinite(plain), (plain == exact) | np.isnan(plain) & np.isnan(exact)
    )
    if about.bits < 8:  # these have no NaN, so ml_dtypes always clamps
        tie = float(about.max) + 2.0 ** (np.floor(np.log2(float(about.max))) - about.nmant - 1)
        fits &= np.abs(exact) < tie
    expected = clamped.astype(dtype)
    if dtype == POWERS:  # ml_dtypes sends every subnormal float32 above 2^-127 up
        expected[(clamped < 1.5 * 2.0**-127)] = 2.0**-127
    return expected, fits, fits | finite


def integer_outcome(exact, dtype):
    about = ml_dtypes.iinfo(dtype)
    finite = np.isfinite(exact)
    rounded = np.rint(np.where(finite, exact, 0).astype(np.longdouble))
    clamped = np.clip(rounded, np.longdouble(about.min), np.longdouble(about.max))
    expected = clamped.astype("uint64" if about.min == 0 else "int64").astype(dtype)
    return expected, finite & (rounded == clamped), finite


def check_all(values, exact, dtype):
    if dtype == "bool":
        expected, fits, fits_clamped = exact != 0, np.isfinite(exact), np.isfinite(exact)
    else:
        outcome = integer_outcome if dtype in INTEGERS else float_outcome
        expected, fits, fits_clamped = outcome(exact, dtype)
    for saturate, kept in [(False, fits), (True, fits_clamped)]:
        actual = cast(values[kept], dtype, saturate)
        assert_same(actual, expected[kept])
        assert dtype not in INTEGERS or actual.tobytes() == expected[kept].tobytes()
        assert_refused(values[~kept], dtype, saturate)


@pytest.mark.parametrize("source", SMALL)
def test_every_value_of_a_small_type_to_every_type(source):
    values = every_value(source)
    for target in {"bool", *INTEGERS, *FLOATS} - {source}:
        check_all(values, values.astype("float32"), target)


def midpoints(dtype):
    """Between the type's neighbouring values, and past its ends."""
    steps = every_value(dtype).astype("float64")
    steps = np.unique(steps[np.isfinite(steps)])
    last = steps[-1] if dtype == POWERS else steps[-1] - steps[-2]
    steps = np.concatenate(
        [[] if dtype == POWERS else [-steps[-1] - last], steps, [steps[-1] + last]]
    )
    return (steps[1:] + steps[:-1]) / 2, steps


@pytest.mark.parametrize("target", SMALL_FLOATS)
def test_float32_on_every_rounding_boundary(target):
    marks = np.concatenate([*midpoints(target), [0, np.inf, -np.inf, np.nan]]).astype("float32")
    values = np.concatenate([marks, np.nextafter(marks, np.inf), np.nextafter(marks, -np.inf)])
    check_all(values, values, target)


@pytest.mark.parametrize("target", SMALL_FLOATS)
def test_float64_is_rounded_once(target):
    ties, steps = midpoints(target)
    for toward, expected in [(np.inf, steps[2:-1]), (-np.inf, steps[1:-2])]:
        actual = cast(np.nextafter(ties[1:-1], toward), target)
        np.testing.assert_array_equal(actual.astype("float64"), expected)


@pytest.mark.parametrize("source", ["int32", "uint32", "int64", "uint64"])
@pytest.mark.parametrize(("target", "digits"), [("bfloat16", 8), ("float32", 24), ("float64", 53)])
def test_wide_integers_are_rounded_once(source, target, digits):
    values, expected = [1], [1]
    for top in range(digits + 1, np.iinfo(source).bits - source.startswith("int")):
        step = 2 ** (top - digits + 1)
        for start, tie_goes_up in [(2**top, False), (2**top + step, True)]:
            values += [start + step // 2 + nudge for nudge in (-1, 0, 1)]
            expected += [start, start + step * tie_goes_up, start + step]
    for sign in [1, -1] if source.startswith("int") else [1]:
        actual = cast(np.array([sign * value for value in values], source), target)
        assert [sign * int(value) for value in actual.astype("float64")] == expected


@pytest.mark.parametrize("source", ["int32", "uint32", "int64", "uint64", "float32", "float64"])
def test_wide_types_at_the_ends_of_every_integer_type(source):
    marks = [
        sign * 2**power + nudge for sign in (1, -1) for power in range(66) for nudge in (-1, 0)
    ]
    if source in INTEGERS:
        about = np.iinfo(source)
        values = np.array([mark for mark in marks if about.min <= mark <= about.max], source)
    else:
        values = np.array([*marks, np.nan, np.inf, -np.inf, 1e38], source)
        values = np.concatenate([values + nudge for nudge in (0, 0.25, 0.5, -0.5)])
    for target in set(INTEGERS) - {source}:
        check_all(values, values.astype(np.longdouble), target)


def test_float64_to_float32():
    largest = float(np.finfo("float32").max)
    values = np.array([0.1, -1e-45, 1e-50, np.inf, np.nan, np.nextafter(largest + 2.0**103, 0)])
    assert_same(cast(values, "float32"), values.astype("float32"))
    assert_refused(np.array([largest + 2.0**103, -1e300]), "float32", False)
    for target in ["float32", "bfloat16", "float16"]:
        top = float(ml_dtypes.finfo(target).max)
        assert cast(np.array([1e300, -1e300]), target, True).tolist() == [top, -top]


def test_complex():
    values = np.arange(3000) * (0.1 - 0.3j)
    np.testing.assert_array_equal(cast(values, "complex64"), values.astype("complex64"))
    np.testing.assert_array_equal(cast(np.arange(3000), "complex64"), np.arange(3000))
    np.testing.assert_array_equal(cast(np.arange(3000) + 0j, "int16"), np.arange(3000))
    with pytest.raises(tenslate.Error, match=r"\[1\] .* is 0.1-0.3j, .* use keep="):
        cast(values, "float64")
    with pytest.raises(tenslate.Error, match=r"\[1\] .* is 1\+1e\+300j, .* use saturate="):
        cast(np.array([0, 1 + 1e300j]), "complex64")


@pytest.mark.parametrize(("source", "target"), [("float32", "float6_e2m3fn"), ("int4", "float64")])
def test_a_large_tensor_and_its_parts(source, target):
    values = np.random.default_rng(0).integers(-7, 8, 2_500_003, "int8").astype(source)
    tensor, expected = tenslate.tensor(values).astype(target), values.astype("f4").astype(target)
    assert tensor.numpy().tobytes() == expected.tobytes()
    for part in [slice(1, 2), slice(3, 1030), slice(-5, None)]:
        assert tensor[part].numpy().tobytes() == expected[part].tobytes()


def test_the_first_misfit_is_named_with_the_option_that_helps():
    values = np.ones((3000, 1000), "float32")
    values[2000, 7], values[2900, 1] = 70000, 80000
    with pytest.raises(tenslate.Error, match=r"\[2000, 7\] .* 70000, which float16 .* saturate="):
        cast(values, "float16")
    values[0, 1] = np.inf
    with pytest.raises(tenslate.Error, match=r"\[0, 1\] .* is inf, .*; use keep="):
        cast(values, "float8_e4m3fn", saturate=True)


def test_a_tensor_may_not_vanish():
    values = np.zeros(100_000, "float32")
    assert not cast(values, "float16").any()
    values[-1] = -1e-10
    for target in ["float16", "float4_e2m1fn", "int8"]:
        with pytest.raises(tenslate.Error, match=f"would become zero in {target}"):
            cast(values, target)
    values[-2] = 1
    assert cast(values, "float16").sum() == 1


def test_sparse_duplicates_are_merged_first():
    matrix = scipy.sparse.coo_array(([1e5, 2.5, -1e5 + 3], ([4, 0, 4], [2, 1, 2])), (5, 2**40))
    result = tenslate.tensor(matrix).astype("int8")
    assert (result.layout, result.nnz) == ("coo", 2)
    assert result.to_scipy().data.tolist() == [2, 3]


@pytest.mark.parametrize("layout", ["coo", "csr", "csc", "csf"])
def test_a_sparse_misfit_is_named_by_its_coordinates(layout):
    dense = np.eye(6, 9)
    dense[4, 7] = 1e9
    sparse = tenslate.tensor(dense).to_layout(layout)
    with pytest.raises(tenslate.Error, match=r"element \[4, 7\]"):
        sparse.astype("float16").numpy()
    with pytest.raises(tenslate.Error, match="has no zero"):
        sparse.astype(POWERS).numpy()
    clamped = sparse.astype("float16", saturate=True)
    assert clamped.layout == layout
    np.testing.assert_array_equal(clamped.numpy(), dense.clip(0, 65504))


def test_strings_are_not_cast():
    with pytest.raises(tenslate.Error, match="cannot cast string to int8"):
        cast(np.array(["1"]), "int8")


@pytest.mark.parametrize("cpu", ["portable", "avx2"])
def test_on_another_cpu(cpu):
    assert " passed" in on_cpu(cpu, "-m", "pytest", "-qx", "-p", "no:cacheprovider", __file__)
