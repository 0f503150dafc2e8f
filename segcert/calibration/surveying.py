"""Where each structure lies, how many pieces it has, and what the image is like, gathered slab by slab."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np

from segcert.calibration.pieces import Pieces, Table, joined, runs_of
from segcert.certainty.summary import Summary
from segcert.result import ImageFacts

# A structure's pieces are the fewest that hold this much of it, so specks do not count.
_MAIN_SHARE = 0.95
# A near miss is where a class comes second with the first probability, around a core that has the second.
_NEAR_FROM, _CORE_FROM = 0.2, 0.295
_FEWEST_CORE_VOXELS = 4
_ROWS_SAMPLED, _FEWEST_VALUES = 200, 200
_VOXELS_AT_ONCE = 1 << 20


class Surveyor:
    """Takes the slabs of an image of `shape` in order.

    Args:
        steps: (3, 3): the step from one slice, row and column to the next, in mm along the patient's axes.
        depths: how much of the patient each slice stands for.
        oriented: false if `steps` are made up.

    Attributes:
        found, near_misses: the pieces that the labels hold, and those that fell just short of winning.
    """

    def __init__(self, shape: Sequence[int], steps: np.ndarray, depths: np.ndarray, *, oriented: bool = True) -> None:
        self._shape, self._steps, self._depths, self._oriented = tuple(shape), steps, depths, oriented
        self.found, self.near_misses = Pieces(shape), Pieces(shape, _is_near_miss)
        self._done = 0
        self._sums: dict[str, np.ndarray] = defaultdict(lambda: np.zeros(2))

    def add(self, summary: Summary, image: np.ndarray | None, channels: Sequence[Summary] = ()) -> None:
        """`channels` are the summaries of classes 1, 2... if they overlap."""
        labels = summary.labels
        # A few slices at a time, since a noisy model has as many runs as voxels.
        step = max(_VOXELS_AT_ONCE // labels[0].size, 1)
        for start in range(0, len(labels), step):
            self._add_pieces(
                [Summary(*(field[start : start + step] for field in one)) for one in channels or [summary]]
            )
        for plane, classes in zip(() if image is None else image, labels, strict=False):
            rows = slice(None, None, len(plane) // _ROWS_SAMPLED + 1)
            plane, classes = plane[rows].astype(np.float64), classes[rows]
            inside = (classes[:, 1:] == classes[:, :-1]) & (classes[:, 1:] > 0)
            parts = {"all": plane, "squares": plane**2, "level": plane[classes > 0]}
            for name, values in (parts | {"noise": np.abs(np.diff(plane)[inside])}).items():
                self._sums[name] += values.sum(), values.size

    def _add_pieces(self, summaries: Sequence[Summary]) -> None:
        won, lost = [], []
        for offset, one in enumerate(summaries):
            rival = one.runner_up * ((one.second >= _NEAR_FROM) & (one.runner_up != one.labels))
            core = one.second >= _CORE_FROM
            masks = {"core": core, "between": core & _label_edges(one.labels)}
            won.append(runs_of(one.labels, one.top, self._done, self._shape[0], {}))
            lost.append(runs_of(rival, one.second, self._done, self._shape[0], masks))
            for runs in (won[-1], lost[-1]):
                runs["label"] += offset
                runs["depth"] = runs["voxels"] * self._depths[runs["start"][:, 0]]
        self._done += len(summaries[0].labels)
        found, near = joined(won), joined(lost)
        self.found.add(found, self._done - 1)
        none = np.zeros(len(found["label"]), np.int32)
        found |= {"core": none, "between": none, "won": none + 1}
        self.near_misses.add(joined([found, near | {"won": np.zeros_like(near["core"])}]), self._done - 1)

    def structure(self, label: int) -> dict[str, Any]:
        """Fields of a `Tissue`."""
        pieces = self.found.of(label)
        sizes = pieces["voxels"]
        if not len(sizes):
            return {"pieces": 0}
        centre = (pieces["centre"].sum(0) / sizes.sum() - (np.array(self._shape) - 1) / 2) @ self._steps
        return {
            "pieces": int(np.searchsorted(sizes.cumsum(), _MAIN_SHARE * sizes.sum())) + 1,
            "centre_mm": centre.round(2).tolist(),
            "at_edge": bool(pieces["at_edge"].any()),
        }

    def image(self) -> ImageFacts:
        axes = slice(int(self._shape[0] == 1), 3)
        means = {name: total / count for name, (total, count) in self._sums.items() if count >= _FEWEST_VALUES}
        if "all" in means:
            means["spread"] = np.sqrt(max(means.pop("squares") - means.pop("all") ** 2, 0))
        return ImageFacts(
            in_mm=self._oriented,
            spacing_mm=np.linalg.norm(self._steps[axes], axis=1).round(4).tolist(),
            field_mm=(self._shape[axes] @ np.abs(self._steps[axes])).round(2).tolist(),
            **{name: float(f"{value:.6g}") for name, value in means.items() if np.isfinite(value)},
        )


def _is_near_miss(pieces: Table) -> np.ndarray:
    """Not the rim of a piece that won, nor a speck, nor a film between two other classes."""
    core = pieces["core"]
    return (pieces["won"] == 0) & (core >= _FEWEST_CORE_VOXELS) & (pieces["between"] < 0.75 * core)


def _label_edges(labels: np.ndarray) -> np.ndarray:
    """The voxels that have another label beside them in their slice."""
    edges = np.zeros(labels.shape, bool)
    for here, there in ((np.s_[:, 1:], np.s_[:, :-1]), (np.s_[..., 1:], np.s_[..., :-1])):
        differs = labels[here] != labels[there]
        edges[here] |= differs
        edges[there] |= differs
    return edges
