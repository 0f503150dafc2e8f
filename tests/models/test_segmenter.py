from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy import ndimage

from segcert import Grid, InputError, Segmenter, Volume, mcc, read_scan
from segcert.evaluation.scores import dice
from segcert.models.model_files import BUNDLED_MODEL
from segcert.training.phantom import make_phantom
from tests.models.helpers import volume_of


@pytest.fixture(scope="module")
def segmenter():
    return Segmenter(device="cpu")


@pytest.fixture(scope="module")
def phantom():
    return make_phantom(3, size=None, pixel_mm=1.0)


@pytest.fixture(scope="module")
def upright(segmenter, phantom):
    return segmenter.predict(volume_of(phantom.hu))


def test_the_bundled_model_segments_a_phantom(upright, phantom):
    assert upright.probabilities.shape == (5, 1, *phantom.hu.shape)
    np.testing.assert_allclose(upright.probabilities.sum(0), 1, atol=1e-5)
    np.testing.assert_allclose(upright.mcc, mcc(upright.probabilities, 0), atol=2e-5)
    assert min(dice(upright.labels[0] == label, phantom.labels == label) for label in (1, 2, 3)) > 0.93


def test_the_bundle_is_at_most_ten_megabytes():
    assert 0 < sum(path.stat().st_size for path in BUNDLED_MODEL.rglob("*") if path.is_file()) <= 10e6


@pytest.mark.parametrize("row_sign", [1, -1])
@pytest.mark.parametrize("transposed", [False, True])
def test_storage_order_does_not_change_the_labels(segmenter, phantom, upright, row_sign, transposed):
    def stored(image):
        return image[::row_sign, ::-1].T if transposed else image[::row_sign, ::-1]

    steps = [np.array([0.0, row_sign, 0]), np.array([-1.0, 0, 0])][:: -1 if transposed else 1]
    hu = stored(phantom.hu)
    found = segmenter.predict(Volume(hu[None], Grid(*hu.shape, *steps, np.zeros((1, 3)))))
    np.testing.assert_array_equal(found.labels[0], stored(upright.labels[0]))


@pytest.mark.parametrize("spacing", [(0.5, 0.5), (1.4, 0.7), (2.0, 2.0)])
def test_pixel_size_does_not_change_the_muscle_area(segmenter, phantom, upright, spacing):
    hu = ndimage.zoom(phantom.hu, 1 / np.array(spacing), order=1, grid_mode=True, mode="nearest")
    muscle_share = np.mean(segmenter.predict(volume_of(hu, (3, *spacing))).labels == 1)
    assert muscle_share == pytest.approx(np.mean(upright.labels == 1), rel=0.015)


def test_an_image_turned_within_its_plane_is_straightened(segmenter, phantom):
    hu, labels = (
        ndimage.rotate(image, 40, order=order, cval=fill)
        for image, order, fill in ((phantom.hu, 1, -1000), (phantom.labels, 0, 0))
    )
    cos, sin = np.cos(np.radians(40)), np.sin(np.radians(40))
    grid = Grid(*hu.shape, np.array([-sin, cos, 0]), np.array([cos, sin, 0]), np.zeros((1, 3)))
    assert dice(segmenter.predict(Volume(hu[None], grid)).labels[0] == 1, labels == 1) > 0.94


def test_a_slice_gives_the_same_result_alone_and_in_a_stack(segmenter, phantom, upright):
    stack = volume_of([np.full_like(phantom.hu, -1000), phantom.hu, phantom.hu[:, ::-1]])
    descending = replace(stack, grid=stack.grid.take([2, 1, 0]))
    found = segmenter.predict(descending)
    np.testing.assert_allclose(found.probabilities[:, 1], upright.probabilities[:, 0], atol=1e-3)
    assert not found.labels[0].any()


def test_test_time_augmentation_agrees_with_the_plain_run(segmenter, upright):
    found = segmenter.predict(upright.scan, tta=True)
    assert dice(found.labels == 1, upright.labels == 1) > 0.98
    assert 0.95 < found.pairwise_dice[1] < 1
    assert found.mutual_information.shape == found.labels.shape
    assert found.mutual_information.max() > 0.01


def test_areas_on_the_real_series(segmenter, real_series):
    scan = read_scan(real_series("cbct"), z=219)
    areas = np.bincount(segmenter.predict(scan).labels.ravel()) * scan.grid.axial_pixel_area_mm2 / 100
    assert areas[1:4] == pytest.approx([214.7, 112.5, 240.1], rel=0.04)


@pytest.mark.parametrize(
    ("scan", "message"),
    [
        (volume_of(np.full((8, 8), np.nan)), "NaN"),
        (np.zeros((1, 8, 8)), r"ndarray.*Volume\(array, Grid.axial"),
        (volume_of(np.zeros((64, 64)), (1, 100, 100)), "pixel size"),
        (
            Volume(np.zeros((1, 8, 8)), Grid(8, 8, np.array([0, 0, -1.0]), np.array([1.0, 0, 0]), np.zeros((1, 3)))),
            "not axial",
        ),
    ],
)
def test_unusable_scans_are_refused(segmenter, scan, message):
    with pytest.raises(InputError, match=message):
        segmenter.predict(scan)


@pytest.mark.parametrize(("device", "message"), [("tpu", "Unknown device"), ("cuda:99", "PyTorch finds")])
def test_a_missing_device_is_named(device, message):
    with pytest.raises(InputError, match=message):
        Segmenter(device=device)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")
def test_a_gpu_gives_the_same_labels(upright):
    assert np.mean(Segmenter(device="cuda").predict(upright.scan).labels == upright.labels) > 0.999
