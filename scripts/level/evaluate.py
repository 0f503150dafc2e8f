"""Measures the L3 finder on patients that its weights have not seen.

python scripts/level/fit.py --folds FOLDER
python scripts/level/evaluate.py FOLDER
"""

from __future__ import annotations

import argparse
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from shared_scans import Scan, add_noise, bend, scans, thicken, vary

from segcert.errors import InputError
from segcert.models.segmenter import Segmenter
from segcert.tasks.body.level import find_level
from segcert.tasks.body.level.weights import Weights, load_weights
from segcert.tasks.body.tissues import MUSCLE

_CROPS = 10


def trials(scan: Scan, rng: np.random.Generator) -> Iterator[tuple[str, Scan]]:
    yield "whole", scan
    z_mm = scan.volume.grid.z_mm
    for _ in range(_CROPS):
        length = rng.uniform(90, min(300, np.ptp(z_mm)))
        low = rng.uniform(z_mm.min(), z_mm.max() - length)
        yield (
            "random crop",
            replace(scan, volume=scan.volume.read(np.flatnonzero((z_mm >= low) & (z_mm <= low + length)))),
        )
    for thickness in (5, 8):
        yield f"{thickness} mm, other size and density", vary(scan, rng, thickness)
    yield "noise of 40 HU", replace(scan, volume=add_noise(scan.volume, rng, 40))
    yield "scoliosis", replace(scan, volume=bend(thicken(scan.volume, 0), rng))


def judge(scan: Scan, weights: Weights) -> dict:
    """A slice within 5 mm of the labelled body, which is the labels' own error, is still the right vertebra."""
    z_mm, ends = scan.volume.grid.z_mm, scan.l3_endplates_z_mm
    reaches = ends is not None and z_mm.min() <= ends.mean() <= z_mm.max()
    try:
        level = find_level(scan.volume, weights=weights)
    except InputError as error:
        return {"reaches": reaches, "outcome": "refused", "why": str(error)}
    right = ends is not None and ends[0] - 5 <= level.z_mm <= ends[1] + 5
    serious = [flag.message for flag in level.flags if flag.serious]
    return {
        "reaches": reaches,
        "outcome": f"{'right' if right else 'WRONG'}, {'review' if serious else 'ok'}",
        "inside": right and ends[0] <= level.z_mm <= ends[1],
        "error_mm": abs(level.z_mm - scan.centres_z_mm[scan.levels == 3][0]) if reaches else np.nan,
        "probability": level.candidates[0].probability,
        "why": " ".join(serious),
    }


def muscle_areas(scan: Scan, weights: Weights, segmenter: Segmenter) -> list[float]:
    """At the slice that the finder picks from the scan as it is, from two thicker ones, and from a fainter one."""
    plain = thicken(scan.volume, 0)
    fainter = replace(plain, voxels=plain.voxels - 0.4 * np.maximum(plain.voxels - 80, 0))
    areas = []
    for volume in (plain, thicken(plain, 5), thicken(plain, 8), fainter):
        one = volume.read([find_level(volume, weights=weights).index])
        areas.append((segmenter.predict(one).labels == MUSCLE).sum() * one.grid.axial_pixel_area_mm2 / 100)
    return areas


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folds", type=Path)
    parser.add_argument("--areas", action="store_true", help="compare muscle areas across slice thicknesses instead")
    parser.add_argument("--seed", type=int, default=2)
    parser.add_argument("--csv", type=Path, help="also write every trial here")
    options = parser.parse_args()
    rng, rows = np.random.default_rng(options.seed), []
    for scan in scans():
        weights = load_weights(options.folds / f"{scan.patient}.safetensors")
        if not options.areas:
            for name, trial in trials(scan, rng):
                ends = trial.level_at(np.sort(trial.volume.grid.z_mm)[[-1, 0]]).round(1)
                rows.append({"patient": scan.patient, "trial": name, "levels": ends} | judge(trial, weights))
        elif scan.l3_endplates_z_mm is not None:
            areas = muscle_areas(scan, weights, Segmenter())
            print(
                f"{scan.patient:10} {np.round(areas, 1)} cm², largest over smallest {max(areas) / min(areas) - 1:.1%}"
            )
    if rows:
        table = pd.DataFrame(rows)
        print(table[table.trial == "whole"].drop(columns="trial").to_string(index=False, max_colwidth=80), "\n")
        print(pd.crosstab([table.reaches, table.trial], table.outcome).to_string(), "\n")
        print(table[table.reaches].groupby("trial").error_mm.agg(["median", "max"]).round(1).to_string())
        if options.csv:
            table.to_csv(options.csv, index=False)


if __name__ == "__main__":
    main()
