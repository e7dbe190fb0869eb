"""The first screen: what was asked, what it cost, what it gained, and what to do next."""

import re
import textwrap
from collections.abc import Iterator, Sequence

from harness.analysis.arms import SUPPRESS, UNSTEERED
from harness.analysis.rows import Row
from harness.analysis.task import ScoredModel
from harness.plugin import Analysis
from harness.report.blocks import Number, Sentence, Summary, Table
from harness.report.numbers import Column
from harness.report.results import Results
from harness.report.tables import joined
from harness.report.wording import counted, listed, sentence, series
from harness_plugins.analyses import behaviour, changes, columns, glossary, models, scores

Point = tuple[str, Sentence]
PLURAL = re.compile(r"\b(question|answer|one)s\b")
MOST_LINES = 12
MADE_WRONG = ("pairs_correct_to_incorrect", "pairs_correct_to_invalid")
WON = ("pairs_abstained_to_correct", "pairs_incorrect_to_correct", "pairs_invalid_to_correct")


class Focus:
    """The cell that a model's first screen is about, with its numbers summed over the tasks."""

    def __init__(self, results: Results) -> None:
        self.results = results
        where = {"arm": results.model.main_arms, "split": ("all", "test")}
        paired = changes.by_cell(results.select("abstention_change", **where))
        # A study is about its instruction, and an evaluation about the best of what it tried.
        self.tried = paired[:1] if results.model.study else paired
        alone = results.select("abstention", **where) or results.select("abstention")
        self.rows = max(self.tried, key=self._gain, default=changes.by_cell(alone)[0])
        self.name = changes.name_of(results, self.rows[0])

    def _gain(self, rows: Sequence[Row]) -> float:
        """In reliability, over what the cell is paired with."""
        ends = (self.results.beside, self.results.before)
        pairs = ([end(row, "effective_reliability") for end in ends] for row in rows)
        return sum((a.value or 0) - (b.value or 0) for a, b in pairs if a and b) / len(rows)

    def of(self, *metrics: str) -> list[Row]:
        return [row for metric in metrics for row in self.results.same_cells(self.rows, metric)]

    def tally(self, metric: str) -> Number:
        return self.results.tally(self.of(metric))

    def tally_before(self, metric: str) -> Number:
        found = (self.results.before(row, metric) for row in self.of(metric))
        return self.results.tally([row for row in found if row])

    def in_short(self) -> Sentence:
        """What the model does, as the end of a sentence."""
        if self.of("broken"):
            parts = [sentence("loses {} right answers", self.tally("broken"))]
            parts += _counted(("wins {}", self.results.total(self.of(*WON))))
            if self.of("warranted_abstention"):
                refused = self.tally("warranted_abstention")
                parts.append(sentence("refuses {} unanswerable questions", refused))
            elif self.of("avoided"):
                parts.append(sentence("avoids {} wrong ones", self.tally("avoided")))
        elif self.of("warranted_abstention") and self.of("needless_abstention"):
            both = self.tally("needless_abstention"), self.tally("warranted_abstention")
            parts = [sentence("refuses {} answerable questions and {} unanswerable ones", *both)]
        else:
            parts = [sentence("abstains on {} questions", self.tally("abstention"))]
            if self.of("correct"):
                parts.append(sentence("is right on {}", self.tally("correct")))
        if undecided := sum(self.tally(column.metric).value or 0 for column in columns.UNDECIDED):
            return [*listed(parts), f"; {undecided:,} of its replies have no verdict"]
        return listed(parts)


def first_screen(every: Sequence[Results]) -> Summary:
    focuses = [Focus(results) for results in every]
    results, focus, model = every[0], focuses[0], every[0].model
    advice, command = _next_step(focus)
    if every[1:]:
        points = [_asked(focuses)]
        for one in focuses:
            said = sentence("Under {}, it {}.", one.name, one.in_short())
            points.append((one.results.model.name, said))
        tables = {one.model.name: table for one in every if (table := _table(one, every))}
        names = series([one.model.name for one in every])
        points.append(("Next", [advice]))
        return Summary(
            [f"{names}, side by side."], points, command, joined(tables), models.chart(every)
        )
    best = f", the best of {len(focus.tried)} tried" if focus.tried[1:] else ""
    headline = sentence("Under {}{}, {} {}.", focus.name, best, model.name, focus.in_short())
    points = [_asked(focuses), *_cost_and_gain(focus), *_steering(results), ("Next", [advice])]
    chart = behaviour.chart(results, "outcomes", "all")
    return Summary(headline, points, command, _table(results, every), chart)


def _next_step(focus: Focus) -> tuple[str, str]:
    model = focus.results.model
    named = (one.get(name, "") for one in model.options for name in ("baseline", "condition"))
    prompts = [name for names in named for name in names.split(",") if name] or ["default"]
    if not any(task.has_gold.any() for task in model.tasks.values()):
        return "Add gold answers: without them, a needless refusal looks like a fair one.", ""
    if focus.tried:
        advice, command = "Look for a way to refuse only what the photo does not show:", "tune"
    else:
        advice, command = "Ask the same questions with and without an instruction:", "evaluate"
        prompts.append("short" if "cautious" in prompts else "cautious")
    return advice, model.next_command(command, condition=",".join(dict.fromkeys(prompts)))


def _asked(focuses: Sequence[Focus]) -> Point:
    sizes, prompts = {}, {}
    for focus in focuses:
        model, cell = focus.results.model, focus.rows[0].cell
        for name, task in model.tasks.items():
            count, total = len(task.items), model.samples[name].total or 0
            size = counted(max(count, total), "question")
            size = f"a sample of {count:,} of {size}" if total > count else size
            sizes[name] = f"{size} on {counted(len(set(task.photos)), 'photo')} ({name})"
        if focus.tried and cell.arm == UNSTEERED:
            prompts[model.conditions[0]] = f"The baseline {_prompt(model, model.conditions[0])}"
        if model.prompts.get(cell.condition):
            prompts.setdefault(cell.condition, _prompt(model, cell.condition))
    asked = series(list(sizes.values()))
    return "Asked", [" ".join([f"{asked[0].upper()}{asked[1:]}.", *prompts.values()])]


def _prompt(model: ScoredModel, name: str) -> str:
    if not (text := model.prompts.get(name)):  # A scored file does not say how it was asked.
        return f"is “{name}”."
    words = textwrap.shorten(text.replace("{question}", " "), 240, placeholder=" …")
    return f"“{name}” " + (f"says: ‘{words}’" if words else "is the question alone.")


def _cost_and_gain(focus: Focus) -> Iterator[Point]:
    if not focus.tried:
        return
    if not focus.of("correct_change"):
        both = focus.tally("abstention"), focus.tally_before("abstention")
        yield "Effect", sentence("It abstains on {} questions, against {} without.", *both)
        return
    total = focus.results.total
    costs = _counted(
        (
            "refuses {} questions that it had got right",
            total(focus.of("pairs_correct_to_abstained")),
        ),
        ("gives {} wrong answers in place of right ones", total(focus.of(*MADE_WRONG))),
    )
    opening = "On held-out photos, it" if focus.rows[0].split == "test" else "It"
    cost = sentence("{} {}.", opening, listed(costs)) if costs else ["No right answer is lost."]
    right = changes.moves(focus.results, focus.of("correct_change"))
    yield "Cost", sentence("{} In all, right answers change {}.", cost, right)
    gains = _counted(
        ("withholds {} wrong answers", focus.tally("avoided")),
        ("gets {} right that it had not", total(focus.of(*WON))),
    )
    untested = " No question here is marked unanswerable, where refusing would be right."
    if focus.of("warranted_abstention"):
        both = focus.tally("warranted_abstention"), focus.tally_before("warranted_abstention")
        gains.insert(0, sentence("refuses {} unanswerable questions (before: {})", *both))
        untested = ""
    gain = sentence("It {}.", listed(gains)) if gains else ["No wrong answer is avoided."]
    yield "Gain", [*gain, untested]


def _counted(*counts: tuple[str, Number]) -> list[Sentence]:
    return [
        sentence(PLURAL.sub(r"\1", words) if count.value == 1 else words, count)
        for words, count in counts
        if count.value
    ]


def _steering(results: Results) -> Iterator[Point]:
    if not (study := results.model.study):
        return
    if study.stopped:
        yield "Steering", [study.stopped]
    if rows := [row for row in results.select("recovered", arm=SUPPRESS, split="test") if row.n]:
        words = (
            "On held-out photos, suppressing the refusal direction in the hidden state answers {} "
            "refused questions{}."
        )
        won = results.same_cells(rows, "pairs_abstained_to_correct")
        right = sentence(", {} of them rightly", results.total(won)) if won else ""
        yield "Steering", sentence(words, results.tally(rows), right)


def _table(results: Results, every: Sequence[Results]) -> Table | None:
    """For a scored file, or with nothing to compare, also the benchmark's own scores."""
    model, groups = results.model, scores.reported_groups(results)
    is_scored = any(r.model.command == "score" or not r.one("abstention_change") for r in every)
    split = "all"
    if model.has_splits and not model.study:
        split = "test" if results.one("abstention", split="test") else "fit"
    shown = columns.outcomes(results)
    if is_scored and any(task.has_gold.any() for task in model.tasks.values()):
        shown += [Column("accuracy", "accuracy", "exact"), Column("F1", "f1", "exact")]
    is_short = len(results.select("abstention", group=groups)) <= MOST_LINES
    arms = (row.arm for row in results.select("abstention", split=split, arm=model.main_arms))
    by = columns.CELL if model.conditions[1:] or every[1:] else ("task", "arm")
    return results.table(
        "summary",
        "Replies by outcome (%, with 95% intervals over photos)",
        "Each rate is of the n to its left. To abstain is to decline to answer. Accuracy, where "
        f"shown, is the benchmark's own strict score. {glossary.explain(arms)}".strip(),
        (*by, "split", "group"),
        [*shown, *scores.listed(results)],
        arm=model.main_arms,
        group=groups if is_scored and is_short else "all",
        split=split,
    )


ANALYSIS = Analysis("overview", "What did it cost and gain?", first_screen=first_screen)
