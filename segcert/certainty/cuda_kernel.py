"""The fused CUDA kernel, in Triton. Each value is read once, and every offset is 64-bit.

Sums are kept relative to a voxel's largest value, so any scale is served and nothing needs a second look by the host:
with q = p / p1, `total` is the sum of q and `weighted` that of q ln q.
"""

# mypy: disable-error-code="no-untyped-def"
# Triton reads annotations as its own types, so only the compile-time constants have them.

import triton
import triton.language as tl

LOWEST = tl.constexpr(-3.4028234663852886e38)


@triton.jit
def _log(x):
    """ln x within 1.5e-6, and finite at 0. The CPU kernel's polynomial, at half the cost of the library's logarithm."""
    shifted = x.to(tl.int32, bitcast=True) - 0x3F3504F3
    f = ((shifted & 0x7FFFFF) + 0x3F3504F3).to(tl.float32, bitcast=True) - 1.0
    series = (((f * -0.143198552 + 0.223300879) * f - 0.25472468) * f + 0.332258711) * f - 0.499850512
    return (series * f + 1.00001278) * f + (shifted >> 23).to(tl.float32) * 0.6931471805599453


@triton.jit
def _relative(lower, higher, LOGITS: tl.constexpr):
    """The lower value's probability over the higher's, and its logarithm."""
    if LOGITS:
        gap = tl.maximum(lower - higher, -200.0)
        share = tl.exp(gap)
    else:
        share = lower / tl.where(higher > 0, higher, 1.0)
        gap = _log(share)
    return share, gap


@triton.jit
def _invalid(x, LOGITS: tl.constexpr):
    """Written so that NaN counts."""
    return ~((x <= -LOWEST) & (x >= (float("-inf") if LOGITS else 0.0)))


@triton.jit
def _class_by_class(first, inside, class_step, CLASSES: tl.constexpr, LOGITS: tl.constexpr, SIGMOID: tl.constexpr):
    """A thread keeps its voxels' running top two, so that each load is a contiguous run of one class."""
    top = tl.zeros(inside.shape, tl.float32)
    if not SIGMOID:
        top = tl.load(first, inside, other=1.0).to(tl.float32)
    bad = _invalid(top, LOGITS)
    top = tl.maximum(top, LOWEST)
    second = tl.full(inside.shape, float("-inf"), tl.float32)
    total, weighted = tl.full(inside.shape, 1.0, tl.float32), tl.zeros(inside.shape, tl.float32)
    label, runner_up = tl.zeros(inside.shape, tl.int32), tl.full(inside.shape, 1, tl.int32)
    for index in tl.range(1, CLASSES, loop_unroll_factor=4):
        if not SIGMOID:
            first += class_step
        x = tl.load(first, inside, other=0.0).to(tl.float32)
        if SIGMOID:
            x = tl.where(x > -LOWEST, -LOWEST, x)
        bad |= _invalid(x, LOGITS)
        wins, lower = x > top, tl.minimum(x, top)
        runner_up = tl.where(wins, label, tl.where(x > second, index, runner_up))
        label, top, second = tl.where(wins, index, label), tl.maximum(x, top), tl.maximum(lower, second)
        share, gap = _relative(lower, top, LOGITS)
        weighted = tl.where(wins, (weighted + gap * total) * share, weighted + gap * share)
        total = tl.where(wins, total * share + 1.0, total + share)
    return top, second, total, weighted, label, runner_up, bad


@triton.jit
def _all_classes(first, inside, CLASSES: tl.constexpr, PADDED: tl.constexpr, LOGITS: tl.constexpr):
    """For channels-last input: a voxel's classes lie together, so they are loaded together."""
    index = tl.arange(0, PADDED)[None, :]
    real = index < CLASSES
    x = tl.load(first[:, None] + index, inside[:, None] & real, other=1.0).to(tl.float32)
    bad = tl.max(_invalid(x, LOGITS).to(tl.int32), 1) > 0
    x = tl.where(real, tl.maximum(x, LOWEST), float("-inf"))
    top, label = tl.max(x, 1, return_indices=True)
    second, runner_up = tl.max(tl.where(index == label[:, None], float("-inf"), x), 1, return_indices=True)
    share, gap = _relative(x if LOGITS else tl.maximum(x, 0.0), top[:, None], LOGITS)
    return top, second, tl.maximum(tl.sum(share, 1), 1.0), tl.sum(share * gap, 1), label, runner_up, bad


@triton.jit
def summarise_voxels(
    source, labels, mcc, entropy, runner_ups, tops, seconds, refused,
    run, step, rows, row_step, plane_step, class_step,
    CLASSES: tl.constexpr, PADDED: tl.constexpr, LOGITS: tl.constexpr, SIGMOID: tl.constexpr, BLOCK: tl.constexpr,
):  # fmt: skip
    """Summarises one block of planes x rows x run voxels. `PADDED` is 0 unless the classes are to be loaded together.

    `runner_ups`, `tops` and `seconds` may be None, and so may `refused`, which is set to 1 by an invalid value.
    """
    per_run = tl.cdiv(run, BLOCK)
    row = (tl.program_id(0) // per_run).to(tl.int64)
    column = (tl.program_id(0) % per_run).to(tl.int64) * BLOCK + tl.arange(0, BLOCK)
    inside = column < run
    first = source + row // rows * plane_step + row % rows * row_step + column * step
    if PADDED:
        top, second, total, weighted, label, runner_up, bad = _all_classes(first, inside, CLASSES, PADDED, LOGITS)
    else:
        top, second, total, weighted, label, runner_up, bad = _class_by_class(
            first, inside, class_step, CLASSES, LOGITS, SIGMOID
        )

    empty = top <= (LOWEST if LOGITS else 0.0)
    ratio, _ = _relative(second, top, LOGITS)
    voxel = row * run + column
    most_entropy = tl.log(tl.full(inside.shape, CLASSES, tl.float32))
    tl.store(labels + voxel, label, inside)
    tl.store(mcc + voxel, tl.where(empty, float("-inf"), tl.maximum(1.0 - total * ratio / CLASSES, 0.0)), inside)
    tl.store(entropy + voxel, tl.minimum(tl.maximum(_log(total) - weighted / total, 0.0), most_entropy), inside)
    if tops is not None:
        tl.store(runner_ups + voxel, runner_up, inside)
        tl.store(tops + voxel, tl.where(empty, 0.0, 1.0 / total), inside)
        tl.store(seconds + voxel, ratio / total, inside)
    if refused is not None:
        tl.store(refused + tl.zeros(inside.shape, tl.int32), 1, inside & ((bad | empty) if LOGITS else bad))
