import subprocess
import sys

import numpy as np
import pytest
import torch

from segcert import certainty_maps, mcc
from segcert.certainty import layout
from segcert.certainty.summary import by_definition, summarise
from tests.certainty.helpers import assert_matches, awkward_cases, invalid_cases, logits


@pytest.mark.parametrize("dim", [0, 1, 2, -1])
@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float32, torch.float64])
def test_any_axis_and_dtype(dim, dtype):
    values = logits(5, 2, 3, 20).softmax(0).to(dtype)
    maps = certainty_maps(values.movedim(0, dim).contiguous().requires_grad_(), dim)
    assert_matches(maps, values)
    real = torch.float64 if dtype == torch.float64 else torch.float32
    assert [one.dtype for one in maps] == [torch.uint8, real, real]
    assert not maps.mcc.requires_grad


def test_float64_goes_block_by_block_at_full_precision(monkeypatch):
    monkeypatch.setattr(layout, "CPU_BLOCK_VALUES", 2000)
    for _, values, activation in awkward_cases():
        assert_matches(summarise(values.double(), 0, activation, detail=True), values, activation, tolerance=1e-12)
        assert_matches(by_definition(values.double(), activation, True, True), values, activation, tolerance=1e-12)


@pytest.mark.parametrize("dtype", ["f2", "f4", ">f4", "f8", "u1", "u2", "i8", "?"])
def test_arrays_give_arrays(dtype):
    values = (logits(4, 5, 19).softmax(0) * 200).round().numpy().astype(dtype)
    view = np.asfortranarray(values)[::-1, :, ::-1]
    view.flags.writeable = False
    maps = certainty_maps(view, 0)
    assert all(type(one) is np.ndarray for one in maps)
    assert_matches(maps, torch.from_numpy(view.astype(float)))


@pytest.mark.parametrize("scale", [1e-42, 1e-20, 1e20, 3e38])
def test_extreme_scales(scale):
    values = torch.rand(5, 40, generator=torch.Generator().manual_seed(0)) * scale
    assert_matches(certainty_maps(values, 0), values)


def test_the_ends_of_the_range_are_exact():
    maps = certainty_maps(torch.tensor([[0, 255, 0], [0, 0, 0], [7, 7, 7]], dtype=torch.uint8), 1)
    assert maps.labels.tolist() == [1, 0, 0]
    assert maps.mcc.tolist() == [1, -torch.inf, 0]
    assert maps.entropy[:2].tolist() == [0, 0]


@pytest.mark.parametrize(("classes", "dtype"), [(256, torch.uint8), (257, torch.int32), (2000, torch.int32)])
def test_label_dtype(classes, dtype):
    labels = certainty_maps(torch.eye(classes)[-20:], 1).labels
    assert labels.dtype == dtype
    assert labels.tolist() == list(range(classes - 20, classes))


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_no_voxels(dtype):
    assert certainty_maps(torch.empty(0, 3, 8, dtype=dtype), 1).mcc.shape == (0, 8)


def test_bad_values_are_refused_unless_the_check_is_off():
    for values, activation in invalid_cases():
        with pytest.raises(ValueError, match="logits"):
            certainty_maps(values, 0, activation=activation)
    assert certainty_maps(torch.tensor([[-1.0, 1.0], [0.5, 0.5]]), 1, check=False).mcc[1] == 0


def test_other_devices_take_the_definition():
    maps = certainty_maps(torch.empty(2, 5, 8, device="meta"), 1, check=False)
    assert (maps.mcc.device.type, maps.mcc.shape) == ("meta", (2, 8))


def test_compiles_without_a_graph_break():
    @torch.compile(fullgraph=True, backend="aot_eager", dynamic=True)
    def model(x):
        maps = certainty_maps(x * 2, dim=1, activation="softmax")
        return maps.labels, maps.mcc + 0, maps.entropy, mcc(x * 2, dim=1, activation="softmax")

    values = logits(2, 5, 6, 7).permute(0, 1, 3, 2)
    *maps, single = model(values)
    assert_matches(maps, values.movedim(1, 0) * 2, "softmax")
    torch.testing.assert_close(single, maps[1])
    torch.library.opcheck(torch.ops.segcert.certainty_maps, (values, "softmax", True), test_utils="test_faketensor")


def test_a_new_process_loads_nothing_heavy_and_says_when_it_has_to_wait(tmp_path, monkeypatch):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path))
    script = """
import logging, sys, torch
from segcert import certainty_maps
certainty_maps(torch.rand(2, 3), 0)
heavy = {"numba", "scipy", "triton", "monai", "nibabel", "SimpleITK", "matplotlib", "torch._dynamo"} & set(sys.modules)
assert not heavy, heavy
logging.basicConfig(level="INFO")
for _ in range(2):
    certainty_maps(torch.rand(2, 3).double(), 0)
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert done.stderr.count("Compiling") == 1
