import pytest


@pytest.fixture(autouse=True)
def nnunet(monkeypatch):
    """Also keeps nnU-Net's export from running eight threads on however few cores there are."""
    monkeypatch.setenv("nnUNet_def_n_proc", "1")
    pytest.importorskip("nnunetv2", reason="needs nnU-Net: install the extra `nnunet`")
