"""What every kind of model hands to the pipeline."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np

from segcert.flags import Flag

if TYPE_CHECKING:
    from segcert.certainty.summary import Summary


@dataclass(frozen=True, eq=False)
class Slab:
    """What the fused kernel kept of some consecutive slices. Arrays are (slice, row, column), as the scan stores them.

    Attributes:
        image: the scan's own values there, if there is a scan.
        extra: further maps, by the name of their file, such as `mutual_information`.
        votes: the labels of each member of an ensemble.
        flags: what was noticed in reading or segmenting these slices.
    """

    summary: Summary
    image: np.ndarray | None
    extra: dict[str, np.ndarray] = field(default_factory=dict)
    votes: Sequence[np.ndarray] = ()
    flags: tuple[Flag, ...] = ()
