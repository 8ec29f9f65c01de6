"""What only Parquet has: pages, checksums, counts, and what is refused."""

import struct

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pyarrow.parquet.encryption as encryption
import pytest
import tenslate
from arrow_messages import write_table
from command import cat, findings, ls, measured, refusal, run
from numpy.testing import assert_array_equal
from tables import assert_reads_as
from web import Server

MATRIX = np.random.default_rng(0).standard_normal((600, 16), np.float32)
PAGED = {"compression": "none", "use_dictionary": False, "max_rows_per_page": 50}


def write(folder, columns, **options):
    pq.write_table(pa.table(columns), folder / "t.parquet", **options)
    return folder / "t.parquet"


def codes(path, status=1):
    return [finding["code"] for finding in findings(path, status=status)]


def flip(path, content):
    data = bytearray(path.read_bytes())
    data[data.index(content)] ^= 1
    path.write_bytes(data)


def change_footer(path, old, new, count=-1):
    data = path.read_bytes()
    start = len(data) - 8 - struct.unpack("<I", data[-8:-4])[0]
    assert old in data[start:]
    footer = data[start:-8].replace(old, new, count)
    path.write_bytes(data[:start] + footer + struct.pack("<I", len(footer)) + b"PAR1")
    return path


@pytest.mark.parametrize("version", ["1.0", "2.0"])
def test_listing_and_slices_read_only_their_own_pages(tmp_path, version):
    options = {"data_page_version": version, "write_page_checksum": True, **PAGED}
    path = write(tmp_path, {"x": list(MATRIX)}, **options)
    for row in 50, 199, 300, 599:
        flip(path, MATRIX[row].tobytes())
    assert ls(path)["tensors"][0]["shape"] == [600, 16]
    tensor = tenslate.open(path)["x"]
    for part in np.s_[:50], np.s_[200:300], np.s_[549:349:-3]:
        assert_array_equal(tensor[part].numpy(), MATRIX[part])
    with pytest.raises(tenslate.Error, match="CRC-32"):
        tensor[199:201].numpy()
    assert "CRC-32" in refusal("convert", path, tmp_path / "x.npy")
    assert codes(path) == ["checksum"]


@pytest.mark.parametrize("dictionary", [False, True])
def test_verify_tests_the_pages_of_what_is_no_tensor(tmp_path, dictionary):
    columns = {"ragged": [[1.5], [], [0.1, 2.5]], "text": ["a", None, "needle"]}
    options = {"use_dictionary": dictionary, "write_statistics": False, "compression": "none"}
    path = write(tmp_path, columns, write_page_checksum=True, **options)
    flip(path, struct.pack("<d", 0.1))
    flip(path, b"needle")
    assert codes(path) == ["checksum"] * 2


@pytest.mark.parametrize("codec", ["snappy", "zstd", "gzip", "lz4"])
def test_damaged_compression(tmp_path, codec):
    path = write(tmp_path, {"x": [7] * 999}, compression=codec, use_dictionary=False)
    data = bytearray(path.read_bytes())
    end = 4 + pq.read_metadata(path).row_group(0).column(0).total_compressed_size
    data[end - 12 : end] = b"\xff" * 12
    path.write_bytes(data)
    assert codes(path) == ["bad_compression"]


def test_counts_that_disagree(tmp_path):
    # The footer has the count of rows for the file, for the column chunk and for the row group.
    field, other = b"\x16\x4a", b"\x16\x4c"
    for changed in range(3):
        path = write(tmp_path, {"x": np.ones(37)}, write_statistics=False, store_schema=False)
        change_footer(change_footer(path, field, other, changed + 1), other, field, changed)
        assert set(codes(path)) == {"bad_length"}


def test_truncation(tmp_path):
    path = write(tmp_path, {"x": list(MATRIX)})
    path.write_bytes(path.read_bytes()[:-100])
    assert codes(path) == ["truncated"]


def test_a_codec_that_we_lack_is_named_and_spoils_only_its_column(tmp_path):
    path = write(tmp_path, {"a": [1], "b": [2]}, compression={"a": "brotli"})
    assert "Brotli" in refusal("cat", path, "a")
    assert cat(path, "b") == struct.pack("<q", 2)
    assert codes(path, status=0) == ["unsupported"]
    assert "Brotli" in refusal("diff", path, path)


class Keys(encryption.KmsClient):
    def wrap_key(self, key, identifier):
        return key.hex()


@pytest.mark.parametrize("plain_footer", [False, True])
def test_encryption_is_named(tmp_path, plain_footer):
    settings = encryption.EncryptionConfiguration(
        "f", column_keys={"k": ["a"]}, plaintext_footer=plain_footer, double_wrapping=False
    )
    properties = encryption.CryptoFactory(lambda _: Keys()).file_encryption_properties(
        encryption.KmsConnectionConfig(), settings
    )
    path = write(tmp_path, {"a": [1], "b": [2]}, encryption_properties=properties)
    assert "encrypted" in refusal("cat", path, "a")
    if plain_footer:
        assert cat(path, "b") == struct.pack("<q", 2)


def test_the_metadata_of_a_dataset_has_no_values(tmp_path):
    metadata = pq.read_metadata(write(tmp_path, {"x": [1]}))
    metadata.set_file_path("t.parquet")
    metadata.write_metadata_file(tmp_path / "_metadata")
    assert "another file" in refusal("cat", tmp_path / "_metadata", "x")


def test_parquet_is_not_written(tmp_path):
    path = write(tmp_path, {"x": [1]})
    assert "does not write" in refusal("convert", path, tmp_path / "out.parquet")
    assert "does not write" in refusal("edit", path, path, "--force", "--set-meta", "k=v")


def test_without_the_arrow_schema(tmp_path):
    columns = {
        "small": pa.array([-1, 2], pa.int8()),
        "unsigned": pa.array([2**32 - 1, 0], pa.uint32()),
        "half": pa.array(np.array([1.5, -2], np.float16)),
        "fixed": pa.array([[1, 2], [3, 4]], pa.list_(pa.int16(), 2)),
        "old": pa.array([1, 2], pa.timestamp("ns")),
    }
    path = write(tmp_path, columns, store_schema=False, use_deprecated_int96_timestamps=True)
    assert_reads_as(path, pa.table(columns))


def test_memory_does_not_grow_with_a_row_group(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    values = np.arange(24 << 20, dtype=np.float32)
    write(tmp_path, {"x": pa.ListArray.from_arrays(np.arange((24 << 10) + 1) << 10, values)})
    measured("convert t.parquet x.npy --threads 2", 40)
    assert_array_equal(np.load("x.npy").ravel(), values)


@pytest.mark.parametrize("name", ["t.parquet", "t.arrow"])
def test_a_remote_table_costs_few_requests(tmp_path, monkeypatch, name):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    values = np.random.default_rng(0).standard_normal((16384, 256), np.float32)
    table = pa.table({"x": pa.ListArray.from_arrays(np.arange(16385) * 256, values.ravel())})
    write(tmp_path, table, use_dictionary=False, max_rows_per_page=64, row_group_size=8192)
    write_table(tmp_path / "t.arrow", table, 8192)
    with Server(tmp_path) as server:
        tensor = tenslate.open(f"{server.url}/{name}")["x"]
        assert tensor.shape == values.shape
        assert len(server.requests) <= 5 and server.sent < values.nbytes / 16
        assert_array_equal(tensor[8200:8300].numpy(), values[8200:8300])
        assert server.sent < values.nbytes / 8
        assert_array_equal(tensor.numpy(), values)
        assert len(server.requests) < 50 and server.sent < 1.1 * values.nbytes


@pytest.mark.parametrize("threads", ["2", "7"])
@pytest.mark.parametrize("dictionary", [False, True])
def test_no_two_threads_fetch_one_row_group(tmp_path, monkeypatch, dictionary, threads):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setenv("TENSLATE_THREADS", threads)
    monkeypatch.chdir(tmp_path)
    values = np.random.default_rng(0).standard_normal(40_000 * 256, np.float32)
    options = {"use_dictionary": dictionary, "max_rows_per_page": 256, "row_group_size": 7000}
    size = write(tmp_path, {"x": lists_of(values, 256)}, **options).stat().st_size
    for job in "convert {} x.npy", "ls {} --stats", "verify {}":
        with Server(tmp_path) as server:
            run(*job.format(f"{server.url}/t.parquet").split())
            assert size < server.sent < 1.1 * size, job
    assert_array_equal(np.load("x.npy").ravel(), values)


def lists_of(values, length, moved=None):
    """With `moved`, that row takes an item from the row before it, so the count of items stays."""
    offsets = np.arange(0, len(values) + 1, length)
    if moved:
        offsets[moved] -= 1
    return pa.ListArray.from_arrays(offsets, values)


@pytest.mark.parametrize(
    ("codec", "version"),
    [*((codec, "1.0") for codec in ("none", "snappy", "zstd", "gzip", "lz4")), ("zstd", "2.0")],
)
def test_large_columns_with_hidden_odd_rows_are_left_out_as_from_feather(tmp_path, codec, version):
    values = np.random.default_rng(0).integers(0, 50, 600_000)
    columns = {
        "even": lists_of(values, 30),
        "ragged": lists_of(values, 30, moved=15_000),
        "null": lists_of(pa.array(values, mask=np.arange(600_000) == 400_000), 30),
    }
    options = {"compression": codec, "data_page_version": version, "use_dictionary": False}
    path = write(tmp_path, columns, write_statistics=False, **options)
    for source in path, write_table(tmp_path / "t.feather", pa.table(columns)):
        with pytest.warns(tenslate.Note, match="'ragged'.*row 14999.*'null'.*row 13333"):
            loaded = tenslate.load(source)
        assert list(loaded) == ["even"]
        assert_array_equal(loaded["even"], values.reshape(-1, 30))


@pytest.mark.parametrize("shape", [(1,), (3,), (9,), (256,), (257,), (2, 1, 3), (5, 20)])
def test_short_rows_and_the_first_odd_one(tmp_path, shape):
    matrix = np.arange(200 * np.prod(shape), dtype=np.int32).reshape(-1, *shape)
    tensor = tenslate.open(write(tmp_path, {"x": matrix.tolist()}, **PAGED))["x"]
    for part in np.s_[:], np.s_[49:51], np.s_[77:199:7]:
        assert_array_equal(tensor[part].numpy(), matrix[part])
    for row in 1, 49, 50, 133:
        rows = matrix.tolist()
        rows[row].append(rows[row + 1].pop())
        with pytest.raises(tenslate.Error, match=f"ragged: row {row} "):
            tenslate.open(write(tmp_path, {"x": rows}, **PAGED))["x"].numpy()


@pytest.mark.parametrize("encoding", [None, "PLAIN", "DELTA_LENGTH_BYTE_ARRAY", "DELTA_BYTE_ARRAY"])
def test_many_strings_on_several_threads(tmp_path, encoding):
    texts = [f"same ends {i * i % 5003} same ends"[: i % 29] * (i % 3) for i in range(150_000)]
    texts[70_000:70_002] = ["é" * 2**20] * 2
    options = {"use_dictionary": False, "column_encoding": encoding} if encoding else {}
    path = write(tmp_path, {"x": texts}, row_group_size=60_000, **options)
    tensor = tenslate.open(path)["x"]
    assert tensor.numpy().tolist() == texts
    assert tensor[69_999:130_000:11].numpy().tolist() == texts[69_999:130_000:11]
