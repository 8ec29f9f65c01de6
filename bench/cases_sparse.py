"""Changes of layout and the sparse formats, through Python, with every check on."""

import gzip
import shutil
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
import scipy.io
import scipy.sparse as sp
import tenslate
from harness import Row, Work, best, cached, case, cases, command, fastest, new_path, scratch

LARGE, TINY = 10_000_000, 1_000
# The targets hold for the first input; on the others no job may be slower than its peer.
INPUTS = {
    "random": ("random", LARGE),
    "power_law": ("power-law", LARGE),
    "banded": ("banded", LARGE),
    "tiny": ("random", TINY),
}


def coordinates(kind: str, count: int, shape: tuple[int, ...]) -> np.ndarray:
    """In no order. A few of the random ones repeat, and many of the power-law ones."""
    random = np.random.default_rng(0)
    lengths = np.array(shape)[:, None]
    if kind == "banded":
        places = random.permutation(count)
        width = count // shape[0]
        columns = places // width + places % width
        found = [places // width, columns, places % 7][: len(shape)] % lengths
    elif kind == "power-law":
        found = lengths * random.random((len(shape), count)) ** 4
    else:
        found = lengths * random.random((len(shape), count))
    return found.astype(np.int32)


def unsorted(kind: str, count: int, rank: int = 2, dtype: type = np.float32) -> sp.coo_array:
    shape = (count // 10,) * 2 if rank == 2 else (8192 if count == LARGE else 64,) * 3
    values = np.random.default_rng(1).random(count).astype(dtype)
    return sp.coo_array((values, tuple(coordinates(kind, count, shape))), shape=shape)


def tenth_full(kind: str, count: int) -> sp.csr_array:
    side = int((10 * count) ** 0.5)
    values = np.random.default_rng(1).random(count, np.float32) + 1
    array = sp.coo_array((values, tuple(coordinates(kind, count, (side, side)))), (side, side))
    return tenslate.tensor(array).to_layout("csr").to_scipy(copy=True)


def row(job: str, kind: str, count: int, ours: Work, peers: dict[str, Work], target: float) -> Row:
    loops = 1 if count > TINY else 100
    return Row(
        f"{job}, {kind}, {count:,} entries",
        "Python",
        best(ours, loops=loops),
        *fastest(peers, loops=loops),
        target=target if (kind, count) == INPUTS["random"] else 1.0,
    )


def converting(array: object, layout: str) -> Work:
    if layout == "csf":
        return lambda: tenslate.tensor(array).to_layout(layout)
    return lambda: tenslate.tensor(array).to_layout(layout).to_scipy()


@cases(INPUTS)
def sort(name: str) -> Iterator[Row]:
    kind, count = INPUTS[name]
    coo = unsorted(kind, count)
    yield row("Unsorted COO to CSR", kind, count, converting(coo, "csr"), {"scipy": coo.tocsr}, 5)
    csr = coo.tocsr()
    transposed = row("CSR to CSC", kind, count, converting(csr, "csc"), {"scipy": csr.tocsc}, 3)
    transposed.target = 1.5 if kind == "banded" else transposed.target
    yield transposed


@case
def sort_oblong() -> Iterator[Row]:
    """Neither side is near a power of two, so the keys do not fill their bits."""
    count, shape = 9_000_000, (1_300_000, 800_000)
    values = np.random.default_rng(1).random(count, np.float32)
    coo = sp.coo_array((values, tuple(coordinates("random", count, shape))), shape=shape)
    job, ours = "Unsorted COO to CSR, 9,000,000 entries in 1.3M by 0.8M", converting(coo, "csr")
    yield Row(job, "Python", best(ours), "scipy", best(coo.tocsr), 5)


def csf_by_hand(
    coords: tuple[np.ndarray, ...], values: np.ndarray, shape: tuple[int, ...]
) -> object:
    keys = np.ravel_multi_index(coords, shape)
    order = np.argsort(keys)
    return levels_by_hand(keys[order], shape), values[order]


def levels_by_hand(keys: np.ndarray, shape: tuple[int, ...]) -> list[np.ndarray]:
    arrays = []
    for length in shape[:0:-1]:
        keys, indices = np.divmod(keys, length)
        starts = np.flatnonzero(np.diff(keys, prepend=-1))
        arrays += [indices, starts]
        keys = keys[starts]
    return [*arrays, keys]


@cases(INPUTS)
def tree(name: str) -> Iterator[Row]:
    kind, count = INPUTS[name]
    coo = unsorted(kind, count, rank=3)
    peers = {"NumPy by hand": lambda: csf_by_hand(coo.coords, coo.data, coo.shape)}
    yield row("COO to CSF, rank 3", kind, count, converting(coo, "csf"), peers, 8)


def compress_by_hand(dense: np.ndarray, layout: str) -> object:
    places = np.flatnonzero(dense != 0)
    values = dense.ravel()[places]
    if layout == "csf":
        return values, levels_by_hand(places, dense.shape)
    if layout == "coo":
        return values, np.divmod(places, dense.shape[1])
    starts = np.searchsorted(places, np.arange(len(dense) + 1) * dense.shape[1])
    return values, places % dense.shape[1], starts


def compress(layout: str, kind: str, count: int) -> Row:
    dense = tenth_full(kind, count).toarray()
    peers: dict[str, Work] = {"NumPy by hand": lambda: compress_by_hand(dense, layout)}
    if layout == "csf":
        dense = dense.reshape(-1, 20, len(dense) // 20 * (5 if count == TINY else 1))
        peers["pyarrow"] = lambda: pa.SparseCSFTensor.from_dense_numpy(dense)
    else:
        in_arrow = pa.SparseCSRMatrix if layout == "csr" else pa.SparseCOOTensor
        peers["pyarrow"] = lambda: in_arrow.from_dense_numpy(dense)
        peers["scipy"] = lambda: getattr(sp, f"{layout}_array")(dense)

    def ours() -> object:
        return tenslate.tensor(dense).to_layout(layout)

    return row(f"Dense to {layout.upper()} at 10%", kind, count, ours, peers, 8)


@cases(INPUTS)
def from_dense(name: str) -> Iterator[Row]:
    kind, count = INPUTS[name]
    for layout in ("csr", "coo", "csf"):
        yield compress(layout, kind, count)


@cases(INPUTS)
def to_dense(name: str) -> Iterator[Row]:
    kind, count = INPUTS[name]
    csr = tenth_full(kind, count)
    peers = {"scipy": csr.toarray}
    yield row("CSR to dense", kind, count, lambda: tenslate.tensor(csr).numpy(), peers, 1.5)


def loading(path: Path) -> Work:
    return lambda: tenslate.load(path)


def saving(suffix: str, array: object) -> Work:
    return lambda: tenslate.save(new_path(suffix), {"m": array})


@cases(INPUTS)
def mtx(name: str) -> Iterator[Row]:
    kind, count = INPUTS[name]
    coo = unsorted(kind, count, dtype=np.float64)
    path = cached(f"{kind}-{count}.mtx", lambda path: scipy.io.mmwrite(path, coo))
    peers = {"scipy.io": lambda: scipy.io.mmread(path)}
    yield row("Read .mtx", kind, count, loading(path), peers, 2)
    peers = {"scipy.io": lambda: scipy.io.mmwrite(new_path(".mtx"), coo)}
    yield row("Write .mtx", kind, count, saving(".mtx", coo), peers, 2)


@case
def mtx_gzipped() -> Iterator[Row]:
    coo = unsorted("random", LARGE // 10, dtype=np.float64)

    def write_with_scipy(path: Path) -> None:
        plain = path.with_suffix("")
        scipy.io.mmwrite(plain, coo)
        with plain.open("rb") as text, gzip.open(path, "wb", compresslevel=1) as packed:
            shutil.copyfileobj(text, packed)

    path = cached("random.mtx.gz", write_with_scipy)
    read = fastest({"scipy.io": lambda: scipy.io.mmread(path)})
    yield Row("Read .mtx.gz, 1,000,000 entries", "Python", best(loading(path)), *read)
    write = fastest({"scipy.io and gzip -1": lambda: write_with_scipy(new_path(".mtx.gz"))})
    yield Row("Write .mtx.gz, 1,000,000 entries", "Python", best(saving(".mtx.gz", coo)), *write)
    seconds = best(command("convert", path, scratch("m.npz")))
    peer = fastest({"scipy": lambda: sp.save_npz(new_path(".npz"), scipy.io.mmread(path), False)})
    yield Row(".mtx.gz to .npz, 1,000,000 entries", "command", seconds, *peer)


def tns_rows(count: int) -> Iterator[Row]:
    coo = unsorted("random", count, rank=3, dtype=np.float64)
    columns = pa.table([*(axis + 1 for axis in coo.coords), coo.data], names=list("ijkv"))

    def write_with_arrow(path: Path) -> None:
        pa.csv.write_csv(columns, path, pa.csv.WriteOptions(include_header=False, delimiter=" "))

    path = cached(f"random-{count}.tns", write_with_arrow)
    options = pa.csv.ReadOptions(autogenerate_column_names=True), pa.csv.ParseOptions(delimiter=" ")
    peers: dict[str, Work] = {"pyarrow.csv": lambda: pa.csv.read_csv(path, *options)}
    yield row("Read .tns", "random", count, loading(path), peers, 2)
    peers = {"pyarrow.csv": lambda: write_with_arrow(new_path(".tns"))}
    yield row("Write .tns", "random", count, saving(".tns", coo), peers, 2)


@case
def tns() -> Iterator[Row]:
    for count in (LARGE, TINY):
        yield from tns_rows(count)


def npz_rows(count: int) -> Iterator[Row]:
    csr = tenslate.tensor(unsorted("random", count)).to_layout("csr").to_scipy(copy=True)
    for form in ("stored", "deflated"):
        path = cached(
            f"csr-{count}-{form}.npz",
            partial(sp.save_npz, matrix=csr, compressed=form == "deflated"),
        )
        peers: dict[str, Work] = {"scipy": partial(sp.load_npz, path)}
        yield row(f"Read sparse .npz, {form}", "random", count, loading(path), peers, 2)
    peers = {"scipy": lambda: sp.save_npz(new_path(".npz"), csr, compressed=False)}
    yield row("Write sparse .npz", "random", count, saving(".npz", csr), peers, 2)


@case
def npz() -> Iterator[Row]:
    for count in (LARGE, TINY):
        yield from npz_rows(count)
