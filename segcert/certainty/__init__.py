"""How sure a classifier is of each voxel: the formulas in plain torch, fused kernels, and borders."""
