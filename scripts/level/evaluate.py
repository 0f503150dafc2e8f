"""Measures the L3 finder on patients that its weights have not seen.

python scripts/level/fit.py --folds FOLDER
python scripts/level/evaluate.py FOLDER
"""

from __future__ import annotations

import argparse
import csv
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
from shared_scans import LEVEL_OF, Scan, add_noise, bend, scans, thicken, vary

from segcert.errors import InputError
from segcert.models.segmenter import Segmenter
from segcert.tasks.body.level import find_level, level_at, name_level
from segcert.tasks.body.level.weights import BUNDLED, Weights, load_weights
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
    """A slice within half a vertebra of the labelled middle of L3 is of the right vertebra."""
    levels = scan.level_at(np.sort(scan.volume.grid.z_mm)[[-1, 0]])
    reaches = scan.l3_endplates_z_mm is not None and levels[0] <= 3 <= levels[1]
    try:
        level = find_level(scan.volume, weights=weights)
    except InputError as error:
        outcome = "swapped" if "swapped" in str(error) else "refused"
        return {"reaches": reaches, "outcome": outcome, "why": str(error)}
    right = abs(scan.level_at(np.array(level.z_mm)) - 3) < 0.5
    serious = [flag.message for flag in level.flags if flag.serious]
    return {
        "reaches": reaches,
        "outcome": f"{'right' if right else 'WRONG'}, {'review' if serious else 'ok'}",
        "error_mm": abs(level.z_mm - scan.centres_z_mm[scan.levels == 3][0]) if reaches else None,
        "probability": level.candidates[0].probability,
        "why": " ".join(serious),
    }


def naming(scan: Scan, weights: Weights) -> list[tuple[str, bool]]:
    """For each labelled vertebra, its part of the spine and whether a z at its middle gets its name."""
    # Far from L3, so that it does not settle a count that is in doubt.
    top = level_at(scan.volume, scan.volume.grid.z_mm.max())
    named = name_level(scan.volume, top, weights=weights).vertebrae_z_mm
    return [
        (
            "T1 to T9" if level < LEVEL_OF["T10"] else "T10 to S1",
            bool(named and LEVEL_OF[min(named, key=lambda name: abs(named[name] - centre))] == level),
        )
        for level, centre in zip(scan.levels, scan.centres_z_mm, strict=True)
    ]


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
    rng, rows, names = np.random.default_rng(options.seed), [], Counter()
    for scan, fitted_on in ((scan, folder == "volumes") for folder in ("volumes", "chest") for scan in scans(folder)):
        weights = load_weights(options.folds / f"{scan.patient}.safetensors" if fitted_on else BUNDLED)
        if not options.areas:
            names.update(naming(scan, weights))
            for name, trial in trials(scan, rng):
                turned = replace(trial, volume=replace(trial.volume, voxels=trial.volume.voxels[::-1]))
                row = {"patient": scan.patient, "trial": name, "head_down": judge(turned, weights)["outcome"]}
                rows.append(row | judge(trial, weights))
        elif scan.l3_endplates_z_mm is not None:
            areas = muscle_areas(scan, weights, Segmenter())
            print(
                f"{scan.patient:10} {np.round(areas, 1)} cm², largest over smallest {max(areas) / min(areas) - 1:.1%}"
            )
    if rows:
        summarise(rows)
        print("Named rightly:", dict(names))
    if rows and options.csv:
        with options.csv.open("w", newline="", encoding="utf-8") as file:
            writer = csv.DictWriter(file, list(dict.fromkeys(column for row in rows for column in row)))
            writer.writeheader()
            writer.writerows(rows)


def summarise(rows: list[dict]) -> None:
    groups = defaultdict(list)
    for row in rows:
        groups[row["trial"] if row["reaches"] else "short of the middle of L3"].append(row)
    for name, group in groups.items():
        errors = [row["error_mm"] for row in group if row.get("error_mm") is not None]
        spread = f"; error {np.median(errors):.1f} mm, at most {max(errors):.1f}" if errors else ""
        print(f"{name}: {dict(Counter(row['outcome'] for row in group))}{spread}")
    print("With head and feet swapped:", dict(Counter(row["head_down"] for row in rows)))


if __name__ == "__main__":
    main()
