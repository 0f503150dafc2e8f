"""Several predictions of one image: folds, test-time augmentation or dropout."""

from __future__ import annotations

from typing import Any

import torch

from segcert.certainty.definition import Distribution
from segcert.certainty.inputs import Activation, count_classes, like, plain, to_tensor
from segcert.certainty.layout import blocks, classes_first
from segcert.certainty.one_pass import CertaintyMaps, certainty_maps
from segcert.certainty.summary import summarise


class Agreement:
    """How far members agree, from each one's labels and entropy alone."""

    def __init__(self, num_classes: int) -> None:
        self._num_classes = num_classes
        self._labels: list[torch.Tensor] = []
        self._sizes: list[torch.Tensor] = []
        self._entropy_sum: Any = 0
        self._voters: Any = 0
        self._dice_sum = torch.zeros(num_classes, dtype=torch.float64)
        self._pairs = torch.zeros(num_classes, dtype=torch.float64)

    def add(self, labels: torch.Tensor, entropy: torch.Tensor, voted: torch.Tensor) -> None:
        """`voted` is False at the member's all-zero voxels, which have no say in the mean."""
        self._entropy_sum = self._entropy_sum + entropy
        self._voters = self._voters + voted.to(torch.int16)
        sizes = self._count(labels)
        for other, other_sizes in zip(self._labels, self._sizes, strict=True):
            both = sizes + other_sizes
            self._dice_sum += 2 * self._count(labels[labels == other]) / both.clamp(min=1)
            self._pairs += both > 0
        self._labels.append(labels)
        self._sizes.append(sizes)

    def mutual_information(self, entropy_of_mean: torch.Tensor) -> torch.Tensor:
        return (entropy_of_mean - self._entropy_sum / self.voters()).clamp(min=0)

    def pairwise_dice(self) -> torch.Tensor:
        return self._dice_sum / self._pairs

    def voters(self) -> torch.Tensor:
        return self._voters.clamp(min=1)

    def _count(self, labels: torch.Tensor) -> torch.Tensor:
        return labels.flatten().bincount(minlength=self._num_classes).cpu().double()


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
        self._members = 0

    def __len__(self) -> int:
        return self._members

    def add(self, probs: Any) -> None:
        """Adds a member. One that is refused leaves the ensemble as it was."""
        values = plain(probs)
        if self._members and tuple(values.shape) != self._shape:
            raise ValueError(f"this member has shape {tuple(values.shape)}, but the first had {self._shape}")
        labels, mcc, entropy = map(to_tensor, summarise(values, self._dim, self._activation)[:3])
        if not self._members:
            num_classes = count_classes(values, self._dim, self._activation)
            self._shape: tuple[int, ...] = tuple(values.shape)
            self._sum = entropy.new_zeros((num_classes, *entropy.shape))
            self._kind = like(entropy.new_empty(0), probs)
            self._agreement = Agreement(num_classes)
        values, device = classes_first(values, self._dim), self._sum.device
        for block in blocks(values):
            part = (slice(None), *block)
            self._sum[part] += Distribution(values[part], 0, self._activation, check=False).probabilities().to(device)
        self._agreement.add(labels.to(device), entropy.to(self._sum), (mcc >= 0).to(device))
        self._members += 1

    @property
    def mean(self) -> Any:
        """The mean probabilities, with the classes along `dim`."""
        self._need(1)
        return like((self._sum / self._agreement.voters()).movedim(0, self._dim), self._kind)

    @property
    def maps(self) -> CertaintyMaps:
        """Labels, MCC and entropy of the mean."""
        self._need(1)
        return certainty_maps(like(self._sum, self._kind), dim=0)

    @property
    def mutual_information(self) -> Any:
        """The entropy of the mean less the members' mean entropy, in nats: the doubt that is due to disagreement."""
        entropy_of_mean = to_tensor(self.maps.entropy)
        return like(self._agreement.mutual_information(entropy_of_mean), self._kind)

    @property
    def pairwise_dice(self) -> Any:
        """For each class, the mean Dice of the labels over the pairs of members in which either has it; else NaN."""
        self._need(2)
        return like(self._agreement.pairwise_dice().to(self._sum.dtype), self._kind)

    def _need(self, members: int) -> None:
        if self._members < members:
            raise ValueError(f"this needs at least {members} member(s), and the ensemble has {self._members}")
