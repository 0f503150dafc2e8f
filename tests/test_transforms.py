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
    probs[:, 5:15, 5:15, 3] = 0.5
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
