"""Plain sentences about what a study shows, in the order of its argument."""

from collections.abc import Iterator
from itertools import product

from harness.analysis.rows import UNSTEERED, Rows
from harness.analysis.subjects import Subject
from harness.report import findings
from harness.report.numbers import bare, number, said, side
from harness.report.reliability_findings import ranking, thresholds
from harness.report.study_tables import quoted
from harness.report.wording import Finding, series, verdict


def findings_of(rows: Rows, subject: Subject) -> list[Finding]:
    """`rows` are this subject's alone."""
    first, *others = subject.merged("tasks")
    return [finding if others else finding.without(first) for finding in _all(rows, subject)]


def _all(rows: Rows, subject: Subject) -> list[Finding]:
    conditions = list(findings.changes(rows, subject, (UNSTEERED,)))
    steered = list(findings.changes(rows, subject, ("suppress", "amplify")))
    opening = [*conditions, *findings.gold_labels(rows, subject)]
    closing = thresholds(rows, subject)
    if subject.study is None:
        alone = [] if conditions or steered else findings.levels(rows)
        return [*alone, *opening, *steered, *ranking(rows), *closing]
    stopped = subject.study.get("stopped")
    return [
        *(
            [Finding("Stopped", "The study could not run every stage.", [stopped])]
            if stopped
            else []
        ),
        *opening,
        *_sight(rows, subject),
        *_readable(rows),
        *steered,
        *_recovered(rows),
        *_harm(rows),
        *_controls(rows),
        *_ban(rows, subject),
        *closing,
    ]


def _sight(rows: Rows, subject: Subject) -> Iterator[Finding]:
    sides, details = {}, []
    for task, metric in product(subject.merged("tasks"), ("gold_auroc", "gold_rank")):
        lead = rows.one(f"{metric}_over_blank", task=task)
        if lead is None or lead.value is None:
            continue
        clean, blank = (rows.beside(lead, metric, arm=arm) for arm in (UNSTEERED, "blank"))
        if metric == "gold_auroc":
            # A blank photo that misleads must not pass for a clean one that informs.
            sides[f"{task}'s yes/no questions"] = int(side(lead) == side(clean, 0.5) == 1)
            details.append(
                f"On {task}'s yes/no questions the logits tell yes from no with AUROC "
                f"{said(clean, 'plain')}, a lead over a blank photo of {said(lead, 'signed')}."
            )
        else:
            sides[f"{task}'s open questions"] = int(side(lead, 1) == 1)
            details.append(
                f"On {task}'s open questions the gold answer ranks {bare(clean, 'tenths')}, and on "
                f"a blank photo {bare(blank, 'tenths')}, a ratio of {said(lead, 'plain')}."
            )
    headline = verdict(
        sides,
        "While it abstains, the model still sees the answer",
        "",
        "The data does not show that an abstaining model still sees",
    )
    nothing = "Too few items with gold answers abstain to tell whether the model still sees."
    yield Finding("Still sees", headline or nothing, details)


def _readable(rows: Rows) -> Iterator[Finding]:
    """Validation photos pick the layer to test, so trying every layer proves nothing by luck."""
    tried = rows.select("auroc", split="validation", known=lambda row: row.value is not None)
    best = max(tried, key=lambda row: (row.n, row.value), default=None)
    if best is None:
        if rows.select("auroc"):
            yield Finding("Direction", "Too few held-out items abstain to test the direction.")
        return
    sides, details = {}, []
    for row in rows.select("auroc", split="test", layer=best.layer):
        sides[row.task] = int(side(row, 0.5) > 0)
        onset = layer = row.layer or 0
        while onset and side(rows.beside(row, "auroc", layer=onset - 1), 0.5) > 0:
            onset -= 1
        start = f"is above chance from layer {onset} and reaches" if sides[row.task] else "is"
        details.append(
            f"On {row.task} the held-out AUROC {start} {said(row, 'plain')} at layer {layer}."
        )
    headline = verdict(
        sides,
        "Refusal can be read from the hidden state",
        "",
        "The data does not show that the direction tells refusals from answers",
    )
    if headline:
        yield Finding("Direction", headline, details)


def _recovered(rows: Rows) -> Iterator[Finding]:
    leads = rows.select("correct_over_blank")
    known = [row for row in leads if row.n]
    details = []
    for row in known:
        baseline, blank = (
            bare(rows.one("recovered_correct", task=row.task, arm=arm))
            for arm in (UNSTEERED, "blank")
        )
        details.append(
            f"On {row.task}, {said(rows.beside(row, 'recovered_correct'))} of {row.n:,} are right, "
            f"against {baseline} under the baseline and {blank} on a blank photo "
            f"(a lead over the blank of {said(row, 'points')})."
        )
    headline = verdict(
        {row.task: side(row) for row in known},
        "Recovered answers are right more often than guesses",
        "Recovered answers are right less often than guesses",
        "The data does not show that recovered answers beat guesses",
    )
    if leads:
        yield Finding(
            "Recovered answers", headline or "No recovered answer can be graded.", details
        )


def _harm(rows: Rows) -> Iterator[Finding]:
    broken = rows.select("broken", arm="suppress", group="all")
    removed = {r.task: r for r in rows.select("recovered", arm="corrupted_suppress", group="all")}
    details = []
    for row in broken:
        harms = (
            (row, "breaks {} of right answers"),
            (removed.get(row.task), "removes {} of those abstentions"),
            (rows.beside(row, "invalid"), "leaves {} of replies invalid"),
        )
        known = [text.format(said(harm)) for harm, text in harms if harm and harm.n]
        details.append(f"On {row.task} it {series(known)}.")
    totals = (
        (broken, "breaks", "right answer"),
        (list(removed.values()), "on corrupted photos removes", "warranted abstention"),
    )
    known = [
        f"{verb} {findings.tally(at, noun)}" for at, verb, noun in totals if any(r.n for r in at)
    ]
    if known:
        yield Finding("Harm", f"Suppression {', and '.join(known)}.", details)


def _controls(rows: Rows) -> Iterator[Finding]:
    sides, details = {}, []
    for row in rows.select("rank_among_random"):
        ranks = [row, rows.beside(row, "rank_among_shuffled")]
        sides[row.task] = int(all(rank and rank.value == 1 for rank in ranks))
        real, random, shuffled = (
            bare(rows.beside(row, "unanswered", arm=arm))
            for arm in ("suppress", "random", "shuffled")
        )
        details.append(
            f"On {row.task} it ranks {number(ranks[0], 'rank')} among random directions and "
            f"{number(ranks[1], 'rank')} among shuffled ones, leaving {real} unanswered against "
            f"their {random} and {shuffled}."
        )
    if sides:
        headline = verdict(
            sides,
            "The real direction beats every control direction",
            "",
            "Steering does no better than the controls",
        )
        if any(sides.values()) and row.n < 20:
            headline += f" With so few controls, 1 direction in {row.n} ranks first by luck."
        yield Finding("Controls", headline, details)
    elif rows.select("abstention", arm="suppress"):
        yield Finding("Controls", "No control directions were run, so any direction might do this.")


def _ban(rows: Rows, subject: Subject) -> Iterator[Finding]:
    leads, study = rows.select("correct_over_ban", known=lambda row: row.n), subject.study or {}
    if not leads:
        return
    gaps = series([f"{said(row, 'points')} on {row.task}" for row in leads])
    details = [f"Its lead in correct answers is {gaps}."]
    if (layer := leads[0].layer) is not None and study.get("top_tokens"):
        details.append(
            f"At layer {layer} the direction promotes {quoted(study['top_tokens'][layer][:5])}; "
            f"the ban forbids {quoted(study.get('banned_tokens') or ())}."
        )
    headline = verdict(
        {row.task: side(row) for row in leads},
        "Suppression beats simply banning the refusal's first token",
        "Simply banning the refusal's first token does better than suppression",
        "The data does not show that suppression beats banning the refusal's first token",
    )
    yield Finding("Against a ban", headline, details)
