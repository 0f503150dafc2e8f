"""What an evaluation found, and its files."""

from __future__ import annotations

import json
import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from segcert import __version__
from segcert.evaluation.accuracy import Score, UncertainScore
from segcert.evaluation.certainty import CertaintyScores
from segcert.evaluation.pool import CLASS_SCORES
from segcert.io.tables import write_csv

Row = dict[str, Any]
FORMAT_VERSION = 1


@dataclass(frozen=True, eq=False)
class Findings:
    """Scores, with what could not be scored (`problems`) and what a reader should know (`notes`).

    Attributes:
        sampling: the 95% interval of plain accuracy over other samples, if there are enough objects for one.
        method: how the scores were made, for the record.
        cases, case_classes, agreement: empty for a table.
    """

    accuracy: UncertainScore
    sampling: tuple[float, float] | None
    certainty: CertaintyScores
    classes: list[Row]
    method: Row
    problems: list[str]
    notes: list[str]
    cases: list[Row] = field(default_factory=list)
    case_classes: list[Row] = field(default_factory=list)
    agreement: list[Row] = field(default_factory=list)

    @property
    def objects(self) -> int:
        return int(self.certainty.calibration[0].sum())

    def write(self, folder: Path) -> None:
        """The summary, the tables and the plots."""
        from segcert.evaluation.plots import save_plots

        low, high = self.sampling or (None, None)
        summary = {
            "format_version": FORMAT_VERSION,
            "version": __version__,
            "notice": "Research software, not a medical device.",
            "objects": self.objects,
            **_plain(score_columns("accuracy", self.accuracy)),
            "accuracy_method": self.accuracy.method,
            **_plain({"accuracy_sampling_low": low, "accuracy_sampling_high": high}),
            **_plain({"calibration_error": self.certainty.calibration_error}),
            "method": self.method,
            "problems": self.problems,
            "notes": self.notes,
        }
        (folder / "summary.json").write_text(json.dumps(summary, indent=1, allow_nan=False) + "\n", encoding="utf-8")
        tables = {
            "scores_by_class": self.classes,
            "scores_by_case": self.cases,
            "scores_by_case_and_class": self.case_classes,
            "bland_altman": self.agreement,
            "error_detection": self.certainty.measure_rows(),
            "accuracy_by_certainty": self.certainty.bin_rows(),
            "calibration": self.certainty.calibration_rows(),
        }
        for name, rows in tables.items():
            if rows:
                write_csv(folder / f"{name}.csv", map(_plain, rows), list(rows[0]))
        save_plots(self, folder)


def score_columns(name: str, score: UncertainScore) -> Row:
    """The plain score, and its median and 95% interval given the reference's confidences."""
    low, high = score.interval()
    return {name: score.naive, f"{name}_median": score.median, f"{name}_low": low, f"{name}_high": high}


def class_columns(scores: Mapping[tuple[Score, int | None], UncertainScore], label: int) -> Row:
    """One class's scores over all objects together."""
    parts = (score_columns(f"pooled_{score}", scores[score, label]) for score in CLASS_SCORES)
    return {column: value for part in parts for column, value in part.items()}


def _plain(row: Row) -> Row:
    """With Python's own numbers, to seven digits, and None for what is undefined."""

    def plain(value: Any) -> Any:
        value = value.item() if isinstance(value, np.generic) else value
        if not isinstance(value, float):
            return value
        return float(f"{value:.7g}") if math.isfinite(value) else None

    return {column: plain(value) for column, value in row.items()}
