"""From rows to a table's lines, and from several models' tables to one."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from harness.analysis.arms import UNSTEERED
from harness.report.blocks import Number, Table
from harness.report.numbers import Column

HEADERS = {"alpha": "α", "split": "photos"}
SPLITS = {"test": "held out", "fit": "fitted on"}
SILENT = {"arm": UNSTEERED, "group": "all", "split": "all"}
"""A field that has this value on every line says nothing."""
SPELLINGS = {"layer": "g", "alpha": "+zg"}

Columns = dict[str, list[Any]]
"""By header, an entry for each line. None is a gap."""


def pivot(
    by: Sequence[str], numbers: Sequence[tuple[Column, Mapping[tuple[Any, ...], Number]]]
) -> Columns:
    """Each column comes with its numbers, by their lines' values of `by`."""
    lines = list(dict.fromkeys(line for _, by_line in numbers for line in by_line))
    # Lines that share their leading fields stay together, in the order of the rows.
    orders = [list(dict.fromkeys(values)) for values in zip(*lines, strict=True)]
    lines.sort(key=lambda line: list(map(list.index, orders, line)))
    columns: Columns = {}
    for field, values in zip(by, zip(*lines, strict=True), strict=False):
        if {*values} != {SILENT.get(field)}:
            columns[HEADERS.get(field, field)] = [_name(field, value) for value in values]
    last_n = None
    for column, by_line in numbers:
        shown = [by_line[line].value for line in lines if line in by_line]
        if column.style == "n":
            is_new, last_n = shown != last_n, shown
        else:
            is_new = any(shown) or not column.hides_zeros
        if is_new:
            columns[column.header] = [by_line.get(line) for line in lines]
    return columns


def _name(field: str, value: Any) -> Any:
    is_number = field in SPELLINGS and value is not None
    return Number(format(value, SPELLINGS[field]), value=value) if is_number else value


def filled(table: Table, columns: Columns) -> Table | None:
    """The table with these columns. A gap among numbers is `n/a`."""
    entries = []
    for column in columns.values():
        gap = Number() if any(isinstance(entry, Number) for entry in column) else ""
        entries.append([gap if entry is None else entry for entry in column])
    lines = list(zip(*entries, strict=True))
    return replace(table, headers=list(columns), lines=lines) if lines else None


def joined(tables: Mapping[str, Table]) -> Table | None:
    """Several models' tables of one name, by model."""
    lines = [
        {"model": model, **dict(zip(table.headers, line, strict=True))}
        for model, table in tables.items()
        for line in table.lines
    ]
    # The widest goes first, so that a column that others lack keeps its place.
    headers = (header for line in sorted(lines, key=len, reverse=True) for header in line)
    columns = {header: [line.get(header) for line in lines] for header in dict.fromkeys(headers)}
    return filled(next(iter(tables.values())), columns) if tables else None
