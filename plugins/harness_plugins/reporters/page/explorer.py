"""What the page's explorer holds, and the address at which it shows a number's replies.

Every verdict is on the page, so that its counts are always the report's. Texts and photos are
there as far as they fit, in reading order.
"""

import base64
import gzip
import json
from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import chain, zip_longest
from typing import Any, NamedTuple
from urllib.parse import urlencode

import numpy as np
import pandas as pd

from harness.analysis.cells import positions_by_cell
from harness.analysis.rows import Cell
from harness.analysis.task import ScoredModel
from harness.report.blocks import Selection
from harness.report.content import Document, drawing_of
from harness.scoring.outcomes import OUTCOMES
from harness_plugins.reporters.examples import reading_order

PAGE_BYTES = 24_000_000
"""What figures, replies and photos may take together. Replies and photos get at least half."""
TEXT_SHARE = 0.8
"""The most that replies take of the room that the figures leave."""
VERDICT = (
    *("outcome", "detector_outcome", "judge_outcome", "label"),
    *("paper_rule", "truncated", "failure"),
)
ITEM = ("id", "image", "photos", "question", "messages", "answers", "choices", "groups")


class Packed(NamedTuple):
    models: Sequence[str]
    """Each as JSON, gzipped and in base64."""
    photos: str
    """JSON, with base64 WebP."""
    outcomes: Sequence[str] = OUTCOMES


def key(cell: Cell) -> str:
    """A cell's name in an address. It holds for another report of the same run."""
    numbers = (f"{number:g}" for number in (cell.layer, cell.alpha) if number is not None)
    return "/".join([cell.condition, cell.arm, *numbers])


def address(document: Document, replies: Selection | None) -> str:
    """`address.js` reads it."""
    if replies is None:
        return ""
    scope = {"task": replies.task, "split": replies.split, "group": replies.group}
    fields = [("model", replies.model)] if document.models[1:] else []
    fields += [(k, v) for k, v in scope.items() if v and (k == "task" or v != "all")]
    narrower = {"without": ",".join(replies.without), "changed": replies.changed}
    fields += [(k, v) for k, v in narrower.items() if v]
    fields += [("arm", f"{key(cell)}:{','.join(outcomes)}") for cell, outcomes in replies.outcomes]
    return "#replies?" + urlencode(fields, safe="/:,")


def packed(document: Document) -> Packed:
    drawings = map(drawing_of, document.charts)
    figures = sum(len(d.png + d.pdf + d.wide.content + d.stacked.content) for d in drawings)
    room = max(PAGE_BYTES - figures * 4 // 3, PAGE_BYTES // 2)  # Base64 adds a third.
    share = TEXT_SHARE * room / len(document.models)
    models, wanted = [], []
    for model in document.models:
        order = reading_order(model)
        if "label" in model.replies:  # First, so that a saved file of labels keeps them all.
            labelled = model.replies.loc[model.replies["label"].notna(), "item"]
            order = order[np.argsort(~np.isin(order, labelled), kind="stable")]
        replies, held = _Replies(model, order), len(order)
        while len(text := _zipped(replies.content(held))) > share and held:
            held = int(0.95 * held * share / len(text))
        models.append(text)
        shown = replies.items[["task", "photos"]].iloc[:held].to_numpy().tolist()
        wanted.append(dict.fromkeys((task, key) for task, keys in shown for key in keys))
    photos = _photos(document, wanted, room - sum(map(len, models)))
    return Packed(models, json.dumps(photos).replace("<", "\\u003c"))


class _Replies:
    """A model's replies, by item, as positions in tables of distinct verdicts and texts."""

    def __init__(self, model: ScoredModel, order: np.ndarray[Any, Any]) -> None:
        self.model, self.items, self.place = model, model.items.iloc[order], np.argsort(order)
        replies = model.replies
        self.item = self.place[replies["item"].to_numpy()]
        self.draw = pd.factorize(replies["draw"], sort=True, use_na_sentinel=False)[0]
        self.cells = positions_by_cell(replies)
        verdicts = replies[[name for name in VERDICT if name in replies]]
        grouped = verdicts.groupby(list(verdicts), dropna=False, observed=True)
        self.verdict = grouped.ngroup().to_numpy()
        distinct = verdicts.iloc[np.unique(self.verdict, return_index=True)[1]]
        self.verdicts = distinct.astype(object).where(distinct.notna(), None).to_dict("records")

    def content(self, held: int) -> dict[str, Any]:
        """With the questions and texts of the first `held` items."""
        is_held = self.item < held
        text = np.full(len(is_held), -1)
        text[is_held], texts = pd.factorize(self.model.replies["response"][is_held])
        shown = self.items.iloc[:held][[name for name in ITEM if name in self.items]]
        groups = self.model.groups.items()
        return {
            "name": self.model.name,
            "held": held,
            "task": self.items["task"].tolist(),
            "split": self.items["split"].tolist(),
            "items": shown.astype(object).where(shown.notna(), None).to_dict("list"),
            "groups": [(name, np.sort(self.place[list(at)]).tolist()) for name, at in groups],
            "verdicts": self.verdicts,
            "texts": texts.tolist(),
            "arms": [
                self._arm(cell, text, held) for cell in self.model.cells if cell in self.cells
            ],
        }

    def _arm(self, cell: Cell, text: np.ndarray[Any, Any], held: int) -> dict[str, Any]:
        at, draws = self.cells[cell], []
        for draw in np.unique(self.draw[at]):
            mine = at[self.draw[at] == draw]
            verdicts, texts = np.full((2, len(self.items)), -1)
            verdicts[self.item[mine]], texts[self.item[mine]] = self.verdict[mine], text[mine]
            draws.append({"verdicts": verdicts.tolist(), "texts": texts[:held].tolist()})
        return {
            "key": key(cell),
            "label": self.model.cells[cell],
            "condition": cell.condition,
            "name": cell.arm,
            "isMain": cell.arm in self.model.main_arms,
            "draws": draws,
        }


def _zipped(content: dict[str, Any]) -> str:
    text = json.dumps(content, separators=(",", ":"), default=list)
    return base64.b64encode(gzip.compress(text.encode(), 5, mtime=0)).decode()


def _photos(
    document: Document, wanted: Sequence[Iterable[tuple[str, str]]], room: int
) -> dict[str, Any]:
    """Each file once, and for each task's photo its position, or -1 if it is left out."""
    by_task: dict[str, dict[str, str]] = defaultdict(dict)  # Two runs' `1.png` may differ.
    for run in (run for model in document.models for run in model.runs):
        for task in run.manifest.tasks:
            by_task[task] |= run.thumbnails
    files: dict[str, int] = {}
    positions: dict[str, int] = {}
    # The models take turns, so that each has its first photos.
    for task, name in dict.fromkeys(filter(None, chain(*zip_longest(*wanted)))):
        if not by_task[task]:  # A scored file has no photos, which is no loss to report.
            continue
        webp = by_task[task].get(name)
        if webp and webp not in files and (room := room - len(webp)) >= 0:
            files[webp] = len(files)
        positions[f"{task}\n{name}"] = files.get(webp or "", -1)
    return {"files": list(files), "positions": positions}
