import numpy as np
import pytest

from segcert.tasks.body.quality import check_range, look_outside_range
from tests.tasks.body.level.helpers import between, phantom


def test_the_chest_is_outside_and_the_lumbar_spine_is_not():
    outside, z_mm = look_outside_range(phantom()), phantom().grid.z_mm
    assert outside[z_mm > 160].all()
    assert not outside[np.abs(z_mm) < 60].any()
    assert check_range(outside, z_mm).serious


def test_a_lumbar_slab_is_not_flagged():
    slab = between(phantom(), -50, 70)
    assert check_range(look_outside_range(slab), slab.grid.z_mm) is None


@pytest.mark.parametrize("step", [1, -1])
def test_the_flag_says_how_much_and_where_but_passes_over_a_stray_slice(step):
    z_mm = np.arange(0, 200, 5.0)
    outside = (z_mm < 20) | (z_mm == 80) | (z_mm >= 170)
    flag = check_range(outside[::step], z_mm[::step])
    assert flag.code == "outside_range"
    assert flag.message.startswith("10 of 40 slices (25%), at z = 0 to 15 and 170 to 195 mm")
    assert check_range(z_mm == 80, z_mm) is None


def test_a_lone_slice_outside_is_flagged():
    assert check_range(np.array([True]), np.array([3.0])).message.startswith("1 of 1")
