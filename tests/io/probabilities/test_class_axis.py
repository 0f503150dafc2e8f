import numpy as np
import pytest
from scipy import special

from segcert.errors import InputError
from segcert.io.probabilities.channels import open_array
from segcert.io.probabilities.class_axis import find_class_axis
from segcert.io.sources import Source
from tests.io.probabilities.helpers import save_nifti, save_npy


def noise(shape):
    return np.random.default_rng(0).normal(size=shape).astype(np.float32)


def axis_of(path, *, logits=False, reference_shape=None, num_names=0):
    array = open_array(Source.of(path))
    axis, flags = find_class_axis(array, logits=logits, reference_shape=reference_shape, num_names=num_names)
    return axis, [flag.serious for flag in flags]


@pytest.mark.parametrize("scale", [1, 255])
@pytest.mark.parametrize(("shape", "axis"), [((4, 4, 4, 4), 2), ((40, 40, 4), 2), ((9, 3, 5), 0), ((1, 4, 2, 9, 9), 1)])
def test_by_the_sums(shape, axis, scale, tmp_path):
    assert axis_of(save_npy(tmp_path / "p.npy", special.softmax(noise(shape), axis) * scale)) == (axis, [])


def test_a_row_of_100_background_voxels_is_not_percentages(tmp_path):
    assert axis_of(save_npy(tmp_path / "p.npy", np.stack([np.ones((100, 100)), np.zeros((100, 100))]))) == (0, [])


def test_a_2d_image_saved_as_a_3d_nifti(tmp_path):
    assert axis_of(save_nifti(tmp_path / "p.nii", special.softmax(noise((20, 24, 4)), 2))) == (2, [])
    assert axis_of(save_nifti(tmp_path / "p.nii", special.expit(noise((20, 24, 4))))) == (None, [])


@pytest.mark.parametrize(
    ("shape", "expected"),
    [
        ((3, 6, 20, 24), (0, [True])),
        ((3, 18, 20, 24), (0, [False])),
        ((20, 24, 6, 3), (3, [False])),
        ((3, 1, 20, 24), (0, [False])),
        ((40, 40, 4), (2, [True])),
        ((1, 6, 20, 24), (None, [True])),
        ((40, 40, 40), (None, [False])),
        ((20, 24), (None, [])),
    ],
)
def test_logits_by_their_shape(shape, expected, tmp_path):
    assert axis_of(save_npy(tmp_path / "p.npy", noise(shape)), logits=True) == expected


def test_an_image_or_the_names_settle_what_the_shape_cannot(tmp_path):
    path = save_npy(tmp_path / "p.npy", noise((3, 20, 20, 5)))
    with pytest.raises(InputError, match=r"ambiguous.*`class_axis`"):
        axis_of(path, logits=True)
    assert axis_of(path, logits=True, reference_shape=(3, 20, 20)) == (3, [])
    assert axis_of(path, logits=True, num_names=3) == (0, [])


def test_ambiguous_probabilities(tmp_path):
    with pytest.raises(InputError, match=r"along axes 0 and 3.*`class_axis`"):
        axis_of(save_npy(tmp_path / "p.npy", np.full((4, 9, 9, 4), 0.25)))
    with pytest.raises(InputError, match=r"sigmoids.*`class_axis`"):
        axis_of(save_npy(tmp_path / "p.npy", special.expit(noise((3, 20, 24)))))
