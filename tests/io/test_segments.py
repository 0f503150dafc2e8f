import highdicom as hd
import nibabel as nib
import numpy as np
import pydicom
import pytest
import SimpleITK as sitk
from pydicom.sr.codedict import codes

from segcert.errors import InputError
from segcert.io.dicom.seg import write_seg
from segcert.io.labels import is_mask_file, labelled_slices, read_mask
from segcert.io.segments import open_segments
from segcert.tasks.body.scan import open_scan
from segcert.tasks.body.schemes import read_classes, read_labels
from segcert.tasks.body.tissues import TISSUE_NAMES
from tests.io.helpers import as_nifti, at_z, make_scan, restored, save, slices_of, tilted

SCAN = make_scan()
LABELS = np.where(SCAN.voxels > -500, SCAN.voxels % 5, 0).astype(np.uint8)


def slicer_file(path, segments, crop=np.s_[:, :, :]):
    """`segments` are (name, layer, value, mask)."""
    layers = np.zeros((*LABELS.shape, max(layer for _, layer, _, _ in segments) + 1), np.uint8)
    for _, layer, value, mask in segments:
        layers[..., layer][mask] = value
    image = sitk.GetImageFromArray(layers if layers.shape[-1] > 1 else layers[..., 0])
    image.SetSpacing((9, 11.25, 3))
    image.SetOrigin(SCAN.grid.origins_lps[0].tolist())
    image = image[crop]
    for number, (name, layer, value, _) in enumerate(segments):
        for key, text in {"Name": name, "Layer": layer, "LabelValue": value}.items():
            image.SetMetaData(f"Segment{number}_{key}", str(text))
    sitk.WriteImage(image, path / "a.seg.nrrd", useCompression=True)
    return path / "a.seg.nrrd"


def tissues(names, layers=(0, 0, 0, 0), values=(1, 2, 3, 4)):
    return [(*parts, label == LABELS) for label, parts in enumerate(zip(names, layers, values, strict=True), 1)]


@pytest.mark.parametrize(
    "segments",
    [
        tissues(TISSUE_NAMES[1:], values=(1, 3, 2, 9)),
        tissues(["Skeletal muscle", "Visceral fat (VAT)", "subcutaneous_fat", "IMAT"], (0, 1, 1, 2), (1, 1, 2, 1)),
        [*tissues(TISSUE_NAMES[1:]), ("borders", 1, 1, LABELS > 2), ("Segment_7", 0, 7, LABELS > 9)],
        tissues([f"Segment_{number}" for number in range(1, 5)]),
    ],
    ids=["renumbered", "layers", "extras", "unnamed"],
)
def test_names_decide(tmp_path, segments):
    path = slicer_file(tmp_path, segments, np.s_[2:39, 2:31, :])
    np.testing.assert_array_equal(read_classes(path, SCAN.grid, None, TISSUE_NAMES), LABELS)
    np.testing.assert_array_equal(read_labels(path, SCAN.grid.take([1]), "segcert"), LABELS[1:2])


@pytest.mark.parametrize(
    ("segments", "cause"),
    [
        (tissues(["muscle", "viseral", "sat", "imat"]), "segment 'viseral'"),
        (tissues(["a", "b", "c", "d"]), "segment 'a'"),
        (tissues([f"Segment_{number}" for number in range(1, 5)], values=(1, 3, 2, 4)), "segment 'Segment_1'"),
        ([("muscle", 0, 1, LABELS > 0), ("vat", 1, 1, LABELS == 2)], "'muscle' and 'vat' overlap"),
    ],
)
def test_what_names_leave_open_is_refused(tmp_path, segments, cause):
    with pytest.raises(InputError, match=cause):
        read_classes(slicer_file(tmp_path, segments), SCAN.grid, None, TISSUE_NAMES)


def test_a_named_scheme_serves_where_no_name_is_a_tissue(tmp_path):
    path = slicer_file(tmp_path, tissues(["a", "b", "c", "d"], values=(1, 5, 7, 2)))
    np.testing.assert_array_equal(read_classes(path, SCAN.grid, "alberta", TISSUE_NAMES), LABELS)


def test_one_segment_of_a_file_that_covers_part_of_the_scan(tmp_path):
    path = slicer_file(tmp_path, [("L2", 0, 1, LABELS == 1), ("L3 vertebra", 0, 2, LABELS == 2)], np.s_[:, :, 1:3])
    file = open_segments(path)
    (mask,) = file.masks(file.named(r"\bl3\b"), SCAN.grid)
    assert (mask[1:3] == (LABELS[1:3] == 2)).all() and not mask[[0, 3, 4]].any()


@pytest.mark.parametrize("scan", [restored(SCAN, flip_rows=True), tilted(SCAN, 15), at_z(SCAN, [0, 3, 6, 20, 22])])
def test_our_own_dicom_segmentation(tmp_path, scan):
    save(slices_of(scan), tmp_path / "ct")
    stack, path = open_scan(tmp_path / "ct"), tmp_path / "SEG0001"
    write_seg(path, stack, [1, 3], LABELS[[1, 3]], LABELS[[1, 3]] > 2, TISSUE_NAMES)
    assert is_mask_file(path) and not is_mask_file(tmp_path / "ct" / "000.dcm")
    assert labelled_slices(path, stack.grid) == [1, 3]
    np.testing.assert_array_equal(read_classes(path, stack.grid.take([1, 3]), None, TISSUE_NAMES), LABELS[[1, 3]])
    with pytest.raises(InputError, match="no slice at z"):
        read_classes(path, stack.grid.take([2]), None, TISSUE_NAMES)


@pytest.mark.parametrize("kind", ["BINARY", "FRACTIONAL", "LABELMAP"])
def test_another_writers_dicom_segmentation(tmp_path, kind):
    images = [pydicom.dcmread(path) for path in save(slices_of(SCAN), tmp_path)]
    tissue = codes.SCT.Tissue
    described = [
        hd.seg.SegmentDescription(number, name, tissue, tissue, "MANUAL")
        for number, name in enumerate(["sat", "muscle", "imat", "vat"], 1)
    ]
    numbers = np.array([0, 2, 4, 1, 3], np.uint8)[LABELS]
    hd.seg.Segmentation(images, numbers, kind, described, "1.2", 1, "1.3", 1, *"abcd").save_as(tmp_path / "seg.dcm")
    np.testing.assert_array_equal(read_labels(tmp_path / "seg.dcm", SCAN.grid, "moose"), LABELS)


def test_labels_that_were_scaled_into_eight_bits(tmp_path):
    image = as_nifti(SCAN, values=LABELS.astype(float))
    image.set_data_dtype(np.uint8)
    image.to_filename(tmp_path / "a.nii")
    assert nib.load(tmp_path / "a.nii").dataobj.slope < 0.1
    np.testing.assert_array_equal(read_mask(tmp_path / "a.nii", SCAN.grid), LABELS)


def test_a_two_dimensional_mask_that_lost_its_z(tmp_path):
    image = sitk.GetImageFromArray(LABELS[2])
    image.SetSpacing((9, 11.25))
    image.SetOrigin(SCAN.grid.origins_lps[0, :2].tolist())
    sitk.WriteImage(image, tmp_path / "a.nii.gz")
    np.testing.assert_array_equal(read_mask(tmp_path / "a.nii.gz", SCAN.grid.take([2])), LABELS[2:3])
    with pytest.raises(InputError, match="none of its slices"):
        labelled_slices(tmp_path / "a.nii.gz", SCAN.grid)
