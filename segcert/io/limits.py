"""Sizes past which an input is refused from its header alone."""

import math
from collections.abc import Sequence

from segcert.errors import InputError

# A whole-body scan of 512 x 512 x 2,000 has an eighth of this.
MAX_VOXELS = 4_000_000_000
MAX_SLICE_SIDE = 8192
MAX_SLICES = 50_000
MAX_MEMBER_BYTES = 4 * 2**30
MAX_ARCHIVE_BYTES = 100 * 2**30
MAX_ARCHIVE_DEPTH = 3


def check_size(shape: Sequence[int]) -> None:
    """Refuses a (slice, row, column) shape that is empty or past the limits."""
    slices, rows, columns = shape = [int(length) for length in shape]
    claim = f"the header claims {columns} x {rows} x {slices} voxels"
    if min(shape) < 1:
        raise InputError(f"{claim}, which is no image. Export it again.")
    if math.prod(shape) > MAX_VOXELS or max(rows, columns) > MAX_SLICE_SIDE or slices > MAX_SLICES:
        raise InputError(
            f"{claim}, past the limit of {MAX_VOXELS:,} voxels, {MAX_SLICE_SIDE:,} a side and {MAX_SLICES:,} slices. "
            "It is probably damaged: export it again."
        )
