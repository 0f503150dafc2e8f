import numpy as np
import pytest
from sklearn import metrics

from segcert import mcc
from segcert.errors import InputError
from segcert.evaluation.classifier import evaluate_table
from segcert.evaluation.pooling import sampling_interval


def test_scores_match_scikit_learn(tmp_path):
    rng = np.random.default_rng(0)
    probabilities = rng.dirichlet([0.4] * 3, 300)
    labels, predicted = np.array([rng.choice(3, p=row) for row in probabilities]), probabilities.argmax(axis=1)
    np.savetxt(tmp_path / "t.csv", np.c_[probabilities, labels], "%.12g", ",", header="p0,p1,p2,label", comments="")
    findings = evaluate_table(tmp_path / "t.csv")
    assert findings.accuracy.naive == pytest.approx(metrics.accuracy_score(labels, predicted))
    ours = [[getattr(one, name).naive for one in findings.classes.values()] for name in ("precision", "recall", "dice")]
    assert ours == pytest.approx(np.array(metrics.precision_recall_fscore_support(labels, predicted)[:3]))
    auroc = metrics.roc_auc_score(labels == predicted, mcc(probabilities, dim=1))
    assert findings.certainty.ranking("mcc").auroc == pytest.approx(auroc)


def test_the_worked_example_as_a_table(tmp_path):
    (tmp_path / "t.csv").write_text("label,a,b,confidence\n" + "a,1,0,0.95\n" * 800 + "b,1,0,0.6\n" * 200)
    assert evaluate_table(tmp_path / "t.csv").accuracy.interval() == pytest.approx((0.85035, 0.87728), abs=5e-6)
    with pytest.raises(InputError, match="its own confidences"):
        evaluate_table(tmp_path / "t.csv", confidence=0.9)


def test_sampling_interval():
    right = np.arange(100) < 80
    assert sampling_interval(right, np.ones(100)) == pytest.approx((0.7112, 0.8666), abs=1e-4)
    assert sampling_interval(right * 50, np.full(100, 50)) == pytest.approx((0.72, 0.88), abs=0.011)
    assert sampling_interval(np.array([8, 9]), np.array([10, 10])) is None
