"""`evaluate`: from predictions and references to a folder of scores."""

from __future__ import annotations

import logging
import os
from collections.abc import Callable, Sequence
from dataclasses import asdict
from functools import partial
from pathlib import Path

import numpy as np

from segcert.errors import InputError
from segcert.evaluation.case_folders import score_cases
from segcert.evaluation.classifier import evaluate_table
from segcert.evaluation.findings import Evaluation
from segcert.evaluation.plots import save_plots
from segcert.evaluation.score_files import write_scores
from segcert.evaluation.stored_probabilities import LogitsAt
from segcert.evaluation.voxel_scores import ImageScoring
from segcert.io.probabilities.channels import PROBABILITY_SUFFIXES
from segcert.result import RESULT_FILE
from segcert.study.command_options import MapsOptions
from segcert.study.folder import OutputFolder
from segcert.study.functions import maps
from segcert.study.input_cases import InputCase, find_input_cases
from segcert.study.opening import open_whole
from segcert.tasks.body.schemes import parse_scheme

logger = logging.getLogger(__name__)

_Path = str | os.PathLike[str]
_MOST_LOGGED = 20


def evaluate(
    predictions: _Path,
    references: _Path | Sequence[_Path] | None,
    out: _Path,
    *,
    scheme: _Path | None = None,
    confidence: float | _Path | None = None,
    border_sigma: float | None = None,
    group_mm: float = 10.0,
    region: str | None = None,
    failure_dice: float = 0.8,
    check_numbering: bool = True,
    pseudonyms: _Path | None = None,
    progress: Callable[[int, int], None] | None = None,
) -> Evaluation:
    """Scores predictions against references that may be uncertain, and writes tables and plots to `out`.

    Args:
        predictions: a folder that segcert wrote, saved probabilities that `maps` reads, or a table of them.
        references: a folder of masks, or one for each rater. None for a table that holds its own labels.
        scheme: the masks' label scheme. Default: the predictions' own numbers.
        confidence: the probability that a reference label is right, or a folder of maps of it.
        border_sigma: derives confidences, for references whose borders are off by about this many mm.
        group_mm: labels in a cube of this size are right or wrong together; 0 for none.
        region: the voxels that count for accuracy, certainty and the calibration error: "body", "near" the
            structures, "foreground" or "all". Default: "near" for the calibration error, and "body" for the rest.
        failure_dice: a case whose mean Dice is under this is a failure, which the order of review should find.
        check_numbering: whether to refuse references that plainly number the classes differently.
        pseudonyms: the key from coded cases to their original names, if it does not lie beside the predictions.
        progress: is told the number of cases done, and of all.

    >>> from pathlib import Path
    >>> _ = Path("pets.csv").write_text("p_cat,p_dog,label\\n0.9,0.1,cat\\n0.6,0.4,dog\\n")
    >>> evaluation = segcert.evaluate("pets.csv", None, "scores")
    >>> evaluation.accuracy.naive, evaluation.classes["cat"].recall.naive
    (0.5, 1.0)
    """
    predictions, out = Path(predictions), Path(out)
    listed = [references] if isinstance(references, str | os.PathLike) else references or []
    raters = [Path(path) for path in listed]
    given = Path(confidence) if isinstance(confidence, str | os.PathLike) else confidence
    key = Path(pseudonyms) if pseudonyms else None
    scheme = None if scheme is None else os.fspath(scheme)
    regions = (region.lower(), region.lower()) if region is not None else ("body", "near")
    options = ImageScoring(scheme, given, border_sigma, group_mm, *regions, check_numbering, failure_dice)
    if scheme is not None and "=" not in scheme:  # Pairs may name any class, so they are checked with the cases.
        parse_scheme(scheme)
    if not predictions.exists():
        raise InputError(f"{predictions}: there is no such file or folder. Check the path.")
    if predictions.is_file() and (predictions.parent / RESULT_FILE).exists():
        raise InputError(f"{predictions}: give the folder that segcert wrote, not one of its files.")
    if (out / RESULT_FILE).exists() or any(out.glob(f"*/{RESULT_FILE}")):
        raise InputError(f"{out}: it holds predictions. Give the evaluation a folder of its own with `out`.")

    with OutputFolder(out) as folder, folder.staging() as staged:
        if predictions.is_dir() or predictions.name.lower().endswith(PROBABILITY_SUFFIXES):
            _check_references(raters, options, key)
            with folder.staging() as scratch:
                cases, logits = _case_folders(predictions), {}
                if not cases:
                    cases, logits = _mapped(predictions, scratch / "maps"), _saved_logits(predictions, out)
                evaluation, problems = score_cases(cases, raters, options, key, progress, logits)
        else:
            evaluation = _score_table(predictions, raters, options)
            problems = evaluation.problems
        write_scores(evaluation, _method(options, len(raters)), staged)
        save_plots(evaluation, staged)
        folder.commit_tables(staged)
    for kind, lines in (("", evaluation.notes), ("Not scored: ", problems)):
        for line in lines[:_MOST_LOGGED]:
            logger.warning("%s%s", kind, " ".join(line.splitlines()))
        if len(lines) > _MOST_LOGGED:
            logger.warning("%s%d more, listed in %s", kind, len(lines) - _MOST_LOGGED, out / "summary.json")
    return evaluation


def _case_folders(predictions: Path) -> list[Path]:
    found = list(predictions.resolve().glob(RESULT_FILE)) or sorted(predictions.glob(f"*/{RESULT_FILE}"))
    return [file.parent for file in found]


def _mapped(probabilities: Path, out: Path) -> list[Path]:
    """Saved probabilities as case folders."""
    try:
        results = maps(probabilities, out)
        if all(result.status == "failed" for result in results):
            raise InputError(results[0].error)
    except InputError as error:
        raise InputError(
            f"{probabilities}: it holds no cases that segcert wrote, nor readable probabilities: {error}\n"
            "Probabilities that need options must go through `segcert maps` first."
        ) from error
    return [out / result.case for result in results]


def _saved_logits(probabilities: Path, out: Path) -> dict[str, LogitsAt]:
    """By case, a way back to the classes that its maps leave out."""
    options = MapsOptions()

    def logits_at(case: InputCase, voxels: tuple[np.ndarray, ...]) -> np.ndarray:
        return open_whole(case, options, None)[0].logits_at(voxels)

    cases, _ = find_input_cases([probabilities], options, [out], lambda: None)
    return {case.name: partial(logits_at, case) for case in cases}


def _check_references(raters: Sequence[Path], options: ImageScoring, key: Path | None) -> None:
    """Before any probabilities are read, which can take long."""
    if not raters:
        raise InputError("Give the folder of reference masks after the predictions.")
    if (len(raters) > 1) + (options.confidence is not None) + (options.border_sigma_mm is not None) > 1:
        raise InputError("Give one source of confidence: several raters, `confidence` or `border_sigma`.")
    for path in (*raters, options.confidence, key):
        if isinstance(path, Path) and not path.exists():
            raise InputError(f"{path}: there is no such file or folder. Check the path.")


def _score_table(path: Path, labels: Sequence[Path], options: ImageScoring) -> Evaluation:
    if options.scheme or options.border_sigma_mm or isinstance(options.confidence, Path) or len(labels) > 1:
        raise InputError("A table takes no `scheme`, `border_sigma` or maps; give confidences or raters as columns.")
    return evaluate_table(path, labels[0] if labels else None, confidence=options.confidence)


def _method(options: ImageScoring, raters: int) -> dict[str, object]:
    """The options, without their paths: a folder's name can be a patient's."""
    method = {"raters": max(raters, 1), **asdict(options)}
    if isinstance(options.confidence, Path):
        method["confidence"] = "maps"
    if options.scheme:
        method["scheme"] = Path(options.scheme).name
    return method
