"""The description of a model that is not segcert's own: what it takes and what it gives."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import AfterValidator, Field, FiniteFloat, PositiveInt, TypeAdapter, ValidationError

from segcert.errors import InputError
from segcert.io.yaml_mapping import read_mapping

TaskName = Literal["body_composition", "structures"]


def _such_that(holds: Any) -> AfterValidator:
    def check(value: Any) -> Any:
        if not holds(value):
            raise ValueError
        return value

    return AfterValidator(check)


def _spans_axes(axes: str) -> bool:
    return "".join(sorted(axes.upper().translate(str.maketrans("RAI", "LPS")))) in ("LP", "LPS")


_Names = Annotated[
    Sequence[Annotated[str, Field(min_length=1)]], _such_that(lambda names: len(set(names)) == len(names) > 0)
]
_Window = Annotated[Sequence[FiniteFloat], _such_that(lambda ends: len(ends) == 2 and ends[0] < ends[1])]
_Millimetres = Annotated[FiniteFloat, Field(ge=0.05)]
_WANTED = {
    "class_names": "a list of different names",
    "window": "[low, high] in the scan's units",
    "spacing": "a size in mm, or one for each axis",
    "size": "2 or 3 whole numbers",
    "axes": "a letter for each axis, such as PL or RAS",
    "spatial_dims": "2 or 3",
    "output": "logits or probabilities",
    "overlapping": "true or false",
    "task": "body_composition or structures",
}


@dataclass(frozen=True, kw_only=True)
class ModelSpec:
    """How to feed a network. An ONNX file's YAML has the same keys.

    Attributes:
        class_names: one for each class, background first. Without them the classes are numbered.
        window: (low, high) in the scan's units, clipped and scaled to 0..1. Without it values go in unscaled.
        spacing: the voxel size in mm that it works at, one number or one for each axis. Without it, the scan's.
        size: the size of the sliding window. Without it a 2D network sees whole slices, and a 3D one 96 voxels a side.
        axes: where each array axis points: by default `PL` (rows to the back, columns to the patient's left) in 2D
            and `SPL` in 3D. A network trained after MONAI's `Orientation("RAS")` has `RA` or `RAS`.
        spatial_dims: 2 or 3. Without it, the network's first convolution says.
        output: `logits` or `probabilities`; needed only where the values leave that open.
        overlapping: each channel is a sigmoid of its own, and `class_names` has a name for each channel.
        task: `body_composition` or `structures`.
    """

    class_names: _Names | None = None
    window: _Window | None = None
    spacing: _Millimetres | Annotated[Sequence[_Millimetres], Field(min_length=1, max_length=3)] | None = None
    size: Annotated[Sequence[PositiveInt], Field(min_length=2, max_length=3)] | None = None
    axes: Annotated[str, _such_that(_spans_axes)] | None = None
    spatial_dims: Annotated[int, Field(ge=2, le=3)] | None = None
    output: Literal["logits", "probabilities"] | None = None
    overlapping: bool | None = None
    task: TaskName | None = None

    def __post_init__(self) -> None:
        for field in fields(self):
            if (given := getattr(self, field.name)) is None:
                continue
            kind: Any = field.type
            try:
                value = TypeAdapter(kind).validate_python(given.tolist() if isinstance(given, np.ndarray) else given)
            except ValidationError:
                raise InputError(f"{field.name} is {given!r}, but must be {_WANTED[field.name]}.") from None
            object.__setattr__(self, field.name, value)


def read_spec(path: Path) -> ModelSpec:
    """Reads an ONNX model's YAML. `window` and `spacing` must be there: a wrong scale gives plausible labels."""
    values: dict[str, Any] = {}
    for where, key, items in read_mapping(path, "window: [-175, 275]"):
        if key not in _WANTED:
            raise InputError(f"{where}: unknown key {key!r}. The keys are {', '.join(_WANTED)}.")
        values[key] = items[0] if len(items) == 1 and key != "class_names" else items or None
    if missing := [key for key in ("window", "spacing") if key not in values]:
        raise InputError(
            f"{path}: there is no {missing[0]!r}. Give it, or write '{missing[0]}: null' for the scan's own."
        )
    try:
        return ModelSpec(**values)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
