"""Where each structure lies, how many pieces it has, and what the image is like, gathered slab by slab."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from scipy import ndimage
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from segcert.result import ImageFacts

# A structure's pieces are the fewest that hold this much of it, so specks do not count.
_MAIN_SHARE = 0.95
_ANY_TOUCH = np.ones((3, 3, 3), bool)

Box = tuple[slice, ...]


class _Structure:
    """Its parts in each slab, and which of them touch from one slab to the next."""

    def __init__(self) -> None:
        self.index_sums, self.is_cut = np.zeros(3), False
        self._sizes: list[int] = []
        self._links: list[np.ndarray] = []
        self._last: tuple[int, np.ndarray] | None = None

    def add(self, mask: np.ndarray, box: Box, first: int, shape: Sequence[int]) -> None:
        """`mask` fills `box` of a slab that begins at slice `first` of an image of `shape`."""
        starts = np.array([first + box[0].start, box[1].start, box[2].start])
        stops = starts + mask.shape
        self.is_cut |= bool((((starts == 0) | (stops == shape)) & np.greater(shape, 1)).any())
        by_row = mask.sum(2)
        for axis, counts in enumerate((by_row.sum(1), by_row.sum(0), mask.sum((0, 1)))):
            self.index_sums[axis] += counts @ np.arange(starts[axis], stops[axis])
        parts, known = ndimage.label(mask, _ANY_TOUCH)[0], len(self._sizes)
        self._sizes += np.bincount(parts[mask])[1:].tolist()

        def plane(index: int) -> np.ndarray:
            whole = np.zeros(shape[1:], np.int32)
            whole[box[1:]] = np.where(mask[index], parts[index] + known, 0)
            return whole

        if self._last and self._last[0] == starts[0]:
            here, before = plane(0), ndimage.maximum_filter(self._last[1], 3)
            touching = (here > 0) & (before > 0)
            self._links.append(np.unique([here[touching], before[touching]], axis=1) - 1)
        self._last = (stops[0], plane(-1)) if stops[0] < shape[0] else None

    def piece_sizes(self) -> np.ndarray:
        """Largest first."""
        links, count = np.hstack([np.zeros((2, 0), int), *self._links]), len(self._sizes)
        graph = coo_array((np.ones(links.shape[1]), tuple(links)), (count, count))
        return -np.sort(-np.bincount(connected_components(graph, directed=False)[1], self._sizes))


class Surveyor:
    """Takes the slabs of an image of `shape` in order.

    Args:
        steps: (3, 3): the step from one slice, row and column to the next, in mm along the patient's axes.
        oriented: false if `steps` are made up.
    """

    def __init__(self, shape: Sequence[int], steps: np.ndarray, *, oriented: bool = True) -> None:
        self._shape, self._steps, self._oriented = tuple(shape), steps, oriented
        self._structures: dict[int, _Structure] = defaultdict(_Structure)
        self._done = 0
        self._sums: dict[str, np.ndarray] = defaultdict(lambda: np.zeros(2))

    def add(self, labels: np.ndarray, image: np.ndarray | None, channels: Sequence[np.ndarray] = ()) -> None:
        """`channels` are the masks of classes 1, 2... if they overlap."""
        for label, mask, box in _masks(labels, channels):
            self._structures[label].add(mask, box, self._done, self._shape)
        self._done += len(labels)
        for plane, classes in zip(() if image is None else image, labels, strict=False):
            plane, classes = plane[::2].astype(np.float64), classes[::2]
            inside = (classes[:, 1:] == classes[:, :-1]) & (classes[:, 1:] > 0)
            parts = {"all": plane, "squares": plane**2, "level": plane[classes > 0]}
            for name, values in (parts | {"noise": np.abs(np.diff(plane)[inside])}).items():
                self._sums[name] += values.sum(), values.size

    def structure(self, label: int) -> dict[str, Any]:
        """Fields of a `Tissue`."""
        if label not in self._structures:
            return {"pieces": 0}
        structure = self._structures[label]
        sizes = structure.piece_sizes()
        centre = (structure.index_sums / sizes.sum() - (np.array(self._shape) - 1) / 2) @ self._steps
        return {
            "pieces": int(np.searchsorted(sizes.cumsum(), _MAIN_SHARE * sizes.sum())) + 1,
            "centre_mm": centre.round(2).tolist(),
            "at_edge": structure.is_cut,
        }

    def image(self) -> ImageFacts:
        axes = slice(int(self._shape[0] == 1), 3)
        means = {name: total / count for name, (total, count) in self._sums.items() if count}
        if "all" in means:
            means["spread"] = np.sqrt(max(means.pop("squares") - means.pop("all") ** 2, 0))
        return ImageFacts(
            in_mm=self._oriented,
            spacing_mm=np.linalg.norm(self._steps[axes], axis=1).round(4).tolist(),
            field_mm=(self._shape[axes] @ np.abs(self._steps[axes])).round(2).tolist(),
            **{name: float(f"{value:.6g}") for name, value in means.items() if np.isfinite(value)},
        )


def _masks(labels: np.ndarray, channels: Sequence[np.ndarray]) -> Iterator[tuple[int, np.ndarray, Box]]:
    for offset, values in enumerate(channels or [labels]):
        for label, box in enumerate(ndimage.find_objects(values), 1):
            if box:
                yield label + offset, values[box] == label, box
