import subprocess
import sys
from pathlib import Path

import pytest
import torch
import typer

from segcert.cli import app, main
from tests.study.helpers import infer, result, write_slices


@pytest.fixture(scope="module")
def scan(tmp_path_factory):
    return write_slices(tmp_path_factory.mktemp("scans"), 1) / "p0.dcm"


@pytest.mark.parametrize(
    ("options", "status", "cause"),
    [
        (["--z", "500"], 1, "outside"),
        (["--z", "1", "--all-slices"], 2, "cannot be used together"),
        (["--z", "nan"], 2, "--z"),
        (["--split", "75"], 2, "at least 0.5 and under 1"),
        (["--model", "nowhere"], 2, "no such file"),
        (["--cutoffs", "smith"], 2, "martin2013"),
        (["--patients", "nowhere.csv"], 2, "nowhere.csv"),
        (["--series", "99"], 2, "99"),
        pytest.param(
            ["--device", "cuda"], 2, "GPU", marks=pytest.mark.skipif(torch.cuda.is_available(), reason="has one")
        ),
    ],
)
def test_a_wrong_call_gets_a_short_error_and_leaves_no_files(scan, tmp_path, capsys, options, status, cause):
    assert infer(scan, "-o", tmp_path, *options) == status
    error = capsys.readouterr().err
    assert cause in error and len(error.splitlines()) <= 2
    assert not list(tmp_path.rglob("*.nii.gz"))


def test_an_even_split_is_allowed_as_in_the_library(scan, tmp_path):
    assert infer(scan, "-o", tmp_path, "--split", "0.5") == 0
    assert result(tmp_path / "p0")["border_threshold"] == pytest.approx(0.6)


@pytest.mark.parametrize("command", ["demo", "infer", "predict", "maps", "overlay", "train", "evaluate"])
def test_every_command_spells_its_output_option_alike(command):
    options = typer.main.get_command(app).commands[command].params
    assert ["--out", "-o"] in [option.opts for option in options]


def test_unusable_input_and_output(scan, tmp_path, capsys):
    (tmp_path / "empty").mkdir()
    (tmp_path / "cut.dcm").write_bytes(scan.read_bytes()[:-999])
    for arguments, cause in [
        ([tmp_path / "empty", "-o", tmp_path / "out"], "no scan"),
        ([tmp_path / "cut.dcm", "-o", tmp_path / "out"], "truncated"),
        ([scan, "-o", tmp_path / "cut.dcm" / "out"], "cannot write"),
    ]:
        assert infer(*arguments) == 2
        assert cause in capsys.readouterr().err


def test_results_never_go_into_the_input(scan, tmp_path, capsys):
    (tmp_path / "p0").mkdir()
    (tmp_path / "p0" / "p0.dcm").write_bytes(scan.read_bytes())
    assert infer(tmp_path / "p0", "-o", tmp_path) == 2
    assert "holds input" in capsys.readouterr().err


@pytest.mark.parametrize("debug_first", [True, False])
def test_debug_shows_the_traceback_from_either_place(tmp_path, capsys, debug_first):
    words = ["infer", tmp_path / "nothing", "-o", tmp_path]
    assert main(["--debug", *words] if debug_first else [*words, "--debug"]) == 2
    assert "Traceback" in capsys.readouterr().err


def test_options_come_from_yaml_and_the_command_line_wins(scan, tmp_path):
    (tmp_path / "patients.csv").write_text("case,height\np0,170\n")
    (tmp_path / "run.yaml").write_text("out: results\nsplit: 0.7\nHU_cut: yes\nz: null\npatients: patients.csv\n")
    assert infer(scan, "--config", tmp_path / "run.yaml", "--threshold", "0.8") == 0
    record = result(tmp_path / "results" / "p0")
    assert (record["border_threshold"], record["area_rule"]) == (0.8, "labels_within_hu_range")
    assert ",1.7," in (tmp_path / "results" / "cases.csv").read_text()


@pytest.mark.parametrize("line", ["hu_cut: false", "no-hu-cut: true"])
def test_a_switch_is_turned_off_by_either_name(scan, tmp_path, line):
    (tmp_path / "run.yaml").write_text(line)
    assert infer(scan, "-o", tmp_path, "--config", tmp_path / "run.yaml") == 0
    assert result(tmp_path / "p0")["area_rule"] == "labels"


def test_the_example_config_holds_the_defaults(scan, tmp_path, capsys):
    assert infer(scan, "-o", tmp_path, "--config", Path(__file__).parents[2] / "configs" / "infer.yaml") == 0
    infer(scan, "-o", tmp_path)
    assert "1 up to date" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("spilt: 0.7", "Did you mean 'split'"),
        ("tta: true\nsplit: 0,7", "line 2: split"),
        ("z: 1\nz: 2", "twice"),
        ("z: [1, 2]", "one value"),
        ("infer:\n  z: 1", "not nested"),
        ("z:1", "key: value"),
        ("z: [", "not valid YAML"),
    ],
)
def test_a_faulty_config_is_named(scan, tmp_path, capsys, text, cause):
    (tmp_path / "run.yaml").write_text(text)
    assert infer(scan, "-o", tmp_path, "--config", tmp_path / "run.yaml") == 2
    assert cause in capsys.readouterr().err


def test_help_loads_nothing_heavy_and_planning_needs_no_torch():
    code = (
        "import sys; from segcert.cli import main; main(['infer', '--help']); assert 'numpy' not in sys.modules;"
        "import segcert.cli.console, segcert.report.page; assert 'torch' not in sys.modules"
    )
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    assert "--all-slices" in done.stdout
