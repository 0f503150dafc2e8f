"""Text for the pictures. Each phrase is rendered once, and pictures may be drawn on several threads."""

from __future__ import annotations

import threading
from functools import cache, lru_cache
from importlib.util import find_spec
from pathlib import Path

from PIL import Image, ImageDraw, ImageFont

_OUTLINE_PX = 2
_FONT_LOCK = threading.Lock()  # a FreeType face serves one thread at a time


def write(
    picture: Image.Image,
    place: tuple[float, float],
    text: str,
    colour: str,
    size_px: int,
    anchor: str = "lm",
    *,
    bold: bool = False,
    outlined: bool = False,
) -> None:
    """Puts one line at `place`, by one of Pillow's anchors. A black outline keeps it legible on an image."""
    for ink, outline_px in (("black", _OUTLINE_PX), (colour, 0)) if outlined else ((colour, 0),):
        mask, left, top = _stencil(text, size_px, anchor, bold, outline_px)
        picture.paste(ink, (round(place[0]) + left, round(place[1]) + top), mask)


@lru_cache(1024)
def text_width(text: str, size_px: int) -> int:
    with _FONT_LOCK:
        return round(_font(size_px, False).getlength(text))


@lru_cache(512)
def _stencil(text: str, size_px: int, anchor: str, bold: bool, outline_px: int) -> tuple[Image.Image, int, int]:
    with _FONT_LOCK:
        font = _font(size_px, bold)
        left, top, right, bottom = map(int, font.getbbox(text, anchor=anchor, stroke_width=outline_px))
        mask = Image.new("L", (right - left, bottom - top))
        ImageDraw.Draw(mask).text((-left, -top), text, 255, font, anchor, stroke_width=outline_px)
    return mask, left, top


@cache
def _font(size_px: int, bold: bool) -> ImageFont.FreeTypeFont:
    """The DejaVu Sans that comes with matplotlib, found without importing it."""
    spec = find_spec("matplotlib")
    assert spec is not None and spec.origin is not None
    name = "DejaVuSans-Bold.ttf" if bold else "DejaVuSans.ttf"
    return ImageFont.truetype(Path(spec.origin).parent / "mpl-data" / "fonts" / "ttf" / name, size_px)
