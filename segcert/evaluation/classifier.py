"""Scores any classifier from a table of its probabilities."""

from __future__ import annotations

from pathlib import Path

import numpy as np

from segcert.certainty.measures import entropy
from segcert.errors import InputError
from segcert.evaluation.accuracy import Comparison
from segcert.evaluation.class_probabilities import ProbabilityScores
from segcert.evaluation.error_detection import CertaintyScores, Leaders
from segcert.evaluation.findings import ClassScores, Evaluation
from segcert.evaluation.pooling import PooledScores, compressed, sampling_interval
from segcert.evaluation.predictions_table import read_predictions
from segcert.evaluation.scores import binned


def evaluate_table(path: Path, labels_path: Path | None = None, *, confidence: float | None = None) -> Evaluation:
    """Scores the rows of a table; `confidence` is one for all its reference labels."""
    table = read_predictions(path, labels_path)
    if confidence is not None and table.confidence is not None:
        raise InputError(f"{labels_path or path}: it has its own confidences or raters. Leave out `confidence`.")
    predicted, classes = table.probabilities.argmax(axis=1), len(table.class_names)
    right = predicted == table.reference
    confidences = table.confidence
    if confidences is None:
        confidences = np.full(right.shape, 1.0 if confidence is None else confidence)

    pool = PooledScores(range(classes))
    pool.add(compressed(Comparison(predicted, table.reference, confidences, table.groups)))
    scores, counts = pool.scores(), np.bincount(table.reference, minlength=classes)
    leaders = Leaders.of_rows(table.probabilities, entropy(table.probabilities, dim=1))
    shares = table.probabilities / table.probabilities.sum(axis=1, keepdims=True)
    others = np.where(predicted[:, None] == np.arange(classes), leaders.lacking[:, None], 1 - shares)
    units = np.arange(right.size) if table.groups is None else table.groups
    return Evaluation(
        accuracy=scores["accuracy", None],
        sampling=sampling_interval(np.bincount(units, right), np.bincount(units)),
        certainty=CertaintyScores.of(leaders, right, binned(leaders.top, right), exact=True),
        classes={
            name: ClassScores(
                dice=scores["dice", label],
                precision=scores["precision", label],
                recall=scores["recall", label],
                probabilities=ProbabilityScores.of(shares[:, label], others[:, label], table.reference == label),
                objects=int(counts[label]),
            )
            for label, name in enumerate(table.class_names)
        },
        problems=table.problems,
        notes=table.notes,
    )
