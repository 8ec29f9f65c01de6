"""1 GiB of embeddings beside string ids, as each writer saves them by default."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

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
