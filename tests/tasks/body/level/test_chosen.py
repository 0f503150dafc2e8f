import numpy as np
import pytest

from segcert.errors import InputError
from segcert.io.volume import Grid, Volume
from segcert.tasks.body.level import Level, level_at
from segcert.tasks.body.level.chosen import gap_flags


def scan_at(z_mm):
    grid = Grid.axial((100, 2, 2), (1, 1, 1)).take(z_mm)
    return Volume(np.zeros(grid.shape, np.int16), grid)


def test_a_given_height_takes_the_nearest_slice():
    level = level_at(scan_at([9, 6, 3, 0]), 5)
    assert (level.index, level.z_mm, level.source, level.flags) == (1, 6, "given", ())
    assert level.to_json()["endplates_z_mm"] is None
    with pytest.raises(InputError, match="outside the scan"):
        level_at(scan_at([9, 6, 3, 0]), 20)


def test_only_a_single_slice_needs_no_height():
    assert level_at(scan_at([7])).z_mm == 7
    with pytest.raises(ValueError, match="needs z_mm"):
        level_at(scan_at([7, 8]))


@pytest.mark.parametrize(
    ("resumes", "z_mm", "serious"), [(40, 25, [True]), (15, 12, [False]), (40, 9, []), (40, 4, [])]
)
def test_gaps(resumes, z_mm, serious):
    flags = gap_flags(scan_at([0, 3, 6, 9, resumes, resumes + 3, resumes + 6]).grid, z_mm)
    assert [flag.serious for flag in flags] == serious


def test_body_indices_run_from_the_feet_up():
    grid = scan_at([40, 30, 20, 10, 0]).grid
    assert Level(2, 20, "mask", endplates_z_mm=(7, 33)).body_indices(grid) == [3, 2, 1]
    assert Level(2, 20, "given").body_indices(grid) == [2]
