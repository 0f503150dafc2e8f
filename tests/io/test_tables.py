import csv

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
        table_of(tmp_path, "case,height\na,1.7\n", "utf-16")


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
