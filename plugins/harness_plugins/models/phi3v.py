"""Phi-3-Vision from its published files. Its remote code no longer runs, and none is run here."""

import json
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import torch
from PIL.Image import Image
from safetensors import safe_open
from transformers import AutoTokenizer, BatchFeature, Phi3Config
from transformers.utils.hub import cached_file

from harness.engine.adapter import Adapter, Pixels
from harness.engine.checkpoint import Checkpoint
from harness.errors import InputError, listing
from harness_plugins.models.phi3v_model import Phi3Vision
from harness_plugins.models.phi3v_processor import IMAGE_TAG, Processor, Tiler

REMOTE_ONLY = (
    "auto_map",
    "model_type",
    "architectures",
    "_attn_implementation",
    "embd_layer",
    "img_processor",
)
PUBLISHED_TOWER = {"tower_depth": 24, "tower_mlp_width": 4096}  # CLIP ViT-L/14
TOWER_MLP = re.compile(r"vision_model\.encoder\.layers\.\d+\.mlp\.fc1\.bias$")


class Phi3VCheckpoint(Checkpoint):
    model_class = Phi3Vision

    def load_config(self) -> Phi3Config:
        published = self._json("config.json")
        if published.get("model_type") != "phi3_v":
            raise InputError(f"{self.name} is not a Phi-3-Vision checkpoint. Try --model hf.")
        decoder = {key: value for key, value in published.items() if key not in REMOTE_ONLY}
        decoder |= PUBLISHED_TOWER | {"image_token_id": -1}
        return Phi3Config(**decoder)

    def load_weights(self, dtype: torch.dtype, devices: Sequence[torch.device]) -> Any:
        """The size check has gone by the published tower, so that no shard came before it."""
        self.config.tower_depth, self.config.tower_mlp_width = self.tower_shape()
        return super().load_weights(dtype, devices)

    def load_processor(self) -> Processor:
        self.check_settings({"num_crops": int})
        published = self._json("preprocessor_config.json") | self.settings
        tiler = Tiler(published["num_crops"], published["image_mean"], published["image_std"])
        # With no config to go by, AutoTokenizer would ask whether to run the remote one.
        tokenizer = AutoTokenizer.from_pretrained(
            self.name, config=Phi3Config(), revision=self.hub_args["revision"]
        )
        return Processor(tokenizer, tiler)

    def build_empty(self) -> Phi3Vision:
        with torch.device("meta"):
            return Phi3Vision(self.config)

    def check_weights(self, report: Mapping[str, Any]) -> None:
        super().check_weights(report)
        if unused := sorted(report["unexpected_keys"]):
            raise InputError(f"{self.name} has weights of another model: {listing(unused, 3)}.")

    def _json(self, name: str) -> dict[str, Any]:
        return dict(json.loads(Path(self.file(name)).read_text(encoding="utf-8")))

    def tower_shape(self) -> tuple[int, int]:
        """The tower's depth and MLP width, which only the weights tell."""
        index, files = "model.safetensors.index.json", {"model.safetensors"}
        where = {"revision": self.hub_args["revision"]}
        if cached_file(self.name, index, _raise_exceptions_for_missing_entries=False, **where):
            shards = self._json(index)["weight_map"]
            files = {file for name, file in shards.items() if TOWER_MLP.search(name)}
        widths = []
        for file in files:
            with safe_open(self.file(file), "pt") as weights:
                names = filter(TOWER_MLP.search, weights.keys())
                widths += [weights.get_slice(name).get_shape()[0] for name in names]
        if not widths:
            raise InputError(f"{self.name} has no weights for the vision tower.")
        return len(widths), widths[0]


class Phi3V(Adapter):
    pretrained = "microsoft/Phi-3-vision-128k-instruct"
    checkpoint_class = Phi3VCheckpoint
    host_inputs = ("tile_grid",)
    rope_functions = ("apply_rotary_pos_emb",)

    @property
    def stop_tokens(self) -> list[int]:
        return list(self.tokenizer.convert_tokens_to_ids(["</s>", "<|endoftext|>", "<|end|>"]))

    def inputs(self, images: Sequence[Image], text: str, **extra: Any) -> BatchFeature:
        photos = [self.preprocess(image) for image in images]
        ids = torch.tensor(self.tokenize([text], photos))
        names = photos[0].tensors if photos else ()
        tensors = {name: torch.cat([one.tensors[name] for one in photos]) for name in names}
        return BatchFeature({"input_ids": ids, "attention_mask": torch.ones_like(ids), **tensors})

    def preprocess(self, image: Image) -> Pixels:
        return Pixels(self.processor.image_processor(image), IMAGE_TAG)

    def tokenize(self, texts: Sequence[str], photos: Sequence[Pixels]) -> list[list[int]]:
        grids = [pixels.tensors["tile_grid"][0] for pixels in photos]
        return [self.processor.tokenize(text, grids) for text in texts]

    def embed(
        self, ids: torch.Tensor, is_image: torch.Tensor, features: torch.Tensor | None
    ) -> dict[str, Any]:
        return super().embed(ids.clamp(min=0), is_image, features)
