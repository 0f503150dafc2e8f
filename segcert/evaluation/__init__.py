"""Scores of predictions against references, which may themselves be uncertain."""
