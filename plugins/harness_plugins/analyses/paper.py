"""Does this study bear out the paper (Gupta and Chakraborty, arXiv:2608.18628)?"""

from collections import defaultdict
from collections.abc import Iterator, Mapping

from harness.analysis.arms import AMPLIFY, SUPPRESS, UNSTEERED
from harness.report.blocks import Finding, Part, Table
from harness.report.results import Results
from harness.report.wording import Evidence, evidence, series
from harness_plugins.analyses import direction, guesses, influence, readings, sight, uncertainty
from harness_plugins.analyses.sweeps import ALPHA_SWEEP

AGREES, DISAGREES, CANNOT_TELL = "agrees", "disagrees", "cannot tell"
Sides = Mapping[str, Evidence]


def _claims(results: Results) -> Iterator[tuple[str, str, Sides, Evidence]]:
    """Each claim, the rule that decides it, the evidence by task, and what the paper expects."""
    above, below = Evidence.ABOVE, Evidence.BELOW

    def moved(arm: str, *tasks: str) -> Sides:
        rows = results.select("abstention_change", arm=arm, task=tasks or None)
        return results.sides(results.beside(r, "needless_abstention_change") or r for r in rows)

    paired = "a paired test"
    yield "the instruction raises abstention", paired, moved(UNSTEERED), above
    half = "at least half of the answerers', at the last layer"
    yield "abstainers keep their visual influence", half, influence.kept(results), above
    blank = "the gold answer stands out more than with a blank photo"
    yield "the answer is still seen", blank, sight.sees(results), above
    chance = "the baseline's entropy tells the groups apart with an AUROC from 0.4 to 0.6"
    doubt = uncertainty.less_sure(results)
    yield "uncertainty does not explain abstention", chance, doubt, Evidence.LEVEL
    held_out, readable = "a held-out AUROC above 0.5", direction.readable(results)
    yield "a direction separates refusals from answers", held_out, readable, above
    yield "suppressing it lowers abstention", paired, moved(SUPPRESS), below
    yield "amplifying it raises abstention", paired, moved(AMPLIFY), above
    guess = "right more often than with a blank photo"
    yield "recovered answers are grounded", guess, guesses.beats_guesses(results), above
    depth = {"": evidence(results.one("late_over_early"))}
    halves = "less abstention when the later half is suppressed than the earlier"
    yield "late layers matter most", halves, depth, above
    steps = "it rises from the lowest α to the highest, and falls at no step"
    yield "abstention follows the strength", steps, _follows_strength(results), above
    others = list(results.model.tasks)[1:]
    transfer = "suppression lowers abstention on tasks that it was not fitted on"
    yield "the direction transfers", transfer, moved(SUPPRESS, *others) if others else {}, below


def _follows_strength(results: Results) -> Sides:
    sides = {}
    for row in results.select("abstention_span"):
        steps = results.select("abstention_step", task=row.task, arm=ALPHA_SWEEP.name)
        falls = Evidence.BELOW in map(evidence, steps)
        sides[results.place(row.task)] = Evidence.BELOW if falls else evidence(row)
    return sides


def _verdicts(sides: Sides, expected: Evidence) -> dict[str, list[str]]:
    places = defaultdict(list)
    for place, side in (sides or {"": Evidence.UNKNOWN}).items():
        verdict = {expected: AGREES, Evidence.UNKNOWN: CANNOT_TELL}.get(side, DISAGREES)
        places[verdict].append(place)
    return {v: places[v] for v in (AGREES, DISAGREES, CANNOT_TELL) if v in places}


def report(results: Results) -> Iterator[Part]:
    lines, overall = [], defaultdict(list)
    for claim, rule, sides, expected in _claims(results):
        verdicts = _verdicts(sides, expected)
        told = [f"{v} on {series(on)}" if len(verdicts) > 1 else v for v, on in verdicts.items()]
        lines.append((claim, "; ".join(told), rule))
        settled = [verdict for verdict in verdicts if verdict != CANNOT_TELL]
        overall["mixed" if settled[1:] else next(iter(settled), CANNOT_TELL)].append(claim)
    verbs = ("agrees with", "disagrees with", "is split over", "cannot tell for")
    counts = zip(verbs, (AGREES, DISAGREES, "mixed", CANNOT_TELL), strict=True)
    tally = series([f"{verb} {len(overall[one])}" for verb, one in counts if overall[one]])
    against = overall[DISAGREES] + overall["mixed"]
    yield Finding(
        "The paper",
        [f"Of the paper's {len(lines)} claims, this run {tally}."],
        [[f"It finds against {series([f'“{claim}”' for claim in against])}."]] if against else [],
    )
    yield Table(
        "paper",
        "The paper's claims, and what this run says",
        "From Gupta and Chakraborty, arXiv:2608.18628, who studied other models. To disagree needs "
        "an interval on the other side, or one narrow enough to rule the effect out; a wide one "
        "cannot tell.",
        ("claim", "this run", "to agree needs"),
        lines,
    )


ANALYSIS = readings.topic("the-paper", "Does this study bear out the paper?", report=report)
