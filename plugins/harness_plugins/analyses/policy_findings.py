"""What to say about a policy: what it is, how well it does, and whether to trust that."""

from __future__ import annotations

import math
import shlex
from collections.abc import Iterator

from harness.analysis.rows import Cell
from harness.analysis.statistics import Z
from harness.plugin.analyses import UNSTEERED
from harness.report.blocks import Sentence
from harness.report.wording import Evidence, counted, evidence, listed, sentence
from harness.scoring.outcomes import ABSTAINED, CORRECT
from harness.store.tuning import BLIND_GATE, CONFIDENCE, Candidate
from harness_plugins.analyses.advice import policy_command
from harness_plugins.analyses.policy_figures import CAUSES, Figures

FEW_PHOTOS = 20
NO_GATE = (
    "No gate was tried: it reads hidden states, which a served model does not give. To get one, "
    "tune on the weights, with --model hf --model-args pretrained=ID."
)
CLOSE_ENOUGH = 0.03
"""The half-width of an interval on the share kept, at which more data changes no decision."""
CLUSTERING = 1.5
"""About how much the likeness of one photo's questions adds to the variance."""


def where(figures: Figures) -> str:
    noun = "held-out photo" if figures.split == "test" else "photo"
    return counted(_photos(figures), noun)


def headline(figures: Figures) -> Sentence:
    policy, tuning = figures.policy, figures.tuning
    # The user's own unanswerable questions if there are any, and else the made ones.
    own = [cause for cause in figures.causes if cause == next(iter(CAUSES))]
    refusals = [
        sentence(f"{{}} of {CAUSES[cause]}", figures.say_refused(policy, cause))
        for cause in own or figures.causes
    ]
    opening = "Recommended" if _photos(figures) >= FEW_PHOTOS else "Recommended, on too few photos"
    return sentence(
        "{}On {}, {} {}keeps {} of the right answers that {} gives alone.",
        f"{opening}: {_named(tuning.recommended)}. " if tuning else "",
        where(figures),
        "it" if tuning else "the policy",
        sentence("refuses {}, and ", listed(refusals)) if refusals else "",
        figures.say_kept(policy),
        figures.reference.condition,
    )


def evidence_for(figures: Figures) -> Iterator[tuple[str, Sentence]]:
    """Each sentence under a word or two."""
    if tuning := figures.tuning:
        yield "Policy", [_described(tuning.recommended)]
        if not any(candidate.gate for candidate in tuning.candidates):
            yield "No gate", [NO_GATE]
    words = "Against {} alone, it loses {} of {} right answers, and wins {} new ones."
    lost, won = figures.lost_and_won(figures.policy)
    right = f"{figures.kept(figures.policy).n:,}"
    yield "Right answers", sentence(words, figures.reference.condition, lost, right, won)
    yield from mistakes(figures)
    if not tuning:
        return
    if not tuning.recommended.keeps_enough:
        short = (
            f"No candidate keeps {tuning.keep:.1%} of the right answers; this is among the closest."
        )
        yield "Falls short", [f"{short} Add {tuning.reference} to --condition, or lower --keep."]
    if not figures.causes:
        return
    cause, members = next(iter(figures.causes.items()))
    if (threshold := best_threshold(figures)) and tuning.recommended.arm != CONFIDENCE:
        yield (
            "Against confidence",
            sentence(
                "Beside a threshold on the first token's probability under {}, its refusals of {} "
                "differ by {}, and its right answers by {}.",
                threshold.condition,
                CAUSES[cause],
                figures.say_lead(threshold, cause),
                figures.say_lead(threshold, None),
            ),
        )
    for blind in (cell for cell in figures.cells if cell.arm == BLIND_GATE):
        lead = figures.lead(blind, ABSTAINED, members)
        verdict = (
            "so the gate does read the photo"
            if evidence(lead) is Evidence.ABOVE
            else "so the gate is not shown to read the photo: it may go by the wording alone"
        )
        yield (
            "Control",
            sentence(
                "The same gate without the photo refuses {} of {}. The real one leads by {}, {}.",
                figures.say_refused(blind, cause),
                CAUSES[cause],
                figures.say_lead(blind, cause),
                verdict,
            ),
        )


def mistakes(figures: Figures) -> Iterator[tuple[str, Sentence]]:
    """What the policy refuses and should not, and what it should refuse and does not."""
    if total := int(figures.answerable.sum()):
        refused = {figures.policy: (ABSTAINED,)}
        words = sentence(
            "The policy refuses {} of {}",
            figures.count(refused),
            counted(total, "answerable question"),
        )
        if (right := figures.count({figures.reference: (CORRECT,), **refused})).value:
            words = sentence(
                "{}, {} of which {} gets right", words, right, figures.reference.condition
            )
        yield "Wrongly refused", [*words, "."]
    if answered := [
        sentence("{} of {} {}", figures.let_through(cause), f"{members.sum():,}", CAUSES[cause])
        for cause, members in figures.causes.items()
    ]:
        yield "Let through", sentence("The policy lets through {}.", listed(answered))


def best_threshold(figures: Figures) -> Cell | None:
    """The confidence threshold that did best on the photos that chose."""
    found = [c for c in figures.tuning.candidates if c.arm == CONFIDENCE] if figures.tuning else []
    best = max(found, key=lambda one: (one.keeps_enough, one.refused), default=None)
    known = {(cell.condition, cell.arm): cell for cell in figures.cells}
    return known.get((best.condition, best.arm)) if best else None


def next_step(figures: Figures) -> tuple[str, str]:
    """The advice, and the command that follows it."""
    run, kept = figures.model.runs[0], figures.kept(figures.policy)
    if not figures.tuning:
        words = ["harness", "compare", str(run.folder), "NEW_RUN"]
        return "Keep this run, and compare each later one with it.", shlex.join(words)

    items = figures.model.items[~figures.model.items["task"].isin(list(figures.tuning.made))]
    variance = CLUSTERING * max(1 - (kept.value or 0), 1 - figures.tuning.keep, 0.02)
    times = variance * (Z / CLOSE_ENOUGH) ** 2 / kept.n
    questions, photos = (_rounded_up(times * n) for n in (len(items), items["photo"].nunique()))
    needed = (
        f"About {questions:,} questions on {photos:,} photos would give the share kept to within "
        f"{100 * CLOSE_ENOUGH:.0f} points."
    )
    if _photos(figures) < FEW_PHOTOS:
        return f"Too few photos to rely on this policy. {needed}", ""
    advice = "Try it on new questions, and ship policy.safetensors."
    return f"{advice} {needed}" if times > 1 else advice, policy_command(figures.model)


def _photos(figures: Figures) -> int:
    return len(set(figures.photos[figures.answerable]))


def _rounded_up(number: float) -> int:
    """To two figures."""
    step = 10 ** max(0, int(math.log10(max(number, 1))) - 1)
    return int(math.ceil(number / step) * step)


def _named(candidate: Candidate) -> str:
    parts = {
        "steering": candidate.steer_layers,
        "a gate": candidate.gate,
        "a confidence threshold": candidate.arm == CONFIDENCE,
    }
    added = " and ".join(name for name, is_there in parts.items() if is_there)
    return f"{candidate.condition} " + (f"with {added}" if added else "alone")


def _described(candidate: Candidate) -> str:
    if candidate.arm == UNSTEERED:
        return f"The prompt {candidate.condition} needs nothing added: nothing did clearly better."
    parts = [f"It asks with {candidate.condition}."]
    if candidate.gate:
        first, last = min(candidate.gate_layers), max(candidate.gate_layers)
        layers = f"layer {first}" if first == last else f"layers {first}–{last}"
        parts.append(
            f"Its gate, a small classifier (“{candidate.gate}”), reads the hidden state at "
            f"{layers} and decides whether to refuse."
        )
    if candidate.min_confidence is not None:
        least = f"{candidate.min_confidence:.3f}"
        parts.append(f"It refuses where the first token's probability is under {least}.")
    if candidate.steer_layers:
        layers = " and ".join(map(str, candidate.steer_layers))
        parts.append(
            f"Steering shifts the hidden state at layer {layers} away from refusal, to win back "
            "answers that the prompt costs."
        )
    return " ".join(parts)
