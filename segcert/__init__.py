"""Shows where an image segmentation can be trusted.

Every name is imported on first use, so that `import segcert` loads neither MONAI nor an image library.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.1.0"

_NAMES_IN = {
    "segcert.body.level": ("Level", "find_level"),
    "segcert.borders": ("FoundBorders", "find_borders"),
    "segcert.certainty": (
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
    ),
    "segcert.errors": ("InputError",),
    "segcert.evaluation.accuracy": ("UncertainAccuracy", "uncertain_accuracy"),
    "segcert.evaluation.confidence": ("confidence_from_borders", "confidence_from_raters"),
    "segcert.inference.prediction": ("Prediction",),
    "segcert.inference.segmenter": ("Segmenter",),
    "segcert.inference.spec": ("ModelSpec",),
    "segcert.io.scan": ("read_scan",),
    "segcert.io.volume": ("Grid", "Volume"),
    "segcert.report.overlay": ("save_overlay",),
}
_MODULE_OF = {name: module for module, names in _NAMES_IN.items() for name in names}
__all__ = list(_MODULE_OF)

if TYPE_CHECKING:
    from segcert.body.level import Level, find_level
    from segcert.borders import FoundBorders, find_borders
    from segcert.certainty import (
        CertaintyMaps,
        Ensemble,
        border_threshold,
        certainty_maps,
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
    from segcert.errors import InputError
    from segcert.evaluation.accuracy import UncertainAccuracy, uncertain_accuracy
    from segcert.evaluation.confidence import confidence_from_borders, confidence_from_raters
    from segcert.inference.prediction import Prediction
    from segcert.inference.segmenter import Segmenter
    from segcert.inference.spec import ModelSpec
    from segcert.io.scan import read_scan
    from segcert.io.volume import Grid, Volume
    from segcert.report.overlay import save_overlay


def __getattr__(name: str) -> Any:
    if name not in _MODULE_OF:
        raise AttributeError(f"module 'segcert' has no attribute {name!r}")
    globals()[name] = value = getattr(import_module(_MODULE_OF[name]), name)
    return value


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
