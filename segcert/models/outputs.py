"""What a network takes and what its outputs mean, found by trying it once."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import nn

from segcert.errors import InputError
from segcert.models.postprocessing import Postprocessing
from segcert.models.preprocessing import refusal
from segcert.models.runner import class_names_for

_SUM_TOLERANCE = 0.01
_TRIAL_SIDES = (32, 64)
_USUAL_OUTPUT_KEYS = ("pred", "logits", "out", "seg")


def first_convolution(network: Any) -> nn.Conv2d | nn.Conv3d | None:
    layers = network.modules() if isinstance(network, nn.Module) else ()
    return next((layer for layer in layers if isinstance(layer, nn.Conv2d | nn.Conv3d)), None)


@torch.no_grad()
def scores_of(network: Callable, post: Postprocessing, window: torch.Tensor, *more: Any) -> torch.Tensor:
    """The network's scores (batch, channel, ...) for `window`, out of whatever it returns."""
    try:
        found = network(window, *more)
    except (RuntimeError, ValueError, AssertionError) as error:
        raise refusal(f"The model failed on an input of shape {tuple(window.shape)}", error) from error
    scores = _selected(found, post)
    if not isinstance(scores, torch.Tensor) or scores.shape[2:] != window.shape[2:]:
        given = tuple(scores.shape) if isinstance(scores, torch.Tensor) else type(scores).__name__
        raise InputError(f"The model gives {given} for {tuple(window.shape)}; expected (1, classes, the same size).")
    return scores.as_subclass(torch.Tensor).float()


def _selected(found: Any, post: Postprocessing) -> Any:
    outputs = list(found.values()) if isinstance(found, Mapping) else found if isinstance(found, list | tuple) else []
    if post.select:
        chosen = post.select(dict.fromkeys(post.select.keys, found))[post.key] if outputs else None
        for output in outputs:
            if isinstance(chosen, torch.Tensor) and chosen.is_set_to(output):
                return output
        raise InputError("The bundle's postprocessing has a Lambdad that changes the scores, which segcert cannot run.")
    if isinstance(found, Mapping) and len(found) > 1:
        usual = [post.key] if post.key in found else [key for key in _USUAL_OUTPUT_KEYS if key in found]
        if len(usual) != 1:
            raise InputError(f"The model gives the outputs {', '.join(map(str, found))}. Name its scores 'pred'.")
        return found[usual[0]]
    # With deep supervision the full-resolution output comes first.
    return outputs[0] if outputs else found


def try_network(
    network: Callable, post: Postprocessing, channels: int, dims: int, size: Sequence[int] | None
) -> torch.Tensor:
    """Its scores (channel, ...) for a ramp. A small one is quick, but some networks take only their own size."""
    device = next(network.parameters(), torch.empty(0)).device if isinstance(network, nn.Module) else None
    shapes = [(side,) * dims for side in _TRIAL_SIDES] + ([tuple(size)] if size and min(size) > 0 else [])
    while True:
        shape = torch.Size(shapes.pop(0))
        ramp = torch.linspace(-100, 100, channels * shape.numel(), device=device).reshape(1, channels, *shape)
        try:
            return scores_of(network, post, ramp)[0].cpu()
        except InputError:
            if not shapes:
                raise


@dataclass(frozen=True)
class Meaning:
    """How a network's channels become probabilities.

    Attributes:
        outputs: how many there are.
        activation: what is still to be applied; None if they are probabilities already.
        exclusive: whether they compete for a voxel. If not, each is a yes or no, and `channels` are those kept.
    """

    outputs: int
    activation: str | None
    exclusive: bool
    class_names: tuple[str, ...]
    channels: list[int]
    paint: tuple[int, ...] | None = None

    @property
    def overlapping(self) -> bool:
        return not self.exclusive and (len(self.channels) > 1 or self.paint is not None)

    def activate(self, scores: torch.Tensor) -> torch.Tensor:
        return scores.softmax(0) if self.activation == "softmax" else scores.sigmoid() if self.activation else scores


def meaning_of(
    trial: torch.Tensor, post: Postprocessing, names: Sequence[str] | None, output: str | None, overlapping: bool
) -> Meaning:
    """`output` and `overlapping` are as in `ModelSpec`; a bundle says the same in `post`."""
    count, threshold = len(trial), post.threshold
    if post.activation == "sigmoid":
        activation: str | None = "sigmoid"
        exclusive = post.argmax
    else:
        sums_to_one = _sums_to_one(trial)
        # A threshold without an activation says what the values are.
        if post.activation is None and threshold is not None and not sums_to_one:
            output, overlapping = "logits" if threshold == 0 else "probabilities", True
            threshold = threshold or 0.5
        elif post.activation and not sums_to_one:
            output = "logits"
        exclusive = count > 1 and not overlapping
        activation = None if _gives_probabilities(trial, output, exclusive) else "softmax" if exclusive else "sigmoid"
    if count == 1 and (post.argmax or post.activation == "softmax"):
        raise InputError(
            "The bundle takes the softmax or argmax of a single channel, which gives one label throughout."
        )
    if threshold is not None and (threshold != 0.5 or (exclusive and count > 2)):
        raise InputError(
            f"The bundle's AsDiscreted cuts at {post.threshold:g}, so its labels are not the likeliest ones, which "
            "certainty is about. Use argmax after softmax, or a threshold of 0.5 after sigmoid."
        )
    if exclusive:
        if post.merging:
            raise InputError("The bundle's postprocessing has a Lambdad that changes labels, which segcert cannot run.")
        return Meaning(count, activation, True, class_names_for(names, count), list(range(count)))
    channels, labels = post.painting(count) if post.merging else (list(range(count)), None)
    if names and len(names) == count > 1 and names[0].lower() == "background" and labels is None:
        return Meaning(count, activation, False, tuple(names), channels[1:])
    names = class_names_for(("background", *names) if names and len(names) == count else names, count + 1)
    first = "background" if count > 1 else names[0]
    return Meaning(
        count,
        activation,
        False,
        (first, *(names[1 + one] for one in channels)),
        channels,
        tuple(labels) if labels else None,
    )


def _bounded(trial: torch.Tensor) -> bool:
    return bool(trial.min() >= 0 and trial.max() <= 1 + _SUM_TOLERANCE)


def _sums_to_one(trial: torch.Tensor) -> bool:
    return _bounded(trial) and len(trial) > 1 and bool((trial.sum(0) - 1).abs().max() < _SUM_TOLERANCE)


def _gives_probabilities(trial: torch.Tensor, declared: str | None, exclusive: bool) -> bool:
    """A second softmax would keep the labels and ruin the certainty, so this is never assumed."""
    bounded, sums_to_one = _bounded(trial), _sums_to_one(trial)
    if declared == "logits" and sums_to_one:
        raise InputError("The model is said to give logits, but its outputs sum to 1. Set 'output: probabilities'.")
    if declared == "probabilities" and not (sums_to_one if exclusive else bounded):
        raise InputError(
            f"The model is said to give probabilities, but they do not lie in 0..1{' and sum to 1' * exclusive}. "
            "Set 'output: logits' (in a bundle, add Activationsd), or 'overlapping: true' for independent sigmoids."
        )
    if declared is None and bounded and not sums_to_one:
        raise InputError(
            "The model's outputs lie in 0..1 but do not sum to 1. Set 'output' to logits or probabilities "
            "(in a bundle, add AsDiscreted with a threshold of 0.5)."
        )
    return declared == "probabilities" or sums_to_one
