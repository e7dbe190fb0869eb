"""A study's readings by layer: what the model sees, and where refusal shows."""

from collections.abc import Iterator, Sequence

import numpy as np

from harness.analysis.rows import UNSTEERED, Cell, Estimate, Row
from harness.analysis.sheet import Sheet
from harness.analysis.statistics import Floats, auroc_difference, aurocs, ratios
from harness.scoring.outcomes import ABSTAINED, ANSWERED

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
        yield from _direction(sheet, instructed, measures["projection"])


def joint(sheet: Sheet) -> dict[str, Floats]:
    """By group, the test items' standardised `[items, (influence, projection), layers]`."""
    measures, test = sheet.subject.measures, sheet.split("test")
    groups = {name: mask & test for name, mask in sheet.behaviours.items() if (mask & test).any()}
    if "projection" not in measures or not groups:
        return {}
    both = [measures[name][sheet.positions, 1] for name in ("influence", "projection")]
    values = np.stack(both, axis=1).astype(float)
    pooled = values[np.any(list(groups.values()), axis=0)]
    scores = (values - pooled.mean(0)) / np.where(pooled.std(0) > 0, pooled.std(0), np.nan)
    return {name: scores[mask] for name, mask in groups.items()}


def _direction(sheet: Sheet, cell: Cell, projection: Floats) -> Iterator[Row]:
    """Held-out photos only: the fit photos separate even under random labels."""
    abstained = sheet.behaviours[ABSTAINED]
    grouped = abstained | sheet.behaviours[ANSWERED]
    yield from _means(sheet, "projection_change", cell, "test", projection[:, 1] - projection[:, 0])
    for group, scores in joint(sheet).items():
        photos = sheet.photos[sheet.behaviours[group] & sheet.split("test")]
        for axis, metric in enumerate(("influence_z", "projection_z")):
            found = ratios(photos, scores[:, axis], is_rate=False)
            yield from _by_layer(sheet, metric, cell, "test", group, found)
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
