"""The CPU kernel in double precision: for float64, and for the dtypes, scales and class counts that float32 fails."""

from __future__ import annotations

import logging
import math
from typing import Any

import numpy as np
from numba import njit
from numba.core import event
from numba.extending import register_jitable

logger = logging.getLogger(__name__)

_TILE = 256
_ROOT_HALF_BITS, _MANTISSA = 0x3FE6A09E667F3BCD, (1 << 52) - 1


class _CompileNotice(event.Listener):
    """Numba tells its listeners of a compilation only when its cache has nothing."""

    def on_start(self, news: Any) -> None:
        if news.data["dispatcher"] is summarise_block:
            logger.info("Compiling the double-precision kernel (once).")

    def on_end(self, news: Any) -> None:
        pass


def _compiled(function: Any) -> Any:
    try:
        return njit(function, nogil=True, error_model="numpy", cache=True)
    except RuntimeError:  # No folder is writable, as in a locked-down container: compile in each process.
        return njit(function, nogil=True, error_model="numpy")


@register_jitable(forceinline=True, error_model="numpy")
def _log(x: float) -> float:
    """ln x to double precision, and finite at 0. Unlike the library's, a loop over it can be vectorised."""
    double = np.float64(x)
    shifted = double.view(np.int64) - _ROOT_HALF_BITS
    bits = np.int64((shifted & _MANTISSA) + _ROOT_HALF_BITS)
    near_one = bits.view(np.float64)
    s = (near_one - 1) / (near_one + 1)
    z = s * s
    series = 1 / 9 + z * (1 / 11 + z * (1 / 13 + z * (1 / 15 + z * (1 / 17 + z / 19))))
    return 2 * s * (1 + z * (1 / 3 + z * (1 / 5 + z * (1 / 7 + z * series)))) + (shifted >> 52) * math.log(2)


@_compiled
def summarise_block(values: np.ndarray, logits: bool, fields: np.ndarray) -> bool:
    """Fills `fields` (6, voxel) with the `Summary` of `values` (class, voxel), and says whether all were valid."""
    classes, voxels = values.shape
    invalid, lowest, most_entropy = 0, -math.inf if logits else 0.0, math.log(classes)
    for start in range(0, voxels, _TILE):
        stop = min(start + _TILE, voxels)
        # The rows for MCC and entropy hold the sums of q and q ln q, with q = p / p1, until the last step.
        label, total, weighted = fields[0, start:stop], fields[1, start:stop], fields[2, start:stop]
        runner_up, top, second = fields[3, start:stop], fields[4, start:stop], fields[5, start:stop]
        for at, x in enumerate(values[0, start:stop]):
            label[at], total[at], weighted[at], runner_up[at], top[at], second[at] = 0, 0, 0, 1, x, -math.inf
        for index in range(1, classes):
            row = values[index, start:stop]
            for at in range(len(row)):
                x, best, next_best, winner, loser = row[at], top[at], second[at], label[at], runner_up[at]
                loser = index if x > next_best else loser
                label[at], runner_up[at] = index if x > best else winner, winner if x > best else loser
                top[at], second[at] = max(x, best), max(next_best, min(x, best))
        for index in range(classes):
            row = values[index, start:stop]
            for at in range(len(row)):
                invalid += not ((row[at] >= lowest) & (row[at] < math.inf) & (top[at] > -math.inf))
            if logits:
                for at in range(len(row)):
                    gap = max(row[at] - top[at], -800.0)
                    share = math.exp(gap)
                    total[at] += share
                    weighted[at] += share * gap
            else:
                for at in range(len(row)):
                    share = row[at] / (top[at] if top[at] > 0 else 1.0)
                    total[at] += share
                    weighted[at] += share * _log(share)
        for at in range(len(top)):
            whole = total[at]
            if whole > 0:
                ratio = math.exp(second[at] - top[at]) if logits else second[at] / top[at]
                weighted[at] = min(_log(whole) - weighted[at] / whole, most_entropy)
                total[at], top[at], second[at] = max(1 - whole * ratio / classes, 0.0), 1 / whole, ratio / whole
            else:
                total[at] = -math.inf
    return invalid == 0


event.register("numba:compile", _CompileNotice())
