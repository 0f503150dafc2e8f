import ast
import os
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

import segcert

ROOT = Path(__file__).parents[1]
FLOORS = [
    {"certainty", "errors", "flags", "tissues"},
    {"io", "borders"},
    {"inference", "body", "transforms"},
    {"training", "report", "evaluation"},
    {"pipeline"},
    {"cli", "__main__"},
]
FLOOR_OF = {part: floor for floor, parts in enumerate(FLOORS) for part in parts}


def imported_by(path):
    for node in ast.walk(ast.parse(path.read_bytes())):
        if isinstance(node, ast.ImportFrom):
            yield node.module
        elif isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)


def modules_after(code):
    script = f"{code}\nimport sys; print(*sys.modules)"
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    return {name.partition(".")[0] for name in done.stdout.split()}


def test_imports_run_down_the_floors():
    upward = []
    for path in (ROOT / "segcert").rglob("*.py"):
        part = path.relative_to(ROOT / "segcert").parts[0].removesuffix(".py")
        used = {name.split(".")[1] for name in imported_by(path) if name.startswith("segcert.")}
        if part != "__init__":
            upward += [(path.name, other) for other in used if FLOOR_OF[other] > FLOOR_OF[part]]
    assert upward == []


def test_the_public_names_are_these():
    assert all(callable(getattr(segcert, name)) for name in segcert.__all__)
    assert set(segcert.__all__) == {
        *("mcc", "mcc_per_class", "prediction_set", "prediction_set_size", "entropy", "normalised_entropy"),
        *("margin", "ratio", "top_probability", "certainty_maps", "CertaintyMaps", "Ensemble"),
        *("border_threshold", "find_borders", "FoundBorders", "uncertain_accuracy", "UncertainAccuracy"),
        *("confidence_from_borders", "confidence_from_raters", "find_level", "Level"),
        *("read_scan", "Volume", "Grid", "Segmenter", "ModelSpec", "Prediction", "save_overlay", "InputError"),
    }
    with pytest.raises(AttributeError, match="nothing"):
        _ = segcert.nothing


def test_certainty_needs_neither_monai_nor_an_image_library():
    loaded = modules_after("import numpy, segcert; segcert.mcc(numpy.ones(3), 0)")
    assert "torch" in loaded
    assert not loaded & {"monai", "nibabel", "pydicom", "SimpleITK", "matplotlib", "PIL"}


def test_the_demo_runs_from_a_built_wheel_outside_the_checkout(tmp_path):
    build = [sys.executable, "-m", "build", "--wheel", "--no-isolation", "--outdir", tmp_path, ROOT]
    subprocess.run(build, check=True, capture_output=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        assert "segcert/py.typed" in wheel.namelist()
        wheel.extractall(tmp_path / "site")
    script = (
        "import segcert, segcert.cli; print(segcert.__file__); raise SystemExit(segcert.cli.main(['demo', '-o', 'd']))"
    )
    environment = {**os.environ, "PYTHONPATH": str(tmp_path / "site")}
    done = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert str(tmp_path / "site") in done.stdout
    assert str(next((tmp_path / "d").rglob("overlay.png")).relative_to(tmp_path)) in done.stdout
