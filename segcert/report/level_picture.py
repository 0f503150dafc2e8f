"""level.png: the spine from the side and from the front, with the chosen slice and the counted vertebrae."""

from __future__ import annotations

import os
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

from segcert.io.volume import Stack
from segcert.report.colours import BORDER_COLOUR
from segcert.report.files import replacing
from segcert.report.lettering import write
from segcert.report.png import save_png
from segcert.tasks.body.level import Level
from segcert.tasks.body.level.filters import sample_planes
from segcert.tasks.body.level.spine import Spine, follow_spine
from segcert.tasks.body.level.survey import PIXEL_MM, SIZE, STEP_MM, Survey, ramp, shrink, take_survey

_ZOOM = 1.8  # pixels to the millimetre
_SIDE_MM = np.arange(-100, 71, PIXEL_MM)
_FRONT_ROWS, _FRONT_WIDTH = np.arange(-22, 19), 151  # survey pixels around the canal
_BELOW_MM, _ABOVE_MM, _COARSE_STEP_MM = 125, 155, 6  # what is decoded when the finder did not run
_SHORTEST_MM = 30  # less than a vertebra shows nothing from the side
_HEADER_PX, _GUTTER_PX, _MARGIN_PX = 88, 70, 12
_RUNNER_UP_COLOUR, _QUIET_COLOUR = "#56b4e9", "#c8c8c8"
_NOTE_PX = 18
_CAPTIONS = "Sagittal, along the spine", "Coronal, bone; the patient's right is on the left"
_SOURCES = {
    "mask": "From the mask.",
    "given": "As given.",
    "single_slice": "A single slice.",
    "middle": "The middle slice.",
}


def save_level_picture(stack: Stack, level: Level, path: str | os.PathLike[str]) -> None:
    """Draws the level for a person to check. Unless it was counted, up to 48 slices around it are decoded."""
    if np.ptp(stack.grid.z_mm) < _SHORTEST_MM:
        picture = _lone_slice(stack, level.index)
    elif level.view and np.abs(level.view[0].z_mm - level.z_mm).min() <= STEP_MM:
        picture = _two_views(*level.view, level)
    else:
        survey = take_survey(stack, level.z_mm - _BELOW_MM, level.z_mm + _ABOVE_MM, _COARSE_STEP_MM)
        picture = _two_views(survey, follow_spine(survey), level)
    _write_header(picture, level)
    with replacing(Path(path)) as draft:
        save_png(picture, draft)


def _lone_slice(stack: Stack, index: int) -> Image.Image:
    picture = Image.new("RGB", (2 * SIZE, _HEADER_PX + 2 * SIZE))
    picture.paste(_grey(ramp(shrink(stack.read([index]))[0], -175, 275), (2 * SIZE, 2 * SIZE)), (0, _HEADER_PX))
    return picture


def _two_views(survey: Survey, spine: Spine, level: Level) -> Image.Image:
    height = round(len(survey.z_mm) * STEP_MM * _ZOOM)
    side, front = (
        _grey(view[::-1], (round(view.shape[1] * PIXEL_MM * _ZOOM), height)) for view in _project(survey, spine)
    )
    gutter = _MARGIN_PX + side.width
    left = gutter + _GUTTER_PX
    right = left + front.width
    picture = Image.new("RGB", (right + _MARGIN_PX, _HEADER_PX + height + 2 * _MARGIN_PX))
    picture.paste(side, (_MARGIN_PX, _HEADER_PX))
    picture.paste(front, (left, _HEADER_PX))
    draw = ImageDraw.Draw(picture)

    def row_of(z_mm: float) -> float:
        return _HEADER_PX + (survey.z_mm[-1] + STEP_MM / 2 - z_mm) * _ZOOM

    def rule(z_mm: float, colour: str, dash: int) -> None:
        for start, end in ((_MARGIN_PX, gutter), (left, right)):
            for x in range(start, end, 2 * dash):
                draw.line((x, row_of(z_mm), min(x + dash, end), row_of(z_mm)), colour, 2)

    for x, caption in zip((_MARGIN_PX, left), _CAPTIONS, strict=True):
        write(picture, (x, _HEADER_PX - 4), caption, _QUIET_COLOUR, 14, "ld")
    rule(level.z_mm, BORDER_COLOUR, right)
    if level.endplates_z_mm:
        low, high = (max(row_of(z_mm), _HEADER_PX) for z_mm in level.endplates_z_mm)
        draw.line([(gutter + 9, high), (gutter + 3, high), (gutter + 3, low), (gutter + 9, low)], BORDER_COLOUR, 2)
    for name, z_mm in level.vertebrae_z_mm.items():
        if _HEADER_PX <= row_of(z_mm) <= picture.height - _MARGIN_PX:
            colour = BORDER_COLOUR if name == level.vertebra else "white"
            write(picture, (gutter + _GUTTER_PX / 2, row_of(z_mm)), name, colour, 20, "mm")
    # Notes keep below the captions and below each other; the runner-up's has the other half of the view.
    row: float = _HEADER_PX - _NOTE_PX // 2
    for name, z_mm in sorted(level.landmarks_z_mm.items(), key=lambda landmark: -landmark[1]):
        row = max(row_of(z_mm), row + _NOTE_PX)
        write(picture, (right, row), f"top of {name} –", "white", 13, "rm", outlined=True)
    if level.candidates and any(flag.code == "level_uncertain" for flag in level.flags):
        other = level.candidates[1]
        if survey.z_mm[0] <= other.z_mm <= survey.z_mm[-1]:
            rule(other.z_mm, _RUNNER_UP_COLOUR, 8)
            row = row_of(other.z_mm)
            row += _NOTE_PX * (0.7 if row < _HEADER_PX + 1.5 * _NOTE_PX else -0.7)
            text = f"runner-up, z = {other.z_mm:.0f} mm ({_percent(other.probability)})"
            write(picture, (left + 4, row), text, _RUNNER_UP_COLOUR, 15, outlined=True)
    return picture


def _project(survey: Survey, spine: Spine) -> tuple[np.ndarray, np.ndarray]:
    """Both views follow the canal in depth, so that a scoliosis stays in the plane, and keep the true heights."""
    found = spine.strength.max() > 0.1
    row, column = np.array([spine.row, spine.column]) if found else np.full((2, len(survey.hu)), SIZE / 2)
    # The body lies to one side of the canal where the vertebra is turned.
    lean = np.tan(np.median(spine.roll)) if found else 0
    rows = np.median(row) + _SIDE_MM[:, None] / PIXEL_MM
    columns = column[:, None, None] - lean * (rows - row[:, None, None]) + np.arange(-1, 2)
    side = sample_planes(survey.hu, rows, columns).mean(2)

    first = int(np.clip(round(np.median(column)) - _FRONT_WIDTH // 2, 0, SIZE - _FRONT_WIDTH))
    brightest, mean = np.empty((2, len(row), _FRONT_WIDTH), np.float32)
    for index, (top, share) in enumerate(zip(row.astype(int), (row % 1).tolist(), strict=True)):
        band = survey.hu[index, (top + _FRONT_ROWS).clip(0, SIZE - 1), first : first + _FRONT_WIDTH]
        band = band[:-1] * (1 - share) + band[1:] * share
        brightest[index], mean[index] = band.max(0), band[6:14].mean(0)
    # Thin and deep planes together: the brightest voxel shows the ribs, and the mean the discs.
    return ramp(side, -150, 550), (0.7 * ramp(brightest, 0, 900) + 0.3 * ramp(mean, -100, 400)) ** 0.8


def _write_header(picture: Image.Image, level: Level) -> None:
    in_doubt = any(flag.serious for flag in level.flags)
    title = f"{level.vertebra or 'Slice'} at z = {level.z_mm:.1f} mm{': please check' if in_doubt else ''}"
    if level.source == "finder":
        detail = f"Counted, with a probability of {_percent(level.candidates[0].probability)}."
    else:
        counted = "The names are from counting." if level.view else "The vertebrae were not counted."
        detail = f"{_SOURCES[level.source]} {counted}"
    write(picture, (_MARGIN_PX, 8), title, BORDER_COLOUR, 22, "la", bold=True)
    write(picture, (_MARGIN_PX, 38), detail, "white", 16, "la")


def _percent(probability: float) -> str:
    return "over 99%" if probability > 0.99 else "under 1%" if probability < 0.01 else f"{probability:.0%}"


def _grey(shades: np.ndarray, size: tuple[int, int]) -> Image.Image:
    return Image.fromarray((shades * 255).astype(np.uint8)).resize(size, Image.Resampling.BICUBIC)
