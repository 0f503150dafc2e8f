import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from monai.bundle import ConfigParser
from monai.networks.nets import UNet
from safetensors.torch import save_file

from segcert import InputError, ModelSpec, Segmenter
from segcert.models.model_files import BUNDLED_MODEL, model_sha256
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
        "inferer": {"_target_": "SlidingWindowInferer", "roi_size": [16] * dims},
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
    with pytest.raises(InputError, match=r"torch\.nn\.Conv3d.*--trust-model"):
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
    with pytest.raises(InputError, match="--trust-model"):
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
    (bundle / "configs" / "metadata.json").write_text(json.dumps({"segcert_format_version": 2}))
    with pytest.raises(InputError, match="later segcert"):
        Segmenter(bundle)
