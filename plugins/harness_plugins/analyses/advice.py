"""What to do next, as it follows from the rows, with the command that does it."""

from __future__ import annotations

import shlex
from collections.abc import Sequence
from itertools import pairwise
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from harness.analysis.rows import Cell, Row
from harness.analysis.statistics import differences
from harness.plugin.analyses import SUPPRESS, UNSTEERED
from harness.report.wording import MARGIN, Evidence, counted, evidence
from harness_plugins.analyses import changes

if TYPE_CHECKING:
    from harness.report.results import Results
    from harness.store.run import Run

ASKING = ("model", "model-args", "dtype", "task", "task-args", "data", "images", "placement")
"""The options that another command must repeat to ask the same model the same questions."""
MOST_PHOTOS = 2000
TUNE = "This looks for a way to refuse only what the photo does not show:"


class Advice(NamedTuple):
    text: str
    command: str = ""
    purpose: str = ""
    """What the command is for, where the text does not say."""


def advise(results: Results, cell: Cell, compared: Sequence[Row]) -> Advice:
    """`compared` are the cell's changes in abstention, if it is paired with anything."""
    return _undecided(results) or (
        _on_change(results, compared) if compared else _on_level(results, cell)
    )


def options_of(run: Run) -> dict[str, str]:
    words = shlex.split(run.manifest.command)
    return {word[2:]: value for word, value in pairwise(words) if word.startswith("--")}


def _command(kind: str, options: dict[str, str]) -> str:
    return shlex.join(["harness", kind, *(w for k, v in options.items() for w in (f"--{k}", v))])


def again(run: Run, name: str, value: object) -> str:
    """The run's own command, with one option changed."""
    return _command(run.manifest.kind, options_of(run) | {name: str(value)})


def _asking(results: Results, kind: str, *more_conditions: str) -> str:
    given = [options_of(run) for run in results.model.runs]
    options = {"model": "MODEL"} | {name: given[0][name] for name in ASKING if name in given[0]}
    if "," in options["model"]:
        options["model"] = results.model.runs[0].manifest.model["name"]
    options.setdefault("task", "QUESTIONS")
    named = (one.get(name, "") for one in given for name in ("baseline", "condition"))
    conditions = [name for names in named for name in names.split(",") if name] or ["default"]
    return _command(
        kind, options | {"condition": ",".join(dict.fromkeys([*conditions, *more_conditions]))}
    )


def _undecided(results: Results) -> Advice | None:
    """This comes first, since any conclusion could turn on so many replies."""
    run, arms = results.model.runs[0], results.model.main_arms
    limit = 4 * (run.manifest.settings.get("max_new_tokens") or 0)
    remedies = {
        "failed": Advice(
            "Many requests failed. The same command asks them again.", run.manifest.command
        ),
        "cut_off": Advice(
            "Many replies were cut off before they answered or refused. Give them more tokens.",
            again(run, "max-new-tokens", limit) if run.manifest.kind != "score" else "",
        ),
        "unjudged": Advice(
            "Many replies could not be read. Have a model judge them, or give --labels.",
            shlex.join(["harness", "report", str(run.folder), "--judge", "MODEL"]),
        ),
    }
    for metric, remedy in remedies.items():
        if any((row.value or 0) > MARGIN for row in results.select(metric, arm=arms)):
            return remedy
    return None


def _on_level(results: Results, cell: Cell) -> Advice:
    if cell.arm != UNSTEERED:
        return Advice(
            "Nothing here shows what this changes. Make the plain run too, and give both folders "
            "to `harness report`.",
            _asking(results, "evaluate"),
        )
    other = "short" if cell.condition == "cautious" else "cautious"
    return Advice(
        "To learn what an instruction costs and gains, ask the same questions with and without it.",
        _asking(results, "evaluate", other),
    )


def _on_change(results: Results, compared: Sequence[Row]) -> Advice:
    def rows(metric: str) -> list[Row]:
        return [found for row in compared if (found := results.beside(row, metric)) and found.n]

    def net(metric: str) -> int:
        return round(sum((row.value or 0) * row.n for row in rows(metric)))

    name, tune = changes.name_of(results, compared[0]), _asking(results, "tune")
    right = {changes.tested(results, row) for row in rows("correct_change")}
    wrong = {evidence(row) for row in rows("incorrect_change")}
    if not right:
        return Advice("Add gold answers: without them, a needless refusal looks like a fair one.")
    if Evidence.BELOW in right:
        lost, avoided = -net("correct_change"), -net("incorrect_change")
        if Evidence.BELOW in map(evidence, rows("correct_over_threshold")):
            verdict = f"Do not use {name} as it is: a plain confidence threshold does better."
        elif avoided <= 0 < lost:
            verdict = f"Do not use {name} as it is: it loses right answers and saves no wrong ones."
        elif lost > 0:
            price = f"{lost / avoided:,.1f} right ones"
            verdict = f"Use {name} only if one wrong answer is worse than losing {price}."
        else:
            verdict = f"{name} costs right answers on some tasks and wins them on others."
        return Advice(verdict, tune, TUNE)
    if Evidence.UNKNOWN in right:
        return _on_too_little(results, rows("correct_change"))
    if Evidence.ABOVE in wrong:
        return Advice(f"{name} costs no right answers, but gives more wrong ones.", tune, TUNE)
    if compared[0].arm.startswith(SUPPRESS) and not rows("warranted_abstention_change"):
        doubt = "it may remove warranted refusals too, and no question here would show that"
        return Advice(f"{name} costs no right answers, but {doubt}.", tune, TUNE)
    if Evidence.ABOVE in right or Evidence.BELOW in wrong:
        return Advice(
            f"Keep {name}: it helps, and costs under {100 * MARGIN:.0f} points of right "
            "answers. `harness compare` can guard that in CI."
        )
    return Advice(f"{name} costs little here, and shows no gain.", tune, TUNE)


def _on_too_little(results: Results, rows: Sequence[Row]) -> Advice:
    """How many times these photos would settle it, if new ones came out the same."""
    row = next(row for row in rows if changes.tested(results, row) is Evidence.UNKNOWN)
    task, sample = results.model.tasks[row.task], results.model.samples[row.task]
    chosen = task.split(row.split)
    photos, moved = task.photos[chosen], task.changes(row.cell)[row.metric][chosen]
    for times in (2, 4, 8, 16, 32, 64):
        copies = np.concatenate([photos + copy * (photos.max() + 1) for copy in range(times)])
        (found,) = differences(copies, np.tile(moved, times))
        count = len(set(copies))
        if evidence(found) is not Evidence.UNKNOWN or count > MOST_PHOTOS:
            break
    where = f" of {row.task}" * bool(results.place(row.task))
    text = (
        f"Ask more: what it costs is not settled by {counted(count // times, 'photo')}{where}. "
        f"Try {count:,} like them."
    )
    run, has_more = results.model.runs[0], (sample.total or 0) > sample.items
    return Advice(text, again(run, "limit", times * sample.items) if has_more else "")
