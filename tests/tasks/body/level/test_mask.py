import numpy as np
import pytest

from segcert.errors import InputError
from segcert.io.nifti import write_nifti
from segcert.io.volume import Grid, Volume
from segcert.tasks.body.level import level_from_mask
from segcert.training.phantom_scan_bones import VERTEBRAE_Z_MM
from tests.tasks.body.level.helpers import phantom, serious_codes

GRID = Grid.axial((40, 64, 64), (3, 2, 2))
SCAN = Volume(np.zeros(GRID.shape, np.int16), GRID)


def vertebra(label, middle=20):
    """A body 27 mm tall, and a large arch that hangs below it."""
    labels = np.zeros(GRID.shape, np.uint8)
    labels[middle - 4 : middle + 5, 10:27, 22:42] = label
    labels[middle - 1 : middle + 3, 27:36, 22:26] = label
    labels[middle - 9 : middle + 1, 36:54, 22:42] = label
    return labels


def level_of(tmp_path, labels, name="mask.nii.gz", scheme=None):
    write_nifti(tmp_path / name, labels, GRID)
    return level_from_mask(SCAN, tmp_path / name, scheme)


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


@pytest.mark.parametrize(
    ("scheme", "z_mm"), [("VerSe", 30), ("TotalSegmentator v1", 60), ("totalsegmentator_2", 90), (None, 90)]
)
def test_the_scheme_says_which_label_is_l3(tmp_path, scheme, z_mm):
    labels = vertebra(22, 10) + vertebra(20, 20) + vertebra(29, 30)
    level = level_of(tmp_path, labels, scheme=scheme)
    assert (level.z_mm, level.vertebra) == (z_mm, "L3")


@pytest.mark.parametrize("scheme", ["totalsegmentator", "totalsegmentator-v3", "22"])
def test_a_scheme_that_names_no_one_numbering_is_refused(tmp_path, scheme):
    with pytest.raises(InputError, match=r"verse \(L3 is 22\)"):
        level_of(tmp_path, vertebra(1), scheme=scheme)


@pytest.mark.parametrize(("name", "codes"), [("L3", []), ("L2", ["not_l3"]), ("T11", ["not_l3"])])
def test_the_count_checks_the_mask(tmp_path, name, codes):
    scan = phantom()
    labels = np.zeros(scan.grid.shape, np.uint8)
    labels[np.abs(scan.grid.z_mm - VERTEBRAE_Z_MM[name]) < 12, 180:210, 175:210] = 29
    write_nifti(tmp_path / "mask.nii", labels, scan.grid)
    level = level_from_mask(scan, tmp_path / "mask.nii")
    assert (level.vertebra, serious_codes(level)) == (name, codes)
    assert all("`vertebra_scheme`" in flag.message for flag in level.flags)


@pytest.mark.parametrize(
    "others",
    [
        [np.s_[27:34, 10:27, 22:42]],
        [np.s_[27:31, 10:27, 22:42], np.s_[20:31, 26:30, 22:26]],
        [np.s_[16:25, 10:27, 50:60]],
        [np.s_[36:40, 40:60, 22:42], np.s_[0:4, 40:60, 22:42]],
    ],
    ids=["a smaller neighbour", "part of one that touches it", "beside it", "far behind"],
)
def test_a_label_on_more_than_one_bone_is_no_vertebra(tmp_path, others):
    labels = vertebra(29)
    for other in others:
        labels[other] = 29
    with pytest.raises(InputError, match=r"mask.nii.gz: .*more than one vertebra"):
        level_of(tmp_path, labels)


def test_an_arch_that_lies_apart_from_its_body_is_the_same_bone(tmp_path):
    labels = vertebra(29)
    labels[:, 29:33] = 0
    assert level_of(tmp_path, labels).z_mm == 60


def test_folder(tmp_path):
    write_nifti(tmp_path / "vertebrae_L3.nii.gz", vertebra(1), GRID)
    assert level_from_mask(SCAN, tmp_path).z_mm == 60


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        (vertebra(0), "is empty"),
        (vertebra(22), "no label 29.*`vertebra_scheme`"),
        (np.ones(GRID.shape, np.uint8), "more than one"),
    ],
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
