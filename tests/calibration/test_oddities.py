"""A cohort as its own norm, on made-up measurements."""

import numpy as np
import pytest

from segcert import Result, Tissue
from segcert.result import ImageFacts
from segcert.study.cohort_norms import Cohort


def case(seed, organs=6, field_mm=500):
    """Organs in a row from feet to head, of which a short scan shows the lowest, and a lesion in half the cases."""
    rng, tissues = np.random.default_rng(seed), {}
    shift = rng.normal((0, 0, (500 - field_mm) / 2), 15)
    for label in range(1, organs + 1):
        centre = shift + (60 * (-1) ** label, 0, 360 * label / organs - 210) + 5 * rng.standard_t(6, 3)
        voxels = round(rng.lognormal(11, 0.25)) * (centre[2] < field_mm / 2)
        tissues[f"organ_{label}"] = Tissue(label=label, voxels=voxels, pieces=1, centre_mm=centre, confidence=0.9)
    lesion = {"voxels": round(rng.lognormal(7, 1.2)) * (rng.random() < 0.5), "pieces": 1 + rng.poisson(0.8)}
    tissues["lesion"] = Tissue(label=organs + 1, centre_mm=shift + rng.uniform(-80, 80, 3), **lesion)
    image = ImageFacts(in_mm=True, spacing_mm=[1, 1, 1], field_mm=(400, 400, field_mm))
    facts = {"command": "maps", "case": "", "status": "ok", "task": "structures", "confidence": 0.9}
    return Result(tissues=tissues, image=image, **facts)


def judged(cases):
    cohort = Cohort.of(cases)
    for one in cases:
        cohort.judge(one)
    return [{name: tissue.flags for name, tissue in one.tissues.items() if tissue.flags} for one in cases]


@pytest.mark.parametrize(("size", "organs"), [(3, 6), (6, 6), (10, 1), (10, 2), (40, 6), (40, 30)])
def test_sound_cohorts_raise_few_alarms(size, organs):
    flags = [one for start in range(0, 120, size) for one in judged([case(start + n, organs) for n in range(size)])]
    assert np.mean([bool(one) for one in flags]) <= 0.06


@pytest.mark.parametrize("size", [8, 40])
def test_each_fault_is_named_and_its_case_sinks(size):
    cases = [case(seed) for seed in range(size)]
    missing, swapped, shrunk, broken = (one.tissues for one in cases[:4])
    missing["organ_2"].voxels = 0
    swapped["organ_3"], swapped["organ_4"] = swapped["organ_4"], swapped["organ_3"]
    shrunk["organ_1"].voxels //= 12
    broken["organ_5"].pieces = 3
    assert judged(cases)[:4] == [
        {"organ_2": ["missing_structure"]},
        {"organ_3": ["misplaced_structure"], "organ_4": ["misplaced_structure"]},
        {"organ_1": ["unusual_size"]},
        {"organ_5": ["in_pieces"]},
    ]
    assert [(one.status, one.confidence) for one in cases[:4]] == [("review", trust) for trust in (0, 0, 0.45, 0.45)]


def test_a_class_that_no_other_case_has_is_unexpected_only_in_a_large_cohort():
    for size, expected in ((10, {}), (30, {"organ_2": ["unexpected_structure"]})):
        cases = [case(seed) for seed in range(size)]
        for one in cases[1:]:
            one.tissues["organ_2"].voxels = 0
        assert judged(cases)[0] == expected


def test_what_lies_beyond_a_partial_scan_is_not_missing_but_what_lies_within_it_is():
    cases = [case(seed, field_mm=270 if seed < 2 else 500) for seed in range(40)]
    cases[1].tissues["organ_2"].voxels = 0
    assert not cases[0].tissues["organ_6"].voxels
    assert judged(cases)[:2] == [{}, {"organ_2": ["missing_structure"]}]
