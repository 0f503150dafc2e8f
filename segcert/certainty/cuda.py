"""Hands tensors of any layout to the Triton kernel. Importing this module imports Triton."""

from __future__ import annotations

from typing import Any

import torch
import triton

from segcert.certainty.cuda_kernel import summarise_voxels
from segcert.certainty.inputs import Activation, InvalidValuesError, bad_values_message, label_dtype
from segcert.certainty.layout import inverse, memory_order

_DTYPES = (torch.float32, torch.float16, torch.bfloat16, torch.uint8)
MOST_CLASSES = 200  # Beyond this, a running float32 sum can drift by more than 2e-5.
# Voxels for each block of 128 threads. Four to a thread make a class's load 16 bytes wide; with the channels last a
# voxel's own classes do that. Eight classes in flight then cover the memory's latency, and the state fits in registers.
BLOCK, INTERLEAVED_BLOCK, CLASS_GROUP = 512, 128, 8
_NARROWEST_TILE = 16  # Narrower rows would waste part of each 32-byte sector that is read or written.


def fused_maps(values: torch.Tensor, activation: Activation, detail: bool, check: bool) -> list[torch.Tensor] | None:
    """The fields of a `Summary` of classes-first `values`, or None if they must go through the definition."""
    order, runs = memory_order(values.shape[1:], values.stride()[1:])
    classes = max(len(values), 2)
    if values.dtype not in _DTYPES or classes > MOST_CLASSES or len(runs) > 3 or not values.numel():
        return None
    (planes, plane_step), (rows, row_step), (run, step) = [(1, 0), (1, 0), *runs][-3:]
    shape = [values.shape[1 + axis] for axis in order]
    dtypes = [label_dtype(classes), torch.float32, torch.float32] * (1 + detail)
    maps = [values.new_empty(shape, dtype=dtype) for dtype in dtypes]
    refused = values.new_zeros(1, dtype=torch.int32) if check else None
    constants = kernel_constants(classes, activation, (values.stride(0), step), rows, run)
    tiles = triton.cdiv(rows, constants["ROWS"]) * triton.cdiv(run, constants["COLUMNS"])
    with torch.cuda.device_of(values):
        summarise_voxels[(planes * tiles,)](
            values, *[*maps, None, None, None][:6], refused,
            run, rows, row_step, plane_step, values.stride(0), **constants, enable_fp_fusion=True,
        )  # fmt: skip
    if refused is not None and refused.item():
        raise InvalidValuesError(bad_values_message(activation))
    return [one.permute(inverse(order)) for one in maps]


def kernel_constants(
    classes: int, activation: Activation, steps: tuple[int, int], rows: int, run: int
) -> dict[str, Any]:
    """What the kernel is compiled for. `steps` are the strides from class to class, and from voxel to voxel."""
    interleaved = steps[0] == 1 and activation != "sigmoid"
    block = INTERLEAVED_BLOCK if interleaved else BLOCK
    columns = _tile_width(block, rows, run)
    return {
        "CLASSES": classes,
        "GROUP": min(triton.next_power_of_2(classes), CLASS_GROUP),
        "STEP": steps[1],
        "INTERLEAVED": interleaved,
        "LOGITS": activation is not None,
        "SIGMOID": activation == "sigmoid",
        "ROWS": block // columns,
        "COLUMNS": columns,
    }


def _tile_width(block: int, rows: int, run: int) -> int:
    """The widest tile that needs at most a tenth more blocks than the best: a small view takes several rows to each."""
    narrowest = min(_NARROWEST_TILE, triton.next_power_of_2(run))
    widths = [block >> shift for shift in range((block // narrowest).bit_length())]
    needed = {width: triton.cdiv(run, width) * triton.cdiv(rows, block // width) for width in widths}
    return next(width for width in widths if needed[width] <= 1.1 * min(needed.values()))
