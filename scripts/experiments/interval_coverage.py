"""How often the 95% interval of `uncertain_accuracy` holds the truth, when the reference's errors come in patches."""

from __future__ import annotations

import argparse

import numpy as np
from common import print_table
from scipy import ndimage, special

from segcert import uncertain_accuracy
from segcert.evaluation.label_confidence import confidence_from_borders
from segcert.training.phantom import make_phantom

PIXEL_MM = 1.0
TILES_MM = (0, 5, 10, 20, 40)


def coverage(interval: tuple[float, float], truths: np.ndarray) -> str:
    return f"{np.mean((interval[0] <= truths) & (truths <= interval[1])):.0%}"


def equal_groups(size: int, draws: int, rng: np.random.Generator) -> list[object]:
    """The worked example ten times over, in groups of `size` that are right or wrong together."""
    agree = np.arange(10_000) < 8_000
    confidence, groups = np.where(agree, 0.95, 0.6), np.arange(agree.size) // size
    right = rng.random((draws, groups[-1] + 1), np.float32) < confidence[::size]
    truths = right[:, agree[::size]].sum(axis=1) / right.sum(axis=1)
    results = (uncertain_accuracy(agree | True, agree, confidence, groups=given) for given in (None, groups))
    return [size, *(coverage(result.interval(), truths) for result in results)]


def smooth_normal(shape: tuple[int, ...], width_mm: float, rng: np.random.Generator) -> np.ndarray:
    """A standard normal field, whose correlation falls to a half at a distance of `width_mm`."""
    field = rng.standard_normal(shape, np.float32)
    if width_mm:
        spectrum = ndimage.fourier_gaussian(np.fft.rfft2(field), width_mm / PIXEL_MM / 1.665, n=shape[1])
        field = np.fft.irfft2(spectrum, shape)
    return field / field.std()


def patchy_errors(widths_mm: list[float], draws: int, rng: np.random.Generator) -> list[list[object]]:
    """A phantom's labels against a warped copy, with confidences from the distance to their borders."""
    reference = make_phantom(0, size=400, pixel_mm=PIXEL_MM).labels
    warp = np.indices(reference.shape) + np.array([smooth_normal(reference.shape, 15, rng) for _ in range(2)])
    predicted = ndimage.map_coordinates(reference, warp, order=0)
    body = ndimage.binary_fill_holes(reference > 0)
    confidence, (row, column) = confidence_from_borders(reference, 1.0 / PIXEL_MM)[body], np.nonzero(body)
    intervals = []
    for tile in (round(mm / PIXEL_MM) for mm in TILES_MM):
        groups = row // tile * len(body) + column // tile if tile else None
        intervals.append(uncertain_accuracy(predicted[body], reference[body], confidence, groups=groups).interval())

    agree, limit, rows = (predicted == reference)[body], special.ndtri(confidence), []
    for width in widths_mm:
        truths = np.array([agree[smooth_normal(body.shape, width, rng)[body] < limit].mean() for _ in range(draws)])
        rows.append([f"{width:g}", *(coverage(interval, truths) for interval in intervals)])
    return rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--draws", type=int, default=1000)
    draws, rng = parser.parse_args().draws, np.random.default_rng(0)
    print("10,000 objects in equal groups:\n")
    header = ["objects in a group", "taken as independent", "groups given"]
    print_table(header, [equal_groups(size, draws, rng) for size in (1, 4, 20, 100, 500)])
    print("A phantom slice, by the size of the tiles that are given as groups:\n")
    header = ["errors' reach, mm", *(f"{mm} mm" if mm else "none" for mm in TILES_MM)]
    print_table(header, patchy_errors([0, 2, 5, 10], draws, rng))


if __name__ == "__main__":
    main()
