"""What a report holds, in the order that it is read. The templates only lay it out."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from harness.analysis.rows import Row, Rows
from harness.analysis.sheet import MOST_GROUPS, Sheet, groupings
from harness.analysis.subjects import Subject
from harness.plugin import Metric
from harness.report import study_tables as study
from harness.report import tables
from harness.report.findings import is_gold_label
from harness.report.pivot import Table
from harness.report.reliability_findings import rivals
from harness.report.wording import counted

FEW_PHOTOS = 12
Reach = Literal["terminal", "page", "folded"]


class Block(NamedTuple):
    content: Table | str | None
    """A table, or the name of a figure."""
    reach: Reach = "page"
    """Terminal tables are on the page too."""


@dataclass(frozen=True)
class Section:
    title: str
    blocks: Sequence[Block]
    lead: str = ""


def sections(rows: Rows, subjects: Sequence[Subject], extra: Sequence[Metric]) -> list[Section]:
    """Every block that a report may have; those that are None have no rows."""
    by_name = {subject.name: subject for subject in subjects}
    tasks = dict.fromkeys(task for subject in subjects for task in subject.merged("tasks"))
    is_study = any(subject.study is not None for subject in subjects)
    is_steered = bool(rows.one("abstention", arm="suppress", split="test"))
    scores: Reach = "folded" if is_study else "terminal"
    ranked = {row[:8] for row in rivals(rows)}

    def instructed(row: Row) -> bool:
        subject = by_name[row.model]
        return row.condition == subject.conditions[-1] and bool((subject.study or {}).get("layers"))

    def last_layer(row: Row) -> bool:
        return bool(row.layer == by_name[row.model].measures["influence"].shape[-1] - 1)

    grids = [tables.by_model(metric, tasks).table(rows) for metric in ("abstention", "accuracy")]
    ranking = tables.RANKING.table(rows, rivals=lambda row: row[:8] in ranked)
    behaviour = [
        *(Block(grid, "terminal") for grid in grids if len(subjects) > 1),
        Block(None if is_steered else "outcomes"),
        Block(tables.ABSTENTION.table(rows), "terminal"),
        Block(tables.DIFFERENCES.table(rows), "terminal"),
        Block(tables.TRANSITIONS.table(rows), "terminal"),
        Block(tables.other_metrics(extra).table(rows), "terminal"),
    ]
    seeing = [
        Block("sight"),
        Block(study.SIGHT_CLOSED.table(rows, layer=last_layer)),
        Block(study.SIGHT_OPEN.table(rows, layer=last_layer)),
        Block("influence"),
        Block("uncertainty"),
    ]
    direction = [
        *map(Block, ("auroc", "projection", "joint")),
        Block(study.AUROC.table(rows), "folded"),
        Block(study.top_tokens(subjects), "folded"),
    ]
    steering = [
        Block("outcomes" if is_steered else None),
        Block(study.STEERING.table(rows, condition=instructed), "terminal"),
        Block(study.STEERING_DIFFERENCES.table(rows), "terminal"),
        *map(Block, ("layer-sweep", "alpha-sweep")),
        Block(study.LAYER_SWEEP.table(rows), "folded"),
        Block(study.ALPHA_SWEEP.table(rows), "folded"),
    ]
    controls = [
        Block("controls"),
        *(
            Block(pivot.table(rows), "terminal")
            for pivot in (study.CONTROLS, study.RANKS, study.RECOVERED, study.HARM)
        ),
        Block(study.BY_GOLD.table(rows, condition=instructed, group=is_gold_label)),
    ]
    reliability = [
        Block("risk-coverage"),
        Block(ranking, scores),
        Block(study.STEERED_RELIABILITY.table(rows) if is_steered else None),
        Block(study.ALPHA_RELIABILITY.table(rows), "folded"),
    ]
    graded = {row.task for row in rows.select("accuracy", known=lambda row: row.n)}
    benchmarks = [
        Block(
            tables.SCORES.table(rows, group=lambda r: r.group != "all" or r.task in graded), scores
        ),
        Block(tables.YES_NO.table(rows, group=lambda row: not is_gold_label(row)), scores),
    ]
    return [
        Section("Behaviour", behaviour),
        Section(
            "Seeing",
            seeing,
            "Of the items that the baseline answers, the answered group also answers under the "
            "condition, and the abstained group does not.",
        ),
        Section(
            "Direction",
            direction,
            "At each layer, the refusal direction points from the answered group's hidden states "
            "to the abstained group's, on the first task's fit photos.",
        ),
        Section("Steering", steering, " ".join(_settings(subjects))),
        Section("Controls", controls),
        Section("Reliability", reliability),
        Section("Scores", benchmarks),
    ]


def notes(sheets: Sequence[Sheet]) -> list[str]:
    """What a reader must know before trusting the numbers."""
    found = [note for sheet in sheets for note in _notes(sheet)]
    texts = Counter(
        name for name, _ in {p for s in sheets for p in s.subject.merged("prompts").items()}
    )
    found += [
        f"“{name}” is worded differently in these runs."
        for name in sorted(texts)
        if texts[name] > 1
    ]
    return list(dict.fromkeys(found))


def _notes(sheet: Sheet) -> Iterator[str]:
    if caveat := sheet.subject.merged("tasks")[sheet.task].get("caveat"):
        yield f"{sheet.task}: {caveat}"
    for split, kind in (("all", "photo"), ("test", "test photo")):
        if 0 < (count := len(set(sheet.photos[sheet.split(split)]))) < FEW_PHOTOS:
            yield (
                f"{sheet.task}: with only {counted(count, kind)}, intervals are wide "
                "and even a large difference may not be settled."
            )
            break
    for name, values in groupings(sheet.items).items():
        if (count := values.nunique()) > MOST_GROUPS:
            yield f"{sheet.task}: {name} has {count:,} values, too many to report as subgroups."


def _settings(subjects: Sequence[Subject]) -> Iterator[str]:
    for subject in subjects:
        about: dict[str, Any] = subject.study or {}
        if layers := about.get("layers"):
            fit = about["fitted_on"]
            chooser = (
                "on validation photos" if about["layer_chosen_by"] == "validation" else "by hand"
            )
            yield (
                f"The direction of {subject.name} is fitted on {fit['abstained']:,} abstained and "
                f"{fit['answered']:,} answered items of {fit['task']}, and steered at "
                f"layer{'s' * (len(layers) > 1)} {', '.join(map(str, layers))}, chosen {chooser}."
            )


def origin(manifest: Any) -> dict[str, str]:
    """How a run was made, as lines of text."""

    def flat(entries: dict[str, Any]) -> str:
        known = {k: v for k, v in entries.items() if v not in (None, "", {}, [])}
        return ", ".join(
            f"{k}={f'({flat(v)})' if isinstance(v, dict) else v}" for k, v in known.items()
        )

    lines = {
        key: flat(getattr(manifest, key) or {})
        for key in ("model", "settings", "engine", "versions")
    }
    return {key.capitalize(): line for key, line in lines.items() if line}
