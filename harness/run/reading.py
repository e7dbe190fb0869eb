"""`harness.read_run`: a stored run as tables and arrays, for an analysis of one's own."""

import json
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from harness.errors import InputError
from harness.plugin.registry import Registry
from harness.scoring.verdicts import scored
from harness.store.run import Run
from harness.store.work import Readings, Work


@dataclass(frozen=True)
class RunData:
    """Every array's first axis follows `items`. Each part is read when it is first used."""

    run: Run

    @property
    def items(self) -> pd.DataFrame:
        return self.run.items

    @cached_property
    def replies(self) -> pd.DataFrame:
        """Every reply and its verdicts, in item order. `item` is its position in `items`."""
        about = self.items[["task", "id", "image", "question", "answers", "split"]]
        replies = scored(self.run, Registry()).drop(columns="item", errors="ignore")
        return about.reset_index(names="item").merge(replies, on=["task", "id"])

    @property
    def measures(self) -> dict[str, NDArray[np.float32]]:
        return self.run.measures

    @cached_property
    def states(self) -> NDArray[np.float32]:
        """`[items, conditions, layers, width]`, at the last prompt position."""
        if self.run.manifest.format_version == 1:
            keys = (self.items["task"] + "\n" + self.items["id"]).tolist()
            readings = _format_1_readings(self.run.folder)
        else:
            keys = self.items["key"].tolist()
            readings = Work(self.run.folder).readings(self.run.manifest.states or "none")
        if not readings.places.keys() >= set(keys):
            raise InputError(
                f"{self.run.folder} holds no hidden states. `harness study` keeps them in work/."
            )
        return readings.tensor("states", keys).numpy()


def read_run(folder: str | Path) -> RunData:
    """A finished run's items, replies, measures and hidden states. It loads no model."""
    return RunData(Run.open(Path(folder).expanduser()))


def _format_1_readings(folder: Path) -> Readings:
    """There, a unit's tensors have a row for each item of its replies, in their order."""
    places: dict[str, tuple[Path, int]] = {}
    for split in ("fit", "validation", "test"):
        for path in folder.glob(f"work/{split}-*.safetensors"):
            lines = map(json.loads, path.with_suffix(".jsonl").read_bytes().splitlines())
            items = dict.fromkeys(f"{line['task']}\n{line['id']}" for line in lines)
            places |= {item: (path, row) for row, item in enumerate(items)}
    return Readings(places)
