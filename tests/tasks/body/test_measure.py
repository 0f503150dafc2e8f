from dataclasses import replace

import numpy as np
import pytest
from segcert.tasks.body.measure import Amount, average, measure_slice, slice_depths_mm, volume_cm3

from segcert.io.volume import Grid
from segcert.tasks.body.tissues import TISSUE_NAMES

HU = np.array([[-30, -29, 150, 151], [-100, -40, 0, 0]], np.int16)
LABELS = np.array([[1, 1, 1, 1], [2, 2, 0, 0]], np.uint8)


def test_area_and_mean_are_over_the_labelled_voxels():
    found = measure_slice(HU, LABELS, TISSUE_NAMES, 50)
    assert found["muscle"] == Amount(2, 2, 2, 60.5)
    assert found["vat"] == Amount(1, 1, 1, -70)
    assert found["sat"] == Amount(0, 0, 0, None)
    assert "other" not in found


def test_the_hounsfield_cut_keeps_both_ends_and_leaves_other_classes_alone():
    found = measure_slice(HU, LABELS, ("other", "muscle", "liver"), 50, hu_cut=True)
    assert (found["muscle"].area_cm2, found["liver"].area_cm2) == (1, 1)


def test_the_range_follows_the_cut():
    hu, labels = np.tile([[50], [200]], (20, 40)), np.ones((40, 40), np.uint8)
    probabilities = np.eye(5, dtype=np.float32)[labels].transpose(2, 0, 1)
    whole, cut = (
        measure_slice(hu, labels, TISSUE_NAMES, 1, probabilities=probabilities, hu_cut=hu_cut)["muscle"]
        for hu_cut in (False, True)
    )
    assert cut.area_low_cm2 <= cut.area_cm2 == 8 <= cut.area_high_cm2 < whole.area_low_cm2


def test_slices_count_by_their_depth():
    amounts, depths = [Amount(10, 9, 11, 20), Amount(30, 29, 31, 40), Amount(0, 0, 0, None)], np.array([3, 1, 4])
    assert average(amounts, depths) == Amount(7.5, 7, 8, 30)
    assert volume_cm3(amounts, depths) == 6


def at(z_mm):
    grid = Grid.axial((len(z_mm), 4, 4), (2, 1, 1))
    grid.origins_lps[:, 2] = z_mm
    return grid


@pytest.mark.parametrize(
    ("z_mm", "depths"),
    [
        ([5], [2]),
        ([4, 2, 0], [2, 2, 2]),
        ([0, 2, 4, 40, 42, 44], [2] * 6),
        ([0, 2, 4, 8, 12, 16, 20], [2, 2, 3, 4, 4, 4, 4]),
    ],
)
def test_depths_reach_half_way_to_a_neighbour_and_never_into_a_gap(z_mm, depths):
    assert slice_depths_mm(at(z_mm)) == pytest.approx(depths)


def test_a_tilted_voxel_keeps_its_true_volume():
    grid = replace(at([0, 2, 4]), row_step_lps=np.array([0, np.cos(0.4), np.sin(0.4)]))
    true_mm3 = abs(np.linalg.det([grid.row_step_lps, grid.column_step_lps, [0, 0, 2]]))
    assert slice_depths_mm(grid) * grid.axial_pixel_area_mm2 == pytest.approx([true_mm3] * 3)
