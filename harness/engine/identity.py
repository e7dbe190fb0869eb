"""What tells one model from another."""

import hashlib
import json
from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor, nn

from harness.data.messages import single_turn
from harness.engine.adapter import Adapter

SAMPLED = 1024


def fingerprint(model: nn.Module) -> str:
    """The same in any folder, in bfloat16 and in wider dtypes. Fine-tuning changes it."""
    digest = hashlib.sha256()
    for flat in _flat_weights(model):
        sample = flat[:: len(flat) // SAMPLED + 1].bfloat16().float().cpu()
        # float16 loses bits of the smallest weights.
        digest.update(sample.masked_fill(sample.abs() < 1e-3, 0).numpy().tobytes())
    return digest.hexdigest()[:16]


def describe(adapter: Adapter) -> dict[str, Any]:
    """For `run.json`. A resumed run must match it, so it covers every weight."""
    model = adapter.model
    sums = [
        int(flat.view(torch.int16 if flat.itemsize > 1 else torch.int8).sum(dtype=torch.int16))
        for flat in _flat_weights(model)
    ]
    processing = [
        adapter.render_chat(single_turn("?")),
        adapter.processor.image_processor.to_dict(),
    ]
    return {
        "pretrained": adapter.checkpoint.title,
        "revision": adapter.checkpoint.revision,
        "dtype": str(model.dtype).removeprefix("torch."),
        "device": model.device.type,
        "layers": adapter.config.get_text_config().num_hidden_layers,
        "fingerprint": fingerprint(model),
        "weights": _digest(sums),
        "processor": _digest(processing),
    }


def path_of_blocks(adapter: Adapter) -> str:
    """Where the decoder's layers are under `base_model`, as other tools name them."""
    names = {module: name for name, module in adapter.model.base_model.named_modules()}
    return str(names[adapter.blocks[0]]).rpartition(".")[0]


def _flat_weights(model: nn.Module) -> Iterator[Tensor]:
    """GPTQ and AWQ keep theirs in buffers."""
    is_quantised = getattr(model, "is_quantized", False)
    buffers = (part for name, part in model.named_buffers() if is_quantised and "qweight" in name)
    return (weight.detach().flatten() for weight in (*model.parameters(), *buffers))


def _digest(content: Any) -> str:
    text = json.dumps(content, sort_keys=True, default=str)
    return hashlib.sha256(text.encode()).hexdigest()[:16]
