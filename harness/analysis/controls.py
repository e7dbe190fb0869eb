"""Whether steering beats control directions, and whether what it recovers comes from the photo."""

from collections.abc import Iterator

import numpy as np

from harness.analysis.rows import Cell, Estimate, Row
from harness.analysis.sheet import ANSWERS, Sheet
from harness.analysis.statistics import differences, ratios
from harness.scoring.outcomes import ABSTAINED, CORRECT, INVALID


def control_rows(sheet: Sheet) -> Iterator[Row]:
    steered = sheet.arm("suppress")
    if sheet.subject.study is not None and steered is not None:
        yield from _ranks(sheet, steered)
        yield from _against_ban(sheet, steered)
        yield from _recovered(sheet, steered)


def _ranks(sheet: Sheet, steered: Cell) -> Iterator[Row]:
    """Ranked by answers given, so that wrecking a reply earns nothing. A tie is a loss."""
    real = sheet.cells[steered]
    for arm in ("random", "shuffled"):
        if (cell := sheet.arm(arm)) is None:
            continue
        control = sheet.cells[cell]
        chosen = real.asked & control.asked
        found = {}
        for prefix, outcomes in (("rank", ANSWERS), ("correct_rank", (CORRECT,))):
            rivals = control.by_draw(*outcomes)[:, chosen].sum(1)
            rank = 1 + int((rivals >= real.are(*outcomes)[chosen].sum()).sum())
            is_defined = prefix == "rank" or sheet.has_gold[chosen].any()
            found[f"{prefix}_among_{arm}"] = Estimate(
                rank if is_defined else None, n=len(rivals) + 1
            )
        yield from sheet.rows(steered, "test", "all", found)
        for draw, share in enumerate(control.by_draw(ABSTAINED, INVALID)[:, chosen].mean(1)):
            estimate = Estimate(float(share), n=int(chosen.sum()))
            yield from sheet.rows(cell, "test", f"draw={draw}", {"draw_unanswered": estimate})


def _against_ban(sheet: Sheet, steered: Cell) -> Iterator[Row]:
    if (ban := sheet.arm("ban")) is not None:
        lead = sheet.cells[steered].share(CORRECT) - sheet.cells[ban].share(CORRECT)
        (estimate,) = differences(sheet.photos, np.where(sheet.has_gold, lead, np.nan))
        yield from sheet.rows(steered, "test", "all", {"correct_over_ban": estimate})


def _recovered(sheet: Sheet, steered: Cell) -> Iterator[Row]:
    """The abstained group's items that steering gets answered, asked in four ways."""
    baseline, blank = Cell(sheet.conditions[0]), Cell(sheet.conditions[0], "blank")
    ways = [steered, baseline, blank, sheet.arm("blank_suppress")]
    cells = [cell for cell in ways if cell in sheet.cells]
    chosen = sheet.behaviours[ABSTAINED] & sheet.cells[steered].are(*ANSWERS) & sheet.has_gold
    # Another detector may find abstentions that the study did not ask again on a blank photo.
    chosen &= np.all([sheet.cells[cell].asked for cell in cells], axis=0)
    photos = sheet.photos[chosen]
    right = {cell: sheet.cells[cell].share(CORRECT)[chosen] for cell in cells}
    for cell, terms in right.items():
        found = {"recovered_correct": ratios(photos, terms)[0]}
        if cell == steered and blank in right:
            found["correct_over_blank"] = differences(photos, terms - right[blank])[0]
        yield from sheet.rows(cell, "test", "recovered", found)
