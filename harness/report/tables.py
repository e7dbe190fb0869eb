"""From rows to a table's lines, and from several models' tables to one."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import pandas as pd

from harness.analysis.arms import UNSTEERED
from harness.report.blocks import Number, Table
from harness.report.numbers import Column

HEADERS = {"alpha": "α", "split": "photos"}
SPLITS = {"test": "held out", "fit": "fitted on"}
SILENT = {"arm": UNSTEERED, "group": "all", "photos": "all"}
"""A field that has this value on every line says nothing."""


def pivot(
    by: Sequence[str], numbers: Sequence[tuple[Column, Mapping[tuple[Any, ...], Number]]]
) -> pd.DataFrame:
    """Each column comes with its numbers, by their lines' values of `by`."""
    if not numbers:
        return pd.DataFrame()
    frame = pd.DataFrame({column.header: by_line for column, by_line in numbers})
    # Lines that share their leading fields stay together, in the order of the rows.
    frame = frame.sort_index(key=lambda level: pd.Index(pd.factorize(level)[0]))
    frame = frame[_telling(frame, [column for column, _ in numbers])]
    frame = frame.rename_axis([HEADERS.get(field, field) for field in by]).reset_index()
    for header, spec in {"layer": "g", "α": "+zg"}.items():
        if header in frame:
            frame[header] = pd.Series([Number(f"{x:{spec}}", value=x) for x in frame[header]])
    return frame.drop(columns=[k for k, v in SILENT.items() if k in frame and {*frame[k]} == {v}])


def _telling(frame: pd.DataFrame, columns: Sequence[Column]) -> list[str]:
    headers, last_n = [], None
    for column in columns:
        values = [number.value for number in frame[column.header].dropna()]
        if column.style == "n":
            is_new, last_n = values != last_n, values
        else:
            is_new = any(values) or not column.hides_zeros
        if is_new:
            headers.append(column.header)
    return headers


def from_frame(table: Table, frame: pd.DataFrame) -> Table | None:
    """The table with the frame's lines. A gap among numbers is `n/a`."""
    if frame.empty:
        return None
    columns = []
    for _, entries in frame.items():
        gap = "" if isinstance(entries.dropna().iloc[0], str) else Number()
        columns.append([entry if isinstance(entry, str | Number) else gap for entry in entries])
    return replace(table, headers=list(frame.columns), lines=list(zip(*columns, strict=True)))


def joined(tables: Mapping[str, Table]) -> Table | None:
    """Several models' tables of one name, by model."""
    if not tables:
        return None
    frames = {
        model: pd.DataFrame(list(table.lines), columns=list(table.headers), dtype=object)
        for model, table in tables.items()
    }
    # The widest goes first, so that a column that others lack keeps its place.
    order = pd.concat(sorted(frames.values(), key=lambda frame: -frame.shape[1])).columns
    frame = pd.concat(frames, names=["model", None])[order].reset_index("model")
    return from_frame(next(iter(tables.values())), frame)
