"""The numeric element types, and running a test file on each CPU variant."""

import os
import subprocess
import sys

import ml_dtypes
import numpy as np
import pytest

SMALL_FLOATS = [
    "float16",
    "bfloat16",
    "float8_e4m3fn",
    "float8_e4m3fnuz",
    "float8_e5m2",
    "float8_e5m2fnuz",
    "float8_e8m0fnu",
    "float6_e2m3fn",
    "float6_e3m2fn",
    "float4_e2m1fn",
]
FLOATS = [*SMALL_FLOATS, "float32", "float64"]
INTEGERS = [f"{sign}int{bits}" for sign in ("", "u") for bits in (2, 4, 8, 16, 32, 64)]
NUMERIC = ["bool", *INTEGERS, *FLOATS, "complex64", "complex128"]


def bits_of(dtype):
    if dtype == "bool":
        return 1
    return (ml_dtypes.iinfo if dtype in INTEGERS else ml_dtypes.finfo)(np.dtype(dtype)).bits


def every_value(dtype):
    bits = bits_of(dtype)
    return np.arange(2**bits).astype("u1" if bits <= 8 else "u2").view(dtype)


def on_cpu(cpu, *arguments):
    """The output of a Python process whose kernels are those of `cpu`."""
    if "TENSLATE_CPU" in os.environ:
        pytest.skip("a variant is chosen already")
    settings = {"TENSLATE_CPU": cpu, "PYTHONPATH": os.pathsep.join(sys.path)}
    done = subprocess.run(
        [sys.executable, *map(str, arguments)],
        env=os.environ | settings,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout
