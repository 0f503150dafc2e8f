import json

import numpy as np
import torch

from segcert import Grid, Volume


def volume_of(hu, spacing=(3.0, 1.0, 1.0)):
    hu = np.asarray(hu, np.float32)
    hu = hu[None] if hu.ndim == 2 else hu
    return Volume(hu, Grid.axial(hu.shape, spacing))


def block_scan(slices=1):
    """Air with one block of 100 HU, off centre along every axis."""
    hu = np.full((slices, 40, 56), -1000, np.float32)
    hu[: max(1, slices // 2), 6:18, 30:50] = 100
    return volume_of(hu, (2.0, 1.0, 1.0))


def threshold_net(dims, at, gain, channels=2):
    """A real convolution whose last class wins where the input is over `at`."""
    net = (torch.nn.Conv2d if dims == 2 else torch.nn.Conv3d)(1, channels, 1)
    with torch.no_grad():
        net.weight.zero_()[-1] = gain
        net.bias.zero_()[-1] = -gain * at
    return net


def write_foreign_bundle(folder, config, state, names=None):
    (folder / "configs").mkdir(parents=True)
    (folder / "models").mkdir()
    (folder / "configs" / "inference.json").write_text(json.dumps(config))
    if names:
        outputs = {"pred": {"channel_def": dict(enumerate(names))}}
        (folder / "configs" / "metadata.json").write_text(json.dumps({"network_data_format": {"outputs": outputs}}))
    torch.save(state, folder / "models" / "model.pt")
    return folder
