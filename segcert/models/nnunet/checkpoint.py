"""Reads a fold's checkpoint without running anything that it holds."""

import pickle
from dataclasses import dataclass
from pathlib import Path

import torch

from segcert.errors import InputError


@dataclass(frozen=True, eq=False)
class Checkpoint:
    """What prediction needs of a fold. `mirror_axes` are the axes of a tile that training mirrored."""

    path: Path
    weights: dict[str, torch.Tensor]
    trainer: str
    configuration: str
    mirror_axes: tuple[int, ...]


class _Unread:
    """Stands in for the NumPy values of the training log, so that not even NumPy is handed the file's bytes."""

    def __init__(self, *_: object) -> None: ...

    def __setstate__(self, _: object) -> None: ...


_LOGGED_TYPES = (
    *(f"numpy.{core}.multiarray.{name}" for core in ("core", "_core") for name in ("scalar", "_reconstruct")),
    "numpy.dtype",
    "numpy.ndarray",
)


def read_checkpoint(path: Path) -> Checkpoint:
    try:
        with torch.serialization.safe_globals([(_Unread, name) for name in _LOGGED_TYPES]):
            # Mapped, so that the optimiser's state is never read.
            stored = torch.load(path, map_location="cpu", weights_only=True, mmap=True)
    except pickle.UnpicklingError as error:
        raise InputError(
            f"{path}: is damaged, or holds objects whose loading could run code. "
            "Save it again with only tensors, numbers and text."
        ) from error
    except (RuntimeError, OSError, EOFError, LookupError, ValueError) as error:
        raise InputError(f"{path}: is damaged, or not a checkpoint. Copy it again.") from error
    try:
        return Checkpoint(
            path,
            dict(stored["network_weights"]),
            str(stored["trainer_name"]),
            str(stored["init_args"]["configuration"]),
            tuple(map(int, stored.get("inference_allowed_mirroring_axes") or ())),
        )
    except (LookupError, TypeError, ValueError) as error:
        raise InputError(
            f"{path}: not a checkpoint of nnU-Net v2, with network_weights, trainer_name and init_args."
        ) from error
