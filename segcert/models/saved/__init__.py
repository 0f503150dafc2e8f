"""Saved probabilities as a model: files that any other program wrote."""
