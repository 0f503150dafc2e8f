import logging

import numpy as np
import pytest
import torch
from scipy import special

from segcert import Ensemble
from segcert.errors import InputError
from segcert.io.probabilities.channels import ClassRun
from segcert.models.saved import fold, saved_model
from segcert.models.saved.file_options import SavedOptions
from segcert.models.saved.predictions import find_predictions
from segcert.models.saved.saved_model import SavedModel
from tests.io.probabilities.helpers import SHAPE, save_nifti, scene, scene_logits
from tests.models.saved.reading import assert_maps, read, two_classes

LOGITS, PROBS = scene_logits(), scene()
_, ROW, COLUMN = np.indices(SHAPE)
CROPS = {"box": (ROW > 1) & (COLUMN < 20), "turned": np.abs(ROW - 10) + np.abs(COLUMN - 12) < 11}


@pytest.mark.parametrize("crop", CROPS)
@pytest.mark.parametrize("channels", [1, 2, 3])
def test_zero_padding_is_empty_and_not_unsure(channels, crop, tmp_path):
    logits = LOGITS[:channels]
    probs = special.softmax(logits, 0) if channels > 1 else two_classes(special.expit(logits[0]))
    found = read(save_nifti(tmp_path / "case.nii", (logits * CROPS[crop]).T), logits=True)
    assert_maps(found.summary, probs * CROPS[crop])
    np.testing.assert_array_equal(found.summary.top > 0, CROPS[crop])


def test_zero_padding_of_overlapping_logits(tmp_path):
    found = read(save_nifti(tmp_path / "case.nii", (LOGITS[1:] * CROPS["box"]).T), logits=True, overlapping=True)
    assert_maps(found.channels["class_1"], two_classes(special.expit(LOGITS[1])) * CROPS["box"])


@pytest.mark.parametrize("channels", [1, 2])
def test_a_logit_of_zero_on_a_border_is_a_tie(channels, tmp_path):
    ramp = ((COLUMN - 10) // 3).astype(np.float32)
    found = read(save_nifti(tmp_path / "case.nii", np.stack([0 * ramp, ramp])[-channels:].T), logits=True)
    assert_maps(found.summary, two_classes(special.expit(ramp)))


def test_a_member_has_no_say_where_it_is_padded(tmp_path):
    expected = Ensemble(0)
    for seed, (name, inside) in enumerate(CROPS.items()):
        save_nifti(tmp_path / name / "case.nii", (scene_logits(seed=seed) * inside).T)
        expected.add(scene(seed=seed) * inside)
    found = read(tmp_path, logits=True, ensemble=True, set_sizes=True)
    assert_maps(found.summary, expected.mean)
    np.testing.assert_allclose(found.extra["mutual_information"], expected.mutual_information, atol=2e-5)
    top = expected.mean.max(0)
    np.testing.assert_array_equal(found.extra["prediction_set_size"], (3 * expected.mean**2 >= top).sum(0) * (top > 0))


@pytest.mark.parametrize("inside", [True, CROPS["box"]])
def test_sigmoids_do_not_pass_for_a_softmax(inside, tmp_path):
    path = save_nifti(tmp_path / "case.nii", (LOGITS[1:] * inside).T)
    with pytest.raises(InputError, match=r"Give `overlapping` if .* `overlapping=False`"):
        read(path, logits=True)
    insisted = read(path, logits=True, overlapping=False)
    assert_maps(insisted.summary, special.softmax(LOGITS[1:], 0) * inside)
    assert insisted.flags == {}


@pytest.mark.parametrize("logits", [np.where(ROW < 2, -5, LOGITS), LOGITS[1:] - 9], ids=["little background", "empty"])
def test_what_may_be_sigmoids_is_flagged(logits, tmp_path):
    assert read(save_nifti(tmp_path / "case.nii", logits.T), logits=True).flags["softmax_assumed"].serious


@pytest.mark.parametrize(
    "logits",
    [
        LOGITS + 20,
        LOGITS - LOGITS.max(0),
        LOGITS - LOGITS[0],
        special.log_softmax(np.repeat(LOGITS, 4, axis=0), 0),
        np.random.default_rng(0).normal(0, 3, (2, *SHAPE)).astype(np.float32),
    ],
    ids=["raised", "less their largest", "less the background", "flat log-probabilities", "noise"],
)
def test_a_softmax_passes(logits, tmp_path):
    assert read(save_nifti(tmp_path / "case.nii", logits.T), logits=True).flags == {}


def pieces():
    return (ClassRun(channel, 0, values.ravel()) for channel, values in enumerate(LOGITS))


def test_the_route_of_a_gpu_gives_the_same_maps():
    gathered = fold.gather(pieces(), (3, LOGITS[0].size), torch.device("cpu"), logits=True)
    for one, other in zip(
        gathered, fold.fold(pieces, (3, LOGITS[0].size), torch.device("cpu"), logits=True), strict=True
    ):
        np.testing.assert_allclose(one, other, atol=2e-6)


def test_what_does_not_fit_on_a_gpu_is_folded_on_the_cpu(tmp_path, monkeypatch, caplog):
    def run_out(pieces, *_, **__):
        list(pieces)
        raise torch.OutOfMemoryError

    monkeypatch.setattr(fold, "gather", run_out)
    (case,) = find_predictions([save_nifti(tmp_path / "case.nii", PROBS.T)], SavedOptions())
    with pytest.raises(InputError, match="cuda:99"):
        SavedModel(case, None, SavedOptions(), device="cuda:99")
    monkeypatch.setattr(saved_model, "resolve_device", torch.device)
    with caplog.at_level(logging.WARNING, "segcert"):
        (slab,) = SavedModel(case, None, SavedOptions(), device="cuda").summarise(range(6))
    assert_maps(slab.summary, PROBS)
    assert "the CPU summarises them" in caplog.text
