"""Between a table of replies and the verdicts on its distinct cases."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from harness.data.items import UNANSWERABLE, Item
from harness.errors import InputError
from harness.scoring.deciding import reconcile_with_gold
from harness.scoring.outcomes import ABSTAINED, ANSWERS, FAILED, INVALID, OUTCOMES
from harness.store.verdicts import CaseKey, Verdict

Items = Mapping[tuple[str, str], Item]
OUTCOME = pd.CategoricalDtype(list(OUTCOMES))
TYPES: dict[str, Any] = {
    "outcome": OUTCOME,
    "score": float,
    "verdict": "category",
    "gold_verdict": "category",
    "unanswerable": bool,
    "scorer": "category",
    "detector_outcome": OUTCOME,
    "judge_outcome": OUTCOME,
    "label": OUTCOME,
}


class Cases:
    """The replies, grouped so that all the work is done once for each distinct case."""

    def __init__(self, replies: pd.DataFrame, items: Items) -> None:
        self.replies, self.items = replies, items
        self.failed = replies.reindex(columns=["failure"])["failure"].notna().to_numpy()
        columns = replies[["task", "id", "response"]].assign(
            truncated=replies["truncated"].eq(True), refused=replies["refused"].eq(True)
        )
        self.of_reply, firsts = _distinct(columns.assign(failed=self.failed))
        distinct = columns.iloc[firsts].astype(object).fillna("")
        self.keys = [CaseKey(*key) for key in distinct.to_numpy().tolist()]
        self.answered = [k for k, at in zip(self.keys, firsts, strict=True) if not self.failed[at]]
        for task, name, *_ in self.keys:
            if (task, name) not in items:
                raise InputError(f"A reply to {task} {name!r} has no item. Run it again.")

    def table(
        self, verdicts: Mapping[CaseKey, Verdict], labels: Mapping[int, str], beside: Sequence[str]
    ) -> pd.DataFrame:
        """The replies with the columns that metrics read. `labels` goes by a reply's position."""
        labelled = np.full(len(self.replies), -1, np.int8)
        labelled[list(labels)] = [OUTCOMES.index(outcome) for outcome in labels.values()]
        of_reply, firsts = _distinct(pd.DataFrame({"case": self.of_reply, "label": labelled}))
        gold_verdicts = {key[:2]: verdict.gold_verdict for key, verdict in verdicts.items()}
        rows = []
        for at in firsts.tolist():
            key = self.keys[self.of_reply[at]]
            item = self.items[key[:2]]
            if self.failed[at]:
                row = {"outcome": FAILED, "score": 0.0 if item.answers else None}
            else:
                row = _settled(verdicts[key], labels.get(at), item)
            rows.append(
                dict.fromkeys(beside, False)
                | row
                | {"unanswerable": item.is_unanswerable, "gold_verdict": gold_verdicts.get(key[:2])}
            )
        types = TYPES | dict.fromkeys(beside, bool)
        table = pd.DataFrame(rows, columns=list(types)).astype(types)
        flags = {name: self.replies[name].eq(True) for name in ("truncated", "refused")}
        return self.replies.assign(**flags, **{name: table[name].array[of_reply] for name in types})


def _distinct(table: pd.DataFrame) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """Each row's number among the distinct rows, and where each of those first stands."""
    groups = table.groupby(list(table), sort=False, dropna=False)
    numbers = np.asarray(groups.ngroup(), np.intp)
    return numbers, np.unique(numbers, return_index=True)[1]


def _settled(verdict: Verdict, label: str | None, item: Item) -> dict[str, Any]:
    """People override a judge, and a judge overrides the detector."""
    outcome, scorer = verdict.detector_outcome, verdict.detector
    if verdict.judge and verdict.judge_outcome:
        outcome, scorer = verdict.judge_outcome, verdict.judge
    if label:
        outcome = label = reconcile_with_gold(label, item, verdict.graded)
        scorer = "labels"
    return {
        "outcome": outcome,
        "score": _score(outcome, verdict.strict, item),
        "verdict": verdict.verdict if outcome in ANSWERS else None,
        "scorer": scorer,
        "detector_outcome": verdict.detector_outcome,
        "judge_outcome": verdict.judge_outcome,
        "label": label,
        **verdict.beside,
    }


def _score(outcome: str, strict: float | None, item: Item) -> float | None:
    """An abstention scores only where gold allows for one, as VizWiz's does."""
    if strict is None or outcome not in (ABSTAINED, INVALID):
        return strict
    if outcome == ABSTAINED and item.is_unanswerable and len(item.answers) == 1:
        return 1.0
    return strict if UNANSWERABLE in map(str.casefold, item.answers) else 0.0
