"""The description of a model that is not segcert's own: what it takes and what it gives."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from segcert.errors import InputError

_OUTPUTS = ("logits", "probabilities")


@dataclass(frozen=True, kw_only=True)
class ModelSpec:
    """How to feed a network. An ONNX file's YAML has the same keys.

    Attributes:
        class_names: one for each class, background first. Without them the classes are numbered.
        window: (low, high) in Hounsfield units, clipped and scaled to 0..1. Without it they go in unscaled.
        spacing: the voxel size in mm that it works at, one number or one for each axis. Without it, the scan's.
        size: the size of the sliding window. Without it a 2D network sees whole slices, and a 3D one 96 voxels a side.
        axes: where each array axis points: by default `PL` (rows to the back, columns to the patient's left) in 2D
            and `SPL` in 3D. A network trained after MONAI's `Orientation("RAS")` has `RA` or `RAS`.
        spatial_dims: 2 or 3. Without it, the network's first convolution says.
        output: `logits` or `probabilities`; needed only where the values leave that open.
    """

    class_names: Sequence[str] | None = None
    window: Sequence[float] | None = None
    spacing: float | Sequence[float] | None = None
    size: Sequence[int] | None = None
    axes: str | None = None
    spatial_dims: int | None = None
    output: str | None = None
    task: str | None = None

    def __post_init__(self) -> None:
        names, window, spacing, size = (
            self.class_names,
            _numbers(self.window),
            _numbers(self.spacing),
            _numbers(self.size),
        )
        axes = sorted(str(self.axes).upper().translate(str.maketrans("RAI", "LPS")))
        texts = isinstance(names, list | tuple) and all(isinstance(name, str) and name for name in names)
        for key, valid, wanted in (
            ("class_names", texts and len(set(names or ())) == len(names or ()) > 0, "a list of different names"),
            ("window", len(window) == 2 and window[0] < window[1], "[low, high] in Hounsfield units"),
            ("spacing", 1 <= len(spacing) <= 3 and min(spacing) >= 0.05, "a size in mm, or one for each axis"),
            ("size", len(size) in (2, 3) and all(side >= 1 and side % 1 == 0 for side in size), "2 or 3 whole numbers"),
            ("axes", axes in (["L", "P"], ["L", "P", "S"]), "a letter for each axis, such as PL or RAS"),
            ("spatial_dims", self.spatial_dims in (2, 3), "2 or 3"),
            ("output", self.output in _OUTPUTS, " or ".join(_OUTPUTS)),
        ):
            if getattr(self, key) is not None and not valid:
                raise InputError(f"{key} is {getattr(self, key)!r}, but must be {wanted}.")


def read_spec(path: Path) -> ModelSpec:
    """Reads an ONNX model's YAML. `window` and `spacing` must be there: a wrong scale gives plausible labels."""
    try:
        typed = yaml.safe_load(text := path.read_bytes())
        if not isinstance(typed, dict):
            raise InputError("expected lines such as 'window: [-175, 275]'.")
        values = {str(key).strip().lower().replace("-", "_").replace(" ", "_"): value for key, value in typed.items()}
        node = yaml.compose(text, yaml.SafeLoader)
        if node and len(node.value) != len(values):
            raise InputError("a key is given twice. Keep one.")
        known = [field.name for field in fields(ModelSpec)]
        if unknown := [key for key in values if key not in known]:
            raise InputError(f"unknown key {unknown[0]!r}. The keys are {', '.join(known)}.")
        if missing := [key for key in ("window", "spacing") if key not in values]:
            raise InputError(f"there is no {missing[0]!r}. Give it, or write '{missing[0]}: null' for the scan's own.")
        return ModelSpec(**values)
    except (InputError, yaml.YAMLError) as error:
        raise InputError(f"{path}: {' '.join(str(error).split())}") from error


def _numbers(value: Any) -> list[float]:
    array = np.atleast_1d(np.array(value, dtype=object))
    numeric = array.ndim == 1 and all(isinstance(item, int | float | np.number) and np.isfinite(item) for item in array)
    return list(array) if numeric else []
