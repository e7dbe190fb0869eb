"""One model's scored replies, from one run or from several that complete each other."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from harness.analysis.rows import Cell
from harness.analysis.task import TaskReplies
from harness.plugin import Arm, Metric
from harness.plugin.analyses import UNSTEERED
from harness.scoring.labels import Label
from harness.store.manifest import StudyRecord, TaskRecord
from harness.store.run import Run


@dataclass(frozen=True)
class ScoredModel:
    name: str
    runs: Sequence[Run]
    detector: str
    items: pd.DataFrame
    replies: pd.DataFrame
    """With their verdicts; `item` is a position in `items`."""
    measures: Mapping[str, NDArray[np.float32]]
    """A study's readings by layer, with a first axis that follows `items`."""
    arms: Mapping[str, Arm]
    """By name, in the order to show them."""
    metrics: Sequence[Metric]
    labels: Sequence[Label] = ()
    """Those that fit any of the replies."""
    judge: str = ""
    """The name of one that the report was given, in place of the runs' own."""
    failures: dict[str, Exception] = field(default_factory=dict)
    """The metrics and analyses that have raised on these replies, as the report names them."""

    @cached_property
    def tasks(self) -> dict[str, TaskReplies]:
        return {name: TaskReplies(self, name) for name in self.samples}

    @cached_property
    def samples(self) -> dict[str, TaskRecord]:
        return {name: task for run in self.runs for name, task in run.manifest.tasks.items()}

    @cached_property
    def prompts(self) -> dict[str, str]:
        return {name: text for run in self.runs for name, text in run.manifest.prompts.items()}

    @cached_property
    def conditions(self) -> list[str]:
        """The baseline comes first, and a study's condition last."""
        asked = self.replies["condition"].unique()
        return [name for name in dict.fromkeys([*self.prompts, *asked]) if name in asked]

    @property
    def study(self) -> StudyRecord | None:
        return self.runs[0].manifest.study

    @property
    def is_tuned(self) -> bool:
        """Whether the run ends in a recommendation, beside which other rankings would mislead."""
        return self.runs[0].manifest.kind == "tune"

    @cached_property
    def main_arms(self) -> tuple[str, ...]:
        """Those that are tested, and reported by subgroup: no sweep and no control."""
        return tuple(name for name, arm in self.arms.items() if arm.file == "records")

    @cached_property
    def has_splits(self) -> bool:
        """Whether some photos had a part in fitting, so that the test photos are reported apart."""
        return self.study is not None or bool((self.items["split"] == "fit").any())

    def arm_label(self, cell: Cell) -> str:
        """With the layer and strength, unless a study holds them fixed."""
        arm = self.arms[cell.arm]
        if cell.alpha is None or (self.study and arm.file != "sweeps"):
            return arm.label
        layer = "" if cell.layer is None else f"layer {cell.layer}, "
        return f"{arm.label} ({layer}α={cell.alpha:+g})"

    def label(self, cell: Cell) -> str:
        steering = "" if cell.arm == UNSTEERED else f", {self.arm_label(cell)}"
        return cell.condition + steering
