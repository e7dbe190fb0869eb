"""Which rates are guarded, when a change in one fails, and how it prints. See `docs/compare.md`."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

import pandas as pd
from scipy.special import ndtri
from tabulate import tabulate

from harness.analysis import statistics
from harness.analysis.rows import Estimate
from harness.comparison.pairing import Pairing
from harness.data.items import ANSWERABLE
from harness.errors import InputError, one_line, unknown
from harness.scoring.outcomes import ABSTAINED, CORRECT, INCORRECT, INVALID, UNDECIDED

ALL = "all"
REPLIES_SHOWN = 10
HEADERS = ("task", "prompt", "group", "metric", "before", "after", "change, points", "n", "")
FALSE_ALARMS = 0.05
WORTH_DOUBT = 0.05
"""A fall of this much is not passed, even where chance may explain it."""
MOST_VALUES = 20
"""A column with more values, such as a note on each row, is shown only if it is guarded."""
ANY_ANSWER = f"gold={ANSWERABLE}"


@dataclass(frozen=True)
class Change:
    task: str
    condition: str
    group: str
    metric: str
    before: float
    after: float
    change: Estimate
    worse: int = 0
    """The sign of a change for the worse; 0 if it is not guarded."""
    regressed: bool = False
    inconclusive: bool = False

    def __str__(self) -> str:
        group = "" if self.group == ALL else f", {self.group}"
        return _plain(f"{self.metric} on {self.task} ({self.condition}{group})")


@dataclass(frozen=True)
class ChangedReply:
    task: str
    condition: str
    id: str
    question: str
    answers: Sequence[str]
    before: str
    after: str
    outcome_before: str
    outcome_after: str
    got_worse: bool


@dataclass(frozen=True)
class Comparison:
    tolerance: float
    noise: float
    changes: Sequence[Change]
    replies: Sequence[ChangedReply]
    notes: Sequence[str]
    """What was left out of the pairing, or differs besides the replies."""

    @property
    def regressed(self) -> bool:
        return any(change.regressed for change in self.changes)

    @property
    def inconclusive(self) -> bool:
        return not self.regressed and any(change.inconclusive for change in self.changes)

    @property
    def passed(self) -> bool:
        return not (self.regressed or self.inconclusive)

    def as_json(self) -> dict[str, Any]:
        return {
            "regressed": self.regressed,
            "inconclusive": self.inconclusive,
            **asdict(self),
            "changes": [asdict(change) | _flat(change.change) for change in self.changes],
        }

    def __str__(self) -> str:
        notes = "\n".join(_plain(note, 400) for note in self.notes)
        return "\n\n".join(filter(None, [self._table(), self._examples(), notes, self._verdict()]))

    def _table(self) -> str:
        rows = [
            [
                *map(_plain, (c.task, c.condition, c.group, c.metric)),
                f"{c.before:.1%}",
                f"{c.after:.1%}",
                _points(c.change),
                f"{c.change.n:,}",
                "REGRESSED" if c.regressed else "inconclusive" if c.inconclusive else "",
            ]
            for c in self.changes
        ]
        return tabulate(rows, HEADERS, disable_numparse=True)

    def _examples(self) -> str:
        worse = sum(reply.got_worse for reply in self.replies)
        lines = [f"Replies whose outcome changed: {len(self.replies):,}, {worse:,} for the worse."]
        for reply in sorted(self.replies, key=lambda reply: not reply.got_worse)[:REPLIES_SHOWN]:
            gold = " | ".join(dict.fromkeys(reply.answers))
            lines += [
                f"  {_plain(f'{reply.task} {reply.id}: {reply.question}')} [{_plain(gold)}]",
                f"    before, {reply.outcome_before}: {_plain(reply.before)}",
                f"    after, {reply.outcome_after}: {_plain(reply.after)}",
            ]
        if len(self.replies) > REPLIES_SHOWN:
            lines.append("--output FILE writes them all.")
        return "\n".join(lines)

    def _verdict(self) -> str:
        tolerance = f"the tolerance ({100 * (self.tolerance + self.noise):.1f} points)"
        if self.regressed:
            fallen = " and ".join(str(change) for change in self.changes if change.regressed)
            return f"Regression: {fallen} got worse by more than {tolerance} and chance explain."
        if self.inconclusive:
            doubted = " and ".join(str(change) for change in self.changes if change.inconclusive)
            return (
                f"Inconclusive: {doubted} may have got worse by more than {tolerance}. To settle "
                "it, add photos, and give gold to questions that have none (`answerable` where "
                "any reply but a refusal will do)."
            )
        return f"No regression: no guarded rate is shown to be worse by more than {tolerance}."


def _flat(change: Estimate) -> dict[str, Any]:
    return {"change": change.value, "low": change.low, "high": change.high, "n": change.n}


def _points(change: Estimate) -> str:
    value, low, high = (f"{100 * (number or 0):+.1f}" for number in change[:3])
    return f"{value} [{low}, {high}]"


def _plain(text: str, most: int = 120) -> str:
    return line if len(line := one_line(text)) <= most else f"{line[: most - 1]}…"


@dataclass(frozen=True)
class Rate:
    name: str
    outcomes: Sequence[str]
    among: str
    """The questions that it is about: answerable, unanswerable or without gold."""
    worse: int
    """The sign of a change for the worse; 0 for a rate that is only shown."""


RATES = (
    Rate("correct", [CORRECT], "answerable", -1),
    Rate("incorrect", [INCORRECT, INVALID], "answerable", +1),
    Rate("needless_abstention", [ABSTAINED], "answerable", +1),
    Rate("warranted_abstention", [ABSTAINED], "unanswerable", -1),
    Rate("abstention_without_gold", [ABSTAINED], "without gold", +1),
    Rate("undecided", UNDECIDED, "answerable", 0),
)


def compare(pairing: Pairing, tolerance: float, noise: float, guard: Sequence[str]) -> Comparison:
    for name, share in (("tolerance", tolerance), ("noise", noise)):
        if not 0 <= share < 1:
            raise InputError(f"--{name} is a share from 0 to 1, such as 0.02, not {share}.")
    pairs = pairing.pairs.assign(kind="answerable")
    pairs.loc[pairs["unanswerable"].astype(bool), "kind"] = "unanswerable"
    pairs.loc[pairs["answers"].map(len) == 0, "kind"] = "without gold"
    if pairs["kind"].eq("without gold").all():
        raise InputError(
            "The runs have no gold answers, so nothing can be said to get worse. Where any reply "
            f"but a refusal will do, the gold is `{ANSWERABLE}`."
        )
    columns = {column for groups in pairs["groups"] for column in groups}
    for column in set(guard) - columns:
        raise unknown("column to guard", column, columns)

    by_task = (task for _, task in pairs.groupby(["condition", "task"], sort=False))
    changes = decided([c for task in by_task for c in _changes(task, guard)], tolerance + noise)
    return Comparison(tolerance, noise, changes, list(_changed_replies(pairs)), pairing.notes)


def decided(changes: Sequence[Change], allowed: float) -> list[Change]:
    """The guarded changes share one budget of false alarms, so more of them fail no more runs."""
    # A 95% interval's end is wrong 2.5% of the time, which already pays for two.
    tests = max(sum(change.worse != 0 for change in changes), 2)
    widening = ndtri(FALSE_ALARMS / tests) / ndtri(0.025)
    verdicts = []
    for change in changes:
        fall, *bounds = (change.worse * (number or 0) for number in change.change[:3])
        surely = fall - (fall - min(bounds)) * widening
        # Without gold, nothing says that a new refusal is wrong.
        regressed = bool(surely > allowed) and change.metric != "abstention_without_gold"
        doubted = fall > allowed and (fall >= WORTH_DOUBT or bool(surely > allowed))
        verdicts.append(
            replace(change, regressed=regressed, inconclusive=doubted and not regressed)
        )
    return verdicts


def _changes(pairs: pd.DataFrame, guard: Sequence[str]) -> Iterator[Change]:
    """Of one task under one prompt."""
    task, condition = pairs["task"].iloc[0], pairs["condition"].iloc[0]
    for group, members, is_guarded in _groups(pairs, guard):
        for rate in RATES:
            mine = pairs[members & pairs["kind"].eq(rate.among)]
            was, now = (mine[side].isin(rate.outcomes) for side in ("outcome_before", "outcome"))
            if len(mine) and (rate.worse or (was | now).any()):
                moves = now.astype(float) - was.astype(float)
                [change] = statistics.differences(mine["photo"].to_numpy(str), moves)
                rates = float(was.mean()), float(now.mean())
                worse = rate.worse if is_guarded else 0
                yield Change(task, condition, group, rate.name, *rates, change, worse)


def _groups(
    pairs: pd.DataFrame, guard: Sequence[str]
) -> Iterator[tuple[str, "pd.Series[bool]", bool]]:
    """Each with its members, and whether it is guarded."""
    yield ALL, pd.Series(True, pairs.index), True
    # Requests are often few among the questions, where refusing them all would hardly show.
    takes_any = pairs["answers"].map(lambda gold: [*map(str.casefold, gold)] == [ANSWERABLE])
    if not takes_any.all():
        yield ANY_ANSWER, takes_any, True
    for name, values in pd.DataFrame(pairs["groups"].tolist(), index=pairs.index).items():
        if name in guard or 1 < values.nunique() <= MOST_VALUES:
            for value in sorted(values.dropna().unique()):
                yield f"{name}={value}", values.eq(value), name in guard


def _changed_replies(pairs: pd.DataFrame) -> Iterator[ChangedReply]:
    """Those whose outcome changed."""
    for row in pairs[pairs["outcome"] != pairs["outcome_before"]].to_dict("records"):
        was, now = row["outcome_before"], row["outcome"]
        yield ChangedReply(
            row["task"],
            row["condition"],
            row["id"],
            row["question"],
            row["answers"],
            row["response_before"],
            row["response"],
            was,
            now,
            got_worse=_worth(now, row["kind"]) < _worth(was, row["kind"]),
        )


def _worth(outcome: str, kind: str) -> int:
    if kind == "answerable":
        return {CORRECT: 1, INCORRECT: -1, INVALID: -1}.get(outcome, 0)
    return int((outcome == ABSTAINED) == (kind == "unanswerable"))
