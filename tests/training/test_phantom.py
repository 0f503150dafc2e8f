import numpy as np

from segcert.training.phantom import make_phantom


def test_a_seed_decides_the_phantom():
    first, again, other = (make_phantom(seed, size=200, pixel_mm=2).hu for seed in (1, 1, 2))
    np.testing.assert_array_equal(first, again)
    assert np.abs(first - other).mean() > 10


def test_an_ordinary_phantom_has_an_adults_tissues_and_the_spine_at_the_back():
    phantom = make_phantom(0, size=400, pixel_mm=1.0)
    muscle_cm2, vat_cm2, sat_cm2 = np.bincount(phantom.labels.ravel())[1:4] / 100
    assert 110 < muscle_cm2 < 220
    assert 40 < vat_cm2 < 250
    assert 70 < sat_cm2 < 250
    assert 20 < phantom.hu[phantom.labels == 1].mean() < 60
    assert -115 < phantom.hu[phantom.labels == 3].mean() < -85
    assert np.nonzero(phantom.regions == 4)[0].mean() > 220
