"""`harness study`: fit photos, then validation, then test. Each photo is visited once."""

import logging
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import torch

from harness.data.sample import Entry, Sample
from harness.engine import identity
from harness.engine.local import Engine
from harness.errors import InputError
from harness.options import StudyOptions, parse_layers
from harness.plugin import Detector, Estimator
from harness.run import shelf
from harness.run.plan import Arm, Load, Stage, Variant
from harness.run.runner import Finished, Runner
from harness.scoring.outcomes import ABSTAINED, ANSWERED, CORRECT, INVALID, judge
from harness.store.direction import Direction
from harness.studies import fitting, measures
from harness.studies.arms import Arms
from harness.studies.fitting import Example, Fitter
from harness.studies.seeing import Seer

log = logging.getLogger(__name__)

MOST_ADDED_INVALID = 0.01


class StudyStages:
    """`notes` becomes `study` in `run.json`."""

    def __init__(
        self,
        runner: Runner,
        sample: Sample,
        options: StudyOptions,
        detector: Detector,
        estimator: Estimator,
    ) -> None:
        if not isinstance(runner.model, Engine):
            raise InputError("A study reads hidden states, and this model gives only replies.")
        self.runner, self.engine, self.sample, self.options = runner, runner.model, sample, options
        self.detector, self.estimator = detector, estimator
        self.arms = Arms(*runner.asker.conditions)
        self.seer = Seer(self.engine)
        self.depth = len(self.engine.adapter.blocks)
        self.tasks = {named.name: named.task for named in sample.tasks}
        self.first_task = sample.tasks[0].name
        self.notes: dict[str, Any] = dict.fromkeys(
            ("fitted_on", "stopped", "layers", "layer_chosen_by", "top_tokens", "banned_tokens")
        )

    def run(self, model: dict[str, Any]) -> list[Finished]:
        runner, arms, options = self.runner, self.arms, self.options
        replies = {"fit": 4, "validation": 4 + 4 * self.depth, "test": 50}
        units = {}
        for split, count in replies.items():
            entries = [entry for entry in self.sample.entries if entry.split == split]
            units[split] = runner.plan(entries, Load(views=2, prompts=4, replies=count))
            photos = len({entry.content for entry in entries})
            log.info("Plan, %s: %d questions on %d photos.", split, len(entries), photos)

        def visit(split: str, asked: Callable[[Entry], Sequence[Arm]]) -> Finished:
            stage = Stage(split, asked, arms.observed, self.seer.compare_views)
            return runner.run(stage, units[split])

        paired = arms.paired
        fit = visit("fit", lambda _: paired)
        examples = [e for e in self._examples(fit) if e.entry.task == self.first_task]
        fitter = Fitter(fit, examples, self.estimator)
        direction = self._fit(fitter, model)

        swept = paired + (arms.layer_sweep(self.depth) if direction else [])
        validation = visit("validation", lambda e: swept if e.task == self.first_task else paired)
        layers = self._choose_layers(validation) if direction else None

        alpha, tested = abs(float(options.alpha)), paired + arms.corrupted
        if direction and layers:
            controls = fitter.controls(direction.vectors, layers, options.controls, options.seed)
            runner.asker.directions |= controls
            tested += arms.steering(layers, alpha, options.controls)
        test = visit("test", lambda _: tested)

        seen = [fit, validation, test]
        abstainers = [e.entry for stage in seen for e in self._examples(stage) if e.abstained]
        blind = arms.blank(layers, alpha)
        observed = [Variant(arms.condition, "blank")]
        stage = Stage("blank", lambda e: blind * (e.split == "test"), observed, self.seer.read_gold)
        blank = runner.run(stage, runner.plan(abstainers, Load(views=0, prompts=2, replies=3)))

        if runner.ranks.leads:
            path = runner.folder / "measures.safetensors"
            measures.write(path, self.sample.entries, seen, blank, direction)
            if direction:
                chosen = replace(direction, origin={**direction.origin, "layers": layers})
                chosen.save(runner.folder / "direction.safetensors")
        return [*seen, blank]

    def _examples(self, stage: Finished) -> Iterator[Example]:
        """The paired groups. An abstention under the baseline is not the instruction's doing."""
        for entry, rows in stage:
            before, after = (rows[shelf.key(entry, arm.variant)] for arm in self.arms.paired)
            outcome = self._outcome(entry, after)
            if self._outcome(entry, before) not in (ABSTAINED, INVALID) and outcome != INVALID:
                yield Example(entry, outcome == ABSTAINED, after["first_token"])

    def _fit(self, fitter: Fitter, model: dict[str, Any]) -> Direction | None:
        counts = fitter.counts()
        self.notes["fitted_on"] = {"task": self.first_task, **counts}
        if reason := fitting.shortage(counts, self.arms.condition):
            self._stop(reason)
            return None
        asker, path = self.runner.asker, self.runner.folder / "direction.safetensors"
        if self.runner.ranks.leads and not path.exists():
            known = {key: model[key] for key in ("name", "pretrained", "revision", "fingerprint")}
            origin = {
                "model": known | {"blocks": identity.path_of_blocks(self.engine.adapter)},
                "prompts": {name: condition.text for name, condition in asker.conditions.items()},
                "task": self.first_task,
                "images": sorted({e.entry.item.photo.name for e in fitter.examples}),
                "estimator": self.estimator.name,
                "intervention": asker.intervention and asker.intervention.name,
                "layers": None,
            }
            Direction(fitter.direction(self.depth), origin).save(path)
        self.runner.ranks.barrier()
        direction = Direction.load(path)
        asker.directions["refusal"], asker.banned = direction.vectors, fitter.refusal_tokens()

        spell = self.engine.adapter.tokenizer.decode
        promoted = self.engine.lens(torch.tensor(direction.vectors)).topk(10).indices.tolist()
        self.notes["top_tokens"] = [[spell([token]) for token in tokens] for tokens in promoted]
        self.notes["banned_tokens"] = [spell([token]) for token in asker.banned]
        return direction

    def _choose_layers(self, validation: Finished) -> tuple[int, ...] | None:
        """The most correct answers at α = −1, of the layers that add almost no invalid replies."""
        if self.options.layer is not None:
            layers = parse_layers(self.options.layer, self.depth)
            self.notes |= {"layers": list(layers), "layer_chosen_by": "user"}
            return layers
        variants = [self.arms.along("refusal", (layer,), -1.0) for layer in range(self.depth)]
        unsteered = Variant(self.arms.condition)
        tallies: dict[Variant, Counter[str]] = {v: Counter() for v in (unsteered, *variants)}
        for entry, rows in validation:
            for variant, tally in tallies.items() if entry.task == self.first_task else ():
                tally[self._outcome(entry, rows[shelf.key(entry, variant)])] += 1
        before = tallies[unsteered]
        allowed = before[INVALID] + MOST_ADDED_INVALID * before.total()
        sound = [variant for variant in variants if tallies[variant][INVALID] <= allowed]
        if not sound:
            self._stop(
                "No layer was chosen, so the test photos were not steered: at every layer, "
                "steering adds more than one point of invalid replies. Give --layer and a "
                "smaller --alpha."
            )
            return None
        # Without gold, the most answers. Of equals, the earliest layer.
        best = max(sound, key=lambda v: (tallies[v][CORRECT], tallies[v][ANSWERED]))
        self.notes |= {"layers": list(best.layers), "layer_chosen_by": "validation"}
        log.info("Steering layer %d, chosen on the validation photos.", *best.layers)
        return best.layers

    def _outcome(self, entry: Entry, row: shelf.Row) -> str:
        task = self.tasks[entry.task]
        return judge(row["response"], entry.item.answers, task, self.detector).outcome

    def _stop(self, reason: str) -> None:
        self.notes["stopped"] = reason
        log.warning("%s", reason)
