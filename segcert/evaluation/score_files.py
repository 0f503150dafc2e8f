"""Writes an evaluation's summary and tables."""

from __future__ import annotations

import json
import math
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from segcert import __version__
from segcert.evaluation.accuracy import UncertainScore
from segcert.evaluation.findings import CaseScores, ClassScores, Evaluation
from segcert.io.tables import write_csv

FORMAT_VERSION = 1


def write_scores(evaluation: Evaluation, method: Mapping[str, Any], folder: Path) -> None:
    """`method` says how the scores were made, for the record."""
    low, high = evaluation.sampling or (None, None)
    certainty, cases = evaluation.certainty, evaluation.cases
    summary = {
        "format_version": FORMAT_VERSION,
        "version": __version__,
        "notice": "Research software, not a medical device.",
        "objects": evaluation.objects,
        **_columns("accuracy", evaluation.accuracy),
        "accuracy_method": evaluation.accuracy.method,
        "accuracy_sampling_low": low,
        "accuracy_sampling_high": high,
        "calibration_error": certainty.calibration_error,
        **(asdict(evaluation.promises) if evaluation.promises else {}),
        "failure_detection": evaluation.failures and _plain(evaluation.failures.summary()),
        "method": method,
        "problems": evaluation.problems,
        "notes": evaluation.notes,
    }
    text = json.dumps(_plain(summary), indent=1, allow_nan=False)
    (folder / "summary.json").write_text(text + "\n", encoding="utf-8")
    tables: dict[str, Sequence[Mapping[str, Any]]] = {
        "scores_by_class": [_class_row(*item) for item in evaluation.classes.items()],
        "scores_by_case": [_case_row(*item) for item in cases.items()],
        "scores_by_case_and_class": [
            {"case": case, "class": name, **asdict(overlap)}
            | (asdict(scores.promises[name]) if name in scores.promises else {})
            for case, scores in cases.items()
            for name, overlap in scores.classes.items()
        ],
        "bland_altman": [
            {name.removesuffix("_name"): value for name, value in asdict(one).items()} for one in evaluation.agreement
        ],
        "error_detection": certainty.measure_rows(),
        "accuracy_by_certainty": certainty.bin_rows(),
        "calibration": certainty.calibration_rows(),
        "reliability": [
            {"class": name, **row}
            for name, scores in evaluation.classes.items()
            if scores.probabilities
            for row in scores.probabilities.rows()
        ],
        "failure_detection": evaluation.failures.rows() if evaluation.failures else [],
    }
    for name, rows in tables.items():
        if rows:
            write_csv(
                folder / f"{name}.csv", map(_plain, rows), list(dict.fromkeys(name for row in rows for name in row))
            )


def _class_row(name: str, scores: ClassScores) -> dict[str, Any]:
    row = {"class": name, **(asdict(scores.over_cases) if scores.over_cases else {"objects": scores.objects})}
    for score in ("dice", "precision", "recall"):
        row |= _columns(f"pooled_{score}", getattr(scores, score))
    if honesty := scores.probabilities:
        row |= {"ece": honesty.ece, "nll": honesty.nll, "brier": honesty.brier}
        row |= {"probabilities_scored": honesty.objects, "probabilities_bounded": honesty.bounded}
    return row | (asdict(scores.promises) if scores.promises else {})


def _case_row(name: str, scores: CaseScores) -> dict[str, Any]:
    row = {key: value for key, value in vars(scores).items() if not isinstance(value, dict)}
    aurocs = {f"{measure}_error_auroc": value for measure, value in scores.error_auroc.items()}
    return {"case": name, **row, **aurocs}


def _columns(name: str, score: UncertainScore) -> dict[str, float]:
    """The plain score, and its median and 95% interval given the reference's confidences."""
    low, high = score.interval()
    return {name: score.naive, f"{name}_median": score.median, f"{name}_low": low, f"{name}_high": high}


def _plain(row: Mapping[str, Any]) -> dict[str, Any]:
    """With Python's own numbers, to seven digits, and None for what is undefined."""

    def plain(value: Any) -> Any:
        value = value.item() if isinstance(value, np.generic) else value
        if isinstance(value, bool):
            return "yes" if value else "no"
        if not isinstance(value, float):
            return value
        return float(f"{value:.7g}") if math.isfinite(value) else None

    # An over-confident model's cases differ only in later digits.
    return {column: value if column == "case_confidence" else plain(value) for column, value in row.items()}
