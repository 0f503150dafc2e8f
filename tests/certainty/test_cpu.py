import threading
import tracemalloc

import numpy as np
import pytest
import torch

from segcert import certainty_maps
from segcert.certainty import cpu, cpu_kernel, lanes
from tests.certainty.helpers import assert_matches, awkward_cases, invalid_cases, logits

CASES = list(awkward_cases())


@pytest.fixture
def three_threads(monkeypatch):
    monkeypatch.setattr(torch, "get_num_threads", lambda: 3)
    monkeypatch.setattr(cpu, "VALUES_PER_TASK", 1)


@pytest.mark.parametrize(("name", "values", "activation"), CASES, ids=[case[0] for case in CASES])
def test_kernel_against_float64(name, values, activation):
    before = values.clone()
    for detail in (False, True) if len(values) in (2, 25) else (True,):
        assert_matches(cpu.fused_maps(values, activation, detail), values, activation)
    assert torch.equal(values, before)


@pytest.fixture(params=["this processor", "the plainest of its kind"])
def any_processor(request, monkeypatch):
    if request.param != "this processor":
        lanes.processor()
        monkeypatch.setattr(lanes, "processor", lambda: ("generic", ""))
        monkeypatch.setattr(cpu_kernel, "summarise_voxels", cpu_kernel.summarise_voxels.__wrapped__)


def test_channels_last_in_groups_of_every_width(any_processor):
    for classes, activation in ((3, None), (15, "softmax")):
        values = logits(classes, 3, 50).softmax(0).half().movedim(0, -1).contiguous().movedim(-1, 0)[:, :, 1:]
        assert_matches(cpu.fused_maps(values, activation, True), values, activation)


@pytest.mark.parametrize("run", [1, 15, 16, 17, cpu_kernel.TILE + 1])
@pytest.mark.parametrize("order", ["C", "F"])
def test_nothing_outside_a_view_is_read(run, order):
    whole = np.full((8, 5, run + 2), np.nan, np.float32, order=order)
    values = logits(6, 3, run).softmax(0)
    whole[1:-1, 1:-1, 1:-1] = values
    assert_matches(cpu.fused_maps(whole[1:-1, 1:-1, 1:-1], None, True), values)


def test_minus_zero_is_zero():
    values = torch.tensor([[-0.0, 0.5, -0.0], [0.0, -0.0, -0.0], [1.0, 0.0, 0.0]])
    running = cpu.RunningSummary(3, 3, logits=False)
    for index, plane in enumerate(values.numpy()):
        running.add(index, 0, plane)
    assert_matches(running.fields, values)
    assert_matches(certainty_maps(values, 0), values)


def test_every_float16_is_decoded_exactly(any_processor):
    halves = np.arange(0x7C00, dtype=np.uint16).view(np.float16)
    for values, activation in ((np.stack([halves, np.ones_like(halves)]), None), (-halves[None], "sigmoid")):
        from_half, from_single = (cpu.fused_maps(one, activation, True) for one in (values, values.astype(np.float32)))
        np.testing.assert_array_equal(from_half, from_single)


def test_the_most_classes_that_the_kernel_takes():
    flat = torch.linspace(0.001, 255, 200).repeat(cpu.MOST_CLASSES, 1)
    assert_matches(cpu.fused_maps(flat, None, False), flat)
    peaked = torch.linspace(-20, 0, 200).repeat(cpu.MOST_CLASSES, 1).index_fill(0, torch.tensor(0), 0)
    assert_matches(cpu.fused_maps(peaked, "softmax", False), peaked, "softmax")
    assert_matches(cpu.fused_maps(peaked.softmax(0), None, False), peaked.softmax(0))


def test_invalid_values_are_noticed():
    for values, activation in invalid_cases():
        assert cpu.fused_maps(values, activation, False) is None


def test_threads_share_the_voxels(three_threads, monkeypatch):
    seen, meeting, run = set(), threading.Barrier(3, timeout=20), lanes.Program.__call__

    def spy(*arguments):
        if threading.get_ident() not in seen:
            seen.add(threading.get_ident())
            meeting.wait()
        return run(*arguments)

    monkeypatch.setattr(lanes.Program, "__call__", spy)
    values = logits(5, 13, 1001).softmax(0)[:, :, 1:]
    assert_matches(cpu.fused_maps(values, None, True), values)
    assert len(seen) == 3


def test_a_bad_value_is_seen_whichever_thread_meets_it(three_threads):
    for voxel in range(0, 4 * cpu_kernel.TILE, cpu_kernel.TILE // 2):
        values = torch.full((2, 4 * cpu_kernel.TILE), 0.5)
        values[1, voxel] = -1
        assert cpu.fused_maps(values, None, False) is None


@pytest.mark.filterwarnings("ignore:This (DataLoader|process)")
@pytest.mark.skipif("fork" not in torch.multiprocessing.get_all_start_methods(), reason="needs fork")
def test_forked_workers_after_the_parent_has_run_threads(three_threads):
    values = logits(5, 8192).softmax(0)
    expected = certainty_maps(values, 0).mcc
    loader = torch.utils.data.DataLoader(
        [values] * 2,
        collate_fn=lambda batch: certainty_maps(batch[0], 0).mcc,
        num_workers=2,
        multiprocessing_context="fork",
        timeout=60,
    )
    assert [torch.equal(got, expected) for got in loader] == [True, True]


@pytest.mark.parametrize("activation", [None, "softmax"])
@pytest.mark.parametrize("dim", [0, -1])
def test_no_temporary_grows_with_the_input(dim, activation):
    values = np.ones((40, 1000, 40), np.float16)[:, ::-1]
    certainty_maps(values, dim, activation=activation)
    tracemalloc.start()
    maps = certainty_maps(values, dim, activation=activation)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert sum(one.nbytes for one in maps) <= peak < values.nbytes / 3


@pytest.mark.parametrize("classes", [2, 7, 300])
@pytest.mark.parametrize("from_logits", [False, True])
def test_class_after_class(classes, from_logits):
    values = logits(classes, 101) if from_logits else logits(classes, 101).softmax(0).half()
    running = cpu.RunningSummary(101, classes, logits=from_logits)
    for index, plane in enumerate(values.numpy()):
        running.add(index, 0, plane[:37])
        running.add(index, 37, plane[37:].astype(np.float64))
    assert_matches(running.fields, values, "softmax" if from_logits else None)


def test_class_after_class_refuses_what_does_not_fit():
    running = cpu.RunningSummary(4, 2, logits=False)
    with pytest.raises(IndexError):
        running.add(0, 2, np.ones(3))
    with pytest.raises(ValueError, match="negative"):
        running.add(0, 0, -np.ones(4))
