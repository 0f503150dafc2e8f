import numpy as np

from segcert.training.phantom_scan import make_phantom_scan
from tests.tasks.body.level.helpers import phantom


def test_the_seed_settles_the_scan():
    assert phantom().voxels.dtype == np.int16
    assert np.array_equal(make_phantom_scan(0).voxels, phantom().voxels)
    assert not np.array_equal(make_phantom_scan(1).voxels, phantom().voxels)


def test_ribs_and_ilia_leave_the_flanks_free_at_l3():
    scan = phantom()
    flank_bone = {z: (scan.voxels[scan.grid.index_at(z), 192:, :110] > 500).sum() for z in (-90, 0, 90)}
    assert flank_bone[0] == 0 and flank_bone[-90] > 50 and flank_bone[90] > 20
