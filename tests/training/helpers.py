from functools import cache

import numpy as np

from segcert import Grid, Volume
from segcert.io.nifti import write_nifti
from segcert.io.volume import ScanInfo
from segcert.training.phantom import make_phantom


@cache
def labelled_scan(seed, patient=None):
    phantom = make_phantom(seed, size=192, pixel_mm=2.0)
    grid = Grid.axial((1, 192, 192), (3, 2, 2))
    return Volume(np.rint(phantom.hu[None]).astype(np.int16), grid, ScanInfo(patient_id=patient)), phantom.labels[None]


def write_pairs(folder, names, relabel=lambda labels: labels):
    for part in ("images", "labels"):
        (folder / part).mkdir(parents=True, exist_ok=True)
    for seed, name in enumerate(names):
        scan, labels = labelled_scan(seed)
        write_nifti(folder / "images" / f"{name}.nii.gz", scan.voxels, scan.grid)
        write_nifti(folder / "labels" / f"{name}.nii.gz", relabel(labels), scan.grid)
    return folder
