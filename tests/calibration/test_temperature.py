import numpy as np
import pytest
import torch

from segcert.calibration.temperature import Picks, VoxelSample, fit_temperature, pick_voxels, tempered_summary
from segcert.io.probabilities.channels import ClassRun
from segcert.models.saved.fold import fold, gather
from segcert.models.summarising import class_logits

CPU = torch.device("cpu")


def sample_of(scores, truth, logits):
    picks = Picks((), np.ones(len(truth)), np.ones(len(truth), bool))
    return VoxelSample.of(class_logits(scores, logits, False)[0], truth, picks)


@pytest.mark.parametrize(("sharpness", "saved_as"), [(0.5, None), (4, None), (4, torch.float32), (2, torch.float16)])
def test_the_true_temperature_is_found(sharpness, saved_as):
    torch.manual_seed(0)
    honest = 2 * torch.randn(5, 40_000)
    truth = torch.multinomial(honest.softmax(0).T, 1)[:, 0].numpy()
    scores = (sharpness * honest).softmax(0).to(saved_as) if saved_as else sharpness * honest
    assert fit_temperature([sample_of(scores, truth, not saved_as)]) == pytest.approx(sharpness, rel=0.04)


def test_errors_at_one_hot_voxels_do_not_flatten_all_the_others():
    probabilities = torch.tensor([[1.0, 0]] * 500 + [[0.9, 0.1]] * 100).T
    truth = np.array([1] * 100 + [0] * 475 + [1] * 25)
    assert fit_temperature([sample_of(probabilities, truth, False)]) == pytest.approx(2, rel=0.01)


def test_a_large_background_does_not_swamp_the_sample():
    foreground = np.zeros((20, 200, 200), bool)
    foreground[8:12, 50:60, 50:60] = True
    picks = pick_voxels(foreground, 3)
    assert picks.is_near.sum() == 8 * 14 * 14
    assert picks.weights.sum() == pytest.approx(foreground.size, rel=0.03)


@pytest.mark.parametrize("logits", [False, True])
@pytest.mark.parametrize("temperature", [0.3, 7])
def test_every_route_gives_the_definition_and_keeps_the_labels_of_near_ties(logits, temperature):
    values = np.random.default_rng(0).uniform(0.1, 0.3, (4, 300)).astype(np.float32)
    values[1, :200] += 0.3
    values[3, :100] = np.nextafter(values[1, :100], 1)
    values[2, 100:150] = values[1, 100:150]
    values[0, 250:] = 0
    expected = (torch.tensor(values if logits else np.log(values.astype(float) + 1e-300)) / temperature).softmax(0)

    def runs():
        return (ClassRun(channel, 0, row) for channel, row in enumerate(values))

    routes = [
        route(read, values.shape, CPU, logits=logits, temperature=temperature)
        for route, read in ((fold, runs), (gather, runs()))
    ]
    for summary in routes:
        assert (summary.labels == values.argmax(0)).all()
        assert (summary.labels != summary.runner_up).all()
        assert summary.top == pytest.approx(expected.amax(0).numpy(), abs=1e-5)


def test_all_zero_and_one_hot_voxels_stay_so():
    values = np.float32([[0, 1], [0, 0], [0, 0]])
    streamed = fold(lambda: (ClassRun(n, 0, row) for n, row in enumerate(values)), (3, 2), CPU, temperature=5)
    for summary in (streamed, tempered_summary(torch.tensor(values), 5)):
        assert (summary.mcc.tolist(), summary.top.tolist()) == ([-np.inf, 1], [0, 1])
