"""Reads a table of any classifier's probabilities and their reference labels."""

from __future__ import annotations

import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from segcert.errors import InputError
from segcert.evaluation.label_confidence import confidence_from_raters
from segcert.io.tables import Row, Table, plain_name, read_table

_LABEL = ("label", "reference", "true_label", "truth", "ground_truth", "y_true", "target", "true", "y", "class")
_ID = ("id", "case", "name", "file", "sample", "object", "index")
_OTHER = ("confidence", "group", "predicted", "prediction", "y_pred")
_RATER = re.compile(r"rater(\d+|[\W_].*)?", re.IGNORECASE)
_PREFIXED = re.compile(r"(?:probability|proba|prob|p)(?:[ _.:-]+(.+)|(\d+)| ?\((.+)\))", re.IGNORECASE)
_WHOLE = re.compile(r"([+-]?\d+)[.,]0*")
_SUM_TOLERANCE = 0.05


@dataclass(frozen=True, eq=False)
class PredictionsTable:
    """`probabilities` is (object, class), and `reference` holds places in `class_names`."""

    class_names: list[str]
    probabilities: np.ndarray
    reference: np.ndarray
    confidence: np.ndarray | None
    groups: np.ndarray | None
    problems: list[str]
    notes: list[str]


def read_predictions(path: Path, labels_path: Path | None = None) -> PredictionsTable:
    """The labels are in the same table, or in a second one that shares a column of IDs with it."""
    table = read_table(path, known=_LABEL + _ID + _OTHER)
    labels = table if labels_path in (None, path) else read_table(labels_path or path, known=_LABEL + _ID + _OTHER)
    raters = [column for column in labels.columns if _RATER.fullmatch(column)]
    label, confidence, group = labels.find(*_LABEL), labels.find("confidence"), labels.find("group")
    if not raters and not label:
        raise InputError(f"{labels.path}: it has no column of reference labels. Name that column 'label'.")
    if raters and (label or confidence):
        raise InputError(f"{labels.path}: it has both raters and a column {label or confidence!r}. Keep one or other.")
    sources = raters or [str(label)]
    for column in sources:
        labels.find(column)  # refuses a name that is there twice

    pairs, problems = _join(table, labels)
    problems += [_problem(row, "it has no label.") for _, row in pairs if not any(_label(row, c) for c in sources)]
    pairs = [(ours, theirs) for ours, theirs in pairs if any(_label(theirs, column) for column in sources)]
    if not pairs:
        raise InputError(f"{path}: no row has both probabilities and a label. {' '.join(problems[:1])}")
    rows, label_rows = zip(*pairs, strict=True)
    columns = _probability_columns(table)
    probabilities = _probabilities(rows, list(columns.values()))
    typed = np.array([[_label(row, column) for row in label_rows] for column in sources])
    names, places, notes = _classes(list(columns), typed, label_rows)
    if len(columns) == 1:
        probabilities = np.column_stack([1 - probabilities, probabilities])

    reference, confidences, groups = places[0], None, None
    if len(raters) > 1:
        reference, confidences = confidence_from_raters(places, rated=typed != "")
    elif confidence:
        confidences = np.array([_confidence(row, confidence) for row in label_rows])
        notes.append(f"The column {confidence!r} was read as the probability that each reference label is right.")
    if group:
        # A row without a group stands alone.
        keys = [f"group {row.text(group)}" if row.text(group) else f"line {row.line}" for row in label_rows]
        groups = np.unique(keys, return_inverse=True)[1]
    return PredictionsTable(names, probabilities, reference, confidences, groups, problems, notes)


def _join(table: Table, labels: Table) -> tuple[list[tuple[Row, Row]], list[str]]:
    if labels is table:
        return [(row, row) for row in table.rows], []
    shared = next((name for name in _ID if table.find(name) and labels.find(name)), None)
    if shared is None:
        raise InputError(f"{table.path} and {labels.path} share no column to pair their rows by. Give both an 'id'.")

    def by_id(one: Table) -> dict[str, Row]:
        column, rows = one.find(shared), dict[str, Row]()
        for row in one.rows:
            if rows.setdefault(row.text(column), row) is not row:
                raise row.error(f"the {column} {row.text(column)!r} is there twice. Keep one row.")
        return rows

    ours, theirs = by_id(table), by_id(labels)
    alone = [row for one, other in ((ours, theirs), (theirs, ours)) for key, row in one.items() if key not in other]
    problems = [_problem(row, f"the other table has no row with its {shared}.") for row in alone]
    return [(row, theirs[key]) for key, row in ours.items() if key in theirs], problems


def _problem(row: Row, cause: str) -> str:
    """It is written to the summary, so it holds neither a folder nor an ID, which may be a person's name."""
    return f"{row.path.name}, line {row.line}: {cause}"


def _probability_columns(table: Table) -> dict[str, str]:
    """Each class's column: those named like `p_cat`, or else all that have no other meaning."""
    found = [(match[match.lastindex or 0], match[0]) for match in map(_PREFIXED.fullmatch, table.columns) if match]
    if not found:
        reserved = {plain_name(name) for name in _LABEL + _ID + _OTHER}
        found = [(c, c) for c in table.columns if plain_name(c) not in reserved and not _RATER.fullmatch(c)]
    if not found:
        raise InputError(f"{table.path}: it has no probabilities. Give each class a column, named like p_cat.")
    if len({_key(name) for name, _ in found}) < len(found):
        raise InputError(f"{table.path}: two columns are for one class, among {[c for _, c in found]}. Keep one.")
    return dict(found)


def _probabilities(rows: tuple[Row, ...], columns: list[str]) -> np.ndarray:
    advice = f"The probabilities were looked for in {', '.join(columns[:8])}; to choose, name them like p_cat."
    try:
        values = np.array([[_number(row, column) for column in columns] for row in rows], float)
    except InputError as error:
        raise InputError(f"{error} {advice}") from error
    totals = values.sum(axis=1)
    if (bad := np.isnan(totals)).any():
        raise rows[bad.argmax()].error("a probability is missing. Fill it in, with 0 if need be.")
    if (bad := (values < 0).any(axis=1)).any():
        raise rows[bad.argmax()].error("a probability is negative. If these are logits, take their softmax first.")
    if len(columns) == 1:
        if (bad := totals > 1).any():
            raise rows[bad.argmax()].error(f"{columns[0]} is {totals[bad][0]:g}, but a probability is at most 1.")
        return values
    whole = 100 if np.median(totals) > 50 else 1
    # Rounding to two decimals can lose half a percent for each class.
    if (bad := np.abs(totals / whole - 1) > min(max(_SUM_TOLERANCE, 0.005 * len(columns)), 0.5)).any():
        raise rows[bad.argmax()].error(f"the probabilities add up to {totals[bad][0]:g}, not {whole}. {advice}")
    return values / totals[:, None]


def _classes(names: list[str], typed: np.ndarray, rows: tuple[Row, ...]) -> tuple[list[str], np.ndarray, list[str]]:
    """The classes' names, the place among them of each label in `typed` (rater, object), and what was assumed."""
    distinct, inverse = np.unique(typed, return_inverse=True)
    keys, notes = {_key(label) for label in distinct} - {""}, []
    if len(names) == 1:
        pair = next((pair for pair in (("0", "1"), ("no", "yes"), ("false", "true")) if keys <= set(pair)), None)
        others = sorted(keys - {_key(names[0])})
        if pair and _key(names[0]) not in pair:
            notes.append(f"The one column of probabilities was read as that of the label {pair[1]}.")
            names = list(pair)
        elif len(others) <= 1:
            names = [others[0] if others else "other", names[0]]
        else:
            raise InputError(
                f"{rows[0].path}: one column of probabilities needs two classes, and the labels are "
                f"{', '.join(sorted(keys)[:8])}. Give each class a column, named like p_{others[0]}."
            )
    place_of = {_key(name): place for place, name in enumerate(names)}
    by_position = {str(place): place for place in range(len(names))}
    if not any(key.isdigit() for key in place_of) and "0" in keys and keys <= set(by_position):
        place_of = by_position
        notes.append(f"The labels were read as counting the columns from 0: {', '.join(names[:8])}.")
    for label in distinct:
        if label and _key(label) not in place_of:
            row = rows[int((typed == label).any(axis=0).argmax())]
            raise row.error(
                f"the label {str(label)!r} is none of the classes that have a column: {', '.join(names[:20])}."
            )
    return names, np.array([place_of.get(_key(label), 0) for label in distinct])[inverse].reshape(typed.shape), notes


def _label(row: Row, column: str) -> str:
    """Words such as "none" and "unknown" may be classes, so only these count as no label."""
    return "" if row.text(column).casefold() in ("na", "n/a", "#n/a", "nan") else row.text(column)


def _key(label: str) -> str:
    whole = _WHOLE.fullmatch(label)
    return whole[1] if whole else " ".join(label.casefold().replace("_", " ").split())


def _number(row: Row, column: str) -> float | None:
    value = row.number(column, unit="%")
    return value / 100 if value is not None and row.text(column).endswith("%") else value


def _confidence(row: Row, column: str) -> float:
    value = _number(row, column)
    if value is None or not 0 <= value <= 1:
        raise row.error(f"{column} is {row.text(column)!r}, but must be a probability from 0 to 1.")
    return value
