import pytest

from segcert.errors import InputError
from segcert.evaluation.named_files import NamedFiles


def touch(root, *names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()


@pytest.mark.parametrize(
    ("case", "name"),
    [
        ("a.1", "A.1.NII.GZ"),
        ("a", "a.dcm.tag"),
        ("a", "a.seg.nrrd"),
        ("a", "a_labels.npy"),
        ("a", "site/a/segmentation.nii"),
        ("site_a", "site/a.mha"),
        ("a_0000", "labelsTr/a.nii.gz"),
    ],
)
def test_a_case_finds_its_file(tmp_path, case, name):
    touch(tmp_path, name, "._a.nii.gz", "notes.txt")
    files = NamedFiles(tmp_path, {case: case, "other": "other"})
    assert (files.of(case), files.unpaired) == (tmp_path / name, [])


def test_names_match_whole_and_once(tmp_path):
    touch(tmp_path, "p10.nii", "p2.nii", "p2.npy", "p3.nii", "p3_seg.nii")
    files = NamedFiles(tmp_path, {name: name for name in ("p1", "p2", "p3")})
    assert files.unpaired == [tmp_path / "p10.nii"]
    assert files.of("p3").name == "p3_seg.nii"
    with pytest.raises(InputError, match="no file with its name"):
        files.of("p1")
    with pytest.raises(InputError, match="both have its name"):
        files.of("p2")
