"""Running a model on a turned or mirrored image, and bringing the result back."""

import math
from dataclasses import dataclass

import torch
from torch.nn import functional

from segcert.io.hounsfield import AIR_HU
from segcert.models.runner import Runner, Spacing


@dataclass(frozen=True)
class View:
    """The model sees the image turned by `degrees`, anticlockwise on the screen, and then perhaps mirrored."""

    degrees: float = 0.0
    mirrored: bool = False

    def run(self, runner: Runner, hu: torch.Tensor, spacing_mm: Spacing) -> torch.Tensor:
        shape = hu.shape[1:]
        if self.degrees:
            cos, sin = (abs(function(math.radians(self.degrees))) for function in (math.cos, math.sin))
            aspect = spacing_mm[2] / spacing_mm[1]
            whole = (
                math.ceil(shape[0] * cos + shape[1] * sin * aspect),
                math.ceil(shape[1] * cos + shape[0] * sin / aspect),
            )
            hu = _turn(hu - AIR_HU, self.degrees, whole, spacing_mm, "bicubic", "zeros") + AIR_HU
        probabilities = runner(hu.flip(-1), spacing_mm).flip(-1) if self.mirrored else runner(hu, spacing_mm)
        if self.degrees:
            return _turn(probabilities, -self.degrees, shape, spacing_mm, "bilinear", "border")
        return probabilities


def _turn(
    images: torch.Tensor, degrees: float, shape: tuple[int, ...], spacing_mm: Spacing, mode: str, padding: str
) -> torch.Tensor:
    cos, sin = math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
    old_mm, new_mm = (
        torch.tensor([size[1] * spacing_mm[2], size[0] * spacing_mm[1]]) for size in (images.shape[-2:], shape)
    )
    matrix = torch.tensor([[cos, -sin], [sin, cos]]) * new_mm / old_mm[:, None]
    grid = functional.affine_grid(functional.pad(matrix, (0, 1))[None], [1, 1, *shape], align_corners=False)
    flat = images.reshape(1, -1, *images.shape[-2:])
    return functional.grid_sample(flat, grid, mode, padding, align_corners=False).reshape(*images.shape[:-2], *shape)
