"""The first screen: what was asked, what it cost, what it gained, and what to do next."""

from __future__ import annotations

import textwrap
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import partial
from typing import TYPE_CHECKING

from harness.plugin import Analysis
from harness.plugin.analyses import SUPPRESS, UNSTEERED
from harness.report.blocks import Number, Sentence, Summary, Table
from harness.report.numbers import Column
from harness.report.wording import Evidence, counted, listed, sentence, series
from harness_plugins.analyses import advice, behaviour, changes, columns, glossary, models, scores
from harness_plugins.analyses.focus import MENDED, SPOILT, Focus

if TYPE_CHECKING:
    from harness.report.results import Results

Point = tuple[str, Sentence]
MOST_LINES = 12


def first_screen(every: Sequence[Results]) -> Summary:
    if every[1:]:
        return _several([Focus(results) for results in every])
    results, focus, model = every[0], Focus(every[0]), every[0].model
    best = f", the best of {focus.rivals + 1} tried" * (focus.rivals > 0)
    headline = sentence("Under {}{}, {} {}.", focus.name, best, model.name, focus.in_short())
    text, command, purpose = advice.advise(results, focus.cell, focus.compared)
    points = [_asked(focus), *_cost_and_gain(focus), *_wordings(results), *_steering(results)]
    points.append(("Next", [f"{text} {purpose}".strip()]))
    table = _table(results, columns.CELL if model.conditions[1:] else ("task", "arm"), every)
    return Summary(headline, points, command, table, behaviour.chart(results, "outcomes", "all"))


def _several(focuses: Sequence[Focus]) -> Summary:
    from harness.report.tables import joined

    every = [focus.results for focus in focuses]
    points, tables, advised, by_advice = [_asked(*focuses)], {}, [], defaultdict(list)
    for focus in focuses:
        name = focus.results.model.name
        points.append((name, sentence("Under {}, it {}.", focus.name, focus.in_short())))
        advised.append(advice.advise(focus.results, focus.cell, focus.compared))
        by_advice[advised[-1].text].append(name)
        if table := _table(focus.results, columns.CELL, every):
            tables[name] = table
    is_split = len(by_advice) > 1
    steps = [f"For {series(names)}: " * is_split + text for text, names in by_advice.items()]
    _, command, purpose = max(advised, key=lambda one: bool(one.command))
    points.append(("Next", [" ".join([*steps, purpose]).strip()]))
    return Summary(_range(focuses), points, command, joined(tables), models.chart(every))


def _range(focuses: Sequence[Focus]) -> Sentence:
    """From the model that abstains least to the one that abstains most, on the same tasks."""
    if len({frozenset(focus.results.model.tasks) for focus in focuses}) > 1:
        names = series([focus.results.model.name for focus in focuses])
        return [f"{names} were asked different tasks, and compare only on those they share."]
    metric, noun = "abstention", "questions"
    if all(
        focus.of("warranted_abstention") and focus.of("needless_abstention") for focus in focuses
    ):
        metric, noun = "needless_abstention", "answerable questions"
    ends = []
    for focus in focuses:
        results = focus.results
        plain = results.select(metric, condition=focus.cell.condition, arm=UNSTEERED, split="all")
        rows = plain or focus.of(metric)
        name = changes.name_of(results, rows[0])
        words = sentence("{} ({}, under {})", results.tally(rows), results.model.name, name)
        ends.append((sum(row.value or 0 for row in rows), words))
    least, *_, most = (words for _, words in sorted(ends, key=lambda end: end[0]))
    return sentence("The models abstain on between {} and {} {}.", least, most, noun)


def _asked(*focuses: Focus) -> Point:
    sizes, prompts = {}, {}
    for focus in focuses:
        model = focus.results.model
        for name, task in model.tasks.items():
            count, total = len(task.items), model.samples[name].total or 0
            size = counted(max(count, total), "question")
            size = f"a sample of {count:,} of {size}" if total > count else size
            sizes[name] = f"{size} on {counted(len(set(task.photos)), 'photo')} ({name})"
        has_baseline = bool(focus.compared) and focus.cell.arm == UNSTEERED
        for name in [model.conditions[0]] * has_baseline + [focus.cell.condition]:
            role = "The baseline " * (has_baseline and name == model.conditions[0])
            if model.prompts.get(name) or name not in prompts:
                prompts[name] = _instruction(name, model.prompts.get(name), role)
    asked = series(list(sizes.values()))
    sentences = [f"{asked[0].upper()}{asked[1:]}.", *filter(None, prompts.values())]
    return "Asked", [" ".join(sentences)]


def _instruction(name: str, text: str | None, role: str) -> str:
    if not text:  # A scored file does not say how it was asked.
        return f"The baseline is “{name}”." * bool(role)
    words = textwrap.shorten(text.replace("{question}", " "), 240, placeholder=" …")
    return f"{role}“{name}” " + (f"says: ‘{words}’" if words else "is the question alone.")


def _cost_and_gain(focus: Focus) -> Iterator[Point]:
    if not focus.compared:
        return
    before, after = focus.tally_before("abstention"), focus.tally("abstention")
    if not focus.of("correct_change"):
        yield "Effect", sentence("It abstains on {} questions, against {} without.", after, before)
        return
    costs = _counted(
        ("refuses {} questions that it had got right", focus.count("pairs_correct_to_abstained")),
        ("gives {} wrong answers in place of right ones", focus.count(*SPOILT)),
    )
    opening = "On held-out photos, it" if focus.rows[0].split == "test" else "It"
    cost = sentence("{} {}.", opening, listed(costs)) if costs else ["No right answer is lost."]
    right = changes.moves(focus.results, focus.of("correct_change"))
    yield "Cost", sentence("{} In all, right answers change {}.", cost, right)
    gains = _counted(
        ("withholds {} wrong answers", focus.tally("avoided")),
        ("gets {} right that it had not", focus.count(*MENDED)),
    )
    untested = " No question here is marked unanswerable, where refusing would be right."
    if focus.of("warranted_abstention"):
        both = focus.tally("warranted_abstention"), focus.tally_before("warranted_abstention")
        gains.insert(0, sentence("refuses {} unanswerable questions (before: {})", *both))
        untested = ""
    gain = sentence("It {}.", listed(gains)) if gains else ["No wrong answer is avoided."]
    yield "Gain", [*gain, untested]


def _counted(*counts: tuple[str, Number]) -> list[Sentence]:
    return [sentence(words, count) for words, count in counts if count.value]


def _wordings(results: Results) -> Iterator[Point]:
    """The best of many conditions flatters them, so their mean stands beside it."""
    if means := [row for row in results.select("pooled_correct_change") if row.value is not None]:
        words = "Averaged over all {} conditions, right answers change by {}."
        count, changed = len(results.model.conditions) - 1, partial(results.say, style="points")
        yield "Others", sentence(words, str(count), results.each(means, changed))


def _steering(results: Results) -> Iterator[Point]:
    if (study := results.model.study) and study.stopped:
        yield "Steering", [study.stopped]
    rows = results.select("recovered", arm=SUPPRESS, split="test") if results.model.study else []
    if not any(row.n for row in rows):
        return
    words = (
        "On held-out photos, suppressing the refusal direction in the hidden state answers {} "
        "refused questions{}.{}"
    )
    won = [found for row in rows if (found := results.beside(row, "pairs_abstained_to_correct"))]
    total = sum(row.value or 0 for row in won)
    right = sentence(
        ", {} of them rightly", Number(f"{total:,.0f}", value=total, replies=results.behind(won))
    )
    moved = results.select("abstention_change", arm=SUPPRESS)
    sides = {changes.tested(results, changes.needless(results, row)) for row in moved}
    doubt = " The photos are too few to tell whether it would on others." * (
        sides == {Evidence.UNKNOWN}
    )
    yield "Steering", sentence(words, results.tally(rows), right if won else "", doubt)


def _table(results: Results, by: Sequence[str], every: Sequence[Results]) -> Table | None:
    """For a scored file, or with nothing to compare, also the benchmark's own scores."""
    model, groups = results.model, scores.reported_groups(results)
    is_scored = any(
        one.model.runs[0].manifest.kind == "score" or not one.one("abstention_change")
        for one in every
    )
    split = "all"
    if model.has_splits and not model.study:
        split = "test" if results.one("abstention", split="test") else "fit"
    own = [Column("accuracy", "accuracy", "exact"), Column("F1", "f1", "exact")]
    has_gold = any(task.has_gold.any() for task in model.tasks.values())
    is_short = len(results.select("abstention", group=groups)) <= MOST_LINES
    shown = results.select("abstention", split=split, arm=model.main_arms)
    terms = glossary.explain(row.arm for row in shown)
    return results.table(
        "summary",
        "Replies by outcome (%, with 95% intervals over photos)",
        "Each rate is of the n to its left. To abstain is to decline to answer. Accuracy, where "
        f"shown, is the benchmark's own strict score. {terms}".strip(),
        (*by, "split", "group"),
        [*columns.outcomes(results), *own * (is_scored and has_gold), *scores.listed(results)],
        arm=model.main_arms,
        group=groups if is_scored and is_short else "all",
        split=split,
    )


ANALYSIS = Analysis(
    "overview",
    "What did it cost, what did it gain, and what next?",
    first_screen=first_screen,
    position=1000,
)
