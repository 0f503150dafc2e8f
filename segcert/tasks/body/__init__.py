"""Anatomy: the L3 level, tissue areas, quality flags and cut-offs."""
