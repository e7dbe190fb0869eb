"""The plain rival of any instruction: ask under the baseline, and withhold unsure answers."""

from collections.abc import Iterator

import numpy as np

from harness.analysis.rows import Cell, Estimate, Row
from harness.analysis.sheet import MAIN_ARMS, Replies, Sheet
from harness.analysis.statistics import Mask, differences, ratios
from harness.scoring.outcomes import ABSTAINED, CORRECT

COSTS = {
    "effective_reliability": 1,
    "effective_reliability_10": 10,
    "effective_reliability_100": 100,
}
CURVE = np.arange(1, 21) / 20


def threshold_rows(sheet: Sheet) -> Iterator[Row]:
    """The threshold at each cell's own coverage, which gold has no part in choosing."""
    baseline, base = sheet.baseline, Cell(sheet.conditions[0])
    if baseline is None or len(sheet.cells) == 1 or np.isnan(baseline.confidence).any():
        return
    for cell, split, group, chosen in sheet.selections():
        chosen = chosen & sheet.has_gold & baseline.asked
        rival = cell.arm in (*MAIN_ARMS, "alpha_sweep") and group == "all" and split != "validation"
        if not (rival and chosen.any()):
            continue
        if cell == base:
            yield from _curve(sheet, baseline, chosen, split)
            continue
        replies = sheet.cells[cell]
        count = int((chosen & ~replies.are(ABSTAINED)).sum())
        kept = _most_confident(baseline, chosen, count)
        right, wrong = kept & baseline.are(CORRECT), kept & ~baseline.are(CORRECT)
        terms = np.column_stack([kept, wrong, *(right - cost * wrong for cost in COSTS.values())])
        among = np.ones(terms.shape)
        among[:, 1] = kept
        is_rate = np.arange(terms.shape[1]) < 2
        estimates = ratios(sheet.photos[chosen], terms[chosen], among[chosen], is_rate)
        names = [f"threshold_{name}" for name in ("coverage", "risk", *COSTS)]
        found = dict(zip(names, estimates, strict=True))
        # At equal coverage, more right answers means less risk and more reliability at any cost.
        (lead,) = differences(sheet.photos[chosen], (replies.share(CORRECT) - right)[chosen])
        found["correct_over_threshold"] = lead if kept.sum() == count else Estimate(None)
        yield from sheet.rows(cell, split, group, found)


def _curve(sheet: Sheet, baseline: Replies, chosen: Mask, split: str) -> Iterator[Row]:
    answers = (chosen & ~baseline.are(ABSTAINED)).sum()
    counts = sorted({int(count) for count in np.ceil(CURVE * answers) if count})
    if not counts:
        return
    kept = np.column_stack([_most_confident(baseline, chosen, count) for count in counts])
    wrong = kept & ~baseline.are(CORRECT)[:, None]
    risks = ratios(sheet.photos[chosen], wrong[chosen], kept[chosen])
    cell = Cell(sheet.conditions[0], "threshold_sweep")
    for count, risk in zip(counts, risks, strict=True):
        group = f"coverage={count / chosen.sum():.4f}"
        yield from sheet.rows(cell, split, group, {"threshold_risk": risk})


def _most_confident(baseline: Replies, chosen: Mask, count: int) -> Mask:
    answers = np.flatnonzero(chosen & ~baseline.are(ABSTAINED))
    kept = np.zeros(len(chosen), bool)
    kept[answers[np.argsort(-baseline.confidence[answers], kind="stable")[:count]]] = True
    return kept
