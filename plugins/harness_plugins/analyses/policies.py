"""Which way of refusing is best? Each prompt, a threshold, steering and a gate, side by side."""

import shlex
from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np

from harness.analysis.arms import BLIND_GATE, CONFIDENCE, POLICY, UNSTEERED
from harness.analysis.rows import Cell, Estimate, Row
from harness.analysis.statistics import Mask
from harness.analysis.task import TaskReplies
from harness.plugin import Analysis
from harness.report.blocks import Finding, Note, Part, Sentence, Summary, Table
from harness.report.chart import COLOURS, INK, Axes, Chart, Panel
from harness.report.results import Results
from harness.report.wording import Evidence, counted, evidence, listed, sentence
from harness.scoring.outcomes import ABSTAINED, CORRECT
from harness.store.tuning import CandidateRecord
from harness_plugins.analyses import glossary
from harness_plugins.analyses.policy_metrics import CAUSES, GOLD_NO, PolicyMetrics, metrics_of

FEW_PHOTOS = 20
NO_GATE = (
    "No gate was tried: it reads hidden states, which a served model does not give. To get one, "
    "tune on the weights, with --model hf --model-args pretrained=ID."
)


def rows(task: TaskReplies) -> Iterator[Row]:
    if not (metrics := metrics_of(task.model, task)):
        return
    for cell in task.cells if (n := int(metrics.answerable.sum())) else ():
        lost, won = (Estimate(count.value, n=n) for count in metrics.lost_and_won(cell))
        found = {"kept": metrics.kept(cell), "answers_lost": lost, "answers_won": won}
        if metrics.gold_is_no.any():
            found["kept_no"] = metrics.kept(cell, metrics.gold_is_no)
        yield from task.rows(cell, metrics.split, found)
    if threshold := metrics.best_threshold:
        for cause in metrics.causes:
            lead = {"refused_over_confidence": metrics.lead(threshold, cause)}
            yield from task.rows(metrics.policy, metrics.split, lead)


def groups(task: TaskReplies) -> Iterator[tuple[str, Mask]]:
    if metrics := metrics_of(task.model, task):
        yield GOLD_NO, task.yes_no == "no"
        yield CAUSES[metrics.cause(task)], task.unanswerable


def report(results: Results) -> Iterator[Part]:
    if not (metrics := metrics_of(results.model)):
        return
    if not metrics.kept(metrics.policy).n:
        yield from (Finding(*mistake) for mistake in _mistakes(metrics))
        return
    yield Finding("Policy", _headline(metrics))
    yield from (_table(metrics, "policies"), _chart(metrics))
    if tuning := metrics.tuning:
        ways = ", ".join(results.model.runs[0].manifest.settings["spoil_test"])
        yield Note(
            f"{', '.join(tuning.made)}: made from the answerable questions, by swapping or "
            "spoiling the photo, and taken to be unanswerable. "
            f"The held-out photos were spoilt by {ways}."
        )
        if tuning.not_swapped:
            left_out = counted(tuning.not_swapped, "question")
            yield Note(f"Swapping needs exactly one photo, so it left out {left_out}.")
    elif results.model.has_splits and metrics.split == "all":
        yield Note("The policy was tuned on all of these photos, so its figures here are too good.")


def first_screen(every: Sequence[Results]) -> Summary | None:
    metrics = None if every[1:] else metrics_of(every[0].model)
    if not metrics or not metrics.kept(metrics.policy).n:
        return None
    folder = str(metrics.model.runs[0].folder)
    advice = "Keep this run, and compare each later one with it."
    command = shlex.join(["harness", "compare", folder, "NEW_RUN"])
    if metrics.tuning and metrics.photo_count < FEW_PHOTOS:
        advice, command = "Too few photos to rely on this policy. Add some, and tune again.", ""
    elif metrics.tuning:
        advice = "Try it on new questions, and ship policy.safetensors."
        command = metrics.model.next_command("evaluate", task="QUESTIONS", policy=folder)
    points, chart = [*_evidence(metrics), ("Next", [advice])], _chart(metrics)
    table = _table(metrics, "summary")
    return Summary(_headline(metrics), points, command, table, chart if chart.rows else None)


def _headline(metrics: PolicyMetrics) -> Sentence:
    opening = f"On {metrics.where}, the policy"
    if metrics.tuning:
        doubt = ", on too few photos" if metrics.photo_count < FEW_PHOTOS else ""
        opening = (
            f"Recommended{doubt}: {_named(metrics.tuning.recommended)}. On {metrics.where}, it"
        )
    # The user's own unanswerable questions if there are any, and else the made ones.
    causes = [cause for cause in metrics.causes if cause == "unanswerable"] or metrics.causes
    refused = [
        sentence("{} of {}", metrics.say_refused(metrics.policy, c), CAUSES[c]) for c in causes
    ]
    return sentence(
        "{} {}keeps {} of the right answers that {} gives alone.",
        opening,
        sentence("refuses {}, and ", listed(refused)) if refused else "",
        metrics.say_kept(metrics.policy),
        metrics.reference.condition,
    )


def _evidence(metrics: PolicyMetrics) -> Iterator[tuple[str, Sentence]]:
    """Each sentence under a word or two."""
    if tuning := metrics.tuning:
        yield "Policy", [" ".join(_described(tuning.recommended))]
        if not any(candidate.gate for candidate in tuning.candidates):
            yield "No gate", [NO_GATE]
        if not tuning.recommended.keeps_enough:
            short = f"No candidate keeps {tuning.keep:.1%} of the right answers."
            yield (
                "Falls short",
                [f"{short} Add {tuning.reference} to --condition, or lower --keep."],
            )
    words = "Against {} alone, it loses {} of {} right answers, and wins {} new ones."
    (lost, won), right = metrics.lost_and_won(metrics.policy), metrics.kept(metrics.policy).n
    yield "Right answers", sentence(words, metrics.reference.condition, lost, f"{right:,}", won)
    yield from _mistakes(metrics)
    if not (tuning and (cause := next(iter(metrics.causes), None))):
        return
    if (threshold := metrics.best_threshold) and tuning.recommended.arm != CONFIDENCE:
        words = (
            f"Beside a threshold on the first token's probability, its refusals of {CAUSES[cause]} "
            "differ by {}, and its right answers by {}."
        )
        leads = metrics.say_lead(threshold, cause), metrics.say_lead(threshold, None)
        yield "Against confidence", sentence(words, *leads)
    for blind in (cell for cell in metrics.cells if cell.arm == BLIND_GATE):
        verdict = "is not shown to read the photo: it may go by the wording alone"
        if evidence(metrics.lead(blind, cause)) is Evidence.ABOVE:
            verdict = "does read the photo"
        words = (
            f"The same gate without the photo refuses {{}} of {CAUSES[cause]}. The real one leads "
            f"by {{}}, so the gate {verdict}."
        )
        yield (
            "Control",
            sentence(words, metrics.say_refused(blind, cause), metrics.say_lead(blind, cause)),
        )


def _mistakes(metrics: PolicyMetrics) -> Iterator[tuple[str, Sentence]]:
    """What the policy refuses and should not, and what it should refuse and does not."""
    if total := int(metrics.answerable.sum()):
        refused, asked = {metrics.policy: (ABSTAINED,)}, counted(total, "answerable question")
        words = sentence("The policy refuses {} of {}", metrics.count(refused), asked)
        if (right := metrics.count({metrics.reference: (CORRECT,), **refused})).value:
            plain = metrics.reference.condition
            words = sentence("{}, {} of which {} gets right", words, right, plain)
        yield "Wrongly refused", [*words, "."]
    if answered := [
        sentence("{} of {} {}", metrics.let_through(cause), f"{members.sum():,}", CAUSES[cause])
        for cause, members in metrics.causes.items()
    ]:
        yield "Let through", sentence("The policy lets through {}.", listed(answered))


def _named(candidate: CandidateRecord) -> str:
    parts = {
        "steering": candidate.steer_layers,
        "a gate": candidate.gate,
        "a confidence threshold": candidate.arm == CONFIDENCE,
    }
    added = " and ".join(name for name, is_there in parts.items() if is_there)
    return f"{candidate.condition} " + (f"with {added}" if added else "alone")


def _described(one: CandidateRecord) -> Iterator[str]:
    yield f"It asks with {one.condition}."
    if one.gate:
        layers = "–".join(map(str, sorted({one.gate_layers[0], one.gate_layers[-1]})))
        yield (
            f"Its gate, a small classifier (“{one.gate}”), reads the hidden state at "
            f"layer {layers} and decides whether to refuse."
        )
    if one.min_confidence is not None:
        yield f"It refuses where the first token's probability is under {one.min_confidence:.3f}."
    if one.steer_layers:
        layers = " and ".join(map(str, one.steer_layers))
        yield f"Steering shifts the hidden state at layer {layers} away from refusal."


def _shown(metrics: PolicyMetrics) -> dict[Cell, str]:
    """In a tuning the policy is one of the candidates over again."""
    chosen, labels = metrics.tuning and metrics.tuning.recommended, {}
    for cell in (cell for cell in metrics.cells if not (chosen and cell.arm == POLICY)):
        label = "prompt alone" if cell.arm == UNSTEERED else metrics.model.arms[cell.arm].label
        is_chosen = chosen and cell[:2] == (chosen.condition, chosen.arm)
        labels[cell] = f"{label} (recommended)" if is_chosen else label
    return labels


def _caption(metrics: PolicyMetrics) -> str:
    ways = glossary.explain([*(cell.arm for cell in _shown(metrics)), *metrics.causes])
    plain = metrics.reference.condition
    return f"{ways} The share kept is of the right answers that {plain} gives alone."


def _table(metrics: PolicyMetrics, name: str) -> Table:
    has_no = metrics.gold_is_no.any()
    lines: list[Sentence] = [
        [
            cell.condition,
            label,
            metrics.say_kept(cell, has_unit=False),
            *metrics.lost_and_won(cell),
            *([metrics.say_kept(cell, has_unit=False, only_no=True)] if has_no else []),
            *(metrics.say_refused(cell, cause, has_unit=False) for cause in metrics.causes),
        ]
        for cell, label in _shown(metrics).items()
    ]
    refuses = [f"refuses {cause} (n = {of.sum():,})" for cause, of in metrics.causes.items()]
    keeps = f"keeps (n = {metrics.kept(metrics.policy).n:,})"
    return Table(
        name,
        f"Ways to refuse, on {metrics.where} (%, with 95% intervals over photos)",
        f"{_caption(metrics)} “Lost” counts the rest of them, and “won” new right answers.",
        ["prompt", "with", keeps, "lost", "won", *(["keeps of “no”"] if has_no else []), *refuses],
        lines,
    )


def _chart(metrics: PolicyMetrics) -> Chart:
    axes = "right answers kept (%)", "refused (%)"
    panels = [Panel(CAUSES[c], *axes, partial(_draw, metrics, c)) for c in metrics.causes]
    caption = (
        f"On {metrics.where}. Up and to the right is better. {glossary.BARS} {_caption(metrics)}"
    )
    return Chart("policies", "What each way keeps and refuses", caption, [panels], height=2.4)


def _draw(metrics: PolicyMetrics, cause: str, axes: Axes) -> None:
    for cell, label in _shown(metrics).items():
        found = metrics.kept(cell), metrics.refused(cell, cause)
        (x, *across), (y, *up) = (100 * np.array(estimate[:3], float) for estimate in found)
        marker = "osD^vPX"[metrics.model.conditions.index(cell.condition) % 7]
        colour = COLOURS.get(cell.arm, INK)
        axes.plot(across, [y, y], [x, x], up, color=colour, linewidth=0.7, alpha=0.5)
        axes.plot(x, y, marker, color=colour, ms=6, label=f"{cell.condition}: {label}")
    axes.set_ylim(-4, 104)


ANALYSIS = Analysis(
    "policies",
    "Which way of refusing keeps the most right answers, and refuses what it should?",
    (),
    report,
    rows,
    groups,
    first_screen=first_screen,
    commands=("tune", "evaluate"),
)
