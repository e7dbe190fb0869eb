"""From `--judge` and `--labels` to the scorers that override the detector."""

from functools import partial
from pathlib import Path
from typing import cast

from harness.errors import InputError, unknown
from harness.options import Options
from harness.plugin import Model, ModelOptions, Scorer
from harness.plugin.code import digest
from harness.plugin.registry import Registry
from harness.requests import Responder
from harness.scoring.judging import judge_name
from harness.scoring.labels import Labels
from harness.scoring.rubric import MEANINGS, RUBRIC, ModelJudge


def overrides(options: Options, registry: Registry) -> list[Scorer]:
    """Checks the labels and the judge's arguments now. Its weights wait until they are needed."""
    if options.judge_args and not options.judge:
        raise InputError("--judge-args needs a model to go to. Name it with --judge.")
    scorers = [_judge(options.judge, options, registry)] if options.judge else []
    if options.labels:
        scorers.append(Labels.read(Path(options.labels).expanduser()))
    return scorers


def _judge(given: str | Scorer | Model, options: Options, registry: Registry) -> Scorer:
    if isinstance(given, str):
        if given not in registry.scorers and given not in registry.models:
            raise unknown("judge", given, [*registry.scorers.offers, *registry.models.offers])
        given = registry.scorers[given] if given in registry.scorers else registry.models[given]
    if isinstance(given, Scorer):
        if options.judge_args:
            raise InputError(f"The judge {given.name} is no model, so it takes no --judge-args.")
        return given
    args = {k: v for k, v in options.judge_args.items() if k not in given.pacing_args}
    loaded = given.load(ModelOptions(options.judge_args, device=options.device))
    settings = args | {"plugin": digest(given), "rubric": (RUBRIC, MEANINGS)}
    return Scorer(
        judge_name(given.name, args),
        given.summary,
        ModelJudge(partial(_responder, given, loaded)),
        settings,
    )


def _responder(model: Model, loaded: object) -> Responder:
    if not model.has_weights:
        return cast(Responder, loaded)

    from harness.engine.adapter import Adapter
    from harness.engine.local import Engine

    return Engine(cast(Adapter, loaded))
