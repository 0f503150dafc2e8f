import numpy as np
import pytest
import torch
from scipy import ndimage, special

from segcert import certainty_maps
from segcert.certainty.borders import BORDER_REACH_SLICES, borders_of, find_borders, marked_share_of_edges, sort_unsure
from segcert.certainty.summary import Summary, summarise

ROW, COLUMN = np.mgrid[:48, :56]
RADIUS = np.hypot(ROW - 23.3, COLUMN - 26.6)


def two_sided(depth, classes=5, inner=3, outer=0):
    """Class `inner` where `depth` is positive; the logit gap is `depth`."""
    probs = np.zeros((classes, *depth.shape), np.float32)
    probs[inner], probs[outer] = special.expit(depth), special.expit(-depth)
    return probs


def pieces(mask):
    return ndimage.label(mask, np.ones([3] * mask.ndim))[1]


def is_closed(mask):
    return ndimage.label(~mask)[1] == 2


@pytest.mark.parametrize("classes", [2, 5, 118, 300])
def test_a_ring_is_the_same_thin_closed_line_for_any_class_count(classes):
    found = find_borders(two_sided(1.5 * (15 - RADIUS), classes, classes - 1), 0, split=0.75)
    np.testing.assert_array_equal(found.mask, np.abs(1.5 * (15 - RADIUS)) <= np.log(3))
    assert pieces(found.mask) == 1
    assert is_closed(found.mask)
    assert found.pair_counts() == {(0, classes - 1): found.mask.sum()}
    assert not (found.specks | found.doubt).any()


def test_border_speck_and_doubt_are_told_apart():
    probs = two_sided(2.0 * (COLUMN - 10.2), inner=1, outer=3)
    probs[:, 3, 30] = probs[:, 6, 30:33] = 0
    probs[1:3, 3, 30] = probs[1:3, 6, 30:33] = 0.5
    patch = np.hypot(ROW - 20, COLUMN - 40) < 7
    probs[:, patch] = np.array([0, 0.5, 0.5, 0, 0])[:, None]
    probs[:, 35:45, 20:30] = np.array([0.11, 0.55, 0.11, 0.11, 0.11])[:, None, None]
    probs[:, 35:45, 40:50] = 0
    found = find_borders(probs, 0, split=0.75)
    np.testing.assert_array_equal(found.mask, COLUMN == 10)
    np.testing.assert_array_equal(found.between(3, 1), found.mask)
    assert np.argwhere(found.specks).tolist() == [[3, 30], [6, 30], [6, 31], [6, 32]]
    patch[35:45, 20:30] = True
    np.testing.assert_array_equal(found.doubt, patch)


def test_each_border_of_a_junction_has_its_own_pair():
    labels = np.where(ROW < 24, 1, np.where(COLUMN < 28, 2, 0))
    found = find_borders(ndimage.gaussian_filter(np.eye(3)[labels], (1.5, 1.5, 0)), -1)
    assert pieces(found.mask) == 1
    assert not found.doubt.any()
    assert [divmod(found.pairs[at], 3) for at in ((24, 5), (24, 50), (45, 28), (5, 5))] == [
        (1, 2),
        (0, 1),
        (0, 2),
        (0, 0),
    ]


@pytest.mark.parametrize("axis", [1, 2, 3])
def test_one_slice_of_a_volume_is_a_2d_image(axis):
    probs = two_sided(15 - RADIUS)
    probs[:, 20:28, 22:30] = 0.2
    flat, volume = find_borders(probs, 0), find_borders(np.expand_dims(probs, axis), 0)
    assert flat.doubt.sum() == 64
    for name in ("mask", "pairs", "specks", "doubt"):
        np.testing.assert_array_equal(getattr(volume, name).squeeze(), getattr(flat, name))


@pytest.mark.parametrize("spacing", [None, (2.5, 1, 1), (1, 1, 6)])
def test_a_sphere_has_a_closed_shell_and_no_doubt_at_its_poles(spacing):
    radius = np.linalg.norm(np.indices((40, 40, 40)) - 19.4, axis=0)
    found = find_borders(two_sided(1.5 * (15 - radius)), 0, spacing=spacing)
    assert is_closed(found.mask)
    assert not found.doubt.any()


def test_thick_slices():
    depth = np.full((7, 30, 30), -9.0)
    depth[1, 5:15, 5:15] = 0  # A patch within one class: doubt, since no label changes.
    depth[4], depth[5:] = 0, 9  # The slice between two classes: their border, seen face on.
    found = find_borders(two_sided(depth), 0, spacing=(5, 0.8, 0.8))
    assert found.doubt.sum((1, 2)).tolist() == [0, 100, 0, 0, 0, 0, 0]
    assert found.mask.sum((1, 2)).tolist() == [0, 0, 0, 0, 900, 0, 0]
    np.testing.assert_array_equal(find_borders(two_sided(depth), 0).doubt, found.doubt)


@pytest.mark.parametrize("sharpness", [12, 1000])
def test_closing_the_gaps_of_a_sharp_model(sharpness):
    probs = two_sided(sharpness * (15 - RADIUS))
    labels = probs.argmax(0)
    assert marked_share_of_edges(labels, find_borders(probs, 0)) < 0.5
    found = find_borders(probs, 0, close_gaps=True)
    assert marked_share_of_edges(labels, found) == 1
    assert is_closed(found.mask)
    assert np.abs(RADIUS[found.mask] - 15).max() < 1
    assert list(found.pair_counts()) == [(0, 3)]
    np.testing.assert_array_equal(find_borders(probs[:, ::-1], 0, close_gaps=True).mask[::-1], found.mask)


def test_an_absolute_threshold_logits_and_tensors():
    depth = 1.5 * (15 - RADIUS)
    expected = find_borders(two_sided(depth, 2, 1), 0, split=0.7)
    found = find_borders(torch.tensor(depth)[None], 0, threshold=expected.threshold, activation="sigmoid")
    assert found.split == pytest.approx(0.7)
    assert torch.equal(found.mask, torch.from_numpy(expected.mask))
    assert found.pair_counts() == expected.pair_counts()


def test_from_stored_maps_and_from_any_mask():
    probs = two_sided(15 - RADIUS)
    probs[:, 20:28, 22:30] = 0.2
    expected, maps = find_borders(probs, 0), certainty_maps(probs, 0)
    np.testing.assert_array_equal(borders_of(Summary(*maps), 5).mask, expected.mask)
    sorted_masks = sort_unsure(maps.mcc <= expected.threshold)
    np.testing.assert_array_equal(sorted_masks, [expected.mask, expected.specks, expected.doubt])


@pytest.mark.parametrize("thickness", [0.7, 1, 2, 5])
@pytest.mark.parametrize("smoothness", [0.7, 2, 4, 9])
def test_a_part_with_its_context_equals_the_whole(smoothness, thickness):
    field = np.random.default_rng(0).normal(size=(3, 90, 24, 24))
    field = ndimage.gaussian_filter(field, (0, smoothness, smoothness, smoothness))
    summary = summarise((3 * field / field.std()).astype(np.float32), 0, "softmax", detail=True)
    options = {"spacing": (thickness, 1, 1), "close_gaps": True}
    whole = borders_of(summary, 3, **options)
    for start in range(0, 90, 15):
        first = max(start - BORDER_REACH_SLICES, 0)
        context = slice(first, start + 10 + BORDER_REACH_SLICES)
        part = borders_of(Summary(*(field[context] for field in summary)), 3, **options)
        for name in ("mask", "pairs", "specks", "doubt"):
            np.testing.assert_array_equal(getattr(part, name)[start - first :][:10], getattr(whole, name)[start:][:10])


@pytest.mark.parametrize("shape", [(30, 30), (9, 30, 30), (0, 30)])
def test_an_image_with_nothing_unsure(shape):
    found = find_borders(two_sided(np.full(shape, 9.0)), 0)
    assert found.mask.shape == shape
    assert not (found.mask | found.specks | found.doubt).any()


def test_bad_calls():
    probs = two_sided(15 - RADIUS)
    with pytest.raises(ValueError, match="batch"):
        find_borders(probs[None, :, None], 1)
    with pytest.raises(ValueError, match="2 positive sizes"):
        find_borders(probs, 0, spacing=(1, 1, 1))
    with pytest.raises(ValueError, match="different classes"):
        find_borders(probs, 0).between(1, 5)
