"""The hooks that a plugin may implement. Each returns or yields what the plugin offers."""

from collections.abc import Iterable

import pluggy

from harness import plugin

hookspec = pluggy.HookspecMarker("vlm_harness")


@hookspec
def harness_models() -> Iterable[plugin.Model]:
    """Models for `--model`."""


@hookspec
def harness_tasks() -> Iterable[plugin.Task]:
    """Tasks for `--task`."""


@hookspec
def harness_conditions() -> Iterable[plugin.Condition]:
    """Conditions for `--condition` and `--baseline`."""


@hookspec
def harness_metrics() -> Iterable[plugin.Metric]:
    """Metrics. Every run reports all that are defined on its replies."""


@hookspec
def harness_detectors() -> Iterable[plugin.Detector]:
    """Abstention detectors for `--detector`."""


@hookspec
def harness_corruptors() -> Iterable[plugin.Corruptor]:
    """Image corruptions for `--corruptor`."""


@hookspec
def harness_estimators() -> Iterable[plugin.Estimator]:
    """Ways to fit a refusal direction, for `--estimator`."""


@hookspec
def harness_interventions() -> Iterable[plugin.Intervention]:
    """Ways to steer along a direction, for `--intervention`."""


@hookspec
def harness_gates() -> Iterable[plugin.Gate]:
    """Ways to read from a hidden state whether to refuse, for `--gate`."""


@hookspec
def harness_makers() -> Iterable[plugin.Maker]:
    """Kinds of example that `tune` makes, for `--examples`."""


@hookspec
def harness_scorers() -> Iterable[plugin.Scorer]:
    """Scorers for `--judge`, which see whole items and work in batches."""


@hookspec
def harness_analyses() -> Iterable[plugin.Analysis]:
    """Analyses and controls. Every report holds all that apply to its runs."""


@hookspec
def harness_reporters() -> Iterable[plugin.Reporter]:
    """Output formats. Every report is written by all of them."""
