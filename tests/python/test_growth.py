"""A slice costs what it holds, however long its tensor. The work is counted, not timed."""

import numpy as np
import pytest
import tenslate


def bytes_read():
    with open("/proc/self/io") as counts:
        return int(counts.readline().split()[1])


@pytest.mark.parametrize("rows", [2000, 20000], ids=["in memory", "in a temporary file"])
def test_a_deflated_fortran_array_is_inflated_once_for_all_its_slices(tmp_path, rows):
    values = np.random.default_rng(0).integers(0, 9, (250, rows)).astype(">f4").T
    np.savez_compressed(path := tmp_path / "f.npz", w=values)
    tensor = tenslate.open(path)["w"]
    assert np.array_equal(tensor[:32].numpy(), values[:32])
    before = bytes_read()
    for row in range(32, 352, 32):
        assert np.array_equal(tensor[row : row + 32].numpy(), values[row : row + 32])
    assert bytes_read() - before < path.stat().st_size
    assert np.array_equal(tensor[::-7, 3:][5:9].numpy(), values[::-7, 3:][5:9])
    assert np.array_equal(tensor.numpy(), values)


def test_slices_of_strings_share_one_index(tmp_path):
    values = np.arange(400_000).reshape(-1, 20).astype(str)
    tenslate.save(tmp_path / "s.onnx", {"s": values})
    tensor = tenslate.open(tmp_path / "s.onnx")["s"]
    tensor[:1].numpy()

    def resident():
        with open("/proc/self/statm") as pages:
            return int(pages.read().split()[1]) * 4096

    before = resident()
    slices = [tensor[row : row + 2] for row in range(100)]
    assert resident() - before < 16 << 20
    assert slices[-1].numpy().tolist() == values[99:101].tolist()


@pytest.mark.heavy
def test_float4_goes_to_torch_in_pairs_and_back():
    import ml_dtypes
    import torch

    values = np.array([[0.5, 1, -2, 6], [0, 3, 4, -1.5]]).astype(ml_dtypes.float4_e2m1fn)
    exported = torch.from_dlpack(tenslate.tensor(values))
    assert (exported.dtype, exported.shape) == (torch.float4_e2m1fn_x2, (2, 2))
    assert exported.view(torch.uint8)[0].tolist() == [0x21, 0x7C]
    assert np.array_equal(tenslate.tensor(exported).numpy(), values)
