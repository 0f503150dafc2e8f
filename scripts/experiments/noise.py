"""The test that the paper proposes: certainty should fall as noise is added to the image."""

from __future__ import annotations

from functools import cache
from pathlib import Path

import numpy as np
from common import by_patient, left_out_parser, left_out_slices, print_table
from scipy import ndimage

from segcert.certainty.summary import summarise
from segcert.evaluation.scores import error_auroc
from segcert.io.volume import Grid, Volume
from segcert.models.segmenter import Segmenter

COLUMNS = {"mean MCC": ".4f", "mean entropy": ".4f", "mean top probability": ".4f", "accuracy": ".4f"}
COLUMNS |= {"error AUROC of MCC": ".3f"}
# The sign that makes each of the first four columns fall as things get worse.
SIGNS = np.array([1, -1, 1, 1])
GRAIN_PX = 0.7


@cache
def segmenter(bundle: Path) -> Segmenter:
    return Segmenter(bundle)


def score_slice(one: dict[str, np.ndarray], model: Segmenter, levels_hu: list[float], seed: int) -> list[list[float]]:
    """(level, column), inside the reference's outline. One pattern of noise is scaled, with a grain like CT's."""
    noise = ndimage.gaussian_filter(np.random.default_rng(seed).standard_normal(one["hu"].shape), GRAIN_PX)
    noise /= noise.std()
    body = ndimage.binary_fill_holes(one["labels"] > 0)
    grid, rows = Grid.axial((1, *one["hu"].shape), (1.0, *one["spacing_mm"])), []
    for level in levels_hu:
        scan = Volume((one["hu"] + level * noise)[None].astype(np.float32), grid)
        summary = summarise(model.predict(scan).probabilities[:, 0][:, body], dim=0, detail=True)
        right = summary.labels == one["labels"][body]
        means = [values.mean(dtype=float) for values in (summary.mcc, summary.entropy, summary.top, right)]
        rows.append([*means, error_auroc(summary.mcc, ~right)])
    return rows


def main() -> None:
    parser = left_out_parser(__doc__)
    parser.add_argument("--levels", type=float, nargs="+", default=[0, 10, 20, 40, 80, 160], help="the noise, in HU")
    options = parser.parse_args()

    patients, scores = [], []
    for seed, one in enumerate(left_out_slices(options.folder, options.exclude)):
        patients.append(str(one["patient"]))
        scores.append(score_slice(one, segmenter(options.folder / f"fold{one['fold']}"), options.levels, seed))
    table = by_patient(patients, scores)  # (patient, level, column)

    worse = (np.diff(table[..., : len(SIGNS)] * SIGNS, axis=1) < 0).sum(axis=0)
    print(f"Medians over {len(table)} patients, and in brackets those for whom it is worse than in the row above:\n")
    rows = []
    for place, level in enumerate(options.levels):
        cells = list(map(format, np.median(table[:, place], axis=0), COLUMNS.values()))
        for column, count in enumerate(worse[place - 1] if place else []):
            cells[column] += f" ({count})"
        rows.append([f"{level:g}", *cells])
    print_table(["noise, HU", *COLUMNS], rows)


if __name__ == "__main__":
    main()
