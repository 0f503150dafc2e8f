import csv

import nibabel
import numpy as np
import pytest
import torch
from monai.data import MetaTensor, decollate_batch

import segcert
from segcert.evaluation.calibrating import calibrate_predictions
from segcert.metrics import StructureScoreMetric
from segcert.transforms import Borders, CertaintyMaps, CertaintyMapsd
from tests.evaluation.balls import NAMES, ball_case


@pytest.fixture(scope="module")
def calibration(tmp_path_factory):
    cases = [ball_case(seed) for seed in range(12)]
    scan = segcert.Volume(np.zeros(cases[0][1].shape, np.int16), segcert.Grid.axial(cases[0][1].shape, (1, 1, 1)))
    predictions = [segcert.Prediction(scan, logits.softmax(0).numpy(), NAMES) for logits, _ in cases]
    path = tmp_path_factory.mktemp("calibration") / "calibration.json"
    calibrate_predictions(predictions, [labels for _, labels in cases], norms=False).write(path)
    assert segcert.Calibration.read(path).temperature > 2
    return path


@pytest.mark.parametrize("kind", ["plain", "calibrated", "overlapping"])
def test_the_scores_are_those_of_the_table(kind, calibration, tmp_path):
    logits = ball_case(20)[0]
    probs = logits[1:].sigmoid() if kind == "overlapping" else logits.softmax(0)
    options = {"plain": {}, "calibrated": {"calibration": calibration}, "overlapping": {"overlapping": True}}[kind]
    nibabel.save(nibabel.Nifti1Image(probs.numpy().T, np.diag([1, 1, 1.0, 1])), tmp_path / "a.nii")
    segcert.maps([tmp_path / "a.nii"], tmp_path / "out", **options)
    with (tmp_path / "out" / "structures.csv").open(encoding="utf-8-sig") as file:
        rows = sorted(csv.DictReader(file), key=lambda row: row["label"])

    scores = segcert.structure_scores(probs, **options)
    for name in ("voxels", "confidence", "mean_mcc", *["estimated_dice"] * (kind == "calibrated")):
        expected = [float(row[name]) for row in rows]
        assert getattr(scores, name) == pytest.approx(expected, abs=1e-5)
        assert StructureScoreMetric(name, **options)(probs[None])[0].tolist() == pytest.approx(expected, abs=1e-5)
    if kind == "calibrated":
        assert scores.voxels_high / 1000 == pytest.approx([float(row["volume_high_cm3"]) for row in rows], rel=1e-4)


def test_batches_and_lists_gather_until_reset_and_absent_classes_are_left_out():
    batch = torch.stack([ball_case(seed)[0] for seed in range(3)])
    batch[0, 2] = -50
    each = np.array([segcert.structure_scores(one.softmax(0)).confidence for one in batch])
    metric = StructureScoreMetric(activation="softmax", get_not_nans=True)
    metric(batch[:2].clone().requires_grad_(), y=torch.zeros(2, 1, 2, 2, 2))
    metric(decollate_batch(MetaTensor(batch[2:])))
    means, counts = metric.aggregate("mean_batch")
    assert (means.tolist(), counts.tolist()) == (pytest.approx(np.nanmean(each, 0), abs=1e-5), [3, 2])
    np.testing.assert_allclose(metric.aggregate("none")[0], each, atol=1e-5)
    metric.reset()
    metric(batch[:1])
    assert metric.aggregate("mean_batch")[0].isnan().tolist() == [False, True]


@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_half_precision_is_scored_on_its_device(device):
    if device == "cuda" and not torch.cuda.is_available():
        pytest.skip("needs a GPU")
    batch, metric = ball_case(0)[0][None].half(), StructureScoreMetric(activation="softmax")
    scores = metric(batch.to(device))
    assert scores.device.type == device
    torch.testing.assert_close(scores.cpu(), metric(batch.float()), atol=1e-5, rtol=0)


def test_what_would_give_plausible_scores_is_refused(calibration):
    batch = torch.stack([ball_case(seed)[0] for seed in range(2)])
    for call, message in {
        lambda: segcert.structure_scores(batch[:, :, 8], 1, activation="softmax"): "batch",
        lambda: StructureScoreMetric()(batch): "logits",
        lambda: StructureScoreMetric()(batch.sigmoid()): "sum to 1",
        lambda: StructureScoreMetric()(batch.eq(batch.amax(1, keepdim=True))): "one-hot",
        lambda: StructureScoreMetric("estimated_dice"): "needs a `calibration`",
        lambda: StructureScoreMetric(activation="softmax", calibration=calibration)(batch[:, :, 8]): "3D cases",
    }.items():
        with pytest.raises(ValueError, match=message):
            call()


def test_the_transforms_apply_the_temperature_and_refuse_other_classes(calibration):
    logits = ball_case(0)[0] / 2
    softer = logits / segcert.Calibration.read(calibration).temperature
    measures = ["labels", "mcc", "entropy", "margin"]
    expected = CertaintyMaps(measures, activation="softmax")(softer)
    for given, activation in ((logits, "softmax"), (logits.softmax(0), None)):
        found = CertaintyMapsd("pred", measures, activation=activation, calibration=calibration)({"pred": given})
        torch.testing.assert_close({name: found[f"pred_{name}"] for name in measures}, expected)
    borders = Borders(activation="softmax", calibration=str(calibration))(logits)
    assert borders.equal(Borders(activation="softmax")(softer))
    for other, activation in ((logits[:2], "softmax"), (logits[1:], "sigmoid")):
        with pytest.raises(segcert.InputError, match="is for 3 classes"):
            CertaintyMaps(activation=activation, calibration=calibration)(other)
