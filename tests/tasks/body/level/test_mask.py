import numpy as np
import pytest

from segcert.errors import InputError
from segcert.io.nifti import write_nifti
from segcert.io.volume import Grid, Volume
from segcert.tasks.body.level import level_from_mask
from tests.tasks.body.level.helpers import serious_codes

GRID = Grid.axial((40, 64, 64), (3, 2, 2))
SCAN = Volume(np.zeros(GRID.shape, np.int16), GRID)


def vertebra(label, middle=20):
    """A body 27 mm tall, and a large arch that hangs below it."""
    labels = np.zeros(GRID.shape, np.uint8)
    labels[middle - 4 : middle + 5, 10:27, 22:42] = label
    labels[middle - 1 : middle + 3, 27:36, 22:26] = label
    labels[middle - 9 : middle + 1, 36:54, 22:42] = label
    return labels


def level_of(tmp_path, labels, name="mask.nii.gz"):
    write_nifti(tmp_path / name, labels, GRID)
    return level_from_mask(SCAN, tmp_path / name)


@pytest.mark.parametrize("label", [1, 255, 29])
def test_takes_the_middle_of_the_body_not_of_the_whole_bone(tmp_path, label):
    labels = vertebra(label)
    labels[2, 0, 0] = label  # a stray voxel
    level = level_of(tmp_path, labels)
    assert (level.index, level.z_mm, level.endplates_z_mm, level.flags) == (20, 60, (46.5, 73.5), ())
    assert level.body_indices(GRID) == list(range(16, 25))


def test_multi_label_file(tmp_path):
    labels = vertebra(29) + vertebra(30, 32)
    labels[:5, :5, :5] = 1
    assert level_of(tmp_path, labels).z_mm == 60


def test_folder(tmp_path):
    write_nifti(tmp_path / "vertebrae_L3.nii.gz", vertebra(1), GRID)
    assert level_from_mask(SCAN, tmp_path).z_mm == 60


@pytest.mark.parametrize(
    ("labels", "message"),
    [(vertebra(0), "is empty"), (vertebra(30), "no label 29"), (np.ones(GRID.shape, np.uint8), "more than one")],
)
def test_unusable_masks(tmp_path, labels, message):
    with pytest.raises(InputError, match=message):
        level_of(tmp_path, labels)


def test_another_vertebras_file_is_for_review(tmp_path):
    assert serious_codes(level_of(tmp_path, vertebra(1), "vertebrae_L2.nii.gz")) == ["level_uncertain"]


def test_a_sliver_at_the_end_of_the_scan_is_for_review(tmp_path):
    labels = np.zeros(GRID.shape, np.uint8)
    labels[:3, 10:27, 22:42] = 1
    assert serious_codes(level_of(tmp_path, labels)) == ["level_at_edge"]
