import numpy as np
import pytest

from segcert import Grid, InputError, Volume
from segcert.io.dicom.series import write_dicom_series
from segcert.io.nifti import write_nifti
from segcert.io.tag import write_tag
from segcert.training import dataset
from segcert.training.dataset import Example, load_examples, split_by_patient
from tests.training.helpers import labelled_scan, write_pairs, write_segments

TO_SLICEOMATIC = np.array([0, 1, 5, 7, 2], np.uint8)


def load(folder, scheme="segcert", **options):
    return load_examples(folder, scheme, **options)


def test_every_kind_of_pair_gives_the_same_slice(tmp_path, caplog):
    expected = load(write_pairs(tmp_path / "plain", ["a"]))[0].scan
    scan, labels = labelled_scan(0, "P7")
    data, content = tmp_path / "data", write_dicom_series(scan, tmp_path / "series")[0].read_bytes()
    (data / "sub").mkdir(parents=True)
    for name in ("a.dcm", "b.DCM", "sub/c", "d.dcm", "unlabelled.dcm"):
        (data / name).write_bytes(content)
    for name in ("a.tag", "b.DCM.tag", "sub/c.tag"):
        write_tag(data / name, TO_SLICEOMATIC[labels], scan.grid)
    np.save(data / "d.dcm.seg.npy", TO_SLICEOMATIC[labels[0]])
    write_nifti(data / "e.nii.gz", scan.voxels, scan.grid)
    write_nifti(data / "e_labels.nii.gz", TO_SLICEOMATIC[labels], scan.grid)
    examples = load(data, "sliceomatic")
    assert {item.name: item.patient for item in examples} == dict.fromkeys(["a", "b", "d", "sub/c"], "P7") | {
        "e": "case e"
    }
    assert "unlabelled.dcm" in caplog.text
    for example in examples:
        np.testing.assert_array_equal(example.scan.labels, expected.labels)
        np.testing.assert_allclose(example.scan.hu, expected.hu, atol=1)


@pytest.mark.parametrize(
    ("series", "mask"),
    [
        ("a", "a.seg.nrrd"),
        ("a", "a_seg.dcm"),
        ("a", "a/1-1.dcm"),
        ("images/a", "labels/a.dcm"),
        ("images/a", "labels/a/X"),
    ],
)
def test_named_segments_are_found_and_need_no_scheme(tmp_path, series, mask):
    expected = load(write_pairs(tmp_path / "plain", ["a"]))[0].scan
    scan, labels = labelled_scan(0, "P7")
    write_dicom_series(scan, tmp_path / "data" / series)
    write_segments(tmp_path / "data" / mask, tmp_path / "data" / series, labels)
    (example,) = load(tmp_path / "data", None)
    assert example.name == "a"
    np.testing.assert_array_equal(example.scan.labels, expected.labels)


def test_only_the_labelled_slices_of_a_series_are_used(tmp_path):
    scan, labels = labelled_scan(0)
    series = Volume(scan.voxels.repeat(3, axis=0), Grid.axial((3, 192, 192), (3, 2, 2)))
    write_dicom_series(series, tmp_path / "images" / "a")
    (tmp_path / "labels").mkdir()
    write_nifti(tmp_path / "labels" / "a.nii.gz", labels * np.uint8([0, 1, 0])[:, None, None], series.grid)
    assert [example.name for example in load(tmp_path)] == ["a"]


def test_one_error_names_every_bad_pair(tmp_path):
    write_pairs(tmp_path, ["good", "flipped", "small", "cut", "orphan", "empty"])
    scan, labels = labelled_scan(1)
    write_nifti(tmp_path / "labels" / "flipped.nii.gz", labels[:, ::-1], scan.grid)
    write_nifti(tmp_path / "labels" / "empty.nii.gz", 0 * labels, scan.grid)
    write_nifti(tmp_path / "labels" / "small.nii.gz", labels[:, ::2, ::2], Grid.axial((1, 96, 96), (3, 4, 4)))
    (tmp_path / "images" / "cut.nii.gz").write_bytes((tmp_path / "images" / "cut.nii.gz").read_bytes()[:900])
    (tmp_path / "images" / "orphan.nii.gz").unlink()
    with pytest.raises(InputError, match="5 of its pairs") as caught:
        load(tmp_path)
    assert all(f"{name}.nii.gz" in str(caught.value) for name in ("flipped", "small", "cut", "orphan", "empty"))
    assert "good" not in str(caught.value)


def test_a_scheme_that_swaps_the_fats_is_noticed(tmp_path):
    write_pairs(tmp_path, ["a"], np.array([0, 1, 3, 2, 0], np.uint8).__getitem__)
    assert len(load(tmp_path, "moose")) == 1
    with pytest.raises(InputError, match="probably swaps"):
        load(tmp_path, "segcert")


def test_a_table_says_whose_slices_they_are(tmp_path):
    write_pairs(tmp_path, ["a", "b"])
    (tmp_path / "list.csv").write_text("Our study\n\nFile;PATIENT\na.nii.gz;007\nb;007\n")
    assert [example.patient for example in load(tmp_path)] == ["007", "007"]
    (tmp_path / "list.csv").write_text("case,patient\na,007\n")
    with pytest.raises(InputError, match="no patient for case 'b'"):
        load(tmp_path)
    assert len(load(tmp_path, exclude=["b"])) == 1


def test_an_empty_or_oversized_folder_is_refused(tmp_path, monkeypatch):
    with pytest.raises(InputError, match="no labelled images"):
        load(tmp_path)
    monkeypatch.setattr(dataset, "MAX_SLICES", 1)
    with pytest.raises(InputError, match="limit"):
        load(write_pairs(tmp_path, ["a", "b"]))


@pytest.mark.parametrize(("patients", "share", "left_out"), [(10, 0.2, 2), (2, 0.01, 1), (1, 0.5, 0), (5, 0, 0)])
def test_no_patient_is_on_both_sides_of_the_split(patients, share, left_out):
    examples = [Example(str(index), f"p{index % patients}", None) for index in range(30)]
    training, validation = ({item.patient for item in part} for part in split_by_patient(examples, share, 0))
    assert (len(training), len(validation), training & validation) == (patients - left_out, left_out, set())


def test_the_shared_slices_load_as_they_are(shared_data):
    examples = load(shared_data / "slices")
    assert (len(examples), len({example.patient for example in examples})) == (44, 35)
