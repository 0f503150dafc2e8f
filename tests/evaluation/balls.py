"""Two balls, and an over-confident model that gets their sizes and places a little wrong."""

import numpy as np
import torch

NAMES = ("background", "left", "right")


def ball_case(seed, sharpness=8.0):
    """Logits (class, slice, row, column), and the right labels."""
    rng = np.random.default_rng(seed)
    voxels, hardness = np.indices((16, 18, 30)).T, rng.uniform(0.2, 0.9)

    def scores(error):
        centres = np.array([(8, 9, 7), (8, 9, 22)]) + rng.normal(0, error, (2, 3))
        depths = [rng.normal(4.5, error / 2) - np.linalg.norm(voxels - centre, axis=-1).T for centre in centres]
        return np.stack([np.zeros_like(depths[0]), *depths]).clip(-3, 3)

    return torch.tensor(scores(hardness) * sharpness / 2 / hardness).float(), scores(0).argmax(0).astype(np.uint8)
