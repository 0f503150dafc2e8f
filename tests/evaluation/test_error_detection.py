import numpy as np
import pytest
import torch

from segcert.certainty.measures import MEASURES
from segcert.certainty.summary import summarise
from segcert.evaluation import scores
from segcert.evaluation.error_detection import TITLES, CertaintyScores, Leaders


def sample(classes):
    rng = np.random.default_rng(0)
    probabilities = rng.dirichlet(np.full(classes, 0.5 / classes), 3000).astype(np.float32)
    measures = {name: MEASURES[name](probabilities, dim=1) for name in TITLES}
    return measures, rng.random(3000) < measures["top_probability"]


def leaders_of(measures, classes):
    return Leaders.of_maps(measures["mcc"], measures["entropy"], measures["top_probability"], classes)


@pytest.mark.parametrize("classes", [2, 5, 118])
def test_margin_and_ratio_follow_from_the_stored_maps(classes):
    measures, _ = sample(classes)
    for name in TITLES:
        assert leaders_of(measures, classes).measure(name)[0] == pytest.approx(measures[name], abs=2e-5)


@pytest.mark.parametrize("classes", [2, 5, 118])
@pytest.mark.parametrize("activation", [None, "softmax"])
def test_voxels_whose_stored_mcc_is_1_keep_their_order(classes, activation):
    rng = np.random.default_rng(0)
    logits = torch.tensor(rng.uniform(-5, 0, (classes, 4000)), dtype=torch.float32)
    logits[0] += torch.tensor(rng.uniform(0, 60, 4000))
    first, second = logits.double().softmax(0).topk(2, dim=0).values.numpy()
    right = rng.random(4000) > 0.4 * (second / first) ** 0.05
    maps = summarise((logits if activation else logits.softmax(0)).numpy(), 0, activation, detail=True)
    assert (maps.mcc == 1).mean() > 0.6
    leaders = Leaders.of_maps(maps.mcc, maps.entropy, maps.top, classes)
    found = CertaintyScores.of(leaders, right, scores.binned(maps.top, right), exact=False)
    true = scores.error_auroc(-second / first**2, ~right)
    assert scores.error_auroc(maps.mcc, ~right) < true - 0.02
    assert [row["error_auroc"] for row in found.measure_rows()] == pytest.approx([true] * 5, abs=0.002)


def test_counts_added_over_cases_give_the_scores_of_all_voxels():
    measures, right = sample(5)
    leaders = leaders_of(measures, 5)
    first, second = (
        CertaintyScores.of(leaders.at(part), right[part], scores.binned(leaders.top[part], right[part]), exact=False)
        for part in (slice(1000), slice(1000, None))
    )
    both = first + second
    assert both.calibration_error == pytest.approx(scores.calibration_error(measures["top_probability"], right))
    for row in both.measure_rows():
        certainty = measures[row["measure"]] * (-1 if row["measure"] in ("entropy", "ratio") else 1)
        assert row["error_auroc"] == pytest.approx(scores.error_auroc(certainty, ~right), abs=1e-4)
        assert row["risk_coverage_area"] == pytest.approx(scores.risk_coverage(certainty, ~right)[1].mean(), abs=1e-4)
    for row in both.bin_rows():
        values = measures[row["measure"]]
        inside = (values >= row["from"]) & (values <= row["to"])
        assert row["count"] == inside.sum()
        assert row["accuracy"] == (pytest.approx(right[inside].mean()) if inside.any() else None)
