"""`harness study`: its settings, checked before any model loads."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from PIL import Image

from harness.errors import InputError, refuse_repeats
from harness.options import StudyOptions, parse_layers
from harness.plugin.analyses import UNSTEERED
from harness.plugin.registry import Registry
from harness.requests import View
from harness.run.protocol import Context, Products, Protocol


class StudyProtocol(Protocol):
    kind = "study"
    needs_weights = "A study reads and edits hidden states"
    free = frozenset({"alpha", "layer", "controls"})

    def __init__(self, options: StudyOptions, registry: Registry) -> None:
        self.options = options
        self.estimator = registry.estimators[options.estimator]
        self.intervention = registry.interventions[options.intervention]
        self.corruptor = registry.corruptors[options.corruptor]
        self.arms = [arm for analysis in registry.analyses for arm in analysis.arms]
        refuse_repeats("arm", [UNSTEERED, *(arm.name for arm in self.arms)])
        corrupt = partial(self.corruptor.corrupt, **options.corruptor_args)
        self.corrupted = View(self.corruptor.name, corrupt)
        try:
            corrupt(Image.new("RGB", (32, 32)))
        except (TypeError, ValueError) as error:
            name = self.corruptor.name
            raise InputError(f"--corruptor-args do not suit {name}: {error}.") from None

    def settings(self) -> dict[str, Any]:
        return {
            "corruptor": self.corruptor.name,
            "corruptor_args": dict(self.options.corruptor_args),
            "estimator": self.estimator.name,
            "intervention": self.intervention.name,
            "alpha": abs(float(self.options.alpha)),
            "layer": self.options.layer,
            "controls": self.options.controls,
        }

    def plugins(self) -> Sequence[Any]:
        return self.corruptor, self.estimator, self.intervention

    def check(self, layers: int, fingerprint: str | None = None) -> None:
        if self.options.layer is not None:
            parse_layers(self.options.layer, layers)

    def run(self, context: Context) -> Products:
        from harness.studies.stages import Stages  # It needs torch, which bad input need not await.

        return Stages(self, context).run()
