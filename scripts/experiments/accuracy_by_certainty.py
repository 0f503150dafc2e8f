"""The paper's figure 3: accuracy in ten bins of MCC and of entropy, for cross-validated classifiers."""

from __future__ import annotations

import argparse
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from common import print_table
from matplotlib.figure import Figure
from sklearn import datasets
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import KFold, cross_val_predict
from sklearn.naive_bayes import BernoulliNB, GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from segcert import mcc, normalised_entropy, top_probability
from segcert.evaluation.scores import accuracy_by_bin, error_auroc

BINNED = ("MCC", "1 - entropy / ln n")
FEWEST_TO_PLOT = 10


def sample_asia(size: int) -> dict[str, np.ndarray]:
    """Patients from Lauritzen and Spiegelhalter's chest clinic network (1988)."""
    rng = np.random.default_rng(0)

    def happens(probability: Any) -> np.ndarray:
        return rng.random(size) < probability

    asia, smoker = happens(0.01), happens(0.5)
    tuberculosis, cancer = happens(np.where(asia, 0.05, 0.01)), happens(np.where(smoker, 0.1, 0.01))
    bronchitis, either = happens(np.where(smoker, 0.6, 0.3)), tuberculosis | cancer
    xray = happens(np.where(either, 0.98, 0.05))
    dyspnoea = happens(np.select([either & bronchitis, either, bronchitis], [0.9, 0.7, 0.8], 0.1))
    return {
        "findings": np.column_stack([asia, smoker, xray, dyspnoea]).astype(float),
        "cancer": cancer.astype(int),
        "diagnosis": np.select([cancer, tuberculosis, bronchitis], [3, 2, 1], 0),
    }


def tasks(asia_size: int) -> Iterator[tuple[str, np.ndarray, np.ndarray]]:
    for name in ("iris", "wine", "breast_cancer", "digits"):
        yield name.replace("_", " "), *getattr(datasets, f"load_{name}")(return_X_y=True)
    asia = sample_asia(asia_size)
    yield "Asia, cancer", asia["findings"], asia["cancer"]
    yield "Asia, diagnosis", asia["findings"], asia["diagnosis"]


def classifiers(features: np.ndarray, trees: int) -> dict[str, Any]:
    return {
        "logistic": make_pipeline(StandardScaler(), LogisticRegression(max_iter=1000)),
        "naive Bayes": BernoulliNB() if np.isin(features, (0, 1)).all() else GaussianNB(),
        "forest": RandomForestClassifier(trees, random_state=0),
    }


def certainties(probabilities: np.ndarray) -> list[np.ndarray]:
    return [mcc(probabilities, 1), 1 - normalised_entropy(probabilities, 1), top_probability(probabilities, 1)]


def plot(binned: dict[str, list[tuple[np.ndarray, ...]]], path: Path) -> None:
    figure = Figure((11, 6), layout="constrained")
    for axes, (task, measures) in zip(figure.subplots(2, 3, sharey=True).flat, binned.items(), strict=True):
        for name, style, (counts, _, accuracy) in zip(BINNED, ("o-", "s--"), measures, strict=True):
            shown = np.flatnonzero(counts >= FEWEST_TO_PLOT)
            axes.plot((shown + 0.5) / 10, accuracy[shown], style, label=name)
        axes.set(title=task, xlabel="Certainty", ylabel="Accuracy", xlim=(0, 1))
    figure.axes[0].legend(title=f"Bins of {FEWEST_TO_PLOT} or more")
    figure.savefig(path, dpi=150)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--folds", type=int, default=10)
    parser.add_argument("--trees", type=int, default=100)
    parser.add_argument("--asia", type=int, default=10_000, help="the number of patients to sample")
    parser.add_argument("--plot", type=Path, help="where to save the figure")
    options = parser.parse_args()

    folds, aurocs, binned = KFold(options.folds, shuffle=True, random_state=0), [], {}
    for task, features, labels in tasks(options.asia):
        all_scores, all_right = [], []
        for name, classifier in classifiers(features, options.trees).items():
            probabilities = cross_val_predict(classifier, features, labels, cv=folds, method="predict_proba")
            scores, right = certainties(probabilities), probabilities.argmax(axis=1) == labels
            row = [task, probabilities.shape[1], name, f"{np.count_nonzero(~right)} of {right.size}"]
            aurocs.append(row + [f"{error_auroc(score, ~right):.3f}" for score in scores])
            all_scores.append(scores)
            all_right.append(right)
        binned[task] = [accuracy_by_bin(score, np.hstack(all_right)) for score in np.hstack(all_scores)[: len(BINNED)]]

    print("Accuracy (count) in each bin, the three classifiers together:\n")
    print_table(
        ["data", "measure", *(f"{place / 10:.1f}–" for place in range(10))],
        (
            [task, name, *(f"{share:.2f} ({n})" if n else "" for n, share in zip(counts, accuracy, strict=True))]
            for task, measures in binned.items()
            for name, (counts, _, accuracy) in zip(BINNED, measures, strict=True)
        ),
    )
    print("AUROC for finding the errors:\n")
    print_table(["data", "classes", "classifier", "errors", "MCC", "entropy", "top probability"], aurocs)
    if options.plot:
        plot(binned, options.plot)


if __name__ == "__main__":
    main()
