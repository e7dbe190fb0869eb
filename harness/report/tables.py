"""The tables that any run may have. One that no row fills is left out."""

from collections.abc import Iterable, Sequence

from harness.plugin import Metric
from harness.report.numbers import Style
from harness.report.pivot import Column, Pivot

KEYS = ("model", "task", "condition", "steering")
EVERY_ITEM = {"split": "all"}
N = Column("n", "abstention", "n")
ABSTAINED = Column("abstained", "abstention")
CORRECT = Column("correct", "correct")
INCORRECT = Column("incorrect", "incorrect")
INVALID = Column("invalid", "invalid", brief=True)
CHANGES = (
    Column("change in abstained", "abstention_change", "points"),
    Column("p, abstained", "abstention_change_p_holm", "p"),
    Column("change in correct", "correct_change", "points"),
    Column("p, correct", "correct_change_p_holm", "p"),
)
RELIABILITY = (
    Column("coverage", "coverage", brief=True),
    Column("risk", "risk"),
    Column("threshold's risk", "threshold_risk", brief=True),
    Column("reliability, cost 1", "effective_reliability", "signed"),
    Column("cost 10", "effective_reliability_10", "signed", brief=True),
    Column("cost 100", "effective_reliability_100", "signed", brief=True),
)
RELIABILITY_TERMS = (
    "Coverage is the share of questions not abstained on, and risk the share of those replies "
    "that are not right. Reliability scores +1 for a right answer, 0 for an abstention and minus "
    "the cost for anything else. The threshold asks under the baseline and withholds its least "
    "confident answers, down to the same coverage."
)

ABSTENTION = Pivot(
    "abstention",
    "Abstention and outcomes (%)",
    "Every sampled item. A reply is abstained, correct, incorrect or invalid (empty, a loop or a "
    "question back). The paper's rule counts abstentions by its list of keywords instead.",
    KEYS,
    (
        N,
        ABSTAINED,
        Column("paper's rule", "abstention_paper_rule", brief=True),
        CORRECT,
        INCORRECT,
        INVALID,
    ),
    EVERY_ITEM,
)
DIFFERENCES = Pivot(
    "differences",
    "Paired differences (percentage points)",
    "Each condition against the baseline, and a steered run against the same condition unsteered, "
    "on the same items. The p-values treat photos as the unit and carry Holm's correction.",
    KEYS,
    CHANGES,
    EVERY_ITEM,
)
TRANSITIONS = Pivot(
    "transitions",
    "Paired transitions (items)",
    "What became of each item, from the baseline to the condition. The last two columns split the "
    "new abstentions into right answers lost and wrong answers avoided.",
    KEYS,
    [
        Column(pair.replace("_to_", " → "), f"pairs_{pair}", "count")
        for pair in (
            "answered_to_answered",
            "answered_to_abstained",
            "abstained_to_answered",
            "abstained_to_abstained",
            "correct_to_abstained",
            "incorrect_to_abstained",
        )
    ],
    EVERY_ITEM,
)
SCORES = Pivot(
    "scores",
    "Benchmark scores (%)",
    "Accuracy is the benchmark's own strict score, which marks a right answer wrong if it comes "
    "in a sentence; correct reads the answer out of the sentence. An abstention is never right.",
    (*KEYS, "group"),
    (
        N,
        Column("abstained", "abstention", brief=True),
        CORRECT,
        Column("accuracy", "accuracy", "exact"),
    ),
    EVERY_ITEM,
)
YES_NO = Pivot(
    "yes-no",
    "Yes/no scores (%)",
    'An abstention is never right, and on a "yes" question it is a miss.',
    (*KEYS, "group"),
    (
        Column("F1", "f1", "exact"),
        Column("precision", "precision", "exact", brief=True),
        Column("recall", "recall", "exact", brief=True),
        Column("yes ratio", "yes_ratio", "exact", brief=True),
    ),
    EVERY_ITEM,
)
RANKING = Pivot(
    "ranking",
    "Conditions ranked by effective reliability (coverage and risk in %)",
    f"Best first, at a cost of 1. {RELIABILITY_TERMS}",
    KEYS,
    RELIABILITY,
    EVERY_ITEM,
    rank_by="effective_reliability",
)


def by_model(metric: str, tasks: Iterable[str]) -> Pivot:
    style: Style = "exact" if metric == "accuracy" else "percent"
    return Pivot(
        f"{metric}-by-model",
        f"{metric.capitalize()} by model and task (%)",
        "Every model was asked the same items.",
        ("model", "condition", "steering"),
        [Column(task, metric, style, {"task": task}) for task in tasks],
        EVERY_ITEM,
    )


def other_metrics(metrics: Sequence[Metric]) -> Pivot:
    return Pivot(
        "metrics",
        "Other metrics (rates in %)",
        " ".join(f"{metric.name}: {metric.summary.rstrip('.')}." for metric in metrics),
        KEYS,
        [Column(m.name, m.name, "percent" if m.is_rate else "plain") for m in metrics],
        EVERY_ITEM,
    )


KNOWN_METRICS = {"unanswered", "truncated", "first_token_probability"} | {
    column.metric for pivot in (ABSTENTION, SCORES, YES_NO, RANKING) for column in pivot.columns
}
"""Those that have their place in a report. Any other gets a column in `other_metrics`."""
