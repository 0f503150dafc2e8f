import pytest

from segcert.errors import InputError
from segcert.io.cases import Case
from segcert.study.patients import Patient, read_patients

CASES = [
    Case("p1", "/data/x/p1.dcm", (), patient_id="007"),
    Case("p10", "/data/x/p10.dcm", (), patient_id="007"),
    Case("img-x", "/data/x/img.dcm", (), patient_id="8"),
    Case("img-y", "/data/y/img.dcm", ()),
]


def read(tmp_path, text):
    (tmp_path / "patients.csv").write_text(text, encoding="utf-8")
    warnings = []
    return read_patients(tmp_path / "patients.csv", CASES, warnings.append), " ".join(warnings)


@pytest.mark.parametrize(
    "text",
    [
        "case,height,weight,sex\np1,1.75,80.5,M\n",
        "\ufeffFILE;Sex;Height (cm);Weight_kg\n\np1.dcm;male;175;80,5\n;;;\n",
        "file,height in cm,Body weight,gender\nx\\p1.dcm,175 cm,80.5kg,Male\n",
        "Case ID,height_m,weight,sex,PatientID\np1,175,80.5,m,007\n",
        "case,Height (in),Weight (lbs),sex\np1,68.897638,177.472121,M\n",
    ],
)
def test_every_spelling_gives_the_same_patient(tmp_path, text):
    assert read(tmp_path, text)[0] == {"p1": Patient("male", 1.75, 80.5)}


def test_a_patient_id_serves_each_of_that_patients_studies_even_beside_the_studys_own_numbers(tmp_path):
    patients, _ = read(tmp_path, "case,Patient ID,height,sex\n1,007,160,F\n")
    assert patients == dict.fromkeys(["p1", "p10"], Patient("female", 1.6))


def test_names_match_exactly_and_leftovers_are_reported(tmp_path):
    patients, warnings = read(tmp_path, "case,height,weight,sex\nP1,1.7,70,M\np10,NA,,\np,1.7,70,M\n")
    assert patients == {"p10": Patient()}
    assert "'P1' (line 2), 'p' (line 4)" in warnings
    assert "'p1', 'img-x', 'img-y'" in warnings


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("case,height\np1,69\n", "line 2: height is '69'"),
        ("case,height\np1,0\n", "no adult has"),
        ("case,weight (st)\np1,20\n", "unit"),
        ("case,sex\np1,1\n", "Write M, F"),
        ("case,height\np1,170\np1,180\n", "line 3: line 2 gives other values"),
        ("file,height\nimg.dcm,170\n", "img-x, img-y"),
        ("name,height\np1,170\n", "needs a column case"),
    ],
)
def test_what_is_unclear_is_named(tmp_path, text, cause):
    with pytest.raises(InputError, match=cause):
        read(tmp_path, text)


def test_a_bmi_of_25_is_not_rounded_down():
    assert 64 / 1.6**2 < 25
    assert Patient("male", 1.6, 64).bmi == 25
