"""Reads saved probabilities as the pipeline does."""

import json
from types import SimpleNamespace

import numpy as np

from segcert import certainty_maps
from segcert.certainty.summary import Summary
from segcert.io.images import open_image
from segcert.models.saved.file_options import SavedOptions
from segcert.models.saved.predictions import find_predictions
from segcert.models.saved.saved_model import SavedModel


def read(*paths, set_sizes=False, **given):
    """The only case's slabs, joined."""
    options = SavedOptions(**given)
    (case,) = find_predictions(paths, options)
    model = SavedModel(case, case.image and open_image(case.image), options, device="cpu", set_sizes=set_sizes)
    slabs = list(model.summarise(range(model.grid.shape[0])))

    def joined(parts):
        return Summary(*map(np.concatenate, zip(*parts, strict=True)))

    return SimpleNamespace(
        case=case,
        model=model,
        slabs=len(slabs),
        summary=joined(slab.summary for slab in slabs),
        channels={name: joined(slab.channels[name] for slab in slabs) for name in slabs[0].channels},
        extra={name: np.concatenate([slab.extra[name] for slab in slabs]) for name in slabs[0].extra},
        votes=[np.concatenate(parts, axis=-3) for parts in zip(*(slab.votes for slab in slabs), strict=True)],
        flags={flag.code: flag for slab in slabs for flag in slab.flags},
    )


def assert_maps(summary, probs):
    for name, expected in certainty_maps(probs.astype(np.float64), 0)._asdict().items():
        np.testing.assert_allclose(getattr(summary, name), expected, atol=2e-5, err_msg=name)


def two_classes(p):
    return np.stack([1 - p, p])


def save_json(path, **content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(content), encoding="utf-8")
    return path
