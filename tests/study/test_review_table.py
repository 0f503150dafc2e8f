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
    assert "'nobody'" in capsys.readouterr().err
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
        assert (float(row["level_z_mm"]), row["level_method"], row["decision"]) == (-5, "review", "")
    assert stamps(out) == after

    other = phantom_volume(1, z_mm=(-5, 0, 5, 10))
    write_nifti(scans / "stack.nii", other.voxels, other.grid)
    infer(scans, "-o", out)
    assert "review_not_used" in table(out)["stack"]["flags"]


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
