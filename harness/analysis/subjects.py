"""Opens runs, checks that they can be compared, and names each model apart."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from harness.analysis.rows import Cell
from harness.errors import InputError
from harness.plugin import Detector
from harness.plugin.registry import Registry
from harness.scoring.replies import scored
from harness.store.run import Run


@dataclass(frozen=True)
class Subject:
    """A model's scored replies: one run, or several that complete each other."""

    name: str
    runs: Sequence[Run]
    detector: str
    items: pd.DataFrame
    replies: pd.DataFrame
    measures: dict[str, NDArray[np.float32]]

    def merged(self, key: str) -> dict[str, Any]:
        """The runs' `tasks` or `prompts`, in their order."""
        return {
            name: value for run in self.runs for name, value in asdict(run.manifest)[key].items()
        }

    @property
    def conditions(self) -> list[str]:
        """The baseline comes first."""
        asked = self.replies["condition"].unique()
        return [name for name in dict.fromkeys([*self.merged("prompts"), *asked]) if name in asked]

    @property
    def study(self) -> dict[str, Any] | None:
        manifest = asdict(self.runs[0].manifest)
        return (manifest.get("study") or {}) if manifest["kind"] == "study" else None


Part = tuple[Run, pd.DataFrame]


def open_subjects(
    folders: Sequence[Path], registry: Registry, detector: str | Detector | None = None
) -> list[Subject]:
    if not folders:
        raise InputError("Name at least one run's folder.")
    runs = [Run.open(folder) for folder in {f.resolve(): f for f in folders}.values()]
    _check_items(runs)
    stored = sorted({asdict(run.manifest)["settings"]["detector"] for run in runs})
    if detector is None and len(stored) > 1:
        raise InputError(
            f"These runs' detectors differ ({', '.join(stored)}). Choose one with --detector."
        )
    chosen = registry.detectors[detector or stored[0]]
    families: list[list[Part]] = []
    for part in ((run, run.replies()) for run in runs):
        family = next((f for f in families if all(_completes(part, other) for other in f)), None)
        if family is None:
            families.append(family := [])
        family.append(part)
    names = _names([family[0][0] for family in families])
    return [_subject(*named, registry, chosen) for named in zip(names, families, strict=True)]


def _check_items(runs: Sequence[Run]) -> None:
    first: dict[str, Run] = {}
    for run in runs:
        for name, task in asdict(run.manifest)["tasks"].items():
            other = first.setdefault(name, run)
            if asdict(other.manifest)["tasks"][name]["digest"] != task["digest"]:
                raise InputError(
                    f"{other.folder} and {run.folder} hold different items of {name}, so they "
                    "cannot be paired. Run both with the same --data, --limit and --seed."
                )


def _completes(first: Part, second: Part) -> bool:
    """Whether two runs asked one model in different ways, such as steered and unsteered."""
    a, b = asdict(first[0].manifest), asdict(second[0].manifest)
    if not (
        a["kind"] == b["kind"] != "study"
        and a["model"] == b["model"]
        and all(
            a["settings"].get(k) == b["settings"].get(k) for k in ("placement", "max_new_tokens")
        )
        and all(b["prompts"].get(name, text) == text for name, text in a["prompts"].items())
    ):
        return False
    cells = [replies[["task", *Cell._fields]].drop_duplicates() for _, replies in (first, second)]
    return not pd.concat(cells).duplicated().any()


def _names(runs: Sequence[Run]) -> list[str]:
    """The model's name, and where that is shared, the first detail that tells the runs apart."""
    names = [str(asdict(run.manifest)["model"]["name"]) for run in runs]
    for shared in [name for name, count in Counter(names).items() if count > 1]:
        rivals = {at: run for at, run in enumerate(runs) if names[at] == shared}
        details = (
            [asdict(run.manifest)["model"].get("pretrained") for run in rivals.values()],
            [run.folder.resolve().name for run in rivals.values()],
            [str(run.folder) for run in rivals.values()],
        )
        telling = next(d for d in details if all(d) and len(set(d)) == len(d))
        for at, detail in zip(rivals, telling, strict=True):
            names[at] = f"{shared} ({detail})"
    return names


def _subject(name: str, family: Sequence[Part], registry: Registry, detector: Detector) -> Subject:
    runs = [run for run, _ in family]
    items = pd.concat([run.items for run in runs], ignore_index=True)
    # One order, whatever the files', makes every sum repeat exactly.
    items = items.drop_duplicates(["task", "id"]).sort_values(["task", "id"])
    measures = {key: tensor[items.index] for key, tensor in runs[0].measures.items()}
    items = items.reset_index(drop=True)
    tasks = {
        task: registry.tasks[entry["plugin"]]
        for run in runs
        for task, entry in asdict(run.manifest)["tasks"].items()
    }
    replies = pd.concat([replies for _, replies in family], ignore_index=True)
    replies = scored(items, replies, tasks, detector, registry.detectors["paper"])
    return Subject(name, runs, detector.name, items, replies, measures)
