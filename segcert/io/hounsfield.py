"""Tells Hounsfield units from other values, and turns padding into air."""

from __future__ import annotations

import numpy as np

from segcert.errors import InputError
from segcert.flags import Flag

AIR_HU = -1000
# Scanners pad outside the field of view with -1500, -2000, -2048, -3024 and the like. Noise in air never gets there.
PADDING_AT_OR_BELOW_HU = -1500
_DARKEST_TISSUE_HU = -300
_BRIGHTEST_AIR_HU = -500
_SAMPLE_SIZE = 20_000


def finish_hounsfield(voxels: np.ndarray) -> tuple[Flag, ...]:
    """Refuses `voxels` (slice, row, column) if they cannot be Hounsfield units; sets their padding to air, in place."""
    planes = voxels.transpose(np.argsort(voxels.strides)[::-1])  # In the order of memory.
    if voxels.dtype.kind == "f" and not all(np.isfinite(plane).all() for plane in planes):
        raise InputError("some values are NaN or infinite, so they are not Hounsfield units. Use the original CT.")
    sample = _sample(voxels)
    if doubt := _why_not_hounsfield(sample):
        raise InputError(
            f"its values, {voxels.min():g} to {voxels.max():g}, cannot be Hounsfield units: {doubt}. "
            "Use the original CT, with its rescale slope and intercept."
        )
    for plane in planes:
        if plane.min() <= PADDING_AT_OR_BELOW_HU:
            np.copyto(plane, AIR_HU, where=plane <= PADDING_AT_OR_BELOW_HU)
    if sample.size and (floor := sample.min()) > _DARKEST_TISSUE_HU and np.mean(sample == floor) > 0.2:
        message = f"The image was windowed: nothing is darker than {floor:g} HU, so air can be taken for fat."
        return (Flag("windowed", message),)
    return ()


def is_empty(voxels: np.ndarray) -> bool:
    """Whether `voxels` (slice, row, column) hold nothing but air, or one value."""
    glance = voxels[:: len(voxels) // 4 + 1, ::16, ::16]
    return all(part.max() < _BRIGHTEST_AIR_HU or part.min() == part.max() for part in (glance, voxels))


def refuse_empty(voxels: np.ndarray) -> None:
    """Refuses `voxels` (slice, row, column) that show nothing, since every measurement of them would be 0."""
    if is_empty(voxels):
        low, high = voxels.min(), voxels.max()
        values = f"every value is {low:g}" if low == high else f"it holds only air, {low:g} to {high:g} HU"
        raise InputError(f"the image is empty: {values}. Export it again.")


def fits_int16(values: np.ndarray) -> bool:
    """Whether int16 holds every value exactly."""
    if np.can_cast(values.dtype, np.int16):
        return True
    in_range = values.min() >= -(2**15) and values.max() < 2**15
    return bool(in_range and (values.dtype.kind != "f" or np.array_equal(values, np.rint(values))))


def _sample(voxels: np.ndarray) -> np.ndarray:
    slices = voxels[:: max(1, len(voxels) // 16)]
    stride = max(1, int((slices.size / _SAMPLE_SIZE) ** 0.5))
    return slices[:, ::stride, ::stride].flatten()


def _why_not_hounsfield(sample: np.ndarray) -> str | None:
    """Slices of nothing but air, or with no air in view, are sound CT; each rule here lets them pass."""
    is_padding = sample <= PADDING_AT_OR_BELOW_HU
    padding, values = sample[is_padding], sample[~is_padding]
    if values.size == 0:
        return None

    def share(low: float, high: float) -> float:
        return np.count_nonzero((values >= low) & (values <= high)) / values.size

    air, soft, dense = share(-np.inf, -700), share(-250, 250), share(-500, np.inf)
    if share(-np.inf, -50) < 0.002:
        return "nothing is as dark as air or fat (a mask, an MRI, a windowed or normalised image?)"
    if share(-np.inf, -115) == 0 and share(-115, -90) > 0.25:
        return "air is no darker than fat (a windowed image, or a wrong slope?)"
    if air < 0.002 and share(800, 1250) > 0.1:
        return "there is no air, and soft tissue seems to lie near +1000"
    if share(-1500, -1080) > 0.1 and soft < 0.02:
        return "soft tissue seems to lie near -1000"
    # Padding is one value, or after lossy compression many around -3024.
    if padding.size and (middle := np.median(padding)) < -5000 and np.sum(padding != middle) > 0.08 * sample.size:
        return "much of the image is far darker than air"
    if (dense > 0.05 and soft < 0.05 * dense) or share(10_000, np.inf) > 0.05:
        return "most of the body is far denser than soft tissue"
    return None
