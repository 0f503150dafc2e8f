from functools import cache

import numpy as np
import pytest
from PIL import Image

from scripts.level.faults import Faults, other_things, slice_of
from segcert.io.labels import read_mask
from segcert.tasks.body.quality import check_slice
from segcert.tasks.body.scan import read_scan
from segcert.tasks.body.tissues import MUSCLE, OTHER, SAT
from segcert.training.phantom import make_phantom
from tests.tasks.body.level.helpers import phantom, serious_codes


@cache
def healthy():
    return make_phantom(1)


def flags_of(scan, labels=None, doubt=None, **options):
    return check_slice(scan, labels, np.zeros(scan.voxels.shape, bool) if doubt is None else doubt, **options)


def test_a_healthy_slice_has_no_flags():
    assert flags_of(slice_of(healthy().hu), healthy().labels) == []


@pytest.mark.parametrize(
    ("fault", "code"),
    [
        (Faults.cropped, "cut_off"),
        (Faults.small_circle, "cut_off"),
        (Faults.arm, "arms_touching"),
        (Faults.screws, "metal"),
        (Faults.noisy, "heavy_noise"),
        (Faults.upside_down, "not_lumbar"),
    ],
)
def test_each_fault_of_the_image_gets_its_own_flag(fault, code):
    assert serious_codes(flags_of(fault(Faults(slice_of(healthy().hu))), counted=True)) == [code]


def test_a_clip_is_noted_but_not_serious():
    hu = healthy().hu.copy()
    hu[250:253, 250:253] = 3000
    assert [(flag.code, flag.serious) for flag in flags_of(slice_of(hu))] == [("metal", False)]


def test_labels_beside_the_trunk():
    labels = healthy().labels.copy()
    labels[10:50, 10:50] = MUSCLE
    hu = np.where(labels == MUSCLE, 50, healthy().hu)
    assert serious_codes(flags_of(slice_of(hu), labels)) == ["arms_touching"]


def test_missing_tissue_is_implausible():
    labels = np.where(healthy().labels == SAT, OTHER, healthy().labels)
    (flag,) = flags_of(slice_of(healthy().hu), labels)
    assert flag.code == "implausible_area" and "subcutaneous fat is 0 cm²" in flag.message


def test_imbalance_names_the_patients_sides():
    labels = healthy().labels.copy()
    patients_left = labels[:, 256:]
    patients_left[patients_left == MUSCLE] = OTHER
    (flag,) = flags_of(slice_of(healthy().hu), labels)
    right, left = (int(word) for word in flag.message.split() if word.isdigit())
    assert flag.code == "imbalance" and right > 50 > 5 > left


@pytest.mark.parametrize(("side_px", "codes"), [(12, []), (45, ["large_doubt"])])
def test_doubt(side_px, codes):
    doubt = np.zeros((512, 512), bool)
    doubt[200 : 200 + side_px, 200 : 200 + side_px] = True
    assert serious_codes(flags_of(slice_of(healthy().hu), doubt=doubt)) == codes


def test_things_that_are_no_trunk():
    missed = [name for name, scan in other_things().items() if "not_lumbar" not in serious_codes(flags_of(scan))]
    assert missed == []


@pytest.mark.parametrize("shape", [(1, 1), (2, 3), (8, 300)])
def test_tiny_slices(shape):
    assert "not_lumbar" in serious_codes(flags_of(slice_of(np.zeros(shape)), np.zeros(shape, np.uint8)))


@pytest.mark.parametrize(("z_mm", "codes"), [(0, []), (171, ["not_lumbar"]), (-120, ["not_lumbar"])])
def test_levels_of_the_phantom_scan(z_mm, codes):
    assert serious_codes(flags_of(phantom().read([phantom().grid.index_at(z_mm)]))) == codes


def test_refuses_many_slices():
    with pytest.raises(ValueError, match="one slice"):
        flags_of(phantom().read([0, 1]))


@pytest.mark.parametrize(
    ("name", "codes"),
    [("cbct_l3", []), ("panc2_l3", []), ("colono_l3", ["heavy_noise"]), ("sbu_a062055", ["arms_touching"])],
)
def test_real_lumbar_slices(shared_data, name, codes):
    scan = read_scan(shared_data / "slices" / "images" / f"{name}.nii.gz")
    labels = read_mask(shared_data / "slices" / "labels" / f"{name}.nii.gz", scan.grid)
    assert serious_codes(flags_of(scan, labels)) == codes


@pytest.mark.parametrize("name", ["000046_03_6_36", "000283_05_2_6", "000654_04_2_110", "001660_01_2_94"])
def test_real_chest_and_pelvis(shared_data, name):
    grey = np.asarray(Image.open(shared_data / "other_levels" / f"{name}.png").convert("L"))
    assert "not_lumbar" in serious_codes(flags_of(slice_of(grey / 255 * 450 - 175)))
