import json

import numpy as np
from PIL import Image, ImageColor
from scipy import ndimage

from segcert.certainty.borders import borders_of
from segcert.certainty.summary import summarise
from segcert.io.nifti import write_nifti
from segcert.io.volume import Grid, Volume
from segcert.models.prediction import Prediction
from segcert.report.section import Maps
from segcert.tasks.body.tissues import TISSUE_NAMES


def soft(labels, classes=5, blur=1.0):
    """Probabilities (class, slice, row, column) that blur `labels` within each slice."""
    return np.stack([ndimage.gaussian_filter(np.float32(labels == n), (0, blur, blur)) for n in range(classes)])


def disc_prediction(slices=1, spacing_mm=(5, 2, 2)):
    """A round body of SAT, 160 mm wide, with muscle at the patient's front right that grows from slice to slice."""
    grid = Grid.axial((slices, round(200 / spacing_mm[1]), round(200 / spacing_mm[2])), spacing_mm)
    index, row, column = np.indices(grid.shape)
    y, x = (row + 0.5) * spacing_mm[1] - 100, (column + 0.5) * spacing_mm[2] - 100
    labels = np.where(np.hypot(x + 30, y + 30) < 15 + 3 * index, 1, 3 * (np.hypot(x, y) < 80))
    hu = np.array([-1000, 50, 0, -100], np.int16)[labels]
    return Prediction(Volume(hu, grid), soft(labels), TISSUE_NAMES)


def maps_of(prediction):
    summary = summarise(prediction.probabilities, 0, detail=True)
    found = borders_of(summary, len(prediction.class_names), spacing=(100, 1, 1))
    scan, names = prediction.scan, prediction.class_names
    return Maps(scan.grid, *summary[:3], found.mask, names, found.threshold, scan.voxels, found.doubt)


def write_case(folder, prediction, **fields):
    """A case folder with the maps that `overlay` and `evaluate` read."""
    maps, top = maps_of(prediction), prediction.probabilities.max(axis=0)
    folder.mkdir(parents=True)
    arrays = {name: getattr(maps, name) for name in ("labels", "mcc", "entropy", "borders", "doubt")}
    for name, array in {**arrays, "ct": maps.image, "top_probability": top}.items():
        write_nifti(folder / f"{name}.nii.gz", array, maps.grid)
    result = {"format_version": 1, "command": "infer", "case": folder.name, "status": "ok", "flags": []}
    result |= {"class_names": maps.class_names, "border_threshold": maps.threshold, **fields}
    (folder / "result.json").write_text(json.dumps(result))
    return folder


def pixels(path):
    with Image.open(path) as picture:
        return np.asarray(picture.convert("RGB"))


def painted(path, colour):
    return (pixels(path) == ImageColor.getrgb(colour)).all(axis=-1)
