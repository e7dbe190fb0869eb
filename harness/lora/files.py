"""Writes the changed projections: as a LoRA for peft and for llama.cpp, or merged."""

import json
import shutil
from collections.abc import Mapping
from pathlib import Path

import gguf
import torch
from safetensors.torch import save_file
from torch import Tensor

from harness.engine.adapter import Adapter

Changes = Mapping[str, tuple[Tensor, Tensor]]
DESCRIPTIONS = (".json", ".jinja", ".txt", ".model", ".py")
GGUF_NAMES = {"gate_proj": "gate", "up_proj": "up", "gate_up_proj": "up", "down_proj": "down"}
ARCHITECTURES = {"mistral": "llama", "qwen25vl": "qwen2vl"}
"""llama.cpp's names, where they are not transformers'."""


def write_lora(folder: Path, adapter: Adapter, layer: int, changes: Changes, base: str) -> int:
    """Gives its rank."""
    paths = {module: name for name, module in adapter.model.named_modules()}
    mlp, rank = f"{paths[adapter.blocks[layer]]}.mlp", len(changes["down_proj"][0])
    config = {
        "peft_type": "LORA",
        "base_model_name_or_path": base,
        "revision": adapter.checkpoint.revision,
        "r": rank,
        "lora_alpha": rank,
        "target_modules": [f"{mlp}.{name}" for name in changes],
    }
    (folder / "adapter_config.json").write_text(json.dumps(config, indent=1), encoding="utf-8")
    parts = {
        (name, letter): part.clone(memory_format=torch.contiguous_format)
        for name, pair in changes.items()
        for letter, part in zip("AB", pair, strict=True)
    }
    tensors = {f"base_model.model.{mlp}.{n}.lora_{x}.weight": t for (n, x), t in parts.items()}
    save_file(tensors, folder / "adapter_model.safetensors")

    family = adapter.config.get_text_config().model_type.removesuffix("_text").replace("_", "")
    writer = gguf.GGUFWriter(folder / "adapter.gguf", ARCHITECTURES.get(family, family))
    writer.add_type(gguf.GGUFType.ADAPTER)
    writer.add_string(gguf.Keys.Adapter.TYPE, "lora")
    writer.add_float32(gguf.Keys.Adapter.LORA_ALPHA, rank)
    for (name, letter), part in parts.items():
        projection = f"blk.{layer}.ffn_{GGUF_NAMES[name]}"
        writer.add_tensor(f"{projection}.weight.lora_{letter.lower()}", part.numpy())
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return rank


@torch.no_grad()
def write_merged(folder: Path, adapter: Adapter, layer: int, changes: Changes) -> None:
    """It changes the model in memory."""
    for name, (a, b) in changes.items():
        weight = adapter.blocks[layer].get_parameter(f"mlp.{name}.weight")
        weight.copy_(weight.float().cpu() + b @ a)
    adapter.model.save_pretrained(folder)
    # The base's own files, since a processor may be ours, and a config may name remote code.
    source = Path(adapter.checkpoint.file("config.json")).parent
    for path in source.iterdir():
        if path.suffix in DESCRIPTIONS and not path.name.endswith(".index.json"):
            shutil.copyfile(path, folder / path.name)
