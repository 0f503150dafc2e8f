"""level.png: the spine from the side and from the front, with the chosen slice and the counted vertebrae."""

from __future__ import annotations

import os
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw
from scipy import ndimage

from segcert.io.volume import Stack
from segcert.report.colours import BORDER_COLOUR
from segcert.report.figure import font
from segcert.report.files import replacing
from segcert.tasks.body.level import Level
from segcert.tasks.body.level.spine import Spine, follow_spine
from segcert.tasks.body.level.survey import PIXEL_MM, SIZE, STEP_MM, Survey, ramp, shrink, take_survey

_ZOOM = 1.8  # pixels to the millimetre
_SIDE_MM, _FRONT_MM = np.arange(-100, 71, PIXEL_MM), np.arange(-150, 151, PIXEL_MM)
_BELOW_MM, _ABOVE_MM, _COARSE_STEP_MM = 125, 155, 6  # what is decoded when the finder did not run
_SHORTEST_MM = 30  # less than a vertebra shows nothing from the side
_HEADER_PX, _GUTTER_PX, _MARGIN_PX = 88, 70, 12
_RUNNER_UP_COLOUR, _QUIET_COLOUR = "#56b4e9", "#c8c8c8"
_SOURCES = {
    "mask": "From the vertebra mask.",
    "given": "As given.",
    "single_slice": "A single slice; the vertebrae cannot be counted.",
    "middle": "The middle of a scan too short to count.",
}


def save_level_picture(stack: Stack, level: Level, path: str | os.PathLike[str]) -> None:
    """Draws the level for a person to check. Unless the finder chose it, up to 48 slices around it are decoded."""
    if np.ptp(stack.grid.z_mm) < _SHORTEST_MM:
        picture = _lone_slice(stack, level.index)
    elif level.view:
        picture = _two_views(*level.view, level)
    else:
        survey = take_survey(stack, level.z_mm - _BELOW_MM, level.z_mm + _ABOVE_MM, _COARSE_STEP_MM)
        picture = _two_views(survey, follow_spine(survey), level)
    _write_header(ImageDraw.Draw(picture), level)
    with replacing(Path(path)) as draft:
        picture.save(draft, "PNG", compress_level=3)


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

    def write(x: float, y: float, text: str, colour: str, anchor: str, size: int = 15) -> None:
        draw.text((x, y), text, colour, font(size), anchor, stroke_width=2, stroke_fill="black")

    def rule(z_mm: float, colour: str, dash: int) -> None:
        for start, end in ((_MARGIN_PX, gutter), (left, right)):
            for x in range(start, end, 2 * dash):
                draw.line((x, row_of(z_mm), min(x + dash, end), row_of(z_mm)), colour, 2)

    write(_MARGIN_PX, _HEADER_PX - 4, "Sagittal, along the spine", _QUIET_COLOUR, "ld", 14)
    write(left, _HEADER_PX - 4, "Coronal, bone; the patient's right is on the left", _QUIET_COLOUR, "ld", 14)
    rule(level.z_mm, BORDER_COLOUR, right)
    if level.endplates_z_mm:
        low, high = (row_of(z_mm) for z_mm in level.endplates_z_mm)
        draw.line([(gutter + 9, high), (gutter + 3, high), (gutter + 3, low), (gutter + 9, low)], BORDER_COLOUR, 2)
    for name, z_mm in level.vertebrae_z_mm.items():
        if _HEADER_PX <= row_of(z_mm) <= picture.height - _MARGIN_PX:
            write(gutter + _GUTTER_PX / 2, row_of(z_mm), name, BORDER_COLOUR if name == "L3" else "white", "mm", 20)
    for name, z_mm in level.landmarks_z_mm.items():
        write(right, row_of(z_mm), f"top of {name} –", "white", "rm", 13)
    if level.candidates and any(flag.code == "level_uncertain" for flag in level.flags):
        other = level.candidates[1]
        if survey.z_mm[0] <= other.z_mm <= survey.z_mm[-1]:
            rule(other.z_mm, _RUNNER_UP_COLOUR, 8)
            text = f"runner-up, z = {other.z_mm:.0f} mm ({_percent(other.probability)})"
            write(left + 4, row_of(other.z_mm) - 3, text, _RUNNER_UP_COLOUR, "ld")
    return picture


def _project(survey: Survey, spine: Spine) -> tuple[np.ndarray, np.ndarray]:
    """Both views follow the canal in depth, so that a scoliosis stays in the plane, and keep the true heights."""
    found = spine.strength.max() > 0.1
    row, column = (path[:, None, None] if found else np.full((1, 1, 1), SIZE / 2) for path in (spine.row, spine.column))
    # The body lies to one side of the canal where the vertebra is turned.
    lean = np.tan(np.median(spine.roll)) if found else 0

    def sample(rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        points = np.broadcast_arrays(np.arange(len(survey.hu))[:, None, None], rows, columns)
        return ndimage.map_coordinates(survey.hu, points, order=1, cval=-1000)

    rows = np.median(row) + _SIDE_MM[:, None] / PIXEL_MM
    side = sample(rows, column - lean * (rows - row) + np.arange(-1, 2)).mean(2)
    band = sample(row + np.arange(-22, 18)[:, None], np.median(column) + _FRONT_MM / PIXEL_MM)
    # Thin and deep planes together: the brightest voxel shows the ribs, and the mean the discs.
    front = 0.7 * ramp(band.max(1), 0, 900) + 0.3 * ramp(band[:, 6:14].mean(1), -100, 400)
    return ramp(side, -150, 550), front**0.8


def _write_header(draw: ImageDraw.ImageDraw, level: Level) -> None:
    in_doubt = any(flag.serious for flag in level.flags)
    title = f"{level.vertebra or 'Slice'} at z = {level.z_mm:.1f} mm{': please check' if in_doubt else ''}"
    detail = (
        _SOURCES.get(level.source) or f"Counted, with a probability of {_percent(level.candidates[0].probability)}."
    )
    draw.text((_MARGIN_PX, 8), title, BORDER_COLOUR, font(22, bold=True))
    draw.text((_MARGIN_PX, 38), detail, "white", font(16))


def _percent(probability: float) -> str:
    return "over 99%" if probability > 0.99 else "under 1%" if probability < 0.01 else f"{probability:.0%}"


def _grey(shades: np.ndarray, size: tuple[int, int]) -> Image.Image:
    return Image.fromarray((shades * 255).astype(np.uint8)).resize(size, Image.Resampling.BICUBIC)
