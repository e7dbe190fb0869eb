"""Phi-3-Vision's pixels and tokens."""

import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any

import torch
from PIL import Image, ImageOps
from torch import Tensor
from torchvision.transforms.functional import normalize, to_tensor

IMAGE_TAG = "<|image_1|>"
TILE = 336
SIDE = 12  # A tile's features along each side.


@dataclass(frozen=True)
class Tiler:
    num_crops: int
    mean: Sequence[float]
    std: Sequence[float]

    def __call__(self, image: Image.Image) -> dict[str, Tensor]:
        """`pixel_values` holds the global view, then the tiles in row order."""
        pixels = normalize(to_tensor(self._fit(image)), self.mean, self.std)
        whole = torch.nn.functional.interpolate(pixels[None], (TILE, TILE), mode="bicubic")
        tiles = pixels.unfold(1, TILE, TILE).unfold(2, TILE, TILE).permute(1, 2, 0, 3, 4)
        return {
            "pixel_values": torch.cat([whole, tiles.flatten(end_dim=1)]),
            "tile_grid": torch.tensor([tiles.shape[:2]]),
        }

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)

    def _fit(self, image: Image.Image) -> Image.Image:
        """As large as `num_crops` tiles allow, and padded with white to whole tiles."""
        if image.height > image.width:
            flip = Image.Transpose.TRANSPOSE
            return self._fit(image.transpose(flip)).transpose(flip)
        ratio = image.width / image.height
        across = max(
            n for n in range(1, self.num_crops + 1) if n * math.ceil(n / ratio) <= self.num_crops
        )
        width, height = TILE * across, max(int(TILE * across / ratio), 1)
        spare = -height % TILE
        resized = image.resize((width, height), Image.Resampling.BILINEAR)
        return ImageOps.expand(resized, (0, spare // 2, 0, spare - spare // 2), "white")


@dataclass(frozen=True)
class Processor:
    tokenizer: Any
    image_processor: Tiler
    image_token: str = IMAGE_TAG

    def apply_chat_template(self, messages: Sequence[Any], **options: Any) -> str:
        """Its template takes each message as one text, with a tag for a photo."""
        turns = [
            {
                "role": message["role"],
                "content": "".join(
                    part.get("text", f"{IMAGE_TAG}\n") for part in message["content"]
                ),
            }
            for message in messages
        ]
        return str(self.tokenizer.apply_chat_template(turns, tokenize=False, **options))

    def tokenize(self, text: str, tile_grids: Sequence[Tensor]) -> list[int]:
        """As the original does: the text between tags alone, so that a BOS follows each image.

        A tag's number only picks its image and makes no token, so all have the same here.
        """
        ids, *rest = self.tokenizer(text.split(IMAGE_TAG))["input_ids"]
        for tile_grid, after in zip(tile_grids, rest, strict=True):
            rows, columns = (SIDE * tile_grid).tolist()
            ids += [-1] * (rows * (columns + 1) + 1 + SIDE * (SIDE + 1)) + after
        return list(ids)
