"""Every analysis that applies to a model's replies, as tidy rows."""

from collections.abc import Iterator, Sequence

from threadpoolctl import threadpool_limits  # type: ignore[import-untyped]

from harness.analysis.controls import control_rows
from harness.analysis.layers import layer_rows
from harness.analysis.pairs import holm_rows, paired_rows
from harness.analysis.rows import Row
from harness.analysis.sheet import Sheet
from harness.analysis.statistics import ratios
from harness.analysis.threshold import threshold_rows


def analyse(sheets: Sequence[Sheet]) -> list[Row]:
    """The rows of one model's sheets."""
    analyses = (metric_rows, paired_rows, threshold_rows, control_rows, layer_rows)
    # The products are many and small: on a busy machine, threads only wait for each other.
    with threadpool_limits(1, "blas"):
        rows = [row for sheet in sheets for analysis in analyses for row in analysis(sheet)]
    return [*rows, *holm_rows(rows)]


def metric_rows(sheet: Sheet) -> Iterator[Row]:
    names, is_rate = [m.name for m in sheet.metrics], [m.is_rate for m in sheet.metrics]
    for cell, split, group, chosen in sheet.selections() if names else ():
        replies = sheet.cells[cell]
        terms = replies.numerators[chosen], replies.denominators[chosen]
        found = ratios(sheet.photos[chosen], *terms, is_rate)
        yield from sheet.rows(cell, split, group, dict(zip(names, found, strict=True)))
