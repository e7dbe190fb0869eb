"""A stored direction on a model that the user runs: their own `generate`, or lm-eval's."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch

from harness.engine.adapter import blocks_of
from harness.engine.identity import fingerprint
from harness.engine.steering import hooked
from harness.errors import InputError
from harness.options import Layers
from harness.plugin import Intervention
from harness.store import files
from harness.store.direction import Direction


@contextmanager
def steering(
    model: Any,
    direction: str | Path,
    layer: Layers | None = None,
    alpha: float = -1.0,
    intervention: str | Intervention | None = None,
) -> Iterator[None]:
    """Steers the last position of each forward pass: the prompt's last token, then each new one.

    A batch must be padded on the left, as `generate` needs anyway.
    """
    stored = Direction.load(direction)
    stored.check_model(fingerprint(model))
    steer = stored.steer(layer, alpha, intervention)
    with hooked(blocks_of(model.get_decoder()), steer):
        yield


def export_direction(
    direction: str | Path,
    output: str | Path,
    layer: Layers | None = None,
    alpha: float = -1.0,
    intervention: str | None = None,
    blocks: str | None = None,
) -> None:
    """Writes the file that lm-eval's `steered` model reads. That model steers every position.

    `blocks` is the path of the decoder's layers under `model.base_model`.
    """
    stored, path = Direction.load(direction), Path(output).expanduser()
    steer = stored.steer(layer, alpha, intervention)
    if path.suffix not in (".pt", ".pth"):
        raise InputError("lm-eval reads the file only if its name ends in .pt.")
    if steer.intervention.name == "add":
        action = {"action": "add", "steering_coefficient": alpha}
    elif (steer.intervention.name, alpha) == ("ablate", -1):
        action = {"action": "clamp", "steering_coefficient": 0.0}
    else:
        raise InputError("lm-eval can only add a direction, or ablate it at α = −1.")
    hooks = {
        f"{blocks or stored.origin['model']['blocks']}.{index}": {
            "steering_vector": torch.tensor(stored.vectors[index]),
            **action,
            "bias": None,
            "head_index": None,
        }
        for index in steer.layers
    }
    file = io.BytesIO()
    torch.save(hooks, file)
    files.write_bytes(path, file.getvalue())
