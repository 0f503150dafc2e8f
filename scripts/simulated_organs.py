"""Simulated organs and an over-confident model of them, for measure_calibration.py and the tests.

The model sees each organ's edge with a smooth error, which is larger in a hard case, and its edges are then softer
too, but only roughly in step. A lesion is in two cases out of five, anywhere in the liver.
"""

from dataclasses import dataclass
from pathlib import Path

import nibabel
import numpy as np
from scipy import ndimage

NAMES = ("background", "liver", "spleen", "left_kidney", "right_kidney", "lesion")
# Centres and radii, as shares of the image's width.
_ORGANS = {
    "liver": ((0.55, 0.33, 0.33), 0.19),
    "spleen": ((0.58, 0.36, 0.76), 0.11),
    "left_kidney": ((0.42, 0.74, 0.70), 0.09),
    "right_kidney": ((0.42, 0.74, 0.30), 0.09),
}
FAULTS = ("missing", "swapped", "moved", "split", "shrunk")


@dataclass(frozen=True)
class SimulatedCase:
    """Arrays are (slice, row, column), after the class for `logits`."""

    logits: np.ndarray
    labels: np.ndarray
    image: np.ndarray
    voxel_mm: float = 4.0

    def save(self, folder: Path, name: str, dtype: type = np.float32) -> None:
        """As NIfTI files in `probabilities`, `references` and `images`."""
        shares = np.exp(self.logits - self.logits.max(0))
        probabilities = (shares / shares.sum(0)).astype(dtype).astype(np.float32)
        for kind, array in {"probabilities": probabilities, "references": self.labels, "images": self.image}.items():
            (folder / kind).mkdir(parents=True, exist_ok=True)
            nibabel.save(
                nibabel.Nifti1Image(array.T, np.diag([*[self.voxel_mm] * 3, 1])), folder / kind / f"{name}.nii"
            )


def simulate(
    seed: int,
    *,
    width: int = 36,
    error: float = 0.3,
    flat: bool = False,
    sharpness: float = 4,
    noise: float = 0,
    fault: str | None = None,
) -> SimulatedCase:
    """`error` is that of a usual case's edges, in voxels.

    `noise` is added to the image, where it also misleads the model, without making it any less sure.
    """
    rng = np.random.default_rng(seed)
    shape = (1 if flat else width, width, width)
    places, shift = np.indices(shape, np.float32), rng.normal(0, 0.015, 3)
    hardness, spread = error * rng.lognormal(0, 0.5), width / 12

    def depth(centre: np.ndarray, radius: float) -> np.ndarray:
        """Roughly the distance inside an ellipsoid's edge, in voxels."""
        radii, middle = radius * width * rng.lognormal(0, 0.07, 3), centre * width * [not flat, 1, 1]
        return (1 - np.sqrt((((places.T - middle) / radii).T ** 2).sum(0))) * radii.mean()

    def smooth() -> np.ndarray:
        field = ndimage.gaussian_filter(rng.standard_normal(shape, np.float32), spread, mode="wrap")
        return field / field.std()

    centres = [np.add(centre, shift + rng.normal(0, 0.012, 3)) for centre, _ in _ORGANS.values()]
    depths = [depth(centre, radius * rng.lognormal(0, 0.05)) for centre, (_, radius) in zip(centres, _ORGANS.values())]  # noqa: B905
    lesion = depth(centres[0] + rng.uniform(-0.06, 0.06, 3), rng.uniform(0.04, 0.09))
    depths.append(lesion if rng.random() < 0.4 else np.full(shape, -9.0))

    def scores(of: list[np.ndarray]) -> np.ndarray:
        return np.stack([np.zeros(shape), np.minimum(of[0], -of[-1]), *of[1:]]).clip(-9, 9).astype(np.float32)

    labels = scores(depths).argmax(0).astype(np.uint8)
    grain = rng.standard_normal(shape)
    image = np.array([0, 100, 120, 160, 160, 60])[labels] + np.hypot(10, noise) * grain
    errors = hardness * rng.lognormal(0, 0.25, len(depths))
    seen = [one + np.hypot(own, noise / 50) * smooth() for one, own in zip(depths, errors, strict=True)]
    if fault == "missing":
        seen[1] = np.full(shape, -9.0)
    elif fault == "swapped":
        seen[2], seen[3] = seen[3], seen[2]
    elif fault == "moved":
        seen[1] = np.roll(seen[1], (round(-0.24 * width), round(-0.16 * width)), (1, 2))
    elif fault == "split":
        seen[0] = np.minimum(seen[0], np.abs(places[2] - centres[0][2] * width) - 1.5)
    elif fault == "shrunk":
        seen[0] = seen[0] - 0.09 * width
    slopes = np.array([0, *(1.7 * sharpness / errors * rng.lognormal(0, 0.2, len(errors)))], np.float32)
    return SimulatedCase(scores(seen) * slopes[:, None, None, None], labels, image.astype(np.int16))
