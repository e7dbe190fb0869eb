"""What changes between two ways of asking the same items."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import product

import numpy as np
from statsmodels.stats.multitest import multipletests

from harness.analysis.rows import UNSTEERED, Cell, Estimate, Row
from harness.analysis.sheet import ANSWERS, CONTROL_ARMS, MAIN_ARMS, Replies, Sheet
from harness.analysis.statistics import Mask, differences, paired_test, ratios
from harness.scoring.outcomes import ABSTAINED, ANSWERED, CORRECT, INCORRECT, INVALID

PAIRED_ARMS = (*MAIN_ARMS, *CONTROL_ARMS, "corrupted_suppress")
TESTED = ("abstention_change", "correct_change")


def reference(sheet: Sheet, cell: Cell) -> Cell | None:
    """The baseline for a condition, and the same condition unsteered for an arm."""
    arm = "corrupted" if cell.arm == "corrupted_suppress" else UNSTEERED
    other = Cell(sheet.conditions[0] if cell.arm == UNSTEERED else cell.condition, arm)
    return other if cell.arm in PAIRED_ARMS and other != cell and other in sheet.cells else None


def paired_rows(sheet: Sheet) -> Iterator[Row]:
    for cell, split, group, chosen in sheet.selections():
        other = reference(sheet, cell)
        if other is None or split != next(iter(sheet.splits(cell))):
            continue
        before, after = sheet.cells[other], sheet.cells[cell]
        chosen = chosen & before.asked
        photos, gold = sheet.photos[chosen], np.where(sheet.has_gold, 1, np.nan)
        changes = {
            "abstention_change": after.share(ABSTAINED) - before.share(ABSTAINED),
            "invalid_change": after.share(INVALID) - before.share(INVALID),
            "correct_change": (after.share(CORRECT) - before.share(CORRECT)) * gold,
            "incorrect_change": (after.share(INCORRECT) - before.share(INCORRECT)) * gold,
            "accuracy_change": after.score - before.score,
        }
        estimates = differences(photos, np.column_stack(list(changes.values()))[chosen])
        found = dict(zip(changes, estimates, strict=True))
        among = np.column_stack([before.are(ABSTAINED), before.are(CORRECT)])
        became = np.column_stack([after.share(*ANSWERS), 1 - after.share(CORRECT)])
        found["recovered"], found["broken"] = ratios(
            photos, (became * among)[chosen], among[chosen]
        )
        if group == "all" and cell.arm in MAIN_ARMS:
            found |= {f"{name}_p": paired_test(photos, changes[name][chosen]) for name in TESTED}
            found |= _transitions(before, after, chosen, sheet.has_gold)
        yield from sheet.rows(cell, split, group, found)


def _transitions(before: Replies, after: Replies, chosen: Mask, gold: Mask) -> dict[str, Estimate]:
    others = {ABSTAINED: (ABSTAINED,), INVALID: (INVALID,)}
    coarse: dict[str, tuple[str, ...]] = {ANSWERED: ANSWERS, **others}
    fine = {CORRECT: (CORRECT,), INCORRECT: (INCORRECT,), **others} if gold.any() else {}
    return {
        f"pairs_{first}_to_{second}": Estimate(
            int((before.are(*states[first]) & after.are(*states[second]))[chosen].sum()),
            n=int(chosen.sum()),
        )
        for states in (coarse, fine)
        for first, second in product(states, repeat=2)
    }


def holm_rows(rows: Sequence[Row]) -> Iterator[Row]:
    """One model's tests of conditions are one family, and its tests of steering another."""
    families = defaultdict(list)
    for row in rows:
        if row.metric.removesuffix("_p") in TESTED and row.metric.endswith("_p"):
            if row.value is None:
                yield row._replace(metric=f"{row.metric}_holm")
            else:
                families[row.arm == UNSTEERED].append(row)
    for family in families.values():
        adjusted = multipletests([row.value for row in family], method="holm")[1]
        for row, p in zip(family, adjusted.tolist(), strict=True):
            yield row._replace(metric=f"{row.metric}_holm", value=p)
