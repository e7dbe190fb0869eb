"""Gathers the units' readings into `measures.safetensors`."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import torch
from safetensors.torch import load_file, save
from torch import Tensor

from harness.data.sample import Entry
from harness.run.runner import Finished
from harness.store import files
from harness.store.direction import Direction

BLANK = 2  # Its place among the views of `yes_margin` and `gold_rank`.


def write(
    path: Path,
    entries: Sequence[Entry],
    seen: Sequence[Finished],
    blank: Finished,
    direction: Direction | None,
) -> None:
    index = {(entry.task, entry.item.id): row for row, entry in enumerate(entries)}

    def units(stages: Sequence[Finished]) -> Iterator[tuple[list[int], dict[str, Tensor]]]:
        for unit, shelf in (pair for stage in stages for pair in stage.units):
            yield [index[e.task, e.item.id] for e in unit.entries], load_file(shelf.tensors)

    measures: dict[str, Tensor] = {}
    for rows, tensors in units(seen):
        states = tensors.pop("states").float()
        if direction:
            unit = torch.nn.functional.normalize(torch.tensor(direction.vectors), dim=-1)
            tensors["projection"] = (states * unit).sum(-1)
        for name, tensor in tensors.items():
            if name not in measures:
                measures[name] = torch.full((len(entries), *tensor.shape[1:]), torch.nan)
            measures[name][rows] = tensor
    for name in ("yes_margin", "gold_rank"):
        measures[name] = torch.nn.functional.pad(measures[name], (0, 0, 0, 1), value=torch.nan)
    for rows, tensors in units([blank]):
        for name, tensor in tensors.items():
            measures[name][rows, BLANK] = tensor[:, 0]
    files.write_bytes(path, save(measures))
