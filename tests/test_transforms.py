import pickle

import nibabel as nib
import numpy as np
import pytest
import torch
from monai import transforms as mt
from monai.bundle import ConfigParser
from monai.data import MetaTensor, decollate_batch, list_data_collate

from segcert import certainty_maps, transforms
from segcert.certainty.borders import find_borders
from segcert.certainty.measures import MEASURES
from segcert.transforms import Borders, Bordersd, CertaintyMaps, CertaintyMapsd
from tests.io.probabilities.helpers import AFFINE_RAS, save_image, scene


def prediction():
    return MetaTensor(scene().transpose(0, 3, 2, 1), affine=AFFINE_RAS, meta={"note": ["mine"]})


def test_maps_are_added_with_their_own_copy_of_the_geometry():
    data = {"pred": prediction()}
    pipeline = pickle.loads(pickle.dumps(mt.Compose([CertaintyMapsd(keys="pred"), Bordersd(keys="pred")])))
    out = pipeline(data)
    assert list(data) == ["pred"]
    expected = certainty_maps(data["pred"], 0)._asdict()
    expected["borders"] = find_borders(data["pred"], 0, spacing=(0.8, 0.9, 2)).mask.byte()
    for name, values in expected.items():
        one = out[f"pred_{name}"]
        assert isinstance(one, MetaTensor)
        torch.testing.assert_close(one.as_tensor(), values[None])
        np.testing.assert_array_equal(one.affine, AFFINE_RAS)
        one.affine[0, 3] = 99
        one.meta["note"].clear()
    assert (data["pred"].affine[0, 3], data["pred"].meta["note"]) == (11, ["mine"])


def test_between_invertd_and_saveimaged(tmp_path):
    path = save_image(tmp_path / "ct.nii.gz")
    before = mt.Compose(
        [
            mt.LoadImaged("image", ensure_channel_first=True),
            mt.Orientationd("image", axcodes="RAS", labels=None),
            mt.Spacingd("image", pixdim=(1.3, 1.3, 2)),
        ]
    )
    batch = list_data_collate([before({"image": path})])
    batch["pred"] = torch.cat([-batch["image"] - 500, batch["image"] + 500], 1) / 250
    saved = ["labels", "mcc", "borders", "border_pairs"]
    after = mt.Compose(
        [
            mt.Activationsd("pred", softmax=True),
            mt.Invertd("pred", before, orig_keys="image", nearest_interp=False),
            CertaintyMapsd("pred"),
            Bordersd("pred", ["borders", "border_pairs"]),
            *(
                mt.SaveImaged(f"pred_{name}", output_dir=tmp_path, output_postfix=name, print_log=False)
                for name in saved
            ),
        ]
    )
    with pytest.raises(ValueError, match="decollate_batch"):
        CertaintyMapsd("pred")(batch)
    after(decollate_batch(batch)[0])
    image, files = nib.load(path), {name: nib.load(tmp_path / "ct" / f"ct_{name}.nii.gz") for name in saved}
    for file in files.values():
        assert file.shape == image.shape
        np.testing.assert_allclose(file.affine, image.affine, atol=1e-4)
    assert np.mean(files["labels"].get_fdata() == (image.get_fdata() > -500)) > 0.97
    assert files["borders"].get_fdata().any()


def test_from_a_bundle_config():
    steps = [
        {"_target_": "segcert.transforms.CertaintyMapsd", "keys": "pred", "measures": list(MEASURES)},
        {"_target_": "segcert.transforms.BordersD", "keys": ["pred", "absent"], "allow_missing_keys": True},
    ]
    pipeline = ConfigParser({"post": {"_target_": "Compose", "transforms": steps}}).get_parsed_content("post")
    out = pipeline({"pred": prediction()})
    assert set(out) == {"pred", "pred_borders", *(f"pred_{name}" for name in MEASURES)}
    for name, measure in MEASURES.items():
        np.testing.assert_allclose(out[f"pred_{name}"][0], measure(prediction(), 0), atol=2e-5)


def test_the_affine_gives_the_slice_thickness():
    probs = torch.zeros(2, 20, 20, 7)
    probs[0] = 1
    probs[:, 5:15, 5:15, 3] = torch.tensor([0.45, 0.55])[:, None, None]
    for thickness, doubt in ((1.0, 0), (5.0, 100)):
        image = MetaTensor(probs, affine=np.diag([1, 1, thickness, 1]))
        assert Borders().maps(image)["doubt"].sum() == doubt


def test_array_forms_keep_the_kind_of_their_input():
    logits = np.linspace(-9, 9, 30, dtype=np.float32)[None, None].repeat(8, 1)
    for image in (logits, torch.tensor(logits, requires_grad=True), MetaTensor(logits)):
        maps = CertaintyMaps(["mcc", "margin"], activation="sigmoid")(image)
        borders = Borders(split=0.6, activation="sigmoid")(image)
        assert {(type(one), tuple(one.shape)) for one in (*maps.values(), borders)} == {(type(image), (1, 8, 30))}
        assert borders.sum() == 16


def test_aliases_and_bad_options():
    assert transforms.CertaintyMapsD is transforms.CertaintyMapsDict is CertaintyMapsd
    assert transforms.BordersD is transforms.BordersDict is Bordersd
    with pytest.raises(ValueError, match="margin"):
        CertaintyMapsd("pred", "variance")
    with pytest.raises(ValueError, match="not both"):
        Bordersd("pred", split=0.7, threshold=0.9)
    with pytest.raises(KeyError, match="pred"):
        Bordersd("pred")({})


ROW, COLUMN = np.mgrid[:48, :56]
DEPTH = torch.tensor(14 - np.hypot(ROW - 23.3, COLUMN - 26.6), dtype=torch.float32)
LOGITS = torch.stack([-DEPTH, DEPTH, DEPTH - 4])
REGIONS = torch.stack([DEPTH, DEPTH - 6])
BOTH = [CertaintyMaps, Borders]


@pytest.mark.parametrize("channels", [1, 2])
@pytest.mark.parametrize("from_logits", [False, True])
def test_overlapping_channels_each_get_their_maps(channels, from_logits):
    logits = REGIONS[:channels]
    options = {"activation": "sigmoid"} if from_logits else {"overlapping": channels > 1}
    steps = [CertaintyMapsd("pred", ["labels", "mcc", "margin"], **options), Bordersd("pred", **options)]
    out = mt.Compose(steps)({"pred": MetaTensor(logits if from_logits else logits.sigmoid())})
    top = logits.abs().sigmoid()
    expected = {"labels": logits > 0, "mcc": 1 - (1 - top) / (2 * top**2), "margin": 2 * top - 1, "borders": top < 0.85}
    for name, values in expected.items():
        np.testing.assert_allclose(out[f"pred_{name}"], values, atol=1e-5)


@pytest.mark.parametrize("transform", BOTH)
@pytest.mark.parametrize(
    ("values", "options", "cure"),
    [
        (REGIONS.sigmoid(), {}, "overlapping=True"),
        (torch.stack([DEPTH, -DEPTH - 9]).sigmoid(), {}, "overlapping=True"),
        (LOGITS.softmax(0), {"activation": "softmax"}, "Leave it out"),
        (REGIONS.sigmoid(), {"activation": "sigmoid"}, "Leave it out"),
        (LOGITS.softmax(0).softmax(0), {}, "applied twice"),
        (REGIONS.sigmoid().sigmoid(), {"overlapping": True}, "applied twice"),
        (LOGITS, {}, "activation='softmax'"),
        (LOGITS + 40, {}, "give `activation`"),
        (REGIONS[:1], {}, "activation='sigmoid'"),
        (LOGITS.softmax(0) * 128 + 49, {}, "Invertd"),
        (DEPTH[None] > 0, {}, "AsDiscreted"),
        (LOGITS.softmax(0).expand(4, -1, -1, -1), {}, "decollate_batch"),
        (LOGITS.softmax(0)[None], {}, "decollate_batch"),
        (LOGITS.expand(2, -1, -1, -1), {"activation": "softmax"}, "decollate_batch"),
        (LOGITS.repeat(2, 5, 1, 1), {"activation": "softmax"}, "decollate_batch"),
        (REGIONS.sigmoid()[None], {"overlapping": True}, "decollate_batch"),
        (LOGITS[:, None], {"activation": "softmax", "spatial_dims": 2}, "decollate_batch"),
    ],
)
def test_output_that_is_not_what_the_options_say_is_refused_with_the_cure(transform, values, options, cure):
    with pytest.raises(ValueError, match=cure):
        transform(**options)(values)


def test_what_only_looks_odd_is_served():
    probs, labels = LOGITS.softmax(0), LOGITS.argmax(0)
    for values, options in (
        ((probs * 255).round().byte(), {}),
        (probs.bfloat16(), {}),
        (LOGITS.log_softmax(0), {"activation": "softmax"}),
        (probs[:, None].expand(-1, 3, -1, -1), {}),
        (LOGITS[:, None].expand(-1, 12, -1, -1), {"activation": "softmax"}),
        (LOGITS[:, None], {"activation": "softmax", "spatial_dims": 3}),
    ):
        assert (CertaintyMaps("labels", **options)(values)["labels"] == labels).float().mean() > 0.995


def through_monai(before, after, tmp_path, network_input="image"):
    """A ball in air, and a model that finds it from the intensity alone."""
    radius = np.linalg.norm(np.indices((40, 44, 36)) - 18.4, axis=0)
    nib.save(nib.Nifti1Image(np.float32(300 * (1 - radius / 14).clip(0)), np.eye(4)), tmp_path / "ball.nii")
    before = mt.Compose([mt.LoadImaged("image", ensure_channel_first=True), *before])
    case = before({"image": tmp_path / "ball.nii"})
    depth = 40 * (case[network_input] / case[network_input].max() - 0.4)
    case["pred"] = torch.cat([-depth, depth])
    steps = {
        "invert": mt.Invertd("pred", before, orig_keys="image", nearest_interp=False),
        "softmax": mt.Activationsd("pred", softmax=True),
    }
    for step in after:
        case = steps[step](case)
    options = {} if "softmax" in after else {"activation": "softmax"}
    return Bordersd("pred", ["borders", "doubt"], **options)(CertaintyMapsd("pred", **options)(case))


CROP, COARSER = mt.CropForegroundd("image", "image"), mt.Spacingd("image", (2.5, 2.5, 2.5))


@pytest.mark.parametrize("before", [[CROP], [CROP, COARSER], [COARSER, CROP]])
def test_what_was_cropped_away_is_sure_background(before, tmp_path):
    out = through_monai(before, ["softmax", "invert"], tmp_path)
    cut = out["pred"].sum(0, keepdim=True) == 0
    assert cut.any()
    assert (out["pred_mcc"][cut] == 1).all()
    assert not out["pred_labels"][cut].any()
    assert not out["pred_doubt"].any()
    assert out["pred_borders"].any()
    for after in (["invert"], ["invert", "softmax"]):
        with pytest.raises(ValueError, match="`Activationsd` before `Invertd`"):
            through_monai(before, after, tmp_path)


@pytest.mark.skipif(not hasattr(mt.NormalizeIntensity, "inverse"), reason="this MONAI inverts no intensity step")
@pytest.mark.parametrize("after", [["softmax", "invert"], ["invert"], ["invert", "softmax"]])
def test_an_inverted_intensity_step_is_refused_and_the_cure_works(after, tmp_path):
    with pytest.raises(ValueError, match="CopyItemsd"):
        through_monai([COARSER, mt.NormalizeIntensityd("image")], after, tmp_path)
    copied = [COARSER, mt.CopyItemsd("image", names="input"), mt.NormalizeIntensityd("input")]
    assert through_monai(copied, after, tmp_path, "input")["pred_borders"].any()
    not_inverted = [step for step in after if step != "invert"]
    assert through_monai([mt.NormalizeIntensityd("image")], not_inverted, tmp_path)["pred_borders"].any()
