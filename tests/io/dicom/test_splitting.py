import pytest
from pydicom import Dataset, uid

from segcert.io.cases import find_cases
from segcert.tasks.body.scan import read_scan
from tests.io.helpers import assert_same_anatomy, changed, enhanced, make_scan, restored, save, slices_of


def stacks_in(folder):
    (case,) = find_cases(folder)
    return [stack.read() for stack in case.study().stacks]


def phases(*first_z, slices=5):
    return [make_scan(slices, seed=n, first_z=z, series_uid="1.2.3.4") for n, z in enumerate(first_z)]


MARKS = {
    "acquisition": lambda phase, index: {"AcquisitionNumber": phase + 1},
    "rotation": lambda phase, index: {"AcquisitionNumber": 10 * phase + index // 2},
    "temporal position": lambda phase, index: {"TemporalPositionIdentifier": phase + 1},
    "kernel": lambda phase, index: {"ConvolutionKernel": f"B{phase}0f"},
    "time": lambda phase, index: {"AcquisitionTime": f"120{phase}00"},
    "time of each slice": lambda phase, index: {"AcquisitionTime": f"120{phase}0{index}"},
    "instance": lambda phase, index: {"InstanceNumber": 5 * phase + index},
    "instance, position by position": lambda phase, index: {"InstanceNumber": 3 * index + phase},
    "instance, to and fro": lambda phase, index: {"InstanceNumber": 5 * phase + (4 - index if phase == 1 else index)},
}


def save_phases(scans, mark, folder):
    slices = [
        changed(item, **{"FrameOfReferenceUID": "1.2.9", **MARKS[mark](phase, index)})
        for phase, scan in enumerate(scans)
        for index, item in enumerate(slices_of(scan))
    ]
    save(sorted(slices, key=lambda item: item.SOPInstanceUID), folder)


@pytest.mark.parametrize("mark", MARKS)
def test_repeated_positions_are_split_into_their_passes(tmp_path, mark):
    scans = phases(100, 100, 100)
    save_phases(scans, mark, tmp_path)
    for found, scan in zip(stacks_in(tmp_path), scans, strict=True):
        assert_same_anatomy(found, scan)
        assert not found.flags


@pytest.mark.parametrize("mark", ["acquisition", "rotation", "instance", "time"])
@pytest.mark.parametrize("second_z", [106, 101, 97])
def test_passes_that_overlap_in_part_or_interleave(tmp_path, mark, second_z):
    scans = phases(100, second_z)
    save_phases(scans, mark, tmp_path)
    for found, scan in zip(stacks_in(tmp_path), scans, strict=True):
        assert_same_anatomy(found, scan)


def test_acquisitions_that_follow_on_are_one_stack(tmp_path):
    scan = make_scan(9)
    save([changed(item, AcquisitionNumber=index // 3) for index, item in enumerate(slices_of(scan))], tmp_path)
    assert_same_anatomy(*stacks_in(tmp_path), scan)


def test_phases_of_an_enhanced_file(tmp_path):
    scans = phases(100, 100, slices=3)
    save([enhanced(slices_of(scans[1]) + slices_of(scans[0]), phases=[2, 2, 2, 1, 1, 1])], tmp_path)
    for found, scan in zip(stacks_in(tmp_path), scans, strict=True):
        assert_same_anatomy(found, scan)


def test_a_localiser_frame_in_an_enhanced_file(tmp_path):
    scan = make_scan(4)
    whole = enhanced(slices_of(scan))
    for index, group in enumerate(whole.PerFrameFunctionalGroupsSequence):
        kind = ["ORIGINAL", "PRIMARY", "AXIAL" if index < 3 else "LOCALIZER", "NONE"]
        group.CTImageFrameTypeSequence = [changed(Dataset(), FrameType=kind)]
    assert_same_anatomy(read_scan(*save([whole], tmp_path)), scan.read([0, 1, 2]))


def test_passes_that_nothing_tells_apart_need_review(tmp_path):
    save(
        [item for scan in phases(100, 100) for item in slices_of(scan, InstanceNumber=None, FrameOfReferenceUID="1.2")],
        tmp_path,
    )
    assert [(flag.code, flag.serious) for flag in read_scan(tmp_path).flags] == [("passes_ambiguous", True)]


def test_orientations_and_sizes_in_one_series(tmp_path):
    scan, *others = phases(100, 100, 100, 100)
    scout = slices_of(others[0].read([0]), ImageType=["ORIGINAL", "PRIMARY", "LOCALIZER"])
    coronal = slices_of(others[1].read([0]), ImageOrientationPatient=[1, 0, 0, 0, 0, -1])
    turned = slices_of(restored(others[2].read([1]), transpose=True))
    save(scout + coronal + turned + slices_of(scan), tmp_path)
    assert len(stacks_in(tmp_path)) == 4
    assert_same_anatomy(read_scan(tmp_path), scan)


@pytest.mark.parametrize("new_uids", [False, True])
def test_duplicate_files_are_dropped(tmp_path, new_uids):
    scan = make_scan()
    save(slices_of(scan), tmp_path / "a")
    copies = slices_of(scan)[1:3]
    save([changed(item, SOPInstanceUID=uid.generate_uid()) if new_uids else item for item in copies], tmp_path / "b")
    (found,) = stacks_in(tmp_path)
    assert_same_anatomy(found, scan)
    assert not found.flags


def test_one_identity_with_other_pixels_needs_review(tmp_path):
    slices = slices_of(make_scan())
    save(slices, tmp_path / "a")
    for item, other in zip(slices, slices_of(make_scan(seed=1)), strict=True):
        item.PixelData = other.PixelData
    save(slices, tmp_path / "a", "again{}.dcm")
    assert [(flag.code, flag.serious) for flag in read_scan(tmp_path).flags] == [("duplicates_differ", True)]


@pytest.mark.parametrize("keyword", ["SOPInstanceUID", "SeriesInstanceUID", "FrameOfReferenceUID"])
def test_an_anonymiser_that_mangles_uids(tmp_path, keyword):
    scan = make_scan()
    mangle = (lambda: "1.2.5") if keyword == "SOPInstanceUID" else uid.generate_uid
    save([changed(item, **{keyword: mangle()}) for item in slices_of(scan)], tmp_path)
    assert_same_anatomy(*stacks_in(tmp_path), scan)
