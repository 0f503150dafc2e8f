import numpy as np
import pytest

from segcert.tasks.body.level.vertebrae import link_vertebrae

Z_MM = np.arange(0, 200, 2.5)
CENTRES = np.array([222.0, 195, 167, 137, 105, 71, 36, 0, -36])
PHASE = np.exp(-2j * np.pi * np.interp(-Z_MM, -CENTRES, np.arange(len(CENTRES))))


def inside(chain):
    return chain.z_mm[(chain.z_mm > 10) & (chain.z_mm < 190)]


def test_follows_a_growing_pitch():
    chain = link_vertebrae(PHASE, Z_MM)
    assert inside(chain) == pytest.approx(CENTRES[2:7], abs=1.5)
    assert chain.z_mm[0] >= Z_MM[-1] and chain.z_mm[-1] <= Z_MM[0]
    assert np.diff(chain.place(np.array([105, 88, 71]))) == pytest.approx(0.5, abs=0.1)


def test_bridges_a_hidden_vertebra_and_reports_it_as_unclear():
    chain = link_vertebrae(np.where((Z_MM > 70) & (Z_MM < 138), 0, PHASE), Z_MM)
    assert inside(chain) == pytest.approx(CENTRES[2:7], abs=2.5)
    assert chain.z_mm[~chain.distinct & (chain.z_mm > 10) & (chain.z_mm < 190)] == pytest.approx([105], abs=2.5)
