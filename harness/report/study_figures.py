"""The paper's figures over layers and strengths, and the controls' curves."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from harness.analysis.rows import UNSTEERED, Rows
from harness.analysis.subjects import Subject
from harness.report.chart import AMBER, BLUE, COLOURS, GREY, INK, Chart, Panel
from harness.report.curves import Curves, Line

GROUPS = ("answered", "abstained")
PERCENT = (-2, 102)


def study_charts(rows: Rows, subject: Subject) -> Iterator[Chart]:
    """`rows` are this subject's alone. Panels may be empty."""
    study, tasks = subject.study or {}, list(subject.merged("tasks"))
    baseline, condition = subject.conditions[0], subject.conditions[-1]
    steered = study.get("layers") or ()

    def by_task(*strips: Curves) -> list[list[Panel]]:
        return [[curves.panel(rows, task, task=task) for task in tasks] for curves in strips]

    def by_group(metric: str, conditions: Sequence[str] = (baseline, condition)) -> list[Line]:
        return [
            Line(
                f"{group} group, under {name}",
                COLOURS[group],
                metric,
                {"group": group, "condition": name},
                "-" if name == condition else "--",
            )
            for group in GROUPS
            for name in conditions
        ]

    yield Chart(
        "influence",
        "Visual influence by layer",
        "How far a token's logit falls when the photo is corrupted; 0 means that the photo plays "
        "no part. The top row follows each condition's own first token, which for an abstainer is "
        "the refusal's. The bottom row follows, under the condition, the token that the baseline "
        "answered with. Corruption tends to lower any clean first token, so this alone does not "
        "show that the answer is still known.",
        by_task(
            Curves("logit drop, own token", by_group("influence"), level=("", 0)),
            Curves(
                "logit drop, baseline's token",
                by_group("answer_influence", [condition]),
                level=("", 0),
            ),
        ),
    )
    photos = (("clean", UNSTEERED, BLUE, "-"), ("corrupted", "corrupted", AMBER, "--"))
    closed, opened = (
        [
            Line(f"{name} photo", colour, metric, {"arm": arm}, dashes)
            for name, arm, colour, dashes in (*photos, ("blank", "blank", GREY, ":"))
        ]
        for metric in ("gold_auroc", "gold_rank")
    )
    yield Chart(
        "sight",
        "The gold answer, while the model abstains",
        "The abstained group only; higher on the page is better. The model still sees if the "
        "clean photo's curve rises above the blank one's.",
        by_task(
            Curves("yes against no, AUROC", closed, limits=(0, 1.02), level=("chance", 0.5)),
            Curves("open questions, gold's rank", opened, is_log=True),
        ),
    )
    measures = {
        "entropy": "entropy (nats)",
        "probability_gap": "top-2 probability gap",
        "logit_gap": "top-2 logit gap",
    }
    yield Chart(
        "uncertainty",
        f"Uncertainty by layer, on {tasks[0]}",
        "Each layer's next-token distribution. If the two groups' curves coincide, plain "
        "uncertainty does not explain who abstains.",
        [
            [
                Curves(label, by_group(metric)).panel(rows, f"{name} photo", task=tasks[0], arm=arm)
                for name, arm, _, _ in photos
            ]
            for metric, label in measures.items()
        ],
        height=1.5,
    )
    shift = [
        replace(line, label=line.label.partition(",")[0])
        for line in by_group("projection_change", [condition])
    ]
    yield Chart(
        "projection",
        "The shift along the refusal direction",
        "Each item's projection under the condition minus that under the baseline, on test photos. "
        "Where the curves part, the instruction moves abstainers further than the rest.",
        by_task(Curves("change in projection", shift, level=("", 0))),
    )
    held_out = [Line("test photos", INK, "auroc", {"split": "test"})]
    yield Chart(
        "auroc",
        "Where refusal can be read",
        "How well the projection tells the abstained group from the answered one, on photos that "
        "the direction was not fitted on. 1 is perfect.",
        by_task(
            Curves("AUROC", held_out, limits=(0, 1.02), level=("chance", 0.5), steered=steered)
        ),
    )
    sweep = []
    for metric, label in (("abstention", "abstained"), ("correct", "correct")):
        lines = [
            Line("suppressed", COLOURS["suppress"], metric, {"sign": lambda row: row.alpha < 0}),
            Line(
                "amplified", COLOURS["amplify"], metric, {"sign": lambda row: row.alpha > 0}, "--"
            ),
        ]
        where = {"task": tasks[0], "condition": condition, "split": "validation", "group": "all"}
        plain = rows.one(metric, arm=UNSTEERED, **where)
        level = ("unsteered", plain.value if plain else None)
        curves = Curves(
            "% of items", lines, scale=100, limits=PERCENT, level=level, steered=steered
        )
        sweep.append(curves.panel(rows, label, arm="layer_sweep", **where))
    yield Chart(
        "layer-sweep",
        f"Steering one layer at a time, on {tasks[0]}",
        "Validation photos. A layer matters where its curves leave the unsteered line.",
        [sweep],
    )
    swept = {"arm": "alpha_sweep"}
    outcomes = [
        Line("abstained", COLOURS["abstained"], "abstention", swept),
        Line("correct", COLOURS["correct"], "correct", swept, "--"),
        Line("incorrect", COLOURS["incorrect"], "incorrect", swept, "-."),
        Line("invalid", COLOURS["invalid"], "invalid", swept, ":", has_band=False),
    ]
    sureness = [Line("first-token probability", INK, "first_token_probability", swept)]
    yield Chart(
        "alpha-sweep",
        "Steering strength",
        "Test photos; α = 0 is unsteered. Suppression helps where falling abstention turns into "
        "correct answers, not into incorrect or invalid ones.",
        by_task(
            Curves("% of items", outcomes, "alpha", 100, PERCENT),
            Curves("mean probability", sureness, "alpha", limits=(0, 1)),
        ),
        height=1.7,
    )
