"""Fitting and applying a model's calibration. It knows no anatomy and reads no images."""
