"""Chooses the slice to measure: by counting vertebrae, from a mask, or at a given height."""

from segcert.body.level.finder import find_level
from segcert.body.level.mask import level_from_mask
from segcert.body.level.result import Candidate, Level, level_at

__all__ = ["Candidate", "Level", "find_level", "level_at", "level_from_mask"]
