import numpy as np
import pytest
from scipy import ndimage, special

from segcert import Grid, find_borders
from segcert.certainty.summary import summarise
from segcert.models.slab import Slab
from segcert.tasks.selection import Run
from segcert.tasks.slab_maps import Mapper


@pytest.mark.parametrize("slab_slices", [1, 7, 130])
def test_streamed_borders_are_those_of_the_whole_volume(slab_slices):
    noise = np.random.default_rng(0).normal(size=(3, 130, 24, 24))
    probs = special.softmax(ndimage.gaussian_filter(noise, (0, 3, 3, 3)) * 90, 0).astype(np.float32)
    whole, expected = Slab(summarise(probs, 0, detail=True), None), find_borders(probs, 0)
    slabs = (whole[start : start + slab_slices] for start in range(0, 130, slab_slices))
    run = Run(range(5, 135), Grid.axial((130, 24, 24), (1, 1, 1)), "")
    parts = list(Mapper(3, None, None)(slabs, run))
    assert [index for part in parts for index in part.indices] == list(run.indices)
    assert (len(parts) > 1) == (slab_slices < 130) and expected.mask.any() and expected.doubt.any()
    for name, one in (("borders", expected.mask), ("border_pairs", expected.pairs), ("doubt", expected.doubt)):
        np.testing.assert_array_equal(np.concatenate([part.maps[name] for part in parts]), one)
