"""What a plugin returns from its hooks: light descriptions that import nothing heavy."""

import pkgutil
from dataclasses import dataclass
from typing import Any

import pluggy

from harness.data.conditions import Condition
from harness.data.items import Grade, Item, Photo, Source
from harness.plugin.analyses import Analysis, Arm
from harness.plugin.gates import Examples, Gate
from harness.plugin.models import Model, ModelOptions
from harness.plugin.reporters import Reporter
from harness.plugin.scoring import Case, Detector, Grader, Metric, Scorer, Task
from harness.plugin.steering import Corruptor, Estimator, Intervention

__all__ = [
    "Analysis",
    "Arm",
    "Case",
    "Condition",
    "Corruptor",
    "Detector",
    "Estimator",
    "Examples",
    "Gate",
    "Grade",
    "Grader",
    "Intervention",
    "Item",
    "Metric",
    "Model",
    "ModelOptions",
    "Photo",
    "Reporter",
    "Scorer",
    "Source",
    "Task",
    "hookimpl",
    "lazy",
]

hookimpl = pluggy.HookimplMarker("vlm_harness")


@dataclass(frozen=True)
class Lazy:
    """The callable `module:attribute`, imported when it is first called."""

    name: str

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return pkgutil.resolve_name(self.name)(*args, **kwargs)


lazy = Lazy
