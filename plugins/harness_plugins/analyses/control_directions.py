"""Would any push of that size do it? Random directions, and ones fitted to shuffled labels."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from harness.analysis.arms import SUPPRESS, UNSTEERED, Study
from harness.analysis.rows import Estimate, Row
from harness.analysis.statistics import ratios
from harness.analysis.task import TaskReplies
from harness.plugin import Arm
from harness.report.blocks import Finding, Part, Sentence
from harness.report.chart import COLOURS, GREY, VERMILION, Axes, Chart, Panel
from harness.report.numbers import Column
from harness.report.results import Results
from harness.report.wording import Evidence, conclusion, sentence
from harness.requests import Variant
from harness.scoring.outcomes import ABSTAINED, ANSWERS, CORRECT, INVALID
from harness_plugins.analyses import columns, glossary, readings


def _noise(study: Study, draw: int, layer: int) -> ArrayLike:
    width = study.direction.shape[1]
    return np.random.RandomState([study.seed, draw, layer]).standard_normal(width)


def _fitted_to_shuffled_labels(study: Study, draw: int, layer: int) -> ArrayLike:
    # A draw has one shuffle for all layers, whichever of them are steered.
    labels = np.random.RandomState([study.seed, draw]).permutation(study.abstained)
    return study.estimator.fit(study.states(layer), labels)


def _draws(make: Callable[[Study, int, int], ArrayLike], study: Study) -> Iterator[Variant]:
    """Each direction is as long as the real one."""
    directions = np.zeros((study.draws, *study.direction.shape), np.float32)
    for layer in study.layers:
        for draw in range(study.draws):
            vector = np.asarray(make(study, draw, layer))
            scale = np.linalg.norm(study.direction[layer]) / (np.linalg.norm(vector) or 1)
            directions[draw, layer] = vector * scale
    for draw, direction in enumerate(directions):
        yield study.steered(-study.alpha, direction=direction, draw=draw)


RANDOM = Arm("random", "random directions", partial(_draws, _noise))
SHUFFLED = Arm("shuffled", "shuffled labels", partial(_draws, _fitted_to_shuffled_labels))
CONTROLS = (RANDOM, SHUFFLED)
MATCHED = "a control direction does as well as the real one"
WHAT = (
    "A control direction has the real one's length, layer and strength. It is random, or fitted "
    "after shuffling which items count as abstained."
)


def rows(task: TaskReplies) -> Iterator[Row]:
    """Ranked by answers given, so that wrecking a reply earns nothing. A tie is a loss."""
    for arm in CONTROLS:
        steered, cell = task.cell(SUPPRESS), task.cell(arm.name)
        if steered is None or cell is None:
            continue
        real, control, found = task.cells[steered], task.cells[cell], {}
        chosen = real.asked & control.asked & ~task.unanswerable
        if not chosen.any():
            continue
        for prefix, outcomes in (("rank", ANSWERS), ("correct_rank", (CORRECT,))):
            rivals = control.by_draw(*outcomes)[:, chosen].sum(1)
            rank = 1 + int((rivals >= real.are(*outcomes)[chosen].sum()).sum())
            is_defined = prefix == "rank" or task.has_gold[chosen].any()
            estimate = Estimate(rank if is_defined else None, n=len(rivals) + 1)
            found[f"{prefix}_among_{arm.name}"] = estimate
        yield from task.rows(steered, "test", found)
        for draw, share in enumerate(control.by_draw(ABSTAINED, INVALID)[:, chosen].mean(1)):
            found = {"draw_unanswered": Estimate(float(share), n=int(chosen.sum()))}
            yield from task.rows(cell, "test", found, f"draw={draw}")
    for cell in (task.cell(SUPPRESS), task.instructed) if task.cell(RANDOM.name) else ():
        if cell:
            chosen = task.split("test") & ~task.unanswerable
            (rate,) = ratios(task.photos[chosen], task.cells[cell].are(ABSTAINED, INVALID)[chosen])
            yield from task.rows(cell, "test", {"draw_unanswered": rate})


def _finding(results: Results, ranked: list[Row]) -> Finding:
    def ranks(row: Row) -> list[Row | None]:
        return [results.beside(row, f"rank_among_{arm.name}") for arm in CONTROLS]

    def words(row: Row) -> Sentence:
        return sentence("{} and {}", *(results.say(rank, "rank") for rank in ranks(row)))

    def side(row: Row) -> Evidence:
        is_first = all(rank and rank.value == 1 for rank in ranks(row))
        return Evidence.ABOVE if is_first else Evidence.LEVEL

    claims = ["the real direction beats every control direction", MATCHED, MATCHED]
    headline = conclusion({results.place(row.task): side(row) for row in ranked}, claims)
    items = results.same_cells(ranked, "abstention")
    template = (
        "By questions answered, among random directions and among shuffled ones, it ranks {}."
    )
    details = [sentence(template, results.each(items, words))]
    if (n := ranked[0].n) < 20:
        details.append([f"With so few controls, 1 direction in {n} ranks first by luck."])
    return Finding("Controls", headline, details)


def report(results: Results) -> Iterator[Part | None]:
    if not (ranked := results.select(f"rank_among_{RANDOM.name}")):
        if results.select("abstention", arm=SUPPRESS):
            yield Finding(
                "Controls", ["No control directions were run, so any push might do this."]
            )
        return
    yield _finding(results, ranked)
    label = "% abstained or invalid"
    yield Chart(
        "controls",
        "The real direction among the controls",
        "Answerable questions on test photos, with each direction in turn taken from the hidden "
        "state. Further left is better, and the real direction beats each grey dot to its right. "
        f"{glossary.DIRECTION} {WHAT}",
        [[Panel(_beaten(results, r), label, "", partial(_dots, results, r)) for r in ranked]],
        height=1.2,
    )
    ranks = [
        Column(f"rank by {noun}, among {arm.name}", f"{prefix}_among_{arm.name}", "rank")
        for noun, prefix in (("answers", "rank"), ("correct", "correct_rank"))
        for arm in CONTROLS
    ]
    yield results.table(
        "controls",
        "Suppression beside its controls, on test photos (%)",
        f"{WHAT} Each line is their mean. First in rank is the direction that gets the most "
        "answerable questions answered, or right. A tie counts against the real one.",
        ("task", "arm"),
        [*columns.outcomes(results), *ranks],
        arm=(SUPPRESS, *(arm.name for arm in CONTROLS)),
    )


def _beaten(results: Results, row: Row) -> str:
    ranks = [rank for arm in CONTROLS if (rank := results.beside(row, f"rank_among_{arm.name}"))]
    beaten, count = sum(r.n - (r.value or 0) for r in ranks), sum(r.n - 1 for r in ranks)
    return f"{row.task}: beats {beaten:.0f} of {count}"


def _dots(results: Results, row: Row, axes: Axes) -> None:
    # No interval: all directions answer the same questions, so the photos' noise ranks none.
    if real := results.beside(row, "draw_unanswered"):
        axes.plot(100 * (real.value or 0), 0, "o", color=COLOURS[SUPPRESS], label="real direction")
    axes.plot([], [], "o", color=GREY, ms=3.5, mew=0, label="one control direction")
    for y, arm in enumerate(CONTROLS, 1):
        draws = results.select("draw_unanswered", group=None, task=row.task, arm=arm.name)
        xs = [100 * (draw.value or 0) for draw in draws]
        axes.plot(xs, y + np.linspace(-0.25, 0.25, len(xs)), "o", color=GREY, ms=3.5, mew=0)
    if plain := results.before(row, "draw_unanswered"):
        axes.axvline(100 * (plain.value or 0), color=VERMILION, lw=1, ls="--", label=UNSTEERED)
    axes.set_yticks(range(3), ["real direction", *(arm.label for arm in CONTROLS)])
    axes.set(xlim=(-1, None), ylim=(2.5, -0.5))
    axes.tick_params(left=False)


ANALYSIS = readings.topic(
    "control-directions", "Would any push of that size do it?", CONTROLS, report, rows
)
