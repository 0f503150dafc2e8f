import numpy as np
import pytest

from segcert.certainty.measures import MEASURES
from segcert.evaluation import scores
from segcert.evaluation.error_detection import TITLES, CertaintyScores, measures_from_maps


def sample(classes):
    rng = np.random.default_rng(0)
    probabilities = rng.dirichlet(np.full(classes, 0.5 / classes), 3000).astype(np.float32)
    measures = {name: MEASURES[name](probabilities, dim=1) for name in TITLES}
    return measures, rng.random(3000) < measures["top_probability"]


@pytest.mark.parametrize("classes", [2, 5, 118])
def test_margin_and_ratio_follow_from_the_stored_maps(classes):
    measures, _ = sample(classes)
    derived = measures_from_maps(measures["mcc"], measures["entropy"], measures["top_probability"], classes)
    for name in ("margin", "ratio"):
        assert derived[name] == pytest.approx(measures[name], abs=2e-5)


def test_counts_added_over_cases_give_the_scores_of_all_voxels():
    measures, right = sample(5)
    first, second = (
        CertaintyScores.of({name: values[part] for name, values in measures.items()}, right[part], 5, exact=False)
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
