"""Several predictions of one image: folds, test-time augmentation or dropout."""

from __future__ import annotations

from typing import Any

import numpy as np
import torch

from segcert.certainty.definition import Distribution
from segcert.certainty.dice import pair_sizes, pairwise_dice
from segcert.certainty.inputs import Activation, count_classes, like, plain, to_numpy, to_tensor
from segcert.certainty.layout import blocks, classes_first
from segcert.certainty.one_pass import CertaintyMaps, certainty_maps
from segcert.certainty.summary import summarise


class Ensemble:
    """Takes predictions of one image one at a time, and keeps only their sum and each one's labels.

    Each member is scaled to sum to 1 first, so all weigh the same. Results are tensors or arrays as the first is.

    >>> folds = Ensemble(dim=0)
    >>> for probs in (torch.tensor([1.0, 0.0]), torch.tensor([0.0, 1.0])):
    ...     folds.add(probs)
    >>> folds.mutual_information  # each is sure, and they disagree: ln 2
    tensor(0.6931)
    """

    def __init__(self, dim: int, *, activation: Activation = None) -> None:
        self._dim, self._activation = dim, activation
        self._labels: list[np.ndarray] = []

    def __len__(self) -> int:
        return len(self._labels)

    def add(self, probs: Any) -> None:
        """Adds a member. One that is refused leaves the ensemble as it was."""
        values = plain(probs)
        if self._labels and tuple(values.shape) != self._shape:
            raise ValueError(f"this member has shape {tuple(values.shape)}, but the first had {self._shape}")
        labels, mcc, entropy = map(to_tensor, summarise(values, self._dim, self._activation)[:3])
        if not self._labels:
            num_classes = count_classes(values, self._dim, self._activation)
            self._shape: tuple[int, ...] = tuple(values.shape)
            self._sum = entropy.new_zeros((num_classes, *entropy.shape))
            self._kind = like(entropy.new_empty(0), probs)
            self._entropy_sum = torch.zeros_like(entropy)
            self._voters = torch.zeros_like(entropy, dtype=torch.int32)
        values, device = classes_first(values, self._dim), self._sum.device
        for block in blocks(values):
            part = (slice(None), *block)
            self._sum[part] += Distribution(values[part], 0, self._activation, check=False).probabilities().to(device)
        self._entropy_sum += entropy.to(device)
        self._voters += (mcc >= 0).to(device)  # An all-zero voxel has no say in the mean.
        self._labels.append(to_numpy(labels))

    @property
    def mean(self) -> Any:
        """The mean probabilities, with the classes along `dim`."""
        self._need(1)
        return like((self._sum / self._voters.clamp(min=1)).movedim(0, self._dim), self._kind)

    @property
    def maps(self) -> CertaintyMaps:
        """Labels, MCC and entropy of the mean."""
        self._need(1)
        return certainty_maps(like(self._sum, self._kind), dim=0)

    @property
    def mutual_information(self) -> Any:
        """The entropy of the mean less the members' mean entropy, in nats: the doubt that is due to disagreement."""
        entropy_of_mean = to_tensor(self.maps.entropy)
        mean_entropy = self._entropy_sum / self._voters.clamp(min=1)
        return like((entropy_of_mean - mean_entropy).clamp(min=0), self._kind)

    @property
    def pairwise_dice(self) -> Any:
        """For each class, the mean Dice of the labels over the pairs of members in which either has it; else NaN."""
        self._need(2)
        scores = pairwise_dice(pair_sizes(self._labels, len(self._sum)))
        return like(to_tensor(scores).to(self._sum.dtype), self._kind)

    def _need(self, members: int) -> None:
        if len(self) < members:
            raise ValueError(f"this needs at least {members} member(s), and the ensemble has {len(self)}")
