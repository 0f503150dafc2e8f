"""`evaluate` on what the pipeline really writes, and on saved probabilities."""

import json
import shutil

import numpy as np
import pytest

import segcert
from segcert.evaluation import scoring
from segcert.io.dicom.series import write_dicom_series
from segcert.io.nifti import write_nifti
from segcert.io.volume import Grid
from segcert.study.key import original_names
from tests.training.helpers import labelled_scan, write_pairs, write_segments

GRID = Grid.axial((4, 12, 16), (3, 1, 2))
LABELS = np.zeros(GRID.shape, np.uint8)
LABELS[1:3, 2:8, 2:6], LABELS[1:3, 4:10, 9:14] = 1, 2
THINNER = LABELS * (np.arange(16) != 2).astype(np.uint8)


@pytest.fixture(autouse=True)
def without_plots(tmp_path, monkeypatch):
    monkeypatch.setattr(scoring, "save_plots", lambda *_: None)
    monkeypatch.chdir(tmp_path)


def written(folder):
    return " ".join(file.read_text(encoding="utf-8") for file in folder.iterdir() if file.is_file())


def validation_folder(root, probabilities, reference, **dataset):
    folder = root / "model" / "fold_0" / "validation"
    for one in (folder, root / "labelsTr"):
        one.mkdir(parents=True)
    (root / "model" / "dataset.json").write_text(json.dumps(dataset))
    (folder / "summary.json").write_text("{}")
    for name in ("p1", "p2"):
        np.savez_compressed(folder / f"{name}.npz", probabilities=np.float32(probabilities))
        write_nifti(folder / f"{name}.nii.gz", LABELS, GRID)
        write_nifti(root / "labelsTr" / f"{name}.nii.gz", reference, GRID)
    return folder


def test_a_validation_folder_is_scored_as_it_is(tmp_path):
    probabilities = np.moveaxis(np.eye(3)[LABELS], -1, 0) * 0.85 + 0.05
    reference = np.array([0, 2, 1], np.uint8)[THINNER]
    folder = validation_folder(tmp_path, probabilities, reference, labels={"background": 0, "liver": 1, "spleen": 2})
    with pytest.raises(segcert.InputError, match="such as spleen=1,liver=2"):
        segcert.evaluate(folder, "labelsTr", "scores")
    evaluation = segcert.evaluate(folder, "labelsTr", "scores", scheme="spleen=1,liver=2")
    assert (list(evaluation.cases), evaluation.problems) == (["p1", "p2"], [])
    dice = {name: scores.dice.naive for name, scores in evaluation.classes.items()}
    assert dice == pytest.approx({"liver": 6 / 7, "spleen": 1})
    assert evaluation.cases["p1"].classes["spleen"].predicted_size == pytest.approx(60 * 0.006)
    assert not [file for file in (tmp_path / "scores").iterdir() if file.is_dir()]


def test_regions_are_scored_as_the_labels_that_they_paint(tmp_path):
    regions = np.stack([LABELS > 0, LABELS == 2]) * 0.8 + 0.1
    labels = {"background": 0, "organ": [1, 2], "tumour": 2}
    folder = validation_folder(tmp_path, regions, THINNER, labels=labels, regions_class_order=[1, 2])
    evaluation = segcert.evaluate(folder, "labelsTr", "scores")
    dice = {name: scores.dice.naive for name, scores in evaluation.classes.items()}
    assert dice == pytest.approx({"label 1": 6 / 7, "label 2": 1})
    assert evaluation.certainty.classes == 2


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    folder = write_pairs(tmp_path_factory.mktemp("study"), ["Doe_Jane", "Roe_Rick"])
    segcert.run_study(folder / "images", folder / "out", pseudonyms=folder / "out.key.csv")
    return folder


@pytest.fixture
def copy(study, tmp_path):
    return shutil.copytree(study, tmp_path / "study")


@pytest.mark.parametrize("is_moved", [False, True])
def test_coded_cases_find_their_references_and_no_name_is_written(copy, caplog, is_moved):
    shutil.copy(copy / "labels" / "Doe_Jane.nii.gz", copy / "labels" / "Poe_Edgar.nii.gz")
    (copy / "labels" / "Roe_Rick.nii.gz").write_bytes(b"cut")
    key = (copy / "out.key.csv").rename(copy / "secret.csv") if is_moved else None
    evaluation = segcert.evaluate(copy / "out", copy / "labels", copy / "scores", pseudonyms=key)
    assert (len(evaluation.cases), len(evaluation.problems)) == (1, 2)
    assert evaluation.classes["muscle"].dice.naive > 0.9
    assert "Poe_Edgar.nii.gz" in caplog.text
    assert [word for word in ("Doe", "Roe", "Poe", str(copy.parent)) if word in written(copy / "scores")] == []


@pytest.mark.parametrize("name", ["Doe_Jane.seg.nrrd", "Doe_Jane/series/1-1.dcm"])
def test_named_segments_score_as_the_plain_mask_does(copy, name):
    scan, labels = labelled_scan(0, "P7")
    write_dicom_series(scan, copy / "series")
    write_segments(copy / "named" / name, copy / "series", labels)
    ((case, named),) = segcert.evaluate(copy / "out", copy / "named", "scores").cases.items()
    assert named.classes == segcert.evaluate(copy / "out", copy / "labels", "scores").cases[case].classes


def test_a_correction_is_never_scored_as_the_models(copy):
    before = segcert.evaluate(copy / "out", copy / "labels", "before").cases
    case = next(name for name in before if original_names(copy / "out")[name] == "Doe_Jane")
    with pytest.raises(segcert.InputError, match="this prediction itself"):
        segcert.evaluate(copy / "out" / case, copy / "out" / case / "labels.nii.gz", "itself")

    scan, labels = labelled_scan(0)
    write_nifti(copy / "out" / case / "labels.nii.gz", labels, scan.grid)
    edited = segcert.evaluate(copy / "out", copy / "labels", "edited")
    assert list(edited.cases) == [name for name in before if name != case]

    segcert.run_study(copy / "images", copy / "out", pseudonyms=copy / "out.key.csv")
    assert segcert.read_result(copy / "out" / case).corrected
    assert segcert.evaluate(copy / "out", copy / "labels", "after").cases[case].mean_dice == before[case].mean_dice < 1
