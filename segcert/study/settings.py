"""The options of `infer` that decide what a case's folder holds."""

from __future__ import annotations

import math
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from segcert.errors import InputError


@dataclass(frozen=True, kw_only=True)
class Settings:
    """Each field is the command-line option of the same name. Paths are absolute, as workers may run elsewhere."""

    z: float | None = None
    all_slices: bool = False
    vertebrae: Path | None = None
    average_l3: bool = False
    series: str | None = None
    model: Path | None = None
    trust_model: bool = False
    device: str = "auto"
    tta: bool = False
    split: float | None = None
    threshold: float | None = None
    hu_cut: bool = False
    resample_tilted: bool = False
    dicom_seg: bool = False
    dicom_overlay: bool = False
    tag: bool = False

    def __post_init__(self) -> None:
        for group in EXCLUSIVE_OPTIONS:
            given = [name for name in group if getattr(self, name) is not None and getattr(self, name) is not False]
            if len(given) > 1:
                first, second = (name.replace("_", "-") for name in given[:2])
                raise InputError(f"--{first} and --{second} cannot be used together. Leave one of them out.")
        if self.z is not None and not math.isfinite(self.z):
            raise InputError(f"`z` is {self.z}. Give a slice's position in mm.")
        # The bounds of `split_and_threshold`, whose import would load torch in the process that only hands out cases.
        if self.split is not None and not 0.5 <= self.split < 1:
            raise InputError(f"`split` is {self.split:g}, and must be at least 0.5 and under 1, such as 0.75.")
        if self.threshold is not None and not 0 <= self.threshold <= 1:
            raise InputError(f"`threshold` is {self.threshold:g}, and must be an MCC between 0 and 1.")
        for name in ("model", "vertebrae"):
            if (path := getattr(self, name)) and not path.exists():
                raise InputError(f"{path}: no such file or folder. Check the path after --{name}.")

    def to_json(self) -> dict[str, Any]:
        return {name: str(value) if isinstance(value, Path) else value for name, value in asdict(self).items()}

    def affecting_results(self) -> dict[str, Any]:
        """The options whose change makes a result stale. The model and the masks count by content, elsewhere."""
        ignored = ("device", "trust_model", "model", "vertebrae")
        return {name: value for name, value in self.to_json().items() if name not in ignored}


EXCLUSIVE_OPTIONS = (
    ("z", "all_slices", "vertebrae"),
    ("z", "average_l3"),
    ("all_slices", "average_l3"),
    ("split", "threshold"),
)
