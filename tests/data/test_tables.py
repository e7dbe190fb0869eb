"""Workbooks and Parquet files as people really save them."""

import datetime

import openpyxl
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from openpyxl.cell import Cell, MergedCell, ReadOnlyCell
from openpyxl.styles import Font

from harness.data.tables import read_table
from harness.errors import InputError

HEADER = ["id", "question", "answer"]
ROWS = [["007", "Who, if anyone?", "None"], ["8", "How\nmany?", "3"]]


def workbook(path, edit=lambda sheet: None, **sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    edit(sheet)
    book.save(path)
    return path


def texts(path, **options):
    return [[row.text(name) for name in HEADER] for row in read_table(path, HEADER[1:], **options)]


@pytest.mark.parametrize(
    "sheets",
    [
        {"data": [HEADER, *ROWS]},
        {"data": [["My questions"], [], [None, *HEADER], *([n, *r] for n, r in enumerate(ROWS))]},
        {
            "data": [
                [" ID", "Question ", "ANSWER"],
                ROWS[0],
                [],
                HEADER,
                [8.0, "How_x000D_\nmany?", 3],
            ]
        },
        {"notes": [["Read me", "first"]], "empty": [], "data": [HEADER, *ROWS]},
    ],
)
def test_a_workbook_gives_the_clean_table(tmp_path, sheets):
    assert texts(workbook(tmp_path / "a.XLSX", **sheets)) == ROWS


def test_of_two_fitting_sheets_none_is_silently_dropped(tmp_path):
    sheets = {"north": [HEADER, ROWS[0]], "south": [HEADER, ROWS[1]]}
    path = workbook(tmp_path / "a.xlsx", **sheets)
    with pytest.raises(InputError, match=r"north, south.*sheet=NAME"):
        texts(path)
    with pytest.raises(InputError, match="Did you mean 'south'"):
        texts(path, sheet="South")
    assert texts(path, sheet="south") == ROWS[1:]
    workbook(path, lambda sheet: setattr(sheet, "sheet_state", "hidden"), **sheets)
    assert texts(path) == ROWS[:1]


def answer_typed_as(tmp_path, value, layout):
    def edit(sheet):
        sheet["C2"].number_format = layout

    return texts(workbook(tmp_path / "a.xlsx", edit, data=[HEADER, [1, "Q?", value]]))[0][2]


@pytest.mark.parametrize(
    ("value", "layout", "typed"),
    [
        (0.07, "0%", "7%"),
        (7, "000", "007"),
        (0.1 + 0.2, "General", "0.3"),
        (201307251000, "General", "201307251000"),
        (datetime.time(9, 5), "h:mm", "9:05"),
        (datetime.time(0, 5), "h:mm", "0:05"),
        (datetime.time(21, 5), "h:mm AM/PM", "9:05 PM"),
        (datetime.date(2024, 3, 4), "yyyy-mm-dd", "2024-03-04"),
    ],
)
def test_a_cell_reads_as_it_was_typed(tmp_path, value, layout, typed):
    assert answer_typed_as(tmp_path, value, layout) == typed


@pytest.mark.parametrize(
    ("value", "layout", "cause"),
    [
        (datetime.date(2024, 3, 4), "d-mmm", "turned into a date"),  # Someone typed 3/4.
        ("#REF!", "General", "the error #REF!"),
        ("=1+2", "General", "a formula with no result"),
    ],
)
def test_a_cell_that_lost_its_text_is_named(tmp_path, value, layout, cause):
    with pytest.raises(InputError, match=f"sheet data, row 2: 'answer' .*{cause}"):
        answer_typed_as(tmp_path, value, layout)


def test_a_merged_cell_speaks_for_each_of_its_rows(tmp_path):
    rows = [HEADER, [1, "Q?", "yes"], [2, "R?"], [3, "S?"]]
    path = workbook(tmp_path / "a.xlsx", lambda sheet: sheet.merge_cells("C2:C3"), data=rows)
    assert [row[2] for row in texts(path)] == ["yes", "yes", ""]


@pytest.mark.parametrize(
    "edit",
    [
        lambda sheet: setattr(sheet["ZZ100"], "font", Font(bold=True)),
        lambda sheet: setattr(sheet["ZZ100"], "value", "=1+2"),
        lambda sheet: sheet.merged_cells.add("A9:ZZ100"),
        lambda sheet: sheet.merged_cells.add("D2:D9999"),
    ],
    ids=["style", "formula", "merged block", "merged column"],
)
def test_a_workbook_costs_only_its_filled_cells(tmp_path, monkeypatch, edit):
    path, made = workbook(tmp_path / "a.xlsx", edit, data=[HEADER, *ROWS]), []
    for kind in (Cell, MergedCell, ReadOnlyCell):

        def counted(*args, make=kind.__init__, **options):
            made.append(make(*args, **options))

        monkeypatch.setattr(kind, "__init__", counted)
    assert texts(path) == ROWS
    assert 9 <= len(made) <= 20


def test_parquet_s_numbers_are_text_and_its_gaps_are_empty(tmp_path):
    table = {"ID": [2**60 + 1, 8], "Question": ["Q?", "R?"], "Answer": [3.0, None]}
    pd.DataFrame(table, index=[5, 3]).to_parquet(tmp_path / "a.parquet")
    assert texts(tmp_path / "a.parquet") == [[str(2**60 + 1), "Q?", "3"], ["8", "R?", ""]]
    assert list(read_table(tmp_path / "a.parquet", HEADER)[0].fields) == HEADER


def test_json_lines_are_known_under_any_name(tmp_path):
    (tmp_path / "a.txt").write_text('{"id": 1, "question": "Q?", "answer": "a, b"}\n')
    assert texts(tmp_path / "a.txt") == [["1", "Q?", "a, b"]]


@pytest.mark.parametrize("name", ["a.xlsx", "a.parquet", "a.xls"])
@pytest.mark.parametrize("content", [b"", b"PK\x03\x04", b"id,question\n"])
def test_a_damaged_or_misnamed_file_is_named_in_one_line(tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=f"^.*{name}.*$"):
        texts(tmp_path / name)


cells = st.text(st.sampled_from("aZ07é猫 ,;|\t\n\"'{}\\"), min_size=1).map(str.strip).filter(bool)


@settings(max_examples=15, deadline=None)
@given(st.lists(st.lists(cells, min_size=3, max_size=3), min_size=1, max_size=4))
def test_every_format_gives_the_same_rows(tmp_path_factory, rows):
    folder, table = tmp_path_factory.getbasetemp(), pd.DataFrame(rows, columns=HEADER)
    table.to_csv(folder / "same.csv")
    table.to_excel(folder / "same.xlsx")
    table.to_parquet(folder / "same.parquet")
    table.to_json(folder / "same.jsonl", orient="records", lines=True)
    assert [texts(path) for path in folder.glob("same.*")] == [rows] * 4
