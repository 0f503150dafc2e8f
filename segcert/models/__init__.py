"""Running a segmentation model on a scan's own voxels."""

import lazy_loader

# Bundles name their network `segcert.models.TissueNet`, so that name stays wherever the class moves.
__getattr__, __dir__, __all__ = lazy_loader.attach(__name__, submod_attrs={"network": ["TissueNet"]})
