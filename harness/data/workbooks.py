"""The sheets of an .xlsx workbook, with each cell as its author sees it."""

import datetime
import re
import warnings
from pathlib import Path
from typing import Any

import openpyxl
from openpyxl.utils.escape import unescape

from harness.data.rows import Unclear, number_text
from harness.errors import InputError

RETYPE = "Format the column as text and type it again."


def read_sheets(path: Path) -> dict[str, list[list[Any]]]:
    """The visible sheets, by name."""
    written = _open(path, results=False)
    has_formulas = any(cell.data_type == "f" for sheet in written for row in sheet for cell in row)
    shown = _open(path, results=True) if has_formulas else written
    return {
        sheet.title: _grid(sheet, written[sheet.title])
        for sheet in shown
        if sheet.sheet_state == "visible"
    }


def _open(path: Path, results: bool) -> Any:
    try:
        # It warns of styles and validation rules, which matter only to saving.
        with warnings.catch_warnings(action="ignore"), path.open("rb") as file:
            return openpyxl.load_workbook(file, data_only=results, keep_links=False)
    except Exception as error:  # from the zip, the XML or the workbook, with no common base
        raise InputError(f"Cannot read {path} ({error}). Save it again as .xlsx.") from None


def _grid(shown: Any, written: Any) -> list[list[Any]]:
    grid = [list(map(_value, *rows)) for rows in zip(shown, written, strict=True)]
    for merged in shown.merged_cells.ranges:  # A cell merged downwards speaks for each row.
        for row in grid[merged.min_row : merged.max_row]:
            row[merged.min_col - 1] = grid[merged.min_row - 1][merged.min_col - 1]
    return grid


def _value(cell: Any, written: Any) -> str | bool | Unclear:
    match value := cell.value:
        case None if written.data_type == "f" and cell.data_type == "n":
            return Unclear("is a formula with no result. Open the workbook and save it.")
        case None:
            return ""
        case str() if cell.data_type == "e":
            return Unclear(f"holds the error {value}. Correct it.")
        case str():
            return re.sub("\r\n?", "\n", unescape(value))
        case bool():
            return value
        case int() | float():
            return _number(value, cell.number_format)
        case datetime.time() if not value.second:
            clock = "%I:%M %p" if "AM/PM" in cell.number_format else "%H:%M"
            return value.strftime(clock).removeprefix("0")
    day = str(value).removesuffix(" 00:00:00")
    if cell.number_format.lower().replace("\\", "").startswith("yyyy-mm-dd"):
        return day
    return Unclear(f"was turned into a date or a time ({day}). {RETYPE}", day)


def _number(value: float, layout: str) -> str:
    if layout.endswith("%"):
        return number_text(round(100 * value, 10)) + "%"
    return number_text(value).zfill(len(layout) if set(layout) == {"0"} else 0)
