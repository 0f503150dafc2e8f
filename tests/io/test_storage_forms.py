"""One anatomy, stored in many ways, has one muscle area. `pytest -s` shows each deviation."""

from dataclasses import replace

import numpy as np
import pytest
import SimpleITK as sitk
from pydicom import uid
from scipy import ndimage

from segcert.io.volume import Grid, Volume
from segcert.models.segmenter import Segmenter
from segcert.tasks.body.scan import read_scan
from segcert.tasks.body.tissues import MUSCLE
from segcert.training.phantom import make_phantom
from tests.io.helpers import as_nifti, enhanced, in_syntax, restored, save, slices_of, tilted


def resampled(scan, rows, columns):
    """The same field of view in another matrix."""
    grid = scan.grid
    down, across = grid.rows / rows, grid.columns / columns
    voxels = ndimage.zoom(scan.voxels, (1, 1 / down, 1 / across), order=3, mode="nearest", grid_mode=True)
    steps = {"row_step_lps": grid.row_step_lps * down, "column_step_lps": grid.column_step_lps * across}
    return replace(scan, voxels=voxels, grid=replace(grid, rows=rows, columns=columns, **steps))


def cut_at_a_tilt(scan, degrees):
    """Through a body that is alike at every z, a tilted slice is longer from front to back."""
    grid, rows = scan.grid, round(scan.grid.rows / np.cos(np.radians(degrees)))
    longer = resampled(scan, rows, grid.columns)
    return tilted(replace(longer, grid=replace(grid, rows=rows)), degrees)


def padded(scan):
    voxels = scan.voxels.copy()
    rows, columns = np.ogrid[-1:1:512j, -1:1:512j]
    voxels[:, (rows**2 + columns**2 > 1) & (voxels[0] < -900)] = -3024
    return replace(scan, voxels=voxels)


def stored_forms(scan, folder):
    changes = {
        "feet first": restored(scan, flip_columns=True),
        "prone": restored(scan, flip_rows=True, flip_columns=True),
        "transposed": restored(scan, transpose=True, flip_rows=True),
        "padded": padded(scan),
        "768 x 768": resampled(scan, 768, 768),
        "400 x 400": resampled(scan, 400, 400),
        "384 x 512": resampled(scan, 384, 512),
        "640 x 384, transposed": restored(resampled(scan, 640, 384), transpose=True),
        "tilted by 20 degrees": cut_at_a_tilt(scan, 20),
    }
    paths = {name: save(slices_of(changed_scan), folder / name)[0] for name, changed_scan in changes.items()}
    (paths["enhanced JPEG-LS"],) = save([in_syntax(enhanced(slices_of(scan)), uid.JPEGLSLossless)], folder / "jls")
    as_nifti(scan, (2, 0, 1), (1, -1, -1)).to_filename(folder / "scan.nii")
    paths["NRRD"] = folder / "scan.nrrd"
    sitk.WriteImage(sitk.ReadImage(folder / "scan.nii"), paths["NRRD"])
    return paths


@pytest.mark.parametrize("name", ["phantom", "cbct_l3"])
def test_muscle_area_is_the_same_within_one_and_a_half_percent(tmp_path, request, name):
    if name == "phantom":
        scan = Volume(make_phantom(0).hu[None].astype(np.int16), Grid.axial((1, 512, 512), (3, 0.8, 0.8)))
    else:
        scan = read_scan(request.getfixturevalue("shared_data") / "slices" / "images" / f"{name}.nii.gz")
    segmenter = Segmenter(device="cpu")

    def muscle_mm2(volume):
        return (segmenter.predict(volume).labels == MUSCLE).sum() * volume.grid.axial_pixel_area_mm2

    expected = muscle_mm2(scan)
    deviations = {
        form: muscle_mm2(read_scan(path)) / expected - 1 for form, path in stored_forms(scan, tmp_path).items()
    }
    print(name, {form: f"{deviation:+.2%}" for form, deviation in deviations.items()})
    assert expected > 5000
    assert {form: deviation for form, deviation in deviations.items() if abs(deviation) > 0.015} == {}
