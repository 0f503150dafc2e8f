from itertools import combinations

import numpy as np
import pytest
import torch
from scipy.stats import entropy

from segcert import Ensemble, mcc
from tests.certainty.helpers import logits


def ensemble_of(members, dim=0, **options):
    ensemble = Ensemble(dim, **options)
    for member in members:
        ensemble.add(member)
    return ensemble


def test_equals_the_whole_stack_at_once():
    stack = np.stack([logits(3, 6, 7, seed=seed).softmax(0).movedim(0, -1).numpy() for seed in range(4)])
    before = stack.copy()
    ensemble = ensemble_of([stack[0] * 255, *stack[1:]], dim=-1)
    mean, labels = stack.mean(0), stack.argmax(-1)
    dice = [
        np.mean([2 * (a & b).sum() / (a.sum() + b.sum()) for a, b in combinations(labels == label, 2)])
        for label in range(3)
    ]
    assert len(ensemble) == 4
    assert isinstance(ensemble.mean, np.ndarray)
    np.testing.assert_allclose(ensemble.mean, mean, atol=1e-6)
    np.testing.assert_allclose(ensemble.maps.mcc, mcc(mean, -1), atol=2e-5)
    information = entropy(mean, axis=-1) - entropy(stack, axis=-1).mean(0)
    np.testing.assert_allclose(ensemble.mutual_information, information, atol=2e-5)
    np.testing.assert_allclose(ensemble.pairwise_dice, dice, atol=1e-6)
    np.testing.assert_array_equal(stack, before)


def test_members_that_agree_share_no_information_however_unsure():
    ensemble = ensemble_of([torch.tensor([[0.5], [0.4], [0.1]])] * 3)
    assert 0 <= ensemble.mutual_information.item() < 1e-5
    assert ensemble.pairwise_dice[0] == 1
    assert ensemble.pairwise_dice[1:].isnan().all()


def test_logits_are_averaged_as_probabilities():
    ensemble = ensemble_of([torch.tensor([[50.0]]), torch.tensor([[0.0]])], activation="sigmoid")
    assert ensemble.mean.tolist() == [[0.25], [0.75]]


def test_an_all_zero_voxel_has_no_vote():
    ensemble = ensemble_of([np.array([[0.5, 0], [0.5, 0]]), np.zeros((2, 2))])
    assert ensemble.mean.tolist() == [[0.5, 0], [0.5, 0]]
    assert ensemble.mutual_information == pytest.approx([0, 0])
    assert ensemble.maps.mcc.tolist() == [0, -np.inf]


def test_a_refused_member_changes_nothing():
    with pytest.raises(ValueError, match="has 0"):
        _ = Ensemble(0).mean
    ensemble = ensemble_of([torch.tensor([0.25, 0.75])])
    with pytest.raises(ValueError, match=r"\(3,\).*\(2,\)"):
        ensemble.add(torch.ones(3))
    with pytest.raises(ValueError, match="negative"):
        ensemble.add(torch.tensor([-1.0, 2.0]))
    with pytest.raises(ValueError, match="at least 2"):
        _ = ensemble.pairwise_dice
    assert ensemble.mean.tolist() == pytest.approx([0.25, 0.75])
