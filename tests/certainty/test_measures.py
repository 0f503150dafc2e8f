import json
import math

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import segcert as certainty
from segcert import certainty_maps, entropy, mcc, mcc_per_class, prediction_set
from segcert.certainty import layout
from segcert.certainty.measures import MEASURES
from tests.certainty.helpers import awkward_cases, invalid_cases, logits, reference
from tests.certainty.paper_tables import ROWS

EVERY_FUNCTION = [*MEASURES.values(), mcc_per_class, prediction_set]
voxels = st.lists(st.just(0.0) | st.floats(1e-6, 1), min_size=2, max_size=12).filter(any).map(np.array)


@pytest.mark.parametrize(("source", "p", "expected", "members"), ROWS, ids=[row[0] for row in ROWS])
def test_the_papers_tables(source, p, expected, members):
    p = np.array(p, float)
    assert mcc_per_class(p, 0)[: len(expected)] == pytest.approx(expected, abs=5.1e-4)
    assert mcc(p, 0) == pytest.approx(max(expected), abs=5.1e-4)
    assert certainty_maps(p.astype(np.float32), 0).mcc == pytest.approx(max(expected), abs=5.1e-4)
    if members is not None:
        assert np.flatnonzero(prediction_set(p, 0)).tolist() == members


def test_the_tables_here_are_the_published_ones(shared_data):
    published = json.loads((shared_data / "mcc_tables.json").read_text())["rows"]
    assert len(ROWS) == 31
    for (source, p, expected, members), row in zip(ROWS, published, strict=True):
        assert (source, expected, members) == (row["source"], [float(v) for v in row["mcc"]], row.get("set"))
        assert p == pytest.approx(row["p"], abs=1e-11)


@given(voxels)
def test_lemma_the_most_likely_class_scores_at_least_zero_and_zero_only_if_uniform(p):
    assert 0 <= mcc(p, 0) <= 1
    assert mcc(p, 0) > 0 or np.ptp(p) < 1e-12
    assert mcc(np.full_like(p, p.max()), 0) == 0
    assert prediction_set(p, 0)[p.argmax()]


@given(voxels)
def test_lemma_no_class_scores_over_one_and_one_only_if_one_hot(p):
    scores = mcc_per_class(p, 0)
    assert scores.max() == pytest.approx(mcc(p, 0), abs=1e-12)
    assert scores.max() <= 1
    assert (scores.max() == 1) == (np.count_nonzero(p) == 1)


@given(voxels, st.sampled_from([1e-30, 0.01, 255, 1e30]))
def test_scale_changes_nothing(p, scale):
    for function in (mcc, entropy):
        assert function((p * scale).astype(np.float32), 0) == pytest.approx(function(p, 0), abs=2e-6)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float32, torch.float64])
def test_rounding_never_drops_a_class_of_a_uniform_voxel(dtype):
    for classes in (3, 7, 49, 118, 1000):
        uniform = torch.full((classes,), 1 / classes, dtype=dtype)
        assert prediction_set(uniform, 0).all()
        assert mcc(uniform, 0) == 0
        assert mcc(uniform, 0).dtype == (dtype if dtype == torch.float64 else torch.float32)


def test_against_an_independent_reading_of_the_formulas():
    for name, values, activation in awkward_cases():
        _, expected_mcc, nats, _, top, second = reference(values, activation)
        expected = {"mcc": expected_mcc, "entropy": nats, "top_probability": top, "margin": top - second}
        for measure, wanted in expected.items():
            got = MEASURES[measure](values, 0, activation=activation)
            np.testing.assert_allclose(got, wanted, rtol=0, atol=1e-5, err_msg=f"{measure}: {name}")


@pytest.mark.parametrize(
    ("name", "expected", "when_all_zero"),
    [
        ("mcc", 1 - 0.4 / (4 * 0.25), -math.inf),
        ("entropy", 0.943348, 0),
        ("normalised_entropy", 0.943348 / math.log(4), 0),
        ("top_probability", 0.5, 0),
        ("margin", 0.1, 0),
        ("ratio", 0.8, 1),
        ("prediction_set_size", 2, 0),
    ],
)
def test_each_measure_by_hand(name, expected, when_all_zero):
    probs = torch.tensor([[40, 0, 50, 10], [0, 0, 0, 0]], dtype=torch.uint8)
    assert getattr(certainty, name)(probs, dim=-1).tolist() == pytest.approx([expected, when_all_zero], abs=1e-6)


@pytest.mark.parametrize("function", EVERY_FUNCTION)
def test_any_axis_and_any_array(function, monkeypatch):
    probs = logits(4, 3, 5).softmax(0)
    expected = function(probs, 0).numpy()
    if expected.ndim == 3:
        expected = np.moveaxis(expected, 0, 1)
    monkeypatch.setattr(layout, "CPU_BLOCK_VALUES", 12)
    backwards = np.moveaxis(probs.numpy(), 0, 1).astype(">f4")[..., ::-1]
    backwards.flags.writeable = False
    got = function(backwards, -2)
    assert isinstance(got, np.ndarray)
    np.testing.assert_allclose(got[..., ::-1], expected, rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize(
    "name", ["mcc", "mcc_per_class", "entropy", "normalised_entropy", "top_probability", "margin", "ratio"]
)
def test_gradients(name):
    function = getattr(certainty, name)
    values = torch.tensor([[0.2, 0.9], [0.7, 0.3], [0.4, 0.5]], dtype=torch.float64, requires_grad=True)
    assert torch.autograd.gradcheck(lambda p: function(p, 0), values)
    assert torch.autograd.gradcheck(lambda p: function(p, 0, activation="softmax"), values)

    edges = torch.tensor([[1.0, 0, 1], [0, 0, 1e-15], [0, 0, 1e-30]], requires_grad=True)
    scores = function(edges, 0)
    scores[scores >= 0].sum().backward()
    assert edges.grad.isfinite().all()


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize("classes", [2, 118])
@pytest.mark.parametrize("activation", ["softmax", None])
def test_each_class_has_a_finite_gradient_at_any_gap(dtype, classes, activation):
    gaps = torch.cat([torch.arange(0, 110, 0.25), torch.arange(110, 800, 5), torch.tensor([1e30, torch.inf])]).to(dtype)
    values = torch.stack([torch.zeros_like(gaps), *[-gaps] * (classes - 1)]).requires_grad_()
    scores = certainty.mcc_per_class(values if activation else values.softmax(0), 0, activation=activation)
    scores.sum().backward()
    assert values.grad.isfinite().all()
    if activation:  # The loser's score is about -e^(2 gap) / n.
        assert values.grad[1, 4 * 30].item() == pytest.approx(2 * np.exp(60) / classes, rel=1e-4)


def test_bad_values_are_refused():
    for values, activation in invalid_cases():
        with pytest.raises(ValueError, match="logits"):
            mcc(values, 0, activation=activation)


@pytest.mark.parametrize("function", [mcc, prediction_set, certainty_maps])
def test_bad_calls_name_their_cause(function):
    with pytest.raises(ValueError, match=r"at least 2 classes.*\(1, 4\).*sigmoid"):
        function(torch.rand(1, 4), 0)
    with pytest.raises(ValueError, match="independent sigmoids"):
        function(torch.rand(3, 4), 0, activation="sigmoid")
    with pytest.raises(ValueError, match="'relu'"):
        function(torch.rand(3, 4), 0, activation="relu")
    with pytest.raises(IndexError, match="dim=2"):
        function(torch.rand(3, 4), 2)
    with pytest.raises(TypeError, match="complex"):
        function(np.ones((3, 4), complex), 0)
