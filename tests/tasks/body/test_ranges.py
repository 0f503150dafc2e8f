import numpy as np
from segcert.tasks.body.ranges import area_range_cm2


def test_the_range_runs_from_the_sure_pixels_to_the_possible_ones():
    sure, likely, possible, unlikely = ([1 - p, p, 0, 0, 0] for p in (0.9, 0.55, 0.45, 0.1))
    weak_winner = [0.2, 0.25, 0.2, 0.2, 0.15]
    probabilities = np.array([sure, sure, likely, possible, unlikely, weak_winner]).T[:, None]
    assert area_range_cm2(probabilities, 1, pixel_area_mm2=50) == (1.0, 2.5)
    assert area_range_cm2(probabilities, 2, pixel_area_mm2=50) == (0, 0)
