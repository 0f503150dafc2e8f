from dataclasses import replace

import numpy as np
import pytest
import torch
from monai.networks.nets import UNet

from segcert import Grid, InputError, ModelSpec, Segmenter, Volume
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


@pytest.mark.parametrize("dims", [2, 3])
def test_any_modality_in_any_plane_with_several_channels(dims):
    coronal = Grid(12, 16, np.array([0, 0, -1.0]), np.array([1.0, 0, 0]), np.outer(np.arange(5), [0, 2.0, 0]))
    first, second = np.random.default_rng(0).uniform(-9000, -2000, (2, *coronal.shape))
    network = (torch.nn.Conv2d if dims == 2 else torch.nn.Conv3d)(2, 2, 1, bias=False)
    network.weight.data = torch.eye(2).reshape(network.weight.shape)
    segmenter = Segmenter(network, spec=ModelSpec(size=[16] * dims))
    slabs = list(segmenter.summarise([Volume(first, coronal), Volume(second, coronal)], range(1, 4)))
    np.testing.assert_array_equal(slabs[0].summary.labels, (second > first)[1:4])
    np.testing.assert_array_equal(slabs[0].image, first[1:4])


def test_a_3d_network_never_reaches_over_a_gap():
    network = torch.nn.Conv3d(1, 1, (3, 1, 1), padding=(1, 0, 0))
    network.weight.data.fill_(1)
    network.bias.data.fill_(-1)
    scan = volume_of(np.zeros((12, 4, 4)))
    scan.voxels[[3, 10]] = 9
    found = Segmenter(network, spec=ModelSpec(size=(8, 4, 4))).predict(scan.read([0, 1, 2, 3, 8, 9, 10, 11]))
    assert found.labels[:, 0, 0].tolist() == [0, 0, 1, 1, 0, 1, 1, 1]


def test_overlapping_channels_keep_their_own_probabilities():
    network = torch.nn.Conv2d(1, 2, 1)
    network.weight.data.fill_(0.01)
    network.bias.data = torch.tensor([1.0, -2.0])
    spec = ModelSpec(overlapping=True, class_names=["organ", "lesion"])
    found = Segmenter(network, spec=spec).predict(volume_of([[-900, 0, 900]]))
    assert (found.class_names, found.labels.ravel().tolist()) == (("background", "organ", "lesion"), [0, 1, 2])
    assert found.probabilities[1:, 0, 0, 1] == pytest.approx([0.73106, 0.11920], abs=1e-4)


def test_a_network_that_gives_nan_is_named():
    with pytest.raises(InputError, match="output holds NaN"):
        Segmenter(threshold_net(2, 0, float("nan"))).predict(block_scan())
