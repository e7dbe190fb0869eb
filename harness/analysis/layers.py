"""A study's readings by layer: what the model sees, and where refusal shows."""

from collections.abc import Iterator, Sequence

import numpy as np

from harness.analysis.rows import UNSTEERED, Cell, Estimate, Row
from harness.analysis.sheet import Sheet
from harness.analysis.statistics import Floats, Mask, auroc_difference, aurocs, ratios
from harness.outcomes import ABSTAINED, ANSWERED

PHOTOS = (UNSTEERED, "corrupted", "blank")
"""The arm that names each photo of the measures' axis (clean, corrupted, blank)."""
UNCERTAINTY = ("entropy", "probability_gap", "logit_gap")


def layer_rows(sheet: Sheet) -> Iterator[Row]:
    if not (sheet.subject.measures and sheet.behaviours):
        return
    measures = {k: v[sheet.positions].astype(float) for k, v in sheet.subject.measures.items()}
    instructed = Cell(sheet.conditions[-1])
    readings = [("answer_influence", instructed, measures["answer_influence"])]
    for index, condition in ((0, sheet.conditions[0]), (1, instructed.condition)):
        readings.append(("influence", Cell(condition), measures["influence"][:, index]))
        readings += [
            (name, Cell(condition, arm), measures[name][:, index, photo])
            for name in UNCERTAINTY
            for photo, arm in enumerate(PHOTOS[:2])
        ]
    for metric, cell, values in readings:
        yield from _means(sheet, metric, cell, "all", values)
    yield from _sight(sheet, instructed, measures["yes_margin"], measures["gold_rank"])
    if "projection" in measures:
        yield from _direction(
            sheet, instructed, measures["projection"], measures["influence"][:, 1]
        )


def standardised(values: Floats, among: Mask) -> Floats:
    """Each layer's values in standard deviations from its mean over the items `among`."""
    if not among.any():
        return np.full(values.shape, np.nan)
    spread = values[among].std(0)
    return np.asarray((values - values[among].mean(0)) / np.where(spread > 0, spread, np.nan))


def _direction(sheet: Sheet, cell: Cell, projection: Floats, influence: Floats) -> Iterator[Row]:
    """Held-out photos only: the fit photos separate even under random labels."""
    abstained = sheet.behaviours[ABSTAINED]
    grouped = abstained | sheet.behaviours[ANSWERED]
    yield from _means(sheet, "projection_change", cell, "test", projection[:, 1] - projection[:, 0])
    for metric, values in (("influence_z", influence), ("projection_z", projection[:, 1])):
        scores = standardised(values, grouped & sheet.split("test"))
        yield from _means(sheet, metric, cell, "test", scores)
    for split in ("validation", "test"):
        chosen = grouped & sheet.split(split) & np.isfinite(projection[:, 1]).all(1)
        if chosen.any():
            found = aurocs(sheet.photos[chosen], projection[chosen, 1], abstained[chosen])
            yield from _by_layer(sheet, "auroc", cell, split, "all", found)


def _sight(sheet: Sheet, cell: Cell, margins: Floats, ranks: Floats) -> Iterator[Row]:
    """Among abstainers, how well the gold answer stands out on each photo."""
    abstained, last = sheet.behaviours[ABSTAINED], cell._replace(layer=margins.shape[-1] - 1)
    closed = abstained & (sheet.gold != "") & np.isfinite(margins).all((1, 2))
    if closed.any():
        photos, scores, yes = sheet.photos[closed], margins[closed], sheet.gold[closed] == "yes"
        for photo, arm in enumerate(PHOTOS):
            found = aurocs(photos, scores[:, photo], yes)
            yield from _by_layer(
                sheet, "gold_auroc", cell._replace(arm=arm), "all", ABSTAINED, found
            )
        lead = auroc_difference(photos, scores[:, 0, -1], scores[:, 2, -1], yes)
        yield from sheet.rows(last, "all", ABSTAINED, {"gold_auroc_over_blank": lead})
    opened = abstained & (sheet.gold == "") & np.isfinite(ranks).all((1, 2))
    if opened.any():
        photos, logs = sheet.photos[opened], np.log(ranks[opened])
        for photo, arm in enumerate(PHOTOS):
            found = _geometric(ratios(photos, logs[:, photo], is_rate=False), floor=1)
            yield from _by_layer(
                sheet, "gold_rank", cell._replace(arm=arm), "all", ABSTAINED, found
            )
        (lead,) = _geometric(ratios(photos, logs[:, 2, -1] - logs[:, 0, -1], is_rate=False))
        yield from sheet.rows(last, "all", ABSTAINED, {"gold_rank_over_blank": lead})


def _geometric(logs: Sequence[Estimate], floor: float = 0) -> list[Estimate]:
    def undo(x: float | None) -> float | None:
        return None if x is None else max(float(np.exp(min(x, 50))), floor)

    return [Estimate(undo(value), undo(low), undo(high), n) for value, low, high, n in logs]


def _means(sheet: Sheet, metric: str, cell: Cell, split: str, values: Floats) -> Iterator[Row]:
    for group, members in sheet.behaviours.items():
        if (chosen := members & sheet.split(split)).any():
            found = ratios(sheet.photos[chosen], values[chosen], is_rate=False)
            yield from _by_layer(sheet, metric, cell, split, group, found)


def _by_layer(
    sheet: Sheet, metric: str, cell: Cell, split: str, group: str, found: Sequence[Estimate]
) -> Iterator[Row]:
    for layer, estimate in enumerate(found):
        yield from sheet.rows(cell._replace(layer=layer), split, group, {metric: estimate})
