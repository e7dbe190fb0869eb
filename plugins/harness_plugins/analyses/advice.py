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
    from harness.analysis.model import ScoredModel
    from harness.report.results import Results
    from harness.store.run import Run

QUESTIONS = ("task", "task-args", "data", "hub-id", "images", "limit", "seed")
PROMPTING = ("placement", "max-new-tokens")
SHARED = (
    *("model", "model-args", "dtype", "device", "engine", *QUESTIONS, *PROMPTING),
    *("detector", "judge", "judge-args"),
)
"""The options that every command takes, but for --labels, which fit only one run's replies."""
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


def _given(model: ScoredModel) -> dict[str, str]:
    """The first run's options, with any detector or judge that the report was given."""
    options = options_of(run := model.runs[0])
    if model.detector != run.manifest.settings["detector"]:
        options["detector"] = model.detector
    if model.judge:
        # Of a judge's arguments, its name holds only the checkpoint.
        options["judge"], has_args, _ = model.judge.partition(" (")
        options.pop("judge-args", None)
        options |= {"judge-args": "JUDGE_ARGS"} if has_args else {}
    return options


def _again(model: ScoredModel, changed: dict[str, str]) -> str:
    """The run's own command, with some options changed. A scored file cannot be asked again."""
    kind = model.runs[0].manifest.kind
    return "" if kind == "score" else _command(kind, _given(model) | changed)


def _shared(model: ScoredModel) -> dict[str, str]:
    """The options that ask the same model the same questions, and score them in the same way."""
    options = {"model": "MODEL"} | {k: v for k, v in _given(model).items() if k in SHARED}
    if "," in options["model"]:
        options["model"] = model.runs[0].manifest.model["name"]
    return options | {"task": options.get("task", "QUESTIONS")}


def policy_command(model: ScoredModel) -> str:
    """Runs a tuning's policy on new questions. It brings its own placement and token limit."""
    options = {k: v for k, v in _shared(model).items() if k not in (*QUESTIONS, *PROMPTING)}
    folder = str(model.runs[0].folder)
    return _command("evaluate", options | {"task": "QUESTIONS", "policy": folder})


def _asking(results: Results, kind: str, *more_conditions: str) -> str:
    given, options = [options_of(run) for run in results.model.runs], _shared(results.model)
    named = (one.get(name, "") for one in given for name in ("baseline", "condition"))
    conditions = [name for names in named for name in names.split(",") if name] or ["default"]
    return _command(
        kind, options | {"condition": ",".join(dict.fromkeys([*conditions, *more_conditions]))}
    )


def _undecided(results: Results) -> Advice | None:
    """This comes first, since any conclusion could turn on so many replies."""
    run, arms = results.model.runs[0], results.model.main_arms
    limit = 4 * (run.manifest.settings.get("max_new_tokens") or 0)
    resumed = {"model": _shared(results.model)["model"], "output": str(run.folder)}
    remedies = {
        "failed": Advice("Many requests failed. Ask them again.", _again(results.model, resumed)),
        "cut_off": Advice(
            "Many replies were cut off before they answered or refused. Give them more tokens.",
            _again(results.model, {"max-new-tokens": str(limit)}),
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
    more = _again(results.model, {"limit": str(times * sample.items)})
    return Advice(text, more if (sample.total or 0) > sample.items else "")
