import csv
import random
import zipfile

import openpyxl
import pytest

from segcert.errors import InputError
from segcert.io import tables
from segcert.io.tables import read_table, write_csv, write_xlsx


def table_of(tmp_path, text, encoding="utf-8", known=("case", "height")):
    path = tmp_path / "table.csv"
    path.write_bytes(text.encode(encoding))
    return read_table(path, known=known)


@pytest.mark.parametrize(
    "text",
    [
        "case,height\n007,1.75\n",
        "\ufeffCASE;Height (m)\r\n007;1,75\r\n;\r\n",
        "case\theight\n007\t1.75",
        'case, height\n\n 007 , "1,75"\n',
        "My cohort, 2024\n\nheight;case;;\n1,75;007;;\n",
        "sep=;\ncase;height\ncase;height\n007;1.75\n",
        "case|height\r007|1.75\r",
    ],
)
def test_every_way_of_saving_gives_the_same_row(tmp_path, text):
    table = table_of(tmp_path, text)
    assert [(row.text(table.find("case")), row.number(table.find("height"))) for row in table.rows] == [("007", 1.75)]


def test_without_known_names_the_header_is_the_fullest_row(tmp_path):
    table = table_of(tmp_path, "Results\ncat;dog;label\n0,25;0,75;dog\n", known=())
    assert table.columns == ["cat", "dog", "label"]
    assert table.rows[0].number("dog") == 0.75


def test_a_workbook_is_read_from_the_sheet_that_has_the_header(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Read me", "first"])
    sheet = book.create_sheet("data")
    for row in (["Title"], [], ["case", "height"], [12.0, 175], [None, None]):
        sheet.append(row)
    book.save(tmp_path / "t.xlsx")
    (row,) = read_table(tmp_path / "t.xlsx", known=["case"]).rows
    assert (row.line, row.text("case"), row.number("height")) == (4, "12", 175)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("case,height\na,1,75\n", "line 2: more cells"),
        ("case,height\na,tall\n", "line 2: height is 'tall'"),
        ("case,height\na,1e999\n", "not a number"),
        ('case,height\na,"1,750"\n', "decimals or thousands"),
        ('case,height\na,"1.7\nb,1.8\n', "quotation mark"),
        ("case,height,Height\na,1,2\n", "Keep one"),
        ("\n\n", "empty"),
    ],
)
def test_what_is_unclear_is_named(tmp_path, text, cause):
    with pytest.raises(InputError, match=cause):
        table = table_of(tmp_path, text)
        table.rows[0].number(table.find("height"))


def test_another_encoding_matters_only_in_a_cell_that_is_used(tmp_path):
    (row,) = table_of(tmp_path, "case,height,town\na,1.7,Köln\n", "cp1252").rows
    assert row.number("height") == 1.7
    with pytest.raises(InputError, match="CSV UTF-8"):
        row.text("town")
    with pytest.raises(InputError, match="CSV UTF-8"):
        table = table_of(tmp_path, "case,height\r\na,1.7\r\n", "utf-16")
        table.rows[0].text(table.find("case"))


def test_a_table_past_the_limit_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(tables, "MAX_TABLE_BYTES", 10)
    with pytest.raises(InputError, match="larger than"):
        table_of(tmp_path, "case,height\na,1.7\n")


def test_text_stays_text_and_comes_back_as_it_was(tmp_path):
    texts = ["=1+1", "@SUM(A1)", "-2", "'quoted", 'a,"b"\nc']
    rows = [{"case": text, "hu": -98.5, "unknown": None} for text in texts]
    write_csv(tmp_path / "t.csv", rows, list(rows[0]))
    with (tmp_path / "t.csv").open(newline="") as file:
        assert list(csv.reader(file))[1] == ["'=1+1", "-98.5", ""]
    assert [row.text("case") for row in read_table(tmp_path / "t.csv", known=["case"]).rows] == texts

    write_xlsx(tmp_path / "t.xlsx", [*rows, {"case": "bell\x07"}], list(rows[0]))
    sheet = openpyxl.load_workbook(tmp_path / "t.xlsx").active
    assert [(cell.value, cell.data_type) for cell in sheet[2]] == [("=1+1", "s"), (-98.5, "n"), (None, "n")]


def workbook_with(tmp_path, row_xml):
    book = openpyxl.Workbook()
    book.active.append(["case", "height"])
    book.save(tmp_path / "plain.xlsx")
    with zipfile.ZipFile(tmp_path / "plain.xlsx") as old, zipfile.ZipFile(tmp_path / "t.xlsx", "w") as new:
        for name in old.namelist():
            new.writestr(name, old.read(name).replace(b"</sheetData>", f"{row_xml}</sheetData>".encode()))
    return tmp_path / "t.xlsx"


@pytest.mark.parametrize(
    "row_xml",
    [
        '<row r="2"><c r="XFD2"><v>1</v></c></row>',
        '<row r="2000000000"><c r="A2000000000"><v>1</v></c></row>',
        "".join(f'<row r="{n}"><c r="XFD{n}"/></row>' for n in range(2, 5000)),
    ],
    ids=["last column", "far row", "many wide rows"],
)
def test_a_tiny_workbook_with_a_huge_sheet_is_refused(tmp_path, row_xml):
    with pytest.raises(InputError, match="reaches past"):
        read_table(workbook_with(tmp_path, row_xml))


def test_an_empty_cell_far_to_the_right_does_no_harm(tmp_path):
    path = workbook_with(tmp_path, '<row r="2"><c r="B2"><v>170</v></c><c r="XFD2"/></row>')
    assert read_table(path).rows[0].number("height") == 170


@pytest.mark.parametrize("separator", ",;")
def test_no_way_of_splitting_makes_a_formula_and_every_note_comes_back(tmp_path, separator):
    draw = random.Random(0)
    notes = ["ok;=2+2", "ok\t@SUM(A1)", "one\r\n-2+3", 'a;"=1"', "a;'=1", "too high, -412 is better"]
    notes += ["".join(draw.choices("a=+-@;,|\t\n\r'\" ", k=6)) + "z" for _ in range(2000)]
    notes = [note.strip() for note in notes]
    path = tmp_path / "t.csv"
    write_csv(path, [{"case": "p", "note": note} for note in notes], ["case", "note"], separator=separator)
    assert [row.text("note") for row in read_table(path, known=["note"]).rows] == notes
    lines = path.read_text(encoding="utf-8").splitlines()
    for split in ",;|\t":
        by_line = [cell for line in lines for row in csv.reader([line], delimiter=split) for cell in row]
        by_file = [cell for row in csv.reader(lines, delimiter=split) for cell in row]
        assert [cell for cell in by_line + by_file if cell.startswith(tuple("=+-@"))] == []
