"""A small network that guesses the level of one slice from its look alone.

Levels count downwards: T12 is 0, L1 to L5 are 1 to 5, and S1 is 6.
"""

from __future__ import annotations

import numpy as np
import torch
from torch import nn
from torch.nn import functional

LEVELS = np.arange(-4, 9.1, 0.5)  # the first also holds all that is higher, and the last all that is lower
_POOL = 3  # survey pixels to one of the network's
_VIEW = (48, 64)
# Each channel is the share of a pixel above a threshold: not air, not fat, enhanced, bone.
# All lie within -175..275 HU, so that windowed exports look the same as whole ones.
_RAMPS_HU = ((-172, -140), (-60, 0), (40, 200), (170, 270))


def make_network() -> nn.Sequential:
    layers: list[nn.Module] = []
    for have, want, stride in ((len(_RAMPS_HU), 16, 2), (16, 32, 2), (32, 32, 1), (32, 48, 2), (48, 64, 2)):
        layers += [nn.Conv2d(have, want, 3, stride, 1, bias=False), nn.BatchNorm2d(want), nn.ReLU()]
    return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(64, len(LEVELS)))


def thumbnails(planes: np.ndarray) -> torch.Tensor:
    """Survey planes as (slice, channel, row, column) at 6 mm, without the table."""
    hu = torch.from_numpy(planes)[:, None]
    shares = [functional.avg_pool2d((hu - low).div_(high - low).clamp_(0, 1), _POOL) for low, high in _RAMPS_HU]
    thick = -functional.max_pool2d(-(shares[0] > 0.7).float(), 3, 1, 1)
    return torch.cat(shares, 1) * functional.max_pool2d(thick, 5, 1, 2)


def view_grid(images: torch.Tensor, warp: torch.Tensor | None = None) -> torch.Tensor:
    """Where the network looks: a fixed field around the middle of the soft tissue. `warp` is (slice, 2, 2)."""
    size = images.shape[-1]
    axis, weight = (torch.arange(size) + 0.5) * 2 / size - 1, images[:, 0] + images[:, 1] + 1e-6
    centre = torch.stack([weight.sum(1) @ axis, weight.sum(2) @ axis], 1) / weight.sum((1, 2))[:, None]
    field = torch.diag(torch.tensor(_VIEW[::-1]) / size).expand(len(images), 2, 2)
    theta = torch.cat([field if warp is None else warp @ field, centre[..., None]], 2)
    return functional.affine_grid(theta, [len(images), 1, *_VIEW], align_corners=False)


@torch.inference_mode()
def guess_levels(network: nn.Module, planes: np.ndarray) -> np.ndarray:
    """(slice, level): probabilities over `LEVELS`, the mean for each plane and its mirror image."""
    images = thumbnails(planes)
    views = functional.grid_sample(images, view_grid(images), align_corners=False)
    return ((network(views).softmax(1) + network(views.flip(-1)).softmax(1)) / 2).numpy()
