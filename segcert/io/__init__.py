"""Files to and from `Volume`. Axis order and LPS or RAS are settled here, and nowhere else."""
