"""Counts each slice flag's hits and false alarms on the shared scans, with the bundled segmentation model.

    python scripts/level/fit.py --folds FOLDER
    python scripts/level/flags.py FOLDER

The slice network is the one that left the patient out. Without FOLDER it is the bundled one, which saw them all.
"""

from __future__ import annotations

import argparse
from collections import Counter, defaultdict
from pathlib import Path

import numpy as np
from faults import Faults, other_things
from shared_scans import fold_of, scans, slices

from segcert.certainty.borders import find_borders
from segcert.flags import Flag
from segcert.io.volume import Volume
from segcert.models.segmenter import Segmenter
from segcert.tasks.body.level.weights import BUNDLED, load_weights
from segcert.tasks.body.quality import check_slice
from segcert.tasks.body.quality.lumbar import check_lumbar
from segcert.tasks.body.quality.outline import Outline

_FAULTS = {
    Faults.cropped: "cut_off",
    Faults.small_circle: "cut_off",
    Faults.arm: "arms_touching",
    Faults.screws: "metal",
    Faults.noisy: "heavy_noise",
    Faults.one_side_wasted: "imbalance",
    Faults.wrong_pixel_size: "implausible_area",
    Faults.upside_down: "not_lumbar",
}
_BANDS = {
    "T11 and above": (-99, -0.5),
    "T12": (-0.5, 0.5),
    "L1 to L4": (0.5, 4.5),
    "L5": (4.5, 5.5),
    "pelvis": (5.5, 99),
}


class Checker:
    def __init__(self, folds: Path | None) -> None:
        self.folds, self.segmenter = folds, Segmenter()

    def lumbar(self, scan: Volume, patient: str) -> list[Flag]:
        weights = load_weights(self.folds / f"{fold_of(patient)}.safetensors" if self.folds else BUNDLED)
        flag = check_lumbar(scan, Outline.of(scan), counted=False, network=weights.network)
        return [flag] if flag else []

    def serious(self, scan: Volume, patient: str) -> list[str]:
        prediction = self.segmenter.predict(scan)
        doubt = find_borders(prediction.probabilities[:, 0], dim=0).doubt
        others = [flag for flag in check_slice(scan, prediction.labels, doubt) if flag.code != "not_lumbar"]
        return [flag.code for flag in self.lumbar(scan, patient) + others if flag.serious]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folds", type=Path, nargs="?")
    checker, groups = Checker(parser.parse_args().folds), defaultdict(list)
    for one in slices():
        if one.region != "lumbar":
            codes = [flag.code for flag in checker.lumbar(one.volume, one.patient)]
            groups[one.region].append(codes or checker.serious(one.volume, one.patient))
            continue
        codes = checker.serious(one.volume, one.patient)
        ordinary = not one.note and one.levels[0] >= 1 and one.levels[1] <= 4
        groups["lumbar, ordinary" if ordinary else "lumbar, with a note or beyond L1 to L4"].append(codes)
        if codes:
            print(f"{one.name}: {', '.join(codes)}  [levels {one.levels}; {one.note or 'no note'}]")
        if ordinary and one.levels == (3, 3):
            faults = Faults(one.volume)
            for fault, code in _FAULTS.items():
                groups[f"simulated {fault.__name__} ({code})"].append(checker.serious(fault(faults), one.patient))
    for name, scan in other_things().items():
        groups[f"drawn: {name}"].append(checker.serious(scan, name))
    for scan in scans():
        levels = scan.level_at(scan.volume.grid.z_mm)
        for index in np.unique(
            np.searchsorted(np.sort(levels), np.arange(-12, 12, 0.5) + 0.25).clip(1, len(levels) - 1)
        ):
            index = np.argsort(levels)[index]
            band = next(name for name, (low, high) in _BANDS.items() if low <= levels[index] < high)
            flags = checker.lumbar(scan.volume.read([index]), scan.patient)
            groups[f"volumes, not_lumbar alone: {band}"].append([flag.code for flag in flags])
    print()
    for name, results in sorted(groups.items()):
        counts = Counter(code for codes in results for code in codes)
        print(f"{name:46} review {sum(map(bool, results)):3} of {len(results):3}  {dict(counts.most_common())}")


if __name__ == "__main__":
    main()
