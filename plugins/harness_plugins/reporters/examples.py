"""Which questions to show first, and the table of a few of them.

That table and the page are the only files of a report that hold a benchmark's own content.
"""

from collections import Counter
from collections.abc import Sequence

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from harness.analysis.cells import positions_by_cell
from harness.analysis.rows import Cell
from harness.analysis.task import ScoredModel
from harness.report.blocks import Table
from harness.report.content import Document
from harness.scoring.outcomes import ABSTAINED

PER_TASK, LONGEST = 5, 300


def main_replies(model: ScoredModel) -> dict[Cell, pd.DataFrame]:
    replies = model.replies[model.replies["arm"].isin(model.main_arms)]
    cells = positions_by_cell(replies)
    return {cell: replies.iloc[cells[cell]] for cell in model.cells if cell in cells}


def reading_order(model: ScoredModel) -> NDArray[np.intp]:
    """First the items on which the main cells differ about abstaining, then those most asked."""
    count, main = len(model.items), pd.concat(main_replies(model).values())
    asked = np.bincount(main["item"], minlength=count)
    abstained = np.bincount(main["item"], main["outcome"] == ABSTAINED, count)
    differs = (abstained > 0) & (abstained < asked)
    # Shuffled, or one photo's questions would fill the first screen.
    return np.lexsort((np.random.default_rng(0).permutation(count), -asked, ~differs))


def examples(document: Document) -> Table:
    about = ["model", "task", "image", "question", "gold"]
    labels = list(
        dict.fromkeys(m.cells[c] for m in document.models for c in m.cells if c.arm in m.main_arms)
    )
    lines = []
    for model in document.models:
        ordered = model.items.reset_index(drop=True).iloc[reading_order(model)]
        items, texts = ordered.groupby("task").head(PER_TASK), {}
        for cell, replies in main_replies(model).items():
            replies = replies[replies["item"].isin(items.index)]
            texts[model.cells[cell]] = dict(zip(replies["item"], replies["response"], strict=True))
        for at, item in items.sort_values("task", kind="stable").iterrows():
            line = [model.name, item["task"], item["image"], item["question"]]
            line += [_gold(item["answers"]), *(texts.get(x, {}).get(at, "") for x in labels)]
            lines.append(list(map(_short, line)))
    caption = "A random few of each task, first those on which the arms differ about abstaining."
    return Table("examples", "Examples", caption, about + labels, lines)


def _short(text: str | float | None) -> str:
    text = text if isinstance(text, str) else ""
    return text if len(text) <= LONGEST else text[:LONGEST] + "…"


def _gold(answers: Sequence[str]) -> str:
    counts = Counter(answers).most_common()
    return ", ".join(f"{answer} ×{count}" if count > 1 else answer for answer, count in counts)
