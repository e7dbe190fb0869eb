"""What a plugin returns from its hooks: light descriptions that import nothing heavy."""

import pluggy

from harness.analysis.arms import Arm, Estimator
from harness.code_digest import Lazy
from harness.data.conditions import Condition
from harness.data.items import NO_PHOTO, Case, Grade, Grader, Item, Photo, Source, Task
from harness.data.messages import Message
from harness.plugin.examples import Draw, Fold, Maker
from harness.plugin.method import Corruptor, Examples, Gate
from harness.plugin.models import Model
from harness.report.plugins import Analysis, Reporter
from harness.requests import Intervention, ModelOptions
from harness.scoring.scorers import Detector, Metric, Scorer

__all__ = [
    "NO_PHOTO",
    "Analysis",
    "Arm",
    "Case",
    "Condition",
    "Corruptor",
    "Detector",
    "Draw",
    "Estimator",
    "Examples",
    "Fold",
    "Gate",
    "Grade",
    "Grader",
    "Intervention",
    "Item",
    "Maker",
    "Message",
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
lazy = Lazy
