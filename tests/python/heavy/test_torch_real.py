"""PyTorch's files, against PyTorch."""

import hashlib
import json
import random
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest
import tenslate
import torch
import torch_cases
import torch_files
from command import ROOT, cat, findings, ls, refusal, run
from safetensors.torch import load_file
from torch_cases import ramp
from torch_expected import load_trusted, tensors_of

pytestmark = pytest.mark.filterwarnings("ignore")
# Listed, but not read.
UNREAD = {"sparse_blocks.pt": {"bsr", "hybrid"}, "meta.pt": {"meta"}}


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="module")
def cases(tmp_path_factory):
    """Each case's path, and what it holds."""
    folder = tmp_path_factory.mktemp("cases")
    line = [sys.executable, "-c", "import torch_cases; torch_cases.main()", folder, "--large"]
    subprocess.run(line, cwd=Path(__file__).parent, check=True)
    expected = json.loads((folder / "expected.json").read_text())
    return {folder / name: case for name, case in expected.items()}


def sound(cases):
    return [(p, case) for p, case in cases.items() if "error" not in case and p.name != "zip64.pt"]


def restricted_load(path):
    return torch.load(path, weights_only=True, mmap=True)


def digest(file, name):
    return hashlib.sha256(cat(file, name)).hexdigest()


def test_every_case_is_read_as_torch_reads_it(cases):
    for path, case in sound(cases):
        listing = ls(path)
        rows = {row["name"]: row for row in listing["tensors"]}
        assert list(rows) == [each["name"] for each in case["tensors"]], path
        assert set(case["globals"]) <= set(listing["imports"])
        assert case["container"] == "pickle" or sorted(listing["imports"]) == case["globals"]
        for each in case["tensors"][:40]:
            name, row = each["name"], rows[each["name"]]
            assert row["shape"] == each["shape"]
            if name in UNREAD.get(path.name, ()):
                assert row["fault"]
            elif "quantization" in each:
                real = restricted_load(path)[name].dequantize()
                assert cat(path, name) == real.numpy().tobytes()
            else:
                assert (row["dtype"], digest(path, name)) == (each["dtype"], each["sha256"]), name
                assert (row["layout"], row["nnz"]) == (each.get("layout", "dense"), each.get("nnz"))
        assert not Path(torch_cases.MARKER).exists()


def test_verify_warns_where_the_restricted_loader_refuses(cases):
    for path, case in cases.items():
        found = findings(path, status=1 if "error" in case else 0)
        if "error" not in case and case["container"] not in ("pt2", "dcp"):
            refusals = [f for f in found if f["code"] != "compressed" and not f["name"]]
            assert bool(refusals) != case["weights_only"], path


def test_offsets_past_4_gib(cases):
    [(path, case)] = [(p, case) for p, case in cases.items() if p.name == "zip64.pt"]
    assert digest(path, "tail") == case["tensors"][1]["sha256"]


def test_every_case_converts_to_what_the_restricted_loader_takes(cases):
    for path, case in sound(cases):
        unread = UNREAD.get(path.name, ())
        tenslate.convert(path, "out.pt", exclude=list(unread), force=True)
        written = tensors_of(restricted_load("out.pt"), path.stem)
        expected = [each for each in case["tensors"] if each["name"] not in unread]
        assert [each["name"] for each in written] == [each["name"] for each in expected]
        for ours, theirs in zip(written, expected, strict=True):
            if "quantization" not in theirs:
                assert ours["sha256"] == theirs["sha256"], (path, ours["name"])
                assert ours.get("same_as") == theirs.get("same_as")


def test_an_edit_keeps_every_case_or_refuses(cases):
    kept = []
    for path, case in sound(cases):
        try:
            tenslate.edit(path, "out.pt", set_meta={"run": "7"}, force=True)
        except tenslate.Error:
            continue
        kept.append(path.name)
        assert set(ls("out.pt")["imports"]) - set(case["globals"]) <= {"collections.OrderedDict"}
        assert ls("out.pt")["metadata"] == ls(path)["metadata"] | {"run": "7"}
        if "marker" not in case and path.name != "subclasses.pt":
            assert tensors_of(load_trusted("out.pt"), "") == case["tensors"], path
    assert {"lightning.ckpt", "legacy.pt", "protocol5.pt", "quantised.pt", "tied.pt"} <= set(kept)


def test_an_edit_of_torchscript_runs(cases):
    [path] = [path for path in cases if path.name == "torchscript.pt"]
    bias = tenslate.load(path)["head.bias"]
    tenslate.edit(path, "out.pt", weights={"head.bias": bias + 1})
    old, new = (torch.jit._serialization.load(each) for each in (path, "out.pt"))
    torch.testing.assert_close(new(ramp(2, 4)), old(ramp(2, 4)) + 1)


def test_training_resumes_after_an_edit():
    net, optimizer, _ = torch_cases.trained()
    torch.save({"net": net, "optimizer": optimizer.state_dict(), "epoch": 3}, "t.pt")
    changes = {"optimizer.param_groups.0.lr": "0.125", "epoch": "4"}
    tenslate.edit("t.pt", "t.pt", weights={"net.head.bias": ramp(2)}, set_meta=changes, force=True)
    loaded = load_trusted("t.pt")
    optimizer.load_state_dict(loaded["optimizer"])
    assert (optimizer.param_groups[0]["lr"], loaded["epoch"]) == (0.125, 4)
    bias = loaded["net"].head.bias
    assert isinstance(bias, torch.nn.Parameter) and torch.equal(bias, ramp(2))


def test_the_optimizer_tensor_that_went_nan():
    net, optimizer, _ = torch_cases.trained()
    optimizer.state[net.head.weight]["exp_avg_sq"][1, 2] = torch.nan
    torch.save({"model": net.state_dict(), "opt": optimizer.state_dict()}, "t.pt")
    assert [each["name"] for each in findings("t.pt", "--finite")] == ["opt.state.4.exp_avg_sq"]


def test_quantised_values_are_exact():
    torch.manual_seed(0)
    values, scales, zeros = torch.randn(7, 900, 3), torch.rand(900) / 9, torch.randint(9, (900,))
    saved = {
        "tensor": torch.quantize_per_tensor(values, 0.0123, 3, torch.qint8),
        "channel": torch.quantize_per_channel(values, scales.double() / 3, zeros, 1, torch.qint8),
        "float": torch.quantize_per_channel(values, scales, zeros / 3, 1, torch.quint8),
    }
    torch.save(saved, "q.pt")
    for name, ours in tenslate.load("q.pt").items():
        np.testing.assert_array_equal(ours, saved[name].dequantize(), name)


def random_view(rng, bases):
    view = rng.choice(bases)
    for _ in range(rng.randrange(4)):
        if not view.dim():
            break
        axis = rng.randrange(view.dim())
        start = rng.randrange(view.shape[axis] + 1)
        part = (slice(None),) * axis + (slice(start, None, rng.randint(1, 3)),)
        choices = [view[part], view.transpose(0, axis), view.conj(), view.expand(2, *view.shape)]
        choices += [view.select(axis, start - 1)] if start else []
        view = rng.choice(choices + ([torch._neg_view(view)] if view.is_signed() else []))
    return view


def random_nest(rng, bases, depth):
    kind = rng.randrange(5) if depth else 4
    if kind == 4:
        return random_view(rng, bases) if rng.random() < 0.8 else rng.choice([1, "a", None, 2.5])
    items = [random_nest(rng, bases, depth - 1) for _ in range(rng.randrange(4))]
    return [items, tuple(items), dict(enumerate(items)), dict(zip("abc", items, strict=False))][
        kind
    ]


@pytest.mark.parametrize("seed", range(100))
def test_random_nests_of_views(seed):
    rng = random.Random(seed)
    torch.manual_seed(seed)
    types = torch.float32, torch.bfloat16, torch.int64, torch.uint16, torch.complex64, torch.uint8
    shapes = [[rng.randint(1, 6) for _ in range(rng.randrange(5))] for _ in range(3)]
    bases = [(torch.rand(shape) * 99).to(rng.choice(types)) for shape in shapes]
    bases = [base * (1 + 2j) if base.is_complex() else base for base in bases]
    value = {"first": bases[0], "nest": random_nest(rng, bases, 4)}
    is_zip = seed % 4 > 0 or any(base.dtype == torch.uint16 for base in bases)
    torch.save(value, "n.pt", pickle_protocol=2 + seed % 3, _use_new_zipfile_serialization=is_zip)
    expected = [(each["name"], each["shape"], each["sha256"]) for each in tensors_of(value, "")]
    assert expected == [
        (name, list(array.shape), hashlib.sha256(array.tobytes()).hexdigest())
        for name, array in tenslate.load("n.pt").items()
    ]
    tenslate.convert("n.pt", "out.pt")
    written = tensors_of(restricted_load("out.pt"), "")
    assert expected == [(each["name"], each["shape"], each["sha256"]) for each in written]


def test_saving_keeps_ties_and_makes_none():
    weight = ramp(300, 400)
    arrays = {"embed": weight, "head": weight, "equal": weight.clone(), "turned": weight.t()}
    tenslate.save("w.pt", arrays, metadata={"k": "v"}, dtype="bfloat16")
    loaded = restricted_load("w.pt")
    assert loaded.metadata == {"k": "v"} and zipfile.ZipFile("w.pt").testzip() is None
    assert loaded["embed"].data_ptr() == loaded["head"].data_ptr() != loaded["equal"].data_ptr()
    assert all(torch.equal(loaded[name], arrays[name].bfloat16()) for name in arrays)
    run("convert", "w.pt", "w.safetensors")
    assert all(torch.equal(t, loaded[name]) for name, t in load_file("w.safetensors").items())
    tenslate.save("odd.npz", {"s": np.array(["a"])})
    assert "string" in refusal("convert", "odd.npz", "odd.pt")


SHARDED = """
import sys, torch, torch.distributed as dist, torch.distributed.checkpoint as dcp
from torch.distributed.tensor import Shard, distribute_tensor, init_device_mesh
dist.init_process_group("gloo", "file://" + sys.argv[2], rank=int(sys.argv[1]), world_size=2)
mesh, whole = init_device_mesh("cpu", (2,)), torch.arange(35.0).reshape(5, 7)
cuts = {"rows": (whole, 0), "columns": (whole, 1), "short": (whole[:1], 0)}
state = {name: distribute_tensor(t, mesh, [Shard(axis)]) for name, (t, axis) in cuts.items()}
dcp.save(state, checkpoint_id="d")
"""


def test_a_checkpoint_of_two_ranks(tmp_path, monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    line = [sys.executable, "-c", SHARDED]
    ranks = [subprocess.Popen([*line, rank, tmp_path / "meeting"]) for rank in "01"]
    assert [rank.wait() for rank in ranks] == [0, 0]
    whole, loaded = np.arange(35.0).reshape(5, 7), tenslate.load("d")
    for name, expected in {"rows": whole, "columns": whole, "short": whole[:1]}.items():
        np.testing.assert_array_equal(loaded[name], expected)


def test_torch_loads_the_files_of_the_light_tests():
    torch_files.save("t.pt", torch_files.training() | torch_files.oddities())
    Path("l.pt").write_bytes(torch_files.legacy(torch_files.training()))
    for path in "t.pt", "l.pt":
        for each in tensors_of(load_trusted(path), ""):
            assert "quantization" in each or digest(path, each["name"]) == each["sha256"]


def test_the_table_of_allowed_globals_is_current():
    subprocess.run(
        [sys.executable, ROOT / "tools/generate_torch_imports.py", "--check"], check=True
    )
