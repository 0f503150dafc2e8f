import numpy as np
import pytest
from scipy import ndimage

from segcert.io.volume import Grid, Volume
from segcert.tasks.body.level.filters import box_around, running, sample_volume
from segcert.tasks.body.level.survey import shrink, take_survey

VOLUME = np.random.default_rng(0).normal(size=(14, 15, 16)).astype(np.float32)


@pytest.mark.parametrize("size", [1, 2, 5, 13])
@pytest.mark.parametrize("operation", [np.add, np.minimum])
def test_running_reduces_every_window(operation, size):
    windows = np.lib.stride_tricks.sliding_window_view(VOLUME, size, 1)
    assert running(operation, VOLUME, size, 1) == pytest.approx(operation.reduce(windows, -1), abs=1e-5)


def test_sampling_agrees_with_scipy_inside_and_beyond_the_edges():
    points = np.random.default_rng(1).uniform(-3, 18, (3, 5, 6, 7)).astype(np.float32)
    expected = ndimage.map_coordinates(VOLUME, points, order=1, mode="nearest")
    assert sample_volume(VOLUME, *points) == pytest.approx(expected, abs=1e-3)


def test_box_around():
    mask = np.zeros((5, 6), bool)
    assert box_around(mask) == np.s_[0:5, 0:6]
    mask[1, 4] = mask[2, 2] = True
    assert box_around(mask) == np.s_[1:3, 2:5]


@pytest.mark.parametrize("pixel_mm", [0.3, 0.5, 0.7, 3])
def test_integers_shrink_as_floats_do_and_metal_does_not_overflow(pixel_mm):
    voxels = np.random.default_rng(2).integers(-3000, 3000, (1, 101, 99), np.int16)
    voxels[:, 30:70, 30:70] = 30_000
    grid = Grid.axial(voxels.shape, (1, pixel_mm, pixel_mm))
    planes = shrink(Volume(voxels, grid))
    assert np.allclose(planes, shrink(Volume(voxels.astype(np.float32), grid)), atol=0.01)
    assert planes[0, 120, 120] == pytest.approx(1500)


def test_missing_values_shrink_to_air():
    voxels = np.full((1, 8, 8), np.nan, np.float32)
    assert (shrink(Volume(voxels, Grid.axial(voxels.shape, (1, 1, 1)))) == -1000).all()


def test_the_survey_interpolates_between_uneven_slices():
    grid = Grid.axial((60, 8, 8), (1, 2, 2)).take([50, 31, 30, 12, 7, 0])
    survey = take_survey(Volume(np.ones(grid.shape, np.int16) * grid.z_mm.astype(np.int16)[:, None, None], grid))
    assert survey.hu[:, 120, 120] == pytest.approx(np.arange(0, 51, 2.5), abs=1e-4)
