"""What is remembered of a model across runs: that it passed a check, and its photos' features.

Both are in Hugging Face's cache, named for all that could change them. A failed check is never
remembered, and `harness check` always compares afresh.
"""

import hashlib
import json
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import PIL
import torch
import transformers
from huggingface_hub import constants

from harness.engine import hardware
from harness.engine.adapter import Adapter
from harness.engine.shared import SharedPath


def folder(name: str) -> Path:
    return Path(constants.HF_ASSETS_CACHE, "vlm-harness", name)


def disagreement_unless_passed(
    check: Callable[[SharedPath], str | None], shared: SharedPath, model: str | None
) -> str | None:
    """The start-up check takes longer than a short run's work. A pass is an empty file."""
    record = folder("passed") / f"{model}-{check.__name__}"
    if model and record.exists():
        return None
    reason = check(shared)
    if model and not reason:
        with suppress(OSError):  # With a read-only cache, every run checks.
            record.parent.mkdir(parents=True, exist_ok=True)
            record.touch()
    return reason


def model_digest(adapter: Adapter, identity: Callable[[], object]) -> str | None:
    """None for a model in memory or a class from a notebook or function: they change unseen."""
    classes = (*type(adapter).__mro__[:-1], type(adapter.model), type(adapter.processor))
    files = [getattr(sys.modules.get(kind.__module__), "__file__", None) for kind in classes]
    names = [kind.__qualname__ for kind in classes]
    if adapter.checkpoint.in_memory or not all(files) or "<locals>" in str(names):
        return None
    device = adapter.model.device
    facts = [
        identity(),
        adapter.config.to_dict(),
        adapter.checkpoint.settings,
        names,
        [torch.__version__, transformers.__version__, PIL.__version__],
        sorted({str(weight.device) for weight in adapter.model.parameters()}),
        hardware.name_of(device),
        dict(torch.cpu.get_capabilities()),
    ]
    digest = hashlib.sha256(json.dumps(facts, default=str).encode())
    # Whole folders, for the helpers beside each class. The base adapter's is the engine itself.
    for package in sorted({Path(file).parent for file in files if file}):
        for source in sorted(package.glob("*.py")):
            digest.update(source.read_bytes())
    return digest.hexdigest()
