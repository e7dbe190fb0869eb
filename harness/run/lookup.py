"""From what a user typed, a name or a path, to tasks and conditions."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Any

from harness.code_digest import code_digest
from harness.data.conditions import PLACEHOLDER, Condition
from harness.data.measures import own_measure
from harness.data.sample import NamedTask
from harness.errors import InputError, refuse_repeats, unknown
from harness.options import Options
from harness.plugin import Model, ModelOptions, Scorer, Source, Task
from harness.plugin.registry import Registry
from harness.scoring.judging import MEANINGS, RUBRIC, ModelJudge, judge_name

TaskLike = str | Path | Task
ConditionLike = str | Path | Condition


def several(given: object) -> list[Any]:
    """One thing, a list, or names with commas between, as on the command line."""
    things: list[Any] = list(given) if isinstance(given, list | tuple) else [given]
    found: list[Any] = []
    for thing in things:
        is_list = isinstance(thing, str) and not Path(thing).is_file()
        found += list(filter(None, map(str.strip, thing.split(",")))) if is_list else [thing]
    if not found:
        raise InputError("An option that needs a name or a path is empty.")
    return found


def find_tasks(
    given: TaskLike | Sequence[TaskLike], options: Options, registry: Registry
) -> list[NamedTask]:
    tasks = _find_tasks(given, _source(options), registry)
    refuse_repeats("task", [task.name for task in tasks])
    return tasks


def tasks_to_score(
    given: TaskLike | Sequence[TaskLike] | None,
    answers: Sequence[Path],
    options: Options,
    registry: Registry,
) -> list[NamedTask]:
    """If none is given, each file of answers is opened as a task."""
    source = replace(_source(options), needs_photos=False)
    tasks = _find_tasks(given or answers, source, registry, "reply", "sheet", "id", "model")
    refuse_repeats("task", [task.name for task in tasks if given])
    return tasks


def _source(options: Options) -> Source:
    data, images = (Path(p).expanduser() if p else None for p in (options.data, options.images))
    return Source(data, images, options.hub_id, options.task_args)


def _find_tasks(given: object, source: Source, registry: Registry, *keys: str) -> list[NamedTask]:
    tasks = [_find_task(task, source, registry) for task in several(given)]
    known = {key for named in tasks for key in (*named.task.args, *keys)}
    for key in source.args.keys() - known:
        if not known:
            raise InputError(f"The task {tasks[0].name} takes no --task-args.")
        raise unknown("task argument", key, known)
    return tasks


def _find_task(given: TaskLike, source: Source, registry: Registry) -> NamedTask:
    if isinstance(given, Path) or (isinstance(given, str) and given not in registry.tasks):
        for _, task in chain.from_iterable(registry.tasks.offers.values()):
            if task.opens and (opened := task.opens(str(given), source)):
                caveat = task.caveat or own_measure(opened[0])
                return NamedTask(opened[0], replace(task, caveat=caveat), opened[1])
        if isinstance(given, Path) or _is_path(given, registry.tasks):
            raise InputError(f"The task file {given} does not exist.")
    task = registry.tasks.use(given)
    return NamedTask(task.name, task, source)


def find_conditions(given: Sequence[ConditionLike], registry: Registry) -> list[Condition]:
    conditions = []
    for one in given:
        if isinstance(one, Path) or (isinstance(one, str) and _is_path(one, registry.conditions)):
            condition = Condition.from_file(Path(one).expanduser())
        elif (
            isinstance(one, str) and one not in registry.conditions and Path(f"{one}.txt").exists()
        ):
            raise InputError(f"Unknown condition {one!r}. For the file, write {one}.txt.")
        else:
            condition = registry.conditions[one]
        if PLACEHOLDER not in condition.text:
            turn = next(
                c.text for (_, c), *_ in registry.conditions.offers.values() if c.is_default
            )
            condition = replace(condition, text=f"{condition.text}\n{turn}")
        conditions.append(condition)
    refuse_repeats("condition", [condition.name for condition in conditions])
    return conditions


def find_judge(options: Options, registry: Registry) -> Scorer | None:
    """Checks a model's arguments now. Its weights wait until there is something to ask it."""
    if isinstance(given := options.judge, str):
        offers = [*registry.scorers.offers, *registry.models.offers]
        if not (given := registry.scorers.get(given) or registry.models.get(given)):
            raise unknown("judge", str(options.judge), offers)
    if not isinstance(given, Model):
        if options.judge_args:
            raise InputError("--judge-args needs a model to go to. Name one with --judge.")
        return given
    model = given.open(ModelOptions(options.judge_args, device=options.device))
    args = {k: v for k, v in options.judge_args.items() if k not in given.pacing_args}
    settings = args | {"plugin": code_digest(given), "rubric": (RUBRIC, MEANINGS)}
    settings["scope"] = options.judge_scope
    judge = ModelJudge(model, sees_all=options.judge_scope == "all")
    return Scorer(judge_name(given.name, args), given.summary, judge, settings)


def _is_path(text: str, names: Any) -> bool:
    path = Path(text)
    return text not in names and bool(path.suffix or path.name != text or path.is_file())
