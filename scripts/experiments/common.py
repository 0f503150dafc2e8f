"""What the experiments share: left-out slices, and tables in Markdown."""

from __future__ import annotations

import argparse
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    print("| " + " | ".join(header) + " |\n|" + "---|" * len(header))
    for row in rows:
        print("| " + " | ".join(map(str, row)) + " |")
    print()


def left_out_parser(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("folder", type=Path, help="what scripts/cross_validate.py wrote")
    parser.add_argument("--exclude", action="append", default=[], metavar="CASE", help="a slice to leave out")
    return parser


def left_out_slices(folder: Path, exclude: Sequence[str]) -> Iterator[dict[str, np.ndarray]]:
    """Each slice's `hu`, `labels`, `probabilities`, `spacing_mm`, `patient` and `fold`."""
    paths = [path for path in sorted(folder.glob("*.npz")) if path.stem not in exclude]
    if not paths:
        raise SystemExit(f"{folder} holds no .npz files. Run scripts/cross_validate.py first.")
    for path in paths:
        with np.load(path) as arrays:
            yield dict(arrays)


def by_patient(patients: Sequence[str], values: Sequence[object]) -> np.ndarray:
    """The mean of each patient's slices, so that each patient counts once."""
    names, array = np.array(patients), np.array(values, float)
    return np.array([array[names == name].mean(axis=0) for name in np.unique(names)])


def mean_with_interval(differences: np.ndarray, form: str) -> str:
    """The mean and its 95% bootstrap interval."""
    draws = np.random.default_rng(0).choice(differences, (4000, len(differences))).mean(axis=1)
    low, high = np.quantile(draws, [0.025, 0.975])
    return f"{differences.mean():+{form}} ({low:+{form}} to {high:+{form}})"
