"""How sure a classifier is of each voxel: the formulas in plain torch, and fused kernels that compute them."""

from segcert.certainty.ensemble import Ensemble
from segcert.certainty.maps import CertaintyMaps, certainty_maps
from segcert.certainty.measures import (
    entropy,
    margin,
    mcc,
    mcc_per_class,
    normalised_entropy,
    prediction_set,
    prediction_set_size,
    ratio,
    top_probability,
)
from segcert.certainty.threshold import border_threshold

__all__ = [
    "CertaintyMaps",
    "Ensemble",
    "border_threshold",
    "certainty_maps",
    "entropy",
    "margin",
    "mcc",
    "mcc_per_class",
    "normalised_entropy",
    "prediction_set",
    "prediction_set_size",
    "ratio",
    "top_probability",
]
