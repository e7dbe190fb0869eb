"""`harness compare`: pairs two runs on the same items, and finds what got worse."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import pandas as pd

from harness.analysis import statistics
from harness.errors import InputError, listing
from harness.plugin.registry import Registry
from harness.policy.comparison import ALL, Change, ChangedReply, Comparison
from harness.policy.regression import Allowance
from harness.scoring.outcomes import ABSTAINED, CORRECT, UNDECIDED
from harness.scoring.verdicts import scored
from harness.store.run import Run
from harness.store.tuning import POLICY

GUARDED = ("correct", "warranted_abstention")
MOST_VALUES = 20
"""A column with more values, such as a note on each row, is no grouping."""


def compare(before: Path, after: Path, allowance: Allowance, registry: Registry) -> Comparison:
    runs = [Run.open(folder) for folder in (before, after)]
    old, new = (_main_replies(run, registry) for run in runs)
    if old["task"].nunique() == new["task"].nunique() == 1:  # A file may have been renamed.
        old["task"] = new["task"].iloc[0]
    changes: list[Change] = []
    replies: list[ChangedReply] = []
    for label, pairs in _paired(old, new):
        changes += [
            c for _, task in pairs.groupby("task", sort=False) for c in _changes(label, task)
        ]
        replies += _changed_replies(label, pairs)

    guarded = [c for c in changes if c.group == ALL and c.metric in GUARDED]
    if not guarded:
        raise InputError("The runs have no gold answers, so nothing can be said to get worse.")
    verdicts = allowance.exceeded([change.change for change in guarded])
    fallen = [change for change, fell in zip(guarded, verdicts, strict=True) if fell]
    changes = [replace(change, regressed=change in fallen) for change in changes]
    return Comparison(allowance, changes, replies)


def _main_replies(run: Run, registry: Registry) -> pd.DataFrame:
    """A policy's replies if the run has one, and else its first arm's, with their items."""
    replies = scored(run, registry).astype(dict.fromkeys(("task", "id", "condition", "arm"), "str"))
    arm = POLICY if replies["arm"].eq(POLICY).any() else replies["arm"].iloc[0]
    items = run.items.assign(answers=run.items["answers"].map(tuple))
    columns = ["task", "id", "photo", "question", "answers", "groups"]
    return replies[replies["arm"] == arm].merge(items[columns], on=["task", "id"])


def _paired(old: pd.DataFrame, new: pd.DataFrame) -> Iterator[tuple[str, pd.DataFrame]]:
    """A lone prompt pairs with a lone prompt, whatever their names. Several pair by name."""
    before, after = (list(side["condition"].unique()) for side in (old, new))
    names = [(*before, *after)] if len(before) == len(after) == 1 else []
    names = names or [(name, name) for name in after if name in before]
    if len(names) < min(len(before), len(after)):
        raise InputError(
            f"The prompts do not pair up: {listing(before)} before, and {listing(after)} after. "
            "Give them the same names, or evaluate one prompt in each run."
        )
    for first, second in names:
        sides = old[old["condition"] == first], new[new["condition"] == second]
        pairs = sides[0].merge(sides[1], "outer", on=["task", "id"], suffixes=("_before", ""))
        same = pairs["question"].eq(pairs["question_before"])
        same &= pairs["answers"].eq(pairs["answers_before"])
        if not same.all():
            odd = [f"{task} {id}" for task, id in pairs.loc[~same, ["task", "id"]].to_numpy()]
            raise InputError(
                f"The runs are not on the same items: {len(odd):,} are missing from one, or have "
                f"another question or gold ({listing(odd, 3)}). Use the same --task, --limit and "
                "--seed for both."
            )
        yield first if first == second else f"{first} → {second}", pairs


def _changes(label: str, pairs: pd.DataFrame) -> Iterator[Change]:
    unanswerable = pairs["unanswerable"].to_numpy(bool)
    answerable = ~unanswerable & pairs["answers"].map(bool).to_numpy()
    metrics = {
        "correct": ([CORRECT], answerable),
        "warranted_abstention": ([ABSTAINED], unanswerable),
        "needless_abstention": ([ABSTAINED], answerable),
        "undecided": (UNDECIDED, answerable | unanswerable),
    }
    columns = pd.DataFrame(pairs["groups"].tolist(), index=pairs.index)
    groups = {ALL: pd.Series(True, pairs.index)} | {
        f"{name}={value}": values.eq(value)
        for name, values in columns.items()
        if 1 < values.nunique() <= MOST_VALUES
        for value in sorted(values.dropna().unique())
    }
    for group, members in groups.items():
        for metric, (outcomes, among) in metrics.items():
            mine = pairs[members & among]
            was, now = (mine[side].isin(outcomes) for side in ("outcome_before", "outcome"))
            if len(mine) and (metric != "undecided" or (was | now).any()):
                moves = now.to_numpy(float) - was.to_numpy(float)
                [change] = statistics.differences(mine["photo"].to_numpy(str), moves)
                task = mine["task"].iloc[0]
                yield Change(
                    task, label, group, metric, float(was.mean()), float(now.mean()), change
                )


def _changed_replies(label: str, pairs: pd.DataFrame) -> Iterator[ChangedReply]:
    """Those whose outcome changed."""
    for row in pairs[pairs["outcome"] != pairs["outcome_before"]].to_dict("records"):
        good = ABSTAINED if row["unanswerable"] else CORRECT
        yield ChangedReply(
            row["task"],
            label,
            row["id"],
            row["question"],
            row["answers"],
            row["response_before"],
            row["response"],
            row["outcome_before"],
            row["outcome"],
            got_worse=row["outcome_before"] == good,
        )
