"""Runs a model's MONAI transforms on a whole image, and undoes those that moved its voxels."""

import warnings
from collections.abc import Sequence
from copy import deepcopy
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from monai import transforms
from monai.data import MetaTensor
from monai.transforms.utils import allow_missing_keys_mode, convert_applied_interp_mode

from segcert.errors import InputError

_SPATIAL_MODULES = ("monai.transforms.spatial.", "monai.transforms.croppad.")


@dataclass(frozen=True)
class _Move:
    """A step that moved voxels, with what it recorded, and the image's key and affine just after it."""

    step: Any
    key: str
    operations: list[dict[str, Any]]
    affine: torch.Tensor

    def undo(self, values: torch.Tensor, *, nearest: bool = False, single_precision: bool = False) -> torch.Tensor:
        operations = deepcopy(self.operations)
        if nearest:
            operations = convert_applied_interp_mode(operations, mode="nearest", align_corners=None)
        for operation in operations if single_precision else ():
            if "src_affine" in operation.get("extra_info", {}):
                operation["extra_info"]["dtype"] = "float32"
        traced = MetaTensor(values, affine=self.affine.clone(), applied_operations=operations)
        steps = transforms.Compose([self.step])
        with allow_missing_keys_mode(steps), warnings.catch_warnings():
            # MONAI keeps a 2D image's affine in 3D, and then warns about its own third axis code.
            warnings.filterwarnings("ignore", "axcodes")
            return torch.as_tensor(steps.inverse({self.key: traced})[self.key]).as_subclass(torch.Tensor)

    @property
    def interpolates(self) -> bool:
        return any("align_corners" in operation.get("extra_info", {}) for operation in self.operations)


@dataclass(frozen=True)
class Prepared:
    """The network's input (channel, ...), and the way back from its voxels to those of the original image."""

    image: torch.Tensor
    original_shape: tuple[int, ...]
    moves: Sequence[_Move]

    @property
    def interpolates(self) -> bool:
        return any(move.interpolates for move in self.moves)

    @property
    def crops(self) -> bool:
        return any("Crop" in type(move.step).__name__ for move in self.moves)

    def undo(self, values: torch.Tensor, *, nearest: bool, single_precision: bool = False) -> torch.Tensor:
        """What MONAI's `Invertd` does, without the intensity steps. What was cropped away comes back as 0."""
        for move in reversed(self.moves):
            try:
                values = move.undo(values, nearest=nearest, single_precision=single_precision)
            except (RuntimeError, ValueError) as error:
                raise refusal(f"The model's step {type(move.step).__name__} cannot be undone", error) from error
        if values.shape[1:] != self.original_shape:
            names = ", ".join(type(move.step).__name__ for move in self.moves)
            raise InputError(f"Undoing the model's steps ({names}) does not give the image its own size back.")
        return values


@dataclass(frozen=True)
class Preprocessing:
    """Dictionary transforms. They take all channels under one key, or each under its own, and give `output_key`."""

    steps: Sequence[Any]
    input_keys: Sequence[str] = ("image",)
    output_key: str = "image"

    def __call__(self, image: torch.Tensor, affine_ras: np.ndarray) -> Prepared:
        parts = image.chunk(len(self.input_keys))
        data = {
            key: MetaTensor(part, affine=torch.tensor(affine_ras), meta={"original_affine": affine_ras})
            for key, part in zip(self.input_keys, parts, strict=True)
        }
        key, moves = self.input_keys[0], []
        for step in self.steps:
            name, before = type(step).__name__, data[key]
            shape, affine, done = before.shape[1:], before.affine.clone(), len(before.applied_operations)
            try:
                with allow_missing_keys_mode(steps := transforms.Compose([transforms.Identityd(key), step])):
                    data = steps(data)
            except RuntimeError as error:
                raise refusal(f"The model's preprocessing failed in {name}", error) from error
            key = self.output_key if self.output_key in data else key
            if not isinstance(after := data[key], MetaTensor):
                after = data[key] = MetaTensor(after, affine=affine)
            move = _Move(step, key, deepcopy(after.applied_operations[done:]), after.affine.clone())
            moved = after.shape[1:] != shape or not torch.equal(after.affine, affine)
            if move.operations and (moved or _rearranges(move, shape)):
                moves.append(move)
            elif moved:
                raise InputError(f"The model's step {name} moves the image's voxels, and cannot be undone.")
        return Prepared(data[key].as_subclass(torch.Tensor).float(), tuple(image.shape[1:]), moves)


def _rearranges(move: _Move, shape: Sequence[int]) -> bool:
    """Tells a step that flips or transposes, though it left size and affine alone, from one that changes values."""
    module = type(move.step).__module__
    if module.startswith((*_SPATIAL_MODULES, "monai.transforms.intensity.")):
        return module.startswith(_SPATIAL_MODULES)
    if not isinstance(move.step, transforms.InvertibleTransform):
        return False
    noise = torch.rand(1, *shape, generator=torch.Generator().manual_seed(0))
    undone = move.undo(noise.clone())
    return not torch.equal(undone, noise) and np.array_equal(np.sort(undone.cpu(), None), np.sort(noise, None))


def refusal(what: str, error: BaseException) -> Exception:
    """An `InputError` with the root cause of `error`; but running out of memory stays that, to be tried again."""
    while error.__cause__ is not None and not isinstance(error, torch.OutOfMemoryError):
        error = error.__cause__
    if isinstance(error, torch.OutOfMemoryError):
        return torch.OutOfMemoryError(str(error))
    return InputError(f"{what}: {' '.join(str(error).split())[:300]}")
