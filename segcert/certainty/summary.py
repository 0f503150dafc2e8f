"""One pass over the probabilities, by the fastest route that fits them."""

from __future__ import annotations

import logging
from functools import cache
from importlib.util import find_spec
from typing import Any, NamedTuple

import torch

from segcert.certainty.definition import Distribution
from segcert.certainty.inputs import (
    Activation,
    InvalidValuesError,
    count_classes,
    float_dtype,
    label_dtype,
    like,
    plain,
)
from segcert.certainty.layout import blocks, classes_first, on_cpu

logger = logging.getLogger(__name__)

_OLDEST_GPU = (8, 0)  # The oldest compute capability that Triton supports.
_triton_failed = False


class Summary(NamedTuple):
    """What a pass keeps of each voxel. The last three come with `detail`; `top` and `second` are p1 / S and p2 / S."""

    labels: Any
    mcc: Any
    entropy: Any
    runner_up: Any = None
    top: Any = None
    second: Any = None


def summarise(
    probs: Any, dim: int, activation: Activation = None, *, detail: bool = False, check: bool = True
) -> Summary:
    """Tensors give tensors and arrays give arrays, without the class axis."""
    values = plain(probs)
    count_classes(values, dim, activation)
    values = classes_first(values, dim)
    maps: list[Any] | None = None
    if on_cpu(values):
        from segcert.certainty import cpu

        maps = cpu.fused_maps(values, activation, detail) or cpu.exact_maps(values, activation, detail, check)
    elif _triton_serves(values.device) and not _triton_failed:
        maps = _by_triton(values, activation, detail, check)
    return Summary(*(like(one, probs) for one in maps or by_definition(values, activation, detail, check)))


def empty_maps(values: Any, activation: Activation, detail: bool) -> list[torch.Tensor]:
    """Room for the fields of a `Summary` of classes-first `values`."""
    real, whole = float_dtype(values), label_dtype(count_classes(values, 0, activation))
    device = values.device if isinstance(values, torch.Tensor) else "cpu"
    return [torch.empty(values.shape[1:], dtype=dtype, device=device) for dtype in [whole, real, real] * (1 + detail)]


def by_definition(values: Any, activation: Activation, detail: bool, check: bool) -> list[torch.Tensor]:
    """The route for devices and inputs that no kernel serves. It goes block by block, to keep temporaries small."""
    maps = empty_maps(values, activation, detail)
    for block in blocks(values):
        voxels = Distribution(values[(slice(None), *block)], 0, activation, check=check)
        fields = [voxels.labels, voxels.mcc(), voxels.entropy()]
        if detail:
            top = voxels.top_probability()
            fields += [voxels.runner_up(), top, voxels.second() * top]
        for whole, part in zip(maps, fields, strict=True):
            whole[block] = part
    return maps


def _by_triton(values: Any, activation: Activation, detail: bool, check: bool) -> list[torch.Tensor] | None:
    """Triton builds its launcher with the system's C compiler and Python.h, which many machines lack."""
    global _triton_failed
    try:
        from segcert.certainty import cuda

        return cuda.fused_maps(values, activation, detail, check)
    except (InvalidValuesError, torch.OutOfMemoryError):
        raise
    except Exception as error:
        if "out of memory" in str(error):  # Triton's own allocations fail as a plain RuntimeError.
            raise torch.OutOfMemoryError(str(error)) from error
        _triton_failed = True
        logger.warning(
            "Triton could not run its kernel (%s: %.200s). Plain torch gives the same maps on the GPU, more slowly. "
            "Triton needs a C compiler and Python's headers (Python.h).",
            type(error).__name__,
            " ".join(str(error).split()),
        )
        return None


@cache
def _triton_serves(device: torch.device) -> bool:
    if device.type != "cuda" or find_spec("triton") is None:
        return False
    return torch.cuda.get_device_capability(device) >= _OLDEST_GPU
