import csv

import nibabel
import numpy as np
import pytest
from scipy import ndimage

import segcert
from segcert.calibration.pieces import Pieces, runs_of

SHAPE = (28, 30, 70)  # As the file has it, with enough slices for several slabs.
AFFINE = np.array([[2.0, 0, 0, 10], [0, 1.5, 0, -20], [0, 0, 3, 100], [0, 0, 0, 1]])


def ball(centre, radius):
    distance = np.linalg.norm(np.indices(SHAPE).T - centre, axis=-1).T
    return 1 / (1 + np.exp(np.clip(2 * (distance - radius), -30, 30)))


def liver_with(*lesions):
    """Background, liver and lesion, each lesion being (centre, peak)."""
    liver = np.maximum.reduce([ball((14, 15, z), 11) for z in range(14, 58, 4)])
    lesion = sum((peak * ball(at, 3) / ball(at, 3).max() for at, peak in lesions), np.zeros(SHAPE))
    return np.stack([1 - liver, liver * (1 - lesion), liver * lesion], axis=-1)


def run(tmp_path, cases, **options):
    (tmp_path / "in").mkdir()
    for name, values in cases.items():
        nibabel.save(nibabel.Nifti1Image(values.astype(np.float32), AFFINE), tmp_path / "in" / f"{name}.nii")
    results = segcert.maps([tmp_path / "in"], tmp_path / "out", **options)
    with (tmp_path / "out" / "lesions.csv").open(encoding="utf-8-sig") as file:
        return {result.case: result for result in results}, list(csv.DictReader(file))


@pytest.mark.parametrize("step", [1, 3, 11])
@pytest.mark.parametrize("share", [0.0, 0.1, 0.25, 0.9])
def test_pieces_are_those_of_the_whole_volume_however_it_is_cut(step, share):
    rng = np.random.default_rng(step)
    labels = rng.integers(1, 4, (11, 9, 8)) * (rng.random((11, 9, 8)) < share)
    probability, pieces = rng.random(labels.shape), Pieces(labels.shape)
    for first in range(0, 11, step):
        part = slice(first, first + step)
        pieces.add(runs_of(labels[part], probability[part], first, 11, {}), min(first + step, 11) - 1)
    for label in (1, 2, 3):
        parts, count = ndimage.label(labels == label, np.ones((3, 3, 3)))
        masks = [parts == number for number in range(1, count + 1)]
        expected = [(probability[mask].max(), mask.sum(), *np.argwhere(mask).sum(0)) for mask in masks]
        found = pieces.of(label)
        assert sorted(zip(found["peak"], found["voxels"], *found["centre"].T, strict=True)) == sorted(expected)


def test_a_missed_lesion_is_listed_flagged_and_ranked_first(tmp_path):
    found, missed = ((12, 15, 16), 0.95), ((15, 17, 32), 0.45)
    cases = {"healthy": liver_with(), "found": liver_with(found), "missed": liver_with(missed)}
    results, rows = run(tmp_path, cases | {"both": liver_with(found, missed)})

    assert {name for name, result in results.items() if result.has_flag("near_miss")} == {"missed", "both"}
    assert (results["healthy"].status, results["missed"].status) == ("ok", "review")
    assert results["missed"].confidence == pytest.approx(0.55, abs=1e-3)
    kinds = [("both", "near_miss"), ("missed", "near_miss"), ("both", "found"), ("found", "found")]
    assert [(row["case"], row["kind"]) for row in rows] == kinds
    near = rows[1]
    assert float(near["peak_probability"]) == pytest.approx(0.45, abs=1e-3)
    assert [float(near[key]) for key in ("x_mm", "y_mm", "z_mm")] == [-40, -5.5, 196]
    assert [int(near[key]) for key in "ijk"] == [15, 17, 32]
    assert int(near["voxels"]) == (cases["missed"][..., 2] >= 0.2).sum()
    assert float(rows[3]["volume_cm3"]) == pytest.approx(results["found"].tissues["class_2"].volume_cm3)


def test_rims_films_and_specks_are_no_near_misses(tmp_path):
    values = liver_with()
    is_liver = values[..., 1] > 0.5
    film = is_liver & ~ndimage.binary_erosion(is_liver)
    values[film] = 0.1, 0.5, 0.4
    values[14, 15, 20] = values[12, 13, 40] = 0, 0.51, 0.49
    results, rows = run(tmp_path, {"sound": values})
    assert not rows
    assert not results["sound"].has_flag("near_miss")


@pytest.mark.parametrize(("name", "is_flagged"), [("liver", False), ("tumour", True)])
def test_a_small_patch_beside_a_large_piece_counts_only_for_a_lesion(tmp_path, name, is_flagged):
    large = np.maximum(ball((14, 15, 20), 11), 0.45 * ball((14, 15, 55), 2.5))
    results, rows = run(tmp_path, {"a": np.stack([1 - large, large], axis=-1)}, class_names=["background", name])
    assert results["a"].has_flag("near_miss") == is_flagged
    assert len(rows) == 2 * is_flagged


def test_one_more_island_of_a_tissue_in_many_is_listed_but_not_flagged(tmp_path):
    islands = [ball((x, y, z), 2.6) for x in (6, 20) for y in (7, 22) for z in range(6, 55, 8)]
    fat = np.maximum.reduce([*islands, 0.5 * ball((14, 15, 64), 1.8)])
    results, rows = run(tmp_path, {"a": np.stack([1 - fat, fat], axis=-1)})
    assert [row["kind"] for row in rows] == ["near_miss"] + ["found"] * 28
    assert not results["a"].has_flag("near_miss")


def test_the_cohort_shows_which_unnamed_class_is_a_lesion(tmp_path):
    lesions = [ball((14, 15, 12 + 5 * n), 2 + 1.4 * n) for n in range(7)]
    lesions[-1] = np.maximum(lesions[-1], 0.5 * ball((14, 15, 8), 2))
    results, _ = run(tmp_path, {f"c{n}": np.stack([1 - one, one], axis=-1) for n, one in enumerate(lesions)})
    assert [name for name, result in results.items() if result.has_flag("near_miss")] == ["c6"]


def test_each_overlapping_channel_has_its_own(tmp_path):
    channels = np.stack([ball((14, 15, 30), 10), 0.45 * ball((14, 15, 30), 4)], axis=-1)
    results, rows = run(tmp_path, {"a": channels}, overlapping=True)
    assert [(row["label"], row["kind"], row["k"]) for row in rows] == [("2", "near_miss", "30")]
    assert [tissue.flags for tissue in results["a"].tissues.values()] == [[], ["near_miss"]]
