"""Reads a checkpoint without running anything in it."""

import pickle
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file

from segcert.errors import InputError


def read_weights(path: Path, key: str | None = None) -> Any:
    """The state dict in a file: all of it, or what it holds under `key` or one of the usual names."""
    try:
        if path.suffix == ".safetensors":
            return load_file(path)
        state = torch.load(path, map_location="cpu", weights_only=True)
        return next((state[name] for name in (key, "model", "state_dict") if isinstance(state.get(name), dict)), state)
    except (
        *(pickle.UnpicklingError, SafetensorError, RuntimeError, EOFError, OSError),
        *(IndexError, KeyError, AttributeError),
    ) as error:
        raise InputError(
            f"{path}: is damaged, or holds more than tensors, and segcert never unpickles objects. "
            "Save the network's state_dict(), or use safetensors."
        ) from error
