import bz2
import gzip
import io
import lzma
import tarfile
import zipfile

import nibabel as nib
import numpy as np
import pytest
import SimpleITK as sitk
from pydicom import uid

from segcert.errors import InputError
from segcert.io import sources
from segcert.io.cases import find_cases, survey
from segcert.tasks.body.scan import open_case, read_scan
from tests.io.helpers import as_nifti, assert_same_anatomy, codes, in_syntax, make_scan, save, slices_of


def zipped(members, method=zipfile.ZIP_DEFLATED):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", method) as archive:
        for name, data in members.items():
            archive.writestr(name, data)
    return buffer.getvalue()


def files_of(scan, folder, prefix="", syntax=uid.ExplicitVRLittleEndian):
    paths = save([in_syntax(item, syntax) for item in slices_of(scan)], folder / "loose")
    return {prefix + path.stem: path.read_bytes() for path in paths}


@pytest.mark.parametrize("syntax", [uid.ImplicitVRLittleEndian, uid.RLELossless, uid.DeflatedExplicitVRLittleEndian])
@pytest.mark.parametrize("depth", [1, 2])
def test_a_series_in_an_archive(tmp_path, syntax, depth):
    data = zipped({**files_of(make_scan(), tmp_path, "DICOM/", syntax), "__MACOSX/DICOM/._000.dcm": b"x"})
    (tmp_path / "p1.ZIP").write_bytes(data if depth == 1 else zipped({"p1.zip": data}))
    assert find_cases(tmp_path / "p1.ZIP")[0].name == "p1"
    assert_same_anatomy(read_scan(tmp_path / "p1.ZIP"), make_scan())


def test_image_files_in_an_archive(tmp_path):
    as_nifti(make_scan()).to_filename(tmp_path / "a.nii.gz")
    image = (tmp_path / "a.nii.gz").read_bytes()
    results = {"out/a/ct.nii.gz": image, "out/a/result.json": '{"format_version": 1}'}
    (tmp_path / "all.zip").write_bytes(zipped({"x/a.nii.gz": image, "b.nii.gz": image, **results}))
    cases = find_cases(tmp_path / "all.zip")
    assert [case.name for case in cases] == ["a", "b"]
    assert_same_anatomy(open_case(cases[0]).read(), make_scan())


@pytest.mark.parametrize("prefix", ["../../up/", "/root/", "..\\..\\up\\"])
def test_paths_in_an_archive_lead_nowhere(tmp_path, prefix):
    (tmp_path / "a.zip").write_bytes(zipped(files_of(make_scan(), tmp_path, prefix)))
    before = set(tmp_path.rglob("*"))
    (case,) = find_cases(tmp_path / "a.zip")
    assert case.name in ("up", "root")
    assert_same_anatomy(open_case(case).read(), make_scan())
    assert set(tmp_path.rglob("*")) == before


@pytest.mark.parametrize("limit", ["MAX_ARCHIVE_BYTES", "MAX_MEMBER_BYTES"])
def test_an_archive_past_a_limit(tmp_path, monkeypatch, limit):
    monkeypatch.setattr(sources, limit, 50_000)
    (tmp_path / "a.zip").write_bytes(zipped({"inner.zip": zipped({"zeros": bytes(60_000)})}))
    with pytest.raises(InputError, match=r"a\.zip.*past the limit"):
        read_scan(tmp_path / "a.zip")


def test_archives_nested_too_deeply(tmp_path):
    data = b""
    for _ in range(5):
        data = zipped({"a.zip": data})
    (tmp_path / "a.zip").write_bytes(data)
    with pytest.raises(InputError, match="nested past the limit"):
        read_scan(tmp_path / "a.zip")


def test_a_damaged_archive(tmp_path):
    data = bytearray(zipped(files_of(make_scan(), tmp_path), zipfile.ZIP_STORED))
    (tmp_path / "cut.zip").write_bytes(data[:5000])
    data[2500] ^= 1
    (tmp_path / "flipped.zip").write_bytes(data)
    for name in ("cut.zip", "flipped.zip/000"):
        with pytest.raises(InputError, match=rf"{name}.*damaged"):
            read_scan(tmp_path / name.partition("/")[0])


def tarred(members, compression=""):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode=f"w:{compression}") as archive:
        for name, data in members.items():
            entry = tarfile.TarInfo(name)
            entry.size = len(data)
            archive.addfile(entry, io.BytesIO(data))
    return buffer.getvalue()


@pytest.mark.parametrize(("name", "packing"), [("tar", ""), ("tar.gz", "gz"), ("tbz2", "bz2"), ("TAR.XZ", "xz")])
def test_a_series_in_a_tar_archive(tmp_path, name, packing):
    data, path = tarred(files_of(make_scan(), tmp_path, "./DICOM/"), packing), tmp_path / f"p1.{name}"
    path.write_bytes(data)
    assert find_cases(path)[0].name == "p1"
    assert_same_anatomy(read_scan(path), make_scan())
    # A plain archive is cut between two members.
    path.write_bytes(data[: len(data) // 2 if packing else data.rindex(b"./DICOM/")])
    with pytest.raises(InputError, match="truncated"):
        read_scan(path)


@pytest.mark.parametrize(("suffix", "module"), [(".dcm.gz", gzip), (".bz2", bz2), (".1.xz", lzma)])
@pytest.mark.parametrize("in_zip", [False, True])
def test_slices_compressed_one_by_one(tmp_path, suffix, module, in_zip):
    files = {name + suffix: module.compress(data) for name, data in files_of(make_scan(), tmp_path).items()}
    (tmp_path / "p1").mkdir()
    for name, data in ({"p1.zip": zipped(files)} if in_zip else files).items():
        (tmp_path / "p1" / name).write_bytes(data)
    assert_same_anatomy(read_scan(tmp_path / "p1"), make_scan())


@pytest.mark.parametrize("name", ["a.img", "a.img.gz", "a.mhd"])
def test_a_header_and_its_voxels_are_one_case(tmp_path, name):
    (folder := tmp_path / "in").mkdir()
    as_nifti(make_scan()).to_filename(tmp_path / "a.nii")
    sitk.WriteImage(sitk.ReadImage(tmp_path / "a.nii"), folder / name)
    (tmp_path / "in.zip").write_bytes(zipped({f"x/{path.name}": path.read_bytes() for path in folder.iterdir()}))
    for given in ([folder], [folder / name], list(folder.iterdir()), [tmp_path / "in.zip"]):
        found = survey(given)
        assert [case.name for case in found.cases] == ["a"] and not found.unread and not found.passed_over
        assert_same_anatomy(open_case(found.cases[0]).read(), make_scan())


def test_an_analyze_pair_does_not_say_how_the_patient_lies(tmp_path):
    scan = make_scan()
    nib.AnalyzeImage(scan.voxels.T, np.diag([9, 11.25, 3, 1])).to_filename(tmp_path / "a.img")
    found = read_scan(tmp_path)
    assert codes(found) == {"orientation_assumed"} and (found.voxels == scan.voxels).all()
    assert found.grid.axial_pixel_area_mm2 == 9 * 11.25


def test_whatever_might_be_a_scan_is_named(tmp_path):
    save(slices_of(make_scan()), tmp_path / "p1")
    maybe = ["p2.7z", "p3.npy", "p4.png", "p5.img", "p6.mnc.gz", "p7.unheard"]
    for name in [*maybe, "notes.txt", "viewer.exe"]:
        (tmp_path / name).write_bytes(b"\xa5" * 50_000)
    found = survey(tmp_path)
    assert len(found.cases) == 1 and list(found.unread) == [str(tmp_path / name) for name in maybe]


def test_a_loop_of_links_costs_no_other_case(tmp_path):
    save(slices_of(make_scan()), tmp_path / "p1")
    (tmp_path / "loop").symlink_to(tmp_path / "loop")
    for given in ([tmp_path], list(tmp_path.iterdir())):
        assert [(case.name, case.fault is None) for case in find_cases(given)] == [("loop", False), ("p1", True)]
