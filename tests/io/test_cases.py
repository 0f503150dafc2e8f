import json
import pickle
import shutil
import subprocess
import sys

import pytest
from pydicom import uid
from pydicom.data import get_testdata_file
from pydicom.fileset import FileSet

from segcert.errors import InputError
from segcert.io.cases import find_cases, survey
from segcert.io.dicom import gathering
from segcert.tasks.body.scan import open_case, read_scan
from tests.io.helpers import as_nifti, assert_same_anatomy, codes, make_scan, positions, save, slices_of


def patient(number, slices=2, study=1):
    return make_scan(slices, seed=number, patient_id=f"ID{number}", study_uid=f"1.2.{number}.{study}")


def names(*paths, **options):
    return [case.name for case in find_cases(paths, **options)]


def outcomes(folder):
    found = {}
    for case in find_cases(folder):
        try:
            found[case.name] = len(open_case(case).read().voxels)
        except InputError as error:
            found[case.name] = str(error)
    return found


def test_a_patient_cd(tmp_path):
    scan, disc, fileset = make_scan(), tmp_path / "disc", FileSet()
    for item in slices_of(scan, StudyTime="1200", StudyID="1"):
        fileset.add(item)
    fileset.write(disc)
    for name in ("rtstruct.dcm", "rtdose.dcm", "rtplan_truncated.dcm", "test-SR.dcm", "SC_rgb_small_odd.dcm"):
        shutil.copy(get_testdata_file(name, download=False), disc)
    dose = {"SOPClassUID": uid.SecondaryCaptureImageStorage, "PixelSpacing": None, "SeriesNumber": 999}
    save(slices_of(make_scan(1, seed=1), **dose), disc / "dose")
    save(slices_of(make_scan(1, seed=2), ImageType=["DERIVED", "SECONDARY", "SCREEN SAVE"]), disc / "screen")
    for name in ("AUTORUN.INF", "viewer/viewer.exe", "Thumbs.db", ".DS_Store", "._000.dcm", "__MACOSX/a.dcm", "LOCK"):
        (disc / name).parent.mkdir(exist_ok=True)
        (disc / name).write_bytes(b"" if name == "LOCK" else b"MZ\0\0" * 100)
    (disc / "loop").symlink_to(disc)
    found = survey(disc)
    (case,) = found.cases
    assert case.name == "disc"
    assert_same_anatomy(open_case(case).read(), scan)
    assert found.passed_over["Media Storage Directory"] == found.passed_over["RT Structure Set"] == 1
    assert_same_anatomy(read_scan(disc / "DICOMDIR"), scan)


def test_a_flat_folder_of_single_slices_is_many_cases(tmp_path):
    save([item for number in range(3) for item in slices_of(patient(number, 1))], tmp_path, "l3.{}.DCM")
    as_nifti(patient(3)).to_filename(tmp_path / "l3.3.nii.gz")
    assert outcomes(tmp_path) == {"l3.0": 1, "l3.1": 1, "l3.2": 1, "l3.3": 2}
    assert names(*tmp_path.iterdir()) == names(tmp_path) == names(tmp_path, tmp_path / "l3.0.DCM")


def test_patients_with_one_study_uid_stay_apart(tmp_path):
    save([item for number in range(2) for item in slices_of(patient(number), StudyInstanceUID="1.2")], tmp_path)
    assert sorted(case.patient_id for case in find_cases(tmp_path)) == ["ID0", "ID1"]


def test_the_files_of_a_series_given_one_by_one(tmp_path):
    (case,) = find_cases(save(slices_of(patient(1)), tmp_path / "liver"))
    assert case.name == "liver" and open_case(case).grid.shape[0] == 2


def test_names_come_from_paths_and_survive_additions_and_moves(tmp_path):
    root = tmp_path / "export"
    save(slices_of(patient(1), PatientName="Doe^Jo"), root / "p1" / "DICOM" / "ST000001" / "SE000002")
    save(slices_of(patient(2)), root / "p2" / "2019")
    assert names(root) == ["p1", "p2_2019"]
    assert names(root / "p1") == ["p1"]
    save(slices_of(patient(2, study=2)), root / "p2" / "2021")
    save(slices_of(patient(3)) + slices_of(patient(4)), root / "mixed")
    before = find_cases(root)
    assert [case.name[:6] for case in before] == ["mixed-", "mixed-", "p1", "p2_201", "p2_202"]
    save(slices_of(patient(5)), root / "mixed", "more{}")
    after = names(root.rename(tmp_path / "moved"))
    assert len(after) == 6 and {case.name for case in before} < set(after)


@pytest.mark.parametrize("kept", [0, 140, 420, 700, 2000])
def test_a_damaged_file_fails_its_own_case_and_no_other(tmp_path, kept):
    series = save(slices_of(patient(1, 3)), tmp_path / "a")
    save(slices_of(patient(2, 3)), tmp_path / "b")
    singles = save([*slices_of(patient(3, 1)), *slices_of(patient(4, 1))], tmp_path, "single{}.dcm")
    for path in (series[1], singles[0]):
        path.write_bytes(path.read_bytes()[:kept])
    found = outcomes(tmp_path)
    assert set(found) == {"a", "b", "single0", "single1"} and (found["b"], found["single1"]) == (3, 1)
    assert "a/001.dcm" in found["a"] and "single0.dcm" in found["single0"]


@pytest.mark.parametrize("contents", [b"", bytes(3000), b"\xa5" * 3000], ids=["empty", "zeroed", "overwritten"])
def test_a_ruined_slice_without_an_extension(tmp_path, contents):
    save(slices_of(patient(1, 4)), tmp_path, "IM{:04d}")[2].write_bytes(contents)
    (tmp_path / "VERSION").write_bytes(contents)
    (error,) = outcomes(tmp_path).values()
    assert "IM0002" in error


def test_a_header_cut_at_any_byte_fails_its_case(tmp_path):
    path = save(slices_of(patient(1, 3)), tmp_path, "IM{}")[2]
    whole = path.read_bytes()
    for kept in range(0, len(whole) - 2500, 3):
        path.write_bytes(whole[:kept])
        (error,) = outcomes(tmp_path).values()
        assert "IM2" in str(error), kept


def test_a_header_that_runs_into_zeros_is_not_followed(tmp_path):
    (path,) = save(slices_of(patient(1, 1)), tmp_path)
    path.write_bytes(path.read_bytes()[:800] + bytes(10**6))
    assert "runs into zeros" in outcomes(tmp_path)["000"]


def test_files_that_only_seem_to_be_dicom_do_not_fail_a_series(tmp_path):
    save(slices_of(patient(1, 3)), tmp_path)
    (tmp_path / "index.dat").write_bytes(b"\2\0\0\0\4\0\0\0" * 30)
    assert not read_scan(tmp_path).flags
    (tmp_path / "readme.dcm").write_text("not an image")
    assert [(flag.code, flag.serious) for flag in read_scan(tmp_path).flags] == [("damaged_file", False)]


@pytest.mark.parametrize("version", [1, 2])
def test_an_input_that_shares_a_folder_with_its_result_is_still_found(tmp_path, version):
    (tmp_path / "T12").mkdir()
    masks = ("corrected_1a.nii.gz", "labels.kept1.nii.gz", "mine.nii", "T12/mine.nii")
    for name in ("ct.nii.gz", "T12/ct.nii.gz", "scan.nii.gz", *masks):
        as_nifti(patient(1)).to_filename(tmp_path / name)
    save(slices_of(patient(2, 1)), tmp_path, "ct.dcm")
    source = str(tmp_path / "scan.nii.gz") if version == 1 else "scan.nii.gz"
    files = {name: {} for name in ("ct.nii.gz", "T12/ct.nii.gz", "ct.dcm")}
    record = {"format_version": version, "series": {"source": source}, "files": files}
    (tmp_path / "result.json").write_text(json.dumps(record))
    assert names(tmp_path) == ["scan"]


def test_a_released_study_holds_no_scan(released):
    assert names(released / "study", released / "scans")[:-1] == ["p0", "p1", "p2", "p3", "p4"]
    with pytest.raises(InputError, match="no scan found"):
        find_cases(released / "maps")


@pytest.mark.parametrize(
    ("attributes", "age"),
    [
        ({"PatientAge": "018M"}, 1.5),
        ({"PatientAge": "067Y", "PatientBirthDate": "19500101"}, 67),
        ({"PatientBirthDate": "20020131"}, 18),
        ({"PatientAge": "000Y", "PatientBirthDate": "19690731"}, 50.5),
        ({"PatientBirthDate": "19000101"}, None),
        ({"PatientBirthDate": "20200131"}, None),
    ],
    ids=str,
)
def test_the_age_on_the_day_of_the_study(tmp_path, attributes, age):
    save(slices_of(patient(1), **attributes), tmp_path)
    assert find_cases(tmp_path)[0].person.age_years == age


def test_the_person_is_known_and_not_shown(tmp_path):
    who = {"PatientName": "Müller^Jörg", "PatientBirthDate": "19500607", "PatientIdentityRemoved": "NO"}
    save(slices_of(patient(1), SpecificCharacterSet="ISO_IR 100", PatientSex="F", **who), tmp_path)
    (case,) = find_cases(tmp_path)
    person = case.person
    assert (person.name, person.birth_date, person.sex) == ("Müller^Jörg", "1950-06-07", "female")
    assert case.study_uid == "1.2.1.1" and not person.identity_removed
    assert "Jörg" not in repr(case) + repr(open_case(case)) and "1950-06" not in repr(case)


def test_own_results_are_not_input(tmp_path):
    save(slices_of(patient(1)), tmp_path / "a")
    for folder in ("out/a", "out/.staging", "later/a", "theirs"):
        (tmp_path / folder).mkdir(parents=True)
        as_nifti(patient(1)).to_filename(tmp_path / folder / "ct.nii.gz")
    (tmp_path / "out/a/result.json").write_text('{"format_version": 1, "status": "ok"}')
    (tmp_path / "theirs/result.json").write_text('{"dice": 1}')
    assert names(tmp_path, skip=[tmp_path / "later"]) == ["a", "ct"]
    assert names(tmp_path / "out/a/ct.nii.gz") == ["ct"]


def test_nothing_to_use(tmp_path):
    for name in ("empty", "packed"):
        (tmp_path / name).mkdir()
    (tmp_path / "packed" / "a.7z").write_bytes(b"\x1f\x8b")
    for name, cause in {"absent": "No such file", "empty": "it is empty", "packed": "unpack it first"}.items():
        with pytest.raises(InputError, match=f"{name}.*{cause}"):
            find_cases(tmp_path / name)
    save(slices_of(patient(1)), tmp_path / "good")
    assert [case.fault is None for case in find_cases([tmp_path / "empty", tmp_path / "good"])] == [False, True]


@pytest.mark.parametrize("most_kept", [3, 100])
def test_cases_pickle_with_or_without_their_headers(tmp_path, monkeypatch, most_kept):
    monkeypatch.setattr(gathering, "_MOST_HEADERS_KEPT", most_kept)
    for number in range(3):
        save(slices_of(patient(number)), tmp_path / str(number))
    for number, case in enumerate(pickle.loads(pickle.dumps(find_cases(tmp_path)))):
        assert_same_anatomy(open_case(case).read(), patient(number))


def test_read_scan_takes_one_case(tmp_path):
    for number in range(2):
        save(slices_of(patient(number), SeriesInstanceUID=f"1.9.{number}"), tmp_path / f"p{number}")
    with pytest.raises(InputError, match=r"2 cases \(p0, p1\)"):
        read_scan(tmp_path)
    assert read_scan(tmp_path, series="1.9.1").info.patient_id == "ID1"


def test_discovery_imports_nothing_heavy():
    code = "import sys, segcert.io.cases; print({'torch', 'numba', 'SimpleITK', 'highdicom'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


@pytest.mark.parametrize(
    ("name", "slices", "l3_z", "flags"),
    [
        ("cbct", 134, 217.91, set()),
        ("lihc", 34, -421, {"missing_slices", "uneven_steps"}),
        ("panc2", 7, -150, set()),
        ("hcc011", 5, -220, set()),
    ],
)
def test_real_series(shared_data, real_series, name, slices, l3_z, flags):
    (case,) = find_cases(real_series(name))
    assert case.name == name and open_case(case).grid.shape == (slices, 512, 512)
    scan = read_scan(real_series(name), z=l3_z, series="4:3" if name == "hcc011" else None)
    reference = read_scan(shared_data / f"slices/images/{name}_l3.nii.gz")
    assert codes(scan) == flags
    assert abs(positions(scan.grid) - positions(reference.grid)).max() < 1e-3
    assert (scan.voxels.clip(-1000) == reference.voxels.clip(-1000)).all()
