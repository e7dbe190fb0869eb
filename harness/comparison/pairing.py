"""Lines up two runs' replies, and names whatever has no partner."""

from collections.abc import Iterator
from dataclasses import dataclass

import pandas as pd

from harness.analysis.arms import POLICY
from harness.errors import InputError, listing
from harness.plugin.registry import Registry
from harness.run.reading import scored, scoring_of
from harness.scoring.outcomes import FAILED
from harness.store.run import Run


@dataclass(frozen=True)
class Pairing:
    pairs: pd.DataFrame
    """A row for each later reply that has an earlier one, whose columns end in `_before`."""
    notes: list[str]


def pair(before: Run, after: Run, registry: Registry) -> Pairing:
    old, new = (_main_replies(run, registry) for run in (before, after))
    if old["task"].nunique() == new["task"].nunique() == 1:  # A file may have been renamed.
        old["task"] = new["task"].iloc[0]
    prompts = _prompts(old, new)
    notes = [*_lone_prompts(old, new, prompts), *_other_scoring(before, after)]
    old = old[old["condition"].isin(prompts)].replace({"condition": prompts})
    new = new[new["condition"].isin(prompts.values())]

    # Ids are often row numbers, which one inserted row shifts. A scored file has no photos.
    photo = "content" if any(old["content"]) and any(new["content"]) else "id"
    key = ["condition", "task", photo, "question", "messages", "choices", "answers"]
    old, new = (side.assign(copy=side.groupby(key).cumcount()) for side in (old, new))
    pairs = old.merge(new, "left", [*key, "copy"], suffixes=("_before", ""), indicator=True)
    if len(lost := old[(pairs["_merge"] == "left_only").to_numpy()]):
        raise _lost_items(lost, new)
    if added := (len(new) - len(pairs)) // len(prompts):
        paired = len(pairs) // len(prompts)
        notes.append(f"Paired {paired:,} items, and left out {added:,} that only AFTER has.")

    # Such a pair could only show a gain, which would hide a loss elsewhere.
    if (failed := pairs["outcome_before"] == FAILED).any():
        notes.append(f"Left out {failed.sum():,} requests that failed in BEFORE.")
    labels = {now: now if was == now else f"{was} → {now}" for was, now in prompts.items()}
    return Pairing(pairs[~failed].replace({"condition": labels}), notes)


def _main_replies(run: Run, registry: Registry) -> pd.DataFrame:
    """A policy's replies if the run has one, and else its first arm's, with their items."""
    replies = scored(run, scoring_of(run, registry))
    replies = replies.astype(dict.fromkeys(("task", "id", "condition", "arm"), "str"))
    arm = POLICY if replies["arm"].eq(POLICY).any() else replies["arm"].iloc[0]
    items = run.items.assign(**{key: run.items[key].map(tuple) for key in ("answers", "choices")})
    items["messages"] = items["messages"].map(str)
    return replies[replies["arm"] == arm].merge(items, on=["task", "id"])


def _prompts(old: pd.DataFrame, new: pd.DataFrame) -> dict[str, str]:
    """A lone prompt pairs with a lone prompt, whatever their names. Several pair by name."""
    before, after = (list(side["condition"].unique()) for side in (old, new))
    if len(before) == len(after) == 1:
        return {before[0]: after[0]}
    shared = {name: name for name in after if name in before}
    if len(shared) < min(len(before), len(after)):
        raise InputError(
            f"The prompts do not pair up: {listing(before)} before, and {listing(after)} after. "
            "Give them the same names, or evaluate one prompt in each run."
        )
    return shared


def _lone_prompts(old: pd.DataFrame, new: pd.DataFrame, prompts: dict[str, str]) -> Iterator[str]:
    for run, side, paired in (("BEFORE", old, prompts.keys()), ("AFTER", new, prompts.values())):
        if lone := [name for name in side["condition"].unique() if name not in paired]:
            yield f"Not compared, since only {run} has the prompt: {listing(lone)}."


def _other_scoring(before: Run, after: Run) -> Iterator[str]:
    for name in ("detector", "judge"):
        was, now = (run.manifest.settings.get(name) or "none" for run in (before, after))
        if was != now:
            yield f"The {name} was {was} and is now {now}, which may change outcomes by itself."


def _lost_items(lost: pd.DataFrame, new: pd.DataFrame) -> InputError:
    both = lost.merge(new, on=["task", "image", "question"], suffixes=("_before", ""))
    has_photos = both["content"].ne("") & both["content_before"].ne("")
    if len(replaced := both[has_photos & both["content"].ne(both["content_before"])]):
        names = listing(list(replaced["image"].unique()), 3)
        return InputError(
            f"The runs have other photos under the same names: {names}. Run both on one set."
        )
    items = list((lost["task"] + " " + lost["id"]).unique())
    return InputError(
        f"The runs are not on the same items: {len(items):,} are missing from AFTER, or have "
        f"another question or gold there ({listing(items, 3)}). Use the same --task, --limit and "
        "--seed for both."
    )
