import os
import shutil

import pytest

from segcert.io.nifti import write_nifti
from tests.study.helpers import infer, phantom_volume, result, stamps, table


def test_decisions_are_kept_until_the_result_changes(finished, tmp_path, capsys):
    scans, out = finished
    before, review = stamps(out), tmp_path / "review.csv"
    review.write_text(
        "case,decision,note,corrected_z_mm,result_id\n"
        f"p0,rejected,'=bowel,,{result(out / 'p0')['result_id']}\n"
        "p1,accepted,,,of-an-earlier-result\nnobody,accepted,,,\n"
    )
    assert infer(scans, "-o", out, "--review", review) == 0
    assert "line 4: no case" in capsys.readouterr().err
    infer(scans, "-o", out)
    rows = table(out)
    assert (rows["p0"]["decision"], rows["p0"]["status"], rows["p0"]["note"]) == ("rejected", "review", "'=bowel")
    assert rows["p1"]["decision"] == ""
    assert stamps(out) == before


def test_a_corrected_z_redoes_just_that_case_and_lasts_as_long_as_the_scan(finished, tmp_path):
    scans, out = finished
    scan, review = phantom_volume(z_mm=(-5, 0, 5)), tmp_path / "review.csv"
    write_nifti(scans / "stack.nii", scan.voxels, scan.grid)
    infer(scans, "-o", out)
    before = stamps(out)
    review.write_text("Case;Decision;Corrected z (mm)\nstack;Rejected;-5,0\n")
    infer(scans, "-o", out, "--review", review)
    after = stamps(out)
    assert [name for name in after if after[name] != before[name]] == ["stack"]

    for again in (["--review", review], []):
        infer(scans, "-o", out, *again)
        row = table(out)["stack"]
        assert (float(row["level_z_mm"]), row["level_method"], row["decision"]) == (-5, "review", "rejected")
    assert stamps(out) == after

    other = phantom_volume(1, z_mm=(-5, 0, 5, 10))
    write_nifti(scans / "stack.nii", other.voxels, other.grid)
    infer(scans, "-o", out)
    assert [row["level_method"] for name, row in table(out).items() if "stack" in name] == ["review", "middle"]


@pytest.mark.parametrize(
    ("text", "cause"),
    [("case,decision\np0,maybe\n", "line 2"), ("case,z_mm\np0,1\np0,2\n", "earlier line"), ("a,b\n1,2\n", "columns")],
)
def test_a_table_that_is_unclear_changes_nothing(finished, tmp_path, capsys, text, cause):
    scans, out = finished
    (tmp_path / "review.csv").write_text(text)
    assert infer(scans, "-o", out, "--review", tmp_path / "review.csv") == 2
    assert cause in capsys.readouterr().err
    assert not list(out.glob("*/review.json"))


def test_a_typed_decision_holds_in_a_new_output_folder(finished, tmp_path):
    (tmp_path / "review.csv").write_text("case,decision\np0,rejected\n")
    infer(finished[0] / "p0.dcm", "-o", tmp_path / "new", "--review", tmp_path / "review.csv")
    assert table(tmp_path / "new")["p0"]["decision"] == "rejected"


def mark(scans, out, name, rows, *options, header="case,decision,note,corrected_z_mm"):
    (out.parent / name).write_text(f"{header}\n{rows}\n")
    return infer(scans, "-o", out, "--review", out.parent / name, *options)


def test_a_rejection_stands_until_it_is_lifted_and_an_acceptance_lapses(finished):
    scans, out = finished
    mark(scans, out, "a.csv", "p0,rejected,arm,\np1,accepted,,")
    infer(scans, "-o", out, "--tta")
    assert [(row["decision"], row["status"]) for row in table(out).values()] == [("rejected", "review"), ("", "ok")]
    mark(scans, out, "b.csv", "p0,NA,,NA\np1,accepted,,", "--tta")
    assert [row["decision"] for row in table(out).values()] == ["rejected", "accepted"]
    mark(scans, out, "c.csv", "p0,none,,", "--tta")
    assert (table(out)["p0"]["status"], table(out)["p0"]["note"]) == ("ok", "arm")


def test_an_older_mark_never_replaces_a_newer_one(finished, capsys):
    scans, out = finished
    header = "case,decision,note,corrected_z_mm,marked_at"
    mark(scans, out, "a.csv", "p0,accepted,,,2030-01-01T10:00:00.000Z", header=header)
    mark(scans, out, "b.csv", "p0,rejected,bowel,,2030-01-01T11:00:00.000Z", header=header)
    mark(scans, out, "a (1).csv", "p0,accepted,,,2030-01-01T10:00:00.000Z", header=header)
    assert "newer mark" in capsys.readouterr().err
    # Typed rows have no time: one that is given again is not new, and another table is as old as its file.
    mark(scans, out, "c.csv", "p1,accepted,,")
    mark(scans, out, "d.csv", "p1,rejected,bowel,")
    mark(scans, out, "c.csv", "p1,accepted,,")
    copy = shutil.copytree(out.parent, out.parent.with_name(f"{out.parent.name}-copy"), copy_function=shutil.copy)
    infer(copy / "scans", "-o", copy / "out", "--review", copy / "c.csv")
    assert table(copy / "out")["p1"]["decision"] == "rejected"
    os.utime((out.parent / "c.csv").rename(out.parent / "old.csv"), (1e9, 1e9))
    infer(scans, "-o", out, "--review", out.parent / "old.csv")
    assert [(row["decision"], row["note"]) for row in table(out).values()] == [("rejected", "bowel")] * 2


@pytest.fixture
def stacks(tmp_path):
    (tmp_path / "scans").mkdir()
    for seed, name in enumerate("ab"):
        scan = phantom_volume(seed, z_mm=(-5, 0, 5))
        write_nifti(tmp_path / "scans" / f"{name}.nii", scan.voxels, scan.grid)
    infer(tmp_path / "scans", "-o", tmp_path / "out")
    return tmp_path / "scans", tmp_path / "out"


@pytest.mark.parametrize(
    ("name", "row"), [("other.csv", "a,,,none"), ("other.csv", "a,,,"), ("z.csv", "a,,,\nb,accepted,,")]
)
def test_a_mistyped_z_loses_nothing_and_any_z_can_be_withdrawn(stacks, name, row):
    scans, out = stacks
    assert mark(scans, out, "z.csv", "a,,,5") == 0
    assert mark(scans, out, "z.csv", "a,,,500") == 1
    assert (table(out)["a"]["level_z_mm"], "redo_failed" in table(out)["a"]["flags"]) == ("5.0", True)
    assert mark(scans, out, name, row) == 0
    assert (table(out)["a"]["level_z_mm"], table(out)["a"]["level_method"]) == ("0.0", "middle")


def test_a_row_of_another_scan_moves_nothing_and_its_own_holds_in_a_new_folder(stacks, capsys):
    scans, out = stacks
    header, before = "case,corrected_z_mm,result_id", stamps(out)
    mark(scans, out, "z.csv", f"a,5,{result(out / 'b')['result_id']}", header=header)
    assert "another scan" in capsys.readouterr().err and stamps(out) == before
    mark(scans, out.with_name("new"), "z.csv", f"b,5,{result(out / 'b')['result_id']}", header=header)
    assert table(out.with_name("new"))["b"]["level_z_mm"] == "5.0"
