from dataclasses import replace

import numpy as np
import pytest

from segcert.report.section import Section, fullest_slice, highest_entropy
from tests.report.helpers import disc_prediction, maps_of


def test_entropy_borders_have_as_many_voxels_as_mcc_borders():
    section = Section(maps_of(disc_prediction()), 0)
    assert section.entropy_borders.sum() == section.borders.sum() == section.border_voxels > 100


def test_highest_entropy_passes_over_doubt():
    entropy, doubt = np.array([0.1, 0.9, 0.5, 0.7]), np.array([False, True, False, False])
    assert highest_entropy(entropy, 2, outside=doubt).tolist() == [False, False, True, True]
    assert not highest_entropy(entropy, 0).any()


def test_fullest_slice_prefers_the_middle():
    assert fullest_slice(np.array([[1, 1], [0, 1], [0, 0]])) == 0
    assert fullest_slice(np.zeros((5, 2))) == 2


def test_sides_follow_the_grid():
    maps = maps_of(disc_prediction())
    assert Section(maps, 0).sides == ("R", "L", "A", "P")
    coronal = Section(replace(maps, grid=replace(maps.grid, row_step_lps=np.array([0, 0, -2.0]))), 0)
    assert (coronal.sides, coronal.position) == (("R", "L", "S", "I"), "")
    made_up = Section(replace(maps, oriented=False), 0)
    assert (made_up.sides, made_up.position) == (None, "")


def test_the_crop_keeps_body_that_was_not_segmented():
    maps = maps_of(disc_prediction())
    nothing = np.zeros_like(maps.labels)
    section = Section(replace(maps, labels=nothing, borders=nothing), 0)
    assert np.count_nonzero(section.grey) == np.count_nonzero(maps.image > -1000)
    assert section.grey.size < maps.labels.size


def test_zoom_goes_to_the_centre_given():
    maps = maps_of(disc_prediction())
    whole, zoomed = Section(maps, 0), Section(maps, 0, zoom=10, centre=(0.33, 0.33))
    assert zoomed.extent_mm[0] == pytest.approx(whole.extent_mm[0] / 10, abs=2)
    assert (zoomed.labels == 1).all()


def test_an_image_that_is_not_ct_gets_its_own_window():
    maps = maps_of(disc_prediction())
    section = Section(replace(maps, image=(maps.image + 1000) / 1050), 0)
    assert not section.is_ct
    assert (section.grey.min(), section.grey.max()) == (0, 255)
