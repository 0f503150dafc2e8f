import math
from types import SimpleNamespace

import numpy as np
import pytest

from segcert.evaluation.overlap import class_overlaps, size_agreements
from segcert.io.volume import Grid

NAMES = {1: "a", 2: "b", 3: "c"}


def test_one_slice_is_measured_in_its_plane():
    predicted, reference = np.zeros((2, 1, 20, 20), np.uint8)
    predicted[0, 2:12, 2:12], reference[0, 2:12, 2:14], reference[0, 15, 15] = 1, 1, 3
    found = class_overlaps(predicted, reference, Grid.axial((1, 20, 20), (5, 1, 3)), NAMES, solid=False, oriented=True)
    assert list(found) == ["a", "c"]
    first, missed = found.values()
    assert first.dice == pytest.approx(200 / 220)
    assert first.hausdorff95 == 6
    assert (first.predicted_size, first.reference_size, first.size_unit) == pytest.approx((3, 3.6, "cm2"))
    assert missed.dice == 0
    assert math.isnan(missed.hausdorff95)


def test_a_stack_is_measured_in_three_dimensions():
    predicted, reference = np.zeros((2, 4, 6, 6), np.uint8)
    predicted[0], reference[2] = 2, 2
    (row,) = class_overlaps(
        predicted, reference, Grid.axial((4, 6, 6), (5, 1, 2)), NAMES, solid=True, oriented=True
    ).values()
    assert (row.hausdorff95, row.mean_surface_distance) == (10, 10)
    assert (row.predicted_size, row.size_unit) == pytest.approx((0.36, "cm3"))


def test_limits_of_agreement():
    rows = [SimpleNamespace(size_unit="cm2", predicted_size=size, reference_size=10) for size in (10, 12, 14)]
    (row,) = size_agreements("a", rows)
    assert (row.bias, row.limit_low, row.limit_high) == pytest.approx((2, 2 - 3.92, 2 + 3.92))
