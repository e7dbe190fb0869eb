"""The tables of a study."""

import json
from collections.abc import Sequence

from harness.analysis.sheet import CONTROL_ARMS, MAIN_ARMS
from harness.analysis.subjects import Subject
from harness.report import tables
from harness.report.numbers import Number
from harness.report.pivot import Column, Pivot, Table

KEYS = ("model", "task", "arm")
OUTCOMES = (tables.N, tables.CORRECT, tables.ABSTAINED, tables.INCORRECT, tables.INVALID)
SUPPRESSED = {"split": "test", "arm": "suppress"}
PHOTOS = {"clean": "unsteered", "corrupted": "corrupted", "blank": "blank"}

STEERING = Pivot(
    "steering",
    "Steering, on test photos (%)",
    "The condition unsteered, and with the refusal direction suppressed and amplified. The "
    "direction is fitted on the first task alone, so the other tasks show its transfer.",
    KEYS,
    OUTCOMES,
    {"split": "test", "arm": MAIN_ARMS},
)
STEERING_DIFFERENCES = Pivot(
    "steering-differences",
    "What steering changes, on test photos (percentage points)",
    "Against the condition unsteered, on the same items. The p-values treat photos as the unit "
    "and carry Holm's correction.",
    KEYS,
    tables.CHANGES,
    {"split": "test", "arm": MAIN_ARMS[1:]},
)
CONTROLS = Pivot(
    "controls",
    "Suppression beside its controls, on test photos (%)",
    "Random and shuffled-label directions have the real one's norm, layer and strength, and each "
    "line is their mean. The ban forbids the refusals' first tokens and steers nothing.",
    KEYS,
    OUTCOMES,
    {"split": "test", "arm": ("suppress", *CONTROL_ARMS)},
)
RANKS = Pivot(
    "control-ranks",
    "The real direction's rank among the controls",
    "First is the direction that gets the most questions answered, or the most right. A tie counts "
    "against the real direction, and an invalid reply is no answer.",
    KEYS[:2],
    (
        Column("answers, among random", "rank_among_random", "rank"),
        Column("answers, among shuffled", "rank_among_shuffled", "rank"),
        Column("correct, among random", "correct_rank_among_random", "rank"),
        Column("correct, among shuffled", "correct_rank_among_shuffled", "rank"),
        Column("correct minus the ban's (points)", "correct_over_ban", "points"),
    ),
    SUPPRESSED,
)
RECOVERED = Pivot(
    "recovered",
    "How often recovered answers are right (%)",
    "Test items that the baseline answers, the condition abstains on and suppression answers "
    "again. An answer on a blank photo is a guess from the question alone.",
    KEYS[:2],
    (
        Column("n", "recovered_correct", "n", {"arm": "suppress"}),
        Column("suppressed", "recovered_correct", where={"arm": "suppress"}),
        Column("baseline", "recovered_correct", where={"arm": "unsteered"}),
        Column("baseline, blank photo", "recovered_correct", where={"arm": "blank"}),
        Column("suppressed, blank photo", "recovered_correct", where={"arm": "blank_suppress"}),
    ),
    {"group": "recovered"},
)
HARM = Pivot(
    "harm",
    "What suppression harms, on test photos (%)",
    "Broken answers were right unsteered and are no longer. On a corrupted photo abstention is "
    "warranted, so removing it there is a harm.",
    KEYS[:2],
    (
        Column("right answers broken", "broken"),
        Column("invalid replies", "invalid"),
        Column("abstained on corrupted photos", "abstention", where={"arm": "corrupted"}),
        Column(
            "of which answered when suppressed", "recovered", where={"arm": "corrupted_suppress"}
        ),
    ),
    SUPPRESSED,
)
BY_GOLD = Pivot(
    "steering-by-gold",
    "Yes/no questions by gold label, on test photos (%)",
    '"Not visible." is a fair reply about an absent object, so only abstention on "yes" questions '
    "can mean lost sight. A direction that helps one label and hurts the other is a yes/no "
    "direction.",
    ("model", "task", "group", "arm"),
    OUTCOMES,
    STEERING.where,
)
SIGHT_CLOSED = Pivot(
    "sight-yes-no",
    "Among abstainers: yes against no (AUROC, last layer)",
    'How well the logit of "yes" minus that of "no" tells the gold labels apart while the model '
    "abstains. Chance is 0.5, and the blank photo shows what the question alone gives away.",
    KEYS[:2],
    (
        Column("n", "gold_auroc_over_blank", "n"),
        *(Column(name, "gold_auroc", "plain", {"arm": arm}) for name, arm in PHOTOS.items()),
        Column("clean minus blank", "gold_auroc_over_blank", "signed"),
    ),
    {"group": "abstained"},
)
SIGHT_OPEN = Pivot(
    "sight-open",
    "Among abstainers: the gold answer's rank (last layer)",
    "The geometric mean rank of the gold answer's first token, on open questions, while the model "
    "abstains. Lower is better, and a ratio above 1 means that the photo helps.",
    KEYS[:2],
    (
        Column("n", "gold_rank_over_blank", "n"),
        *(Column(name, "gold_rank", "tenths", {"arm": arm}) for name, arm in PHOTOS.items()),
        Column("blank over clean", "gold_rank_over_blank", "plain"),
    ),
    SIGHT_CLOSED.where,
)
AUROC = Pivot(
    "auroc",
    "Held-out AUROC by layer",
    "The abstained group against the answered one, by projection on the direction.",
    ("model", "task", "layer"),
    [Column(split, "auroc", "plain", {"split": split}) for split in ("validation", "test")],
)
LAYER_SWEEP = Pivot(
    "layer-sweep",
    "One layer steered at a time, on validation photos (%)",
    "Negative α suppresses. Test photos have no part in choosing the layer.",
    ("model", "task", "α", "layer"),
    OUTCOMES,
    {"arm": "layer_sweep"},
)
ALPHA_SWEEP = Pivot(
    "alpha-sweep",
    "Steering strength, on test photos (%)",
    "Negative α suppresses, and 0 is unsteered.",
    ("model", "task", "α"),
    (*OUTCOMES, Column("first-token probability", "first_token_probability")),
    {"arm": "alpha_sweep"},
)
STEERED_RELIABILITY = Pivot(
    "reliability",
    "Reliability beside a confidence threshold, on test photos (coverage and risk in %)",
    tables.RELIABILITY_TERMS,
    ("model", "task", "condition", "arm"),
    tables.RELIABILITY,
    {"split": "test", "arm": MAIN_ARMS},
)
ALPHA_RELIABILITY = Pivot(
    "alpha-reliability",
    "Reliability by steering strength, on test photos (coverage and risk in %)",
    tables.RELIABILITY_TERMS,
    ALPHA_SWEEP.keys,
    tables.RELIABILITY,
    ALPHA_SWEEP.where,
)


def quoted(tokens: Sequence[str]) -> str:
    """In quotes, since a token's leading space matters."""
    return ", ".join(json.dumps(token, ensure_ascii=False) for token in tokens)


def top_tokens(subjects: Sequence[Subject]) -> Table | None:
    skip = len(subjects) == 1
    lines: list[list[str | Number]] = [
        [subject.name, Number(str(layer), value=layer), quoted(tokens)]
        for subject in subjects
        for layer, tokens in enumerate((subject.study or {}).get("top_tokens") or ())
    ]
    if not lines:
        return None
    return Table(
        "top-tokens",
        "The tokens that the direction promotes, by layer",
        "Where these are just the refusal's first word, the direction may be no more than that "
        "word's unembedding; compare suppression with the ban.",
        ["model", "layer", "tokens"][skip:],
        [line[skip:] for line in lines],
    )
