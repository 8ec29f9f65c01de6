"""1 GiB of embeddings as each writer saves them by default, and Parquet's other columns."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import tenslate
from harness import Row, best, cached, cases, command, fastest, peak_mib, scratch
from pyarrow import feather

WIDTH = 768
ROWS = (1 << 30) // (4 * WIDTH)
MOST_MIB = 64

# For each case: its file, how that is written, and the ratio to reach.
INPUTS: dict[str, tuple[str, Callable[[pa.Table, Path], object], float]] = {
    "pyarrow": ("snappy.parquet", pq.write_table, 3),
    "polars": ("zstd.parquet", lambda table, path: pl.DataFrame(table).write_parquet(path), 3),
    "lz4": ("lz4.feather", feather.write_feather, 1),
    "plain": ("plain.feather", partial(feather.write_feather, compression="uncompressed"), 1),
}


def embeddings() -> pa.Table:
    values = np.random.default_rng(0).standard_normal(ROWS * WIDTH, np.float32)
    lists = pa.ListArray.from_arrays(np.arange(ROWS + 1) * WIDTH, values)
    return pa.table({"id": [f"doc-{row}" for row in range(ROWS)], "embedding": lists})


def with_pyarrow(path: Path) -> np.ndarray:
    read = pq.read_table if path.suffix == ".parquet" else feather.read_table
    column = read(path, columns=["embedding"], memory_map=True)["embedding"]
    parts = [chunk.flatten().to_numpy() for chunk in column.chunks]
    return (parts[0] if len(parts) == 1 else np.concatenate(parts)).reshape(-1, WIDTH)


def with_polars(path: Path) -> np.ndarray:
    read = pl.read_parquet if path.suffix == ".parquet" else pl.read_ipc
    return read(path, columns=["embedding"])["embedding"].list.to_array(WIDTH).to_numpy()


def with_tenslate(path: Path) -> np.ndarray:
    return tenslate.open(path)["embedding"].numpy()


def input_of(key: str) -> Path:
    name, write, _ = INPUTS[key]
    return cached(f"embeddings-{name}", lambda path: write(embeddings(), path))


@cases(INPUTS)
def matrix(key: str) -> Iterator[Row]:
    path, (name, _, target) = input_of(key), INPUTS[key]
    assert np.array_equal(with_tenslate(path), with_polars(path))
    peer = fastest({"pyarrow": partial(with_pyarrow, path), "Polars": partial(with_polars, path)})
    ours = best(partial(with_tenslate, path))
    yield Row(f"1 GiB of embeddings in {name} to NumPy", "Python", ours, *peer, target)


@cases(INPUTS)
def npy(key: str) -> Iterator[Row]:
    path, (name, _, target) = input_of(key), INPUTS[key]
    job = ("convert", path, scratch("out.npy"))
    ours, peak = best(command(*job)), peak_mib(*job)
    assert peak < MOST_MIB
    theirs = best(lambda: np.save(scratch("out.npy"), with_polars(path)))
    title = f"1 GiB of embeddings in {name} to .npy"
    yield Row(title, "command", ours, "Polars", theirs, min(target, 2), peak_mib=peak)


Random = np.random.Generator


def floats(random: Random) -> pa.Array:
    return pa.array(random.standard_normal(32_000_000, np.float32))


def with_gaps(random: Random) -> pa.Array:
    return pa.array(random.standard_normal(16_000_000), mask=random.random(16_000_000) < 0.1)


def flags(random: Random) -> pa.Array:
    return pa.array(random.integers(0, 2, 128_000_000, bool))


def labels(random: Random) -> pa.Array:
    return pa.array(random.integers(0, 1000, 16_000_000))


def rising(random: Random) -> pa.Array:
    return pa.array(labels(random).to_numpy().cumsum())


def points(random: Random) -> pa.Array:
    return pa.ListArray.from_arrays(np.arange(0, 30_000_001, 3), floats(random)[:30_000_000])


def texts(random: Random, kinds: int = 1 << 60) -> pa.Array:
    numbers = pl.Series(random.integers(0, kinds, 3_000_000)).cast(pl.String)
    return ("document-" + numbers).to_arrow().cast(pa.string())


def encoded(encoding: str) -> dict[str, Any]:
    return {"use_dictionary": False, "column_encoding": encoding}


# For each case: its title, its values, and the options of pyarrow's writer.
COLUMNS: dict[str, tuple[str, Callable[[Random], pa.Array], dict[str, Any]]] = {
    "plain": ("32M floats, uncompressed", floats, {**encoded("PLAIN"), "compression": "none"}),
    "floats": ("32M floats", floats, {}),
    "split": ("32M floats, byte stream split", floats, encoded("BYTE_STREAM_SPLIT")),
    "gaps": ("16M doubles, a tenth null", with_gaps, {}),
    "flags": ("128M booleans", flags, {}),
    "labels": ("16M integers in a dictionary", labels, {}),
    "delta": ("16M integers as deltas", rising, encoded("DELTA_BINARY_PACKED")),
    "points": ("10M lists of 3 floats", points, {}),
    "texts": ("3M strings", texts, {}),
    "words": ("3M strings in a dictionary", partial(texts, kinds=1000), {}),
    "lengths": ("3M strings with delta lengths", texts, encoded("DELTA_LENGTH_BYTE_ARRAY")),
    "prefixes": ("3M strings with shared prefixes", texts, encoded("DELTA_BYTE_ARRAY")),
}


def column_with_pyarrow(path: Path) -> np.ndarray:
    values = pq.read_table(path, memory_map=True)["x"]
    if pa.types.is_list(values.type):
        return values.combine_chunks().flatten().to_numpy().reshape(len(values), -1)
    return values.to_numpy()


def column_with_polars(path: Path) -> np.ndarray:
    values = pl.read_parquet(path)["x"]
    return (values.list.to_array(3) if values.dtype == pl.List else values).to_numpy()


@cases(COLUMNS)
def column(key: str) -> Iterator[Row]:
    title, make, options = COLUMNS[key]

    def write(path: Path) -> None:
        pq.write_table(pa.table({"x": make(np.random.default_rng(0))}), path, **options)

    def read() -> np.ndarray:
        return tenslate.open(path)["x"].numpy()

    path = cached(f"column-{key}.parquet", write)
    assert np.array_equal(read(), column_with_pyarrow(path), equal_nan=key == "gaps")
    peers = {"pyarrow": column_with_pyarrow, "Polars": column_with_polars}
    peer = fastest({name: partial(work, path) for name, work in peers.items()})
    yield Row(f"Parquet: {title}, to NumPy", "Python", best(read), *peer, target=1)
