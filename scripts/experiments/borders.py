"""The paper's figures 4 to 6: MCC borders against entropy's and the top probability's, at equal voxel counts."""

from __future__ import annotations

import math

import numpy as np
from common import by_patient, left_out_parser, left_out_slices, mean_with_interval, print_table
from scipy import ndimage

from segcert import border_threshold
from segcert.certainty.borders import sort_unsure
from segcert.certainty.summary import summarise
from segcert.certainty.threshold import DEFAULT_SPLIT
from segcert.evaluation.scores import border_f_score, dice
from segcert.report.section import highest_entropy

MEASURES = ("MCC", "entropy", "top probability")
SCORES = {"F-score": ".4f", "thickness, px": ".2f", "specks": ".1f", "overlap with MCC's (Dice)": ".3f"}


def thickness(mask: np.ndarray) -> float:
    """Twice the area over the perimeter, which is a band's width. The perimeter is Crofton's, from four directions."""
    padded = np.pad(mask, 1)
    across, down, one, other = (
        np.count_nonzero(padded != np.roll(padded, step, (0, 1))) for step in ((0, 1), (1, 0), (1, 1), (1, -1))
    )
    perimeter = math.pi / 8 * (across + down + (one + other) / math.sqrt(2))
    return 2 * np.count_nonzero(mask) / perimeter if perimeter else math.nan


def score_slice(probabilities: np.ndarray, reference: np.ndarray, split: float) -> list[list[float]]:
    """(measure, score), on the masks as thresholded, with no clean-up."""
    summary = summarise(probabilities, dim=0, detail=True)
    by_mcc = summary.mcc <= border_threshold(len(probabilities), split)
    masks = [by_mcc, *(highest_entropy(doubt, int(by_mcc.sum())) for doubt in (summary.entropy, 1 - summary.top))]
    specks = [ndimage.label(sort_unsure(mask)[1], np.ones((3, 3)))[1] for mask in masks]
    return [
        [border_f_score(mask, reference), thickness(mask), count, dice(mask, by_mcc)]
        for mask, count in zip(masks, specks, strict=True)
    ]


def main() -> None:
    parser = left_out_parser(__doc__)
    parser.add_argument("--splits", type=float, nargs="+", default=sorted({0.65, DEFAULT_SPLIT}))
    options = parser.parse_args()

    patients, scores = [], []
    for one in left_out_slices(options.folder, options.exclude):
        patients.append(str(one["patient"]))
        scores.append([score_slice(one["probabilities"], one["labels"], split) for split in options.splits])
    table = by_patient(patients, scores)  # (patient, split, measure, score)

    print(f"Medians over {len(table)} patients ({len(patients)} slices):\n")
    print_table(
        ["split", "measure", *SCORES],
        (
            [split, name, *map(format, np.median(table[:, s, m], axis=0), SCORES.values())]
            for s, split in enumerate(options.splits)
            for m, name in enumerate(MEASURES)
        ),
    )
    print("MCC minus the other measure: the mean over patients, with its 95% interval:\n")
    forms = list(SCORES.values())[:-1]
    print_table(
        ["split", "against", *list(SCORES)[:-1]],
        (
            [split, name, *map(mean_with_interval, (table[:, s, 0] - table[:, s, m]).T, forms)]
            for s, split in enumerate(options.splits)
            for m, name in enumerate(MEASURES)
            if m
        ),
    )


if __name__ == "__main__":
    main()
