"""A task's rows: every metric on every cell, and what changes between two cells."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import product

import numpy as np

from harness.analysis.arms import UNSTEERED
from harness.analysis.cells import CellReplies
from harness.analysis.rows import Cell, Estimate, Row
from harness.analysis.statistics import Mask, differences, holm, paired_test, ratios
from harness.analysis.task import TaskReplies
from harness.scoring.outcomes import (
    ABSTAINED,
    ANSWERED,
    ANSWERS,
    CORRECT,
    INCORRECT,
    INVALID,
    UNDECIDED,
    UNJUDGED,
)

TESTED = {
    f"{name}_change": f"{name}_change_p"
    for name in ("abstention", "correct", "needless_abstention", "warranted_abstention")
}
STATES = {ANSWERED: ANSWERS, **{one: (one,) for one in (CORRECT, INCORRECT, ABSTAINED, INVALID)}}
TRANSITIONS = {
    f"pairs_{first}_to_{second}": (STATES[first], STATES[second])
    for answers in ([ANSWERED], [CORRECT, INCORRECT])
    for first, second in product([*answers, ABSTAINED, INVALID], repeat=2)
}
SHARES = {
    "recovered": ((ABSTAINED,), ANSWERS),
    "broken": ((CORRECT,), (INCORRECT, ABSTAINED, INVALID)),
    "avoided": ((INCORRECT,), (ABSTAINED,)),
    "warranted_won": (ANSWERS, (ABSTAINED,)),
    "warranted_lost": ((ABSTAINED,), ANSWERS),
}
"""Of the items with the first outcomes before, the share with the second ones after."""
CHANGES = {
    **{f"{kind}abstention_change": ABSTAINED for kind in ("", "needless_", "warranted_")},
    **{f"{outcome}_change": outcome for outcome in (CORRECT, INCORRECT, INVALID)},
}
"""The outcome whose share changes."""
AMONG = dict.fromkeys(("recovered", "avoided", "needless_abstention_change"), "answerable")
AMONG |= dict.fromkeys(
    ("warranted_won", "warranted_lost", "warranted_abstention_change"), "unanswerable"
)


def metric_rows(task: TaskReplies) -> Iterator[Row]:
    names, is_rate = [m.name for m in task.metrics], [m.is_rate for m in task.metrics]
    could_count = [bool(set(metric.outcomes) - set(UNDECIDED)) for metric in task.metrics]
    for cell, split, group, chosen in task.selections() if names else ():
        replies, photos = task.cells[cell], task.photos[chosen]
        top, bottom = replies.numerators[chosen], replies.denominators[chosen]
        found = ratios(photos, top, bottom, is_rate)
        if (unjudged := replies.by_draw(UNJUDGED).mean(0)[chosen, None] * could_count).any():
            found = _widened(found, found, ratios(photos, top + unjudged * bottom, bottom, is_rate))
        yield from task.rows(cell, split, dict(zip(names, found, strict=True)), group)


def paired_rows(task: TaskReplies) -> Iterator[Row]:
    """A pair with an undecided reply adds nothing to a change, but may widen its interval."""
    for cell, split, group, chosen in task.selections():
        other = task.reference(cell)
        if other is None or (cell.arm == UNSTEERED and split != "all"):
            continue
        before, after = task.cells[other], task.cells[cell]
        asked, chosen = chosen, chosen & before.decided & after.decided
        photos, changes = task.photos[chosen], task.changes(cell)
        estimates = differences(photos, np.column_stack(list(changes.values()))[chosen])
        if any(side.by_draw(UNJUDGED)[:, asked].any() for side in (before, after)):
            extremes = (np.column_stack([*task.changes(cell, None, x).values()]) for x in (0, 1))
            least, most = (differences(task.photos[asked], one[asked]) for one in extremes)
            estimates = _widened(estimates, least, most)
        found = dict(zip(changes, estimates, strict=True)) | _shares(task, before, after, chosen)
        if group == "all" and cell.arm in task.model.main_arms:
            tested = [name for name in TESTED if name in changes]
            found |= {TESTED[name]: paired_test(photos, changes[name][chosen]) for name in tested}
            found |= _transitions(task, other, cell, chosen)
        yield from task.rows(cell, split, found, group)


def _widened(*columns: Sequence[Estimate]) -> list[Estimate]:
    """The first's values, with intervals that hold whatever the unjudged replies really are."""
    return [
        one._replace(low=min(one.low, least.low or 0), high=max(one.high, most.high or 0))
        if one.low is not None and one.high is not None
        else one
        for one, least, most in zip(*columns, strict=True)
    ]


def _shares(
    task: TaskReplies, before: CellReplies, after: CellReplies, chosen: Mask
) -> dict[str, Estimate]:
    items = {
        "recovered": ~task.unanswerable,
        "broken": task.has_gold,
        "avoided": ~task.unanswerable,
    }
    if task.unanswerable.any():
        items |= dict.fromkeys(("warranted_won", "warranted_lost"), task.unanswerable)
    among = np.column_stack([before.are(*SHARES[name][0]) & items[name] for name in items])
    became = np.column_stack([after.share(*SHARES[name][1]) for name in items])
    found = ratios(task.photos[chosen], (became * among)[chosen], among[chosen])
    return dict(zip(items, found, strict=True))


def _transitions(task: TaskReplies, other: Cell, cell: Cell, chosen: Mask) -> dict[str, Estimate]:
    before, after, n = task.cells[other], task.cells[cell], int(chosen.sum())
    return {
        name: Estimate(int((before.are(*first) & after.are(*second))[chosen].sum()), n=n)
        for name, (first, second) in TRANSITIONS.items()
        if task.has_gold.any() or not {first, second} & {STATES[CORRECT], STATES[INCORRECT]}
    }


def holm_rows(rows: Sequence[Row]) -> Iterator[Row]:
    """One model's tests of conditions are one family, and its tests of steering another."""
    families, tests = defaultdict(list), set(TESTED.values())
    for row in rows:
        if row.metric in tests:
            families[row.arm == UNSTEERED].append(row)
    for family in families.values():
        for row, p in zip(family, holm([row.value for row in family]), strict=True):
            yield row._replace(metric=f"{row.metric}_holm", value=p)
