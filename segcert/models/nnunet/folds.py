"""Builds a network for each fold, as its trainer does."""

import contextlib
import copy
import inspect
import io
import itertools
from collections.abc import Sequence
from typing import Any

import torch
from torch import nn

from segcert.errors import InputError
from segcert.models.nnunet.checkpoint import Checkpoint
from segcert.models.nnunet.plans import Plans

_USUAL_TRAINER = "nnUNetTrainer"


class Mirrored(nn.Module):
    """A network's mean logits over every way of mirroring a tile along `axes`."""

    def __init__(self, network: Any, axes: Sequence[int]) -> None:
        super().__init__()
        self.network, self.head = network, nn.Identity()
        self._mirrors = [
            [axis + 2 for axis in chosen]
            for count in range(1, len(axes) + 1)
            for chosen in itertools.combinations(axes, count)
        ]
        # A U-Net's last layer is linear and pointwise, so it can run once, on the mean of its fewer inputs.
        if type(network).__module__ == "dynamic_network_architectures.architectures.unet":
            heads = network.decoder.seg_layers
            last = heads[-1]
            if type(last) in (nn.Conv2d, nn.Conv3d) and last.weight[0].numel() == last.in_channels < last.out_channels:
                self.head, heads[-1] = last, self.head

    def forward(self, tile: torch.Tensor) -> torch.Tensor:
        total = self.network(tile)
        for mirror in self._mirrors:
            total += self.network(tile.flip(mirror)).flip(mirror)
        return self.head(total.div_(len(self._mirrors) + 1))


def load_networks(plans: Plans, checkpoints: Sequence[Checkpoint]) -> list[Mirrored]:
    first = checkpoints[0]
    if not set(first.mirror_axes) <= set(range(len(plans.configuration.patch_size))):
        raise InputError(f"{first.path}: mirrors axes {first.mirror_axes}, which its network lacks.")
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
    return [Mirrored(network, first.mirror_axes) for network in networks]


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
