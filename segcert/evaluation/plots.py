"""The plots of an evaluation."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib import rc_context
from matplotlib.figure import Figure

from segcert.evaluation.error_detection import TITLES
from segcert.evaluation.findings import Evaluation
from segcert.evaluation.promises import FailureDetection

_BLUE, _RED, _GREY = "#0072b2", "#d55e00", "#777777"
# The measures often coincide, so each has its own dash as well as its own colour.
_LINES: dict[str, dict[str, Any]] = {
    "mcc": {"color": _RED, "linewidth": 2.5},
    "entropy": {"color": _BLUE, "linestyle": "--"},
    "margin": {"color": "#009e73", "linestyle": "-."},
    "ratio": {"color": "#cc79a7", "linestyle": (0, (1, 1))},
    "top_probability": {"color": "black", "linestyle": (0, (1, 3))},
}
_STYLE: Any = {"axes.spines.top": False, "axes.spines.right": False, "legend.frameon": False, "text.parse_math": False}
_UNITS = {"cm2": "cm²", "cm3": "cm³", "voxels": "voxels"}
_MOST_PANELS = 12
_MOST_CLASSES = 150


def save_plots(evaluation: Evaluation, folder: Path) -> None:
    with rc_context(_STYLE):
        for name, figure in _figures(evaluation):
            figure.supxlabel(
                "segcert: research software, not a medical device", fontsize=7, color=_GREY, x=0.99, ha="right"
            )
            figure.savefig(folder / f"{name}.png", dpi=150)


def _figures(evaluation: Evaluation) -> Iterator[tuple[str, Figure]]:
    yield "accuracy", _accuracy(evaluation)
    yield "certainty", _certainty(evaluation)
    if any(scores.probabilities for scores in evaluation.classes.values()):
        yield "reliability", _reliability(evaluation)
    if evaluation.failures:
        yield "failure_detection", _failures(evaluation.failures)
    if evaluation.agreement:
        yield "overlap", _overlap(evaluation)
        yield "bland_altman", _bland_altman(evaluation)


def _accuracy(evaluation: Evaluation) -> Figure:
    classes = list(evaluation.classes)[:_MOST_CLASSES]
    figure = Figure((11, max(3.8, 1.6 + 0.3 * len(classes))), layout="constrained")
    whole, each = figure.subplots(1, 2)
    score = evaluation.accuracy
    low, high = score.interval()
    if high > low:
        reach = (high - low) * 0.6
        values = np.linspace(max(low - reach, 0), min(high + reach, 1), 400)
        whole.plot(values, score.pdf(values), color=_BLUE, label=f"given the confidences ({score.median:.4f})")
        inside = (values >= low) & (values <= high)
        whole.fill_between(values, score.pdf(values), where=inside, color=_BLUE, alpha=0.25, label="its 95% interval")
        whole.set(ylabel="Density", ylim=(0, 1.5 * whole.get_ylim()[1]))
    else:
        whole.set(yticks=[], ylim=(0, 1))
    whole.axvline(score.naive, ymax=0.65, color=_RED, label=f"taking every label as right ({score.naive:.4f})")
    if evaluation.sampling:
        whole.axvspan(
            *evaluation.sampling, ymax=0.04, color=_RED, alpha=0.4, label="its 95% interval over other samples"
        )
    whole.set(title="Accuracy", xlabel="Share of objects that are right")
    whole.locator_params(axis="x", nbins=6)
    whole.legend(loc="upper left", fontsize=9)

    for shift, name, colour, marker in (
        (-0.2, "dice", _RED, "o"),
        (0, "precision", _BLUE, "s"),
        (0.2, "recall", _GREY, "^"),
    ):
        scores = [getattr(evaluation.classes[one], name) for one in classes]
        median, start, end = ([one.quantile(share) for one in scores] for share in (0.5, 0.025, 0.975))
        places = np.arange(len(classes)) + shift
        each.hlines(places, start, end, colour)
        each.plot(median, places, marker, color=colour, markersize=4, label=name.capitalize())
    _name_rows(each, classes)
    each.set(title="Each class, pooled", xlabel="Median and 95% interval, given the confidences")
    each.legend(loc="upper left", bbox_to_anchor=(1, 1))
    return figure


def _certainty(evaluation: Evaluation) -> Figure:
    figure, scores = Figure((11, 8.5), layout="constrained"), evaluation.certainty
    (calibration, bins), (detection, risk) = figure.subplots(2, 2)
    rows = scores.calibration_rows()
    calibration.plot([0, 1], [0, 1], color=_GREY, linewidth=0.8)
    calibration.plot([row["mean_top_probability"] for row in rows], [row["accuracy"] for row in rows], "o-", color=_RED)
    for row in rows:
        point = row["mean_top_probability"], row["accuracy"]
        calibration.annotate(f"{row['count']:,}", point, (-4, 5), textcoords="offset points", ha="right", fontsize=7)
    calibration.set(
        title=f"Calibration (error {scores.calibration_error:.4f})", xlabel="Top probability", ylabel="Accuracy"
    )

    coverage = np.linspace(0, 1, 501)[1:]
    for name, title in TITLES.items():
        (counts, right), ranking, line = scores.bins[name], scores.ranking(name), _LINES[name]
        filled = np.flatnonzero(counts)
        bins.plot(filled + 1, right[filled] / counts[filled], marker=".", label=title, **line)
        kept = np.maximum(coverage * ranking.counts.sum(), 1)
        risk.plot(coverage, ranking.risk(kept), label=f"{title} (area {ranking.risk_area:.3g})", **line)
        if math.isfinite(ranking.auroc):
            flagged = (
                np.r_[0, np.cumsum(one[::-1])] / one.sum() for one in (ranking.counts - ranking.losses, ranking.losses)
            )
            detection.plot(*flagged, label=f"{title} (AUROC {ranking.auroc:.4f})", **line)
    bins.set(
        title="Accuracy by certainty", xlabel="Bin, from least sure to surest", ylabel="Accuracy", xticks=range(1, 11)
    )
    detection.set(title="Finding errors", xlabel="Share of right answers flagged", ylabel="Share of errors flagged")
    risk.set(title="Risk against coverage", xlabel="Share kept, surest first", ylabel="Error rate among those kept")
    for axes, place in ((bins, "lower right"), (detection, "lower right"), (risk, "upper left")):
        if axes.lines:
            axes.legend(loc=place)
        else:
            axes.text(0.5, 0.5, "Needs both right and wrong answers", ha="center", color=_GREY)
    return figure


def _reliability(evaluation: Evaluation) -> Figure:
    scored = [(name, one.probabilities) for name, one in evaluation.classes.items() if one.probabilities]
    shown = scored if len(scored) <= _MOST_PANELS else sorted(scored, key=lambda one: -one[1].ece)[:_MOST_PANELS]
    columns = min(len(shown), 4)
    rows = math.ceil(len(shown) / columns)
    figure = Figure((max(3.4 * columns, 4.5), 3.5 * rows + 0.4), layout="constrained")
    for place, (name, scores) in enumerate(shown, 1):
        axes, (counts, claimed, reached) = figure.add_subplot(rows, columns, place), scores.bins[:, scores.bins[0] > 0]
        axes.plot([0, 1], [0, 1], color=_GREY, linewidth=0.8)
        axes.plot(claimed / counts, reached / counts, color=_RED, linewidth=1)
        axes.scatter(claimed / counts, reached / counts, 6 + 200 * counts / counts.sum(), _RED)
        axes.set(
            title=f"{name[:24]} (ECE {scores.ece:.3f})", xlabel="Its probability", ylabel="How often it is that class"
        )
    worst = f". The {len(shown)} classes with the largest ECE, of {len(scored)}" * (len(shown) < len(scored))
    figure.suptitle(f"Reliability; larger dots hold more{worst}")
    return figure


def _failures(failures: FailureDetection) -> Figure:
    figure, rows, summary = Figure((6.5, 4.5), layout="constrained"), failures.rows(), failures.summary()
    axes = figure.subplots()
    axes.plot([row["dice_kept"] for row in rows], color=_RED, linewidth=2, label="flagged first, then by confidence")
    axes.plot([row["best_dice_kept"] for row in rows], "--", color=_BLUE, label="the best possible order")
    axes.axhline(rows[0]["dice_kept"], color=_GREY, linewidth=0.8, label="at random")
    title = f"{summary['failures']} of {len(rows)} cases have a mean Dice under {failures.failure_dice:g}"
    title += f" (AUROC {summary['auroc']:.3f})" * math.isfinite(summary["auroc"])
    axes.set(title=title, xlabel="Cases reviewed", ylabel="Mean Dice of the cases that are left")
    axes.locator_params(axis="x", integer=True)
    axes.legend()
    return figure


def _overlap(evaluation: Evaluation) -> Figure:
    classes = list(evaluation.classes)[:_MOST_CLASSES]
    figure = Figure((11, 1.4 + min(0.6, 0.2 + 2 / len(classes)) * len(classes)), layout="constrained")
    places, overlaps = zip(
        *((n, one) for n, name in enumerate(classes) for one in evaluation.overlaps(name)), strict=True
    )
    heights = places + np.random.default_rng(0).uniform(-0.2, 0.2, len(places))
    unit = overlaps[0].distance_unit
    titles = {
        "dice": "Dice",
        "mean_surface_distance": f"Mean surface distance, {unit}",
        "hausdorff95": f"95% Hausdorff distance, {unit}",
    }
    for axes, (column, title) in zip(figure.subplots(1, 3, sharey=True), titles.items(), strict=True):
        axes.plot([getattr(one, column) for one in overlaps], heights, ".", color=_BLUE, alpha=0.5)
        medians = [getattr(evaluation.classes[name].over_cases, f"{column}_median") for name in classes]
        axes.plot(medians, range(len(classes)), "|", color=_RED, ms=18, mew=2)
        axes.set_xlabel(title)
        _name_rows(axes, classes)
    figure.suptitle("Each case, and the median")
    return figure


def _bland_altman(evaluation: Evaluation) -> Figure:
    shown = evaluation.agreement[:_MOST_PANELS]
    columns = min(len(shown), 2 if len(shown) <= 4 else 3)
    rows = math.ceil(len(shown) / columns)
    figure = Figure((5 * columns, 3.4 * rows), layout="constrained")
    for place, agreement in enumerate(shown, 1):
        axes, unit = figure.add_subplot(rows, columns, place), _UNITS[agreement.size_unit]
        alike = (one for one in evaluation.overlaps(agreement.class_name) if one.size_unit == agreement.size_unit)
        ours, theirs = np.transpose([(one.predicted_size, one.reference_size) for one in alike])
        axes.plot((ours + theirs) / 2, ours - theirs, ".", color=_BLUE)
        axes.axhline(0, color=_GREY, linewidth=0.6)
        axes.axhline(agreement.bias, color=_RED)
        title = f"{agreement.class_name}: bias {agreement.bias:+.2f}"
        if agreement.cases > 1:
            title += f", limits {agreement.limit_low:+.2f} to {agreement.limit_high:+.2f}"
            for limit in (agreement.limit_low, agreement.limit_high):
                axes.axhline(limit, color=_RED, linestyle="--", linewidth=1)
        axes.set(title=title, xlabel=f"Mean of the two, {unit}", ylabel=f"Predicted minus reference, {unit}")
    if len(shown) < len(evaluation.agreement):
        figure.suptitle(f"The first {len(shown)} classes; bland_altman.csv has all {len(evaluation.agreement)}")
    return figure


def _name_rows(axes: Any, classes: Sequence[str]) -> None:
    axes.set_yticks(range(len(classes)), [name[:30] for name in classes])
    axes.set_ylim(max(len(classes), 1) - 0.5, -0.5)
