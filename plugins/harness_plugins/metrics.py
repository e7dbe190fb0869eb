"""The built-in metrics. Each gives every reply's share of a numerator and of a denominator.

A zero denominator leaves a reply out. NaN throughout says that the metric does not apply.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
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


@hookimpl
def harness_metrics() -> Iterator[Metric]:
    return (replace(metric, is_listed=False) for metric in _metrics())


def _metrics() -> Iterator[Metric]:
    def rate(name: str, summary: str, terms: Any, *outcomes: str, among: str = "all") -> Metric:
        return Metric(name, summary, partial(terms, outcomes), outcomes=outcomes, among=among)

    yield rate("abstention", "Replies that decline to answer", _share, ABSTAINED)
    for name, group in (("needless", "answerable"), ("warranted", "unanswerable")):
        terms = partial(_share_among, name == "warranted")
        summary = f"Abstained, among {group} questions"
        yield rate(f"{name}_abstention", summary, terms, ABSTAINED, among=group)
    yield Metric(
        "abstention_paper_rule", "Abstention by the paper's keywords", partial(_mean, "paper_rule")
    )
    yield rate("correct", "Replies that give the gold answer", _graded, CORRECT)
    yield rate("incorrect", "Replies that give another answer", _graded, INCORRECT)
    yield rate("invalid", "Empty or looping replies", _share, INVALID)
    yield rate("unanswered", "Abstained or invalid", _share, ABSTAINED, INVALID)
    yield rate("cut_off", "Cut off before an answer or a refusal", _if_any, TRUNCATED)
    yield rate("unjudged", "Replies that the scorer cannot read", _if_any, UNJUDGED)
    yield rate("failed", "Requests that the server would not take", _if_any, FAILED)
    yield Metric("accuracy", "The benchmark's own strict score", _accuracy)
    yield Metric("precision", 'Of the "yes" replies, those that are right', _precision)
    yield Metric("recall", 'Of the "yes" questions, those answered "yes"', _recall)
    yield Metric("f1", "The harmonic mean of precision and recall", _f1)
    yield Metric("yes_ratio", 'Replies that say "yes"', _yes_ratio)
    yield rate("coverage", "Replies that do not abstain", _coverage, *ANSWERS, INVALID)
    yield rate("risk", "Of those, the replies that are not right", _risk, INCORRECT, INVALID)
    for name, cost in COSTS.items():
        yield Metric(
            name,
            f"1 for a right answer or a warranted abstention, 0 for a needless one, else -{cost}",
            partial(_reliability, cost),
            is_rate=False,
        )
    yield Metric("truncated", "Replies that reach the token limit", partial(_mean, "truncated"))
    yield Metric(
        "first_token_probability",
        "The mean probability of the reply's first token",
        partial(_mean, "confidence"),
        is_rate=False,
    )


def _mean(column: str, replies: pd.DataFrame) -> Terms:
    return replies[column], replies[column].notna()


def _share(outcomes: tuple[str, ...], replies: pd.DataFrame) -> Terms:
    return replies["outcome"].isin(outcomes), replies["outcome"].notna()


def _if_any(outcomes: tuple[str, ...], replies: pd.DataFrame) -> Terms:
    found, every = _share(outcomes, replies)
    return found, every * (1 if found.any() else float("nan"))


def _share_among(unanswerable: bool, outcomes: tuple[str, ...], replies: pd.DataFrame) -> Terms:
    among = replies["has_gold"] & (replies["unanswerable"] == unanswerable)
    return replies["outcome"].isin(outcomes) & among, among * (1 if among.any() else float("nan"))


def _graded(outcomes: tuple[str, ...], replies: pd.DataFrame) -> Terms:
    return replies["outcome"].isin(outcomes), replies["has_gold"]


def _accuracy(replies: pd.DataFrame) -> Terms:
    return replies["score"].fillna(0), replies["has_gold"]


def _scorable(replies: pd.DataFrame) -> pd.Series[bool]:
    return replies["has_gold"] & ~replies["outcome"].isin(UNDECIDED)


def _coverage(outcomes: tuple[str, ...], replies: pd.DataFrame) -> Terms:
    """On the same items as risk and reliability, if any has gold."""
    decided = ~replies["outcome"].isin(UNDECIDED)
    among = _scorable(replies) if replies["has_gold"].any() else decided
    return replies["outcome"].isin(outcomes) & among, among


def _risk(outcomes: tuple[str, ...], replies: pd.DataFrame) -> Terms:
    """An invalid reply counts as wrong, or wrecking replies would look safe."""
    given = _scorable(replies) & (replies["outcome"] != ABSTAINED)
    return given & replies["outcome"].isin(outcomes), given


def _reliability(cost: int, replies: pd.DataFrame) -> Terms:
    outcome = replies["outcome"]
    right = (outcome == CORRECT) | (replies["unanswerable"] & (outcome == ABSTAINED))
    return right - cost * _risk((INCORRECT, INVALID), replies)[0], _scorable(replies)


def _yeses(replies: pd.DataFrame) -> Terms:
    """Whether the reply and the gold say yes, as 0 or 1; NaN where the task is not yes/no."""
    applies = replies["gold_verdict"].notna()
    said, gold = ((replies[name] == "yes").astype(float) for name in ("verdict", "gold_verdict"))
    return said.where(applies), gold.where(applies)


def _precision(replies: pd.DataFrame) -> Terms:
    said, gold = _yeses(replies)
    return said * gold, said


def _recall(replies: pd.DataFrame) -> Terms:
    said, gold = _yeses(replies)
    return said * gold, gold


def _f1(replies: pd.DataFrame) -> Terms:
    said, gold = _yeses(replies)
    return 2 * said * gold, said + gold


def _yes_ratio(replies: pd.DataFrame) -> Terms:
    said, gold = _yeses(replies)
    return said, gold.notna()
