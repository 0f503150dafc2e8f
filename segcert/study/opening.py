"""The two choices in which the commands differ: where the probabilities come from, and what is asked of them."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from functools import cache, lru_cache, partial
from pathlib import Path
from typing import Any

import torch

from segcert.errors import InputError
from segcert.io.any_image import open_any, open_channels
from segcert.io.cases import Case, find_cases
from segcert.io.images import IMAGE_SUFFIXES, ImageFile, open_image
from segcert.io.volume import Stack
from segcert.models.device import resolve_device
from segcert.models.saved.predictions import SavedCase
from segcert.models.segmenter import Segmenter
from segcert.models.slab import Slab
from segcert.study.command_options import InferOptions, MapsOptions, ModelOptions
from segcert.study.job import Job
from segcert.study.workers import worker_number
from segcert.tasks.body.composition import BodyCompositionTask
from segcert.tasks.body.scan import open_scan
from segcert.tasks.body.slices import SliceChooser
from segcert.tasks.measuring import hu_ranges_of, task_named
from segcert.tasks.selection import Selection
from segcert.tasks.structures import StructuresTask


@dataclass(frozen=True)
class CaseModel:
    """A model that is ready for one case. Nothing after this knows which kind it was.

    Attributes:
        summarise: gives some consecutive slices, a slab at a time, as they leave the fused kernel.
        origin: the fields of a `Result` that say where it came from.
    """

    summarise: Callable[[range], Iterator[Slab]]
    class_names: Sequence[str]
    overlapping: bool
    origin: dict[str, Any]
    task: type[StructuresTask] = StructuresTask
    hu_ranges: Mapping[str, tuple[float, float]] = field(default_factory=dict)
    area_ranges: Mapping[str, float] | None = None


def prepare(job: Job) -> str | None:
    """Raises for a model or device that would fail every case. Gives the model's SHA-256."""
    if isinstance(job.options, ModelOptions):
        return _segmenter(job.options, job).sha256
    resolve_device(job.options.device)
    return None


def open_job(job: Job) -> tuple[CaseModel, Selection]:
    options, case = job.options, job.case
    if isinstance(options, MapsOptions) and isinstance(case, SavedCase):
        return _open_saved(case, options)
    assert isinstance(options, ModelOptions) and isinstance(case, Case)
    segmenter, asked = _segmenter(options, job), dict[str, Any]()
    scans: Any
    if isinstance(options, InferOptions):
        task, names = task_named(segmenter.task, segmenter.class_names), segmenter.class_names
        selection = _choose_slices(job, case, options, check_level=task is BodyCompositionTask)
        scans = first = selection.scan
        asked = {"task": task, "hu_ranges": hu_ranges_of(names, hu_cut=options.hu_cut)}
        asked["area_ranges"] = segmenter.area_ranges if options.hu_cut else None
    else:
        scans = open_channels(case, segmenter.input_channels, options.series)
        first = scans[0]
        selection = Selection(first.grid, range(first.grid.shape[0]), first)
    assert first is not None
    origin = {
        "series": asdict(first.info) | {"source": Path(case.path).name},
        "model": {"name": segmenter.name, "sha256": segmenter.sha256},
    }
    summarise = partial(segmenter.summarise, scans, tta=options.tta)
    return CaseModel(summarise, segmenter.class_names, segmenter.overlapping, origin, **asked), selection


@cache
def _own_device(asked: str) -> str:
    """Unless one GPU is named, workers take them in turn."""
    number, gpus = worker_number(), torch.cuda.device_count()
    if number is not None and gpus > 1 and asked.strip().lower() in ("auto", "cuda"):
        with suppress(InputError):
            return str(resolve_device(f"cuda:{number % gpus}"))
    return asked


def _segmenter(options: ModelOptions, job: Job) -> Segmenter:
    return _load(options.model, _own_device(options.device), options.trust_model, job.model_sha256)


@lru_cache(maxsize=1)
def _load(model: Path | None, device: str, trust_model: bool, _sha256: str | None) -> Segmenter:
    return Segmenter(model, device=device, trust_model=trust_model)


def _choose_slices(job: Job, case: Case, options: InferOptions, *, check_level: bool) -> Selection:
    marks = job.marks.of_scan(job.scan_id)
    if options.vertebrae and job.vertebrae is None and marks.corrected_z_mm is None:
        raise InputError(f"`vertebrae` has no mask for this case. Add {job.name}.nii.gz, or a folder of that name.")
    return SliceChooser(
        case=case,
        **options.model_dump(include={"series", "z", "all_slices", "average_l3", "vertebra_scheme"}),
        vertebrae=job.vertebrae,
        check_level=check_level,
        reviewed_z=marks.corrected_z_mm,
        mask_z_mm=marks.mask_z_mm,
        mask_ct_id=marks.ct_id,
    ).choose()


def _open_saved(case: SavedCase, options: MapsOptions) -> tuple[CaseModel, Selection]:
    from segcert.models.saved.saved_model import SavedModel

    image = _open_image(case.image) if case.image and not case.fault else None
    saved = SavedModel(
        case, image, options, device=_own_device(options.device), set_sizes="prediction_set_size" in options.measure
    )
    origin = {
        "files": [file.name for file in case.files],
        "image": case.image.name if case.image and not case.image.is_dir() else None,
        "class_axis": saved.class_axis,
        "geometry_from": saved.geometry_from,
    }
    selection = Selection(saved.grid, range(saved.grid.shape[0]), oriented=saved.geometry_from != "none")
    return CaseModel(saved.summarise, saved.class_names, saved.overlapping, {"input": origin}), selection


def _open_image(path: Path) -> ImageFile | Stack:
    if path.name.lower().endswith(IMAGE_SUFFIXES):
        return open_image(path)
    try:
        return open_scan(path)
    except InputError:
        if len(cases := find_cases([path])) > 1:
            raise
        return open_any(cases[0])  # Not an axial CT.
