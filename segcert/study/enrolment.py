"""Says which case of the output folder each input is, and names the new ones. A case keeps its name for life."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import count
from pathlib import Path

from segcert.errors import InputError
from segcert.io.cases import Case
from segcert.io.images import open_image
from segcert.io.naming import claim_for_file, settle
from segcert.result import FIRST_SCAN, find_result
from segcert.study.command_options import RunOptions
from segcert.study.content import files_id, place_id, slice_id, slice_place
from segcert.study.input_cases import InputCase, stacks_of
from segcert.study.key import Key
from segcert.study.marks import MARKS_FILE
from segcert.study.patients import ADULT_YEARS
from segcert.study.privacy import Secrets, is_identifiable
from segcert.study.register import Entry, Register, file_in_scores


@dataclass(eq=False)
class Enrolled:
    """An input as a case of the folder. `known_as` is its name so far; with `is_new_scan`, that was another scan's."""

    case: InputCase
    place_id: str
    name: str = ""
    known_as: str | None = None
    scan_id: str = ""
    is_new_scan: bool = True
    is_coded: bool = False
    is_private: bool = False

    @cached_property
    def files_id(self) -> str:
        return files_id(self.case.files)

    @property
    def patient_id(self) -> str | None:
        return self.case.patient_id if isinstance(self.case, Case) else None

    @property
    def study_date(self) -> str | None:
        return self.case.study_date if isinstance(self.case, Case) else None

    @property
    def place(self) -> Hashable:
        return self.place_id, self.patient_id, self.study_date


def id_and_date(name: str, register: Register, key: Key) -> tuple[str | None, str | None]:
    patient = register.cases[name].patient
    return patient.patient_id or key.get(name, "PatientID"), patient.study_date or key.get(name, "StudyDate")


def recognise(members: Sequence[Enrolled], out: Path, register: Register, key: Key, options: RunOptions) -> None:
    """Sets `known_as` and `scan_id`: by the same files, else by the same voxels, else by the same place."""
    free = dict(register.cases)

    def place(name: str, entry: Entry) -> Hashable:
        """With the patient, since one drive or folder may serve for one after another."""
        source = None if entry.place_id else key.get(name, "source")
        return place_id(key.path.parent / source, out) if source else entry.place_id, *id_and_date(name, register, key)

    def claim(member: Enrolled, name: str, scan_id: str | None) -> None:
        member.known_as, member.is_new_scan, member.scan_id = name, scan_id is None, scan_id or member.files_id
        del free[name]

    def pair(
        of_member: Callable[[Enrolled], Hashable], of_entry: Callable[[str, Entry], Hashable], *, same: bool
    ) -> None:
        names = defaultdict(list)
        for name, entry in free.items():
            names[of_entry(name, entry)].append(name)
        for member in members:
            if member.known_as is None and (found := names.get(of_member(member))):
                claim(member, name := found.pop(0), free[name].scan_id if same else None)

    pair(lambda one: (one.files_id, one.place), lambda name, entry: (entry.files_id, place(name, entry)), same=True)
    pair(lambda one: (one.files_id, one.case.name), lambda name, entry: (entry.files_id, name), same=True)
    pair(lambda one: one.files_id, lambda _, entry: entry.files_id or entry.scan_id, same=True)

    strangers = [member for member in members if member.known_as is None]
    slices = _Slices(out, list(free) if strangers else [])
    showing = {member: slices.shown_by(member, options) for member in strangers}
    for by_name in (True, False):
        for member in strangers:
            for name in showing[member]:
                patient_id = id_and_date(name, register, key)[0]
                fits = None in (patient_id, member.patient_id) or patient_id == member.patient_id
                if member.known_as is None and name in free and fits and (name == member.case.name or not by_name):
                    claim(member, name, slices.scan_ids[name])

    # A folder of format version 1 that has no slice to tell by, and has never been matched, goes by its name.
    blind = {name for name, entry in free.items() if (entry.scan_id, entry.files_id) == (FIRST_SCAN, None)}
    blind -= slices.scan_ids.keys()
    pair(lambda one: one.case.name, lambda name, _: name if name in blind else None, same=True)
    pair(lambda one: one.place, place, same=False)
    for member in members:
        member.scan_id = member.scan_id or member.files_id


class _Slices:
    """The slice that each of some finished cases shows. An input is decoded only where one of them lies."""

    def __init__(self, out: Path, names: Iterable[str]) -> None:
        self.scan_ids: dict[str, str] = {}
        self._names = defaultdict(list)
        for name in names:
            result = find_result(out / name)
            if result is None or result.command != "infer" or result.level.z_mm is None:
                continue
            known = result.slice_id
            for run in result.runs if known is None else ():  # Version 1 has only the slices themselves.
                with suppress(InputError):
                    ct = open_image(out / name / f"ct{run.suffix}.nii.gz")
                    index = ct.grid.index_at(result.level.z_mm)
                    known = slice_id(ct.grid, index, ct.read()[index])
            if known:
                self._names[known].append(name)
                self.scan_ids[name] = result.scan_id
        self._places = {known.partition("-")[0] for known in self._names}

    def shown_by(self, member: Enrolled, options: RunOptions) -> list[str]:
        names = []
        for stack in stacks_of(member.case, options) if self._places else ():
            for index in range(stack.grid.shape[0]):
                with suppress(InputError):
                    if slice_place(stack.grid, index) in self._places:
                        names += self._names.get(slice_id(stack.grid, index, stack.read([index]).voxels[0]), [])
        return names


def name_members(members: Sequence[Enrolled], out: Path, register: Register, secrets: Secrets, *, frozen: bool) -> None:
    """A name changes only to become a code, and in a folder that is out of date not even for that."""
    marked = (path.parent.name for path in out.glob(f"*/{MARKS_FILE}"))
    taken = {name.casefold() for name in (*register.cases, *marked)}
    for member in members:

        def gives_away(name: str, member: Enrolled = member) -> bool:
            return register.pseudonyms or (not register.identifiers and secrets.are_in(name, member.case))

        entry = register.cases.get(member.known_as or "")
        if member.known_as and entry and (frozen or entry.is_coded or not gives_away(member.known_as)):
            member.name, member.is_coded = member.known_as, entry.is_coded
        else:
            member.is_coded = entry is not None or gives_away(member.case.name)
            names = _names_for(member)
            member.name = next(n for n in names if n.casefold() not in taken and (member.is_coded or not gives_away(n)))
            taken.add(member.name.casefold())
        is_private = register.pseudonyms or member.is_coded or is_identifiable(member.case)
        member.is_private = is_private and not register.identifiers and not frozen


def _names_for(member: Enrolled) -> Iterator[str]:
    name = "case"
    if not member.is_coded:
        yield (name := member.case.name)
        claim = claim_for_file(member.case.path, member.case.path)._replace(name=name)
        yield settle([claim, claim._replace(hint="", identities=("", ""))])[0]
    yield f"{name}-{member.files_id[:6]}"
    yield from (f"{name}-{member.files_id[:6]}-{number}" for number in count(2))


def enter(member: Enrolled, register: Register, key: Key, *, no_identifiers: bool) -> None:
    """Brings the member's entry up to date, and its row of the key."""
    old = register.cases.pop(member.known_as or "", None)
    entry = old if old and not member.is_new_scan else Entry(scan_id=member.scan_id)
    register.cases[member.name] = entry
    entry.scan_id, entry.files_id = member.scan_id, member.files_id
    entry.place_id = None if member.is_private else member.place_id
    entry.is_coded, entry.is_private = member.is_coded, member.is_private
    entry.file = file_in_scores(member.name, member.case.path)
    hidden = member.is_private or (no_identifiers and bool(member.patient_id or member.study_date))
    entry.patient.patient_id, entry.patient.study_date = (
        (None, None) if hidden else (member.patient_id, member.study_date)
    )
    case = member.case
    if isinstance(case, Case):
        entry.header_sex, entry.child_by_header = case.person.sex, (case.person.age_years or ADULT_YEARS) < ADULT_YEARS
    if hidden:
        key.note(
            member.name,
            original_name=member.known_as
            if member.known_as not in (None, member.name)
            else key.get(member.name, "original_name") or case.name,
            source=case.path,
            PatientID=member.patient_id,
            StudyDate=member.study_date,
            StudyInstanceUID=case.study_uid if isinstance(case, Case) else None,
        )
