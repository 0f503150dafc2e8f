"""The U-Net inside `TissueNet`. Its weights have the names and the meaning of MONAI's `DynUNet`, with batch norm
and every stride 2. Importing MONAI takes several times as long as segmenting a slice, so the few layers are here.
"""

from collections import OrderedDict
from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import nn


class _LeftUnset:
    """Weights are either loaded or set by `UNet.initialise`, so the layer's own random ones would be wasted."""

    def reset_parameters(self) -> None:
        pass


class _Conv(_LeftUnset, nn.Conv2d):
    pass


class _TransposedConv(_LeftUnset, nn.ConvTranspose2d):
    pass


def _named(layer: nn.Module) -> nn.Sequential:
    return nn.Sequential(OrderedDict(conv=layer))


class _Block(nn.Module):
    def __init__(self, before: int, after: int, stride: int) -> None:
        super().__init__()
        self.conv1 = _named(_Conv(before, after, 3, stride, padding=1, bias=False))
        self.conv2 = _named(_Conv(after, after, 3, padding=1, bias=False))
        self.norm1, self.norm2 = nn.BatchNorm2d(after), nn.BatchNorm2d(after)

    def forward(self, features: torch.Tensor) -> torch.Tensor:
        return self.norm2(self.conv2(self.norm1(self.conv1(features)).relu_())).relu_()


class _UpBlock(nn.Module):
    def __init__(self, before: int, after: int) -> None:
        super().__init__()
        self.transp_conv = _named(_TransposedConv(before, after, 2, 2, bias=False))
        self.conv_block = _Block(2 * after, after, 1)

    def forward(self, features: torch.Tensor, skipped: torch.Tensor) -> torch.Tensor:
        return self.conv_block(torch.cat([self.transp_conv(features), skipped], 1))


class _Level(nn.Module):
    def __init__(self, downsample: nn.Module, next_layer: nn.Module, upsample: nn.Module) -> None:
        super().__init__()
        self.downsample, self.next_layer, self.upsample = downsample, next_layer, upsample

    def forward(self, features: torch.Tensor) -> torch.Tensor:
        skipped = self.downsample(features)
        return self.upsample(self.next_layer(skipped), skipped)


class UNet(nn.Module):
    """Features at half the input's size. The weights mean nothing until they are loaded or initialised."""

    def __init__(self, in_channels: int, out_channels: int, filters: Sequence[int]) -> None:
        super().__init__()
        down = [_Block(before, after, 2) for before, after in pairwise([in_channels, *filters])]
        self.input_block, self.downsamples, self.bottleneck = down[0], nn.ModuleList(down[1:-1]), down[-1]
        self.upsamples = nn.ModuleList(_UpBlock(*pair) for pair in pairwise(reversed(filters)))
        self.output_block = _named(_named(_Conv(filters[0], out_channels, 1)))
        level: nn.Module = self.bottleneck
        for downsample, upsample in zip(reversed(down[:-1]), self.upsamples, strict=True):
            level = _Level(downsample, level, upsample)
        self.skip_layers = level

    def initialise(self) -> None:
        for layer in self.modules():
            if isinstance(layer, _Conv | _TransposedConv):
                nn.init.kaiming_normal_(layer.weight, a=0.01)
                if layer.bias is not None:
                    nn.init.zeros_(layer.bias)

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        return self.output_block(self.skip_layers(images))
