"""Lays panels out as a figure, with side markers, a scale bar and a legend.

This uses Pillow, because a cohort needs thousands of figures and matplotlib takes several times as long for each.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

from PIL import Image

from segcert.report.lettering import text_width, write
from segcert.report.panels import ColourBar, Panel
from segcert.report.section import Section

# Two panels span 158 mm at this resolution, and the text is 7 points high.
DPI = 300
_PANEL_PX = 900
_GAP_PX = 22
_TEXT_PX = 29
_SMALL_TEXT_PX = 23
_LINE_PX = 46
_LONGEST_NAME = 40


def compose(section: Section, panels: Sequence[Panel], caption: Sequence[str]) -> Image.Image:
    """One panel alone, or several in two columns."""
    columns = min(len(panels), 2)
    cell_width = _PANEL_PX if columns == 2 else _PANEL_PX * 3 // 2
    size = fit(section, cell_width)
    cell_height = _LINE_PX + max(size[1], cell_width // 4) + _GAP_PX // 2
    width = columns * (cell_width + _GAP_PX) + _GAP_PX
    inner = width - 2 * _GAP_PX

    key = list(dict.fromkeys((colour, _one_line(text)) for panel in panels for colour, text in panel.key))
    key_places, key_height = _place_key([text for _, text in key], inner)
    bars = [panel.bar for panel in panels if panel.bar]
    caption_lines = _wrap(caption, inner)
    top = _GAP_PX // 2 + math.ceil(len(panels) / columns) * cell_height
    height = top + key_height + (len(bars) + len(caption_lines)) * _LINE_PX + _GAP_PX // 2

    figure = Image.new("RGB", (width, height), "white")
    for place, panel in enumerate(panels):
        x = _GAP_PX + place % columns * (cell_width + _GAP_PX)
        y = _GAP_PX // 2 + place // columns * cell_height
        if columns > 1:
            write(figure, (x, y + _LINE_PX // 2), chr(ord("a") + place), "black", _TEXT_PX, bold=True)
        write(figure, (x + 36 * (columns > 1), y + _LINE_PX // 2), panel.title, "black", _TEXT_PX)
        cell = _cell(section, panel, size, (cell_width, cell_height - _LINE_PX - _GAP_PX // 2))
        figure.paste(cell, (x, y + _LINE_PX))

    for (colour, text), (x, y, text_px) in zip(key, key_places, strict=True):
        left, middle = _GAP_PX + x, top + y
        figure.paste(colour, (left, middle - text_px // 2, left + text_px + 1, middle + text_px // 2 + 1))
        write(figure, (left + text_px * 4 // 3, middle), text, "black", text_px)
    middle = top + key_height + _LINE_PX // 2
    for bar in bars:
        _draw_colour_bar(figure, bar, middle)
        middle += _LINE_PX
    for line in caption_lines:
        write(figure, (_GAP_PX, middle), line, "#555555", _SMALL_TEXT_PX)
        middle += _LINE_PX
    return figure


def fit(section: Section, longest_px: int) -> tuple[int, int]:
    """The (width, height) in pixels that shows the section in its true proportions."""
    width_mm, height_mm = section.extent_mm
    scale = longest_px / max(width_mm, height_mm)
    return max(1, round(width_mm * scale)), max(1, round(height_mm * scale))


def scaled(picture: Image.Image, size: tuple[int, int]) -> Image.Image:
    """Enlarges voxels without blurring them, and keeps thin lines when it shrinks."""
    grows = size[0] >= picture.width and size[1] >= picture.height
    return picture.resize(size, Image.Resampling.NEAREST if grows else Image.Resampling.BOX)


def _cell(section: Section, panel: Panel, size: tuple[int, int], cell_size: tuple[int, int]) -> Image.Image:
    (width, height), left, top = cell_size, (cell_size[0] - size[0]) // 2, (cell_size[1] - size[1]) // 2
    cell = scaled(panel.picture, size)
    if size != cell_size:
        cell = cell.crop((-left, -top, width - left, height - top))
    for x, y, text in panel.numbers:
        write(cell, (left + x * size[0], top + y * size[1]), text, "white", _SMALL_TEXT_PX - 3, "mm", outlined=True)
    if section.sides:
        places = (8, height / 2), (width - 8, height / 2), (width / 2, 8), (width / 2, height - 8)
        for side, place, anchor in zip(section.sides, places, ("lm", "rm", "mt", "mb"), strict=True):
            write(cell, place, side, "white", _TEXT_PX, anchor, outlined=True)
        px_per_mm = size[0] / section.extent_mm[0]
        length_mm = _round_down(width / 6 / px_per_mm)
        start, end = width - 20 - round(length_mm * px_per_mm), width - 20
        cell.paste("black", (start - 8, height - 64, end + 9, height - 8))
        cell.paste("white", (start, height - 22, end, height - 16))
        length = f"{length_mm / 10:g} cm" if length_mm >= 10 else f"{length_mm:g} mm"
        write(cell, (end, height - 30), length, "white", _TEXT_PX, "rb", outlined=True)
    return cell


def _round_down(length: float) -> float:
    """To 1, 2 or 5 times a power of ten."""
    power = 10.0 ** math.floor(math.log10(length))
    return power * (5 if length >= 5 * power else 2 if length >= 2 * power else 1)


def _place_key(texts: Sequence[str], width: int) -> tuple[list[tuple[int, int, int]], int]:
    """Each entry's (left, middle, text size) and the legend's height: one line if it fits, or else columns."""
    if not texts:
        return [], 0
    lengths = [text_width(text, _TEXT_PX) + 5 * _TEXT_PX // 2 for text in texts]
    if sum(lengths) <= width + _TEXT_PX:
        return [(sum(lengths[:place]), _LINE_PX // 2, _TEXT_PX) for place in range(len(texts))], _LINE_PX
    step, line = max(lengths) * _SMALL_TEXT_PX // _TEXT_PX, _SMALL_TEXT_PX * 3 // 2
    rows = math.ceil(len(texts) / max(1, width // step))
    places = [(place // rows * step, place % rows * line + line // 2, _SMALL_TEXT_PX) for place in range(len(texts))]
    return places, rows * line


def _draw_colour_bar(figure: Image.Image, bar: ColourBar, middle: int) -> None:
    start = 2 * _GAP_PX + text_width(bar.low, _TEXT_PX)
    figure.paste(Image.fromarray(bar.colours[None]).resize((512, _TEXT_PX)), (start, middle - _TEXT_PX // 2))
    write(figure, (_GAP_PX, middle), bar.low, "black", _TEXT_PX)
    write(figure, (start + 512 + _GAP_PX, middle), bar.high, "black", _TEXT_PX)


def _one_line(text: str, longest: int = _LONGEST_NAME) -> str:
    text = " ".join(text.split())
    return text if len(text) <= longest else f"{text[: longest // 2]}…{text[1 - longest // 2 :]}"


def _wrap(parts: Sequence[str], width: int) -> list[str]:
    lines: list[str] = []
    for part in (_one_line(part, 2 * _LONGEST_NAME) for part in parts if part):
        if lines and text_width(f"{lines[-1]}  ·  {part}", _SMALL_TEXT_PX) <= width:
            lines[-1] += f"  ·  {part}"
        else:
            lines.append(part)
    return lines
