import torch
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
