"""Whether a whole scan stays between T12 and L5, the only part of the body that the model knows."""

from __future__ import annotations

import numpy as np

from segcert.flags import Flag
from segcert.io.volume import Volume
from segcert.tasks.body.level.prior import LEVELS, guess_levels
from segcert.tasks.body.level.survey import shrink, spaced_indices
from segcert.tasks.body.level.weights import load_weights

KNOWN_LEVELS = (LEVELS >= -0.5) & (LEVELS <= 5.5)  # from the disc above T12 to the one below L5
_STEP_MM = 10
_LEAST_OUTSIDE_MM = 15  # a guess is good to about half a vertebra


def look_outside_range(scan: Volume) -> np.ndarray:
    """For each slice, whether it looks to lie above T12 or below L5. `scan` may be any slab."""
    z_mm, sampled = scan.grid.z_mm, spaced_indices(scan.grid, _STEP_MM)
    inside = guess_levels(load_weights().network, shrink(scan.read(sampled.tolist())))[:, KNOWN_LEVELS].sum(1)
    return np.interp(z_mm, z_mm[sampled], inside) < 0.5


def check_range(outside: np.ndarray, z_mm: np.ndarray) -> Flag | None:
    """How much of a scan is outside T12 to L5, and where. Both arrays have a value for each slice."""
    order = np.argsort(z_mm)
    outside, z_mm = np.asarray(outside, bool)[order], np.asarray(z_mm, float)[order]
    step_mm = float(np.median(np.diff(z_mm))) if len(z_mm) > 1 else 0.0
    starts, stops = np.flatnonzero(np.diff(outside, prepend=False, append=False)).reshape(-1, 2).T
    runs = [
        (start, stop)
        for start, stop in zip(starts, stops, strict=True)
        if (stop - start) * step_mm > _LEAST_OUTSIDE_MM or stop - start > len(z_mm) / 2
    ]
    if not runs:
        return None
    count = sum(stop - start for start, stop in runs)
    where = " and ".join(f"{z_mm[start]:.0f} to {z_mm[stop - 1]:.0f}" for start, stop in runs)
    message = (
        f"{count} of {len(z_mm)} slices ({count / len(z_mm):.0%}), at z = {where} mm, look to lie "
        "outside T12 to L5. The model knows no other part of the body, so the volumes are not valid."
    )
    return Flag("outside_range", message)
