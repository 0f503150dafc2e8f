import openpyxl
import pytest

from tests.study.helpers import infer, result, rows, stamps, table


def test_what_is_unknown_is_empty(finished):
    row = table(finished[1])["p0"]
    assert (row["PatientID"], row["StudyDate"], float(row["kvp"])) == ("ID0", "2020-03-04", 120)
    assert row["muscle_index"] == row["sarcopenia"] == row["bmi"] == row["level_mcc"] == ""
    assert float(row["muscle_area_low_cm2"]) < float(row["muscle_area_cm2"]) < float(row["muscle_area_high_cm2"])


@pytest.mark.parametrize(
    ("end", "factor", "verdict"), [("high", 1.01, "yes"), ("low", 1.001, "uncertain"), ("low", 0.99, "no")]
)
def test_sarcopenia_follows_the_range_and_needs_no_new_segmentation(finished, tmp_path, end, factor, verdict):
    scans, out = finished
    muscle, before = result(out / "p0")["tissues"]["muscle"], stamps(out)
    height = (muscle[f"area_{end}_cm2"] * factor / 52.4) ** 0.5
    (tmp_path / "patients.csv").write_text(f"case,height,sex\np0,{height},M\n")
    assert infer(scans, "-o", out, "--patients", tmp_path / "patients.csv", "--cutoffs", "Prado 2008") == 0
    row = table(out)["p0"]
    assert (row["sarcopenia"], row["sarcopenia_cutoff"], row["cutoffs"]) == (verdict, "52.4", "prado2008")
    assert float(row["muscle_index"]) == pytest.approx(muscle["area_cm2"] / height**2, rel=1e-5)
    assert "no_patient_row" in table(out)["p1"]["flags"]
    assert stamps(out) == before


def test_the_other_tables_hold_the_same_numbers(finished, tmp_path):
    scans, out = finished
    (tmp_path / "patients.csv").write_text("PatientID;height;weight;sex\nID0;180;90;F\n")
    infer(scans, "-o", out, "--patients", tmp_path / "patients.csv", "--xlsx", "--bc-scores")
    row, scores = table(out)["p0"], rows(out / "bc_scores.csv", ";")[0]
    assert ";".join(scores) == "file;muscle_area;muscle_idx;muscle_ra;vat_area;vat_idx;vat_ra;sat_area;sat_idx;sat_ra"
    assert (scores["file"], scores["vat_area"], scores["sat_idx"]) == ("p0.dcm", row["vat_area_cm2"], row["sat_index"])
    assert scores["muscle_ra"] == row["muscle_mean_hu"]
    assert row["low_attenuation"] == ("yes" if float(row["muscle_mean_hu"]) < 33 else "no")
    header, first, _ = openpyxl.load_workbook(out / "cases.xlsx").active.values
    assert dict(zip(header, first, strict=True))["muscle_area_cm2"] == float(row["muscle_area_cm2"])


def test_no_identifiers_leaves_none_anywhere(finished):
    scans, out = finished
    infer(scans, "-o", out, "--xlsx")
    infer(scans, "-o", out, "--no-identifiers")
    assert not (out / "cases.xlsx").exists()
    for path in (out / "cases.csv", out / "report.html", out / "p0" / "result.json"):
        assert "ID0" not in path.read_text() and "2020-03-04" not in path.read_text()
