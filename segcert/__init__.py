"""Shows where an image segmentation can be trusted.

Every name is imported on first use, so that `import segcert` loads neither MONAI nor an image library.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.1.0"

_MODULE_OF = {
    "InputError": "segcert.errors",
}
__all__ = ["InputError"]

if TYPE_CHECKING:
    from segcert.errors import InputError


def __getattr__(name: str) -> Any:
    if name not in _MODULE_OF:
        raise AttributeError(f"module 'segcert' has no attribute {name!r}")
    globals()[name] = value = getattr(import_module(_MODULE_OF[name]), name)
    return value


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
