"""What `infer` and `demo` show while they run, and when they are done."""

from __future__ import annotations

import time
from collections import Counter
from typing import Any

import typer
from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

from segcert.errors import InputError
from segcert.study.job import Outcome
from segcert.study.run import Listener, Study, StudySummary

_LOG_EVERY_S = 30
_CASES_FOR_AN_ESTIMATE = 10
_MOST_CASES_LISTED = 10


def run_and_report(study: Study, *, debug: bool) -> None:
    """Runs a study under a progress bar, prints what came of it, and exits with its status if that is not 0."""
    columns = TextColumn("{task.description}"), BarColumn(), MofNCompleteColumn(), TimeRemainingColumn()
    console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)
    progress = Progress(
        *columns, console=console, transient=True, disable=not console.is_terminal, speed_estimate_period=600
    )
    try:
        with progress:
            summary = study.run(_Display(progress, debug))
    except KeyboardInterrupt:
        typer.echo("Stopped. Finished cases are kept, and the same command carries on from here.", err=True)
        raise typer.Exit(130) from None
    except OSError as error:
        problem = f"{error.filename or study.out}: {error.strerror or error}"
        raise InputError(f"{problem}. Put that right, and the same command carries on from here.") from error
    _print_summary(study, summary)
    if any(row["status"] == "failed" for row in summary.rows):
        raise typer.Exit(2 if summary.nothing_usable else 1)


class _Display(Listener):
    def __init__(self, progress: Progress, debug: bool) -> None:
        self._progress, self._debug = progress, debug
        self._task = progress.add_task("Looking at files", total=None)
        self._logged_at = time.monotonic()

    def saw_file(self) -> None:
        self._progress.advance(self._task)

    def planned(self, cases: int) -> None:
        self._progress.reset(self._task, description="Segmenting", total=cases)

    def finished(self, outcome: Outcome) -> None:
        self._progress.advance(self._task)
        if error := outcome.result.get("error"):
            if self._debug:
                self._progress.console.print(outcome.traceback)
            self._say(f"Failed: {outcome.result['case']}: {error}")
        task = self._progress.tasks[0]
        # A log file gets a line now and then in place of the bar.
        is_due = time.monotonic() - self._logged_at > _LOG_EVERY_S and task.completed >= _CASES_FOR_AN_ESTIMATE
        if self._progress.disable and is_due and task.time_remaining:
            self._logged_at = time.monotonic()
            self._say(
                f"{task.completed:.0f} of {task.total} cases done, about {task.time_remaining / 60:.1f} min left."
            )

    def warn(self, message: str) -> None:
        self._say(f"Warning: {message}")

    def _say(self, message: str) -> None:
        self._progress.console.print(printable(message))


def _print_summary(study: Study, summary: StudySummary) -> None:
    rows, counts = summary.rows, Counter(row["status"] for row in summary.rows)
    if counts["failed"] == len(rows) == 1:
        return
    if len(rows) <= _MOST_CASES_LISTED:
        for row in rows:
            typer.echo(printable(_describe(row)))
    kept = len(rows) - summary.segmented
    typer.echo(
        f"{len(rows)} case{'s' * (len(rows) > 1)}: {counts['ok']} ok, {counts['review']} to review, "
        f"{counts['failed']} failed" + (f" ({kept} up to date already)." if kept else ".")
    )
    typer.echo(f"Table:   {study.out / 'cases.csv'}\nReview:  {study.out / 'report.html'}")
    if len(rows) == 1:
        typer.echo(f"Picture: {study.out / rows[0]['case'] / 'overlay.png'}")


def _describe(row: dict[str, Any]) -> str:
    parts = [row["status"] + (f" ({row['flags']})" if row["flags"] else "")]
    if row["level_z_mm"] is not None:
        parts.append(f"z = {row['level_z_mm']:g} mm")
    ending, unit = ("_volume_cm3", "cm3") if row["level_method"] == "all_slices" else ("_area_cm2", "cm2")
    sizes = [f"{name.removesuffix(ending)} {size:.1f}" for name, size in row.items() if name.endswith(ending) and size]
    if sizes:
        parts.append(f"{', '.join(sizes[:_MOST_CASES_LISTED])} {unit}")
    return f"{row['case']}: {'; '.join(parts)}"


def printable(text: str) -> str:
    """Text from a header or a file's name must not steer the terminal."""
    return "".join(character if character.isprintable() else "?" for character in text)
