"""Soft edges are borders, and patches are not."""

import numpy as np
import pytest
import torch
from scipy import ndimage, special
from torch.nn.functional import avg_pool2d, interpolate

from segcert import find_borders
from segcert.certainty.borders import borders_of
from segcert.certainty.shapes import tiny_islands, widen
from segcert.certainty.summary import summarise

ROW, COLUMN = np.mgrid[:96, :120]
RADIUS = np.hypot(ROW - 47.3, COLUMN - 58.6)


def borders(share, classes=2, **options):
    """`share` is the probability of the last class, and class 0 has the rest."""
    probs = np.zeros((classes, *share.shape), np.float32)
    probs[0], probs[-1] = 1 - share, share
    return find_borders(probs, 0, **options)


def unsure(share, split=0.85):
    return np.abs(share - 0.5) <= split - 0.5


@pytest.mark.parametrize("classes", [2, 118])
@pytest.mark.parametrize("split", [0.7, 0.85, 0.97])
@pytest.mark.parametrize(
    "share",
    [
        *(special.expit((COLUMN - 60.2) / width) for width in (1.5, 4, 12)),
        special.expit((30 - RADIUS) / 4),
        special.expit((COLUMN + 0.8 * ROW - 100.1) / 5),
        np.clip((COLUMN - 20.1) / 77, 0, 1),
        special.ndtr((ROW - 40) / 9),
    ],
)
def test_a_smooth_ramp_is_all_border(share, split, classes):
    found = borders(share, classes, split=split)
    assert (found.mask != unsure(share, split)).mean() < 0.001
    assert not found.doubt.any()
    assert list(found.pair_counts()) == [(0, classes - 1)]


@pytest.mark.parametrize("axis", [0, 1, 2])
@pytest.mark.parametrize("spacing", [None, (4, 1, 1)])
def test_a_wide_ramp_along_any_axis_of_a_volume(axis, spacing):
    share = np.moveaxis(np.broadcast_to(np.linspace(0, 1, 64), (12, 12, 64)), 2, axis)
    np.testing.assert_array_equal(borders(share, spacing=spacing).mask, unsure(share))


@pytest.mark.parametrize("whole", [False, True])
def test_a_small_soft_ball_has_no_doubt_in_the_corners_of_its_band(whole):
    share = 0.99 * np.exp(-0.5 * (np.linalg.norm(np.indices((40, 40, 40)) - 19.4, axis=0) / 6) ** 2)
    found = borders_of(summarise(np.float32([1 - share, share]), 0, detail=True), 2, whole=whole)
    np.testing.assert_array_equal(found.mask, unsure(share))


def test_a_model_that_is_soft_within_slices_and_sharp_across_them():
    share = np.stack([special.expit((radius - RADIUS) / 3) for radius in (15, 25, 35, 25)])
    np.testing.assert_array_equal(borders(share, spacing=(5, 1, 1)).mask, unsure(share))


@pytest.mark.parametrize("coarseness", [2, 3, 4, 6])
def test_coarse_layers_keep_their_borders(coarseness):
    labels = torch.from_numpy(np.digitize(RADIUS, [18, 26, 40]))
    probs = torch.eye(4)[labels].movedim(-1, 0)[None]
    coarse = interpolate(avg_pool2d(probs, coarseness), scale_factor=coarseness, mode="bilinear")[0].numpy()
    found, labels = find_borders(coarse, 0), coarse.argmax(0)
    assert (found.mask[1:] | found.mask[:-1])[labels[1:] != labels[:-1]].mean() > 0.95
    assert found.doubt.sum() < 0.1 * found.mask.sum()


@pytest.mark.parametrize("size", [1.5, 2.5, 4, 12])
@pytest.mark.parametrize("volume", [False, True])
def test_a_lesion_that_never_wins_is_doubt(size, volume):
    radius = np.hypot(RADIUS, np.arange(-6, 7)[:, None, None]) if volume else RADIUS
    share = 0.45 * np.exp(-0.5 * (radius / size) ** 2)
    found = borders(share)
    assert not found.mask.any()
    np.testing.assert_array_equal(found.doubt, unsure(share))


def test_a_lesion_that_barely_wins_is_doubt_and_a_sure_one_has_a_border():
    bump = np.exp(-0.5 * (RADIUS / 9) ** 2)
    assert not borders(0.6 * bump).mask.any()
    assert not borders(0.99 * bump).doubt.any()


@pytest.mark.parametrize("blur", [0, 1, 2.5])
@pytest.mark.parametrize("plateau", ["flat", "noisy", "tilted", "leaning"])
def test_a_plateau_between_two_classes_stays_doubt(plateau, blur):
    noise = np.random.default_rng(0).normal(0, 0.04, ROW.shape)
    level = {"flat": 0.5, "noisy": 0.5 + noise, "tilted": 0.5 + (COLUMN - 60) / 2000, "leaning": 0.6}[plateau]
    share = ndimage.gaussian_filter(np.where(RADIUS < 20, level, special.expit((COLUMN - 60.2) / 2)), blur)
    found = borders(share)
    assert found.doubt[RADIUS < 15].mean() > 0.95
    assert found.mask[[0, -1], 60].all()


def test_the_same_half_hearted_blob_is_doubt_among_sharp_edges_and_a_border_among_soft_ones():
    blob = 0.75 * np.exp(-0.5 * (RADIUS / 4) ** 2)
    assert not borders(blob).doubt.any()
    assert borders(np.where(RADIUS > 10, 1, blob)).doubt[RADIUS < 5].all()


def test_flips_and_turns_change_nothing():
    field = ndimage.gaussian_filter(np.random.default_rng(1).normal(size=(3, 30, 30, 30)), (0, 3, 3, 3))
    probs = special.softmax(3 * field / field.std(), 0).astype(np.float32)
    found, turned = find_borders(probs, 0), find_borders(probs[:, ::-1].transpose(0, 3, 1, 2), 0)
    assert found.mask.any()
    assert found.doubt.any()
    for name in ("mask", "doubt", "specks"):
        np.testing.assert_array_equal(getattr(turned, name), getattr(found, name)[::-1].transpose(2, 0, 1))


@pytest.mark.parametrize("shape", [(60, 70), (20, 21, 22), (1, 40, 40)])
@pytest.mark.parametrize("density", [0, 0.02, 0.08, 0.3, 1])
def test_shapes_against_scipy(shape, density):
    mask = np.random.default_rng(0).random(shape) < density
    islands, _ = ndimage.label(mask, np.ones([3] * mask.ndim))
    np.testing.assert_array_equal(tiny_islands(mask), mask & (np.bincount(islands.ravel())[islands] <= 3))
    few = mask & (islands % 20 == 1)
    np.testing.assert_array_equal(widen(few, 8), ndimage.maximum_filter(few, 17))
