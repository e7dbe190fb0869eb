"""Gathers the units' readings into the content of `measures.safetensors`."""

from collections import defaultdict
from collections.abc import Sequence

import torch
from safetensors.torch import save
from torch import Tensor

from harness.analysis.arms import Vectors
from harness.store.work import Readings
from harness.studies.lens import GOLD_MEASURES


def gather(
    items: Sequence[str],
    on_photo: Readings,
    abstainers: Sequence[str],
    on_blank: Readings,
    direction: Vectors,
) -> bytes:
    """Items are given by their keys. Only abstainers were read on the blank photo."""
    parts: dict[str, list[Tensor]] = defaultdict(list)
    order: list[int] = []
    unit = torch.nn.functional.normalize(torch.tensor(direction), dim=-1)
    for file, rows, positions in on_photo.by_file(items):
        order += positions
        for name in file.keys():  # noqa: SIM118
            tensor = file.get_tensor(name)[rows].float()
            if name != "states":
                parts[name].append(tensor)
            elif direction.size:  # The states themselves are too large to hold all at once.
                parts["projection"].append((tensor * unit).sum(-1))
    measures = {
        name: torch.cat(part)[torch.tensor(order).argsort()] for name, part in parts.items()
    }

    refused = set(abstainers)
    at = [position for position, item in enumerate(items) if item in refused]
    for name in GOLD_MEASURES:
        blank = torch.full_like(measures[name][:, :1], torch.nan)
        if abstainers:
            blank[at] = on_blank.tensor(name, [items[position] for position in at])
        measures[name] = torch.cat([measures[name], blank], dim=1)
    return save(measures)
