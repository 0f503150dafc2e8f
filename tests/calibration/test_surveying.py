import numpy as np
import pytest
from scipy import ndimage

from segcert.calibration.surveying import Surveyor
from segcert.certainty.summary import Summary


def surveyed(labels, slab, image=None):
    surveyor = Surveyor(labels.shape, np.array([[0, 0, 3.0], [0, 2, 0], [-1, 0, 0]]), np.ones(len(labels)))
    sure, none = np.ones(labels.shape, np.float32), np.zeros(labels.shape, np.float32)
    fields = labels, sure, none, np.zeros_like(labels), sure, none
    for start in range(0, len(labels), slab):
        part = slice(start, start + slab)
        surveyor.add(Summary(*(field[part] for field in fields)), None if image is None else image[part])
    return surveyor


@pytest.mark.parametrize("slab", [1, 2, 5, 30])
@pytest.mark.parametrize("seed", range(4))
def test_pieces_do_not_depend_on_the_slabs(slab, seed):
    field = ndimage.gaussian_filter(np.random.default_rng(seed).standard_normal((20, 24, 24)), 1)
    labels = (field > 0.2) + np.uint8(2) * (field < -0.16)
    for label in (1, 2):
        sizes = np.sort(np.bincount(ndimage.label(labels == label, np.ones((3, 3, 3)))[0].ravel())[1:])[::-1]
        assert surveyed(labels, slab).structure(label)["pieces"] == (sizes.cumsum() < 0.95 * sizes.sum()).sum() + 1


def test_a_place_is_from_the_images_middle_along_the_patients_axes_and_specks_are_no_pieces():
    labels = np.zeros((9, 11, 21), np.uint8)
    labels[5:8, 1:4, 12:17], labels[0, 9, 1:3] = 1, 2
    image = np.random.default_rng(0).normal(50, 10, labels.shape)
    surveyor = surveyed(labels, 4, image)
    assert surveyor.structure(1) == {"pieces": 1, "centre_mm": [-4, -6, 6], "at_edge": False}
    assert (surveyor.structure(2)["at_edge"], surveyor.structure(3)) == (True, {"pieces": 0})
    facts = surveyor.image()
    assert (facts.spacing_mm, facts.field_mm, facts.spread) == ([3, 2, 1], (21, 22, 27), pytest.approx(10, rel=0.1))
    labels[2, 8, 8] = 1
    assert surveyed(labels, 4).structure(1)["pieces"] == 1
