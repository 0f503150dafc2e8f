"""The options of `segcert maps`, checked before any file is read."""

from __future__ import annotations

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from segcert.certainty.measures import MEASURES
from segcert.certainty.threshold import split_and_threshold
from segcert.errors import InputError
from segcert.io.probabilities.placing import AXIS_ORDERS


@dataclass(frozen=True, kw_only=True)
class MapsOptions:
    """`segcert maps --help` describes each. `class_axis` is a number, "none", or None to work it out."""

    image: Path | None = None
    logits: bool = False
    class_names: tuple[str, ...] | None = None
    class_axis: int | str | None = None
    channel: int | None = None
    normalise: bool = False
    add_background: bool = False
    key: str | None = None
    per_class: bool | None = None
    ensemble: bool = False
    axes: str | None = None
    crop_start: tuple[int, ...] | None = None
    label_file: bool = True
    measures: tuple[str, ...] = ()
    split: float | None = None
    threshold: float | None = None
    close_gaps: bool = False

    def __post_init__(self) -> None:
        try:
            split_and_threshold(2, self.split, self.threshold)
        except ValueError as error:
            raise InputError(f"`split` and `threshold`: {error}.") from None
        if unknown := [name for name in self.measures if name not in MEASURES]:
            raise InputError(f"There is no measure {unknown[0]!r}. Choose from {', '.join(MEASURES)}.")
        if self.add_background and (self.logits or self.normalise or self.channel is not None):
            raise InputError("`add_background` is for probabilities. Drop `logits`, `normalise` and `channel`.")
        if self.axes not in (None, *AXIS_ORDERS):
            raise InputError(f"`axes` is zyx (SimpleITK, nnU-Net) or xyz (nibabel, MONAI); got {self.axes!r}.")
        if isinstance(self.class_axis, str) and self.class_axis != "none":
            raise InputError(f"`class_axis` is a number, or 'none' for a single channel; got {self.class_axis!r}.")
        if self.class_names is not None and len(set(self.class_names) - {""}) < max(len(self.class_names), 2):
            raise InputError("`class_names` needs a different name for every class, the background first.")
        if self.image is not None and not self.image.exists():
            raise InputError(f"{self.image}: there is no such file or folder. Check the path after `image`.")

    def to_json(self) -> dict[str, Any]:
        return asdict(self) | {"image": self.image and str(self.image.absolute())}
