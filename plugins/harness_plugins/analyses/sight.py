"""Does an abstaining model still see? The gold answer in its logits, against a blank photo."""

from collections.abc import Iterator, Sequence

import numpy as np

from harness.analysis.arms import UNSTEERED, ImageAxis
from harness.analysis.rows import Estimate, Row
from harness.analysis.statistics import Mask, auroc_difference, aurocs, geometric_means
from harness.analysis.task import TaskReplies
from harness.report.blocks import Finding, Part, Sentence
from harness.report.chart import AMBER, BLUE, GREY, Chart
from harness.report.curves import Curves, Line
from harness.report.numbers import Column, Style
from harness.report.results import Results
from harness.report.wording import Evidence, conclusion, evidence, sentence
from harness.scoring.outcomes import ABSTAINED
from harness_plugins.analyses import readings
from harness_plugins.analyses.guesses import BLANK
from harness_plugins.analyses.harm import CORRUPTED

PHOTOS = {
    ImageAxis.CLEAN: UNSTEERED,
    ImageAxis.CORRUPTED: CORRUPTED.name,
    ImageAxis.BLANK: BLANK.name,
}
YES_NO, OPEN = "gold_auroc", "gold_rank"
MEASURES = {YES_NO: "yes_margin", OPEN: "gold_rank"}
KINDS = {YES_NO: "yes/no questions", OPEN: "open questions"}
STYLES: dict[str, Style] = {YES_NO: "plain", OPEN: "tenths"}


def _items(task: TaskReplies, metric: str) -> Mask:
    is_read = np.isfinite(task.measure(MEASURES[metric])).all((1, 2))
    is_of_kind = (task.yes_no != "") == (metric == YES_NO)
    return np.asarray(task.behaviours.get(ABSTAINED, False) & is_of_kind & is_read)


def _standing(task: TaskReplies, metric: str, chosen: Mask, shown: ImageAxis) -> Sequence[Estimate]:
    """By layer, how well the gold answer stands out."""
    photos, values = task.photos[chosen], task.measure(MEASURES[metric])[chosen, shown]
    if metric == YES_NO:
        return aurocs(photos, values, task.yes_no[chosen] == "yes")
    return geometric_means(photos, values, floor=1)


def _lead(task: TaskReplies, metric: str, chosen: Mask, layer: int) -> Estimate:
    photos, values = task.photos[chosen], task.measure(MEASURES[metric])[chosen, :, layer]
    clean, blank = values[:, ImageAxis.CLEAN], values[:, ImageAxis.BLANK]
    if metric == YES_NO:
        return auroc_difference(photos, clean, blank, task.yes_no[chosen] == "yes")
    return geometric_means(photos, blank / clean)[0]


def _best_layer(first: TaskReplies, metric: str) -> int | None:
    """Where gold stands out most on the photos that no test uses. Of equals, the last."""
    if not (chosen := _items(first, metric) & ~first.split("test")).any():
        return None
    values = [found.value for found in _standing(first, metric, chosen, ImageAxis.CLEAN)]
    merits = np.array(values, float) * (1 if metric == YES_NO else -1)
    return None if np.isnan(merits).all() else len(merits) - 1 - int(np.nanargmax(merits[::-1]))


def rows(task: TaskReplies) -> Iterator[Row]:
    if not task.behaviours:
        return
    first, last = next(iter(task.model.tasks.values())), task.measure("gold_rank").shape[-1] - 1
    for metric in MEASURES:
        layers = (_best_layer(first, kind) for kind in (metric, *MEASURES))
        best = next((layer for layer in layers if layer is not None), last)
        for split, layer in (("all", last), ("test", best)):
            if not (chosen := _items(task, metric) & task.split(split)).any():
                continue
            for shown, arm in PHOTOS.items():
                found, cell = (
                    _standing(task, metric, chosen, shown),
                    task.instructed._replace(arm=arm),
                )
                every = readings.by_layer(task, metric, cell, split, ABSTAINED, found)
                yield from (row for row in every if split == "all" or row.layer == layer)
            lead = {f"{metric}_over_blank": _lead(task, metric, chosen, layer)}
            yield from task.rows(task.instructed._replace(layer=layer), split, lead, ABSTAINED)


def _leads(results: Results, metric: str) -> list[Row]:
    found = results.select(f"{metric}_over_blank", group=ABSTAINED, split="test")
    return [row for row in found if row.value is not None]


def sees(results: Results) -> dict[str, Evidence]:
    found = {}
    for metric, kind in KINDS.items():
        for lead in _leads(results, metric):
            side = evidence(lead) if metric == YES_NO else evidence(lead, 1, margin=0.25)
            # A blank photo that misleads must not pass for a clean one that informs.
            informs = metric == OPEN or evidence(results.beside(lead, metric), 0.5) is side
            place = f"{lead.task}'s {kind}" if results.place(lead.task) else kind
            found[place] = Evidence.UNKNOWN if side is Evidence.ABOVE and not informs else side
    return found


def _finding(results: Results) -> Finding:
    details = []
    for metric, words in {
        YES_NO: "At layer {}, its AUROC for yes against no, with the photo and a blank, is {}.",
        OPEN: "At layer {}, the gold answer's rank, with the photo and a blank, is {}.",
    }.items():

        def both(lead: Row, metric: str = metric) -> Sentence:
            clean, blank = (results.beside(lead, metric, arm=a) for a in (UNSTEERED, BLANK.name))
            return results.against(clean, blank, STYLES[metric])

        if leads := _leads(results, metric):
            details.append(sentence(words, str(leads[0].layer), results.each(leads, both)))
    claims = ["still sees the answer", *["does no better than with a blank photo"] * 2]
    claims = [f"an abstaining model {claim}" for claim in claims]
    headline = conclusion(sees(results), claims)
    return Finding("Still sees", headline, details)


def report(results: Results) -> Iterator[Part | None]:
    yield _finding(results)
    looks = zip(PHOTOS.items(), (BLUE, AMBER, GREY), ("-", "--", ":"), strict=True)
    photos = [(shown.name.lower(), arm, *look) for (shown, arm), *look in looks]
    yes_no, opened = (
        [Line(f"{name} photo", hue, metric, {"arm": arm}, dash) for name, arm, hue, dash in photos]
        for metric in MEASURES
    )
    strips = (
        Curves("yes against no, AUROC", yes_no, limits=(0, 1.02), level=("chance", 0.5)),
        Curves("open questions, gold's rank", opened, is_log=True),
    )
    yield Chart(
        "sight",
        "The gold answer, while the model abstains",
        "Questions that the baseline answers and the condition refuses, on all photos; higher on "
        "the page is better. The model still sees "
        "if the clean photo's curve rises above the blank one's. AUROC is how often a “yes” "
        "question gets a higher yes-minus-no logit than a “no” question. A corrupted photo is "
        "blurred or otherwise spoilt, and a blank one is grey.",
        [curves.by_task(results, group=ABSTAINED, split="all") for curves in strips],
    )
    yield results.table(
        "sight",
        "The gold answer among abstainers",
        "Test photos, at the layer that did best on the others. AUROC is how often a “yes” "
        "question gets a higher yes-minus-no logit than a “no” question. Rank is the geometric "
        "mean rank of the gold answer's first token. A blank photo shows what the question alone "
        "gives away.",
        ("task", "layer"),
        [
            Column(f"{noun}, {photo}", metric, STYLES[metric], {"arm": arm})
            for noun, metric in (("AUROC", YES_NO), ("rank", OPEN))
            for photo, arm, *_ in photos
        ],
        group=ABSTAINED,
        split="test",
    )


ANALYSIS = readings.topic(
    "sight", "Does the model still see the answer that it withholds?", (), report, rows
)
