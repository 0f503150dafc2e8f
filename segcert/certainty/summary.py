"""One pass over the probabilities, by the fastest route that fits them."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import product
from typing import Any, NamedTuple

import torch

from segcert.certainty.inputs import Activation, count_classes, float_dtype, label_dtype, like, plain
from segcert.certainty.measures import Distribution

BLOCK_VALUES = 1 << 19  # Small enough that a block's temporaries stay in the processor's cache.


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
    maps = _by_definition(values, activation, detail, check)
    return Summary(*(like(one, probs) for one in maps))


def classes_first(values: Any, dim: int) -> Any:
    """A view with the class axis in front, and no gradient."""
    order = [dim % values.ndim, *(axis for axis in range(values.ndim) if axis != dim % values.ndim)]
    return values.detach().permute(order) if isinstance(values, torch.Tensor) else values.transpose(order)


def blocks(shape: Sequence[int]) -> Iterator[tuple[slice, ...]]:
    """Cuts the voxels of a classes-first array into blocks of about `BLOCK_VALUES` values."""
    room, cuts = max(BLOCK_VALUES // shape[0], 1), []
    for length in reversed(shape[1:]):
        cuts.append([slice(start, start + room) for start in range(0, length, room)])
        room = max(room // max(length, 1), 1)
    return product(*reversed(cuts))


def empty_maps(values: Any, activation: Activation, detail: bool) -> list[torch.Tensor]:
    """Room for the fields of a `Summary` of classes-first `values`."""
    real, whole = float_dtype(values), label_dtype(count_classes(values, 0, activation))
    device = values.device if isinstance(values, torch.Tensor) else "cpu"
    return [torch.empty(values.shape[1:], dtype=dtype, device=device) for dtype in [whole, real, real] * (1 + detail)]


def _by_definition(values: Any, activation: Activation, detail: bool, check: bool) -> list[torch.Tensor]:
    maps = empty_maps(values, activation, detail)
    for block in blocks(values.shape):
        voxels = Distribution(values[(slice(None), *block)], 0, activation, check=check)
        fields = [voxels.labels, voxels.mcc(), voxels.entropy()]
        if detail:
            top = voxels.total.reciprocal().masked_fill(voxels.empty, 0)
            fields += [voxels.runner_up(), top, voxels.second() * top]
        for whole, part in zip(maps, fields, strict=True):
            whole[block] = part
    return maps
