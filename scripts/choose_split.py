"""Scores the borders at each split, on predictions of patients that the model never saw.

    python scripts/cross_validate.py DATA FOLDER
    python scripts/choose_split.py FOLDER --exclude nih001111

Every figure is a median over the patients, but for the lowest F-score, which is one slice's.
"""

import argparse
from pathlib import Path

import numpy as np

from segcert.certainty.borders import borders_of, marked_share_of_edges
from segcert.certainty.summary import summarise
from segcert.evaluation.scores import border_f_score, label_edges

SPLITS = (0.65, 0.7, 0.75, 0.8, 0.85)


def score_slice(path: Path) -> list[list[float]]:
    with np.load(path) as saved:
        probabilities, reference = saved["probabilities"], saved["labels"]
    summary = summarise(probabilities, 0, detail=True)
    edge_length = np.count_nonzero(label_edges(summary.labels)) / 2
    rows = []
    for split in SPLITS:
        found = borders_of(summary, len(probabilities), split=split)
        marked = marked_share_of_edges(summary.labels, found)
        width = found.mask.sum() / edge_length
        rows.append([border_f_score(found.mask, reference), marked, width, found.specks.sum(), found.doubt.sum()])
    return rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--exclude", nargs="*", default=[], help="cases to leave out")
    options = parser.parse_args()
    paths = [path for path in sorted(options.folder.glob("*.npz")) if path.stem not in options.exclude]
    if not paths:
        parser.error(f"{options.folder} holds no .npz files")
    scores = np.array([score_slice(path) for path in paths])
    patients = np.array([np.load(path)["patient"] for path in paths])
    print(f"{len(paths)} slices of {len(set(patients))} patients\n")
    print("| split | F-score | lowest F-score | label edges marked | width, px | speck voxels | doubt voxels |")
    print("|--:" * 7 + "|")
    for split, by_slice in zip(SPLITS, scores.swapaxes(0, 1), strict=True):
        by_patient = [by_slice[patients == patient].mean(0) for patient in set(patients)]
        f_score, marked, width, specks, doubt = np.median(by_patient, axis=0)
        lowest = by_slice[:, 0].min()
        print(f"| {split} | {f_score:.3f} | {lowest:.3f} | {marked:.0%} | {width:.1f} | {specks:.0f} | {doubt:.0f} |")


if __name__ == "__main__":
    main()
