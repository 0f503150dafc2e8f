"""Scores the borders of the bundled model's probabilities, as they are and made coarser.

    python scripts/soft_edges.py ../shared/data/slices    # the bundled model, which was trained on these slices
    python scripts/soft_edges.py FOLDER                   # left-out predictions, from scripts/cross_validate.py

A coarser model is simulated by averaging blocks of voxels, and interpolating linearly back to the slice's own.
Every figure is a median over the slices, but for the lowest share.
"""

import argparse
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import torch
from torch.nn.functional import avg_pool2d, interpolate

from segcert import Segmenter, find_borders, read_scan
from segcert.certainty.shapes import neighbours
from segcert.evaluation.scores import border_f_score
from segcert.tasks.body.schemes import read_labels

COARSENESS = (1, 2, 3, 4, 6)


def predictions(folder: Path) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Each slice's probabilities and reference labels."""
    for path in sorted(folder.glob("*.npz")):
        with np.load(path) as saved:
            yield saved["probabilities"], saved["labels"]
    segmenter = Segmenter()
    for path in sorted(folder.glob("images/*.nii.gz")):
        scan = read_scan(path)
        reference = read_labels(folder / "labels" / path.name, scan.grid, "segcert")
        yield segmenter.predict(scan).probabilities[:, 0], reference[0]


def score(probabilities: np.ndarray, reference: np.ndarray, coarseness: int) -> list[float]:
    blocks = avg_pool2d(torch.tensor(probabilities)[None], coarseness, ceil_mode=True)
    rows, columns = reference.shape
    coarse = interpolate(blocks, scale_factor=coarseness, mode="bilinear")[0, :, :rows, :columns].numpy()
    found, labels = find_borders(coarse, 0), coarse.argmax(0)
    bordered = [(found.mask[one] | found.mask[other])[labels[one] != labels[other]] for one, other in neighbours(2)]
    return [np.concatenate(bordered).mean(), border_f_score(found.mask, reference), found.mask.sum(), found.doubt.sum()]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    scores = np.array([[score(*pair, coarseness) for coarseness in COARSENESS] for pair in predictions(folder)])
    if not scores.size:
        parser.error(f"{folder} holds neither .npz files nor images/")
    print(f"{len(scores)} slices\n")
    print("| times coarser | label edges with a border | lowest | F-score | border voxels | doubt voxels |")
    print("|--:" * 6 + "|")
    for coarseness, by_slice in zip(COARSENESS, scores.swapaxes(0, 1), strict=True):
        share, f_score, border, doubt = np.median(by_slice, axis=0)
        lowest = by_slice[:, 0].min()
        print(f"| {coarseness} | {share:.0%} | {lowest:.0%} | {f_score:.3f} | {border:.0f} | {doubt:.0f} |")


if __name__ == "__main__":
    main()
