"""The connected pieces of every class at once, slab by slab.

Voxels are taken in runs along a row, so the work follows the length of the outlines and not the number of classes.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

# Columns by name, with a row for each run or piece. Those of a piece are sums over its runs, but for these.
Table = dict[str, np.ndarray]
_GREATEST = ("label", "peak", "at_edge")
MOST_PIECES = 1000


def joined(tables: Sequence[Table]) -> Table:
    return {name: np.concatenate([table[name] for table in tables]) for name in tables[0]}


def rows_of(table: Table, rows: np.ndarray) -> Table:
    return {name: column[rows] for name, column in table.items()}


def runs_of(
    labels: np.ndarray, probability: np.ndarray, first: int, slices: int, counted: Mapping[str, np.ndarray]
) -> Table:
    """The runs of all labels but 0, in a slab that begins at slice `first` of `slices`.

    `centre` is the sum of a run's (slice, row, column). Each mask of `counted` gives a column of its own.
    """
    begins = np.ones(labels.shape, bool)
    np.not_equal(labels[..., 1:], labels[..., :-1], out=begins[..., 1:])
    starts = np.flatnonzero(begins)
    kept = np.flatnonzero(labels.ravel()[starts])
    voxels = np.diff(starts, append=labels.size)[kept]
    start = np.stack(np.unravel_index(starts[kept], labels.shape), axis=1) + np.array([first, 0, 0])
    end, shape = start + np.outer(voxels - 1, [0, 0, 1]), np.array([slices, *labels.shape[1:]])
    return {
        "start": start,
        "label": labels.ravel()[starts[kept]].astype(np.int64),
        "voxels": voxels,
        "centre": (start + end) / 2 * voxels[:, None],
        "peak": np.maximum.reduceat(probability.ravel(), starts)[kept],
        "at_edge": (((start == 0) | (end == shape - 1)) & (shape > 1)).any(1),
        **{name: np.add.reduceat(mask.ravel(), starts, dtype=np.int32)[kept] for name, mask in counted.items()},
    }


class Pieces:
    """Joins runs of one class that touch, if only at a corner. Of each class it keeps the `MOST_PIECES` largest.

    Args:
        wanted: says which of some whole pieces to keep.
    """

    def __init__(self, shape: Sequence[int], wanted: Callable[[Table], np.ndarray] | None = None) -> None:
        # With a gap after each row, slice and class, a step to a neighbour is one number and never wraps round.
        self._padded, self._wanted = [length + 1 for length in shape], wanted
        self._whole: Table = {}
        # The pieces that reach the last slice so far, and its runs as rows of (start, stop, piece).
        self._open: Table = {}
        self._front = np.zeros((0, 3), np.int64)

    def add(self, runs: Table, last: int) -> None:
        """The runs of the next slab, which ends with slice `last`."""
        runs, (slices, rows, columns) = dict(runs), self._padded
        start, known = runs.pop("start"), len(self._open.get("label", ()))
        keys = runs["label"] * (slices * rows * columns) + start @ [rows * columns, columns, 1]
        spans = np.concatenate([self._front, np.c_[keys, keys + runs["voxels"], known + np.arange(len(keys))]])
        spans = spans[np.argsort(spans[:, 0], kind="stable")]
        parts = joined([self._open or rows_of(runs, keys[:0]), runs])
        ends = spans[:, 2][self._touching(spans[:, 0].copy(), spans[:, 1].copy())]
        graph = coo_array((np.ones(ends.shape[1], bool), tuple(ends)), (len(parts["label"]),) * 2)
        piece = connected_components(graph, directed=False)[1]
        pieces = _merged(parts, piece)

        self._front = spans[(spans[:, 0] // (rows * columns) % slices == last) & (last < slices - 2)]
        going_on, self._front[:, 2] = np.unique(piece[self._front[:, 2]], return_inverse=True)
        self._open = rows_of(pieces, going_on)
        kept = self._wanted(pieces) if self._wanted else np.ones(len(pieces["label"]), bool)
        kept[going_on] = False
        whole = joined([self._whole or rows_of(pieces, keys[:0]), rows_of(pieces, kept)])
        order = np.lexsort([*whole["centre"].T, -whole["voxels"], whole["label"]])
        labels = whole["label"][order]
        self._whole = rows_of(whole, order[np.arange(len(order)) - np.searchsorted(labels, labels) < MOST_PIECES])

    def _touching(self, starts: np.ndarray, stops: np.ndarray) -> np.ndarray:
        """(2, pair): places among the sorted runs."""
        _, rows, columns = self._padded
        beside = np.flatnonzero(stops[:-1] == starts[1:])
        pairs = [np.stack([beside, beside + 1])]
        for step in np.array([1, rows - 1, rows, rows + 1]) * columns:
            low = np.searchsorted(stops, starts + step)
            counts = np.searchsorted(starts, stops + step, "right") - low
            others = np.arange(counts.sum()) + np.repeat(low - counts.cumsum() + counts, counts)
            pairs.append(np.stack([np.repeat(np.arange(len(starts)), counts), others]))
        return np.hstack(pairs)

    def of(self, label: int) -> Table:
        """A class's pieces, largest first, once the last slab has come."""
        return rows_of(self._whole, self._whole["label"] == label)


def _merged(parts: Table, piece: np.ndarray) -> Table:
    order = np.argsort(piece, kind="stable")
    firsts = np.flatnonzero(np.diff(piece[order], prepend=-1))
    return {
        name: (np.maximum if name in _GREATEST else np.add).reduceat(column[order], firsts)
        for name, column in parts.items()
    }
