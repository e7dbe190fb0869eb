"""Gathers what the analyses say into one document."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from harness.analysis.computing import attempt, rows_of
from harness.analysis.model import ScoredModel
from harness.analysis.rows import Row
from harness.plugin import Analysis
from harness.report import tables
from harness.report.blocks import Finding, Note, Part, Section, Summary, Table
from harness.report.chart import Chart
from harness.report.content import Document, ModelReplies
from harness.report.results import Results
from harness.report.wording import series
from harness.store.files import slug

Said = list[tuple[str, Part | Row | None]]
"""Each part under the name of its model, or under none if it is about several."""


def compose(models: Sequence[ScoredModel], analyses: Iterable[Analysis]) -> Document:
    analyses = sorted(analyses, key=lambda analysis: analysis.position)
    every = [Results(m, rows_of(m, analyses), _groups(m, analyses)) for m in models]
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
        if blocks := list(_blocks(parts, names)):
            sections.append(Section(topic, one.summary, blocks))
    findings = {
        name: found
        for name in ["", *names]
        if (found := [part for of, part in said if of == name and isinstance(part, Finding)])
    }
    tasks = dict.fromkeys(task for model in models for task in model.tasks)
    title = f"Abstention of {series(names)} on {series(list(tasks))}"
    offers = (
        offer for one in analyses for offer in attempt(models[0], one, _first_screen, one, every)
    )
    return Document(
        title,
        next(offers, Summary([title], ())),
        findings,
        sections,
        list(dict.fromkeys(part.text for _, part in said if isinstance(part, Note))),
        [row for r in every for row in r.rows] + [p for _, p in said if isinstance(p, Row)],
        [_replies(results) for results in every],
    )


def _first_screen(analysis: Analysis, every: Sequence[Results]) -> Iterator[Summary]:
    if summary := analysis.first_screen(every):
        yield summary


def _groups(model: ScoredModel, analyses: Sequence[Analysis]) -> dict[str, list[int]]:
    groups: dict[str, list[int]] = defaultdict(list)
    for task in model.tasks.values():
        theirs = (group for one in analyses for group in attempt(model, one, one.groups, task))
        for name, members in [*task.groups.items(), *theirs]:
            groups[name] += task.positions[members].tolist()
    return {name: positions for name, positions in groups.items() if positions}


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
        elif isinstance(part, Chart) and part.rows:
            if is_apart:
                stem = f"{part.name}-{models.index(model) + 1}-{slug(model)[:60]}"
                part = replace(part, name=stem, title=f"{part.title}: {model}", model=model)
            yield part


def _replies(results: Results) -> ModelReplies:
    model = results.model
    labels = {cell: model.label(cell) for task in model.tasks.values() for cell in task.cells}
    main = [cell for cell in labels if cell.arm in model.main_arms]
    return ModelReplies(
        model.name, model.runs, model.items, model.replies, labels, main, results.groups
    )
