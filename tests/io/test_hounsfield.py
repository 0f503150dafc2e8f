import numpy as np
import pytest
from PIL import Image

from segcert.errors import InputError
from segcert.io.hounsfield import finish_hounsfield
from segcert.tasks.body.scan import read_scan
from tests.io.helpers import make_scan

WRONG = {
    "no intercept": lambda hu: hu + 1024,
    "no intercept, padded": lambda hu: np.where(np.arange(hu.shape[-1]) < 3, -2000, hu + 1024),
    "intercept twice": lambda hu: hu - 1024,
    "slope of 10": lambda hu: hu * 10,
    "slope of 0.1": lambda hu: hu / 10,
    "sign misread": lambda hu: hu.astype(np.int16).astype(np.uint16),
    "bytes swapped": lambda hu: hu.astype(np.int16).byteswap(),
    "windowed through fat": lambda hu: np.clip(hu, -100, 200),
    "8 bits": lambda hu: np.clip((hu + 175) / 450 * 255, 0, 255),
    "z-scores": lambda hu: (hu - hu.mean()) / hu.std(),
    "a mask": lambda hu: hu > 0,
    "blank": lambda hu: hu * 0,
    "NaN": lambda hu: np.where(hu < -900, np.nan, hu),
}
RIGHT = {
    "as it is": lambda hu: hu,
    "windowed": lambda hu: np.clip(hu, -175, 275),
    "nothing but air": lambda hu: np.minimum(hu, -990),
    "no air in view": lambda hu: np.where(hu < -200, 40, hu),
    "metal": lambda hu: np.where(hu > 600, 30000, hu),
    "heavy noise": lambda hu: hu + np.random.default_rng(0).normal(0, 150, hu.shape),
    "blurred padding": lambda hu: np.where(hu < -900, np.random.default_rng(0).normal(-3024, 200, hu.shape), hu),
    "mostly padding": lambda hu: np.where(hu < -900, -3024, hu),
}


@pytest.fixture(params=["phantom", "cbct_l3", "colono_l3", "lihc_l3"])
def hu(request):
    if request.param == "phantom":
        return make_scan().voxels.astype(np.float32)
    path = request.getfixturevalue("shared_data") / "slices" / "images" / f"{request.param}.nii.gz"
    return read_scan(path).voxels.astype(np.float32)


def test_values_that_cannot_be_hounsfield_units(hu):
    passed = []
    for name, change in WRONG.items():
        try:
            finish_hounsfield(change(hu).astype(np.float32))
            passed.append(name)
        except InputError as error:
            assert "Hounsfield" in str(error)
    assert passed == []


def test_unusual_ct_is_kept(hu):
    for name, change in RIGHT.items():
        voxels = change(hu).astype(np.float32)
        expected = np.where(voxels <= -1500, -1000, voxels)
        flags = finish_hounsfield(voxels)
        assert [flag.code for flag in flags] == (["windowed"] if name == "windowed" else [])
        np.testing.assert_array_equal(voxels, expected, err_msg=name)


def test_no_real_slice_is_refused(shared_data):
    slices = [
        np.asarray(Image.open(path))[None] / 255 * 450 - 175 for path in (shared_data / "other_levels").glob("*.png")
    ]
    slices += np.split(read_scan(shared_data / "volumes" / "chest_cmb.nii.gz").voxels, [1, 2, 20, 21])
    assert len(slices) > 80
    for voxels in slices:
        finish_hounsfield(voxels)
