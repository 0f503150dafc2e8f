"""Brings a 3D model's scores back to the scan's voxels one slice at a time, as MONAI would bring back all at once.

MONAI undoes the preprocessing on an image of the model's own voxel positions. That tells each voxel of the scan where
to look, with MONAI's cropping, padding and rounding, at a cost that does not depend on the number of classes.
"""

import math
from collections.abc import Callable

import torch
from torch.nn import functional

from segcert.models.preprocessing import Prepared

_POSITION_TOLERANCE = 1e-3
_NOISE_TOLERANCE = 5e-3


class WayBack:
    """Where each voxel of some slices lies among the model's voxels.

    Args:
        take: cuts those slices, as (channel, slice, row, column), out of an image like the model's original input.

    Attributes:
        axis: the model's axis that runs most nearly across the slices.
        planes: for each slice, the planes across that axis that it needs; none if it was cropped away.
        exact: whether looking up equals MONAI's inverse. It does not after two interpolations, or a cubic one.
    """

    def __init__(self, prepared: Prepared, take: Callable[[torch.Tensor], torch.Tensor], *, nearest: bool) -> None:
        self._shape = shape = prepared.image.shape[1:]
        self._linear = prepared.interpolates and not nearest
        fields = list(torch.meshgrid(*(torch.arange(1.0, length + 1) for length in shape), indexing="ij"))
        if self._linear:
            noise = torch.rand(shape, generator=torch.Generator().manual_seed(0))
            fields += [torch.ones(()).expand(shape), noise]
        # MONAI's rounding decides between two equally near voxels and at the edge of a crop, but nowhere else.
        cheaply = self._linear and not prepared.crops
        self._fields = take(prepared.undo(torch.stack(fields), nearest=nearest, single_precision=cheaply))
        self._spans = [_span(*self._positions(self._fields[:, index])) for index in range(self._fields.shape[1])]
        self.axis = min(range(3), key=lambda axis: (self._thickness(axis), -shape[axis]))
        self.planes = [self._planes(span) for span in self._spans]
        if self._linear:
            planes = noise[None].unbind(1 + self.axis)
            found = (self.look_up(index, planes.__getitem__, 1, noise.device)[0] for index in range(len(self.planes)))
            pairs = zip(found, self._fields[4], strict=True)
            self.exact = all(torch.allclose(*pair, atol=_NOISE_TOLERANCE) for pair in pairs)
        else:
            self.exact = all(torch.equal(field, field.round()) for field in self._fields)

    def look_up(
        self, index: int, plane_at: Callable[[int], torch.Tensor], channels: int, device: torch.device
    ) -> tuple[torch.Tensor, torch.Tensor]:
        """The scores (channel, row, column) of one slice, and which of its voxels the model saw."""
        positions, weight = self._positions(self._fields[:, index].to(device))
        if not (planes := self.planes[index]):
            return weight.new_zeros(channels, *weight.shape), weight > 0
        low, high = self._spans[index][self.axis]
        axes = [axis for axis in range(3) if axis != self.axis]
        grid = [_normalised(positions[axis], self._shape[axis]) for axis in reversed(axes)]
        source = plane_at(planes[0])
        if high - low > _POSITION_TOLERANCE:  # The slice cuts through the planes, as under gantry tilt.
            source = torch.stack([source, *map(plane_at, planes[1:])], 1)
            grid = [part[None] for part in (*grid, _normalised(positions[self.axis] - planes[0], len(planes)))]
        elif len(planes) > 1:
            source = source.lerp(plane_at(planes[1]), low - planes[0])
        mode = "bilinear" if self._linear else "nearest"
        found = functional.grid_sample(source[None], torch.stack(grid, -1)[None], mode, "border", align_corners=True)
        return found.view(channels, *weight.shape).mul_(weight), weight > 0

    def _positions(self, fields: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        """Next to a crop MONAI blends with zeros, which scales positions and scores by the same weight."""
        weight = fields[3] if self._linear else (fields[0] > 0).float()
        return fields[:3] / weight.clamp(min=1e-30) - 1, weight

    def _thickness(self, axis: int) -> int:
        return round(max((span[axis][1] - span[axis][0] for span in self._spans if span), default=0))

    def _planes(self, span: list[tuple[float, float]]) -> range:
        if not span:
            return range(0)
        low, high = span[self.axis]
        last = min(math.ceil(high - _POSITION_TOLERANCE), self._shape[self.axis] - 1)
        return range(min(max(math.floor(low + _POSITION_TOLERANCE), 0), last), last + 1)


def _span(positions: torch.Tensor, weight: torch.Tensor) -> list[tuple[float, float]]:
    """The lowest and highest position along each axis, of the voxels that the model saw."""
    seen = positions.numpy()[:, weight.numpy() > 0]
    return [(float(along.min()), float(along.max())) for along in seen] if seen.size else []


def _normalised(positions: torch.Tensor, length: int) -> torch.Tensor:
    return positions * (2 / max(length - 1, 1)) - 1
