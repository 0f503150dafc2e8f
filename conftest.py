"""Lets docstring examples run as tests: each in an empty folder, with the usual names imported."""

import pytest


@pytest.fixture(autouse=True)
def _docstring_examples(request):
    if isinstance(request.node, pytest.DoctestItem):
        import numpy
        import torch

        import segcert

        request.getfixturevalue("doctest_namespace").update(np=numpy, torch=torch, segcert=segcert)
        request.getfixturevalue("monkeypatch").chdir(request.getfixturevalue("tmp_path"))
