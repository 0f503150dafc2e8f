"""segcert's labels against those that nnU-Net itself writes."""

import itertools

import nibabel as nib
import numpy as np
import pytest
import SimpleITK as sitk
import torch
from scipy import special
from scipy.spatial.transform import Rotation

import segcert
from segcert import Grid, InputError, Segmenter, Volume
from segcert.certainty.dice import pair_sizes, pairwise_dice
from segcert.io.geometry import to_file_order
from segcert.io.images import open_image
from segcert.io.volume import ScanInfo
from tests.models.devices import CARD, StandInCard
from tests.models.nnunet.helpers import (
    LABELS,
    REGIONS,
    architecture,
    nnunet_labels,
    resampling,
    write_image,
    write_model,
)

SAGITTAL = {"shape": (37, 33, 9), "steps": [[0, -1.1, 0], [0, 0, -1.2], [4.5, 0, 0]]}
OBLIQUE = {"steps": Rotation.from_euler("xyz", [12, -20, 100], degrees=True).apply(np.diag([1.3, 1.6, -2.5]))}
THICK = {"shape": (41, 37, 12), "steps": np.diag([1.2, 1.2, 6.0])}
MARGIN = {"margin": [(5, 2), (0, 6), (3, 1)]}
FLAT = {"patch": (16, 12), "spacing": (2.0, 2.0)}
TORCH = "resample_torch_fornnunet"
OLD_PLANS = {
    "UNet_base_num_features": 4,
    "unet_max_num_features": 8,
    "n_conv_per_stage_encoder": [1, 1],
    "n_conv_per_stage_decoder": [1],
    "num_pool_per_axis": [1, 1, 1],
    "pool_op_kernel_sizes": [[1, 1, 1], [2, 2, 2]],
    "conv_kernel_sizes": [[3, 3, 3]] * 2,
}
CASES = {
    "3d": ({}, {}),
    "2d": ({**FLAT, "mirror": (0, 1)}, {}),
    "2d across the stored slices": ({**FLAT, "mirror": (1,)}, SAGITTAL),
    "2d transposed": ({**FLAT, "transpose": (2, 0, 1)}, {}),
    "mirrored": ({"mirror": (0, 1, 2)}, {"shape": (25, 31, 12)}),
    "mirrored on two axes": ({"mirror": (0, 1), "trainer": "nnUNetTrainer_onlyMirror01"}, {}),
    "more classes than features": ({"mirror": (0, 2), "architecture": architecture(3, features=(3, 8))}, {}),
    "folds": ({"folds": 3}, {}),
    "regions": ({"dataset": REGIONS, "folds": 2}, MARGIN),
    "ignore label": ({"dataset": {"labels": {**LABELS, "ignore": 4}}}, {}),
    "regions and ignore label": ({"dataset": {**REGIONS, "labels": {**REGIONS["labels"], "ignore": 4}}}, {}),
    "channels, masked": (
        {
            "channels": 2,
            "normalization_schemes": ["ZScoreNormalization", "RescaleTo01Normalization"],
            "use_mask_for_norm": [True, False],
        },
        MARGIN,
    ),
    "transposed and cropped": ({"transpose": (1, 2, 0), "spacing": (2.0, 1.7, 3.0)}, MARGIN),
    "thick slices": ({}, THICK),
    "thick slices, kept apart by the plans": ({"spacing": (7.0, 2.0, 2.0)}, {}),
    "thick slices, halved": ({"spacing": (3.0, 1.2, 1.2), "reader": "NibabelIOWithReorient"}, {**THICK, **MARGIN}),
    "thick sagittal slices": ({}, SAGITTAL),
    "finer than the scan": ({"spacing": (1.1, 1.0, 1.0)}, {"shape": (17, 15, 9)}),
    "the scan's own spacing": ({"spacing": (2.5, 1.3, 1.3)}, {"shape": (21, 25, 13)}),
    "smaller than a tile": ({"patch": (24, 32, 32), "reader": "NibabelIOWithReorient"}, {}),
    "torch resampling": (resampling(TORCH, force_separate_z=False), THICK),
    "torch resampling, slices apart": (resampling(TORCH, force_separate_z=None), THICK),
    "no resampling": (resampling("no_resampling_hack"), {"shape": (21, 25, 13)}),
    "ResEnc": ({"architecture": architecture(3, network="ResidualEncoderUNet")}, {}),
    "batch norm trainer": ({"trainer": "nnUNetTrainerBN"}, {}),
    "old plans": ({"UNet_class_name": "PlainConvUNet", **OLD_PLANS}, {}),
    **{
        f"{reader}, {name}": ({"reader": reader}, {**image, **MARGIN})
        for reader in ("SimpleITKIO", "SimpleITKIOWithReorient", "NibabelIO", "NibabelIOWithReorient")
        for name, image in (("sagittal", SAGITTAL), ("oblique", OBLIQUE))
    },
}


def read(path):
    image = open_image(path)
    return Volume(image.read(), image.grid)


def labels_of(model, images):
    scans = [read(image) for image in images]
    slabs = Segmenter(model, device="cpu").summarise(scans, range(scans[0].grid.shape[0]))
    return to_file_order(np.concatenate([slab.summary.labels for slab in slabs]), scans[0].grid)


def assert_same_structures(found, expected):
    assert found.shape == expected.shape
    assert len(np.unique(expected)) == 4
    for label in range(4):
        one, other = found == label, expected == label
        assert (one != other).sum() <= 0.002 * other.sum(), f"label {label}"


@pytest.mark.filterwarnings("ignore:Detected old nnU-Net plans")
@pytest.mark.parametrize("name", CASES)
def test_each_structure_is_nnunets(name, tmp_path):
    options, image = CASES[name]
    model = write_model(tmp_path / "model", **options)
    images = [write_image(tmp_path / f"a_000{n}.nii.gz", seed=n, **image) for n in range(options.get("channels", 1))]
    assert_same_structures(labels_of(model, images), nnunet_labels(model, images))


@pytest.mark.parametrize("suffix", [".nii.gz", ".nrrd", ".mha"])
@pytest.mark.parametrize("step", [0.8, 0.7, 1.5])
def test_a_size_that_ends_in_a_half_is_rounded_as_the_headers_precision_has_it(suffix, step, tmp_path):
    model = write_model(tmp_path / "model", spacing=(2 * step,) * 3, dataset={"file_ending": suffix})
    images = [write_image(tmp_path / f"a_0000{suffix}", shape=(25, 27, 21), steps=np.eye(3) * step)]
    assert_same_structures(labels_of(model, images), nnunet_labels(model, images))


@pytest.mark.parametrize(
    ("reader", "suffix", "options", "shape"),
    [
        ("NaturalImage2DIO", ".png", {"patch": (16, 12), "spacing": (1.0, 1.0)}, (45, 38)),
        ("Tiff3DIO", ".tif", {"spacing": (1.0, 1.0, 1.0)}, (13, 25, 21)),
        ("SimpleITKIO", ".nii.gz", FLAT, (45, 38)),
    ],
)
def test_pictures_give_the_same_labels_once_converted(reader, suffix, options, shape, tmp_path):
    model = write_model(tmp_path / "model", reader=reader, dataset={"file_ending": suffix}, **options)
    picture = sitk.GetImageFromArray(np.random.default_rng(0).integers(1, 255, shape, np.uint8))
    for path in (tmp_path / f"a_0000{suffix}", tmp_path / "converted.nii.gz"):
        sitk.WriteImage(picture, path)
    expected = nnunet_labels(model, [tmp_path / f"a_0000{suffix}"])
    assert_same_structures(labels_of(model, [tmp_path / "converted.nii.gz"]), expected)


@pytest.mark.parametrize("dataset", [{}, REGIONS], ids=["labels", "regions"])
def test_the_probabilities_are_nnunets(dataset, tmp_path):
    model = write_model(tmp_path / "model", folds=2, dataset=dataset)
    image = write_image(tmp_path / "a_0000.nii.gz", **MARGIN)
    nnunet_labels(model, [image])
    expected = np.load(tmp_path / "nnunet" / "case.npz")["probabilities"]
    prediction = Segmenter(model, device="cpu").predict(read(image))
    assert prediction.class_names == tuple(dataset.get("labels", LABELS))
    error = np.abs(prediction.probabilities[-len(expected) :] - expected)
    # A logit that falls between two float16 numbers is now and then rounded to the other one.
    assert error.max() < 0.005
    assert (error > 1e-5).mean() < 0.005


def test_the_disagreement_is_that_of_the_folds_run_one_by_one(tmp_path):
    model, image = write_model(tmp_path / "model", folds=3), write_image(tmp_path / "a_0000.nii.gz")
    votes, folds = [], []
    for fold in range(3):
        votes.append(nnunet_labels(model, [image], [fold]).T)
        folds.append(np.load(tmp_path / "nnunet" / "case.npz")["probabilities"])
    information = special.entr(np.mean(folds, 0)).sum(0) - special.entr(folds).sum(1).mean(0)
    prediction = Segmenter(model, device="cpu").predict(read(image))
    assert information.max() > 0.5
    np.testing.assert_allclose(prediction.mutual_information, information, atol=0.005)
    np.testing.assert_allclose(prediction.pairwise_dice, pairwise_dice(pair_sizes(votes, 4)), atol=0.001)


@pytest.fixture
def tiles_run():
    """Grows by one whenever a network is called."""
    calls = []
    hook = torch.nn.modules.module.register_module_forward_hook(
        lambda module, *_: calls.append(1) if type(module).__name__ == "PlainConvUNet" else None
    )
    yield calls
    hook.remove()


def test_slices_come_before_later_tiles_are_run_and_a_part_runs_only_its_own(tmp_path, tiles_run):
    segmenter = Segmenter(write_model(tmp_path / "model", reader="NibabelIOWithReorient"), device="cpu")
    scan = read(write_image(tmp_path / "a.nii.gz", shape=(18, 24, 80), steps=np.diag([1.3, 1.3, -2.5])))
    slabs = segmenter.summarise(scan, range(80))
    first = next(slabs)
    early = len(tiles_run)
    whole = np.concatenate([slab.summary.mcc for slab in (first, *slabs)])
    assert early <= len(tiles_run) / 5
    tiles_run.clear()
    (part,) = segmenter.summarise(scan, range(41, 43))
    assert len(tiles_run) <= 4
    np.testing.assert_array_equal(part.summary.mcc, whole[41:43])


@pytest.mark.parametrize(
    ("options", "spacing_mm", "message"),
    [
        ({}, (0.003, 0.002, 0.002), "would have 0 x 0 x 0 voxels"),
        ({}, (3000, 2000, 2000), "check the voxel size"),
        ({**FLAT, "reader": "NaturalImage2DIO"}, (3, 2, 2), "single pictures"),
        ({"normalization_schemes": ["RGBTo01Normalization"]}, (3, 2, 2), "RGB images"),
    ],
)
def test_an_image_that_does_not_suit_the_model_is_refused(options, spacing_mm, message, tmp_path):
    segmenter = Segmenter(write_model(tmp_path / "model", **options), device="cpu")
    with pytest.raises(InputError, match=message):
        segmenter.predict(Volume(np.full((8, 16, 16), -5, np.int16), Grid.axial((8, 16, 16), spacing_mm)))


def test_predict_writes_nnunets_labels_for_a_folder_of_channels(tmp_path):
    model = write_model(tmp_path / "model", channels=2, folds=2, dataset=REGIONS, reader="NibabelIOWithReorient")
    (tmp_path / "in").mkdir()
    images = [write_image(tmp_path / "in" / f"knee_000{n}.nii.gz", seed=n, **SAGITTAL, **MARGIN) for n in range(2)]
    (result,) = segcert.predict([tmp_path / "in"], tmp_path / "out", model=model, workers=0, device="cpu")
    written = nib.load(tmp_path / "out" / "knee" / "labels.nii.gz")
    assert_same_structures(np.asarray(written.dataobj), nnunet_labels(model, images))
    np.testing.assert_allclose(written.affine, nib.load(images[0]).affine, atol=1e-4)
    assert list(result.class_names) == list(REGIONS["labels"])
    assert (tmp_path / "out" / "knee" / "mutual_information.nii.gz").is_file()


@pytest.mark.parametrize(
    ("options", "flagged"),
    [({"mirror": (0, 1)}, True), ({"mirror": (0, 1, 2)}, False), ({"reader": "NibabelIOWithReorient"}, False)],
)
def test_dicom_is_flagged_if_the_converter_of_the_training_files_matters(options, flagged, tmp_path):
    scan = Volume(np.ones((8, 16, 12), np.int16), Grid.axial((8, 16, 12), (3, 2, 2)), ScanInfo(series_uid="1.2"))
    slab = next(Segmenter(write_model(tmp_path / "model", **options), device="cpu").summarise(scan, range(8)))
    assert [flag.code for flag in slab.flags] == ["axis_order_assumed"] * flagged


def test_no_logits_come_back_from_the_device(tmp_path):
    segmenter = Segmenter(write_model(tmp_path / "model", folds=2, mirror=(2,)), device="cpu")
    scan = read(write_image(tmp_path / "a.nii.gz", shape=(21, 23, 4), margin=[(1, 0), (0, 2), (0, 0)]))
    segmenter.device = CARD
    with StandInCard() as card:
        (slab,) = segmenter.summarise(scan, range(4))
    assert {"convolution", "_embedding_bag_forward_only"} <= card.operations
    assert card.returned == [scan.grid.shape] * (len(slab.summary) + len(slab.votes) + len(slab.extra))


def test_running_out_of_memory_midway_changes_no_map(tmp_path):
    segmenter = Segmenter(write_model(tmp_path / "model"), device="cpu")
    scan, calls = read(write_image(tmp_path / "a.nii.gz", shape=(18, 24, 30))), itertools.count()

    def fail_once(module, _):
        if type(module).__name__ == "PlainConvUNet" and next(calls) == 4:
            raise torch.OutOfMemoryError

    with torch.nn.modules.module.register_module_forward_pre_hook(fail_once):
        slabs = list(segmenter.summarise(scan, range(30)))
    assert [len(slab.flags) for slab in (slabs[0], slabs[-1])] == [0, 1]
    expected = [slab.summary.mcc for slab in segmenter.summarise(scan, range(30))]
    np.testing.assert_allclose(
        np.concatenate([slab.summary.mcc for slab in slabs]), np.concatenate(expected), atol=1e-6
    )
