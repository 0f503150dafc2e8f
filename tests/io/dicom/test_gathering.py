"""Anonymisers give one scan many identities, and many scans one."""

import pytest
from pydicom import uid

from segcert.io.cases import find_cases
from segcert.io.dicom import gathering
from segcert.tasks.body.scan import open_case, read_scan
from tests.io.helpers import assert_same_anatomy, changed, make_scan, save, slices_of

UIDS = ("SeriesInstanceUID", "StudyInstanceUID", "FrameOfReferenceUID")
ONE_IDENTITY = dict.fromkeys(UIDS, "1.2.9") | {"PatientID": "ANON"}


def renewed(slices, keywords):
    return [changed(item, **{keyword: uid.generate_uid() for keyword in keywords}) for item in slices]


@pytest.mark.parametrize("keywords", [UIDS[:1], UIDS[1:2], UIDS], ids=["series", "study", "all"])
@pytest.mark.parametrize("own", [None, "folder", "SeriesDescription", "SeriesNumber"])
@pytest.mark.parametrize("count", [2, 5])
def test_uids_of_each_files_own(tmp_path, keywords, own, count):
    scan = make_scan(count)
    for number, item in enumerate(renewed(slices_of(scan), keywords)):
        changed(item, **({own: str(number + 10)} if own and own != "folder" else {}))
        save([item], tmp_path / f"SE{number}" if own == "folder" else tmp_path, f"{number}.dcm")
    assert_same_anatomy(read_scan(tmp_path), scan)


def test_slices_that_are_all_number_one_in_folders_of_their_own(tmp_path):
    for number, item in enumerate(slices_of(make_scan(), InstanceNumber=1)):
        save([item], tmp_path / str(number))
    assert_same_anatomy(read_scan(tmp_path), make_scan())


def test_a_torn_study_keeps_its_series_and_visits_apart(tmp_path):
    scout = slices_of(make_scan(1, series_number=1, pixel_mm=20), ImageType=["ORIGINAL", "PRIMARY", "LOCALIZER"])
    soft, later = make_scan(series_number=3, seed=1), make_scan(seed=2, study_date="2021-05-05")
    sharp = slices_of(make_scan(series_number=2), ConvolutionKernel="BONE")
    save(renewed([*scout, *sharp, *slices_of(soft), *slices_of(later)], UIDS), tmp_path)
    first, second = sorted(find_cases(tmp_path), key=lambda case: case.study_date)
    assert len(first.study().stacks) == 3
    assert_same_anatomy(open_case(first).read(), soft)
    assert_same_anatomy(open_case(second).read(), later)


@pytest.mark.parametrize("numbered", [True, False])
def test_lone_slices_of_anonymous_patients_are_no_series(tmp_path, numbered):
    slices = [slices_of(make_scan(1, first_z=z), PatientID="ANON")[0] for z in (-310, -305, -285, -220, -215, -140)]
    for item, number in zip(renewed(slices, UIDS), (40, 71, 33, 52, 90, 64), strict=True):
        item.InstanceNumber = number if numbered else 1
    save(slices, tmp_path)
    assert len(find_cases(tmp_path)) == 6


@pytest.mark.parametrize(
    ("other", "attributes", "folder"),
    [
        ({}, {"PatientName": "Other^One"}, "a"),
        ({}, {"PatientSex": "F"}, "a"),
        ({"study_date": "2022-02-02"}, {}, "a"),
        ({}, {}, "b"),
        ({"first_z": 300}, {}, "b"),
        ({"first_z": 300}, {"SeriesInstanceUID": "1.3", "FrameOfReferenceUID": "1.4"}, "b"),
        ({"series_number": 7, "pixel_mm": 8}, {}, "b"),
        ({"first_z": 106, "pixel_mm": 8}, {}, "a"),
    ],
    ids=str,
)
@pytest.mark.parametrize("most_kept", [1, 100])
def test_scans_that_share_their_uids(tmp_path, monkeypatch, other, attributes, folder, most_kept):
    monkeypatch.setattr(gathering, "_MOST_HEADERS_KEPT", most_kept)
    scans = make_scan(), make_scan(seed=1, **other)
    save(slices_of(scans[0], **ONE_IDENTITY, PatientSex="M"), tmp_path / "a")
    save(slices_of(scans[1], **ONE_IDENTITY | attributes), tmp_path / folder, "x{}.dcm")
    cases = sorted(find_cases(tmp_path), key=lambda case: case.files[0].name)
    assert len({case.name for case in cases}) == 2
    for case, scan in zip(cases, scans, strict=True):
        assert_same_anatomy(open_case(case).read(), scan)


@pytest.mark.parametrize("own", [(), ("SeriesInstanceUID", "FrameOfReferenceUID")])
def test_lone_slices_that_share_their_uids(tmp_path, own):
    slices = [slices_of(make_scan(1, first_z=z, pixel_mm=z / 20), **ONE_IDENTITY)[0] for z in (150, 160, 195)]
    save(renewed([changed(item, InstanceNumber=7 * index) for index, item in enumerate(slices)], own), tmp_path)
    assert [case.name for case in find_cases(tmp_path)] == ["000", "001", "002"]


def test_a_series_with_less_said_of_its_patient_stays_in_its_study(tmp_path):
    save(slices_of(make_scan(), PatientName="DOE^JO^^"), tmp_path / "a")
    save(slices_of(make_scan(series_number=2), PatientName="Doe^Jo", PatientSex="F"), tmp_path / "b")
    (case,) = find_cases(tmp_path)
    assert case.person.sex == "female"
