"""Builds a network for each fold, as its trainer does."""

import contextlib
import copy
import inspect
import io
from collections.abc import Sequence
from typing import Any

import torch
from torch import nn

from segcert.errors import InputError
from segcert.models.nnunet.checkpoint import Checkpoint
from segcert.models.nnunet.plans import Plans

_USUAL_TRAINER = "nnUNetTrainer"


def load_networks(plans: Plans, checkpoints: Sequence[Checkpoint]) -> list[nn.Module]:
    first = checkpoints[0]
    try:
        # Initialising weights must not move the caller's random numbers.
        with torch.random.fork_rng(devices=[]):
            blank = _build(plans, first.trainer).eval()
    except Exception as error:  # A trainer is other people's code.
        raise InputError(
            f"{first.path}: the network of its trainer, {first.trainer}, cannot be built: {_one_line(error)} "
            "Install what it was trained with, or make maps of the probabilities that nnUNetv2_predict saves."
        ) from error
    networks = [blank, *(copy.deepcopy(blank) for _ in checkpoints[1:])]
    for network, checkpoint in zip(networks, checkpoints, strict=True):
        try:
            network.load_state_dict(checkpoint.weights)
        except RuntimeError as error:
            raise InputError(
                f"{checkpoint.path}: its weights do not fit the network that plans.json and dataset.json describe. "
                "Use the two files that were written when it was trained."
            ) from error
    return networks


def _build(plans: Plans, trainer: str) -> nn.Module:
    from nnunetv2.utilities.get_network_from_plans import get_network_from_plans

    configuration, channels = plans.configuration, (plans.input_channels, plans.output_channels)
    architecture = (
        configuration.network_arch_class_name,
        configuration.network_arch_init_kwargs,
        configuration.network_arch_init_kwargs_req_import,
    )
    if trainer == _USUAL_TRAINER:  # Importing any trainer takes seconds.
        return get_network_from_plans(*architecture, *channels, allow_init=False, deep_supervision=False)
    build = _installed_trainer(trainer).build_network_architecture
    # nnU-Net still takes trainers that were written for its earlier signature.
    described = (
        (plans.manager, configuration) if "plans_manager" in inspect.signature(build).parameters else architecture
    )
    return build(*described, *channels, enable_deep_supervision=False)


def _installed_trainer(name: str) -> Any:
    from nnunetv2.training.nnUNetTrainer import variants
    from nnunetv2.training.nnUNetTrainer.nnUNetTrainer import nnUNetTrainer
    from nnunetv2.utilities.find_class_by_name import recursive_find_python_class
    from nnunetv2.utilities.find_objects import recursive_find_trainer_class_by_name

    # The variants first: nnU-Net's own search imports its transformers on the way, and they need torchvision.
    found = recursive_find_python_class(variants.__path__[0], name, variants.__name__)
    if found is None:
        with contextlib.redirect_stdout(io.StringIO()), contextlib.suppress(ImportError, RuntimeError, AssertionError):
            found = recursive_find_trainer_class_by_name(name)
    if not (isinstance(found, type) and issubclass(found, nnUNetTrainer)):
        raise LookupError("nnU-Net finds no such trainer here.")
    return found


def _one_line(error: Exception) -> str:
    return (str(error).strip() or type(error).__name__).splitlines()[0].rstrip(".") + "."
