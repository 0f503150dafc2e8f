"""From a scan to probabilities on its own voxels."""

import hashlib
import json
import math
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import torch
from torch import nn

from segcert.certainty.ensemble import Ensemble
from segcert.certainty.summary import summarise
from segcert.errors import InputError
from segcert.io.hounsfield import AIR_HU
from segcert.io.volume import Grid, Stack, Volume
from segcert.models.bundle import load_bundle
from segcert.models.device import resolve_device
from segcert.models.foreign import ForeignRunner
from segcert.models.model_files import find_model
from segcert.models.network import TissueNet
from segcert.models.onnx_model import load_onnx
from segcert.models.prediction import Prediction
from segcert.models.runner import Runner, TissueRunner
from segcert.models.slab import Slab
from segcert.models.spec import ModelSpec
from segcert.models.views import View

_TTA_VIEWS = (View(0, mirrored=True), View(7), View(-7), View(4, mirrored=True))
# Patients lie this far askew anyway, so a smaller turn of the image is not worth resampling for.
_IGNORED_TURN_DEGREES = 8.0
_SLICES_AT_ONCE = 16


class Segmenter:
    """Segments CT with the bundled muscle and fat model, or with another.

    Args:
        model: nothing for the bundled model, a MONAI bundle's folder, an ONNX file, or any `nn.Module`, which is
            moved to the device and put in evaluation mode.
        spec: for an `nn.Module`, what it takes and gives.
        device: `auto`, `cpu`, `cuda` or `cuda:N`.
        trust_model: lets a bundle's config run its own code.

    Example:
        >>> prediction = Segmenter().predict(read_scan("dicom/", z=219))  # doctest: +SKIP
        >>> muscle = prediction.labels == prediction.class_names.index("muscle")  # doctest: +SKIP
    """

    def __init__(
        self,
        model: str | Path | nn.Module | None = None,
        *,
        spec: ModelSpec | None = None,
        device: str | torch.device = "auto",
        trust_model: bool = False,
    ) -> None:
        self.device = resolve_device(device)
        self._runner: Runner
        self.task = spec.task if spec else None
        self.area_ranges: dict[str, float] | None = None
        self.input_channels, self.overlapping = 1, False
        if isinstance(model, nn.Module):
            self.name, self.sha256 = type(model).__name__, _weights_sha256(model)
            if isinstance(model, TissueNet):
                self._runner = TissueRunner(model, self.device)
            else:
                self._runner = ForeignRunner(model, spec or ModelSpec(), self.device)
        elif spec is not None:
            raise ValueError("spec describes an nn.Module; a bundle or an ONNX file brings its own description")
        else:
            files = find_model(model)
            self.name, self.sha256 = files.name, files.sha256()
            metadata = json.loads(files.metadata.read_bytes()) if files.metadata else {}
            self.task = metadata.get(
                "segcert_task", "body_composition" if "segcert_format_version" in metadata else None
            )
            self.area_ranges = metadata.get("segcert_area_ranges")
            self._runner = (
                load_onnx(files, self.device) if files.is_onnx else load_bundle(files, self.device, trust=trust_model)
            )

    @property
    def class_names(self) -> tuple[str, ...]:
        return self._runner.class_names

    @property
    def context_mm(self) -> float:
        """How much of the scan a 3D model should get above and below the slices of interest; 0 for a 2D one."""
        return self._runner.context_mm

    def predict(self, scan: Volume, *, tta: bool = False) -> Prediction:
        """Segments every slice of `scan`; with `tta`, also turned and mirrored copies, whose results are averaged."""
        turn = _turn_degrees(scan.grid)
        first = self._probabilities(scan, View(turn))
        if not tta:
            return Prediction(scan, first, self.class_names, task=self.task, area_ranges=self.area_ranges)
        members = Ensemble(dim=0)
        members.add(first)
        for view in _TTA_VIEWS:
            if self._runner.symmetric or not view.mirrored:
                members.add(self._probabilities(scan, View(view.degrees + turn, view.mirrored)))
        return Prediction(
            scan,
            members.mean,
            self.class_names,
            members.mutual_information,
            members.pairwise_dice,
            self.task,
            self.area_ranges,
        )

    def summarise(self, scan: Stack, indices: range, *, tta: bool = False) -> Iterator[Slab]:
        """The slices at `indices`, in order and a few at a time."""
        margin = math.ceil(self.context_mm / scan.grid.step_mm)
        size = 64 if margin else 1
        for start in indices[::size]:
            stop = min(start + size, indices.stop)
            read = range(max(start - margin, 0), min(stop + margin, scan.grid.shape[0]))
            found, kept = self.predict(scan.read(read), tta=tta), slice(start - read.start, stop - read.start)
            extra = {} if found.mutual_information is None else {"mutual_information": found.mutual_information[kept]}
            summary = summarise(found.probabilities[:, kept], 0, detail=True)
            yield Slab(summary, found.scan.voxels[kept], extra, flags=found.scan.flags)

    def _probabilities(self, scan: Volume, view: View) -> np.ndarray:
        grid = scan.grid
        probabilities = np.empty((len(self.class_names), *grid.shape), np.float32)
        for indices in self._groups(grid):
            hu = np.maximum(grid.to_display(scan.voxels[indices]), AIR_HU, dtype=np.float32, order="C")
            if not np.isfinite(hu).all():
                raise InputError("The scan holds NaN or infinity. Replace them, with -1000 for air, and try again.")
            steps = np.diff(grid.z_mm[indices])
            spacing_mm = (float(steps.mean()) if len(steps) else grid.lone_step_mm, *grid.display_spacing_mm)
            found = view.run(self._runner, torch.from_numpy(hu), spacing_mm)
            probabilities[:, indices] = grid.from_display(found.numpy())
        return probabilities

    def _groups(self, grid: Grid) -> list[list[int]]:
        """The slices that go through the model together, from feet to head. A 3D model never reaches over a gap."""
        count = grid.shape[0]
        batches = (range(start, min(start + _SLICES_AT_ONCE, count)) for start in range(0, count, _SLICES_AT_ONCE))
        z_mm = grid.z_mm
        return [sorted(run, key=z_mm.__getitem__) for run in (grid.even_runs() if self.context_mm else batches)]


def _turn_degrees(grid: Grid) -> float:
    """The turn that brings the patient's front straight up, for images reconstructed askew within their plane."""
    pixel_area = np.linalg.norm(np.cross(grid.row_step_lps, grid.column_step_lps))
    if grid.axial_pixel_area_mm2 < 0.7 * pixel_area:
        raise InputError("The scan's slices are not axial. Use an axial series, or save the scan as NIfTI first.")
    steps = np.array(
        [[np.zeros(3), grid.column_step_lps], [grid.row_step_lps, grid.row_step_lps + grid.column_step_lps]]
    )
    shown = grid.to_display(np.moveaxis(steps, -1, 0))
    to_left, to_back = (shown[:, 0, 1] - shown[:, 0, 0])[:2]
    degrees = -float(np.degrees(np.arctan2(to_back, to_left)))
    return degrees if abs(degrees) > _IGNORED_TURN_DEGREES else 0.0


def _weights_sha256(network: nn.Module) -> str:
    digest = hashlib.sha256()
    for tensor in network.state_dict().values():
        if isinstance(tensor, torch.Tensor):
            digest.update(tensor.detach().cpu().contiguous().flatten().view(torch.uint8).numpy().tobytes())
    return digest.hexdigest()
