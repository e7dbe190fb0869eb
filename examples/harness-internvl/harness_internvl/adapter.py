from collections.abc import Sequence
from typing import Any

from PIL.Image import Image

from harness.engine.adapter import Adapter


class InternVL(Adapter):
    pretrained = "OpenGVLab/InternVL3-1B-hf"

    def inputs(self, images: Sequence[Image], text: str, **extra: Any) -> Any:
        """One tile a photo, unless the user's settings ask for more. Both paths come here."""
        tiles = self.checkpoint.settings.get("crop_to_patches", False)
        return super().inputs(images, text, crop_to_patches=tiles, **extra)
