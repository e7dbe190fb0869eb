"""A study's stages: fit photos, then validation, then test. Each photo is visited once."""

import logging
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from harness.data.sample import Entry
from harness.engine import identity
from harness.engine.local import Engine
from harness.errors import InputError
from harness.options import parse_layers
from harness.requests import CLEAN, GREY, Variant
from harness.run.asking import Asked, Observer
from harness.run.protocol import Context, Products
from harness.run.units import Load
from harness.store.axes import Under
from harness.store.direction import DIRECTION, Direction, Origin, Weights
from harness.store.manifest import StudyRecord
from harness.studies import choosing, fitting, measures
from harness.studies.found import Study, Vectors
from harness.studies.lens import Lens

if TYPE_CHECKING:
    from harness.studies.protocol import StudyProtocol

log = logging.getLogger(__name__)


class Stages:
    def __init__(self, protocol: "StudyProtocol", context: Context) -> None:
        if not isinstance(engine := context.runner.model, Engine):
            raise InputError("A study reads hidden states, and this model gives only replies.")
        self.protocol, self.context, self.runner = protocol, context, context.runner
        self.engine, self.lens, self.entries = engine, Lens(engine), context.sample.entries
        self.depth, self.first_task = len(engine.adapter.blocks), context.sample.tasks[0].name
        views = [
            Variant(c, view) for c in context.conditions for view in (CLEAN, protocol.corrupted)
        ]
        self.observer = Observer("lens", views, self.lens.compare_views)
        self.unsteered = [Variant(condition) for condition in context.conditions]
        replies = {"fit": 4, "validation": 4 + 4 * self.depth, "test": 50}
        self.units = {
            split: self.runner.plan(self._items(split), Load(views=2, prompts=4, replies=count))
            for split, count in replies.items()
        }

    def run(self) -> Products:
        self._visit("fit", [])
        study, record = self._fit()

        validation = self._items("validation", self.first_task)
        swept = self._arms(study, "validation", validation, bool(study.direction.size))
        best = self._validate(study, validation, swept)
        study, record = self._with_layers(study, record, best)

        tested = self._arms(study, "test", self._items("test"), bool(study.layers))
        self._visit("test", tested)

        abstainers = self._groups(self.entries).query("abstained")["entry"].tolist()
        held_out = [entry for entry in abstainers if entry.split == "test"]
        guessed = self._arms(study, "abstained", held_out, bool(study.layers))
        on_blank = Observer("gold", [Variant(study.condition, GREY)], self.lens.read_gold)
        units = self.runner.plan(abstainers, Load(views=0, prompts=2, replies=3))
        self.runner.run("abstained", units, guessed, on_blank)

        files = {}
        if self.runner.ranks.leads:
            files["measures.safetensors"] = measures.gather(
                [entry.key for entry in self.entries],
                self.runner.readings(self.observer),
                [entry.key for entry in abstainers],
                self.runner.readings(on_blank),
                study.direction,
            )
            if study.direction.size:
                files[DIRECTION] = self._direction(study, best).to_bytes()
        asked = [Asked(self.entries, self.unsteered), *swept, *tested, *guessed]
        states = self.runner.keys.of_observer(self.observer)
        return Products(self.runner.replies(asked), files, record, states)

    def _items(self, split: str, task: str | None = None) -> list[Entry]:
        return [e for e in self.entries if e.split == split and task in (None, e.task)]

    def _visit(self, split: str, asked: Sequence[Asked]) -> None:
        self.runner.run(split, self.units[split], asked, self.observer)

    def _arms(self, study: Study, items: str, entries: list[Entry], steers: bool) -> list[Asked]:
        return [
            Asked(entries, list(arm.variants(study)), arm.name, arm.file)
            for arm in self.protocol.arms
            if arm.items == items and (steers or not arm.needs_direction)
        ]

    def _judged(self, entries: Sequence[Entry], variants: Sequence[Variant]) -> pd.DataFrame:
        return self.context.judged(self.runner.replies([Asked(entries, variants)]))

    def _groups(self, entries: Sequence[Entry]) -> pd.DataFrame:
        before, after = (self._judged(entries, [variant]) for variant in self.unsteered)
        after = after.assign(
            entry=pd.Series(entries, dtype=object), photo=[entry.photo for entry in entries]
        )
        return choosing.two_groups(before, after)

    def _fit(self) -> tuple[Study, StudyRecord]:
        protocol, (baseline, condition) = self.protocol, self.context.conditions
        examples = self._groups(self._items("fit", self.first_task))
        readings, keys = self.runner.readings(self.observer), [e.key for e in examples["entry"]]

        @lru_cache(maxsize=1)
        def states(layer: int) -> Vectors:
            return readings.tensor("states", keys, Under.CONDITION, layer).numpy()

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
        self._visit("validation", [*arms, Asked(entries, each)])
        if not each:
            return None
        unsteered = self._judged(entries, [Variant(study.condition)])
        return choosing.best_layer(unsteered, self._judged(entries, each))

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
            record = replace(record, stopped=choosing.NO_LAYER)
        return replace(study, layers=tuple(record.layers or ())), record

    def _direction(self, study: Study, best: int | None) -> Direction:
        """Trying another `--layer` leaves the validated one as the direction's own."""
        path, model = self.runner.work.folder / DIRECTION, self.context.manifest.model
        is_validated = self.protocol.options.layer is None
        with suppress(InputError):  # There is no earlier one, or it is damaged.
            is_validated = is_validated or Direction.load(path).origin.is_validated
        layers = (best,) if is_validated and best is not None else study.layers
        blocks = identity.path_of_blocks(self.engine.adapter)
        known = [entry for entry in self.entries if entry.split != "test"]
        origin = Origin(
            Weights(
                model["name"], model["pretrained"], model["revision"], model["fingerprint"], blocks
            ),
            self.context.manifest.prompts,
            self.first_task,
            sorted({entry.item.photo.name for entry in self._items("fit", self.first_task)}),
            study.estimator.name,
            study.intervention.name,
            layers or None,
            is_validated and best is not None,
            sorted({entry.content for entry in known}),
        )
        return Direction(study.direction, origin)
