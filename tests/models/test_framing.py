import numpy as np
import pytest

from segcert.models.framing import body_box, working_shape


def test_the_box_holds_the_body_and_leaves_out_table_and_arm():
    hu = np.full((300, 400), -1000)
    hu[80:200, 100:300] = 0
    hu[110:170, 140:260] = -1000  # bowel gas
    hu[240:244] = 500
    hu[120:160, 10:50] = 0
    rows, columns = body_box(hu, (1.0, 1.0))
    assert (rows.start, rows.stop, columns.start, columns.stop) == pytest.approx((70, 210, 90, 310), abs=4)


def test_a_blank_image_is_taken_whole():
    assert body_box(np.full((20, 30), -1000), (1.0, 1.0)) == (slice(0, 20), slice(0, 30))


@pytest.mark.parametrize(
    ("spacing", "shape"),
    [((0.8, 0.8), (110, 110)), ((0.3, 0.3), (55, 55)), ((3, 3), (300, 300)), ((1.6, 0.8), (220, 110))],
)
def test_only_unusual_pixels_are_resampled(spacing, shape):
    assert working_shape((110, 110), spacing) == shape
