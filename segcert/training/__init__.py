"""Phantoms, training data and the training loop."""
