import shutil
import subprocess

import highdicom as hd
import numpy as np
import pydicom
import pytest
from PIL import Image
from pydicom import uid

from segcert.errors import InputError
from segcert.io.dicom.capture import write_capture
from segcert.io.dicom.seg import write_seg
from segcert.io.dicom.series import write_dicom_series
from segcert.tasks.body.scan import open_scan, read_scan
from segcert.tasks.body.schemes import TISSUE_CODINGS
from segcert.tasks.body.tissues import TISSUE_NAMES
from tests.io.helpers import (
    assert_same_anatomy,
    at_z,
    enhanced,
    in_syntax,
    make_scan,
    restored,
    save,
    slices_of,
    tilted,
)

SLOPPY = {"SliceThickness": None, "FrameOfReferenceUID": None, "PatientSex": "U", "PatientBirthDate": None}
FORMS = {
    "plain": lambda: slices_of(make_scan()),
    "upside down": lambda: slices_of(restored(make_scan(), flip_rows=True)),
    "tilted": lambda: slices_of(tilted(make_scan(), 15)),
    "uneven": lambda: slices_of(at_z(make_scan(), [0, 3, 6, 20, 22])),
    "enhanced": lambda: [enhanced(slices_of(make_scan())[::-1])],
    "sloppy": lambda: slices_of(make_scan(), **SLOPPY),
    "big-endian": lambda: [in_syntax(item, uid.ExplicitVRBigEndian) for item in slices_of(make_scan())],
    "lossy": lambda: slices_of(make_scan(), LossyImageCompression="01"),
}
needs_validator = pytest.mark.skipif(not shutil.which("dciodvfy"), reason="needs dciodvfy, from dicom3tools")


def errors_in(path):
    report = subprocess.run(["dciodvfy", str(path)], capture_output=True, text=True, check=False).stderr
    assert any(kind in report.splitlines() for kind in ("Segmentation", "SCImage", "CTImage"))
    return [line for line in report.splitlines() if "Error" in line]


def write_both(folder, out, indices):
    stack = open_scan(folder)
    voxels = stack.read(indices).voxels
    labels, borders = np.where(voxels > -500, voxels % 5, 0).astype(np.uint8), voxels % 7 == 0
    write_seg(out / "seg.dcm", stack, indices, labels, borders, TISSUE_NAMES, codings=TISSUE_CODINGS)
    Image.fromarray(np.random.default_rng(0).integers(0, 256, (15, 21, 3), np.uint8)).save(out / "picture.png")
    write_capture(out / "capture.dcm", stack, indices[0], out / "picture.png")
    return stack.grid.take(indices), labels, borders


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("indices", [[3], [0, 1, 2, 3, 4]], ids=["one", "all"])
def test_each_frame_has_its_voxels_position_and_source(tmp_path, form, indices):
    sources = {item.SOPInstanceUID: item for item in FORMS[form]()}
    save(list(sources.values()), tmp_path / "in")
    grid, labels, borders = write_both(tmp_path / "in", tmp_path, indices)
    seg = pydicom.dcmread(tmp_path / "seg.dcm")
    assert [item.SegmentLabel for item in seg.SegmentSequence] == ["muscle", "vat", "sat", "imat", "borders"]
    assert seg.NumberOfFrames == 5 * len(indices)
    assert list(seg.SharedFunctionalGroupsSequence[0].PixelMeasuresSequence[0].PixelSpacing) == [11.25, 9]
    for mask, group in zip(seg.pixel_array, seg.PerFrameFunctionalGroupsSequence, strict=True):
        position = group.PlanePositionSequence[0].ImagePositionPatient
        (index,) = np.flatnonzero(np.isclose(grid.origins_lps, np.array(position, float)).all(axis=1))
        number = group.SegmentIdentificationSequence[0].ReferencedSegmentNumber
        np.testing.assert_array_equal(mask, borders[index] if number == 5 else labels[index] == number)
        reference = group.DerivationImageSequence[0].SourceImageSequence[0]
        source = sources[reference.ReferencedSOPInstanceUID]
        assert reference.ReferencedSOPClassUID == source.SOPClassUID
        if form == "enhanced":
            source = source.PerFrameFunctionalGroupsSequence[reference.ReferencedFrameNumber - 1].PlanePositionSequence[
                0
            ]
        assert source.ImagePositionPatient == position


@needs_validator
@pytest.mark.parametrize("form", FORMS)
def test_dciodvfy_finds_no_error(tmp_path, form):
    save(FORMS[form](), tmp_path / "in")
    write_both(tmp_path / "in", tmp_path, [1, 2, 3])
    assert errors_in(tmp_path / "seg.dcm") == errors_in(tmp_path / "capture.dcm") == []


@needs_validator
@pytest.mark.parametrize("name", ["lihc", "panc2", "hcc011"])
def test_dciodvfy_finds_no_error_on_real_series(tmp_path, real_series, name):
    write_both(real_series(name), tmp_path, [2])
    assert errors_in(tmp_path / "seg.dcm") == errors_in(tmp_path / "capture.dcm") == []


@needs_validator
def test_a_written_series_is_valid(tmp_path):
    assert errors_in(write_dicom_series(make_scan(), tmp_path)[0]) == []


def test_both_join_the_patient_and_study_and_are_not_read_as_input(tmp_path):
    slices = slices_of(make_scan(), SpecificCharacterSet="ISO_IR 100", PatientName="Müller^Jörg")
    save(slices, tmp_path)
    _, labels, _ = write_both(tmp_path, tmp_path, [1])
    seg, capture = hd.seg.segread(tmp_path / "seg.dcm"), pydicom.dcmread(tmp_path / "capture.dcm")
    for derived in (seg, capture):
        assert (derived.PatientName, derived.PatientID, derived.StudyInstanceUID) == ("Müller^Jörg", "P1", "1.2.3")
    assert seg.FrameOfReferenceUID == slices[1].FrameOfReferenceUID
    tissues = seg.get_pixels_by_source_instance(
        [slices[1].SOPInstanceUID], segment_numbers=[1, 2, 3, 4], combine_segments=True
    )
    np.testing.assert_array_equal(tissues, labels)
    np.testing.assert_array_equal(capture.pixel_array, Image.open(tmp_path / "picture.png"))
    assert_same_anatomy(read_scan(tmp_path), make_scan())


def test_an_empty_segmentation(tmp_path):
    save(slices_of(make_scan(1)), tmp_path / "in")
    nothing = np.zeros((1, 32, 40), np.uint8)
    write_seg(tmp_path / "seg.dcm", open_scan(tmp_path / "in"), [0], nothing, nothing, TISSUE_NAMES)
    assert not pydicom.dcmread(tmp_path / "seg.dcm").pixel_array.any()


@pytest.mark.parametrize(("corrected", "kind"), [(False, "AUTOMATIC"), (True, "SEMIAUTOMATIC")])
def test_a_segment_says_what_it_is_and_who_drew_it(tmp_path, corrected, kind):
    save(slices_of(make_scan(1)), tmp_path / "in")
    ones, stack = np.ones((1, 32, 40), np.uint8), open_scan(tmp_path / "in")
    write_seg(tmp_path / "seg.dcm", stack, [0], ones, ones, TISSUE_NAMES, codings=TISSUE_CODINGS, corrected=corrected)
    muscle = pydicom.dcmread(tmp_path / "seg.dcm").SegmentSequence[0]
    assert muscle.SegmentAlgorithmType == kind
    assert muscle.SegmentedPropertyTypeCodeSequence[0].CodeValue == "127954009"


def test_a_scan_that_is_not_dicom(tmp_path):
    with pytest.raises(InputError, match="not DICOM"):
        write_capture(tmp_path / "capture.dcm", make_scan(), 0, tmp_path / "picture.png")
