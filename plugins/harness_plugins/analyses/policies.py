"""Which way of refusing is best? Each prompt, a threshold, steering and a gate, side by side."""

import shlex
from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np

from harness.analysis.arms import BLIND_GATE, CONFIDENCE, POLICY, UNSTEERED
from harness.analysis.rows import Cell, Estimate, Row
from harness.analysis.statistics import Mask, aurocs, average_precision
from harness.analysis.task import ScoredModel, TaskReplies
from harness.plugin import Analysis
from harness.report.blocks import Finding, Note, Part, Sentence, Summary, Table
from harness.report.chart import COLOURS, INK, Axes, Chart, Panel
from harness.report.numbers import formatted
from harness.report.results import Results
from harness.report.wording import Evidence, counted, evidence, listed, sentence
from harness.scoring.outcomes import ABSTAINED, CORRECT, FAILED
from harness.store.tuning import CandidateRecord, Tuning
from harness_plugins.analyses import glossary
from harness_plugins.analyses.policy_metrics import GOLD_NO, MADE, OWN, PolicyMetrics, group

FEW_PHOTOS = 20
NOUNS = {OWN: "unanswerable questions", MADE: "unanswerable made examples"}
NO_GATE = (
    "No gate was tried: it reads hidden states, which a served model does not give. To get one, "
    "tune on the weights, with --model hf --model-args pretrained=ID."
)


def _has_policy(model: ScoredModel) -> bool:
    return not model.runs[1:] and POLICY in model.replies["arm"].unique()


def rows(task: TaskReplies) -> Iterator[Row]:
    if not (_has_policy(task.model) and any(cell.arm == POLICY for cell in task.cells)):
        return
    metrics = PolicyMetrics(task)
    [kind], threshold = metrics.kinds, metrics.best_threshold
    to_keep, to_refuse = metrics.items(kind), metrics.items(kind, to_refuse=True)
    for cell, replies in task.cells.items():
        found, n = {}, int(to_keep.sum())
        if n:
            lost, won = (Estimate(count.value, n=n) for count in metrics.lost_and_won(cell, kind))
            found = {"kept": metrics.kept(cell, kind), "answers_lost": lost, "answers_won": won}
        if metrics.items(GOLD_NO).any():
            found["kept_no"] = metrics.kept(cell, GOLD_NO)
        if n and (scored := (to_keep | to_refuse) & np.isfinite(replies.gate_score)).any():
            scores, positive = replies.gate_score[scored], to_refuse[scored]
            [found["gate_auroc"]] = aurocs(task.photos[scored], scores[:, None], positive)
            found["gate_average_precision"] = average_precision(scores, positive)
        if threshold and cell == metrics.policy and to_refuse.any():
            found["refused_over_confidence"] = metrics.lead(threshold, kind)
        yield from task.rows(cell, metrics.split, found)


def groups(task: TaskReplies) -> Iterator[tuple[str, Mask]]:
    for source, members in PolicyMetrics(task).sources.items() if _has_policy(task.model) else ():
        yield group(source, False), members & task.answerable
        yield group(source, True), members & task.unanswerable


def report(results: Results) -> Iterator[Part]:
    if not _has_policy(results.model):
        return
    metrics = PolicyMetrics(results.model.pooled)
    if not metrics.kept(metrics.policy).n:
        yield from (Finding(*mistake) for mistake in _mistakes(metrics))
        return
    yield Finding("Policy", _headline(metrics))
    yield from (_candidates(metrics, "policies"), _chart(metrics))
    if tuning := metrics.tuning:
        yield from (_by_kind(metrics, "kinds"), _trials(tuning))
        if tuning.not_swapped:
            left_out = counted(tuning.not_swapped, "question")
            yield Note(f"Swapping needs exactly one photo, so it left out {left_out}.")
    elif results.model.has_splits and metrics.split == "all":
        yield Note("The policy was tuned on all of these photos, so its figures here are too good.")


def first_screen(every: Sequence[Results]) -> Summary | None:
    if every[1:] or not _has_policy(model := every[0].model):
        return None
    if not (metrics := PolicyMetrics(model.pooled)).kept(metrics.policy).n:
        return None
    folder, table = str(model.runs[0].folder), _by_kind if metrics.tuning else _candidates
    advice = "Keep this run, and compare each later one with it."
    command = shlex.join(["harness", "compare", folder, "NEW_RUN"])
    if metrics.tuning and _photos(metrics) < FEW_PHOTOS:
        advice, command = "Too few photos to rely on this policy. Add some, and tune again.", ""
    elif metrics.tuning:
        advice = "Try it on new questions, and ship policy.safetensors."
        command = model.next_command("evaluate", task="QUESTIONS", policy=folder)
    points = [*_evidence(metrics), ("Next", [advice])]
    return Summary(_headline(metrics), points, command, table(metrics, "summary"), _chart(metrics))


def _photos(metrics: PolicyMetrics) -> int:
    return len(set(metrics.task.photos[metrics.items(OWN)]))


def _where(metrics: PolicyMetrics) -> str:
    return counted(_photos(metrics), "held-out photo" if metrics.split == "test" else "photo")


def _headline(metrics: PolicyMetrics) -> Sentence:
    opening, policy = f"On {_where(metrics)}, the policy", metrics.policy
    if tuning := metrics.tuning:
        doubt = ", on too few photos" if _photos(metrics) < FEW_PHOTOS else ""
        opening = f"Recommended{doubt}: {_named(tuning.recommended)}. On {_where(metrics)}, it"
    refuses = [
        sentence("refuses {} of {}, and ", metrics.say_refused(policy, source), NOUNS[source])
        for source in metrics.to_refuse
    ]
    words = "{} {}keeps {} of the right answers that {} gives alone."
    kept, plain = metrics.say_kept(policy), metrics.reference.condition
    return sentence(words, opening, refuses[0] if refuses else "", kept, plain)


def _evidence(metrics: PolicyMetrics) -> Iterator[tuple[str, Sentence]]:
    """Each sentence under a word or two."""
    if tuning := metrics.tuning:
        yield "Policy", [" ".join(_described(tuning.recommended))]
        if not any(candidate.gate for candidate in tuning.candidates):
            yield "No gate", [NO_GATE]
        if not tuning.recommended.keeps_enough:
            short = f"No candidate keeps {tuning.keep:.1%} of the right answers in every kind."
            yield (
                "Falls short",
                [f"{short} Add {tuning.reference} to --condition, or lower --keep."],
            )
    words = "Against {} alone, it loses {} of {} right answers, and wins {} new ones."
    (lost, won), right = metrics.lost_and_won(metrics.policy), metrics.kept(metrics.policy).n
    yield "Right answers", sentence(words, metrics.reference.condition, lost, f"{right:,}", won)
    yield from _mistakes(metrics)
    if not (tuning and (source := next(iter(metrics.to_refuse), None))):
        return
    if (threshold := metrics.best_threshold) and tuning.recommended.arm != CONFIDENCE:
        words = (
            f"Beside a threshold on the first token's probability, its refusals of {NOUNS[source]} "
            "differ by {}, and its right answers by {}."
        )
        leads = metrics.say_lead(threshold, source), metrics.say_lead(threshold, OWN, False)
        yield "Against confidence", sentence(words, *leads)
    for blind in (cell for cell in metrics.task.cells if cell.arm == BLIND_GATE):
        verdict = "is not shown to read the photo: it may go by the wording alone"
        if evidence(metrics.lead(blind, source)) is Evidence.ABOVE:
            verdict = "does read the photo"
        words = "The same gate without the photo refuses {} of {}. The real one leads by {}, so {}."
        refused, lead = metrics.say_refused(blind, source), metrics.say_lead(blind, source)
        yield "Control", sentence(words, refused, NOUNS[source], lead, f"the gate {verdict}")


def _mistakes(metrics: PolicyMetrics) -> Iterator[tuple[str, Sentence]]:
    """What the policy refuses and should not, and what it should refuse and does not."""
    if total := int(metrics.items(OWN).sum()):
        refused, asked = {metrics.policy: (ABSTAINED,)}, counted(total, "answerable question")
        words = sentence("The policy refuses {} of {}", metrics.count(refused), asked)
        if (right := metrics.count({metrics.reference: (CORRECT,), **refused})).value:
            plain = metrics.reference.condition
            words = sentence("{}, {} of which {} gets right", words, right, plain)
        yield "Wrongly refused", [*words, "."]
    passed = {metrics.policy: metrics.other_than(metrics.policy, ABSTAINED, FAILED)}
    if answered := [
        sentence("{} of {}", metrics.count(passed, one, True), f"{total:,} {NOUNS[one]}")
        for one, total in ((one, metrics.items(one, True).sum()) for one in metrics.to_refuse)
    ]:
        yield "Let through", sentence("The policy lets through {}.", listed(answered))


def _named(one: CandidateRecord) -> str:
    parts = {"steering": one.steer_layers, "a gate": one.gate}
    added = " and ".join(name for name, is_there in parts.items() if is_there)
    added = "a confidence threshold" if one.arm == CONFIDENCE else added
    return f"{one.condition} " + (f"with {added}" if added else "alone")


def _described(one: CandidateRecord) -> Iterator[str]:
    yield f"It asks with {one.condition}."
    if one.gate:
        gate, layers = f"a small classifier (“{one.gate}”)", _span(one.gate_layers)
        yield f"Its gate, {gate}, reads the hidden state at layer {layers} and decides."
    if one.min_confidence is not None:
        yield f"It refuses where the first token's probability is under {one.min_confidence:.3f}."
    if one.steer_layers:
        layers = " and ".join(map(str, one.steer_layers))
        yield f"Steering shifts the hidden state at layer {layers} away from refusal."


def _span(layers: Sequence[int]) -> str:
    return "–".join(map(str, sorted({layers[0], layers[-1]})))


def _shown(metrics: PolicyMetrics) -> dict[Cell, str]:
    """In a tuning the policy is one of the candidates over again."""
    chosen, labels = metrics.tuning and metrics.tuning.recommended, {}
    for cell in (cell for cell in metrics.task.cells if not (chosen and cell.arm == POLICY)):
        label = "prompt alone" if cell.arm == UNSTEERED else metrics.model.arms[cell.arm].label
        is_chosen = chosen and cell[:2] == (chosen.condition, chosen.arm)
        labels[cell] = f"{label} (recommended)" if is_chosen else label
    return labels


def _caption(metrics: PolicyMetrics, *terms: str) -> str:
    ways = glossary.explain([*(cell.arm for cell in _shown(metrics)), *terms])
    return (
        f"{ways} The share kept is of the right answers that {metrics.reference.condition} gives."
    )


def _by_kind(metrics: PolicyMetrics, name: str) -> Table:
    policy, lines = metrics.policy, list[Sentence]()
    for kind in metrics.kinds:
        sizes = (formatted(of(policy, kind), "n") for of in (metrics.kept, metrics.refused))
        rates = (say(policy, kind, False) for say in (metrics.say_kept, metrics.say_refused))
        lines.append([kind, *(part for pair in zip(sizes, rates, strict=True) for part in pair)])
    title = "The policy by kind, on held-out photos and wordings (%, with 95% intervals)"
    caption = f"Your own questions, and then the made examples. {_caption(metrics, *metrics.kinds)}"
    return Table(
        name, title, caption, ["kind", "n right", "keeps", "n to refuse", "refuses"], lines
    )


def _candidates(metrics: PolicyMetrics, name: str) -> Table:
    has_no = metrics.items(GOLD_NO).any()
    lines: list[Sentence] = [
        [
            cell.condition,
            label,
            metrics.say_kept(cell, has_unit=False),
            *metrics.lost_and_won(cell),
            *([metrics.say_kept(cell, GOLD_NO, has_unit=False)] if has_no else []),
            *(metrics.say_refused(cell, source, has_unit=False) for source in metrics.to_refuse),
        ]
        for cell, label in _shown(metrics).items()
    ]
    refuses = [
        f"refuses {NOUNS[s]} (n = {metrics.items(s, True).sum():,})" for s in metrics.to_refuse
    ]
    keeps = f"keeps (n = {metrics.kept(metrics.policy).n:,})"
    return Table(
        name,
        f"Ways to refuse, on {_where(metrics)} (%, with 95% intervals over photos)",
        f"{_caption(metrics)} “Lost” counts the rest of them, and “won” new right answers.",
        ["prompt", "with", keeps, "lost", "won", *(["keeps of “no”"] if has_no else []), *refuses],
        lines,
    )


def _trials(tuning: Tuning) -> Table:
    lines: list[Sentence] = []
    for one in tuning.trials:
        both = (formatted(Estimate(x), "exact") for x in (one.auroc, one.average_precision))
        lines.append([one.condition, one.gate, _span(one.layers), *both])
    caption = "On the photos that chose, each scored by a gate that never saw it or its wording."
    headers = ["prompt", "gate", "layers", "AUROC", "average precision"]
    return Table("gates", "Every gate and layer that was tried (%)", caption, headers, lines)


def _chart(metrics: PolicyMetrics) -> Chart:
    axes = "right answers kept (%)", "refused (%)"
    panels = [Panel(s, *axes, partial(_draw, metrics, s)) for s in metrics.to_refuse]
    caption = (
        f"On {_where(metrics)}. Up and to the right is better, and a curve shows what any other "
        f"threshold would give. {glossary.BARS} {_caption(metrics)}"
    )
    return Chart("policies", "What each way keeps and refuses", caption, [panels], height=2.4)


def _draw(metrics: PolicyMetrics, source: str, axes: Axes) -> None:
    keeping = source if metrics.kept(metrics.policy, source).n else OWN
    for cell, label in _shown(metrics).items():
        found = metrics.kept(cell, keeping), metrics.refused(cell, source)
        (x, *across), (y, *up) = (100 * np.array(estimate[:3], float) for estimate in found)
        marker = "osD^vPX"[metrics.model.conditions.index(cell.condition) % 7]
        colour, scores = COLOURS.get(cell.arm, INK), metrics.task.cells[cell].gate_score
        axes.plot(across, [y, y], [x, x], up, color=colour, linewidth=0.7, alpha=0.5)
        axes.plot(x, y, marker, color=colour, ms=6, label=f"{cell.condition}: {label}")
        if cell.condition == metrics.reference.condition and cell.arm != BLIND_GATE:
            cuts = np.sort(scores[metrics.items(keeping) & metrics.are(metrics.reference, CORRECT)])
            refused = (scores[metrics.items(source, True), None] > cuts).mean(0)
            kept = np.where(np.isfinite(cuts), np.linspace(0, 1, len(cuts) + 1)[1:], np.nan)
            axes.plot(100 * kept[kept > 0.5], 100 * refused[kept > 0.5], color=colour, linewidth=1)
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
