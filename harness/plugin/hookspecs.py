"""The hooks that a plugin may implement. Each returns or yields what the plugin offers."""

from collections.abc import Iterable

import pluggy

from harness.plugin import (
    Analysis,
    Condition,
    Corruptor,
    Detector,
    Estimator,
    Gate,
    Intervention,
    Metric,
    Model,
    Reporter,
    Scorer,
    Task,
)

hookspec = pluggy.HookspecMarker("vlm_harness")


@hookspec
def harness_models() -> Iterable[Model]:
    """Models for `--model`."""
    return ()


@hookspec
def harness_tasks() -> Iterable[Task]:
    """Tasks for `--task`."""
    return ()


@hookspec
def harness_conditions() -> Iterable[Condition]:
    """Conditions for `--condition` and `--baseline`."""
    return ()


@hookspec
def harness_metrics() -> Iterable[Metric]:
    """Metrics. Every run reports all that are defined on its replies."""
    return ()


@hookspec
def harness_detectors() -> Iterable[Detector]:
    """Abstention detectors for `--detector`."""
    return ()


@hookspec
def harness_corruptors() -> Iterable[Corruptor]:
    """Image corruptions for `--corruptor`."""
    return ()


@hookspec
def harness_estimators() -> Iterable[Estimator]:
    """Ways to fit a refusal direction, for `--estimator`."""
    return ()


@hookspec
def harness_interventions() -> Iterable[Intervention]:
    """Ways to steer along a direction, for `--intervention`."""
    return ()


@hookspec
def harness_gates() -> Iterable[Gate]:
    """Ways to read from a hidden state whether to refuse, for `--gate`."""
    return ()


@hookspec
def harness_scorers() -> Iterable[Scorer]:
    """Scorers for `--judge`, which see whole items and work in batches."""
    return ()


@hookspec
def harness_analyses() -> Iterable[Analysis]:
    """Analyses and controls. Every report holds all that apply to its runs."""
    return ()


@hookspec
def harness_reporters() -> Iterable[Reporter]:
    """Output formats. Every report is written by all of them."""
    return ()
