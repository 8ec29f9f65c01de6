"""Random tables, and the tensors that a table as pyarrow reads it should give."""

import re

import numpy as np
import pyarrow as pa
import pytest
import tenslate
from numpy.testing import assert_array_equal

NUMBERS = [pa.from_numpy_dtype(np.dtype(code)) for code in "?bBhHiIqQefd"]
WORDS = ["", "a", "naïve", "twelve bytes", "longer than twelve bytes", "longer than that " * 9]
LISTS = pa.ListType, pa.LargeListType, pa.FixedSizeListType, pa.ListViewType, pa.LargeListViewType
STRINGS = [pa.string(), pa.large_string(), pa.string_view()]
BYTES = [pa.binary(), pa.large_binary(), pa.binary_view()]


def random_leaf(rng, kind, count, nulls):
    mask = rng.random(count) < nulls
    if kind in STRINGS:
        words = [WORDS[i] + "x" * (j % 3) for j, i in enumerate(rng.integers(0, 6, count))]
        return pa.array(words, pa.string(), mask=mask).cast(kind)
    dtype = np.dtype(kind.to_pandas_dtype())
    if dtype.kind in "iu" and rng.random() < 0.5:
        values = np.frombuffer(rng.bytes(count * dtype.itemsize), dtype)
    elif dtype.kind == "f" and rng.random() < 0.5:
        values = rng.standard_normal(count).astype(dtype)
    else:  # few values, in runs
        values = np.repeat(rng.integers(0, 5, count), rng.integers(1, 20, count))[:count]
    return pa.array(values.astype(dtype), mask=mask)


def random_array(rng, count, depth, oddness, leaves):
    """`oddness` is the chance that a field has nulls, or lists of other lengths."""
    nulls = rng.choice([0.02, 0.5]) if rng.random() < oddness else 0
    form = rng.choice(
        ["leaf", "list", "large", "fixed", "struct", "dictionary"] if depth else ["leaf"]
    )
    if form in ("leaf", "dictionary"):
        kind = leaves[rng.integers(len(leaves))]
        if pa.types.is_floating(kind) and rng.random() < 0.5:
            nulls = rng.choice([0.02, 0.5, 1])
        array = random_leaf(rng, kind, count, nulls)
        return array.dictionary_encode() if form == "dictionary" and kind == pa.string() else array
    mask = pa.array(rng.random(count) < nulls) if nulls else None
    if form == "struct":
        fields = [random_array(rng, count, depth - 1, oddness, leaves) for _ in "ab"]
        return pa.StructArray.from_arrays(fields, "ab", mask=mask)
    length = int(rng.choice([1, 2, 3, 17]))
    if form == "fixed":
        items = random_array(rng, count * length, depth - 1, oddness, leaves)
        return pa.FixedSizeListArray.from_arrays(items, length)
    lengths = np.full(count, length if rng.random() < 0.95 else 0)
    if count > 1 and length and rng.random() < oddness:
        # The total stays the same half the time, so that no count gives it away.
        first, second = rng.choice(count, 2, replace=False)
        lengths[second] -= lengths[second] > 0 and rng.random() < 0.5
        lengths[first] += 1
    if mask is not None:
        lengths[mask.to_numpy(zero_copy_only=False)] = 0
    items = random_array(rng, int(lengths.sum()), depth - 1, oddness, leaves)
    kind = pa.ListArray if form == "list" else pa.LargeListArray
    return kind.from_arrays(np.append(0, lengths.cumsum()), items, mask=mask)


def random_table(rng, leaves=(*NUMBERS, *STRINGS[:2] * 2), depth=3):
    rows = int(rng.choice([0, 1, 2, 9, 70, 150], p=[0.04, 0.06, 0.1, 0.2, 0.3, 0.3]))
    return pa.table({f"c{i}": random_array(rng, rows, depth, 0.15, leaves) for i in range(5)})


class Odd(Exception):
    """A row that no tensor can hold."""


def leaves_of(kind, name, steps=()):
    """For each tensor: its name, its type, and the lists and struct fields on the way to it."""
    if isinstance(kind, pa.BaseExtensionType):
        yield from leaves_of(kind.storage_type, name, steps)
    elif isinstance(kind, pa.DictionaryType):
        yield from leaves_of(kind.value_type, name, steps)
    elif isinstance(kind, LISTS) and not isinstance(kind, pa.MapType):
        yield from leaves_of(kind.value_type, name, (*steps, kind))
    elif isinstance(kind, pa.StructType) and kind.num_fields:
        for field in kind:
            yield from leaves_of(field.type, f"{name}.{field.name}", (*steps, field.name))
    else:
        yield name, kind, steps


def gather(value, steps, kind, lengths, out):
    """Appends the leaves of one row to `out`. The first list at each level sets its length."""
    if value is None:
        if not pa.types.is_floating(kind) or any(isinstance(step, LISTS) for step in steps):
            raise Odd
        out.append(np.nan)
    elif not steps:
        out.append(value)
    elif isinstance(steps[0], str):
        gather(value[steps[0]], steps[1:], kind, lengths, out)
    else:
        length = lengths.setdefault(len(steps), len(value))
        for item in value[:length]:
            gather(item, steps[1:], kind, lengths, out)
        if len(value) != length:
            raise Odd


def as_text(value):
    try:
        return value.decode() if isinstance(value, bytes) else value
    except UnicodeDecodeError:
        return value


def tensor_of(rows, kind, steps):
    """An array, or else the first odd row."""
    lengths, values = {}, []
    for index, row in enumerate(rows):
        try:
            gather(row, steps, kind, lengths, values)
        except Odd:
            return index
    shape = [len(rows)] + [
        getattr(step, "list_size", lengths.get(len(steps) - i, 0))
        for i, step in enumerate(steps)
        if not isinstance(step, str)
    ]
    if kind in NUMBERS:
        return np.array(values, kind.to_pandas_dtype()).reshape(shape)
    return np.array([as_text(value) for value in values], object).reshape(shape)


def expected_tensors(table):
    """Each name with an array, or the first odd row, or None for a type that is no tensor."""
    for field, column in zip(table.schema, table.columns, strict=True):
        for name, kind, steps in leaves_of(field.type, field.name):
            is_tensor = kind in NUMBERS + STRINGS + BYTES
            yield name, tensor_of(column.to_pylist(), kind, steps) if is_tensor else None


def assert_reads_as(source, table, rng=None):
    """Compares every value and, given `rng`, some slices."""
    with tenslate.open(source) as file:
        expected = dict(expected_tensors(table))
        assert list(file) == list(expected)
        for name, wanted in expected.items():
            if not isinstance(wanted, np.ndarray):
                words = "no tensor" if wanted is None else re.escape(f"row {wanted} ")
                with pytest.raises(tenslate.Error, match=words):
                    file[name].numpy()
                continue
            assert_array_equal(file[name].numpy(), wanted, name, strict=True)
            for _ in range(3 if rng else 0):
                start, stop = rng.integers(0, len(wanted) + 1, 2)
                part = np.s_[start : stop : rng.integers(1, 4) * (1 if start <= stop else -1)]
                assert_array_equal(file[name][part].numpy(), wanted[part], name, strict=True)
        assert tenslate.verify(file).findings == []
