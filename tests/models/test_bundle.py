import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from monai.bundle import ConfigParser
from monai.networks.nets import UNet
from safetensors.torch import save_file

from segcert import InputError, ModelSpec, Segmenter, read_scan
from segcert.cli import main
from segcert.models.bundle import load_tissue_net
from segcert.models.model_files import BUNDLED_MODEL, find_model, model_sha256
from segcert.models.network import TissueNet
from segcert.training.bundle_writer import write_bundle
from tests.models.helpers import block_scan, threshold_net, write_foreign_bundle


def unet(dims):
    torch.manual_seed(0)
    arguments = {"spatial_dims": dims, "in_channels": 1, "out_channels": 3, "channels": [4, 8], "strides": [2]}
    return UNet(**arguments), {"_target_": "UNet", **arguments}


def compose(*steps):
    return {"_target_": "Compose", "transforms": [{"keys": "image", **step} for step in steps]}


@pytest.mark.parametrize("dims", [2, 3])
def test_a_bundle_runs_with_its_own_preprocessing(tmp_path, dims):
    network, definition = unet(dims)
    config = {
        "network_def": definition,
        "preprocessing": compose(
            {"_target_": "LoadImaged"},
            {"_target_": "EnsureChannelFirstd"},
            {"_target_": "monai.transforms.Orientationd", "axcodes": "RAS"[:dims]},
            {"_target_": "ScaleIntensityRanged", "a_min": -57, "a_max": 164, "b_min": 0, "b_max": 1, "clip": True},
            {"_target_": "Spacingd", "pixdim": [1.5] * dims},
        ),
        "inferer": {"_target_": "SlidingWindowInferer", "roi_size": [16] * dims, "mode": "gaussian"},
    }
    bundle = write_foreign_bundle(tmp_path, config, network.state_dict(), ["background", "liver", "spleen"])
    spec = ModelSpec(window=(-57, 164), spacing=1.5, axes="RAS"[:dims], size=[16] * dims)
    found, expected = (model.predict(block_scan(4)) for model in (Segmenter(bundle), Segmenter(network, spec=spec)))
    assert found.class_names == ("background", "liver", "spleen")
    np.testing.assert_allclose(found.probabilities, expected.probabilities, atol=1e-4)


def test_cropping_and_transposing_are_undone_and_trust_unlocks_other_networks(tmp_path):
    config = {
        "network_def": {"_target_": "torch.nn.Conv3d", "in_channels": 1, "out_channels": 2, "kernel_size": 1},
        "preprocessing": compose(
            {"_target_": "CropForegroundd", "source_key": "image", "margin": 2, "allow_smaller": True},
            {"_target_": "Transposed", "indices": [0, 3, 1, 2]},
        ),
    }
    bundle, scan = write_foreign_bundle(tmp_path, config, threshold_net(3, 0, 1).state_dict()), block_scan(6)
    with pytest.raises(InputError, match=r"torch\.nn\.Conv3d.*`trust_model`"):
        Segmenter(bundle)
    np.testing.assert_array_equal(Segmenter(bundle, trust_model=True).predict(scan).labels, scan.voxels > 0)


@pytest.mark.parametrize(
    "extra",
    [
        {"imports": ["$import os"]},
        {"x": "$open('MARKER', 'w')"},
        {"x": "%other.json::x"},
        {"x": {"_target_": "builtins.open", "file": "MARKER", "mode": "w"}},
        {"x": {"_target_": "elsewhere.UNet"}},
        {"x": {"_target_": "Lambdad", "keys": "image"}},
        {"x": {"_target_": "UNet", "_mode_": "debug"}},
        {"network_def::_target_": "builtins.open"},
    ],
)
def test_a_config_that_could_run_code_needs_trust(tmp_path, monkeypatch, extra):
    monkeypatch.chdir(tmp_path)
    network, definition = unet(2)
    bundle = write_foreign_bundle(tmp_path / "b", {"network_def": definition, **extra}, network.state_dict())
    with pytest.raises(InputError, match="`trust_model`"):
        Segmenter(bundle)
    assert not Path("MARKER").exists()


class Touches:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.touch, (self.path,)


def test_weights_are_never_unpickled_even_with_trust(tmp_path):
    bundle = write_foreign_bundle(tmp_path / "b", {"network_def": unet(2)[1]}, {"x": Touches(tmp_path / "MARKER")})
    with pytest.raises(InputError, match="never unpickles"):
        Segmenter(bundle, trust_model=True)
    assert not (tmp_path / "MARKER").exists()


def test_safetensors_are_preferred_and_wrong_weights_are_named(tmp_path):
    network, definition = unet(2)
    bundle = write_foreign_bundle(tmp_path, {"network_def": definition}, unet(3)[0].state_dict())
    with pytest.raises(InputError, match="do not fit"):
        Segmenter(bundle)
    before = model_sha256(bundle)
    save_file(network.state_dict(), bundle / "models" / "model.safetensors")
    assert Segmenter(bundle).sha256 == model_sha256(bundle) != before


def test_monai_itself_loads_the_bundled_model():
    network = ConfigParser(ConfigParser.load_config_file(BUNDLED_MODEL / "configs" / "inference.json")).network_def
    network.load_state_dict(torch.load(BUNDLED_MODEL / "models" / "model.pt", weights_only=True))
    assert network.eval()(torch.full((1, 1, 20, 30), -1000.0)).argmax(1).unique().tolist() == [0]


def test_a_bundle_from_a_later_release_is_refused(tmp_path):
    bundle = shutil.copytree(BUNDLED_MODEL, tmp_path / "b")
    (bundle / "configs" / "metadata.json").write_text(json.dumps({"segcert_format_version": 3}))
    with pytest.raises(InputError, match="later segcert"):
        Segmenter(bundle)


def test_the_bundled_model_needs_neither_monai_nor_the_compiler():
    code = (
        "import sys, numpy as np, segcert; grid = segcert.Grid.axial((1, 64, 64), (3, 1, 1));"
        "list(segcert.Segmenter().summarise(segcert.Volume(np.zeros(grid.shape), grid), range(1))); print(*sys.modules)"
    )
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert "segcert.models.network" in loaded
    assert not {"monai", "torch._dynamo", "sympy"} & set(loaded)


def test_a_released_bundle_gives_its_labels_and_can_be_trained_on(released, tmp_path):
    scan, expected = read_scan(released / "scans" / "p0.dcm"), np.load(released / "bundle-labels-of-p0.npy")
    write_bundle(tmp_path / "again", load_tissue_net(find_model(released / "bundle")), {})
    for bundle in (released / "bundle", tmp_path / "again"):
        found = Segmenter(bundle, device="cpu").predict(scan)
        np.testing.assert_array_equal(found.labels, expected)
        assert (found.task, found.calibration, found.class_names[1]) == ("body_composition", None, "muscle")
    for kind, name in (("images", "ct"), ("labels", "labels")):
        (tmp_path / "data" / kind).mkdir(parents=True)
        shutil.copy(released / "study" / "p0" / f"{name}.nii.gz", tmp_path / "data" / kind / "p0.nii.gz")
    options = ["-o", tmp_path / "tuned", "--model", released / "bundle", "--steps", 1, "--batch-size", 2]
    assert main(list(map(str, ["train", tmp_path / "data", "--scheme", "segcert", "--validation", 0, *options]))) == 0
    assert np.mean(Segmenter(tmp_path / "tuned").predict(scan).labels == expected) > 0.5


def test_only_the_bundled_model_has_ranges_and_no_task_is_guessed(tmp_path):
    bundled = Segmenter()
    assert (bundled.task, set(bundled.calibration.classes)) == ("body_composition", set(bundled.class_names[1:]))
    lookalike = Segmenter(torch.nn.Conv2d(1, 5, 1), spec=ModelSpec(class_names=bundled.class_names))
    assert (lookalike.task, lookalike.calibration) == (None, None)
    network = load_tissue_net(find_model(None))
    assert Segmenter(network).class_names[1] == "class_1"
    assert Segmenter(network, spec=ModelSpec(task="structures", class_names=list("abcde"))).task == "structures"


@pytest.mark.parametrize(
    ("start", "text"), [(None, "random weights"), (model_sha256(None), "Cancer Imaging Archive"), ("0" * 64, "Ask its")]
)
def test_a_trained_bundle_passes_on_the_licence_of_its_start(tmp_path, start, text):
    write_bundle(tmp_path, TissueNet(filters=(4, 4, 4)), {"started_from": start})
    licence = (tmp_path / "LICENSE").read_text(encoding="utf-8")
    assert licence.startswith("Whoever trained") and text in licence
