"""`harness study`: fit photos, then validation, then test. Each photo is visited once."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache, partial
from typing import Any

import numpy as np
import pandas as pd
from PIL import Image

from harness.analysis.arms import COMMON_ARMS, Arm, ConditionAxis, Study, Vectors
from harness.data import sample as sampling
from harness.data.sample import FIT, TEST, VALIDATION, Entry, Sample
from harness.engine import identity
from harness.errors import InputError, refuse_repeats
from harness.options import StudyOptions
from harness.plugin.registry import Registry
from harness.requests import CLEAN, GREY, Variant, View, parse_layers
from harness.run.asking import Asked, Load, Observer
from harness.run.protocol import Context, Draft, Protocol
from harness.store.direction import DIRECTION, Direction, Fit
from harness.store.manifest import StudyRecord
from harness.studies import fitting
from harness.studies.lens import Lens, gather_measures


def split(sample: Sample, seed: int) -> Sample:
    """About half of the first task's photos are for fitting, and a fifth for validation."""
    first = (entry for entry in sample.entries if entry.task == sample.tasks[0].name)
    return sampling.split(sample, sampling.places(first, seed), fit=0.5, validation=0.2)


class StudyProtocol(Protocol):
    kind = "study"
    needs_weights = "A study reads and edits hidden states"
    resumable_settings = ("alpha", "layer", "controls")

    def __init__(self, options: StudyOptions, registry: Registry) -> None:
        self.options = options
        self.estimator = registry.estimators[options.estimator]
        self.intervention = registry.interventions[options.intervention]
        self.corruptor = registry.corruptors[options.corruptor]
        self.arms = [*COMMON_ARMS, *(arm for one in registry.analyses for arm in one.arms)]
        refuse_repeats("arm", [arm.name for arm in self.arms])
        corrupt = partial(self.corruptor.corrupt, **options.corruptor_args)
        self.corrupted = View(self.corruptor.name, corrupt)
        try:
            corrupt(Image.new("RGB", (32, 32)))
        except (TypeError, ValueError) as error:
            name = self.corruptor.name
            raise InputError(f"--corruptor-args do not suit {name}: {error}.") from None

    def settings(self) -> dict[str, Any]:
        own = {
            name: getattr(self.options, name) for name in ("corruptor_args", "layer", "controls")
        }
        plugins = {type(plugin).__name__.lower(): plugin.name for plugin in self.plugins()}
        return plugins | own | {"alpha": abs(float(self.options.alpha))}

    def plugins(self) -> Sequence[Any]:
        return self.corruptor, self.estimator, self.intervention

    def check(self, config: Any, fingerprint: str | None = None) -> None:
        if self.options.layer is not None:
            parse_layers(self.options.layer, config.get_text_config().num_hidden_layers)

    def run(self, context: Context) -> Draft:
        return Stages(self, context).run()


class Stages:
    def __init__(self, protocol: StudyProtocol, context: Context) -> None:
        engine = context.local
        self.protocol, self.context, self.runner = protocol, context, context.runner
        self.engine, self.lens, self.entries = engine, Lens(engine), context.sample.entries
        self.depth, self.first_task = len(engine.adapter.blocks), context.sample.tasks[0].name
        views = [
            Variant(c, view) for c in context.conditions for view in (CLEAN, protocol.corrupted)
        ]
        self.observer = Observer("lens", views, self.lens.compare_views)
        self.unsteered = [Variant(condition) for condition in context.conditions]
        replies = {FIT: 4, VALIDATION: 4 + 4 * self.depth, TEST: 50}
        self.units = {
            split: self.runner.plan(self._items(split), Load(views=2, prompts=4, replies=count))
            for split, count in replies.items()
        }

    def run(self) -> Draft:
        # 1. Fit a direction on the fit photos.
        self._visit(FIT, [])
        study, record = self._fit()

        # 2. Steer each layer on the validation photos, and choose one.
        validation = self._items(VALIDATION, self.first_task)
        swept = self._arms(study, "validation", validation, bool(study.direction.size))
        best = self._validate(study, validation, swept)
        study, record = self._with_layers(study, record, best)

        # 3. Steer there on the test photos, beside the controls.
        tested = self._arms(study, "test", self._items(TEST), bool(study.layers))
        self._visit(TEST, tested)

        # 4. Ask what the model refused again, about a blank photo.
        abstainers = [
            e for e in self._groups(self.entries).query("abstained")["entry"] if e.contents
        ]
        held_out = [entry for entry in abstainers if entry.split == TEST]
        guessed = self._arms(study, "abstained", held_out, bool(study.layers))
        on_blank = Observer("gold", [Variant(study.condition, GREY)], self.lens.read_gold)
        units = self.runner.plan(abstainers, Load(views=0, prompts=2, replies=3))
        self.runner.run("abstained", units, guessed, on_blank)

        asked = [Asked(self.entries, self.unsteered), *swept, *tested, *guessed]
        files = self._files(study, best, abstainers, on_blank) if self.runner.ranks.leads else {}
        states = self.runner.keys.of_observer(self.observer)
        return self.context.draft(self.runner.replies(asked), files, study=record, states=states)

    def _files(
        self, study: Study, best: int | None, abstainers: Sequence[Entry], on_blank: Observer
    ) -> dict[str, bytes]:
        everyone, refusing = ([entry.key for entry in some] for some in (self.entries, abstainers))
        on_photo, blank = map(self.runner.readings, (self.observer, on_blank))
        gathered = gather_measures(everyone, on_photo, refusing, blank, study.direction)
        files = {"measures.safetensors": gathered}
        if study.direction.size:
            files[DIRECTION] = self._direction(study, best).to_bytes()
        return files

    def _items(self, split: str, task: str | None = None) -> list[Entry]:
        return [e for e in self.entries if e.split == split and task in (None, e.task)]

    def _visit(self, split: str, asked: Sequence[Asked]) -> None:
        self.runner.run(split, self.units[split], asked, self.observer)

    def _arms(self, study: Study, items: str, entries: list[Entry], steers: bool) -> list[Asked]:
        def asked(arm: Arm) -> Asked:
            variants = list(arm.variants(study))
            needs_photo = any(variant.view != CLEAN for variant in variants)
            chosen = [entry for entry in entries if entry.contents or not needs_photo]
            return Asked(chosen, variants, arm.name, arm.file)

        arms = (arm for arm in self.protocol.arms if arm.items == items)
        return [asked(arm) for arm in arms if steers or not arm.needs_direction]

    def _groups(self, entries: Sequence[Entry]) -> pd.DataFrame:
        before, after = (self.context.judged(entries, variant) for variant in self.unsteered)
        after = after.assign(
            entry=pd.Series(entries, dtype=object), photo=[entry.photo for entry in entries]
        )
        return fitting.two_groups(before, after)

    def _fit(self) -> tuple[Study, StudyRecord]:
        protocol, (baseline, condition) = self.protocol, self.context.conditions
        examples = self._groups(self._items(FIT, self.first_task))
        readings, keys = self.runner.readings(self.observer), [e.key for e in examples["entry"]]

        @lru_cache(maxsize=1)
        def states(layer: int) -> Vectors:
            return readings.tensor("states", keys, ConditionAxis.CONDITION, layer).numpy()

        counts = fitting.count(self.first_task, examples)
        record = StudyRecord(counts, stopped=fitting.shortage(counts, condition.name))
        direction, tokens = np.empty((0, 0), np.float32), fitting.refusal_tokens(examples)
        if not record.stopped:
            direction = fitting.fit(protocol.estimator, states, examples["abstained"], self.depth)
            top_tokens = [self.lens.spell(best) for best in self.lens.promoted(direction)]
            record = replace(record, top_tokens=top_tokens, banned_tokens=self.lens.spell(tokens))
        study = Study(
            baseline=baseline,
            condition=condition,
            corrupted=protocol.corrupted,
            blank=GREY,
            intervention=protocol.intervention,
            estimator=protocol.estimator,
            alpha=abs(float(protocol.options.alpha)),
            draws=protocol.options.controls,
            seed=protocol.options.seed,
            direction=direction,
            layers=(),
            refusal_tokens=tokens,
            abstained=examples["abstained"].to_numpy(bool),
            states=states,
        )
        return study, record

    def _validate(self, study: Study, entries: list[Entry], arms: list[Asked]) -> int | None:
        """The best layer at α = −1, whatever `--alpha` is."""
        each = [study.steered(-1.0, layers=(layer,)) for layer in range(len(study.direction))]
        self._visit(VALIDATION, [*arms, Asked(entries, each)])
        if not each:
            return None
        unsteered = self.context.judged(entries, Variant(study.condition))
        return fitting.best_layer(unsteered, self.context.judged(entries, *each))

    def _with_layers(
        self, study: Study, record: StudyRecord, best: int | None
    ) -> tuple[Study, StudyRecord]:
        given = self.protocol.options.layer
        if record.stopped:
            return study, record
        if given is not None:
            record = replace(record, layers=parse_layers(given, self.depth), layer_chosen_by="user")
        elif best is not None:
            record = replace(record, layers=(best,), layer_chosen_by="validation")
        else:
            record = replace(record, stopped=fitting.NO_LAYER)
        return replace(study, layers=tuple(record.layers or ())), record

    def _direction(self, study: Study, best: int | None) -> Direction:
        """Trying another `--layer` leaves the validated one as the direction's own."""
        path, model = self.runner.work.folder / DIRECTION, self.context.manifest.model
        is_validated = self.protocol.options.layer is None
        with suppress(InputError):  # There is no earlier one, or it is damaged.
            is_validated = is_validated or bool(
                (fit := Direction.load(path).fit) and fit.is_validated
            )
        layers = (best,) if is_validated and best is not None else study.layers
        known = {mark for entry in self.entries if entry.split != TEST for mark in entry.marks}
        fitted = {p.name for entry in self._items(FIT, self.first_task) for p in entry.item.photos}
        fit = Fit(
            {key: model[key] for key in ("name", "pretrained", "revision", "fingerprint")}
            | {"blocks": identity.path_of_blocks(self.engine.adapter)},
            self.context.manifest.prompts,
            self.first_task,
            sorted(fitted),
            study.estimator.name,
            study.intervention.name,
            layers or None,
            is_validated and best is not None,
            sorted(known),
        )
        return Direction(study.direction, fit)
