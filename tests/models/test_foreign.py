from dataclasses import replace

import numpy as np
import pytest
import torch
from monai.networks.nets import UNet

from segcert import InputError, ModelSpec, Segmenter
from tests.models.helpers import block_scan, threshold_net, volume_of


@pytest.mark.parametrize(
    ("dims", "options"),
    [
        (2, {}),
        (2, {"spacing": 0.7, "axes": "RA"}),
        (2, {"spacing": [0.5, 1], "size": [16, 16], "axes": "ar"}),
        (3, {"size": [8, 32, 32]}),
        (3, {"spacing": 1.0, "size": [32, 32, 8], "axes": "RAS"}),
    ],
)
def test_probabilities_come_back_on_the_scans_own_voxels(dims, options):
    scan = block_scan(slices=6)
    spec = ModelSpec(window=(-100, 100), class_names=["air", "block"], **options)
    found = Segmenter(threshold_net(dims, 0.5, 10), spec=spec).predict(scan)
    assert found.class_names == ("air", "block")
    assert np.mean(found.labels == (scan.voxels > 0)) > 0.998


class FirstHalf(torch.nn.Module):
    """Marks the first half of the first spatial axis, which shows where that axis points."""

    def forward(self, image):
        logits = torch.full_like(image, -5)
        logits[:, :, : image.shape[2] // 2] = 5
        return logits


@pytest.mark.parametrize(
    ("axes", "marked"),
    [("PL", np.s_[:, :16]), ("RA", np.s_[:, :, 16:]), ("SPL", np.s_[:16]), ("IPL", np.s_[16:])],
)
def test_the_network_sees_the_axes_that_it_asks_for(axes, marked):
    scan, expected = volume_of(np.zeros((32, 32, 32))), np.zeros((32, 32, 32))
    expected[marked] = 1
    segmenter = Segmenter(FirstHalf(), spec=ModelSpec(axes=axes, spatial_dims=len(axes), size=[32] * len(axes)))
    np.testing.assert_array_equal(segmenter.predict(scan).labels, expected)
    if len(axes) == 3:
        head_first = replace(scan, grid=scan.grid.take(range(31, -1, -1)))
        np.testing.assert_array_equal(segmenter.predict(head_first).labels, expected[::-1])


def test_a_unet_needs_no_spec_and_its_classes_are_not_guessed():
    torch.manual_seed(0)
    network, scan = UNet(2, 1, 5, (4, 8, 8), (2, 2)), volume_of(np.random.default_rng(0).normal(size=(32, 64)))
    found = Segmenter(network).predict(scan)
    assert found.class_names == ("class_0", "class_1", "class_2", "class_3", "class_4")
    expected = network(torch.from_numpy(scan.voxels)[None]).softmax(1)[0].detach()
    np.testing.assert_allclose(found.probabilities[:, 0], expected, atol=1e-5)


def test_probabilities_are_not_put_through_a_second_softmax():
    network = threshold_net(2, -450, 0.004)
    with_softmax = torch.nn.Sequential(network, torch.nn.Softmax(1))
    plain, activated = (Segmenter(model).predict(block_scan()).probabilities for model in (network, with_softmax))
    np.testing.assert_allclose(activated, plain, atol=1e-6)


def test_one_sigmoid_channel_must_be_declared():
    network = torch.nn.Sequential(threshold_net(2, 0, 0.01, channels=1), torch.nn.Sigmoid())
    with pytest.raises(InputError, match="Set 'output'"):
        Segmenter(network)
    found = Segmenter(network, spec=ModelSpec(output="probabilities", class_names=["block"])).predict(block_scan())
    assert found.class_names == ("background", "block")
    assert found.probabilities[:, 0, 10, 40] == pytest.approx([0.26894, 0.73106], abs=1e-4)


@pytest.mark.parametrize(
    ("network", "options", "message"),
    [
        (threshold_net(2, 0, 1), {"class_names": ["a", "b", "c"]}, "2 classes"),
        (threshold_net(2, 0, 1), {"spacing": [1, 1, 1]}, "is 2D"),
        (threshold_net(2, 0, 1), {"output": "probabilities"}, "sum to 1"),
        (torch.nn.Linear(3, 2), {}, "failed on an input of shape"),
        (torch.nn.Conv2d(1, 2, 3), {}, "the same size"),
    ],
)
def test_a_network_that_does_not_fit_its_spec_is_refused(network, options, message):
    with pytest.raises(InputError, match=message):
        Segmenter(network, spec=ModelSpec(**options))
