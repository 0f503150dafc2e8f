import tracemalloc

import numpy as np
import pytest
from scipy import special

from segcert import Ensemble
from segcert.errors import InputError
from segcert.io.probabilities import stored
from segcert.models.saved import saved_model
from segcert.models.saved.file_options import SavedOptions
from segcert.models.saved.predictions import find_predictions
from tests.io.probabilities.helpers import save_image, save_nifti, save_nnunet, save_npy, scene, scene_logits
from tests.models.saved.reading import assert_maps, read, save_json, two_classes

LOGITS = scene_logits()[1:] * 3
# The second region lies inside the first.
NESTED = special.expit(np.stack([LOGITS.max(0), LOGITS[1]]))
REGIONS = {"background": 0, "organ": [1, 2], "tumour": 1, "ignore": 3}
PAINTED = np.where(NESTED[1] > 0.5, 1, 2 * (NESTED[0] > 0.5)).astype(np.uint8)


@pytest.mark.parametrize("logits", [False, True])
@pytest.mark.parametrize("names", [None, "organ,tumour", "background,organ,tumour"])
def test_each_channel_has_its_own_maps(logits, names, tmp_path):
    path = save_nifti(tmp_path / "case.nii", (special.logit(NESTED) if logits else NESTED).T)
    found = read(path, overlapping=True, logits=logits, class_names=names)
    assert found.model.class_names == ("background", *(["organ", "tumour"] if names else ["class_1", "class_2"]))
    assert (found.model.overlapping, found.slabs, found.flags) == (True, 3, {})
    for summary, p in zip(found.channels.values(), NESTED, strict=True):
        assert_maps(summary, two_classes(p))


@pytest.mark.parametrize("order", [(0, 1, 2, 3), (0, 3, 2, 1), (1, 2, 3, 0)])
def test_a_bare_array_in_any_layout(order, tmp_path):
    path = save_npy(tmp_path / "case.npy", NESTED.transpose(order))
    found = read(path, overlapping=True, image=save_image(tmp_path / "ct.nii"))
    assert_maps(found.channels["class_2"], two_classes(NESTED[1]))


def test_a_sigmoid_for_the_background_is_no_structure(tmp_path):
    path = save_nifti(tmp_path / "case.nii", np.stack([1 - NESTED[0], *NESTED]).T)
    found = read(path, overlapping=True, class_names="background,organ,tumour")
    assert list(found.channels) == ["organ", "tumour"]
    assert_maps(found.channels["organ"], two_classes(NESTED[0]))


@pytest.mark.parametrize("logits", [False, True])
def test_a_file_for_each_structure(logits, tmp_path):
    for name, p in zip(["organ", "tumour"], NESTED, strict=True):
        save_nifti(tmp_path / "p7" / f"{name}.nii.gz", (special.logit(p) if logits else p).T)
    found = read(tmp_path, overlapping=True, logits=logits)
    assert (found.case.name, found.case.path) == ("p7", str(tmp_path / "p7"))
    assert_maps(found.channels["tumour"], two_classes(NESTED[1]))


def test_nnunets_regions_need_no_option(tmp_path):
    save_nnunet(tmp_path, NESTED, labels=PAINTED)
    save_json(tmp_path / "dataset.json", labels=REGIONS, regions_class_order=[2, 1])
    found = read(tmp_path)
    assert (found.model.class_names, found.flags) == (("background", "organ", "tumour"), {})
    np.testing.assert_array_equal(found.summary.labels, PAINTED)
    one = read(tmp_path, channel=1)
    assert (one.model.class_names, one.model.overlapping, one.flags) == (("background", "tumour"), False, {})
    assert_maps(one.summary, two_classes(NESTED[1]))


def test_the_messages_about_regions_lead_to_the_cure(tmp_path):
    path = save_nnunet(tmp_path, NESTED, labels=PAINTED)
    with pytest.raises(InputError, match="`overlapping` for independent sigmoids") as refusal:
        read(path)
    assert "`logits`" not in str(refusal.value)
    with pytest.raises(InputError, match="Drop `logits`, and give `overlapping`"):
        read(path, logits=True)
    assert read(path, overlapping=True).flags == {}


def test_an_ensemble_of_sigmoids(tmp_path):
    channels = [Ensemble(0), Ensemble(0)]
    for fold in range(3):
        probs = np.roll(NESTED, fold, 3)
        save_nifti(tmp_path / f"fold_{fold}" / "case.nii", probs.T)
        for ensemble, p in zip(channels, probs, strict=True):
            ensemble.add(two_classes(p))
    found = read(tmp_path, ensemble=True, overlapping=True, set_sizes=True)
    assert_maps(found.channels["class_2"], channels[1].mean)
    most = np.maximum(*(one.mutual_information for one in channels))
    np.testing.assert_allclose(found.extra["mutual_information"], most, atol=2e-5)
    np.testing.assert_array_equal(found.votes[2], probs > 0.5)
    both = [2 * one.mean.min(0) ** 2 >= one.mean.max(0) for one in channels]
    np.testing.assert_array_equal(found.extra["prediction_set_size"], 1 + np.any(both, axis=0))


@pytest.mark.parametrize(
    ("values", "options", "message"),
    [
        (LOGITS, {}, "give `logits`"),
        (np.where(LOGITS > 5, np.nan, LOGITS), {"logits": True}, "NaN"),
        (np.where(NESTED > 0.9, np.nan, NESTED), {}, "NaN"),
        ((NESTED > 0.5).astype(np.uint8), {}, "holds labels"),
        (NESTED, {"class_names": "a,b,c,d"}, "3 classes with the background"),
        (NESTED, {"normalise": True}, "exclusive classes"),
    ],
)
def test_refusals(values, options, message, tmp_path):
    with pytest.raises(InputError, match=message):
        read(save_nifti(tmp_path / "case.nii", values.T), overlapping=True, **options)


def test_memory_does_not_grow_with_the_channels(tmp_path, monkeypatch):
    monkeypatch.setattr(stored, "CHUNK_VALUES", 20_000)
    monkeypatch.setattr(saved_model, "SLAB_VALUES", 64_000)
    options, peaks = SavedOptions(overlapping=True), []
    for channels in (4, 4, 32):
        np.savez(tmp_path / "case.npz", probabilities=np.repeat(scene((20, 40, 50))[1:2], channels, axis=0))
        model = saved_model.SavedModel(find_predictions([tmp_path], options)[0], None, options, device="cpu")
        tracemalloc.start()
        assert sum(len(slab.summary.mcc) for slab in model.summarise(range(20))) == 20
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] < 1.3 * peaks[1]
