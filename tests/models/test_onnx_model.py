import warnings

import numpy as np
import pytest
import torch
from monai.networks.nets import UNet

from segcert import InputError, ModelSpec, Segmenter
from tests.models.helpers import block_scan

YAML = "window: [-175, 275]\nspacing: 1.5\nclass_names: [other, muscle, fat]\n"


def export(folder, dims):
    torch.manual_seed(0)
    network = UNet(dims, 1, 3, (4, 8), (2,), norm="batch").eval()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        torch.onnx.export(network, torch.zeros(1, 1, *[16] * dims), folder / "net.onnx", dynamo=False)
    return network


@pytest.mark.parametrize("dims", [2, 3])
def test_an_exported_network_gives_what_the_module_does(tmp_path, dims):
    network, scan = export(tmp_path, dims), block_scan(slices=4)
    (tmp_path / "net.yaml").write_text("\ufeff" + YAML.replace("class_names", "Class names"), encoding="utf-8")
    found = Segmenter(tmp_path / "net.onnx").predict(scan)
    expected = Segmenter(network, spec=ModelSpec(window=(-175, 275), spacing=1.5, size=[16] * dims)).predict(scan)
    assert found.class_names == ("other", "muscle", "fat")
    np.testing.assert_allclose(found.probabilities, expected.probabilities, atol=1e-4)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (None, "There is no .*net.yaml"),
        ("window", "expected one"),
        ("window: [", "net.yaml"),
        ("spacing: 1", "no 'window'"),
        (YAML + "windw: 3", "unknown key 'windw'"),
        (YAML + "Window: [0, 1]", "twice"),
        (YAML.replace("-175, 275", "400, 40"), r"\[low, high\]"),
        (YAML.replace("1.5", "1,5"), "spacing is '1,5'"),
        (YAML, "cannot load"),
    ],
)
def test_a_bad_description_or_file_is_named(tmp_path, text, message):
    (tmp_path / "net.onnx").write_bytes(b"not a model")
    if text is not None:
        (tmp_path / "net.yaml").write_text(text)
    with pytest.raises(InputError, match=message):
        Segmenter(tmp_path / "net.onnx")
