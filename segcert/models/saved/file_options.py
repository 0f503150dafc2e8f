"""What a user can say about saved probabilities. Nothing heavy is imported, so that `--help` is quick."""

from __future__ import annotations

import re
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, model_validator

from segcert.options import ExistingPath, Options, Words, option

_VALUES, _GEOMETRY = "What the files hold", "Where they lie"


def _class_axis(value: Any) -> Any:
    if isinstance(value, str) and not re.fullmatch(r"-?\d+|none", value := value.strip().lower()):
        raise ValueError("it is a number, or 'none' for a single channel")
    return value


def _indices(value: Any) -> Any:
    if isinstance(value, str) and not re.fullmatch(r"\d+([,; ]+\d+){1,2}", value.strip()):
        raise ValueError("it is a voxel's indices from 0, such as 12,0,30")
    return re.findall(r"\d+", value) if isinstance(value, str) else value


class SavedOptions(Options):
    """How to read saved probabilities."""

    logits: bool = option(False, _VALUES, "Apply softmax, or sigmoid to a single channel and to overlapping ones.")
    class_names: Words | None = option(None, _VALUES, "Such as background,liver,tumour.", shown_as="NAMES")
    class_axis: Annotated[int | Literal["none"] | None, BeforeValidator(_class_axis)] = option(
        None, _VALUES, "From 0; none for a single channel.", shown_as="AXIS"
    )
    overlapping: bool | None = option(None, _VALUES, "Whether the channels are independent sigmoids, or regions.")
    channel: int | None = option(None, _VALUES, "Take one of several independent sigmoids.", ge=0)
    normalise: bool = option(False, _VALUES, "Accept scores whatever they sum to.")
    add_background: bool = option(False, _VALUES, "Class 0 is what the others leave.")
    key: str | None = option(None, _VALUES, "The array to take from a .npz.")
    per_class: bool | None = option(
        None, _VALUES, "Whether single-channel files are classes. Default: if they sum to 1."
    )
    ensemble: bool = option(False, _VALUES, "Average predictions of one image.")
    image: ExistingPath | None = option(
        None, _GEOMETRY, "The image, or a folder of images by case. Adds the overlay.", shown_as="PATH"
    )
    axes: Annotated[Literal["zyx", "xyz"], BeforeValidator(str.lower)] | None = option(
        None, _GEOMETRY, "A bare array's order: zyx (nnU-Net) or xyz (MONAI)."
    )
    crop_start: Annotated[tuple[int, ...] | None, BeforeValidator(_indices)] = option(
        None, _GEOMETRY, "A cropped array's first voxel.", shown_as="Z,Y,X"
    )
    label_file: bool = option(True, _GEOMETRY, "Use the labels that lie beside a .npz.")

    @model_validator(mode="after")
    def _agree(self) -> SavedOptions:
        if self.add_background and (self.logits or self.normalise or self.channel is not None):
            raise ValueError("`add_background` is for probabilities. Drop `logits`, `normalise` and `channel`")
        if self.overlapping and (self.add_background or self.normalise):
            raise ValueError("`add_background` and `normalise` are for exclusive classes. Drop them, or `overlapping`")
        if self.class_names and len(set(self.class_names) - {""}) < len(self.class_names):
            raise ValueError("`class_names` needs a different name for every class, the background first")
        return self
