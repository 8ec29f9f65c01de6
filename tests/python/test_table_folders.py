"""A folder of numbered Arrow or Parquet parts is one table."""

import numpy as np
import pyarrow as pa
import pyarrow.dataset
import pyarrow.parquet as pq
import pytest
import tenslate
from arrow_messages import write_table
from command import findings, ls, refusal, run
from numpy.testing import assert_array_equal
from tables import assert_reads_as, random_table

MATRIX = np.arange(36, dtype=np.float32).reshape(12, 3)
TABLE = pa.table({"id": [f"row {i}" for i in range(12)], "x": list(MATRIX)}, metadata={"k": "v"})


def write_parts(folder, pattern, table=TABLE, count=12, first=0):
    folder.mkdir(exist_ok=True)
    cuts = np.linspace(0, len(table), count + 1).astype(int)
    for i in range(count):
        path, part = folder / pattern.format(i + first, count), table[cuts[i] : cuts[i + 1]]
        pq.write_table(part, path, 30) if path.suffix == ".parquet" else write_table(path, part, 30)
    return folder


@pytest.mark.parametrize("first", [0, 1])
@pytest.mark.parametrize(
    "pattern",
    [
        "data-{:05}-of-{:05}.arrow",
        "train-{0:05}-of-{1:05}-9f{0}ab.parquet",
        "v2.1_dev-{:05}-of-{:05}.parquet",
        "part-{:05}-5e1a-c000.snappy.parquet",
        "part.{}.parquet",
        "{:04}.parquet",
    ],
)
def test_the_names_that_writers_give(tmp_path, pattern, first):
    folder = write_parts(tmp_path / "parts", pattern, first=first)
    (folder / "state.json").write_text("{}")
    assert_reads_as(folder, TABLE)
    listing = ls(folder)
    assert (listing["metadata"], len(listing["data_files"])) == ({"k": "v"}, 12)
    run("convert", folder, tmp_path / "x.npy")
    assert_array_equal(np.load(tmp_path / "x.npy"), MATRIX)


@pytest.mark.parametrize("extension", ["arrow", "parquet"])
def test_random_tables_with_empty_parts(tmp_path, extension):
    rng = np.random.default_rng(0)
    for round in range(8):
        table = random_table(rng)
        folder = write_parts(tmp_path / str(round), "data-{}-of-{}." + extension, table, 3)
        assert_reads_as(folder, table, rng)
        assert tenslate.diff(folder, write_table(tmp_path / "whole.arrow", table)).equal


def test_pyarrow_datasets(tmp_path):
    options = {"format": "parquet", "max_rows_per_file": 5, "max_rows_per_group": 5}
    pa.dataset.write_dataset(TABLE, tmp_path / "parts", preserve_order=True, **options)
    assert_reads_as(tmp_path / "parts", TABLE)


def test_caches_beside_the_parts_are_no_parts(tmp_path):
    write_parts(tmp_path, "data-{:05}-of-{:05}.arrow", count=2)
    write_table(tmp_path / "cache-12345678.arrow", pa.table({"indices": [1]}))
    assert_reads_as(tmp_path, TABLE)


def test_a_split_is_a_variant(tmp_path):
    write_parts(tmp_path, "train-{:05}-of-{:05}.parquet", TABLE[:10], 2)
    write_parts(tmp_path, "test-{:05}-of-{:05}.parquet", TABLE[10:], 1)
    assert "'test' and 'train'; --variant" in refusal("ls", tmp_path)
    assert_array_equal(tenslate.load(tmp_path, variant="test")["x"], MATRIX[10:])
    assert "'dev' matches no part" in refusal("ls", tmp_path, "--variant", "dev")
    assert findings(tmp_path, status=0) == []


@pytest.mark.parametrize("number", [0, 1, 2])
def test_a_missing_part_is_named(tmp_path, number):
    write_parts(tmp_path, "data-{}-of-{}.parquet", count=3)
    (tmp_path / f"data-{number}-of-3.parquet").unlink()
    assert f"part {number} of the table is missing" in refusal("ls", tmp_path)
    assert [finding["code"] for finding in findings(tmp_path)] == ["external_missing"]


def test_parts_that_do_not_belong_together(tmp_path):
    write_parts(tmp_path, "data-{}-of-{}.parquet", count=2)
    last = tmp_path / "data-1-of-2.parquet"
    pq.write_table(pa.table({"id": ["a"], "x": [[1.0, 2, 3]]}), last)
    assert "different schemas, from the column 'x' on" in refusal("ls", tmp_path)
    pq.write_table(pa.table({"id": ["a"], "x": [MATRIX[0, :2]]}), last)
    assert "row 6 does not have the shape [3]" in refusal("cat", tmp_path, "x")
    last.write_bytes(last.read_bytes()[:-9])
    assert "data-1-of-2.parquet" in refusal("ls", tmp_path)
    write_parts(tmp_path, "data-{}-of-{}.parquet", count=3)
    assert "cannot be parts of one table" in refusal("ls", tmp_path)


def test_a_folder_is_neither_edited_nor_overwritten(tmp_path):
    folder = write_parts(tmp_path / "parts", "data-{}-of-{}.arrow", count=2)
    assert "edit each part" in refusal("edit", folder, tmp_path / "t.arrow", "--set-meta", "a=b")
    assert refusal("dump", folder)
    assert refusal("convert", folder, folder / "data-0-of-2.arrow", "--force")
    run("convert", folder, tmp_path / "t.arrow")
    assert_reads_as(tmp_path / "t.arrow", TABLE)
