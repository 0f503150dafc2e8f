"""Which task a model serves, and the measurements of a prediction that is held in memory."""

from __future__ import annotations

from collections.abc import Sequence

from segcert.models.prediction import Prediction
from segcert.result import Tissue
from segcert.tasks.body.composition import BodyCompositionTask
from segcert.tasks.body.tissues import HU_RANGES
from segcert.tasks.structures import StructuresTask
from segcert.tasks.totals import ClassTotals


def task_named(name: str | None, class_names: Sequence[str]) -> type[StructuresTask]:
    """A model that names no task serves body composition if it has muscle and both main fats."""
    is_body = name == BodyCompositionTask.name if name else {"muscle", "vat", "sat"} <= set(class_names)
    return BodyCompositionTask if is_body else StructuresTask


def hu_ranges_of(class_names: Sequence[str], *, hu_cut: bool) -> dict[str, tuple[float, float]]:
    return {name: HU_RANGES[name] for name in class_names if hu_cut and name in HU_RANGES}


def measure(prediction: Prediction, *, hu_cut: bool = True) -> dict[str, Tissue]:
    """Each class but the first, as `infer` measures it: areas of one slice, or volumes of several.

    It makes none of the checks; `run_study` does.

    Args:
        hu_cut: count muscle and fat only within their Hounsfield ranges.

    >>> probabilities = np.zeros((2, 1, 10, 10), np.float32)
    >>> probabilities[1, 0, :4], probabilities[0, 0, 4:] = 1, 1
    >>> scan = segcert.Volume(np.full((1, 10, 10), 40, np.int16), segcert.Grid.axial((1, 10, 10), (5, 5, 5)))
    >>> segcert.measure(segcert.Prediction(scan, probabilities, ("other", "muscle")))["muscle"].area_cm2
    10.0
    """
    scan, names = prediction.scan, prediction.class_names
    indices, ranges = range(len(scan.voxels)), hu_ranges_of(names, hu_cut=hu_cut)
    totals = ClassTotals(
        scan.grid, indices, names, hu_ranges=ranges, paint=prediction.paint, calibration=prediction.calibration
    )
    for slab in prediction.slabs(indices):
        totals.add(slab)
    return totals.tissues(with_areas=len(indices) == 1)
