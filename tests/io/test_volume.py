import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from segcert.errors import InputError
from tests.io.helpers import at_z, make_scan, restored


def grid_at(z, usual_step=3.0):
    return at_z(make_scan(len(z), step=usual_step), z).grid


@pytest.mark.parametrize(
    ("z", "runs", "gaps"),
    [
        ([0], [[0]], []),
        ([9, 6, 3], [[9, 6, 3]], []),
        ([0, 3, 9, 12], [[0, 3], [9, 12]], [(3, 9)]),
        ([0, 30, 33, 36], [[0], [30, 33, 36]], [(0, 30)]),
        ([0, 3, 6, 12, 18, 21], [[0, 3, 6], [12], [18, 21]], [(6, 12), (12, 18)]),
        ([0, 3, 6, 11, 16, 21, 26], [[0, 3], [6, 11, 16, 21, 26]], []),
        ([0, 3, 6, 8], [[0, 3, 6], [8]], []),
        ([0, 3.04, 5.97, 9], [[0, 3.04, 5.97, 9]], []),
    ],
)
def test_even_runs_and_gaps(z, runs, gaps):
    grid = grid_at(z)
    assert [grid.z_mm[run].tolist() for run in grid.even_runs()] == runs
    assert grid.gaps_mm() == gaps


@given(st.lists(st.sampled_from([3, 3, 3, 3.1, 3.2, 2, 5, 6, 40]), max_size=40))
def test_runs_hold_every_slice_once_and_each_fits_an_affine(steps):
    grid = grid_at(np.cumsum([0, *steps]))
    runs = grid.even_runs()
    assert [index for run in runs for index in run] == list(range(len(steps) + 1))
    for z in (grid.z_mm[run] for run in runs):
        assert np.abs(z - np.linspace(z[0], z[-1], len(z))).max() <= 0.13
        assert np.diff(z).max(initial=0) < 40


def test_index_at():
    grid = grid_at([9, 6, 3])
    assert [grid.index_at(z) for z in (10.4, 7, 2)] == [0, 1, 2]
    for z in (11, float("nan")):
        with pytest.raises(InputError, match="3 to 9 mm"):
            grid.index_at(z)


@given(st.booleans(), st.booleans(), st.booleans())
def test_display_undoes_any_storage_order(flip_rows, flip_columns, transpose):
    scan = make_scan(1)
    stored = restored(scan, flip_rows=flip_rows, flip_columns=flip_columns, transpose=transpose)
    np.testing.assert_array_equal(stored.grid.to_display(stored.voxels), scan.voxels)
    np.testing.assert_array_equal(stored.grid.from_display(scan.voxels), stored.voxels)
    assert stored.grid.display_spacing_mm == (11.25, 9)
