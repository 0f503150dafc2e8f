"""Choosing where a network runs."""

import torch

from segcert.errors import InputError


def resolve_device(name: str | torch.device) -> torch.device:
    """`auto` is a CUDA GPU if there is one, and otherwise the CPU."""
    text = str(name).strip().lower()
    if text == "auto":
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    kind, _, number = text.partition(":")
    if kind not in ("cpu", "cuda") or not (number.isdigit() or text == kind):
        raise InputError(f"Unknown device {str(name)!r}. Use auto, cpu, cuda or cuda:N.")
    if kind == "cuda" and int(number or 0) >= (count := torch.cuda.device_count()):
        found = f"only {count}" if count else "no CUDA GPU"
        raise InputError(f"Device {text} was asked for, but PyTorch finds {found} here. Use `device='cpu'` or auto.")
    return torch.device(text)
