"""Chooses the slice to measure: by counting vertebrae, from a mask, or at a given height."""

from segcert.tasks.body.level.chosen import Candidate, Level, level_at
from segcert.tasks.body.level.finder import find_level, name_level
from segcert.tasks.body.level.mask import level_from_mask

__all__ = ["Candidate", "Level", "find_level", "level_at", "level_from_mask", "name_level"]
