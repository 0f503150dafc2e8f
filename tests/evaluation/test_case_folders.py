import numpy as np
import pytest

import segcert
from segcert import uncertain_accuracy
from segcert.errors import InputError
from segcert.evaluation import pooling, scoring
from segcert.io.nifti import write_nifti
from tests.report.helpers import disc_prediction, write_case

PREDICTION = disc_prediction()
LABELS, GRID = PREDICTION.labels, PREDICTION.scan.grid
MOVED = np.roll(LABELS, 1, axis=1)


@pytest.fixture
def evaluate(tmp_path, monkeypatch):
    monkeypatch.setattr(scoring, "save_plots", lambda *_: None)

    def run(*references, cases=1, prediction=PREDICTION, grid=GRID, fields=(), **options):
        folders = [write_case(tmp_path / "out" / f"c{n}", prediction, **dict(fields)) for n in range(cases)]
        raters = [tmp_path / f"rater{n}" for n in range(len(references))]
        for rater, reference in zip(raters, references, strict=True):
            rater.mkdir(exist_ok=True)
            for folder in folders:
                write_nifti(rater / f"{folder.name}.nii.gz", reference, grid)
        return segcert.evaluate(tmp_path / "out", raters, tmp_path / "scores", **options)

    return run


@pytest.mark.parametrize(
    ("region", "mask"),
    [
        ("all", LABELS >= 0),
        ("foreground", (LABELS | MOVED) > 0),
        ("body", (MOVED > 0) | (PREDICTION.scan.voxels > -400)),
    ],
)
def test_the_region_decides_which_voxels_count(evaluate, region, mask):
    findings = evaluate(MOVED, region=region)
    assert findings.objects == pytest.approx(mask.sum(), abs=4)
    assert findings.accuracy.naive == pytest.approx((LABELS == MOVED)[mask].mean(), abs=1e-4)


@pytest.mark.parametrize("most_rows", [10**6, 10])
def test_pooled_cases_match_the_library_on_all_their_voxels(evaluate, monkeypatch, most_rows):
    monkeypatch.setattr(pooling, "_MOST_ROWS", most_rows)
    findings = evaluate(MOVED, cases=3, region="all", confidence=0.6, group_mm=4)
    case, row, column = np.indices((3, 100, 100))
    tiles = case * 10_000 + row // 2 * 100 + column // 2
    direct = uncertain_accuracy(LABELS[[0] * 3], MOVED[[0] * 3], 0.6, groups=tiles)
    assert findings.accuracy.interval() == pytest.approx(direct.interval())
    assert findings.classes["sat"].dice.interval()[0] == pytest.approx(direct.dice(3).interval()[0])


def test_raters_vote(evaluate):
    findings = evaluate(MOVED, LABELS, LABELS, region="all")
    assert findings.accuracy.naive == 1
    assert findings.accuracy.moments.mean_n == pytest.approx(LABELS.size - (LABELS != MOVED).sum() / 3)


def test_confidences_from_a_map(evaluate, tmp_path):
    write_nifti(tmp_path / "confidence.nii.gz", np.where(LABELS == MOVED, 0.5, 0).astype(np.float32), GRID)
    accuracy = evaluate(MOVED, confidence=tmp_path / "confidence.nii.gz").accuracy
    assert accuracy.naive < accuracy.median == 1


def test_only_slices_with_a_reference_are_scored(evaluate):
    many = disc_prediction(slices=3)
    reference = many.labels * np.array([0, 1, 0], np.uint8)[:, None, None]
    findings = evaluate(reference, prediction=many, grid=many.scan.grid)
    assert [(one.dice, one.size_unit) for one in findings.cases["c0"].classes.values()] == [(1, "cm2")] * 2
    assert "Only 1 of its 3 slices" in findings.notes[0]


def test_a_class_that_the_scheme_lacks_is_not_scored_as_missed(evaluate):
    findings = evaluate(np.uint8(LABELS == 1) * 9, scheme="muscle=9")
    assert [(name, one.over_cases.dice_median) for name, one in findings.classes.items()] == [("muscle", 1)]
    assert findings.accuracy.naive == 1
    assert any("no vat, sat, imat" in note for note in findings.notes)


TOTALSEGMENTATOR = np.array([0, 3, 2, 1, 4], np.uint8)[LABELS]


@pytest.mark.parametrize(
    ("references", "options", "message"),
    [
        ([TOTALSEGMENTATOR], {}, "label 3 is the predicted muscle .*`scheme` .such as totalsegmentator"),
        ([LABELS, LABELS, TOTALSEGMENTATOR], {}, "rater2: nothing was scored"),
        ([TOTALSEGMENTATOR], {"scheme": "moose"}, "muscle is the predicted sat .*Check `scheme`"),
    ],
)
def test_another_tools_numbers_are_refused(evaluate, tmp_path, references, options, message):
    with pytest.raises(InputError, match=message):
        evaluate(*references, **options)
    assert not (tmp_path / "scores" / "summary.json").exists()


@pytest.mark.parametrize(("options", "dice"), [({"scheme": "totalsegmentator"}, 1), ({"check_numbering": False}, 0)])
def test_either_cure_gets_them_scored(evaluate, options, dice):
    assert evaluate(TOTALSEGMENTATOR, **options).classes["muscle"].dice.naive == dice


@pytest.mark.parametrize(("names", "scored"), [(PREDICTION.class_names, 2), (["air", "left", "x", "right", "y"], 3)])
def test_one_exchanged_case_is_refused_for_tissues_and_noted_otherwise(evaluate, tmp_path, names, scored):
    write_case(tmp_path / "out" / "odd", PREDICTION, class_names=names)
    (tmp_path / "rater0").mkdir()
    write_nifti(tmp_path / "rater0" / "odd.nii.gz", TOTALSEGMENTATOR, GRID)
    findings = evaluate(LABELS, cases=2, fields={"class_names": names})
    assert len(findings.cases) == scored
    (said,) = findings.problems if scored == 2 else findings.notes
    assert said.startswith("odd: ") and "label 1 is the predicted" in said


def test_tissues_are_matched_by_name(evaluate):
    names = ["other", "sat", "vat", "muscle", "imat"]
    findings = evaluate(LABELS, scheme="totalsegmentator", fields={"class_names": names})
    assert findings.accuracy.naive == 1


@pytest.mark.parametrize(("reference", "message"), [(LABELS * 7, "`scheme`"), (LABELS * 0, "no labels on the slices")])
def test_an_unusable_reference_is_named(evaluate, reference, message):
    with pytest.raises(InputError, match=message):
        evaluate(reference)
