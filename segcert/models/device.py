"""Choosing where a network runs."""

import logging
from functools import cache

import torch
from torch.nn import functional

from segcert.errors import InputError

logger = logging.getLogger(__name__)


def resolve_device(name: str | torch.device) -> torch.device:
    """`auto` is the first CUDA GPU that works, and otherwise the CPU."""
    text = str(name).strip().lower()
    if text == "auto":
        return next(filter(_works, _gpus()), torch.device("cpu"))
    kind, _, number = text.partition(":")
    if kind not in ("cpu", "cuda") or not (number.isdigit() or text == kind):
        raise InputError(f"Unknown device {str(name)!r}. Use auto, cpu, cuda or cuda:N.")
    if kind == "cpu":
        return torch.device("cpu")
    if int(number or 0) >= (count := len(_gpus())):
        found = f"only {count}" if count else "no CUDA GPU"
        raise InputError(f"Device {text} was asked for, but PyTorch finds {found} here. Use `device='cpu'` or auto.")
    device = torch.device("cuda", int(number) if number else torch.cuda.current_device())
    if fault := _fault(device):
        raise InputError(f"{device} cannot run PyTorch's kernels ({fault}). Use `device='cpu'` or auto.")
    return device


def working_gpus() -> list[str]:
    """The devices that workers can be spread over."""
    return [str(device) for device in _gpus() if _works(device)]


def _gpus() -> list[torch.device]:
    return [torch.device("cuda", number) for number in range(torch.cuda.device_count())]


@cache
def _works(device: torch.device) -> bool:
    if fault := _fault(device):
        logger.warning("%s cannot run PyTorch's kernels (%s), so it is not used.", device, fault)
    return not fault


def _fault(device: torch.device) -> str | None:
    """PyTorch also lists cards that are too old or too new for its build, or that another program has filled."""
    try:
        ones = torch.ones(1, 1, 3, 3, device=device)
        return None if functional.conv2d(ones, ones).item() == 9 else "it gives a wrong sum"
    except (RuntimeError, AssertionError) as error:
        return str(error).strip().partition("\n")[0] or type(error).__name__
