"""One patient's study: its stacks, and the one to use."""

from __future__ import annotations

from collections.abc import Sequence

from segcert.errors import InputError
from segcert.io.dicom.choice import choose, why_unusable
from segcert.io.dicom.headers import CT_CLASSES, Header
from segcert.io.dicom.splitting import Pile, split_study
from segcert.io.dicom.stack import DicomStack

_MOST_LISTED = 4


class Study:
    """The stacks in the `headers` of one study, which lies at `where`."""

    def __init__(self, where: str, headers: Sequence[Header]) -> None:
        self.where = where
        self.damaged = [header for header in headers if header.fault]
        self.stacks: list[DicomStack] = []
        groups = split_study([frame for header in headers for frame in header.frames])
        by_number: dict[int | None, list[Pile]] = {}
        for piles in groups:
            by_number.setdefault(piles[0].slices[0].frame.series.number, []).extend(piles)
        for number, piles in by_number.items():
            name = "unnumbered" if number is None else str(number)
            for index, pile in enumerate(piles, 1):
                self.stacks.append(DicomStack(f"{name}:{index}" if len(piles) > 1 else name, pile))
        self._faults = {stack.id: fault for stack in self.stacks if (fault := why_unusable(stack))}

    def judge(
        self, series: str | int | None = None, z: float | None = None
    ) -> tuple[DicomStack | None, dict[str, str]]:
        """The stack to use, if any, and by id the reason for or against each: a sentence without its "it"."""
        asked = set(self._matching(series))
        reasons = {stack.id: f"is not series {series}" for stack in self.stacks if stack not in asked} | self._faults
        usable = [stack for stack in self.stacks if stack.id not in reasons]
        if not usable:
            return None, reasons
        reaching = usable if z is None else [stack for stack in usable if _reaches(stack, z)]
        best, verdicts = choose(reaching or usable)
        if len(usable) == 1 and series is not None:
            verdicts[best.id] = "was asked for"
        elif len(reaching) == 1 < len(usable):
            verdicts[best.id] = f"is the only stack that reaches z = {z} mm"
        return best, reasons | {stack.id: verdicts.get(stack.id, f"does not reach z = {z} mm") for stack in usable}

    def open(self, series: str | int | None = None, z: float | None = None) -> DicomStack:
        """The stack to use, once its files have been found whole."""
        best, reasons = self.judge(series, z)
        for header in self.damaged:
            if self._may_matter(header, best, asked=series is not None):
                raise InputError(f"{header.source}: {header.fault}")
        if best is None:
            raise InputError(self._why_none(series, reasons))
        self._check_placed(best)
        best.check()
        best.why_chosen = f"Series {best.id} {reasons[best.id]}."
        best.passed_over = tuple(header.source for header in self.damaged)
        return best

    def alternatives(self) -> list[str]:
        """The ids of the usable stacks after the best one, best first."""
        usable = [stack for stack in self.stacks if stack.id not in self._faults]
        ranked: list[str] = []
        while usable and len(ranked) <= _MOST_LISTED:
            usable.remove(best := choose(usable)[0])
            ranked.append(best.id)
        return ranked[1:]

    def _matching(self, series: str | int | None) -> list[DicomStack]:
        if series is None:
            return self.stacks
        wanted = str(series).strip()
        number = wanted.lstrip("0") or "0"
        by_id = [s for s in self.stacks if wanted in (s.id, s.series.uid) or number == str(s.series.number)]
        if by_id or wanted.replace(".", "").replace(":", "").isdigit():
            return by_id
        named = [s for s in self.stacks if wanted.casefold() in s.series.description.casefold()]
        return [s for s in named if wanted.casefold() == s.series.description.casefold()] or named

    def _may_matter(self, header: Header, best: DicomStack | None, *, asked: bool) -> bool:
        """Damage to a localiser, or to another series that is known from its sound files, changes nothing."""
        series = header.series
        if best is None or series is None:
            return best is None or header.is_dicom
        if series.modality not in ("CT", "") or "LOCALIZER" in series.image_type:
            return False
        if series.sop_class and series.sop_class not in CT_CLASSES and series.sop_class != best.series.sop_class:
            return False
        if not series.uid or series.uid == best.series.uid:
            return True
        return not asked and all(series.uid != stack.series.uid for stack in self.stacks)

    def _check_placed(self, best: DicomStack) -> None:
        """A slice of the chosen series that has lost its geometry would otherwise pass for a gap."""
        model = best.frames[0]
        for stack in self.stacks:
            frame = stack.frames[0]
            if stack is not best and (frame.series, frame.pixels) == (model.series, model.pixels):
                fault = self._faults.get(stack.id, "")
                if fault.startswith("has") or None in (frame.position, frame.orientation):
                    fault = fault or "has no ImagePositionPatient or ImageOrientationPatient"
                    raise InputError(f"{frame.source}: it {fault}, unlike the rest of its series. Export it again.")

    def _why_none(self, series: str | int | None, reasons: dict[str, str]) -> str:
        asked = self._matching(series)
        if not asked:
            there = ", ".join(stack.id for stack in self.stacks[:20])
            return f"{self.where}: there is no series {series}, only {there}. `segcert inspect` describes them."
        listed = "; ".join(f"series {stack.id} {reasons[stack.id]}" for stack in asked[:_MOST_LISTED])
        more = f"; and {len(asked) - _MOST_LISTED} more" if len(asked) > _MOST_LISTED else ""
        return f"{self.where}: no axial CT to use: {listed}{more}. Export the original axial CT series."


def _reaches(stack: DicomStack, z: float) -> bool:
    try:
        stack.grid.index_at(z)
    except InputError:
        return False
    return not any(low + 1 < z < high - 1 for low, high in stack.grid.gaps_mm())
