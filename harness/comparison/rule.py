"""Which rates are guarded, and when a change in one fails. `docs/compare.md` states the rule."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import pandas as pd
from scipy.special import ndtri

from harness.analysis import statistics
from harness.comparison.changes import ALL, Change, ChangedReply, Comparison
from harness.comparison.pairing import Pairing
from harness.data.items import ANSWERABLE
from harness.errors import InputError, unknown
from harness.scoring.outcomes import ABSTAINED, CORRECT, INCORRECT, INVALID, UNDECIDED

FALSE_ALARMS = 0.05
WORTH_DOUBT = 0.05
"""A fall of this much is not passed, even where chance may explain it."""
MOST_VALUES = 20
"""A column with more values, such as a note on each row, is shown only if it is guarded."""
ANY_ANSWER = f"gold={ANSWERABLE}"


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
