import csv
import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from segcert.cli import main
from segcert.io.nifti import write_nifti
from tests.report.helpers import disc_prediction, write_case


def rows(path):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def test_images_with_every_kind_of_misfit(tmp_path, capsys, caplog):
    prediction, references = disc_prediction(), tmp_path / "references"
    grid, sliceomatic = prediction.scan.grid, np.array([0, 1, 5, 7, 2], np.uint8)[prediction.labels]
    references.mkdir()
    for name in ("same", "moved", "shifted_grid", "alone"):
        write_case(tmp_path / "out" / name, prediction)
    write_case(tmp_path / "out" / "failed", prediction, status="failed", error=f"{tmp_path}/Doe_Jane: no CT.")
    write_nifti(references / "same.nii.gz", sliceomatic, grid)
    np.save(references / "moved.npy", np.roll(sliceomatic, 2, axis=2))
    write_nifti(references / "stray.nii.gz", sliceomatic, grid)
    write_nifti(
        references / "shifted_grid.nii.gz", sliceomatic, replace(grid, origins_lps=grid.origins_lps + np.eye(3)[0])
    )

    out = tmp_path / "scores"
    assert (
        main(["evaluate", tmp_path / "out", references, "-o", out, "--scheme", "sliceomatic", "--border-sigma", 2]) == 1
    )
    summary, printed = json.loads((out / "summary.json").read_text()), capsys.readouterr()
    assert [problem.split(":")[0] for problem in summary["problems"]] == [
        *("alone", "failed", "shifted_grid"),
        str(Path("references", "stray.nii.gz")),
    ]
    assert not any(word in json.dumps(summary) for word in (tmp_path.name, "Doe_Jane"))
    assert "Doe_Jane: no CT." in caplog.text
    assert caplog.text.count("Not scored:") == 4
    assert f"{summary['accuracy']:.4f}" in printed.out
    assert summary["accuracy"] < summary["accuracy_low"] < summary["accuracy_high"] < 1
    scores = {(row["case"], row["class"]): row for row in rows(out / "scores_by_case_and_class.csv")}
    assert (scores["same", "sat"]["dice"], scores["moved", "muscle"]["hausdorff95"]) == ("1.0", "4.0")
    assert len(rows(out / "error_detection.csv")) == 5
    for name in ("accuracy", "certainty", "overlap", "bland_altman"):
        with Image.open(out / f"{name}.png") as plot:
            assert np.asarray(plot.convert("L")).std() > 5


def test_a_table_without_errors(tmp_path, capsys):
    (tmp_path / "t.csv").write_text("label,p_$a$,p_=b\n$a$,0.9,0.1\n=b,0.2,0.8\n")
    assert main(["evaluate", tmp_path / "t.csv", "-o", tmp_path / "scores"]) == 0
    assert "Accuracy over 2 rows: 1.0000" in capsys.readouterr().out
    assert [row["class"] for row in rows(tmp_path / "scores" / "scores_by_class.csv")] == ["$a$", "'=b"]
    assert rows(tmp_path / "scores" / "error_detection.csv")[0]["error_auroc"] == ""


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["out", "-o", "scores"], "reference masks"),
        (["out", "nowhere", "-o", "scores"], "no such file"),
        (["empty", "empty", "-o", "scores"], "holds no cases"),
        (["out", "empty", "-o", "scores"], "No case could be scored"),
        (["out", "empty", "-o", "out"], "folder of its own"),
        (["out", "empty", "-o", "scores", "--confidence", "95"], "from 0 to 1"),
        (["out", "empty", "empty", "-o", "scores", "--confidence", "0.9"], "one source"),
        (["out", "empty", "-o", "scores", "--scheme", "mine"], "not a label scheme"),
        (["out/a/labels.nii.gz", "empty", "-o", "scores"], "give the folder"),
    ],
)
def test_a_wrong_call_exits_with_2(tmp_path, monkeypatch, capsys, words, message):
    write_case(tmp_path / "out" / "a", disc_prediction())
    (tmp_path / "empty").mkdir()
    monkeypatch.chdir(tmp_path)
    assert main(["evaluate", *words]) == 2
    assert message in capsys.readouterr().err
    assert not list(tmp_path.rglob("summary.json"))
