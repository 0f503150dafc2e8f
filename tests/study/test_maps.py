import csv
import json
import tracemalloc

import nibabel as nib
import numpy as np
import pytest
import SimpleITK as sitk
from scipy import special

from segcert import Ensemble, certainty_maps
from segcert.certainty.borders import find_borders
from segcert.certainty.measures import MEASURES
from segcert.cli import main
from segcert.io.dicom.series import write_dicom_series
from segcert.io.probabilities import stored
from segcert.io.volume import Grid, Volume
from tests.io.probabilities import helpers
from tests.io.probabilities.helpers import save_image, save_itk, save_nifti, save_nnunet, save_npy, scene, scene_logits

PROBS = scene()


class Maps:
    """Runs the command, and reads its files with SimpleITK."""

    def __init__(self, out, capsys):
        self.out, self._capsys = out, capsys

    def __call__(self, *arguments, status=0):
        code = main(["maps", *arguments, "-o", self.out])
        self.errors = self._capsys.readouterr().err
        assert code == status, self.errors
        return self.errors

    def result(self, case="case"):
        return json.loads((self.out / case / "result.json").read_text())

    def flags(self, case="case"):
        return [flag["code"] for flag in self.result(case)["flags"]]

    def image(self, name, case="case"):
        return sitk.ReadImage(str(self.out / case / f"{name}.nii.gz"))

    def array(self, name, case="case"):
        return sitk.GetArrayFromImage(self.image(name, case))

    def check(self, probs, case="case", *, origin=helpers.ORIGIN):
        for name, expected in certainty_maps(probs.astype(np.float64), 0)._asdict().items():
            np.testing.assert_allclose(self.array(name, case), expected.clip(min=0), atol=2e-5, err_msg=name)
        if origin:
            image = self.image("mcc", case)
            geometry = image.GetOrigin() + image.GetSpacing() + image.GetDirection()
            assert geometry == pytest.approx(origin + helpers.SPACING + helpers.DIRECTION, abs=1e-4)


@pytest.fixture
def maps(tmp_path_factory, capsys, monkeypatch):
    monkeypatch.setattr(stored, "CHUNK_VALUES", 2000)
    return Maps(tmp_path_factory.mktemp("out"), capsys)


def test_nnunet_with_its_image(maps, tmp_path):
    save_image(tmp_path / "images" / "case_0000.nii.gz")
    save_nnunet(tmp_path / "predictions", PROBS)
    maps(tmp_path / "predictions", "--image", tmp_path / "images", "--class-names", "air, liver, fat", "--split", 0.7)
    maps.check(PROBS)
    found = find_borders(PROBS, 0, split=0.7, spacing=helpers.SPACING[::-1])
    assert found.mask.any()
    for name, expected in (("borders", found.mask), ("border_pairs", found.pairs), ("doubt", found.doubt)):
        np.testing.assert_array_equal(maps.array(name), expected)
    result, liver = maps.result(), PROBS.argmax(0) == 1
    assert (result["status"], result["flags"], result["border_threshold"]) == ("ok", [], found.threshold)
    assert result["tissues"]["liver"]["volume_cm3"] == pytest.approx(liver.sum() * 0.8 * 0.9 * 2 / 1000, rel=1e-5)
    assert result["tissues"]["liver"]["mean_hu"] == pytest.approx(maps.array("ct")[liver].mean())
    assert (maps.out / "case" / "overlay.png").stat().st_size > 1000
    assert main(["overlay", maps.out / "case", "--split", "0.9", "-o", tmp_path / "again.png"]) == 0


def test_nnunet_v1(maps, tmp_path):
    half = PROBS.astype(np.float16)
    maps(save_nnunet(tmp_path, half, key="softmax", labels=PROBS.argmax(0).astype(np.uint8)))
    maps.check(half)
    assert not (maps.out / "case" / "overlay.png").exists()


@pytest.mark.parametrize("name", ["case.nii.gz", "case.nrrd", "case.mha"])
def test_vector_images(name, maps, tmp_path):
    maps(save_itk(tmp_path / name, PROBS, vector=True, compress=True))
    maps.check(PROBS)


@pytest.mark.parametrize("squeeze", [True, False])
def test_logits_as_monai_saves_them(squeeze, maps, tmp_path):
    from monai.data import MetaTensor
    from monai.transforms import SaveImage

    logits = MetaTensor(scene_logits().transpose(0, 3, 2, 1), affine=helpers.AFFINE_RAS)
    SaveImage(squeeze_end_dims=squeeze, print_log=False)(logits, filename=str(tmp_path / "case"))
    assert "--logits" in maps(tmp_path, status=2)
    maps(tmp_path, "--logits")
    maps.check(PROBS)


def test_one_file_per_class(maps, tmp_path):
    for name, values in zip(["background", "liver", "tumour"], PROBS, strict=True):
        save_nifti(tmp_path / "case" / f"{name}.nii.gz", values.T)
    maps(tmp_path / "case")
    maps.check(PROBS)
    assert maps.result()["class_names"] == ["background", "liver", "tumour"]


def test_classes_saved_without_their_background(maps, tmp_path):
    for name, values in zip(["liver", "tumour"], PROBS[1:], strict=True):
        save_nifti(tmp_path / "case" / f"{name}.nii.gz", values.T)
    assert "--add-background" in maps(tmp_path / "case", "--per-class", status=2)
    maps(tmp_path / "case", "--add-background")
    maps.check(PROBS)
    assert maps.result()["class_names"] == ["background", "liver", "tumour"]


def test_an_image_with_the_arrays_name_is_not_its_label_file(maps, tmp_path):
    maps(save_npy(tmp_path / "case.npy", PROBS), "--image", save_image(tmp_path / "case.nii.gz"))
    maps.check(PROBS)


def test_results_of_infer_are_not_replaced(maps, tmp_path):
    (maps.out / "case").mkdir()
    (maps.out / "case" / "result.json").write_text('{"format_version": 1, "command": "infer"}')
    assert "segcert infer" in maps(save_npy(tmp_path / "case.npy", PROBS), status=2)
    assert maps.result()["command"] == "infer"


def test_a_file_whose_slices_are_not_its_last_axis(maps, tmp_path):
    affine = helpers.AFFINE_RAS[:, [2, 0, 1, 3]]
    maps(
        save_nifti(tmp_path / "case.nii", PROBS.transpose(1, 3, 2, 0), affine),
        "--image",
        save_image(tmp_path / "i.mha"),
    )
    labels, image = (nib.load(maps.out / "case" / f"{name}.nii.gz") for name in ("labels", "ct"))
    np.testing.assert_allclose(labels.affine, affine, atol=1e-5)
    np.testing.assert_array_equal(labels.get_fdata(), PROBS.argmax(0).transpose(0, 2, 1))
    np.testing.assert_array_equal(image.get_fdata() == 50, helpers.scene_labels().transpose(0, 2, 1) == 1)


@pytest.mark.parametrize("order", [(0, 1, 2, 3), (0, 3, 2, 1), (1, 2, 3, 0)])
def test_a_bare_array_takes_the_images_geometry(order, maps, tmp_path):
    maps(save_npy(tmp_path / "case.npy", PROBS.transpose(order)), "--image", save_image(tmp_path / "ct.nrrd"))
    maps.check(PROBS)
    assert maps.flags() == []


def test_mosamatic_on_its_dicom_slice(maps, tmp_path):
    probs = scene((6, 24, 24))[:, 3]
    hu = np.array([-1000, 50, -100], np.int16)[probs.argmax(0)][None]
    write_dicom_series(Volume(hu, Grid.axial(hu.shape, (5, 0.5, 0.5), first_z_mm=40)), tmp_path / "dicom")
    maps(save_npy(tmp_path / "case.npy", np.moveaxis(probs, 0, -1)), "--image", tmp_path / "dicom")
    maps.check(probs[:, None], origin=None)
    result = maps.result()
    assert (result["status"], result["level"]["z_mm"]) == ("ok", 40)
    assert result["tissues"]["class_1"]["mean_hu"] == 50
    assert result["tissues"]["class_1"]["area_cm2"] == pytest.approx((hu == 50).sum() * 0.0025)


def test_a_square_array_on_a_nifti_is_flagged_until_its_order_is_given(maps, tmp_path):
    probs, image = scene((1, 24, 24)), save_image(tmp_path / "ct.nii", (1, 24, 24))
    path = save_npy(tmp_path / "case.npy", probs[:, 0].T)
    assert "--axes" in maps(path, "--image", image)
    assert maps.result()["status"] == "review"
    maps(path, "--image", image, "--axes", "XYZ")
    maps.check(probs)


def test_no_geometry_gives_no_sizes(maps, tmp_path):
    maps(save_npy(tmp_path / "case.npy", (PROBS * 255).round().astype(np.uint8)))
    maps.check((PROBS * 255).round(), origin=None)
    assert maps.flags() == ["no_geometry"]
    assert maps.result()["tissues"]["class_1"]["volume_cm3"] is None


def test_a_nifti_saved_without_its_affine(maps, tmp_path):
    maps(save_nifti(tmp_path / "case.nii", PROBS.T, np.eye(4)), "--image", save_image(tmp_path / "ct.nii"))
    maps.check(PROBS)
    assert maps.flags() == ["geometry_from_image"]


def test_another_patients_image_is_refused(maps, tmp_path):
    image = save_nifti(tmp_path / "ct.nii", np.zeros((24, 20, 6), np.int16), np.diag([2, 2, 2, 1.0]))
    assert "not of this image" in maps(save_nifti(tmp_path / "case.nii", PROBS.T), "--image", image, status=2)


@pytest.mark.parametrize("turn", [lambda p: p[:, :, ::-1], lambda p: p[:, ::-1, :, ::-1].swapaxes(1, 3)])
def test_a_flip_against_the_label_file_is_caught(turn, maps, tmp_path):
    assert "flipped" in maps(save_nnunet(tmp_path, turn(PROBS), labels=PROBS.argmax(0).astype(np.uint8)))
    maps.check(PROBS)
    assert maps.result()["status"] == "review"


def test_labels_that_differ(maps, tmp_path):
    labels = PROBS.argmax(0).astype(np.uint8)
    labels[0] = 0
    maps(save_nnunet(tmp_path, PROBS, labels=labels))
    assert maps.flags() == ["labels_differ"]
    path = save_nnunet(tmp_path, PROBS, labels=(labels + 1) % 3)
    assert "--no-label-file" in maps(path, status=2)
    assert "earlier result" in maps.errors
    assert maps.flags() == ["labels_differ"]
    maps.check(PROBS)
    maps(path, "--no-label-file")
    assert maps.flags() == ["no_geometry"]


def test_a_damaged_label_file_fails_its_case(maps, tmp_path):
    path = save_nnunet(tmp_path, PROBS)
    (tmp_path / "case.nii.gz").write_bytes(b"damaged")
    assert "case.nii.gz" in maps(path, status=2)


def test_a_cropped_array(maps, tmp_path):
    crop = PROBS[:, 1:, 2:19, 3:]
    path = save_nnunet(tmp_path, crop, key="softmax", labels=PROBS.argmax(0).astype(np.uint8))
    assert "cropped" in maps(path, status=2)
    assert "--crop-start" in maps.errors
    assert "leaves the label file" in maps(path, "--crop-start", "3,2,1", status=2)
    maps(path, "--crop-start", "1,2,3")
    maps.check(crop, origin=(-11 + 3 * 0.8, 23 - 2 * 0.9, 152.0))


def test_a_binary_models_single_channel(maps, tmp_path):
    p = PROBS[1]
    maps(save_nifti(tmp_path / "case.nii", p.T))
    maps.check(np.stack([1 - p, p]))
    assert "Drop --logits" in maps(tmp_path / "case.nii", "--logits", status=2)
    assert "--logits" in maps(save_nifti(tmp_path / "case.nii", special.logit(p).T), status=2)
    maps(tmp_path / "case.nii", "--logits")
    maps.check(np.stack([1 - p, p]))


def test_independent_sigmoids(maps, tmp_path):
    sigmoids = special.expit(scene_logits()[1:] * 3)
    path = save_nifti(tmp_path / "case.nii", sigmoids.T)
    assert "--overlapping for independent sigmoids" in maps(path, status=2)
    maps(path, "--channel", 1)
    maps.check(np.stack([1 - sigmoids[1], sigmoids[1]]))
    maps(path, "--normalise")
    maps.check(sigmoids)
    assert "0 to 1" in maps(path, "--channel", 2, status=2)


def test_all_zero_voxels_are_counted_and_hold_zero(maps, tmp_path):
    probs = PROBS.copy()
    probs[:, 5] = 0
    assert "480 voxels" in maps(save_nifti(tmp_path / "case.nii", probs.T))
    maps.check(probs)
    assert not maps.array("borders")[5].any()


def test_a_low_split_gives_a_soft_edge_a_thin_border(maps, tmp_path):
    logits = np.broadcast_to(np.linspace(-6, 6, 40, dtype=np.float32), (40, 40))
    maps(save_npy(tmp_path / "case.npy", logits), "--logits", "--split", 0.6)
    assert maps.flags() == ["no_geometry"]
    assert maps.array("borders")[0, :, 19:21].any(axis=1).all()


def test_zero_padded_logits_add_no_doubt(maps, tmp_path):
    save_nifti(tmp_path / "whole.nii", scene_logits().T)
    save_nifti(tmp_path / "case.nii", np.pad(scene_logits(), [(0, 0), (0, 0), (0, 9), (0, 9)]).T)
    maps(tmp_path, "--logits")
    assert maps.flags() == ["all_zero_voxels"]
    assert not maps.array("doubt")[:, 20:].any()
    place = {"centre_mm": None, "at_edge": None}  # These are relative to the image.
    padded, whole = ([one | place for one in maps.result(name)["tissues"].values()] for name in ("case", "whole"))
    assert padded == whole


def test_regions_get_maps_each_and_keep_nnunets_labels(maps, tmp_path):
    logits = scene_logits()[1:] * 3
    regions = special.expit(np.stack([logits.max(0), logits[1]]))
    labels = np.where(regions[1] > 0.5, 1, 4 * (regions[0] > 0.5)).astype(np.uint8)
    save_nnunet(tmp_path, regions, labels=labels)
    dataset = {"labels": {"background": 0, "organ": [1, 4], "tumour": 1}, "regions_class_order": [4, 1]}
    (tmp_path / "dataset.json").write_text(json.dumps(dataset))
    maps(tmp_path)
    np.testing.assert_array_equal(maps.array("labels"), labels)
    for name, suffix, p in zip(["organ", "tumour"], ["1_organ", "2_tumour"], regions, strict=True):
        both = np.stack([1 - p, p])
        np.testing.assert_allclose(maps.array(f"mcc_{suffix}"), certainty_maps(both, 0).mcc, atol=2e-5)
        borders = find_borders(both, 0, spacing=helpers.SPACING[::-1]).mask
        np.testing.assert_array_equal(maps.array(f"borders_{suffix}"), borders)
        assert maps.result()["tissues"][name]["voxels"] == (p > 0.5).sum()


def test_confidence_is_soft_dice(maps, tmp_path):
    p = PROBS[1]
    maps(save_nifti(tmp_path / "case.nii", p.T))
    assert maps.result()["confidence"] == pytest.approx(2 * p[p > 0.5].sum() / (p.sum() + (p > 0.5).sum()), abs=1e-5)


def test_a_second_run_redoes_only_what_changed(maps, tmp_path):
    maps(save_nnunet(tmp_path, PROBS))
    written = (maps.out / "case" / "mcc.nii.gz").stat().st_mtime_ns
    maps(tmp_path)
    assert (maps.out / "case" / "mcc.nii.gz").stat().st_mtime_ns == written
    (tmp_path / "dataset.json").write_text('{"labels": {"background": 0, "liver": 1, "fat": 2}}')
    maps(tmp_path)
    assert list(maps.result()["tissues"]) == ["liver", "fat"]


def test_another_file_of_the_same_name_joins_the_table(maps, tmp_path):
    maps(save_nnunet(tmp_path / "a", PROBS))
    maps(save_nnunet(tmp_path / "b", scene(seed=1)))
    with (maps.out / "cases.csv").open(encoding="utf-8-sig") as file:
        first, second = sorted(row["case"] for row in csv.DictReader(file))
    maps.check(PROBS, first)
    maps.check(scene(seed=1), second)


def test_a_sharp_model_is_told_of_close_gaps(maps, tmp_path):
    path = save_nifti(tmp_path / "case.nii", scene_logits().T * 30)
    assert "--close-gaps" in maps(path, "--logits")
    assert maps(path, "--logits", "--close-gaps") == ""


@pytest.mark.parametrize("logits", [False, True])
def test_the_other_measures(logits, maps, tmp_path):
    values = (scene_logits() if logits else PROBS * 100).copy()
    values[:, 0, 0] = 7 if logits else 100 / 3
    maps(save_nifti(tmp_path / "case.nii", values.T), *["--logits"] * logits, "--measure", ",".join(MEASURES))
    for name, measure in MEASURES.items():
        expected = measure(values, 0, activation="softmax" if logits else None)
        np.testing.assert_allclose(maps.array(name), expected, atol=2e-5, err_msg=name)


def test_folds(maps, tmp_path):
    folds = Ensemble(0)
    for fold in range(3):
        probs = special.softmax(np.roll(scene_logits(seed=fold), fold, 3), 0)
        folds.add(probs)
        for name in ("case", "other"):
            save_nnunet(tmp_path / f"fold_{fold}", probs, name)
    maps(*tmp_path.iterdir(), "--ensemble")
    maps.check(folds.mean)
    np.testing.assert_allclose(maps.array("mutual_information"), folds.mutual_information, atol=2e-5)
    assert maps.result("other")["tissues"]["class_2"]["pairwise_dice"] == pytest.approx(
        folds.pairwise_dice[2], abs=1e-5
    )
    odd = save_npy(tmp_path / "odd.npy", PROBS[:, 1:])
    assert "one image" in maps(tmp_path / "fold_0" / "case.npz", odd, "--ensemble", status=2)


def test_a_bad_case_leaves_the_others_alone(maps, tmp_path):
    save_nnunet(tmp_path, PROBS)
    save_npy(tmp_path / "nan.npy", np.where(PROBS > 0.95, np.nan, PROBS))
    save_itk(tmp_path / "labels.nii.gz", helpers.scene_labels())
    (tmp_path / "broken.npz").write_text("no archive")
    assert "Traceback" not in maps(tmp_path, status=1)
    maps.check(PROBS)
    with (maps.out / "cases.csv").open(encoding="utf-8-sig") as file:
        errors = {row["case"]: row["error"] for row in csv.DictReader(file)}
    for case, cause in (("broken", "damaged"), ("labels", "holds labels"), ("nan", "NaN")):
        assert cause in errors[case]
    assert errors["case"] == ""


@pytest.mark.parametrize(
    ("option", "value", "message"),
    [
        ("--split", "75", "0.5"),
        ("--measure", "variance", "margin"),
        ("--class-axis", "last", "'none'"),
        ("--class-axis", "4", "not an axis"),
        ("--class-names", "a,b", "3 classes"),
        ("--class-names", "a,b,a", "different name"),
        ("--axes", "yx", "zyx"),
        ("--crop-start", "1.5", "12,0,30"),
        ("--image", "missing.nii", "missing.nii"),
    ],
)
def test_wrong_options(option, value, message, maps, tmp_path):
    assert message in maps(save_npy(tmp_path / "case.npy", PROBS), option, value, status=2)


def test_memory_does_not_grow_with_the_classes(maps, tmp_path):
    peaks = []
    for classes in (3, 3, 118):
        probs = np.zeros((classes, 6, 100, 100), np.float32)
        probs[-3:] = scene(probs.shape[1:])
        np.savez(tmp_path / "case.npz", probabilities=probs)
        tracemalloc.start()
        maps(tmp_path / "case.npz")
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    maps.check(probs, origin=None)
    assert peaks[2] < 1.3 * peaks[1] < probs.nbytes / 3
