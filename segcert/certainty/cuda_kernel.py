"""The fused CUDA kernel, in Triton. Each value is read once, and every offset is 64-bit.

A thread keeps all the state of its own voxels, so nothing is reduced across threads. Sums are relative to a voxel's
largest value, so any scale is served and nothing needs a second look by the host: with q = p / p1, `total` is the sum
of q and `weighted` that of q ln q. They are rescaled once for each group of classes.
"""

# mypy: disable-error-code="no-untyped-def"
# Triton reads annotations as its own types, so only the compile-time constants have them.

import triton
import triton.language as tl

LOWEST = tl.constexpr(-3.4028234663852886e38)
# Probabilities are divided by their largest, kept between these so that its inverse is a normal number.
SMALLEST_UNIT, LARGEST_UNIT = tl.constexpr(1e-37), tl.constexpr(1e37)


@triton.jit
def _log(x):
    """ln x within 1.5e-6, and finite at 0: a minimax polynomial, at half the cost of the library's logarithm."""
    shifted = x.to(tl.int32, bitcast=True) - 0x3F3504F3
    f = ((shifted & 0x7FFFFF) + 0x3F3504F3).to(tl.float32, bitcast=True) - 1.0
    series = (((f * -0.143198552 + 0.223300879) * f - 0.25472468) * f + 0.332258711) * f - 0.499850512
    return (series * f + 1.00001278) * f + (shifted >> 23).to(tl.float32) * 0.6931471805599453


@triton.jit
def _unit(top, LOGITS: tl.constexpr):
    return tl.maximum(top, LOWEST) if LOGITS else tl.minimum(tl.maximum(top, SMALLEST_UNIT), LARGEST_UNIT)


@triton.jit
def _relative(x, unit, LOGITS: tl.constexpr):
    """A value's probability over the unit's, and its logarithm."""
    if LOGITS:
        gap = tl.maximum(x - unit, -200.0)
        share = tl.exp(gap)
    else:
        share = x * (1.0 / unit)  # One division serves the whole group.
        gap = _log(share)
    return share, gap


@triton.jit
def _value(
    first, inside, class_step, K: tl.constexpr, COUNT: tl.constexpr,
    GROUP: tl.constexpr, INTERLEAVED: tl.constexpr, SIGMOID: tl.constexpr,
):  # fmt: skip
    """Class `K` of the `COUNT` that begin at `first`. The compiler merges the loads that these calls repeat."""
    if SIGMOID:
        x = tl.load(first, inside, other=0.0).to(tl.float32) if K else tl.zeros(inside.shape, tl.float32)
        x = tl.where(x > -LOWEST, -LOWEST, x)
    elif INTERLEAVED:
        # Neighbouring threads load a voxel's classes together. Splitting then hands them all to one thread.
        index = tl.arange(0, GROUP)[None, :]
        x = tl.load(first[:, None] + index, inside[:, None] & (index < COUNT), other=0.0)
        for level in tl.static_range(3):
            if GROUP >> level > 1:
                even, odd = tl.split(tl.reshape(x, (inside.shape[0], GROUP >> level + 1, 2)))
                x = odd if K >> level & 1 else even
        x = tl.reshape(x, inside.shape).to(tl.float32)
    else:
        x = tl.load(first + K * class_step, inside, other=0.0).to(tl.float32)
    return x


@triton.jit
def _fold_group(
    top, second, total, weighted, label, runner_up, bad, first, inside, class_step, index, COUNT: tl.constexpr,
    GROUP: tl.constexpr, INTERLEAVED: tl.constexpr, LOGITS: tl.constexpr, SIGMOID: tl.constexpr,
):  # fmt: skip
    """Takes in `COUNT` classes from `index` on."""
    first += index * class_step
    earlier_unit = _unit(top, LOGITS)
    for k in tl.static_range(COUNT):
        x = _value(first, inside, class_step, k, COUNT, GROUP, INTERLEAVED, SIGMOID)
        bad |= ~((x <= -LOWEST) & (x >= (float("-inf") if LOGITS else 0.0)))  # Written so that NaN counts.
        x = tl.maximum(x, LOWEST) if LOGITS else x
        wins = x > top
        runner_up = tl.where(wins, label, tl.where(x > second, index + k, runner_up))
        label, second = tl.where(wins, index + k, label), tl.maximum(tl.minimum(x, top), second)
        top = tl.maximum(x, top)
    unit = _unit(top, LOGITS)
    scale, gap = _relative(earlier_unit, unit, LOGITS)
    weighted, total = (weighted + gap * total) * scale, total * scale
    for k in tl.static_range(COUNT):
        share, gap = _relative(_value(first, inside, class_step, k, COUNT, GROUP, INTERLEAVED, SIGMOID), unit, LOGITS)
        total, weighted = total + share, weighted + share * gap
    return top, second, total, weighted, label, runner_up, bad


@triton.jit
def summarise_voxels(
    source, labels, mcc, entropy, runner_ups, tops, seconds, refused, run, rows, row_step, plane_step, class_step,
    CLASSES: tl.constexpr, GROUP: tl.constexpr, STEP: tl.constexpr, INTERLEAVED: tl.constexpr,
    LOGITS: tl.constexpr, SIGMOID: tl.constexpr, ROWS: tl.constexpr, COLUMNS: tl.constexpr,
):  # fmt: skip
    """Summarises one tile of `ROWS` x `COLUMNS` voxels out of planes x rows x run.

    `runner_ups`, `tops` and `seconds` may be None, and so may `refused`, which is set to 1 by an invalid value.
    """
    across, down = (run - 1) // COLUMNS + 1, (rows - 1) // ROWS + 1  # `tl.cdiv` overflows just under 2^31.
    tile, lane = tl.program_id(0), tl.arange(0, ROWS * COLUMNS)
    plane = (tile // across // down).to(tl.int64)
    row = (tile // across % down).to(tl.int64) * ROWS + lane // COLUMNS
    column = (tile % across).to(tl.int64) * COLUMNS + lane % COLUMNS
    inside = (row < rows) & (column < run)
    first = source + plane * plane_step + row * row_step + column * STEP
    class_step = tl.full((), 1, tl.int64) * class_step

    top, second = tl.full(inside.shape, float("-inf"), tl.float32), tl.full(inside.shape, float("-inf"), tl.float32)
    total, weighted = tl.zeros(inside.shape, tl.float32), tl.zeros(inside.shape, tl.float32)
    label, runner_up = tl.zeros(inside.shape, tl.int32), tl.zeros(inside.shape, tl.int32)
    bad = label > 0
    for index in range(0, CLASSES - CLASSES % GROUP, GROUP):
        top, second, total, weighted, label, runner_up, bad = _fold_group(
            top, second, total, weighted, label, runner_up, bad, first, inside, class_step,
            index, GROUP, GROUP, INTERLEAVED, LOGITS, SIGMOID,
        )  # fmt: skip
    if CLASSES % GROUP:
        top, second, total, weighted, label, runner_up, bad = _fold_group(
            top, second, total, weighted, label, runner_up, bad, first, inside, class_step,
            CLASSES - CLASSES % GROUP, CLASSES % GROUP, GROUP, INTERLEAVED, LOGITS, SIGMOID,
        )  # fmt: skip

    empty = top <= (LOWEST if LOGITS else 0.0)
    total = tl.where(empty, 1.0, total)
    p1, _ = _relative(top, _unit(top, LOGITS), LOGITS)
    p2, _ = _relative(second, _unit(top, LOGITS), LOGITS)
    score = tl.maximum(1.0 - total * p2 / tl.where(empty, 1.0, p1 * p1 * CLASSES), 0.0)
    most_entropy = tl.log(tl.full(inside.shape, CLASSES, tl.float32))
    nats = tl.minimum(tl.maximum(_log(total) - weighted / total, 0.0), most_entropy)
    voxel = (plane * rows + row) * run + column
    tl.store(labels + voxel, label, inside)
    tl.store(mcc + voxel, tl.where(empty, float("-inf"), score), inside)
    tl.store(entropy + voxel, tl.where(p2 > 0, nats, 0.0), inside)
    if tops is not None:
        tl.store(runner_ups + voxel, runner_up, inside)
        tl.store(tops + voxel, p1 / total, inside)
        tl.store(seconds + voxel, p2 / total, inside)
    if refused is not None:
        tl.store(refused + tl.zeros(inside.shape, tl.int32), 1, inside & ((bad | empty) if LOGITS else bad))
