"""Bundles give the labels that MONAI gives, structure by structure, or are refused by name."""

import json
import shutil
from copy import deepcopy
from dataclasses import replace
from unittest import mock

import nibabel as nib
import numpy as np
import pytest
import torch
from monai.bundle import ConfigParser
from monai.networks.nets import UNet
from monai.transforms import NormalizeIntensity
from scipy import ndimage

from segcert import InputError, Segmenter, Volume
from segcert.certainty.summary import Summary
from segcert.io.geometry import from_file_order, grid_from_affine
from segcert.models.model_files import model_sha256
from tests.models.helpers import write_foreign_bundle

SHAPE = (30, 26, 14)
AFFINES = {
    "lps": np.diag([-1.0, -1.0, 3.0, 1.0]),
    "sagittal": np.array([[0, 0, -2.5, 9], [1.1, 0, 0, -4], [0, -1.3, 0, 30], [0, 0, 0, 1]]),
    "tilted": np.array([[-1.0, 0, 0, 0], [0, -0.96, 0, 0], [0, 0.28, 3, 0], [0, 0, 0, 1]]),
}


def step(target, keys="image", **arguments):
    return {"_target_": target, "keys": keys, **arguments}


def after(target, **arguments):
    return step(target, "pred", **arguments)


def invert(nearest):
    return after("Invertd", transform="@preprocessing", orig_keys="image", nearest_interp=nearest)


def windows(size=(16, 16, 8), **arguments):
    return {"_target_": "SlidingWindowInferer", "roi_size": size, **arguments}


LOAD = [step("LoadImaged"), step("EnsureChannelFirstd")]
RAS, SPACING = step("Orientationd", axcodes="RAS"), step("Spacingd", pixdim=[2, 1.5, 2])
NORMALISE = step("NormalizeIntensityd", nonzero=True, channel_wise=True)
CROP = step("CropForegroundd", source_key="image", allow_smaller=True)
SOFTMAX, SIGMOID = after("Activationsd", softmax=True), after("Activationsd", sigmoid=True)
ARGMAX, CUT = after("AsDiscreted", argmax=True), after("AsDiscreted", threshold=0.5)
USUAL = [SOFTMAX, invert(False), ARGMAX]


def unet(dims=3, channels=1, classes=3, seed=0):
    """Random, but with large and balanced logits, so that every class has structures."""
    torch.manual_seed(seed)
    arguments = {"spatial_dims": dims, "in_channels": channels, "out_channels": classes}
    arguments |= {"channels": [4, 4], "strides": [2]}
    network = UNet(**arguments)
    last = network.model[-1].conv
    last.weight.data = 3 * (last.weight - last.weight.mean(tuple(range(2, 2 + dims)), True) / 2).detach()
    last.bias.data.zero_()
    return network, {"_target_": "UNet", **arguments}


def write_images(folder, affine="lps", channels=1, shape=SHAPE):
    """Smooth blobs, brighter towards one end, in a frame of zeros."""
    paths, scans = [], []
    for channel in range(channels):
        voxels = ndimage.gaussian_filter(np.random.default_rng(channel).normal(size=shape), 1.5) * 900
        voxels = np.abs(voxels + np.linspace(50, 400, shape[2]), dtype=np.float32)
        voxels[:3] = voxels[:, -4:] = voxels[..., : 2 * (shape[2] > 1)] = 0
        paths.append(str(folder / f"case_{channel:04}.nii"))
        nib.save(nib.Nifti1Image(voxels, AFFINES[affine]), paths[-1])
        grid = grid_from_affine(nib.load(paths[-1]).affine, shape)
        scans.append(Volume(from_file_order(voxels, grid), grid))
    return paths, scans


def config_of(definition, pre, inferer, post):
    return {
        "network_def": definition,
        "preprocessing": {"_target_": "Compose", "transforms": pre},
        "inferer": inferer,
        "postprocessing": {"_target_": "Compose", "transforms": post},
    }


def forget_last_step(transform, values):
    transform.pop_transform(values)
    return values


def by_monai(config, network, images, grid, pre="preprocessing", post="postprocessing"):
    """What `SupervisedEvaluator` does with one case: (channel, slice, row, column)."""
    parser = ConfigParser(deepcopy(config))
    data = parser.get_parsed_content(pre)(images if isinstance(images, dict) else {"image": images})
    with torch.no_grad():
        data["pred"] = parser.get_parsed_content("inferer")(data["image"][None], network.eval())[0]
    # From 1.6 on, MONAI's Invertd also puts the image's mean and spread onto the probabilities, or fails in trying.
    with mock.patch.object(NormalizeIntensity, "inverse", forget_last_step, create=True):
        found = np.asarray(parser.get_parsed_content(post)(data)["pred"])
    return from_file_order(found if found.ndim == 4 else found[..., None], grid)


def assert_same_structures(found, expected, at_least=2):
    labels = np.unique(expected)
    assert len(labels) >= at_least
    assert set(np.unique(found)) == set(labels)
    for label in labels:
        assert np.sum((found == label) ^ (expected == label)) <= 0.001 * np.sum(expected == label)


def summarised(bundle, scans, indices=None, **options):
    indices = indices or range(scans[0].grid.shape[0])
    slabs = list(Segmenter(bundle, device="cpu", **options).summarise(scans, indices))

    def joined(summaries):
        return Summary(*map(np.concatenate, zip(*summaries, strict=True)))

    channels = {name: joined(slab.channels[name] for slab in slabs) for name in slabs[0].channels}
    return replace(slabs[-1], summary=joined(slab.summary for slab in slabs), channels=channels)


CASES = {
    "spleen": ([RAS, SPACING, NORMALISE], windows(overlap=0.5, sw_batch_size=4), USUAL),
    "labels_back": (
        [RAS, SPACING, NORMALISE, step("ScaleIntensityd", minv=-1, maxv=1)],
        windows((16, 16, 24), mode="gaussian", padding_mode="replicate"),
        [SOFTMAX, ARGMAX, invert(True)],
    ),
    "logits_back": ([NORMALISE, SPACING], windows(8, overlap=[0.1, 0.6, 0.3]), [invert(False), SOFTMAX, ARGMAX]),
    "crop_first": ([CROP, RAS, SPACING, NORMALISE], windows(32, cval=-1), USUAL),
    "crop_last": ([RAS, SPACING, CROP, step("DivisiblePadd", k=4), NORMALISE], {"_target_": "SimpleInferer"}, USUAL),
    "file_order": ([NORMALISE], windows((-1, -1, 4)), [ARGMAX]),
    "rearranged": (
        [step("Flipd", spatial_axis=2), step("Transposed", indices=[0, 3, 1, 2]), step("Rotate90d"), NORMALISE],
        windows(8),
        USUAL,
    ),
    "resized": ([NORMALISE, step("Resized", spatial_size=[16, 16, 24], mode="trilinear")], windows(), USUAL),
    "resized_twice": ([SPACING, NORMALISE, step("Resized", spatial_size=[24, 8, 64])], windows(), USUAL),
    "corners": ([step("Spacingd", pixdim=[2, 2, 2], align_corners=True), NORMALISE], windows(), USUAL),
    "largest": ([RAS, SPACING, NORMALISE], windows(), [*USUAL, after("KeepLargestConnectedComponentd")]),
    "filled": ([SPACING, NORMALISE], windows(), [ARGMAX, after("FillHolesd", connectivity=1), invert(True)]),
    "sigmoid_argmax": ([SPACING, NORMALISE], windows(), [SIGMOID, invert(False), ARGMAX]),
}


@pytest.mark.parametrize(
    ("case", "affine"),
    [
        *((case, "lps") for case in CASES),
        *((case, affine) for case in ("spleen", "labels_back", "crop_last") for affine in ("sagittal", "tilted")),
        ("file_order", "sagittal"),
    ],
)
def test_labels_equal_monais(tmp_path, case, affine):
    (pre, inferer, post), (network, definition) = CASES[case], unet()
    if case == "largest":
        pytest.importorskip("skimage")
    paths, scans = write_images(tmp_path, affine)
    config = config_of(definition, [*LOAD, *pre], inferer, post)
    bundle = write_foreign_bundle(tmp_path / "b", config, network.state_dict())
    expected = by_monai(config, network, paths[0], scans[0].grid)[0]
    found = summarised(bundle, scans)
    assert_same_structures(found.summary.labels, expected, 3)
    assert [flag.code for flag in found.flags] == ["labels_cleaned"] * (case in ("largest", "filled"))
    some = summarised(bundle, scans, range(6, 8))
    np.testing.assert_allclose(some.summary.mcc, found.summary.mcc[6:8], atol=1e-4)


def test_probabilities_equal_monais_and_what_was_cropped_is_sure_background(tmp_path):
    (network, definition), (paths, scans) = unet(), write_images(tmp_path)
    config = config_of(definition, [*LOAD, CROP, SPACING, NORMALISE], windows(), USUAL[:2])
    expected = by_monai(config, network, paths[0], scans[0].grid).copy()
    expected[0] += expected.sum(0) == 0
    found = Segmenter(write_foreign_bundle(tmp_path / "b", config, network.state_dict())).predict(scans[0])
    np.testing.assert_allclose(found.probabilities, expected, atol=1e-4)
    assert (found.mcc[:2] == 1).all()


@pytest.mark.parametrize("affine", ["lps", "tilted"])
def test_windows_too_large_to_keep_are_run_again_with_the_same_result(tmp_path, monkeypatch, affine):
    (network, definition), (_, scans) = unet(), write_images(tmp_path, affine)
    config = config_of(definition, [*LOAD, SPACING, NORMALISE], windows(overlap=0.5), USUAL)
    bundle = write_foreign_bundle(tmp_path / "b", config, network.state_dict())
    expected = summarised(bundle, scans).summary.top
    monkeypatch.setattr("segcert.models.windows.MOST_SCORES", 3000)
    np.testing.assert_allclose(summarised(bundle, scans).summary.top, expected, atol=1e-5)


def test_dicom_slices_stored_head_first_are_seen_as_monai_sorts_them(tmp_path):
    (network, definition), (_, (scan,)) = unet(), write_images(tmp_path)
    config = config_of(definition, [*LOAD, NORMALISE], windows(), [ARGMAX])
    bundle = write_foreign_bundle(tmp_path / "b", config, network.state_dict())
    backwards = summarised(bundle, [scan.read(range(13, -1, -1))], range(2, 14)).summary.labels
    np.testing.assert_array_equal(backwards[::-1], summarised(bundle, [scan]).summary.labels[:12])


@pytest.mark.parametrize(("axis", "size"), [(0, [16, 8]), (2, [-1, -1])])
def test_a_slice_inferer_cuts_along_its_own_axis(tmp_path, axis, size):
    (network, definition), (paths, scans) = unet(2), write_images(tmp_path)
    inferer = {"_target_": "SliceInferer", "roi_size": size, "spatial_dim": axis}
    config = config_of(definition, [*LOAD, NORMALISE], inferer, USUAL)
    found = summarised(write_foreign_bundle(tmp_path / "b", config, network.state_dict()), scans)
    assert_same_structures(found.summary.labels, by_monai(config, network, paths[0], scans[0].grid)[0], 3)


@pytest.mark.parametrize("size", [[-1, -1], 32])
def test_a_2d_bundle_takes_each_slice_as_an_image(tmp_path, size):
    (network, definition), (_, (scan,)) = unet(2), write_images(tmp_path)
    pre = [*LOAD, step("Orientationd", axcodes="RA"), step("Spacingd", pixdim=[1.25, 1.1]), NORMALISE]
    config = config_of(definition, [*pre, step("DivisiblePadd", k=2)], windows(size), USUAL)
    nib.save(nib.Nifti1Image(scan.voxels[5].T, AFFINES["lps"]), tmp_path / "slice.nii")
    found = summarised(write_foreign_bundle(tmp_path / "b", config, network.state_dict()), [scan])
    assert_same_structures(found.summary.labels[5], by_monai(config, network, tmp_path / "slice.nii", scan.grid)[0, 0])
    with pytest.raises(InputError, match="SliceInferer"):
        summarised(tmp_path / "b", write_images(tmp_path, "sagittal")[1])


@pytest.mark.parametrize("joined", [False, True])
def test_sigmoid_channels_of_several_images_overlap(tmp_path, joined):
    (network, definition), (paths, scans) = unet(channels=2), write_images(tmp_path, channels=2)
    pre, images = [step("LoadImaged")], paths
    if joined:
        keys = ["t1", "t2"]
        pre = [step("LoadImaged", keys, ensure_channel_first=True), step("ConcatItemsd", keys, name="image")]
        images = dict(zip(keys, paths, strict=True))
    config = config_of(definition, [*pre, CROP, SPACING, NORMALISE], windows(), [SIGMOID, invert(False), CUT])
    bundle = write_foreign_bundle(tmp_path / "b", config, network.state_dict(), ["core", "whole", "enhancing"])
    segmenter, expected = Segmenter(bundle), by_monai(config, network, images, scans[0].grid)
    assert (segmenter.input_channels, segmenter.overlapping) == (2, True)
    assert segmenter.class_names == ("background", "core", "whole", "enhancing")
    found = summarised(bundle, scans)
    for channel, mask in zip(found.channels.values(), expected, strict=True):
        assert_same_structures(channel.labels, mask)
    assert (expected.sum(0) > 1).any()
    np.testing.assert_array_equal(segmenter.predict(scans).labels, found.summary.labels)
    assert np.all(segmenter.predict(scans, tta=True).pairwise_dice > 0.2)
    with pytest.raises(InputError, match="takes 2 input channel"):
        segmenter.predict(scans[0])
    with pytest.raises(InputError, match="different grids"):
        segmenter.predict([scans[0], replace(scans[1], grid=scans[1].grid.take(range(13, -1, -1)))])


def test_thresholded_channels_are_merged_as_the_bundle_merges_them(tmp_path):
    (network, definition), (paths, scans) = unet(), write_images(tmp_path)
    merge = "$lambda x: torch.where(x[[2]] > 0, 4, torch.where(x[[0]] > 0, 1, torch.where(x[[1]] > 0, 2, 0)))"
    config = config_of(definition, [*LOAD, NORMALISE], windows(), [SIGMOID, CUT, after("Lambdad", func=merge)])
    bundle = write_foreign_bundle(tmp_path / "b", config, network.state_dict(), ["core", "whole", "enhancing"])
    found = summarised(bundle, scans, trust_model=True)
    assert list(found.channels) == ["whole", "core", "enhancing"]
    assert_same_structures(found.summary.labels, by_monai(config, network, paths[0], scans[0].grid)[0], 4)


@pytest.mark.parametrize("post", [[SIGMOID, CUT], [after("AsDiscreted", threshold=0)]])
def test_one_sigmoid_channel_is_two_classes(tmp_path, post):
    (network, definition), (paths, scans) = unet(classes=1), write_images(tmp_path)
    config = config_of(definition, [*LOAD, NORMALISE], windows(), post)
    found = Segmenter(write_foreign_bundle(tmp_path / "b", config, network.state_dict(), ["lesion"])).predict(scans)
    assert found.class_names == ("background", "lesion")
    assert_same_structures(found.labels, by_monai(config, network, paths[0], scans[0].grid)[0])


NETWORK_CODE = """
from monai.networks.nets import UNet

class Net(UNet):
    def forward(self, image):
        logits = super().forward(image)
        return {"edges": -logits, "pred": SIGN * logits}
"""


@pytest.mark.parametrize("sign", [1, -1])
def test_a_bundle_in_the_style_of_the_model_zoo(tmp_path, sign):
    (network, definition), (paths, scans) = unet(), write_images(tmp_path)
    back = {**invert(False), "transform": "@val#steps"}
    config = {
        "imports": ["$import glob", "$import a_package_for_training"],
        "options": {"fine": False, "overlap": 0.4},
        "bundle_root": "/elsewhere",
        "device": "$torch.device('cuda:0')",
        "network_def": {**definition, "_target_": "scripts.nets.Net"},
        "network": "$@network_def.to(@device)",
        "spacing": {**SPACING, "pixdim": "$[1.0] * 3 if @options#fine else [2.0] * 3"},
        "val": {"steps": {"_target_": "Compose", "transforms": [*LOAD, RAS, "@spacing", NORMALISE]}},
        "preprocessing": {"_target_": "Compose", "transforms": [*LOAD, step("RandFlipd")]},
        "data": {"_target_": "Dataset", "data": "$glob.glob('nowhere/*')", "transform": "@val#steps"},
        "loader": {"_target_": "DataLoader", "dataset": "@data"},
        "inferer": windows(overlap="@options#overlap", mode="gaussian"),
        "post": {"_target_": "Compose", "transforms": [SOFTMAX, back, ARGMAX]},
        "handlers": [
            {"_target_": "CheckpointLoader", "_disabled_": "$not @options#fine", "load_path": "a.pt", "load_dict": {}},
            {
                "_target_": "CheckpointLoader",
                "load_path": "$@bundle_root + '/models/model' + ('' if @options#fine else '_lowres') + '.pt'",
                "load_dict": {"net": "@network"},
            },
        ],
        "evaluator": {"_target_": "SupervisedEvaluator", "val_data_loader": "@loader", "postprocessing": "@post"}
        | {name: f"@{name}" for name in ("device", "network", "inferer")},
        "run": ["$@evaluator.run()"],
    }
    signed = torch.nn.Sequential(network, torch.nn.Conv3d(3, 3, 1, groups=3, bias=False))
    signed[1].weight.data.fill_(sign)
    expected = by_monai(config, signed, paths[0], scans[0].grid, "val::steps", "post")[0]
    config["post"]["transforms"].append(after("SaveImaged", output_dir=str(tmp_path / "saved")))
    bundle = write_foreign_bundle(tmp_path / "b", config, unet(seed=1)[0].state_dict())
    (bundle / "scripts").mkdir()
    hashes = {model_sha256(bundle)}
    torch.save({"net": network.state_dict(), "epoch": 3}, bundle / "models" / "model_lowres.pt")
    hashes.add(model_sha256(bundle))
    (bundle / "scripts" / "nets.py").write_text(NETWORK_CODE.replace("SIGN", str(sign)))
    assert model_sha256(bundle) not in hashes and len(hashes) == 2
    assert_same_structures(summarised(bundle, scans, trust_model=True).summary.labels, expected, 3)
    assert not (tmp_path / "saved").exists()


def test_steps_under_other_keys_are_found_without_an_evaluator(tmp_path):
    (network, definition), (paths, scans) = unet(), write_images(tmp_path)
    config = config_of(definition, [*LOAD, SPACING, NORMALISE], windows(), USUAL)
    expected = by_monai(config, network, paths[0], scans[0].grid)[0]
    text = json.dumps(config).replace("preprocessing", "before").replace("postprocessing", "later")
    config = json.loads(text.replace('"inferer"', '"slide"'))
    config["scale"], config["before"]["transforms"][-1] = NORMALISE, "@scale"
    bundle = write_foreign_bundle(tmp_path / "b", config, network.state_dict())
    assert_same_structures(summarised(bundle, scans).summary.labels, expected, 3)
    shutil.rmtree(bundle)
    with pytest.raises(InputError, match="before and other could each be the preprocessing"):
        Segmenter(write_foreign_bundle(bundle, {**config, "other": [RAS]}, network.state_dict()))


@pytest.mark.parametrize(
    ("pre", "post", "extra", "message"),
    [
        ([step("RandFlipd")], USUAL, {}, "RandFlipd"),
        ([step("Lambdad", func="$lambda x: x[:, ::2]")], USUAL, {}, "Lambdad"),
        ([step("LoadImaged", reader="ITKReader", reverse_indexing=True)], USUAL, {}, "reverse_indexing"),
        ([], [SOFTMAX, after("GaussianSmoothd"), ARGMAX], {}, "GaussianSmoothd"),
        ([], [after("Lambdad", func="$lambda x: x * 2"), SOFTMAX], {}, "Lambdad"),
        ([], [*USUAL, after("MapLabelValued", orig_labels=[1], target_labels=[7])], {}, "MapLabelValued"),
        ([], [SIGMOID, CUT, after("Lambdad", func="$lambda x: x.sum(0)")], {}, "Lambdad does more"),
        ([], [SIGMOID, after("AsDiscreted", threshold=0.3)], {}, "cuts at 0.3"),
        ([SPACING], [ARGMAX, invert(False)], {}, "Invertd interpolates the labels"),
        ([], USUAL, {"evaluator": {"_target_": "EnsembleEvaluator"}}, "EnsembleEvaluator"),
        ([], USUAL, {"x": {"_target_": "CheckpointLoader", "load_path": "models/gone.pt"}}, "gone.pt"),
    ],
)
def test_a_step_that_would_be_skipped_is_refused_by_name(tmp_path, pre, post, extra, message):
    (network, definition), (_, scans) = unet(), write_images(tmp_path)
    config = config_of(definition, [*LOAD, *pre], windows(), post) | extra
    with pytest.raises(InputError, match=message):
        summarised(write_foreign_bundle(tmp_path / "b", config, network.state_dict()), scans, trust_model=True)
