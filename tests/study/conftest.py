import shutil

import pytest

from tests.study.helpers import infer, write_slices


@pytest.fixture(scope="session")
def _finished_once(tmp_path_factory):
    root = tmp_path_factory.mktemp("study")
    assert infer(write_slices(root / "scans", 2), "-o", root / "out") == 0
    return root


@pytest.fixture
def finished(_finished_once, tmp_path):
    """A copy of a finished run on the slices p0 and p1: the input folder and the output folder."""
    shutil.copytree(_finished_once, tmp_path, dirs_exist_ok=True)
    return tmp_path / "scans", tmp_path / "out"
