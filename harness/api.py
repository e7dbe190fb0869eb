"""The calls behind the commands. Each takes names or objects, and the options as keywords."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import fields
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from numpy.typing import ArrayLike

from harness.data import sample
from harness.data.sample import Sample
from harness.errors import InputError, refuse_repeats, unknown
from harness.options import Options, StudyOptions, TuneOptions
from harness.plugin import Detector, Intervention, Metric, Model, Scorer
from harness.plugin.registry import Registry
from harness.report.result import Result
from harness.requests import Layers
from harness.run import imported, lookup
from harness.run.experiment import Experiment
from harness.run.finishing import Finisher, publish
from harness.run.lookup import ConditionLike, TaskLike, several
from harness.run.protocol import Evaluation, SteeredEvaluation
from harness.store import files
from harness.store import folder as store
from harness.store.direction import Direction
from harness.store.manifest import MANIFEST
from harness.store.run import Run

if TYPE_CHECKING:
    from torch.nn import Module

    from harness.comparison.rule import Comparison
    from harness.lora.proof import Export

    ModelLike = str | Model | Module

DEFAULT_MIX, DEFAULT_MIX_LIMIT = "gqa,pope,vqav2", 400
Settings = TypeVar("Settings", bound=Options)


def evaluate(
    model: ModelLike | Sequence[str | Model],
    task: TaskLike | Sequence[TaskLike],
    condition: ConditionLike | Sequence[ConditionLike] | None = None,
    *,
    policy: str | Path | None = None,
    prompt: ConditionLike | None = None,
    steer: str | Path | ArrayLike | None = None,
    layer: Layers | None = None,
    alpha: float | None = None,
    intervention: str | Intervention | None = None,
    **options: Any,
) -> Result:
    """Generates and scores replies. Later conditions are paired against the first.

    With `steer`, a direction or its file, all replies are steered: by default at α = −1, with the
    layer and the intervention of its study. With `policy`, a stored one, its replies stand beside
    those of its own prompt and of any `condition`. Without, the conditions are `default,safety`.
    """
    settings, models, registry = _prepare(Options, model, options)
    how = {"layer": layer, "alpha": alpha, "intervention": intervention}
    if steer is None and any(value is not None for value in how.values()):
        raise InputError("--layer, --alpha and --intervention need a direction: add --steer FILE.")
    if prompt and not policy:
        raise InputError(
            "--prompt takes the place of a policy's own. Without one, use --condition."
        )
    if not (condition or policy):
        condition = ("default", "safety")
    conditions = lookup.find_conditions(several(condition), registry) if condition else []
    protocol = Evaluation()
    if policy is not None:
        from harness.policy import file as policy_file
        from harness.policy.evaluation import PolicyEvaluation

        if steer is not None or models[1:]:
            raise InputError("A policy belongs to one model, and brings its own steering.")
        protocol = guarded = PolicyEvaluation(policy_file.read(policy, registry, prompt))
        settings, conditions = guarded.options(settings, models[0]), guarded.conditions(conditions)
    elif steer is not None:
        direction = Direction.load(steer)
        way = registry.interventions[intervention or direction.intervention]
        protocol = SteeredEvaluation(direction, layer, -1.0 if alpha is None else float(alpha), way)
    named = {"model": models, "task": task, "condition": condition or None, "policy": policy}
    items = sample.hold_out(_draw(task, settings, registry), protocol.knows)
    given = {**named, "prompt": prompt, "steer": steer, **how}
    return Experiment(protocol, items, conditions, settings, registry, given).run(models)


def study(
    model: ModelLike | Sequence[str | Model],
    task: TaskLike | Sequence[TaskLike],
    baseline: ConditionLike = "default",
    condition: ConditionLike = "safety",
    **options: Any,
) -> Result:
    """The whole paper and its controls. The direction is fitted on the first task."""
    settings, models, registry = _prepare(StudyOptions, model, options)
    conditions = lookup.find_conditions([*several(baseline), *several(condition)], registry)
    if len(conditions) != 2:
        raise InputError("A study has one baseline and one condition. `evaluate` compares more.")
    named = {"model": models, "task": task, "baseline": baseline, "condition": condition}
    drawn = _draw(task, settings, registry)
    from harness.studies.stages import StudyProtocol, split  # Only now: torch loads slowly.

    protocol, items = StudyProtocol(settings, registry), split(drawn, settings.seed)
    return Experiment(protocol, items, conditions, settings, registry, named).run(models)


def tune(
    model: ModelLike,
    task: TaskLike | Sequence[TaskLike] | None = None,
    condition: ConditionLike | Sequence[ConditionLike] = ("short", "cautious"),
    baseline: ConditionLike = "short",
    **options: Any,
) -> Result:
    """Finds, measures and stores a policy that refuses only when it should.

    `condition` holds the candidate prompts. `baseline` is only measured against. Without a
    `task`, it tunes on a mix of the built-in benchmarks.
    """
    from harness.policy.stages import TuneProtocol
    from harness.policy.tuning_data import split_photos

    if not task:
        task, options = DEFAULT_MIX, options | {"limit": options.get("limit") or DEFAULT_MIX_LIMIT}
    settings, models, registry = _prepare(TuneOptions, model, options)
    candidates = lookup.find_conditions(several(condition), registry)
    others = lookup.find_conditions(several(baseline), registry)
    conditions = [*(c for c in others if c.name not in {c.name for c in candidates}), *candidates]
    protocol = TuneProtocol(settings, candidates, registry)
    named = {"model": models, "task": task, "condition": condition, "baseline": baseline}
    items = split_photos(_draw(task, settings, registry), settings.seed)
    return Experiment(protocol, items, conditions, settings, registry, named).run(models)


def compare(
    before: str | Path,
    after: str | Path,
    *,
    tolerance: float = 0.01,
    noise: float = 0.0,
    guard: str | Sequence[str] = (),
    output: str | Path | None = None,
) -> Comparison:
    """Pairs two runs on the same items. `passed` says whether the later one is no worse."""
    from harness.comparison import pairing, rule

    earlier, later = (Run.open(Path(folder).expanduser()) for folder in (before, after))
    columns = several(guard) if guard else []
    comparison = rule.compare(pairing.pair(earlier, later, Registry()), tolerance, noise, columns)
    if output is not None:
        files.write_json(Path(output).expanduser(), comparison.as_json())
    return comparison


def export(
    tuning: str | Path,
    output: str | Path,
    *,
    merge: bool = False,
    dtype: str = "auto",
    device: str = "auto",
) -> Export:
    """Writes a tuning's policy as a LoRA, or merged, once it has shown that it decides alike."""
    from harness.lora import steps

    return steps.export(Path(tuning).expanduser(), Path(output).expanduser(), merge, dtype, device)


def score(
    task: TaskLike | Sequence[TaskLike] | None = None,
    answers: str | Path | Sequence[str | Path] = (),
    **options: Any,
) -> Result:
    """Scores all the replies in files made elsewhere. It needs no model and no photos, and no
    task where the files hold their questions and gold."""
    return imported.score(answers, task, _options(Options, options))


def make_report(
    runs: str | Path | Sequence[str | Path],
    *,
    output: str | Path | None = None,
    detector: str | Detector | None = None,
    judge: str | Scorer | Model | None = None,
    judge_args: Mapping[str, Any] | None = None,
    judge_scope: str | None = None,
    labels: str | Path | None = None,
    metrics: Sequence[str | Metric] | None = None,
) -> Result:
    """Tables, figures and the page from stored runs. It loads no model but a judge."""
    given = [Path(run).expanduser() for run in several(runs)]
    folders = [run for folder in given for run in store.runs_in(folder)]
    name = f"joined-{sample.digest(str(folder.resolve()) for folder in folders)[:8]}"
    output = Path(output or (given[0] if len(given) == 1 else Path("reports", name))).expanduser()
    is_the_run = [output.resolve()] == [folder.resolve() for folder in folders]
    scoring = {"detector": detector, "judge": judge, "judge_args": judge_args, "labels": labels}
    scoring["judge_scope"] = judge_scope
    finisher = Finisher(_options(Options, {k: v for k, v in scoring.items() if v}), Registry())
    with store.claimed(output, MANIFEST if is_the_run else store.JOINED):
        if not is_the_run:
            store.mark_joined(output, folders)
        return publish(folders, output, finisher.registry, metrics or (), finisher, bool(detector))


def _prepare(
    kind: type[Settings], model: Any, options: dict[str, Any]
) -> tuple[Settings, list[Model], Registry]:
    objects = {"processor": options.pop("processor")} if "processor" in options else {}
    if not isinstance(model, str | Model | list | tuple):  # A model in memory.
        objects["pretrained"], model = model, "hf"
    options["model_args"] = {**options.get("model_args", {}), **objects}
    settings = _options(kind, options)
    registry = Registry()
    for name in several(model):
        if isinstance(name, str) and "/" in name:
            raise InputError(f"For a checkpoint, write --model hf --model-args pretrained={name}.")
    models = [registry.models[name] for name in several(model)]
    refuse_repeats("model", [one.name for one in models])
    if len(models) > 1 and "pretrained" in settings.model_args:
        raise InputError("pretrained= names one checkpoint. Run each, then `harness report` them.")
    return settings, models, registry


def _options(kind: type[Settings], given: dict[str, Any]) -> Settings:
    known = [field.name for field in fields(kind)]
    for name in given.keys() - known:
        raise unknown("option", name, known)
    return kind(**given)


def _draw(task: TaskLike | Sequence[TaskLike], options: Options, registry: Registry) -> Sample:
    return sample.draw(lookup.find_tasks(task, options, registry), options.limit, options.seed)
