from pathlib import Path

import nbclient
import nbformat
import pytest

NOTEBOOKS = Path(__file__).parents[1] / "notebooks"
# Something that each notebook prints only if its last step worked.
EXPECTED = {
    "1_mcc_explained": "-19.032",
    "2_monai_pipeline": "'pred_borders': (1, 128, 128)",
    "3_study_to_review": "['finder', 'finder', 'review']",
}


@pytest.mark.parametrize("path", sorted(NOTEBOOKS.glob("*.ipynb")), ids=lambda path: path.stem)
def test_a_notebook_runs_in_an_empty_folder(path, tmp_path, monkeypatch):
    monkeypatch.delenv("MPLBACKEND", raising=False)
    notebook = nbformat.read(path, as_version=4)
    assert not any(cell.get("outputs") for cell in notebook.cells), "clear the outputs before committing"
    nbclient.execute(notebook, cwd=str(tmp_path), timeout=300)
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    assert any("image/png" in output.get("data", {}) for output in outputs)
    assert EXPECTED[path.stem] in "".join(output.get("text") or output["data"]["text/plain"] for output in outputs)
