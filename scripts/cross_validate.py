"""Trains the bundled model's recipe on folds of patients, and saves each slice's left-out prediction.

    python scripts/cross_validate.py DATA FOLDER [--config configs/bundled.yaml] [--folds 3]

DATA is the shared folder. FOLDER gets fold<k>/, the bundle that never saw fold k's patients, and <case>.npz with the
slice front up: hu, labels, probabilities, spacing_mm, patient and fold. A stopped run carries on.
"""

import argparse
import csv
import shutil
from dataclasses import fields
from pathlib import Path

import numpy as np
import yaml

from segcert import Segmenter, read_scan
from segcert.tasks.body.schemes import read_labels
from segcert.training.dataset import load_examples
from segcert.training.trainer import Recipe, Trainer


def folds_by_patient(rows: list[dict[str, str]], count: int) -> dict[str, int]:
    """Dealing out the sorted names spreads each collection over the folds."""
    return {patient: index % count for index, patient in enumerate(sorted({row["patient"] for row in rows}))}


def save_prediction(segmenter: Segmenter, slices: Path, row: dict[str, str], fold: int, folder: Path) -> None:
    scan = read_scan(slices / "images" / f"{row['case']}.nii.gz")
    labels = read_labels(slices / "labels" / f"{row['case']}.nii.gz", scan.grid, "segcert")
    arrays = {"hu": scan.voxels[0], "labels": labels[0], "probabilities": segmenter.predict(scan).probabilities[:, 0]}
    shown = {name: scan.grid.to_display(array) for name, array in arrays.items()}
    spacing_mm = scan.grid.display_spacing_mm
    np.savez(folder / f"{row['case']}.npz", **shown, spacing_mm=spacing_mm, patient=row["patient"], fold=fold)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--config", type=Path, default=Path(__file__).parents[1] / "configs" / "bundled.yaml")
    parser.add_argument("--folds", type=int, default=3)
    parser.add_argument("--steps", type=int, help="steps on the slices, in place of the config's")
    arguments = parser.parse_args()
    options = {key.replace("-", "_"): value for key, value in yaml.safe_load(arguments.config.read_bytes()).items()}
    options["steps"] = arguments.steps or options["steps"]
    recipe = Recipe(**{field.name: options[field.name] for field in fields(Recipe)})
    slices, folder = arguments.data / "slices", arguments.folder
    rows = list(csv.DictReader((slices / "slices.csv").read_text(encoding="utf-8").splitlines()))
    fold_of = folds_by_patient(rows, arguments.folds)
    examples = load_examples(slices, options["scheme"], exclude=options["exclude"])
    # The phantom stage sees no patient, so the folds share it.
    shared_stage = folder / "phantoms.pt"

    for fold in range(arguments.folds):
        bundle = folder / f"fold{fold}"
        own_stage = bundle / "checkpoints" / "phantoms.pt"

        def on_step(stage: str, done: int, steps: int, loss: float, own_stage: Path = own_stage) -> None:
            if done % 250 == 0:
                print(f"{own_stage.parents[1].name} {stage} {done}/{steps} loss {loss:.3f}", flush=True)
            if stage == "phantoms" and done == steps:
                shutil.copy(own_stage, shared_stage)

        if not (bundle / "models" / "model.pt").exists():
            if shared_stage.exists():
                own_stage.parent.mkdir(parents=True, exist_ok=True)
                shutil.copy(shared_stage, own_stage)
            Trainer(bundle, recipe).train([item for item in examples if fold_of[item.patient] != fold], on_step)
        segmenter = Segmenter(bundle)
        for row in (row for row in rows if fold_of[row["patient"]] == fold):
            save_prediction(segmenter, slices, row, fold, folder)


if __name__ == "__main__":
    main()
