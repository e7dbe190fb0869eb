"""The built-in tasks."""

from collections.abc import Iterator
from types import ModuleType

from harness.plugin import Task, hookimpl
from harness_tasks import any_hub, gqa, own, pope, vizwiz, vqav2

BENCHMARKS: dict[ModuleType, str] = {
    pope: "POPE: is this object in the COCO photo?",
    gqa: "GQA test-dev (balanced): compositional questions",
    vqav2: "VQA-v2 validation: open questions, ten human answers each",
    vizwiz: "VizWiz-VQA validation: blind people's questions, many of them unanswerable",
}
"""Each module has `load`, `grade` and, if there is a server to submit to, `submission`."""


@hookimpl
def harness_tasks() -> Iterator[Task]:
    for module, summary in BENCHMARKS.items():
        name, submission = module.__name__.rpartition(".")[2], getattr(module, "submission", None)
        yield Task(name, summary, module.load, module.grade, submission=submission)
    yield from (own.DEMO, own.TASK, any_hub.TASK)
