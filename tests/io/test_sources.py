import io
import zipfile

import pytest
from pydicom import uid

from segcert.errors import InputError
from segcert.io import sources
from segcert.io.cases import find_cases
from segcert.tasks.body.scan import open_case, read_scan
from tests.io.helpers import as_nifti, assert_same_anatomy, in_syntax, make_scan, save, slices_of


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
