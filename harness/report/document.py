"""Gathers what the analyses say into one document."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import TypeVar

from threadpoolctl import threadpool_limits  # type: ignore[import-untyped]

from harness.analysis.pairs import holm_rows, metric_rows, paired_rows
from harness.analysis.rows import Row
from harness.analysis.task import ScoredModel
from harness.errors import InputError
from harness.report import tables
from harness.report.blocks import Finding, Note, Part, Section, Summary, Table
from harness.report.chart import Chart
from harness.report.content import Document, drawing_of
from harness.report.plugins import Analysis
from harness.report.results import Results
from harness.report.wording import series
from harness.store.files import slug

Made = TypeVar("Made")
Said = list[tuple[str, Part | Row | None]]
"""Each part under the name of its model, or under none if it is about several."""


def compose(models: Sequence[ScoredModel], analyses: Iterable[Analysis]) -> Document:
    analyses = sorted(analyses, key=lambda analysis: analysis.position)
    every = [_results(model, analyses) for model in models]
    names = [model.name for model in models]
    said: Said = []
    sections = []
    for one in analyses:
        own = [(r.model.name, p) for r in every for p in attempt(r.model, one, one.report, r)]
        across = attempt(models[0], one, one.compare, every) if every[1:] else []
        parts: Said = [*(("", part) for part in across), *own]
        topic = one.name.replace("-", " ").capitalize()
        said += [
            (of, replace(p, section=topic) if isinstance(p, Finding) else p) for of, p in parts
        ]
        if blocks := [block for block in _blocks(parts, names) if _can_show(block, models[0])]:
            sections.append(Section(topic, one.summary, blocks))
    findings = {
        name: found
        for name in ["", *names]
        if (found := [part for of, part in said if of == name and isinstance(part, Finding)])
    }
    tasks = {task: None for model in models for task in model.own_tasks}
    title = f"Abstention of {series(names)} on {series(list(tasks))}"
    offers = (
        offer for one in analyses for offer in attempt(models[0], one, _first_screen, one, every)
    )
    summary = next(offers, Summary([title], ()))
    return Document(
        title,
        summary if _can_show(summary.chart, models[0]) else replace(summary, chart=None),
        findings,
        sections,
        list(dict.fromkeys(part.text for _, part in said if isinstance(part, Note))),
        [row for r in every for row in r.rows] + [p for _, p in said if isinstance(p, Row)],
        models,
    )


def _first_screen(analysis: Analysis, every: Sequence[Results]) -> Iterator[Summary]:
    if summary := analysis.first_screen(every):
        yield summary


def _can_show(block: Table | Chart | None, model: ScoredModel) -> bool:
    try:
        return not isinstance(block, Chart) or bool(block.rows and drawing_of(block))
    except Exception as error:
        model.failures[f"the figure {block and block.name}"] = error
        return False


def _results(model: ScoredModel, analyses: Sequence[Analysis]) -> Results:
    """Every metric on every cell, the paired changes, and each analysis's own rows and groups."""
    rates, others = list[Row](), list[Row]()
    # The products are many and small: on a busy machine, threads only wait for each other.
    with threadpool_limits(1, "blas"):
        for task in model.tasks.values():
            rates += metric_rows(task)
            others += paired_rows(task)
            others += [row for one in analyses for row in attempt(model, one, one.rows, task)]
            theirs = (group for one in analyses for group in attempt(model, one, one.groups, task))
            for name, members in [*task.groups.items(), *theirs]:
                if members.any():
                    model.groups.setdefault(name, []).extend(task.positions[members].tolist())
    others += list(holm_rows(others))
    for name in sorted({row.metric for row in rates} & {row.metric for row in others}):
        raise InputError(
            f"The metric {name!r} has the name of a result that an analysis gives. Rename the "
            "metric; the replies are stored, and `harness report` will use them."
        )
    return Results(model, rates + others)


def attempt(
    model: ScoredModel, analysis: Analysis, part: Callable[..., Iterable[Made]], *given: object
) -> list[Made]:
    """What a part of an analysis gives. Once one fails, later ones would lack its rows."""
    name = f"the analysis {analysis.name}"
    if name in model.failures or model.command not in analysis.commands:
        return []
    try:
        return list(part(*given))
    except Exception as error:
        model.failures[name] = error
        return []


def _blocks(parts: Said, models: Sequence[str]) -> Iterator[Table | Chart]:
    """A table once for all models, and a chart for each."""
    by_name: dict[str, dict[str, Table]] = defaultdict(dict)
    for model, part in parts:
        if isinstance(part, Table):
            by_name[part.name][model] = part
    blocks = [(model, part) for model, part in parts if isinstance(part, Table | Chart)]
    kinds = [(type(part), part.name) for _, part in blocks]
    # The models' charts of one kind stand together.
    for model, part in sorted(blocks, key=lambda b: kinds.index((type(b[1]), b[1].name))):
        is_apart = bool(model) and len(models) > 1
        if isinstance(part, Table) and (same := by_name.pop(part.name, None)):
            yield (is_apart and tables.joined(same)) or part
        elif isinstance(part, Chart):
            if is_apart:
                stem = f"{part.name}-{models.index(model) + 1}-{slug(model)[:60]}"
                part = replace(part, name=stem, title=f"{part.title}: {model}", model=model)
            yield part
