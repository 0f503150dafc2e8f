"""One case of `segcert maps`, from its files to a folder of results."""

from __future__ import annotations

import math
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import torch

from segcert.certainty.borders import FoundBorders, borders_of, marked_share_of_edges
from segcert.certainty.summary import Summary
from segcert.flags import Flag
from segcert.io.geometry import voxel_size_mm
from segcert.io.nifti import write_nifti
from segcert.io.probabilities.finding import ProbabilityCase
from segcert.io.volume import Grid
from segcert.models.saved.placed import CaseInput, read_case
from segcert.report.section import Maps, fullest_slice
from segcert.result import Result, new_result
from segcert.study.exports import even_runs
from segcert.study.maps_options import MapsOptions
from segcert.tasks.body.measure import slice_depths_mm

# With fewer of its label edges marked than this, a model's borders look like dotted lines.
_FEWEST_MARKED_EDGES = 0.5
_AIR_IS_BELOW_HU = -500


def map_case(members: Sequence[ProbabilityCase], image: Path | None, options: MapsOptions, folder: Path) -> Result:
    """Fills an empty folder with the maps of one prediction, or of the mean of several, and gives its record."""
    case = read_case(members, image, options)
    grid, names = case.placement.grid, case.class_names
    found = borders_of(
        case.summary,
        len(names),
        split=options.split,
        threshold=options.threshold,
        spacing=voxel_size_mm(grid),
        close_gaps=options.close_gaps,
    )
    flags = [*case.flags, *_certainty_flags(case.summary, found)]
    tissues, confidence = _measure(case)
    maps = _maps(case, found, options.measures)
    runs = even_runs(grid, range(grid.shape[0]))
    shown = fullest_slice(case.summary.labels)
    # Compression lets go of the interpreter, so the files are written side by side while the picture is drawn.
    with ThreadPoolExecutor(torch.get_num_threads()) as pool:
        writing = [
            pool.submit(
                write_nifti, folder / run.file_name(name), array[run.indices.start : run.indices.stop], run.grid
            )
            for run in runs
            for name, array in maps.items()
        ]
        if case.image is not None:
            _draw(maps, grid, names, found.threshold, shown, members[0].name, folder / "overlay.png")
        for file in writing:
            file.result()

    oriented = case.placement.origin != "none"
    pairs = [
        {"value": low * len(names) + high, "classes": [names[low], names[high]], "voxels": count}
        for (low, high), count in found.pair_counts().items()
    ]
    doubt_voxels = int(np.count_nonzero(found.doubt))
    return new_result(
        members[0].name,
        command="maps",
        flags=flags,
        confidence=confidence,
        level={"z_mm": round(float(grid.z_mm[shown]), 3) if oriented else None, "slices": grid.shape[0]},
        tissues=tissues,
        area_rule="labels",
        class_names=list(names),
        border_threshold=found.threshold,
        split=found.split,
        borders={"voxels": sum(pair["voxels"] for pair in pairs), "doubt_voxels": doubt_voxels, "pairs": pairs},
        runs=[run.to_json() for run in runs],
        oriented=oriented,
        input={
            "files": [str(file) for member in members for file in member.files],
            "image": image and str(image.absolute()),
            "class_axis": case.class_axis,
            "geometry_from": case.placement.origin,
        },
        options=options.to_json(),
    )


def _maps(case: CaseInput, found: FoundBorders, measures: Sequence[str]) -> dict[str, np.ndarray]:
    """Each file's array. Files hold 0 for the MCC of an all-zero voxel, so the summary's is changed to that."""
    summary, count = case.summary, len(case.class_names)
    maps = {
        "mcc": np.maximum(summary.mcc, 0, out=summary.mcc),
        "entropy": summary.entropy,
        "top_probability": summary.top,
        "labels": summary.labels,
        "runner_up": summary.runner_up,
        "borders": found.mask,
        "border_pairs": found.pairs.astype(np.min_scalar_type(count**2 - 1)),
        "doubt": found.doubt,
        **case.extra,
    }
    if case.image is not None:
        maps["ct"] = case.image
    if "normalised_entropy" in measures:
        maps["normalised_entropy"] = np.minimum(summary.entropy / math.log(count), 1)
    if "margin" in measures:
        maps["margin"] = summary.top - summary.second
    if "ratio" in measures:
        maps["ratio"] = np.divide(summary.second, summary.top, out=np.ones_like(summary.top), where=summary.top > 0)
    return maps


def _certainty_flags(summary: Summary, found: FoundBorders) -> list[Flag]:
    flags = []
    if empty := summary.top.size - np.count_nonzero(summary.top):
        message = f"{empty:,} voxels are 0 in every class. The maps hold 0 there, and they are never a border."
        flags.append(Flag("all_zero_voxels", message))
    if not summary.entropy.any():
        message = "Every voxel is one-hot, so these are labels and not probabilities, and the maps say nothing."
        flags.append(Flag("one_hot", message))
    elif (share := marked_share_of_edges(summary.labels, found)) < _FEWEST_MARKED_EDGES:
        message = (
            f"The model is so sharp that borders mark only {share:.0%} of the edges between its labels. "
            "Give `close_gaps` for unbroken lines, or a higher `split`."
        )
        flags.append(Flag("sharp_model", message))
    elif np.count_nonzero(found.doubt) > np.count_nonzero(found.mask):
        message = (
            "Most unsure voxels lie in thick patches, and count as doubt. If the model's edges are merely soft, as "
            "after upsampling, a lower `split` gives thin borders."
        )
        flags.append(Flag("mostly_doubt", message))
    return flags


def _measure(case: CaseInput) -> tuple[dict[str, dict[str, Any]], float | None]:
    """The numbers of each class but 0, and the mean top probability over their voxels."""
    grid, summary, count = case.placement.grid, case.summary, len(case.class_names)
    is_ct = case.image is not None and case.image.min() < _AIR_IS_BELOW_HU
    voxels, depth_mm, top, mcc, hu = np.zeros((5, count))
    for index, depth in enumerate(slice_depths_mm(grid)):
        labelled = summary.labels[index] > 0
        labels = summary.labels[index][labelled]
        in_slice = np.bincount(labels, minlength=count)
        voxels += in_slice
        depth_mm += in_slice * depth
        for total, values in ((top, summary.top), (mcc, summary.mcc), (hu, case.image if is_ct else None)):
            if values is not None:
                total += np.bincount(labels, values[index][labelled], count)

    def number(value: float, known: bool) -> float | None:
        return round(float(value), 6) if known and math.isfinite(value) else None

    oriented, one_slice = case.placement.origin != "none", grid.shape[0] == 1
    tissues = {}
    for label, name in list(enumerate(case.class_names))[1:]:
        share = 1 / voxels[label] if voxels[label] else math.nan
        tissues[name] = {
            "label": label,
            "voxels": int(voxels[label]),
            "area_cm2": number(voxels[label] * grid.axial_pixel_area_mm2 / 100, oriented and one_slice),
            "volume_cm3": number(depth_mm[label] * grid.axial_pixel_area_mm2 / 1000, oriented and not one_slice),
            "mean_hu": number(hu[label] * share, is_ct),
            "mean_mcc": number(mcc[label] * share, True),
        }
        if case.pairwise_dice is not None:
            tissues[name]["pairwise_dice"] = number(case.pairwise_dice[label], True)
    return tissues, number(top.sum() / max(voxels.sum(), 1), bool(voxels.any()))


def _draw(
    maps: dict[str, np.ndarray],
    grid: Grid,
    names: tuple[str, ...],
    threshold: float,
    index: int,
    title: str,
    path: Path,
) -> None:
    from segcert.report.overlay_picture import draw_overlay

    arrays: dict[str, Any] = {name: maps[name] for name in ("labels", "mcc", "entropy", "borders", "doubt")}
    shown = Maps(grid=grid, image=maps["ct"], class_names=names, threshold=threshold, **arrays)
    draw_overlay(shown, path, index=index, title=title, layers=True)
