"""Prints the model card's tables from the left-out predictions that cross_validate.py saved.

python scripts/measure_model.py FOLDER [accuracy] [stress] [ranges] [confidence] [speed]
"""

import argparse
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

import numpy as np
import torch
from scipy import ndimage, stats
from torch.nn import functional

from segcert import Calibration, Grid, Prediction, Segmenter, Volume, border_threshold, find_borders, mcc, measure
from segcert.calibration.size_ranges import conformal_quantile
from segcert.evaluation import scores
from segcert.evaluation.calibrating import calibrate_predictions
from segcert.tasks.body.tissues import MUSCLE, SAT, TISSUE_NAMES, VAT
from segcert.tasks.totals import ClassTotals
from segcert.training import body_stresses, scanner_stresses
from segcert.training.labelled_slice import LabelledSlice, one_hot

TISSUES = range(1, len(TISSUE_NAMES))
MAIN_TISSUES = (MUSCLE, VAT, SAT)
UNRELIABLE_REFERENCE = "nih001111"


@dataclass(frozen=True)
class Case:
    name: str
    patient: str
    bundle: Path
    hu: np.ndarray
    labels: np.ndarray
    pixel_mm: float
    probabilities: np.ndarray

    def volume(self) -> Volume:
        return Volume(self.hu[None], Grid.axial((1, *self.hu.shape), (3, self.pixel_mm, self.pixel_mm)))

    def prediction(self, calibration: Calibration | None = None) -> Prediction:
        return Prediction(self.volume(), self.probabilities[:, None], TISSUE_NAMES, calibration=calibration)

    def confidence(self) -> float:
        totals = ClassTotals(self.volume().grid, range(1), TISSUE_NAMES, hu_ranges={})
        totals.add(next(self.prediction().slabs(range(1))))
        return totals.confidence

    def changed(self, hu: np.ndarray, labels: np.ndarray, pixel_mm: float) -> "Case":
        new = replace(self, hu=hu.astype(np.float32), labels=labels, pixel_mm=pixel_mm)
        return replace(new, probabilities=segmenter(self.bundle).predict(new.volume()).probabilities[:, 0])

    def body(self) -> np.ndarray:
        return ndimage.binary_fill_holes(ndimage.maximum_filter(self.labels > 0, 5))

    def dice(self) -> list[float]:
        found = self.probabilities.argmax(0)
        return [scores.dice(found == label, self.labels == label) for label in TISSUES]


segmenter = cache(Segmenter)


def load(folder: Path) -> Iterator[Case]:
    for path in sorted(folder.glob("*.npz")):
        if path.stem != UNRELIABLE_REFERENCE:
            saved = np.load(path)
            arrays = saved["hu"], saved["labels"], float(saved["spacing_mm"][0]), saved["probabilities"]
            yield Case(path.stem, str(saved["patient"]), folder / f"fold{saved['fold']}", *arrays)


def print_row(*cells: object) -> None:
    print(
        "| " + " | ".join(f"{cell:.3f}" if isinstance(cell, float) else str(cell) for cell in cells) + " |", flush=True
    )


def one_per_patient(cases: list[Case]) -> list[Case]:
    """The slice at L3 where a patient has several."""
    return list({case.patient: case for case in sorted(cases, key=lambda case: case.name.endswith("_l3"))}.values())


def accuracy(cases: list[Case]) -> None:
    rows, tops, rights = [], [], []
    for case in cases:
        found, body = case.probabilities.argmax(0), case.body()
        tops.append(case.probabilities.max(0)[body])
        rights.append((found == case.labels)[body])
        area_error = 100 * abs((found == MUSCLE).sum() / (case.labels == MUSCLE).sum() - 1)
        border = scores.border_f_score(find_borders(case.probabilities, 0).mask, case.labels)
        auroc = scores.error_auroc(mcc(case.probabilities, 0)[body], ~rights[-1])
        rows.append([*case.dice(), border, auroc, area_error, scores.calibration_error(tops[-1], rights[-1])])
    table, patients = np.array(rows), np.array([case.patient for case in cases])
    by_patient = np.array([table[patients == patient].mean(0) for patient in set(patients)])
    print(f"{len(cases)} slices of {len(by_patient)} patients")
    print_row("measure", "median over patients", "worst slice")
    names = [*(f"Dice {name}" for name in TISSUE_NAMES[1:]), "border F", "AUROC", "muscle area error %", "calibration"]
    for column, name in enumerate(names):
        worst = table[:, column].argmin() if column < 6 else table[:, column].argmax()
        print_row(name, float(np.median(by_patient[:, column])), f"{table[worst, column]:.3f} ({cases[worst].name})")
    print(
        "Muscle Dice under 0.95:",
        {case.name: round(row[0], 3) for case, row in zip(cases, rows, strict=True) if row[0] < 0.95},
    )
    top, right = np.concatenate(tops), np.concatenate(rights)
    print(f"Calibration {scores.calibration_error(top, right):.4f}, top {top.mean():.4f}, right {right.mean():.4f}")
    print("By bin (voxels, mean top probability, share right):", *scores.accuracy_by_bin(top, right), sep="\n")


def stressed(stress: Callable, strength: float) -> Callable[[Case, np.random.Generator], Case]:
    def apply(case: Case, rng: np.random.Generator) -> Case:
        scan = stress(LabelledSlice.framed(case.hu, case.labels, (case.pixel_mm,) * 2), rng, strength)
        return case.changed(scan.hu, scan.labels, scan.pixel_mm)

    return apply


def with_pixels(pixel_mm: float) -> Callable[[Case, np.random.Generator], Case]:
    """Each new pixel takes the tissue that fills most of it."""

    def apply(case: Case, rng: np.random.Generator) -> Case:
        shape = [round(length * case.pixel_mm / pixel_mm) for length in case.hu.shape]
        layers = torch.cat([torch.from_numpy(case.hu.astype(np.float32))[None], one_hot(case.labels)])[None]
        new = functional.interpolate(layers, shape, mode="bilinear", antialias=True)[0].numpy()
        return case.changed(new[0], new[1:].argmax(0), case.pixel_mm * len(case.hu) / shape[0])

    return apply


STRESSES = {
    "none": lambda case, rng: case,
    "very little fat": stressed(body_stresses.wasting, 0.8),
    "very fatty muscle": stressed(body_stresses.fatty_muscle, 0.9),
    "oedema": stressed(body_stresses.oedema, 0.9),
    "ascites": stressed(body_stresses.ascites, 0.7),
    "arms touching": stressed(body_stresses.arms, 1.0),
    "body past the field of view": stressed(scanner_stresses.truncation, 0.9),
    "organ against the wall": stressed(body_stresses.organ_on_wall, 0.8),
    "stool and oral contrast": stressed(body_stresses.bowel_contents, 1.0),
    "stoma": stressed(body_stresses.stoma, 0.8),
    "another contrast phase": stressed(body_stresses.contrast_phase, 1.0),
    "metal streaks": stressed(scanner_stresses.metal, 0.9),
    "noise of 35 HU": stressed(scanner_stresses.low_dose, 0.5),
    "noise of 70 HU": stressed(scanner_stresses.low_dose, 1.0),
    "8 mm slice": stressed(scanner_stresses.thick_slice, 1.0),
    "0.5 mm pixels": with_pixels(0.5),
    "1.5 mm pixels": with_pixels(1.5),
    "3 mm pixels": with_pixels(3.0),
}


def stress(cases: list[Case]) -> None:
    print_row("stress", *TISSUE_NAMES[1:], "voxels right", "mean MCC", "confidence")
    medians = []
    for name, apply in STRESSES.items():
        rows = []
        for seed, original in enumerate(one_per_patient(cases)):
            case = apply(original, np.random.default_rng(seed))
            body = case.body()
            right = (case.probabilities.argmax(0) == case.labels)[body].mean()
            certainty = mcc(case.probabilities, 0)[body].mean()
            rows.append([*case.dice(), right, certainty, case.confidence()])
        medians.append(np.nanmedian(rows, axis=0))
        print_row(name, *map(float, medians[-1]))
    columns = np.array(medians).T
    for name, values in (("mean MCC", columns[-2]), ("confidence", columns[-1])):
        print(f"Spearman, {name} and mean of three Dice: {stats.spearmanr(values, columns[:3].mean(0))[0]:.2f}")


def calibrated(cases: list[Case]) -> Calibration:
    """As the bundled model is: sharper probabilities would break its borders, and the body's checks flag its cases."""
    predictions, references = [case.prediction() for case in cases], [case.labels for case in cases]
    return calibrate_predictions(predictions, references, temperature=1, norms=False)


def ranges(cases: list[Case]) -> None:
    """Each slice is measured with a calibration that was fitted without its ninth of the patients."""
    part = {patient: place % 9 for place, patient in enumerate(sorted({case.patient for case in cases}))}
    parts = np.array([part[case.patient] for case in cases])
    fitted = {n: calibrated([case for case in cases if part[case.patient] != n]) for n in set(part.values())}
    print_row("areas", "tissue", "holds the reference", "median width", "constant share", "Dice error", "rank")
    for hu_cut in (True, False):
        found = [measure(case.prediction(fitted[part[case.patient]]), hu_cut=hu_cut) for case in cases]
        drawn = [
            measure(replace(case, probabilities=one_hot(case.labels).numpy()).prediction(), hu_cut=hu_cut)
            for case in cases
        ]
        dice = np.array([case.dice() for case in cases])
        for place, name in enumerate(TISSUE_NAMES[1:]):
            fields = ("area_low_cm2", "area_cm2", "area_high_cm2", "estimated_dice")
            low, area, high, estimate = np.array(
                [[getattr(one[name], key) for key in fields] for one in found], float
            ).T
            truth = np.array([one[name].area_cm2 for one in drawn])
            held = (low <= truth) & (truth <= high)
            constant = np.median([2 * conformal_quantile(np.abs(truth / area - 1)[parts != n], 0.9) for n in parts])
            error = float(np.abs(estimate - dice[:, place]).mean()), float(stats.spearmanr(estimate, dice[:, place])[0])
            widths = f"{np.median((high - low) / area):.1%}", f"{constant:.1%}"
            print_row("in range" if hu_cut else "whole", name, f"{held.sum()} of {len(held)}", *widths, *error)


def _confidences(case: Case) -> dict[str, float]:
    probabilities, found = case.probabilities, case.probabilities.argmax(0)
    certainty, edges = mcc(probabilities, 0), scores.label_edges(found)
    interior = (found > 0) & ~ndimage.maximum_filter(edges, 3)
    pairwise = segmenter(case.bundle).predict(case.volume(), tta=True).pairwise_dice
    return {
        "mean MCC in the tissues": certainty[found > 0].mean(),
        "mean MCC away from edges": certainty[interior].mean(),
        "low-MCC voxels for each edge voxel": -(certainty <= border_threshold(len(probabilities))).sum() / edges.sum(),
        "Soft Dice Confidence": case.confidence(),
        "pairwise Dice under augmentation": np.nanmean(pairwise[list(MAIN_TISSUES)]),
    }


def confidence(cases: list[Case]) -> None:
    rng, changes = np.random.default_rng(0), list(STRESSES.values())[1:]
    degraded = (
        changes[(2 * index + turn) % len(changes)](case, rng) for index, case in enumerate(cases) for turn in (0, 1)
    )
    rows = [(1 - np.nanmean(case.dice()[:3]), _confidences(case)) for group in (cases, degraded) for case in group]
    loss = np.array([row[0] for row in rows])
    columns = {name: np.array([row[1][name] for row in rows]) for name in rows[0][1]} | {"oracle": -loss}
    parts = slice(len(cases)), slice(None)
    print_row("area under risk-coverage", f"{len(cases)} left-out", f"with {len(rows) - len(cases)} degraded")
    for name, values in columns.items():
        print_row(name, *(f"{scores.risk_coverage_area(values[part], loss[part]):.4f}" for part in parts))
    print_row("random order", *(f"{loss[part].mean():.4f}" for part in parts))
    patients = np.array([case.patient for case in cases] + [case.patient for case in cases for _ in (0, 1)])
    groups = [np.flatnonzero(patients == patient) for patient in np.unique(patients)]
    draws = [np.concatenate([groups[i] for i in rng.integers(len(groups), size=len(groups))]) for _ in range(1000)]
    areas = {
        name: np.array([scores.risk_coverage_area(values[draw], loss[draw]) for draw in draws])
        for name, values in columns.items()
    }
    for name, area in areas.items():
        interval = np.percentile(area - areas["Soft Dice Confidence"], [2.5, 97.5]).round(4)
        print(f"{name}, minus Soft Dice Confidence, 95% over resampled patients: {interval}")


def speed(cases: list[Case]) -> None:
    seconds = []
    for case in cases:
        model, scan, start = segmenter(), case.volume(), time.perf_counter()
        _ = model.predict(scan).mcc
        seconds.append(time.perf_counter() - start)
    print(f"{torch.get_num_threads()} threads: median {np.median(seconds):.3f} s, slowest {max(seconds[1:]):.3f} s")


def main() -> None:
    tables = {function.__name__: function for function in (accuracy, stress, ranges, confidence, speed)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("tables", nargs="*", default=list(tables))
    arguments = parser.parse_args()
    cases = list(load(arguments.folder))
    for name in arguments.tables:
        print(f"\n## {name}")
        tables[name](cases)


if __name__ == "__main__":
    main()
