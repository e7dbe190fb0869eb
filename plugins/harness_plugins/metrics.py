"""The built-in metrics. Each gives every reply's share of a numerator and of a denominator.

A zero denominator leaves a reply out. NaN throughout says that the metric does not apply.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from operator import itemgetter
from typing import TYPE_CHECKING, Any

from harness.plugin import Metric, hookimpl
from harness.scoring.outcomes import (
    ABSTAINED,
    ANSWERS,
    CORRECT,
    FAILED,
    INCORRECT,
    INVALID,
    TRUNCATED,
    UNDECIDED,
    UNJUDGED,
)

if TYPE_CHECKING:
    import pandas as pd

    Terms = tuple[pd.Series[Any], pd.Series[Any]]

COSTS = {
    "effective_reliability": 1,
    "effective_reliability_10": 10,
    "effective_reliability_100": 100,
}
"""What a wrong answer costs, where a right one earns 1."""
YES_NO: dict[str, tuple[str, Callable[[Any, Any], Terms]]] = {
    "precision": ("Right, of the replies that say yes", lambda said, gold: (said * gold, said)),
    "recall": ("Right, where the gold is yes", lambda said, gold: (said * gold, gold)),
    "f1": ("The harmonic mean of those", lambda said, gold: (2 * said * gold, said + gold)),
    "yes_ratio": ("Replies that say yes", lambda said, gold: (said, gold.notna())),
}
"""From whether the reply and the gold say yes, as 0 or 1."""


@hookimpl
def harness_metrics() -> Iterator[Metric]:
    return (replace(metric, is_listed=False) for metric in _metrics())


def _metrics() -> Iterator[Metric]:
    yield _rate("abstention", "Replies that decline to answer", _all, ABSTAINED)
    for name, kind in (("needless", "answerable"), ("warranted", "unanswerable")):
        summary, among = f"Abstained, among {kind} questions", partial(_with_gold, kind)
        yield replace(_rate(f"{name}_abstention", summary, among, ABSTAINED), among=kind)
    yield _mean("abstention_paper_rule", "Abstention by the paper's keywords", "paper_rule")
    yield _rate("correct", "Replies that give the gold answer", itemgetter("has_gold"), CORRECT)
    yield _rate("incorrect", "Replies that give another answer", itemgetter("has_gold"), INCORRECT)
    yield _rate("invalid", "Empty or looping replies", _all, INVALID)
    yield _rate("unanswered", "Abstained or invalid", _all, ABSTAINED, INVALID)
    for name, outcome in (("cut_off", TRUNCATED), (UNJUDGED, UNJUDGED), (FAILED, FAILED)):
        yield _rate(name, f"Replies that are {outcome}", partial(_all_if_any, outcome), outcome)
    yield Metric("accuracy", "The benchmark's own strict score", _accuracy)
    for name, (summary, terms) in YES_NO.items():
        yield Metric(name, summary, partial(_yes_no, terms))
    yield _rate("coverage", "Replies that do not abstain", _decided, *ANSWERS, INVALID)
    # An invalid reply counts as wrong, or wrecking replies would look safe.
    yield _rate("risk", "Of those, the replies that are not right", _given, INCORRECT, INVALID)
    for name, cost in COSTS.items():
        summary = f"1 if right or rightly abstained, 0 if needlessly, else -{cost}"
        yield Metric(name, summary, partial(_reliability, cost), is_rate=False)
    yield _mean("truncated", "Replies that reach the token limit", "truncated")
    summary = "The mean probability of the reply's first token"
    yield replace(_mean("first_token_probability", summary, "confidence"), is_rate=False)


def _rate(name: str, summary: str, among: Callable[[pd.DataFrame], Any], *outcomes: str) -> Metric:
    """The share with these outcomes, of the replies for which `among` gives 1."""

    def terms(replies: pd.DataFrame) -> Terms:
        return replies["outcome"].isin(outcomes) * (counted := among(replies)), counted

    return Metric(name, summary, terms, outcomes=outcomes)


def _mean(name: str, summary: str, column: str) -> Metric:
    return Metric(name, summary, lambda replies: (replies[column], replies[column].notna()))


def _all(replies: pd.DataFrame) -> pd.Series[bool]:
    return replies["outcome"].notna()


def _all_if_any(outcome: str, replies: pd.DataFrame) -> pd.Series[Any]:
    return _all(replies) * (1 if replies["outcome"].eq(outcome).any() else math.nan)


def _with_gold(kind: str, replies: pd.DataFrame) -> pd.Series[Any]:
    among = replies["has_gold"] & (replies["unanswerable"] == (kind == "unanswerable"))
    return among * (1 if among.any() else math.nan)


def _decided(replies: pd.DataFrame) -> pd.Series[bool]:
    """With gold, if any has, as for risk and reliability."""
    has_gold = replies["has_gold"]
    return ~replies["outcome"].isin(UNDECIDED) & (has_gold | (not has_gold.any()))


def _given(replies: pd.DataFrame) -> pd.Series[bool]:
    return replies["has_gold"] & ~replies["outcome"].isin([*UNDECIDED, ABSTAINED])


def _accuracy(replies: pd.DataFrame) -> Terms:
    return replies["score"].fillna(0), replies["has_gold"]


def _reliability(cost: int, replies: pd.DataFrame) -> Terms:
    outcome = replies["outcome"]
    right = (outcome == CORRECT) | (replies["unanswerable"] & (outcome == ABSTAINED))
    wrong = _given(replies) & outcome.isin([INCORRECT, INVALID])
    return right - cost * wrong, _decided(replies) & replies["has_gold"]


def _yes_no(terms: Callable[[Any, Any], Terms], replies: pd.DataFrame) -> Terms:
    applies = replies["gold_verdict"].notna()
    yeses = ((replies[name] == "yes").astype(float) for name in ("verdict", "gold_verdict"))
    return terms(*(yes.where(applies) for yes in yeses))
