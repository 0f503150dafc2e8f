"""Triton settles at import whether it interprets or compiles, so the interpreter gets a process of its own."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
import torch

from segcert import certainty_maps
from tests.certainty.helpers import assert_matches, awkward_cases, invalid_cases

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
    for scale in (1e-30, 1e30):
        values = torch.tensor([[0.2, 0.5], [0.7, 0.5], [0.1, 0.0]]) * scale
        assert_matches(fused_maps(values.to(device), None, False, False), values)
    for values, activation in invalid_cases():
        with pytest.raises(ValueError, match="logits"):
            fused_maps(values.to(device), activation, False, True)
    assert len(fused_maps(values.to(device), activation, False, False)) == 3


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
    constants = kernel_constants(classes, activation, channels_last=channels_last)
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
