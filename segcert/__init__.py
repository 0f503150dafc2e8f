"""Shows where an image segmentation can be trusted.

Every name is imported on first use, so that `import segcert` loads neither MONAI nor an image library. The public
names are listed once, in `__init__.pyi`, which type checkers read too.
"""

import lazy_loader

__version__ = "0.2.0"

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
