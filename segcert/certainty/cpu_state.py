"""The arithmetic of the fused CPU kernel: six running numbers for each voxel, into which its values are folded."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from segcert.certainty.lanes import FLOATS, INTS, Value, larger, polynomial, smaller, where

# Between these sums, float32 keeps ln S - sum(p ln p) / S within 2e-5. They take in 0..255 and 0..65535 inputs.
SMALLEST_TOTAL, LARGEST_TOTAL = 2.0**-14, 2.0**17
LOWEST = float(np.finfo(np.float32).min)
_ENTROPY_NOISE = 5e-6
_LN2 = math.log(2)
_LOG_UNIT = _LN2 / 2**23  # What one step of a float's bits adds to its logarithm, on average.
# Minimax polynomials: log2(m) - (m - 1) for m from 1 to 2, and 2^f for f from -0.5 to 0.5.
_LOG_SERIES = (-0.0256910727, 0.275148647, -1.26691788, 3.28652819, -5.34198876, 5.11296298, -2.04004026)
_EXP_SERIES = (0.00134072592, 0.00967187548, 0.0555030836, 0.240222346, 0.693147215, 1.0)


class State(NamedTuple):
    """In the order of a `Summary`'s fields, so that it can wait in their memory.

    For probabilities, `total` is the sum of p and `weighted` that of p ln p, in `_LOG_UNIT`. For logits they are the
    same sums, in nats, over p = exp(logit - top), and are rescaled whenever `top` rises.
    """

    label: Value
    total: Value
    weighted: Value
    runner_up: Value
    top: Value
    second: Value


def _log(x: Value) -> Value:
    """ln x in `_LOG_UNIT`, within 2e-6 nats and finite at 0: the float's own bits, and a correction."""
    mantissa = ((x.bits & 0x7FFFFF) | 0x3F800000).floats
    *series, constant = (2.0**23 * coefficient for coefficient in _LOG_SERIES)
    rough = (x.bits - (0x3F800000 - round(constant))).cast("sitofp", FLOATS)
    return polynomial(mantissa, [*series, rough])


def _share(logit: Value, top: Value) -> tuple[Value, Value]:
    """e^gap within 1e-7, and the gap to `top`. It is exactly 1 at no gap, and 0 from -88 down."""
    gap = larger(-88.0, logit - top)
    shift = 1.5 * 2**23 + 127  # Adding this leaves the nearest integer in the low bits, as a float's exponent.
    rounded = gap * (1 / _LN2) + shift
    fraction = gap * (1 / _LN2) - (rounded - shift)
    return polynomial(fraction, _EXP_SERIES) * (rounded.bits << 23).floats, gap


def fold(earlier: State | None, values: Sequence[Value], index: Value, logits: bool) -> State:
    """Takes in the values of classes `index` and up.

    They are summed on their own first, which keeps rounding from piling up over many classes.
    """
    if earlier is None:
        top = larger(LOWEST, values[0]) if logits else values[0]
        label, runner_up, second = top.like(0, INTS), top.like(1, INTS), top.like(-math.inf)
    else:
        label, _, _, runner_up, top, second = earlier
    ranked = values
    if not logits:  # Their bits rank as they do, and integers are compared on more of the processor's units.
        top, second, ranked = top.bits, second.bits, [x.bits for x in values]
    for offset, x in list(enumerate(ranked))[earlier is None :]:
        wins, this = x > top, index + offset
        runner_up = where(wins, label, where(x > second, this, runner_up))
        label, top, second = where(wins, this, label), larger(x, top), larger(smaller(x, top), second)
    top, second = top.floats, second.floats

    (total, logarithm), *others = (_share(x, top) if logits else (x, _log(x)) for x in values)
    weighted = total * logarithm
    for share, logarithm in others:
        total, weighted = total + share, share * logarithm + weighted
    if earlier is not None and logits:
        scale, gap = _share(earlier.top, top)
        weighted = (gap * earlier.total + earlier.weighted) * scale + weighted
        total = earlier.total * scale + total
    elif earlier is not None:
        total, weighted = total + earlier.total, weighted + earlier.weighted
    return State(label, total, weighted, runner_up, top, second)


def finish(state: State, classes: int, logits: bool) -> tuple[list[Value], Value]:
    """The fields of a `Summary`; and lanes that are negative for voxels that this kernel does not get right."""
    label, total, weighted, runner_up, top, second = state
    empty = total.equals(0.0)
    if logits:
        ordinary = (total > 0.0) & (top > LOWEST)  # NaN and +inf have turned the total to NaN.
        top, second = top.like(1.0), _share(second, top)[0]
        entropy = _log(total) * _LOG_UNIT - weighted / total
    else:
        ordinary = empty | ((total > SMALLEST_TOTAL) & (total < LARGEST_TOTAL))
        entropy = (_log(total) - weighted / total) * _LOG_UNIT
    doubt = total * second / (top * top * classes)
    mcc = larger(top.like(1.0) - doubt, 0.0)
    # Rounding swamps a tiny entropy, and with it the order of sure voxels. The runner-up's term, p (1 - ln p), keeps
    # that order, and no other class's term is larger. The float's bits alone are logarithm enough for this.
    share = smaller(doubt * float(classes), 1.0)  # p2 / p1², which spares a division.
    term = share * ((share.bits - 0x3F800000).cast("sitofp", FLOATS) * -_LOG_UNIT + 1.0)
    entropy = where(entropy < _ENTROPY_NOISE, term, smaller(entropy, term * float(classes - 1)))
    entropy = where(second > 0.0, smaller(entropy, math.log(classes)), 0.0)
    shares = [where(empty, 0.0, one / total) for one in (top, second)]
    fields = [label, where(empty, -math.inf, mcc), entropy, runner_up, *shares]
    return fields, where(ordinary, label.like(0), -1)
