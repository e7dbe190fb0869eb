"""The built-in tasks."""

from collections.abc import Iterator

from harness.plugin import Task, hookimpl
from harness_tasks import any_hub, demo, gqa, own, pope, vizwiz, vqav2


@hookimpl
def harness_tasks() -> Iterator[Task]:
    yield Task("pope", "POPE: is this object in the COCO photo?", pope.load, pope.grade)
    yield Task(
        "gqa",
        "GQA test-dev (balanced): compositional questions",
        gqa.load,
        gqa.grade,
        submission=gqa.submission,
    )
    yield Task(
        "vqav2",
        "VQA-v2 validation: open questions, ten human answers each",
        vqav2.load,
        vqav2.grade,
        submission=vqav2.submission,
    )
    yield Task(
        "vizwiz",
        "VizWiz-VQA validation: blind people's questions, many of them unanswerable",
        vizwiz.load,
        vqav2.grade,
        submission=vizwiz.submission,
    )
    yield Task(
        "demo",
        "Easy questions on scikit-image's sample photos; needs no download",
        demo.load,
        own.grade,
        caveat=demo.CAVEAT,
    )
    yield Task(
        "file",
        "Your own CSV, TSV, workbook, Parquet or JSON Lines file, given by path",
        own.load,
        own.grade,
        limit=None,
        args=own.ARGS,
        opens=own.opens,
    )
    yield Task(
        "hub",
        "Any Hub data set, given as hub:OWNER/NAME",
        any_hub.load,
        own.grade,
        args=any_hub.ARGS,
        opens=any_hub.opens,
    )
