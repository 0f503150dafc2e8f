from dataclasses import replace

import numpy as np
import pytest

from segcert import Calibration, Grid, Prediction, Volume, measure
from segcert.tasks.body.tissues import TISSUE_NAMES
from segcert.tasks.totals import slice_depths_mm

HU = np.array([[[-30, -29, 150, 151], [-100, -40, 0, 0]]], np.int16)
LABELS = np.array([[[1, 1, 1, 1], [2, 2, 0, 0]]], np.uint8)


def predicted(hu, probabilities, names=TISSUE_NAMES, **more):
    """Pixels of half a square centimetre."""
    scan = Volume(hu, Grid.axial(hu.shape, (2, 5, 10)))
    return Prediction(scan, np.moveaxis(np.float32(probabilities), -1, 0), names, **more)


def test_area_and_mean_are_over_the_labelled_voxels_within_the_range_whose_ends_count():
    prediction = predicted(HU, np.eye(5)[LABELS])
    whole, cut = measure(prediction, hu_cut=False), measure(prediction)
    assert [(one.area_cm2, one.mean_hu) for one in cut.values()] == [(1, 60.5), (0.5, -100), (0, None), (0, None)]
    assert (whole["muscle"].area_cm2, whole["vat"].area_cm2, whole["vat"].voxels) == (2, 1, 2)
    assert measure(predicted(HU, np.eye(3)[LABELS], ("other", "muscle", "liver")))["liver"].area_cm2 == 1


def test_only_a_calibrated_model_has_ranges_and_only_for_the_rule_and_the_kind_that_it_was_fitted_on():
    sure, likely, possible = ([1 - p, p] for p in (0.99, 0.6, 0.1))
    probabilities = np.array([[[sure, sure, sure, likely, possible, likely]]])
    hu, names = np.array([[[40] * 5 + [200]]], np.int16), ("other", "muscle")
    facts = {"cases": 9, "references_sha256": "", "dimensions": 2, "coverage": 0.9, "temperature": 1}
    fitted = {"counted_size": {"power": 1, "below": -1, "above": 2}, "dice": {"intercept": 1, "slope": 1, "error": 0}}
    calibration = Calibration(class_names=names, classes={"muscle": {"cases": 9, **fitted}}, **facts)
    prediction = predicted(hu, probabilities, names, calibration=calibration)
    muscle = measure(prediction)["muscle"]  # Half a voxel is in doubt, and half is always added: a scale of 4 / 5.
    assert (muscle.area_low_cm2, muscle.area_cm2, muscle.area_high_cm2) == pytest.approx((1.6, 2, 2.8))
    assert muscle.estimated_dice == pytest.approx(1 - 0.9 / 10.9, abs=1e-5)
    assert measure(prediction, hu_cut=False)["muscle"].area_low_cm2 is None
    assert measure(predicted(hu, probabilities, names))["muscle"].area_low_cm2 is None
    several = predicted(hu.repeat(2, 0), probabilities.repeat(2, 0), names, calibration=calibration)
    assert (measure(several)["muscle"].volume_low_cm3, measure(several)["muscle"].estimated_dice) == (None, None)


def test_an_over_confident_models_cases_keep_their_order():
    def confidence(doubt):
        return measure(predicted(np.zeros((1, 1, 1), np.int16), [[[[doubt, 1]]]], ("a", "b")))["b"].confidence

    assert confidence(2e-9) < confidence(1e-9) < 1


def test_confidence_is_the_dice_that_the_probabilities_expect():
    probabilities = [[[[0.4, 0.6, 0], [0.7, 0.3, 0], [0, 0, 1]]]]
    found = measure(predicted(np.zeros((1, 1, 3), np.int16), probabilities, ("a", "b", "c")))
    assert (found["b"].confidence, found["c"].confidence) == (pytest.approx(2 * 0.6 / (0.9 + 1), abs=1e-6), 1)


def test_several_slices_have_a_volume_and_no_area():
    muscle = measure(predicted(np.tile(HU, (3, 1, 1)), np.eye(5)[np.tile(LABELS, (3, 1, 1))]))["muscle"]
    assert (muscle.volume_cm3, muscle.area_cm2, muscle.voxels) == (0.6, None, 6)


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
