"""Hugging Face datasets, as a writer and as a reader."""

import datasets
import numpy as np
import pytest
import tenslate
from command import run
from datasets.packaged_modules.arrow.arrow import Arrow
from numpy.testing import assert_array_equal

MATRIX = np.arange(60, dtype=np.float32).reshape(10, 6)
SHAPES = {rank: (2, 1, 3, 2, 2)[:rank] for rank in range(2, 6)}
BLOCKS = {
    f"block{rank}": np.arange(10 * np.prod(shape), dtype=np.int16).reshape(10, *shape)
    for rank, shape in SHAPES.items()
}
EXPECTED = {"id": np.array(list("abcdefghij"), object), "x": MATRIX, "label": np.arange(10) % 2}


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setattr(datasets.config, "HF_DATASETS_CACHE", tmp_path / "cache")


def dataset():
    features = {
        "id": datasets.Value("string"),
        "x": datasets.List(datasets.Value("float32")),
        "label": datasets.ClassLabel(names=["no", "yes"]),
    } | {f"block{n}": getattr(datasets, f"Array{n}D")(s, "int16") for n, s in SHAPES.items()}
    return datasets.Dataset.from_dict(EXPECTED | BLOCKS, datasets.Features(features))


def assert_holds_all(path):
    loaded = tenslate.load(path)
    assert list(loaded) == [*EXPECTED, *BLOCKS]
    for name, array in (EXPECTED | BLOCKS).items():
        assert_array_equal(loaded[name], array, strict=True)
    assert tenslate.verify(path).findings == []


def test_what_datasets_saves(tmp_path):
    dataset().save_to_disk(tmp_path / "saved", num_shards=3)
    datasets.load_from_disk(tmp_path / "saved").shuffle(0)  # leaves a cache among the parts
    assert_holds_all(tmp_path / "saved")
    dataset().to_parquet(tmp_path / "t.parquet", batch_size=4)
    assert_holds_all(tmp_path / "t.parquet")


def test_an_edited_part_still_loads(tmp_path):
    dataset().save_to_disk(tmp_path / "saved")
    part = tmp_path / "saved" / "data-00000-of-00001.arrow"
    tenslate.edit(part, part, weights={"x": -MATRIX, "block3": -BLOCKS["block3"]}, force=True)
    loaded = datasets.load_from_disk(tmp_path / "saved")
    assert loaded.features == dataset().features
    assert_array_equal(loaded.with_format("numpy")[:]["x"], -MATRIX)
    assert_array_equal(loaded.with_format("numpy")[:]["block3"], -BLOCKS["block3"])


@pytest.mark.parametrize(("array", "to"), [(MATRIX, "arrow"), (BLOCKS["block3"], "arrow:lists")])
def test_datasets_loads_what_we_write(tmp_path, array, to):
    np.save(tmp_path / "x.npy", array)
    for name in "t.arrow", "t.arrows":
        run("convert", tmp_path / "x.npy", tmp_path / name, "--to", to)
    for loaded in (
        datasets.Dataset.from_file(str(tmp_path / "t.arrows")),
        from_builder(tmp_path / "t.arrow"),
    ):
        assert_array_equal(loaded.with_format("numpy")[:]["x"], array)


def from_builder(path):
    """What load_dataset("arrow", ...) does, without its report to the Hub."""
    builder = Arrow(data_files=str(path), cache_dir=str(path.parent / "cache"))
    builder.download_and_prepare()
    return builder.as_dataset("train")
