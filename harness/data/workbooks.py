"""The sheets of an .xlsx workbook, with each cell as its author sees it."""

import datetime
import re
import warnings
from bisect import bisect_left, bisect_right
from collections import defaultdict
from pathlib import Path
from typing import Any

import openpyxl
from openpyxl.cell.read_only import ReadOnlyCell
from openpyxl.utils.escape import unescape
from openpyxl.worksheet._reader import WorkSheetParser

from harness.data.rows import Unclear, number_text
from harness.errors import InputError

Grid = dict[int, dict[int, str | Unclear]]
"""The cells that hold something, by row and column, both from 1."""


def read_sheets(path: Path) -> dict[str, Grid]:
    """The visible sheets, by name."""
    try:
        # It warns of styles and validation rules, which matter only to saving.
        with warnings.catch_warnings(action="ignore"), path.open("rb") as file:
            book = openpyxl.load_workbook(file, read_only=True, keep_links=False)
            return {sheet.title: _grid(sheet) for sheet in book if sheet.sheet_state == "visible"}
    except Exception as error:  # from the zip, the XML or the workbook, with no common base
        raise InputError(f"Cannot read {path} ({error}). Save it again as .xlsx.") from None


def _grid(sheet: Any) -> Grid:
    cells, merged = _parse(sheet, results=False)
    if formulas := {(cell.row, cell.column) for cell in cells if cell.data_type == "f"}:
        cells, _ = _parse(sheet, results=True)
    grid: Grid = defaultdict(dict)
    for cell in cells:
        if value := _value(cell, (cell.row, cell.column) in formulas):
            grid[cell.row][cell.column] = value
    numbers = sorted(grid)
    for area in merged:  # A cell merged downwards speaks for each row, and hides the others.
        value = grid.get(area.min_row, {}).get(area.min_col, "")
        for n in numbers[bisect_left(numbers, area.min_row) : bisect_right(numbers, area.max_row)]:
            beside = {at: v for at, v in grid[n].items() if not area.min_col <= at <= area.max_col}
            grid[n] = beside | {area.min_col: value}
    return {number: grid[number] for number in numbers}


def _parse(sheet: Any, results: bool) -> tuple[list[Any], list[Any]]:
    """The stored cells and the merged ranges.

    openpyxl's public readers make a cell for every gap, and a stray style can make billions.
    """
    book = sheet.parent
    with sheet._get_source() as xml:
        dates = book.epoch, book._date_formats, book._timedelta_formats
        parser = WorkSheetParser(xml, sheet._shared_strings, results, *dates)
        cells = [ReadOnlyCell(sheet, **cell) for _, row in parser.parse() for cell in row]
    return cells, parser.merged_cells.mergeCell if parser.merged_cells else []


def _value(cell: Any, is_formula: bool) -> str | Unclear:
    match value := cell.value:
        case None if is_formula and cell.data_type == "n":
            return Unclear("is a formula with no result. Open the workbook and save it.")
        case None:
            return ""
        case str() if cell.data_type == "e":
            return Unclear(f"holds the error {value}. Correct it.")
        case str():
            return re.sub("\r\n?", "\n", unescape(value))
        case bool():
            return str(value).upper()
        case int() | float():
            return _number(value, cell.number_format)
        case datetime.time() if not value.second:
            clock = "%I:%M %p" if "AM/PM" in cell.number_format else "%H:%M"
            return value.strftime(clock).removeprefix("0")
    day = str(value).removesuffix(" 00:00:00")
    if cell.number_format.lower().replace("\\", "").startswith("yyyy-mm-dd"):
        return day
    return Unclear(f"was turned into a date or a time ({day}). Type it again as text.", day)


def _number(value: float, layout: str) -> str:
    if layout.endswith("%"):
        return number_text(round(100 * value, 10)) + "%"
    return number_text(value).zfill(len(layout) if set(layout) == {"0"} else 0)
