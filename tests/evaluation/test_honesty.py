"""Each class's probabilities, the ranges, the estimated Dice and the order of review, against their definitions."""

import csv
import json

import nibabel
import numpy as np
import pytest
import torch
from scipy import ndimage

import segcert
from segcert.evaluation import scoring
from segcert.evaluation.promises import FailureDetection
from segcert.evaluation.scores import calibration_error
from tests.evaluation.balls import ball_case


@pytest.fixture(autouse=True)
def _no_plots(monkeypatch):
    monkeypatch.setattr(scoring, "save_plots", lambda *_: None)


def save(folder, cases, affine=None):
    for kind in ("saved", "references"):
        (folder / kind).mkdir(parents=True)
    for number, (probabilities, labels) in enumerate(cases):
        for kind, array in (("saved", probabilities), ("references", labels)):
            image = nibabel.Nifti1Image(array.T, np.diag([2.0, 2, 2, 1]) if affine is None else affine)
            nibabel.save(image, folder / kind / f"c{number:02}.nii")
    return folder / "saved", folder / "references"


def by_definition(probabilities, labels, label):
    near = ndimage.binary_dilation(labels == label, np.ones((5, 5, 5))) | (probabilities.argmax(0) == label)
    values, truth = probabilities[:, near].astype(float), labels[near] == label
    own, others = values[label], np.delete(values, label, 0).sum(0)
    bins = np.minimum(own * 10, 9).astype(int)
    ece = np.abs(np.bincount(bins, own - truth)).sum() / near.sum()
    return ece, -np.log(np.where(truth, own, others).clip(1e-15)).mean(), ((own - truth) ** 2).mean()


def three_scores(evaluation, label):
    scores = evaluation.classes[f"class_{label}"].probabilities
    return (scores.ece, scores.nll, scores.brier), scores.bounded


@pytest.mark.parametrize("sagittal", [False, True])
@pytest.mark.parametrize("sharpness", [1, 8])
def test_saved_probabilities_score_exactly_and_their_maps_give_a_bound(tmp_path, sharpness, sagittal):
    logits, labels = ball_case(0, sharpness)
    noise = torch.randn((6, *labels.shape), generator=torch.Generator().manual_seed(0))
    probabilities = (
        (torch.cat([logits, torch.full_like(logits, -sharpness)]) + sharpness * noise / 2).softmax(0).numpy()
    )
    affine = np.array([[0, 0, -2.0, 0], [2, 0, 0, 0], [0, 2, 0, 0], [0, 0, 0, 1]]) if sagittal else None
    saved, references = save(tmp_path, [(probabilities, labels)], affine)
    segcert.maps(saved, tmp_path / "out")
    exact, bounded = (segcert.evaluate(one, references, tmp_path / "scores") for one in (saved, tmp_path / "out"))
    for label in (1, 2):
        expected = by_definition(probabilities, labels, label)
        assert three_scores(exact, label) == (pytest.approx(expected, abs=2e-4), 0)
        (ece, nll, brier), open_voxels = three_scores(bounded, label)
        assert ece == pytest.approx(expected[0], abs=0.04)
        assert open_voxels > 0
        assert 0.7 * expected[1] < nll < expected[1] and 0.7 * expected[2] < brier < expected[2] + 1e-6


def test_two_classes_are_exact_from_the_maps_and_the_default_error_is_near_the_structures(tmp_path):
    logits, labels = ball_case(4, 25)
    probabilities, labels = logits[:2].softmax(0).numpy(), labels % 2
    saved, references = save(tmp_path, [(probabilities, labels)])
    segcert.maps(saved, tmp_path / "out")
    near, whole = (segcert.evaluate(tmp_path / "out", references, tmp_path / "s", region=one) for one in (None, "all"))
    assert three_scores(near, 1) == (pytest.approx(by_definition(probabilities, labels, 1), rel=2e-3), 0)
    region = ndimage.binary_dilation(labels, np.ones((5, 5, 5))) | (probabilities.argmax(0) > 0)
    top, right = probabilities.max(0), probabilities.argmax(0) == labels
    assert near.certainty.calibration_error == pytest.approx(calibration_error(top[region], right[region]), abs=1e-6)
    assert whole.certainty.calibration_error == pytest.approx(calibration_error(top, right), abs=1e-6)
    assert near.objects == whole.objects == labels.size


def test_a_tables_classes_are_scored_on_all_its_rows(tmp_path):
    (tmp_path / "pets.csv").write_text("p_cat,p_dog,p_eel,label\n0.75,0.15,0.1,cat\n0.55,0.2,0.25,dog\n")
    dog = segcert.evaluate(tmp_path / "pets.csv", None, tmp_path / "scores").classes["dog"].probabilities
    assert (dog.ece, dog.nll, dog.brier) == pytest.approx((0.475, -np.log(0.85 * 0.2) / 2, (0.15**2 + 0.8**2) / 2))


def test_ranges_and_estimates_are_held_against_the_references(tmp_path):
    cases = [(logits.softmax(0).numpy(), labels) for logits, labels in map(ball_case, range(14))]
    segcert.calibrate(*save(tmp_path / "fit", cases[:9]), tmp_path / "calibration.json", coverage=0.5)
    saved, references = save(tmp_path / "new", cases[9:])
    results = segcert.maps(saved, tmp_path / "out", calibration=tmp_path / "calibration.json")
    evaluation = segcert.evaluate(tmp_path / "out", references, tmp_path / "scores")

    inside, errors = [], []
    for result, (_, labels) in zip(results, cases[9:], strict=True):
        for name, tissue in result.tissues.items():
            inside.append(tissue.volume_low_cm3 <= (labels == tissue.label).sum() * 0.008 <= tissue.volume_high_cm3)
            errors.append(abs(tissue.estimated_dice - evaluation.cases[result.case].classes[name].dice))
    assert 0 < sum(inside) < 10
    summary = json.loads((tmp_path / "scores" / "summary.json").read_text())
    assert (summary["range_coverage"], summary["dice_estimate_error"]) == pytest.approx(
        (np.mean(inside), np.mean(errors))
    )
    assert summary["failure_detection"]["cases"] == 5
    with (tmp_path / "scores" / "scores_by_case_and_class.csv").open(encoding="utf-8-sig") as file:
        assert [row["in_range"] == "yes" for row in csv.DictReader(file)] == inside


def test_flagged_cases_are_reviewed_first():
    flagged = np.array([True, False, False, False])
    failures = FailureDetection(np.array([0.2, 0.9, 0.7, 1.0]), flagged, np.array([0.99, 0.5, 0.6, 0.7]), 0.8)
    summary = failures.summary()
    assert (summary["auroc"], summary["confidence_auroc"], summary["failures_flagged"]) == (0.75, 0.25, 0.5)
    assert [row["dice_kept"] for row in failures.rows()] == pytest.approx([0.7, 2.6 / 3, 0.85, 1])
    assert [row["best_dice_kept"] for row in failures.rows()] == pytest.approx([0.7, 2.6 / 3, 0.95, 1])
