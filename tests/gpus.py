"""What the tests on a real or pretend accelerator have in common."""

import functools

import tiny
import torch

from harness.plugin import ModelOptions
from harness.plugin.registry import Registry

PHOTOS = [
    functools.partial(tiny.photo, i, size) for i, size in enumerate([(320, 200), (90, 330)] * 2)
]


def loaded(folder, dtype="float32", device="auto", adapter_class=None):
    options = ModelOptions({"pretrained": str(folder)}, dtype, device)
    return (adapter_class or Registry().models["hf"]).load(options)


def spread_over(count, monkeypatch):
    """A small model would never get a second card by its size."""
    kind = torch.accelerator.current_accelerator().type
    devices = [torch.device(kind, index) for index in range(count)]
    monkeypatch.setattr(
        "harness.engine.hardware.choose_devices",
        lambda device, *_: devices if device.type == kind else [device],
    )
