from functools import partial

import numpy as np
import pytest
import torch

from segcert.models.nnunet.export import Blend, Export


@pytest.mark.parametrize("with_torch", [False, True])
@pytest.mark.parametrize("spacing", [(1, 1, 1), (5, 1, 1), (1, 1, 5)])
def test_slice_by_slice_equals_nnunets_resampling_of_the_whole(with_torch, spacing):
    from nnunetv2.preprocessing.resampling.default_resampling import resample_data_or_seg_to_shape
    from nnunetv2.preprocessing.resampling.resample_torch import resample_torch_fornnunet

    function = partial(resample_data_or_seg_to_shape, order=1)
    if with_torch:
        function = partial(resample_torch_fornnunet, num_threads=1)
    resample = partial(function, current_spacing=spacing, new_spacing=(1, 1, 1), force_separate_z=None)
    rng = np.random.default_rng(0)
    for _ in range(25):
        logits, shape = rng.normal(size=(2, *rng.integers(1, 16, 3))), rng.integers(1, 60, 3).tolist()
        blends = [Blend.traced(resample, axis, logits.shape[axis + 1], range(shape[axis])) for axis in range(3)]
        # A layer is dropped once a slice has gone past it.
        assert (np.diff(blends[0].positions) >= 0).all()
        export = Export(blends, shape, regions=False, half=False, device=torch.device("cpu"))
        layers = {at: torch.from_numpy(logits[:, at]) for at in blends[0].sources(range(shape[0]))}
        np.testing.assert_allclose(export.slab(layers, 2, range(shape[0])), resample(logits, shape), atol=1e-4)
