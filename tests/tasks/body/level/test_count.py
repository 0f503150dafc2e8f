import numpy as np
import pytest
from scipy import special

from segcert.tasks.body.level.count import rib_cue

# Three candidates for five vertebrae, which they name T10..L2, T11..L3 and T12..L4.
LEVELS = np.arange(5) + np.array([[-2], [-1], [0]])


def test_a_plain_last_rib_is_t12_but_never_for_certain():
    chances = special.softmax(rib_cue(np.array([9, 9, -9, -9, -9]), LEVELS))
    assert chances.argmax() == 1
    assert 0.9 < chances[1] < 0.95


def test_a_stub_leaves_two_candidates_level():
    chances = special.softmax(rib_cue(np.array([9, 9, 0, -9, -9]), LEVELS))
    assert chances[0] == pytest.approx(chances[1], rel=0.05)
    assert chances[2] < 0.02
