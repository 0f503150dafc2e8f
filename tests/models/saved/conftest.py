import pytest

from segcert.io.probabilities import stored
from segcert.models.saved import saved_model


@pytest.fixture(autouse=True)
def small_pieces(monkeypatch):
    monkeypatch.setattr(stored, "CHUNK_VALUES", 2000)
    monkeypatch.setattr(saved_model, "SLAB_VALUES", 2000)
