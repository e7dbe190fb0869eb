"""Offers a task, an analysis and a reporter. Each is imported only when its kind is needed."""

from harness.plugin import Analysis, Reporter, Task, hookimpl


@hookimpl
def harness_tasks() -> list[Task]:
    from harness_dots.task import DOTS

    return [DOTS]


@hookimpl
def harness_analyses() -> list[Analysis]:
    from harness_dots.mirror import MIRROR

    return [MIRROR]


@hookimpl
def harness_reporters() -> list[Reporter]:
    from harness_dots.findings import FINDINGS

    return [FINDINGS]
