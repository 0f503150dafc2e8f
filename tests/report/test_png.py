import numpy as np
import pytest
from PIL import Image

from segcert.report.png import save_png


@pytest.mark.parametrize("shape", [(1, 1), (64, 5), (131, 70)])
def test_pillow_reads_back_every_pixel_and_the_resolution(tmp_path, shape):
    pixels = np.random.default_rng(0).integers(0, 256, (*shape, 3), np.uint8)
    save_png(Image.fromarray(pixels), tmp_path / "a.png", 300)
    with Image.open(tmp_path / "a.png") as picture:
        picture.verify()
    with Image.open(tmp_path / "a.png") as picture:
        assert np.array_equal(picture, pixels)
        assert picture.info == {"dpi": pytest.approx((300, 300), abs=0.01)}
