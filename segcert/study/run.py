"""Many cases in one run: finds them, does those that are not up to date, and writes the tables."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Generator, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from segcert import __version__
from segcert.errors import InputError
from segcert.io.cases import Case, find_cases
from segcert.io.images import IMAGE_SUFFIXES
from segcert.io.naming import file_stem
from segcert.models.model_files import model_sha256
from segcert.result import RESULT_FILE, read_result
from segcert.study.cluster import run_on_dask
from segcert.study.corrections import keep_correction, match_masks
from segcert.study.folder import OutputFolder, is_whole, resized_files
from segcert.study.job import Job, Outcome, run_job
from segcert.study.patients import read_patients
from segcert.study.reviews import Marks, keep_review, read_reviews
from segcert.study.settings import Settings
from segcert.study.study_tables import TableOptions, write_tables
from segcert.study.workers import Crash, run_here, run_on_workers


class Listener:
    """Hears how a run is going. This one keeps quiet."""

    def saw_file(self) -> None: ...

    def planned(self, cases: int) -> None: ...

    def finished(self, outcome: Outcome) -> None: ...

    def warn(self, message: str) -> None: ...


@dataclass(frozen=True)
class StudySummary:
    """The rows of cases.csv, how many cases needed work, and whether no input could even be opened."""

    rows: list[dict[str, Any]]
    segmented: int
    nothing_usable: bool


@dataclass(frozen=True, kw_only=True)
class Study:
    """A run of `infer`. `review` and `labels` hand back a reviewer's marks; `workers=0` starts no other process."""

    inputs: Sequence[Path]
    out: Path
    settings: Settings = field(default_factory=Settings)
    tables: TableOptions = field(default_factory=TableOptions)
    review: Path | None = None
    labels: Sequence[Path] = ()
    label_scheme: str | None = None
    workers: int = 1
    scheduler: str | None = None

    def run(self, listener: Listener | None = None) -> StudySummary:
        listener = listener or Listener()
        model = model_sha256(self.settings.model)
        cases = self._cases(listener)
        # Whatever the user typed is checked before anything is written.
        patients = read_patients(self.tables.patients, cases, listener.warn) if self.tables.patients else {}
        reviews = read_reviews(self.review, cases, listener.warn) if self.review else {}
        masks = match_masks(self.labels, cases, listener.warn)
        with OutputFolder(self.out) as output:
            work = _Work(self, output, model, listener, only_case=len(cases) == 1)
            later = [case for case in cases if case.name in masks and not work.take_mask(case, masks[case.name])]
            for name, marks in reviews.items():
                keep_review(output, name, marks)
            work.bring_up_to_date(cases)
            # Masks and decisions for cases that had no result until now.
            faults = work.take_late_masks([(case, masks[case.name]) for case in later])
            for name, marks in reviews.items():
                keep_review(output, name, marks)
            rows = write_tables(output, cases, patients, self.tables)
            if faults:
                raise faults[0]
            _mention_what_the_tables_leave_out(output.path, cases, listener)
        return StudySummary(rows, len(work.done), len(work.unusable) == len(cases))

    def _cases(self, listener: Listener) -> list[Case]:
        masks = [path for path in (self.settings.vertebrae, *self.labels) if path]
        found = find_cases(self.inputs, skip=[self.out, *masks], progress=listener.saw_file)
        cases = _only_scans(found, self.inputs, masks)
        if self.settings.vertebrae and self.settings.vertebrae.is_file() and len(cases) > 1:
            raise InputError(
                f"{self.settings.vertebrae}: one mask cannot serve {len(cases)} cases. "
                "Give `vertebrae` a folder with a mask or a folder named after each case."
            )
        out, names = self.out.resolve(), {case.name for case in cases}
        for path in (Path(case.path).resolve() for case in cases):
            if path != out and path.is_relative_to(out) and (name := path.relative_to(out).parts[0]) in names:
                raise InputError(
                    f"{self.out / name}: holds input, and would get that case's results. Choose another `out`."
                )
        return cases


@dataclass
class _Work:
    study: Study
    output: OutputFolder
    model_sha256: str
    listener: Listener
    only_case: bool
    done: set[str] = field(default_factory=set)
    unusable: set[str] = field(default_factory=set)

    def take_mask(self, case: Case, path: Path) -> bool:
        """Keeps a corrected mask. False means that the case needs a result first, for the mask to be checked on."""
        folder = self.output.path / case.name
        result = read_result(folder)
        if result is None or result.get("command") != "infer" or not is_whole(folder, result):
            return False
        try:
            keep_correction(self.output, result, path, self.study.label_scheme)
        except InputError:
            if self._is_current(self._job(case)):
                raise
            return False
        return True

    def take_late_masks(self, masks: Sequence[tuple[Case, Path]]) -> list[InputError]:
        """Keeps and measures the masks that fit, and gives the faults of the others."""
        taken, faults = [], []
        for case, path in masks:
            try:
                if self.take_mask(case, path):
                    taken.append(case)
                else:
                    self.listener.warn(f"{path}: not used, since {case.name} failed.")
            except InputError as fault:
                faults.append(fault)
        self.bring_up_to_date(taken)
        return faults

    def bring_up_to_date(self, cases: Sequence[Case]) -> None:
        jobs = [job for job in map(self._job, cases) if not self._is_current(job)]
        if not jobs:
            return
        self.listener.planned(len(jobs))
        with closing(self._execute(jobs)) as outcomes:
            for job, outcome in outcomes:
                if isinstance(outcome, Crash):
                    problem = f"its worker crashed ({outcome.cause}). A file may be damaged, or memory too short."
                    outcome = Outcome(job.failure(f"{job.case.path}: {problem}"))
                if not self.done:
                    self.output.commit_tables(None)  # if this run is cut short, the old ones must not pass for its own
                if outcome.folder:
                    self.output.commit(outcome.folder, outcome.result)
                else:
                    self.output.commit_failure(outcome.result)
                self.done.add(job.case.name)
                if outcome.was_unusable:
                    self.unusable.add(job.case.name)
                self.listener.finished(outcome)

    def _execute(self, jobs: list[Job]) -> Generator[tuple[Job, Outcome | Crash]]:
        if self.study.scheduler:
            return run_on_dask(run_job, jobs, self.study.scheduler, self.listener.warn)
        if self.study.workers == 0 or self.only_case:
            return run_here(run_job, jobs)
        return run_on_workers(run_job, jobs, self.study.workers)

    def _job(self, case: Case) -> Job:
        folder = self.output.path.resolve() / case.name
        marks, vertebrae = Marks.read(folder), self._vertebrae(case)
        facts = {
            "version": __version__,
            "case": (Path(case.path).name, case.fingerprint),
            "model": self.model_sha256,
            "options": self.study.settings.affecting_results(),
            "vertebrae": self.study.settings.vertebrae and _listing(vertebrae),
            "marks": (marks.corrected_z_mm, marks.z_for(case), marks.mask_file, marks.ct_id),
        }
        return Job(
            case=case,
            settings=self.study.settings,
            model_sha256=self.model_sha256,
            vertebrae=vertebrae,
            marks=marks,
            key=hashlib.sha256(json.dumps(facts, sort_keys=True).encode()).hexdigest()[:32],
            case_folder=folder,
            work_folder=self.output.work_folder,
        )

    def _is_current(self, job: Job) -> bool:
        """A failed case never is, since its cause may have passed."""
        result = read_result(job.case_folder)
        return result is not None and result.get("key") == job.key and is_whole(job.case_folder, result)

    def _vertebrae(self, case: Case) -> Path | None:
        """The case's own mask or folder of masks, within what `vertebrae` names."""
        given = self.study.settings.vertebrae
        if given is None:
            return None
        named = (given / f"{case.name}{suffix}" for suffix in (*IMAGE_SUFFIXES, ""))
        return next((path for path in named if path.exists()), given if self.only_case else None)


def _only_scans(cases: Sequence[Case], inputs: Sequence[Path], masks: Sequence[Path]) -> list[Case]:
    """Leaves out what lies in an input folder and only passes for a scan: a given mask, or the image of a .tag file."""
    named, given_masks = ({path.resolve() for path in paths} for paths in (inputs, masks))
    scans = []
    for case in cases:
        path = Path(case.path).resolve()
        is_ours = path.name == "ct.dcm" and path.name in (read_result(path.parent) or {}).get("files", {})
        if path in named or not (is_ours or path in given_masks):
            scans.append(case)
        elif path in given_masks and case.name != file_stem(path.name):
            raise InputError(f"{path}: lies among the scans, and has the name of one. Move it to a folder of its own.")
    if not scans:
        raise InputError(f"{inputs[0]}: holds only masks or results. Give the scans as the input.")
    return scans


def _listing(path: Path | None) -> list[tuple[str, int, int]]:
    files = [] if path is None else sorted(path.iterdir()) if path.is_dir() else [path]
    return [(file.name, file.stat().st_size, file.stat().st_mtime_ns) for file in files if file.is_file()]


def _mention_what_the_tables_leave_out(out: Path, cases: Sequence[Case], listener: Listener) -> None:
    for case in cases:
        for path in resized_files(out / case.name, read_result(out / case.name) or {}):
            if path.name == "labels.nii.gz":
                listener.warn(f"{path} was edited, but the tables hold the earlier numbers. Give it with `labels`.")
    others = sorted({path.parent.name for path in out.glob(f"*/{RESULT_FILE}")} - {case.name for case in cases})
    if others:
        listener.warn(
            f"{out} also holds results whose input was not given this time ({len(others)}, such as {others[0]}). "
            "They are left as they are, and are not in the tables."
        )
