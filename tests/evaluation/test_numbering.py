from itertools import permutations

import numpy as np
import pytest

from segcert.evaluation.numbering import count_pairs, exchanged_classes
from segcert.training.phantom import make_phantom

LABELS = make_phantom(0, size=192, pixel_mm=2.0).labels[None]
BODY = LABELS > 0
ROUGH = np.roll(LABELS, 1, axis=2)


def exchanged(reference, predicted):
    return {label: other for label, (other, _) in exchanged_classes(count_pairs(reference, predicted, 5)).items()}


@pytest.mark.parametrize("order", list(permutations([1, 2, 3]))[1:])
def test_every_renumbering_of_a_rough_prediction_is_found(order):
    numbers = np.array([0, *order, 4])
    assert exchanged(numbers[LABELS], ROUGH) == {numbers[n]: n for n in (1, 2, 3) if numbers[n] != n}


def test_so_is_a_mask_of_one_tissue_and_one_that_counts_from_1():
    assert exchanged(np.uint8(LABELS == 3), ROUGH) == {1: 3}
    assert exchanged(np.minimum(LABELS + 1, 4), ROUGH)[1] == 0


BAD_MODELS = {
    "empty": 0 * LABELS,
    "random": np.random.default_rng(0).integers(5, size=LABELS.shape),
    "upside down": LABELS[:, ::-1],
    "far off": np.roll(LABELS, 40, axis=1),
    "misses muscle": LABELS * (LABELS != 1),
    "merges the fats": np.array([0, 1, 3, 3, 3])[LABELS],
    "calls muscle fat": np.array([0, 2, 2, 3, 4])[LABELS],
    **{f"the body is {label}": BODY * label for label in (1, 2, 3, 4)},
    **{f"everything is {label}": np.full_like(LABELS, label) for label in (1, 2, 3, 4)},
}


@pytest.mark.parametrize("name", BAD_MODELS)
def test_a_bad_model_is_no_renumbering(name):
    assert exchanged(LABELS, BAD_MODELS[name]) == {}
