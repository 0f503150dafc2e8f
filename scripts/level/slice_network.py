"""Trains the network that guesses a slice's level."""

from __future__ import annotations

import numpy as np
import torch
from torch import nn
from torch.nn import functional

from segcert.tasks.body.level.prior import LEVELS, make_network, view_grid

_BATCH = 32
_LABEL_SPREAD = 0.55  # vertebrae


def train_network(images: torch.Tensor, ranges: np.ndarray, chances: np.ndarray, steps: int) -> nn.Module:
    """`ranges` is (slice, 2), the highest and lowest level that each thumbnail may show; `chances` weights the draw."""
    torch.manual_seed(0)
    low, high = np.clip(ranges, LEVELS[0], LEVELS[-1]).T[..., None]
    outside = np.maximum(low - LEVELS, 0) + np.maximum(LEVELS - high, 0)
    targets = torch.tensor(-0.5 * (outside / _LABEL_SPREAD) ** 2, dtype=torch.float32).softmax(1)
    network = make_network()
    optimiser = torch.optim.AdamW(network.parameters(), weight_decay=0.05, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 1e-2, total_steps=steps, pct_start=0.15)
    for batch in torch.multinomial(torch.tensor(chances), steps * _BATCH, replacement=True).view(steps, _BATCH):
        views = _augment(images[batch].float()).contiguous(memory_format=torch.channels_last)
        loss = functional.cross_entropy(network(views), targets[batch])
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        schedule.step()
    return network.eval()


def _uniform(low: float, high: float, *shape: int) -> torch.Tensor:
    return torch.empty(_BATCH, *shape).uniform_(low, high)


def _augment(images: torch.Tensor) -> torch.Tensor:
    """Other builds, poses and contrast phases, fatty muscle, gas, oral contrast and arms."""
    angle, size, flatness = torch.randn(_BATCH) * 0.12, _uniform(-0.18, 0.2).exp(), _uniform(-0.1, 0.1).exp()
    across, down = size * flatness * _uniform(-1, 1).sign(), size / flatness
    warp = torch.stack([across * angle.cos(), -down * angle.sin(), across * angle.sin(), down * angle.cos()], 1)
    grid = view_grid(images, warp.view(-1, 2, 2))
    bend = functional.interpolate(torch.randn(_BATCH, 2, 4, 5) * 0.022, grid.shape[1:3], mode="bilinear")
    views = functional.grid_sample(
        images, grid + bend.movedim(1, -1) + _uniform(-0.05, 0.05, 1, 1, 2), align_corners=False
    )

    body, soft, enhanced, bone = views.unbind(1)
    enhanced.copy_((bone + (enhanced - bone) * _uniform(0.15, 1.7, 1, 1)).clamp(0, 1))
    bone.add_((enhanced - bone).clamp(min=0) ** 2 * _uniform(-2, 1.5, 1, 1).clamp(min=0))  # arterial kidneys
    bone.mul_(_uniform(0.55, 1.3, 1, 1)).clamp_(0, 1)
    soft.add_((body - soft) * _uniform(-1, 0.5, 1, 1).clamp(min=0))  # oedema
    marbling = functional.interpolate(torch.rand(_BATCH, 1, 6, 8), soft.shape[1:], mode="bilinear")[:, 0]
    soft.sub_((soft - enhanced).clamp(min=0) * (marbling * _uniform(-2, 1.4, 1, 1)).clamp(0, 0.9))
    for fill in ((0, 0, 0, 0), (1, 1, 1, 1), (1, 1, 1, 1), (1, 1, 0.1, 0), (1, 0, 0, 0)):
        where = _disc(_uniform(-18, 18), _uniform(-13, 1), _uniform(-3, 4.2)) * views[:, :1]
        views += where * (torch.tensor(fill)[:, None, None] - views)
    reach, down, radius = _uniform(27, 35), _uniform(-6, 10), _uniform(5, 8) * (_uniform(0, 1) < 0.25)
    for side in (-1, 1):
        views[:, :2] = views[:, :2].maximum(_disc(side * reach, down, radius))
        views[:, 2:] = views[:, 2:].maximum(_disc(side * reach, down, radius / 3.5))
    return views * _disc(_uniform(-3, 3), _uniform(-3, 3), _uniform(24, 70))  # a small field of view


def _disc(right: torch.Tensor, down: torch.Tensor, radius: torch.Tensor) -> torch.Tensor:
    rows, columns = torch.arange(48)[:, None] - 23.5, torch.arange(64) - 31.5
    right, down, radius = (part.view(-1, 1, 1, 1) for part in (right, down, radius))
    return (radius - ((columns - right) ** 2 + (rows - down) ** 2).sqrt()).clamp(0, 1)
