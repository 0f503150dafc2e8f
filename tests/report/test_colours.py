import itertools

import numpy as np
import pytest

from segcert.report.colours import BORDER_COLOUR, DOUBT_COLOUR, class_colours, rgb
from segcert.tasks.body.tissues import TISSUE_NAMES

# Machado, Oliveira and Fernandes (2009), at full severity, on linear RGB.
VISION = {
    "protanopia": [[0.152, 1.053, -0.205], [0.115, 0.786, 0.099], [-0.004, -0.048, 1.052]],
    "deuteranopia": [[0.367, 0.861, -0.228], [0.280, 0.673, 0.047], [-0.012, 0.043, 0.969]],
    "tritanopia": [[1.256, -0.077, -0.179], [-0.078, 0.931, 0.148], [0.005, 0.691, 0.304]],
}


@pytest.mark.parametrize("vision", VISION)
@pytest.mark.parametrize("colours", [class_colours(TISSUE_NAMES), [BORDER_COLOUR, DOUBT_COLOUR, "#ffffff", "#555555"]])
def test_colours_stay_apart_for_colour_blind_readers(colours, vision):
    seen = np.clip((rgb(colours) / 255) ** 2.2 @ np.transpose(VISION[vision]), 0, 1) ** (1 / 2.2)
    assert min(np.linalg.norm(one - other) for one, other in itertools.combinations(seen, 2)) > 0.2


def test_a_tissue_keeps_its_colour_under_another_label():
    usual, moved = class_colours(TISSUE_NAMES), class_colours(["other", "liver", "sat", "muscle"])
    assert moved[2:] == [usual[3], usual[1]]
    assert len(set(moved)) == 4
