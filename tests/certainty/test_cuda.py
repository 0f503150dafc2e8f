"""Triton settles at import whether it interprets or compiles, so the interpreter gets a process of its own."""

import os
import re
import subprocess
import sys
from pathlib import Path
from unittest.mock import Mock

import pytest
import torch

from segcert import certainty_maps
from segcert.certainty import summary
from segcert.certainty.inputs import InvalidValuesError
from tests.certainty.helpers import assert_matches, awkward_cases, invalid_cases, logits

triton = pytest.importorskip("triton")
needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")


def check_kernel(device):
    from segcert.certainty.cuda import fused_maps

    for name, values, activation in awkward_cases():
        if device == "cpu" and len(values) > 20 and values.stride(0) > 1 and name != "rising":
            continue  # The interpreter takes seconds over a long loop, so one of them is enough.
        print(name)
        # `to` would make a cropped or broadcast tensor contiguous.
        whole = torch.empty(0, dtype=values.dtype).set_(values.untyped_storage()).to(device)
        moved = whole.as_strided(values.shape, values.stride(), values.storage_offset())
        assert_matches(fused_maps(moved, activation, True, True), values, activation)
    for scale in (1e-41, 1e-30, 1e30, 3e38):
        values = torch.tensor([[0.2, 0.5], [0.7, 0.5], [0.1, 0.0]]) * scale
        assert_matches(fused_maps(values.to(device), None, False, False), values)
    for values, activation in invalid_cases():
        with pytest.raises(ValueError, match="logits"):
            fused_maps(values.to(device), activation, False, True)
    assert len(fused_maps(values.to(device), activation, False, False)) == 3
    volume = logits(3, 3, 50, 52).softmax(0).to(device)
    for layout in (volume, volume.movedim(0, -1).contiguous().movedim(-1, 0)):
        view = layout[:, :2, 1:36, 2:42]  # Several tiles along both axes, and the last of each is part empty.
        assert_matches(fused_maps(view, None, True, True), view)


def test_kernel_in_the_interpreter():
    done = subprocess.run(
        [sys.executable, "-c", "from tests.certainty.test_cuda import check_kernel; check_kernel('cpu')"],
        env={**os.environ, "TRITON_INTERPRET": "1"},
        cwd=Path(__file__).parents[2],
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout[-100:] + done.stderr[-3000:]


@pytest.mark.skipif(os.environ.get("TRITON_INTERPRET") == "1", reason="the interpreter compiles nothing")
@pytest.mark.parametrize("capability", [80, 90])
@pytest.mark.parametrize(
    ("dtype", "classes", "activation", "channels_last"),
    [("fp32", 5, None, False), ("bf16", 118, "softmax", True), ("fp16", 2, "sigmoid", False)],
)
def test_kernel_compiles_ahead_of_time(capability, dtype, classes, activation, channels_last, tmp_path, monkeypatch):
    from triton.backends.compiler import GPUTarget

    from segcert.certainty.cuda import kernel_constants, summarise_voxels

    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path))
    constants = kernel_constants(classes, activation, (1, classes) if channels_last else (9216, 1), 96, 96)
    if activation is None:
        constants |= dict.fromkeys(["runner_ups", "tops", "seconds", "refused"])
    pointers = dict.fromkeys(["mcc", "entropy", "tops", "seconds"], "*fp32")
    pointers |= {"source": f"*{dtype}", "labels": "*u8", "runner_ups": "*u8", "refused": "*i32"}
    signature = {
        name: "constexpr" if name in constants else pointers.get(name, "i32") for name in summarise_voxels.arg_names
    }
    source = triton.compiler.ASTSource(summarise_voxels, signature, constants)
    compiled = triton.compile(source, target=GPUTarget("cuda", capability, 32), options={"enable_fp_fusion": True})
    assert compiled.asm["cubin"].startswith(b"\x7fELF")
    assert f"sm_{capability}" in compiled.asm["ptx"]
    # Sizes and strides arrive as 32-bit numbers. A product of them must not stay one (the loop's own step of 1 aside).
    assert re.search(r"arith\.muli.*i64", compiled.asm["ttir"])
    assert not re.search(r"arith\.muli (?!%c1_i32).*i32", compiled.asm["ttir"])
    # Nor may a size be rounded up in 32 bits, which overflows just under 2^31.
    assert not re.search(r"arith\.addi %(run|rows), %c\d+_i32", compiled.asm["ttir"])
    assert re.search(r"arith\.subi %run, %c1_i32", compiled.asm["ttir"])
    # Reducing a voxel's classes across threads would cost more than reading them.
    assert "tt.reduce" not in compiled.asm["ttir"]


@pytest.mark.parametrize("shape", [(96, 96), (64, 20), (300, 520), (1000, 3), (1, 70_000)])
@pytest.mark.parametrize("steps", [(1, 25), (10**6, 1)])
def test_small_views_fill_their_blocks(shape, steps):
    from segcert.certainty.cuda import kernel_constants

    constants = kernel_constants(25, None, steps, *shape)
    tile = constants["ROWS"], constants["COLUMNS"]
    padded = [triton.cdiv(length, side) * side for length, side in zip(shape, tile, strict=True)]
    assert shape[0] * shape[1] / (padded[0] * padded[1]) > (0.85 if shape[1] > 64 else 0.6)


@pytest.fixture
def launch_fails(monkeypatch):
    """Sends CPU tensors the GPU's way, and makes the launch raise what it is given."""
    from segcert.certainty import cuda

    monkeypatch.setattr(summary, "on_cpu", lambda values: False)
    monkeypatch.setattr(summary, "_triton_serves", lambda device: True)
    monkeypatch.setattr(summary, "_triton_failed", False)
    return lambda error: monkeypatch.setattr(cuda, "fused_maps", Mock(side_effect=error))


@pytest.mark.parametrize(
    "error",
    [RuntimeError("Failed to find C compiler"), subprocess.CalledProcessError(1, "gcc"), ImportError("libcuda")],
)
def test_triton_gives_way_to_torch_with_one_warning(launch_fails, error, caplog):
    launch_fails(error)
    values = logits(5, 40).softmax(0)
    for _ in range(2):
        assert_matches(summary.summarise(values, 0, detail=True), values)
    assert [record.levelname for record in caplog.records] == ["WARNING"]
    assert "C compiler" in caplog.text


@pytest.mark.parametrize(
    ("error", "raised"),
    [
        (torch.OutOfMemoryError(), torch.OutOfMemoryError),
        (RuntimeError("Triton Error [CUDA]: out of memory"), torch.OutOfMemoryError),
        (InvalidValuesError(), ValueError),
    ],
)
def test_lack_of_memory_and_bad_values_are_not_blamed_on_triton(launch_fails, error, raised, caplog):
    launch_fails(error)
    for _ in range(2):
        with pytest.raises(raised):
            summary.summarise(torch.ones(2, 3), 0)
    assert not caplog.records


@needs_gpu
def test_kernel_on_a_gpu():
    check_kernel("cuda")


@needs_gpu
def test_unchecked_call_never_waits_for_the_gpu():
    probs = torch.rand(2, 5, 64, 64, device="cuda")
    certainty_maps(probs, 1, check=False)
    torch.cuda.set_sync_debug_mode("error")
    try:
        maps = certainty_maps(probs, 1, check=False)
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert maps.mcc.device == probs.device
    assert_matches(maps, probs.movedim(1, 0))


@needs_gpu
def test_offsets_past_32_bits():
    if torch.cuda.mem_get_info()[0] < 4 << 30:
        pytest.skip("needs 4 GiB of free GPU memory")
    probs = torch.zeros(40, 1 << 26, dtype=torch.uint8, device="cuda")
    probs[39, -1] = 255
    maps = certainty_maps(probs, 0)
    assert (maps.labels[-1].item(), maps.mcc[-1].item()) == (39, 1)
