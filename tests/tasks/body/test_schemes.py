import numpy as np
import pytest

from segcert.errors import InputError
from segcert.tasks.body.schemes import parse_scheme, to_tissues


@pytest.mark.parametrize(
    ("scheme", "values"),
    [
        ("segcert", [0, 1, 2, 3, 4]),
        ("Alberta", [12, 1, 5, 7, 2]),
        ("SliceOmatic", [14, 1, 5, 7, 2]),
        ("mosamatic", [0, 1, 5, 7, 2]),
        ("TotalSegmentator", [0, 3, 2, 1, 4]),
        ("moose", [0, 1, 3, 2]),
    ],
)
def test_named_schemes(scheme, values):
    assert to_tissues(np.array(values), scheme).tolist() == list(range(len(values)))


OWN = {0: 0, 9: 1, 10: 1, 300: 2}


@pytest.mark.parametrize(
    "scheme",
    [
        "muscle=9+10,vat=300",
        " Muscle: 9 10; VAT: 300;",
        "9=muscle,10=muscle,300=vat",
        {"muscle": [9, 10], "vat": 300},
        OWN,
    ],
    ids=str,
)
def test_a_mapping_of_ones_own(scheme):
    assert parse_scheme(scheme) == OWN


@pytest.mark.parametrize(
    "text", ["\ufeff# ours\r\nMuscle: [9, 010]\r\n\r\nvat:\t300\r\n", '{"9": "muscle", "10": "muscle", "300": "vat"}']
)
def test_a_mapping_in_a_file(tmp_path, text):
    (tmp_path / "ours.yaml").write_text(text, encoding="utf-8")
    assert parse_scheme(tmp_path / "ours.yaml") == OWN


@pytest.mark.parametrize(
    ("scheme", "cause"),
    [
        ("auto", "Name one of segcert"),
        ("", "not a label scheme"),
        ("muscle=1,vat=1", "two tissues"),
        ("bone=1", "does not pair"),
        ("muscle=1.5", "does not pair"),
        ("other=1", "no tissue"),
        ("absent.yaml", "absent.yaml"),
    ],
)
def test_a_wrong_scheme(scheme, cause):
    with pytest.raises(InputError, match=cause):
        parse_scheme(scheme)
