"""One patient's study: its stacks, and whether one of them is whole."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NoReturn

from segcert.errors import InputError
from segcert.io.dicom.dictionary import CT_CLASSES
from segcert.io.dicom.headers import Header
from segcert.io.dicom.splitting import Pile, split_study
from segcert.io.dicom.stack import DicomStack

_MOST_LISTED = 4


class DicomStudy:
    """The stacks in the `headers` of one study, which lies at `where`. Its caller chooses among them."""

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

    def matching(self, series: str | int | None) -> list[DicomStack]:
        """The stacks that a series number, UID, description or stack id selects; all for None."""
        if series is None:
            return self.stacks
        wanted = str(series).strip()
        number = wanted.lstrip("0") or "0"
        by_id = [s for s in self.stacks if wanted in (s.id, s.series.uid) or number == str(s.series.number)]
        if by_id or wanted.replace(".", "").replace(":", "").isdigit():
            return by_id
        named = [s for s in self.stacks if wanted.casefold() in s.series.description.casefold()]
        return [s for s in named if wanted.casefold() == s.series.description.casefold()] or named

    def open(self, stack: DicomStack, reason: str, *, asked: bool) -> DicomStack:
        """The chosen stack, once its files have been found whole. `reason` is a sentence without its "it"."""
        for header in self.damaged:
            if self._may_matter(header, stack, asked=asked):
                raise InputError(f"{header.source}: {header.fault}")
        self._check_placed(stack)
        stack.check()
        stack.why_chosen = f"Series {stack.id} {reason}."
        stack.passed_over = tuple(header.source for header in self.damaged)
        return stack

    def refuse(self, series: str | int | None, reasons: Mapping[str, str], wanted: str) -> NoReturn:
        """Says why the study has no `wanted` kind of image, given by id the reason against each stack."""
        if self.damaged:
            raise InputError(f"{self.damaged[0].source}: {self.damaged[0].fault}")
        if not (asked := self.matching(series)):
            there = ", ".join(stack.id for stack in self.stacks[:20])
            # A UID leads back to the patient, so it is not repeated.
            named = "with that UID" if str(series).count(".") > 1 else series
            raise InputError(
                f"{self.where}: there is no series {named}, only {there}. `segcert inspect` describes them."
            )
        listed = "; ".join(f"series {stack.id} {reasons[stack.id]}" for stack in asked[:_MOST_LISTED])
        more = f"; and {len(asked) - _MOST_LISTED} more" if len(asked) > _MOST_LISTED else ""
        raise InputError(f"{self.where}: no {wanted} to use: {listed}{more}. Export the original {wanted} series.")

    def _may_matter(self, header: Header, chosen: DicomStack, *, asked: bool) -> bool:
        """Damage to a localiser, or to another series that is known from its sound files, changes nothing."""
        series = header.series
        if series is None:
            return header.is_dicom
        if series.modality not in (chosen.series.modality, "") or "LOCALIZER" in series.image_type:
            return False
        if series.sop_class not in ("", chosen.series.sop_class, *CT_CLASSES):
            return False
        if not series.uid or series.uid == chosen.series.uid:
            return True
        return not asked and all(series.uid != stack.series.uid for stack in self.stacks)

    def _check_placed(self, chosen: DicomStack) -> None:
        """A slice of the chosen series that has lost its geometry would otherwise pass for a gap."""
        model = chosen.frames[0]
        for stack in self.stacks:
            frame = stack.frames[0]
            if stack is not chosen and (frame.series, frame.pixels) == (model.series, model.pixels):
                unplaced = None in (frame.position, frame.orientation)
                fault = stack.why_unplaced or (unplaced and "has no ImagePositionPatient or ImageOrientationPatient")
                if fault:
                    raise InputError(f"{frame.source}: it {fault}, unlike the rest of its series. Export it again.")
