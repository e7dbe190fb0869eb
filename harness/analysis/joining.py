"""Checks that runs can be compared, and tells their models and arms apart."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import combinations, islice
from typing import Any

import pandas as pd

from harness.analysis.arms import AMPLIFY, COMMON_ARMS, SUPPRESS, UNSTEERED, Arm
from harness.analysis.rows import Cell
from harness.analysis.task import ScoredModel
from harness.errors import InputError
from harness.scoring.labels import Label
from harness.scoring.scorers import Metric
from harness.store.run import Run

ITEM = ["task", "id"]


@dataclass(frozen=True)
class ScoredRun:
    run: Run
    replies: pd.DataFrame
    detector: str
    labels: Sequence[Label]
    options: Mapping[str, str]

    @property
    def steering(self) -> list[Any]:
        """What two steered runs may differ in without their cells showing it."""
        settings = self.run.manifest.settings
        layers = settings.get("layer") if self.replies["layer"].isna().all() else None
        return [settings.get("intervention"), settings.get("direction"), layers]


def join(
    runs: Sequence[ScoredRun], arms: Sequence[Arm], metrics: Sequence[Metric]
) -> list[ScoredModel]:
    _check_items([part.run for part in runs])
    if len(detectors := sorted({part.detector for part in runs})) > 1:
        raise InputError(
            f"These runs' detectors differ ({', '.join(detectors)}). Choose one with --detector."
        )
    by_model: list[list[ScoredRun]] = []
    for part in runs:
        parts = next((ps for ps in by_model if all(_completes(part, p) for p in ps)), None)
        if parts is None:
            by_model.append(parts := [])
        parts.append(part)
    names = _model_names([parts[0].run for parts in by_model])
    known = {arm.name: arm for arm in (*COMMON_ARMS, *arms)}
    return [_merged(*pair, known, metrics) for pair in zip(names, by_model, strict=True)]


def _check_items(runs: Sequence[Run]) -> None:
    """Runs that share a task hold the same questions, gold and photos, in any order."""
    for first, second in combinations(runs, 2):
        for task in first.manifest.tasks.keys() & second.manifest.tasks.keys():
            if reason := _difference(first, second, task):
                raise InputError(
                    f"{first.folder} and {second.folder} hold different items of {task} "
                    f"({reason}), so they cannot be paired. Run both with the same --data, "
                    "--limit and --seed."
                )


def _difference(first: Run, second: Run, task: str) -> str | None:
    ours, theirs = (run.items[run.items["task"] == task].set_index("id") for run in (first, second))
    if strays := set(ours.index) ^ set(theirs.index):
        return f"only one has {min(strays)!r}"
    nouns = {"question": "question", "choices": "choices", "answers": "gold"}
    # A scored file was read without its photos, so at most their names can be compared.
    known = (c for c in ("content", "image") if all(ours[c]) and all(theirs[c]))
    for column, noun in (nouns | dict.fromkeys(islice(known, 1), "photo")).items():
        if (odd := ours[column] != theirs[column].reindex(ours.index)).any():
            return f"{odd.idxmax()!r} differs in its {noun}"
    return None


def _completes(first: ScoredRun, second: ScoredRun) -> bool:
    """Whether two runs asked one model in different ways, such as steered and unsteered.

    Scored files never do: nothing in them proves that they come from one model.
    """
    a, b = first.run.manifest, second.run.manifest
    if not (
        a.kind == b.kind == "evaluate"
        and a.model == b.model
        and all(a.settings.get(k) == b.settings.get(k) for k in ("placement", "max_new_tokens"))
        and all(b.prompts.get(name, text) == text for name, text in a.prompts.items())
    ):
        return False
    cells = pd.concat(p.replies[["task", *Cell._fields]].drop_duplicates() for p in (first, second))
    shared = cells[cells.duplicated()]
    return shared.empty or (first.steering != second.steering and UNSTEERED not in {*shared["arm"]})


def _telling(runs: Sequence[Run], *details: Callable[[Run], object]) -> list[str]:
    """The first detail in which all of these runs differ."""
    details += (lambda run: run.folder.resolve().name, lambda run: run.folder)
    found = ([str(detail(run) or "") for run in runs] for detail in details)
    return next(texts for texts in found if all(texts) and len(set(texts)) == len(texts))


def _model_names(runs: Sequence[Run]) -> list[str]:
    names = [str(run.manifest.model["name"]) for run in runs]
    for shared in [name for name, count in Counter(names).items() if count > 1]:
        rivals = [at for at, name in enumerate(names) if name == shared]
        details = _telling(
            [runs[at] for at in rivals], lambda r: r.manifest.model.get("pretrained")
        )
        for at, detail in zip(rivals, details, strict=True):
            names[at] = f"{shared} ({detail})"
    return names


def _steering_details(parts: Sequence[ScoredRun]) -> Iterator[str]:
    """For each run, what tells its steering from the others', where its cells would not."""
    steered = [part for part in parts if {SUPPRESS, AMPLIFY} & {*part.replies["arm"].unique()}]
    ways = {repr(part.steering): part.run for part in steered}
    details = _telling(list(ways.values()), lambda run: run.manifest.settings.get("intervention"))
    named = dict(zip(ways, details, strict=True)) if len(ways) > 1 else {}
    return (named.get(repr(part.steering), "") for part in parts)


def _merged(
    name: str, parts: Sequence[ScoredRun], known: Mapping[str, Arm], metrics: Sequence[Metric]
) -> ScoredModel:
    runs = [part.run for part in parts]
    arms, frames = dict(known), []
    for part, detail in zip(parts, _steering_details(parts), strict=True):
        renamed = {}
        for stored in sorted(part.replies["arm"].unique()):
            # An arm whose plugin is absent still gets rows, under its own name.
            file: Any = "controls" if part.run.manifest.study else "records"
            arm = known.get(stored) or Arm(stored, stored, file=file)
            if detail and stored != UNSTEERED:
                arm = replace(arm, name=f"{stored}:{detail}", label=f"{arm.label} by {detail}")
            arms[arm.name], renamed[stored] = arm, arm.name
        frames.append(part.replies.assign(arm=part.replies["arm"].map(renamed)))
    replies = pd.concat(frames, ignore_index=True)

    items = pd.concat([run.items for run in runs], ignore_index=True)
    # One order, whatever the files', makes every sum repeat exactly. An item is `fit` if any run
    # says so, and `test` if any other does.
    rank = items["split"].map({"fit": 0, "all": 2}).fillna(1)
    items = items.assign(rank=rank).sort_values([*ITEM, "rank"]).drop_duplicates(ITEM)
    measures = {key: tensor[items.index] for key, tensor in runs[0].measures.items()}
    items = items.drop(columns="rank").reset_index(drop=True)
    positions = pd.MultiIndex.from_frame(items[ITEM])
    replies["item"] = positions.get_indexer(pd.MultiIndex.from_frame(replies[ITEM]))
    items["unanswerable"] = items.index.isin(replies["item"][replies["unanswerable"]])
    labels = list(dict.fromkeys(label for part in parts for label in part.labels))
    options = [part.options for part in parts]
    return ScoredModel(name, runs, items, replies, measures, arms, metrics, labels, options)
