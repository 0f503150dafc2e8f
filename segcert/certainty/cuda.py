"""Hands tensors of any layout to the Triton kernel. Importing this module imports Triton."""

from __future__ import annotations

from typing import Any

import torch
import triton

from segcert.certainty.cuda_kernel import summarise_voxels
from segcert.certainty.inputs import Activation, bad_values_message, label_dtype
from segcert.certainty.layout import inverse, memory_order

_DTYPES = (torch.float32, torch.float16, torch.bfloat16, torch.uint8)
MOST_CLASSES = 200  # Beyond this, a running float32 sum can drift by more than 2e-5.
# With fewer classes than this, the cache serves a channels-last tensor's strided loads, and no lanes go to padding.
FEWEST_CLASSES_TOGETHER = 8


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
    constants = kernel_constants(classes, activation, channels_last=values.stride(0) == 1)
    with torch.cuda.device_of(values):
        summarise_voxels[(planes * rows * triton.cdiv(run, constants["BLOCK"]),)](
            values, *[*maps, None, None, None][:6], refused,
            run, step, rows, row_step, plane_step, values.stride(0), **constants, enable_fp_fusion=True,
        )  # fmt: skip
    if refused is not None and refused.item():
        raise ValueError(bad_values_message(activation))
    return [one.permute(inverse(order)) for one in maps]


def kernel_constants(classes: int, activation: Activation, *, channels_last: bool) -> dict[str, Any]:
    padded = triton.next_power_of_2(classes) if channels_last and classes >= FEWEST_CLASSES_TOGETHER else 0
    return {
        "CLASSES": classes,
        "PADDED": padded,
        "LOGITS": activation is not None,
        "SIGMOID": activation == "sigmoid",
        "BLOCK": 2048 // padded if padded else 1024,
    }
