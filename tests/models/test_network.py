import pytest
import torch
from monai.networks.nets import DynUNet
from torch.nn import functional

from segcert.models.network import TissueNet, coarse_view


def test_training_at_points_computes_what_the_whole_image_does():
    torch.manual_seed(0)
    network, hu = TissueNet().eval(), torch.randn(1, 1, 30, 44) * 150
    patches = functional.unfold(functional.pad(hu, [3] * 4, mode="replicate"), 7).transpose(1, 2)[:, None]
    points = functional.affine_grid(torch.eye(2, 3)[None], hu.shape, align_corners=False).flatten(1, 2)
    with torch.no_grad():
        whole = network(hu).flatten(2).transpose(1, 2) * network.temperature
        torch.testing.assert_close(network.at_points(coarse_view(hu), patches, points), whole, atol=1e-4, rtol=1e-4)


def test_the_u_net_is_monais_by_name_and_by_result():
    torch.manual_seed(0)
    ours = TissueNet(filters=(4, 8, 8, 12)).context
    theirs = DynUNet(2, 2, 16, [3] * 4, [2] * 4, [2] * 3, [4, 8, 8, 12], norm_name="batch", act_name="relu")
    assert list(ours.state_dict()) == list(theirs.state_dict())
    spreads = [network.bottleneck.conv2.conv.weight.std().item() for network in (ours, theirs)]
    assert spreads[0] == pytest.approx(spreads[1], rel=0.1)
    ours.load_state_dict(theirs.state_dict())
    images = torch.randn(2, 2, 32, 48)
    torch.testing.assert_close(ours(images), theirs(images))
