"""Seeded random tables, as pyarrow, pandas and Polars write them, against what pyarrow reads."""

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import tenslate
from arrow_messages import read_table, write_table
from tables import NUMBERS, STRINGS, assert_reads_as, random_table

ROUNDS = 4
INTEGERS = [kind for kind in NUMBERS if pa.types.is_integer(kind)]
# For each encoding: the types that it takes.
ENCODINGS = {
    "PLAIN": [*NUMBERS, *STRINGS[:2]],
    "dictionary": [*NUMBERS, *STRINGS[:2]],
    "RLE": [pa.bool_()],
    "DELTA_BINARY_PACKED": INTEGERS,
    "DELTA_LENGTH_BYTE_ARRAY": [pa.large_string()],
    "DELTA_BYTE_ARRAY": [pa.large_string(), pa.float16()],
    "BYTE_STREAM_SPLIT": NUMBERS[1:],
}


@pytest.fixture
def rng(request):
    return np.random.default_rng(list(request.node.name.encode()))


@pytest.mark.parametrize("name", ["t.arrow", "t.arrows"])
@pytest.mark.parametrize("codec", [None, "lz4", "zstd"])
def test_pyarrow_ipc(tmp_path, rng, name, codec):
    for _ in range(2 * ROUNDS):
        table = random_table(rng, [*NUMBERS, *STRINGS * 2])
        path = write_table(tmp_path / name, table, rng.choice([7, 64, 999]), compression=codec)
        assert_reads_as(path, table, rng)


def test_in_memory(rng):
    for _ in range(4 * ROUNDS):
        table = random_table(rng, [*NUMBERS, *STRINGS * 2])
        table = pa.concat_tables([table[3:], table[:1]])
        assert_reads_as(table, table, rng)


@pytest.mark.parametrize("version", ["1.0", "2.0"])
@pytest.mark.parametrize("codec", ["none", "snappy", "zstd", "gzip", "lz4"])
@pytest.mark.parametrize("encoding", ENCODINGS)
def test_pyarrow_parquet(tmp_path, rng, version, codec, encoding):
    for _ in range(ROUNDS // 2):
        table = random_table(rng, ENCODINGS[encoding])
        pq.write_table(
            table,
            tmp_path / "t.parquet",
            row_group_size=rng.choice([40, 999]),
            compression=codec,
            data_page_version=version,
            use_dictionary=encoding == "dictionary",
            column_encoding=None if encoding == "dictionary" else encoding,
            data_page_size=rng.choice([64, 1024, 2**20]),
            dictionary_pagesize_limit=rng.choice([64, 2**20]),
            write_batch_size=rng.choice([5, 1024]),
            write_page_checksum=rng.random() < 0.5,
            write_statistics=rng.random() < 0.5,
            use_compliant_nested_type=rng.random() < 0.5,
        )
        assert_reads_as(tmp_path / "t.parquet", table, rng)


@pytest.mark.parametrize("codec", ["uncompressed", "snappy", "zstd", "gzip", "lz4"])
def test_polars(tmp_path, rng, codec):
    for _ in range(ROUNDS):
        frame = pl.from_arrow(random_table(rng))
        path = tmp_path / "t.parquet"
        frame.write_parquet(path, compression=codec, row_group_size=60, data_page_size=256)
        assert_reads_as(path, frame.to_arrow(), rng)
        if codec in ("uncompressed", "zstd", "lz4"):
            frame.write_ipc(tmp_path / "t.arrow", compression=codec)
            assert_reads_as(tmp_path / "t.arrow", frame.to_arrow(), rng)


@pytest.mark.parametrize("codec", [None, "snappy", "zstd", "gzip", "lz4"])
def test_pandas(tmp_path, rng, codec):
    for _ in range(ROUNDS):
        frame = random_table(rng, depth=1).to_pandas()
        frame.to_parquet(tmp_path / "t.parquet", compression=codec)
        assert_reads_as(tmp_path / "t.parquet", pq.read_table(tmp_path / "t.parquet"), rng)
        if codec in (None, "zstd", "lz4"):
            frame.to_feather(tmp_path / "t.arrow", compression=codec)
            assert_reads_as(tmp_path / "t.arrow", read_table(tmp_path / "t.arrow"), rng)


def test_diff_sees_through_formats_and_groups_but_not_past_a_changed_row(tmp_path, rng):
    for _ in range(4 * ROUNDS):
        table = random_table(rng)
        first = write_table(tmp_path / "a.arrow", table, 7, compression="lz4")
        pq.write_table(table, tmp_path / "b.parquet", 40)
        assert tenslate.diff(first, tmp_path / "b.parquet").differences == []
        if len(table) < 2:
            continue
        rows = np.arange(len(table))
        rows[-1] = 0
        other = table.take(rows)
        found = tenslate.diff(first, write_table(tmp_path / "b.arrow", other)).differences
        changed = {name for name in table.column_names if not table[name].equals(other[name])}
        assert {difference.name.split(".")[0] for difference in found} == changed
