"""Describes a case and its stacks in words, from headers alone."""

from __future__ import annotations

from pydicom import uid

from segcert.errors import InputError
from segcert.io.cases import Case
from segcert.io.dicom.elements import uid_name
from segcert.io.dicom.stack import DicomStack
from segcert.io.geometry import pixel_size_mm
from segcert.io.sources import blaming
from segcert.io.volume import Grid


def describe_case(case: Case, *, series: str | None = None, z: float | None = None) -> tuple[list[str], bool]:
    """Lines that list the case's stacks with the reason for or against each, and whether one can be used."""
    known = {"PatientID": case.patient_id, "study date": case.study_date}
    details = [f"{key} {value}" for key, value in known.items() if value]
    lines = [case.name, "  " + ", ".join([case.path, *details, f"{len(case.files)} file(s)"])]
    study = case.study() if case.is_dicom else None
    try:
        stack, error = study.open(series, z) if study else case.open(), None
        if z is not None:
            with blaming(case.path):
                stack.grid.index_at(z)
    except InputError as caught:
        stack, error = None, caught
    if study:
        best, reasons = study.judge(series, z)
        for candidate in study.stacks:
            verdict = "use" if candidate is best and stack else "skip"
            lines.append(f"  {verdict:<5}series {candidate.id}: {_describe_stack(candidate)}")
            lines.append(f"       It {reasons[candidate.id]}.")
        lines += [f"  damaged: {header.source}: {header.fault}" for header in study.damaged if not error]
    elif stack:
        lines.append(f"  use  {_describe_grid(stack.grid)}")
    if stack:
        lines += [f"  note: {flag.message}" for flag in stack.flags]
    else:
        lines.append(f"  cannot be used: {error}")
    return ["".join(char if char.isprintable() else "?" for char in line) for line in lines], stack is not None


def _describe_stack(stack: DicomStack) -> str:
    series, frame = stack.series, stack.frames[0]
    placed = frame.position is not None and frame.spacing is not None and stack.has_valid_orientation
    acquisitions = {frame.acquisition for frame in stack.frames}
    copies = sum(len(item.copies) for item in stack.pile.slices)
    size = f"{sum(1 if frame.number or placed else frame.total for frame in stack.frames)} image(s)"
    parts = [
        f'"{series.description}"' if series.description else "",
        series.modality,
        f"acquisition {frame.acquisition:g}"
        if ":" in stack.id and acquisitions == {frame.acquisition} - {None}
        else "",
        _describe_grid(stack.grid) if placed else f"{size} of {frame.pixels.columns} x {frame.pixels.rows}",
        f"{series.thickness_mm:g} mm thick" if series.thickness_mm else "",
        f"kernel {series.kernel}" if series.kernel else "",
        "" if frame.pixels.syntax in uid.UncompressedTransferSyntaxes else uid_name(frame.pixels.syntax),
        f"{copies} duplicate(s) dropped" if copies else "",
    ]
    return ", ".join(filter(None, parts))


def _describe_grid(grid: Grid) -> str:
    slices, rows, columns = grid.shape
    down_mm, across_mm = pixel_size_mm(grid)
    low, high = grid.z_mm.min(), grid.z_mm.max()
    z = f"{low:.1f}" if low == high else f"{low:.1f} to {high:.1f}"
    return f"{slices} slice(s) of {columns} x {rows}, pixels {across_mm:.3g} x {down_mm:.3g} mm, z = {z} mm"
