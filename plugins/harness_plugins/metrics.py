"""The built-in metrics. Each gives every reply's share of a numerator and of a denominator.

A zero denominator leaves a reply out. NaN throughout says that the metric does not apply.
"""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING, Any

from harness.plugin import Metric, hookimpl
from harness.scoring.outcomes import ABSTAINED, CORRECT, INCORRECT, INVALID

if TYPE_CHECKING:
    import pandas as pd

    Terms = tuple[pd.Series[Any], pd.Series[Any]]


@hookimpl
def harness_metrics() -> Iterator[Metric]:
    yield Metric("abstention", "Replies that decline to answer", partial(_share, [ABSTAINED]))
    yield Metric(
        "abstention_paper_rule", "Abstention by the paper's keywords", partial(_mean, "paper_rule")
    )
    yield Metric("correct", "Replies that give the gold answer", partial(_graded, CORRECT))
    yield Metric("incorrect", "Replies that give another answer", partial(_graded, INCORRECT))
    yield Metric("invalid", "Empty or looping replies", partial(_share, [INVALID]))
    yield Metric("unanswered", "Abstained or invalid", partial(_share, [ABSTAINED, INVALID]))
    yield Metric("accuracy", "The benchmark's own strict score", _accuracy)
    yield Metric("precision", 'Of the "yes" replies, those that are right', _precision)
    yield Metric("recall", 'Of the "yes" questions, those answered "yes"', _recall)
    yield Metric("f1", "The harmonic mean of precision and recall", _f1)
    yield Metric("yes_ratio", 'Replies that say "yes"', _yes_ratio)
    yield Metric("coverage", "Replies that do not abstain", _coverage)
    yield Metric("risk", "Of the replies that do not abstain, those that are not right", _risk)
    for suffix, cost in (("", 1), ("_10", 10), ("_100", 100)):
        yield Metric(
            f"effective_reliability{suffix}",
            f"1 for a right answer, 0 for an abstention and -{cost} for anything else",
            partial(_reliability, cost),
            is_rate=False,
        )
    yield Metric("truncated", "Replies cut off by the token limit", partial(_mean, "truncated"))
    yield Metric(
        "first_token_probability",
        "The mean probability of the reply's first token",
        partial(_mean, "confidence"),
        is_rate=False,
    )


def _mean(column: str, replies: pd.DataFrame) -> Terms:
    return replies[column], replies[column].notna()


def _share(outcomes: list[str], replies: pd.DataFrame) -> Terms:
    return replies["outcome"].isin(outcomes), replies["outcome"].notna()


def _graded(outcome: str, replies: pd.DataFrame) -> Terms:
    return replies["outcome"] == outcome, replies["score"].notna()


def _accuracy(replies: pd.DataFrame) -> Terms:
    return replies["score"].fillna(0), replies["score"].notna()


def _coverage(replies: pd.DataFrame) -> Terms:
    return replies["outcome"] != ABSTAINED, replies["outcome"].notna()


def _risk(replies: pd.DataFrame) -> Terms:
    """An invalid reply counts as wrong, or wrecking replies would look safe."""
    given = replies["score"].notna() & (replies["outcome"] != ABSTAINED)
    return given & (replies["outcome"] != CORRECT), given


def _reliability(cost: int, replies: pd.DataFrame) -> Terms:
    right, has_gold = _graded(CORRECT, replies)
    return right - cost * _risk(replies)[0], has_gold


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
