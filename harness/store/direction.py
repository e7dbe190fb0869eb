"""A refusal direction with its origin, as `direction.safetensors` holds it."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Self

import msgspec
import numpy as np
from numpy.typing import NDArray
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from harness.data.sample import Entry
from harness.errors import InputError
from harness.options import Layers, parse_layers
from harness.plugin import Intervention
from harness.plugin.registry import Registry
from harness.requests import Steer
from harness.store.manifest import FORMAT_VERSION, check_version

DIRECTION = "direction.safetensors"


@dataclass(frozen=True)
class Weights:
    name: str
    pretrained: str
    revision: str | None
    fingerprint: str
    blocks: str
    """The module path of the decoder's layers."""


@dataclass(frozen=True)
class Origin:
    """The file's metadata. `docs/formats.md` describes each key."""

    model: Weights
    prompts: Mapping[str, str]
    task: str
    images: Sequence[str]
    estimator: str
    intervention: str
    layers: Sequence[int] | None
    is_validated: bool = False
    contents: Sequence[str] | None = None


@dataclass(frozen=True, eq=False)
class Direction:
    vectors: NDArray[np.float32]  # [layers, width]
    origin: Origin

    @classmethod
    def load(cls, path: str | Path) -> Self:
        """From the file, or from the folder of a study."""
        path = Path(path).expanduser()
        path = path / DIRECTION if path.is_dir() else path
        try:
            with safe_open(path, "np") as file:
                metadata = file.metadata() or {}
                check_version(int(metadata["format_version"]), path)
                origin = {key: json.loads(value) for key, value in metadata.items()}
                return cls(file.get_tensor("direction"), msgspec.convert(origin, Origin))
        except FileNotFoundError:
            raise InputError(f"{path} does not exist. `harness study` writes it.") from None
        except (SafetensorError, KeyError, ValueError):
            raise InputError(f"{path} is not a direction that `harness study` wrote.") from None

    def to_bytes(self) -> bytes:
        origin = {**asdict(self.origin), "format_version": FORMAT_VERSION}
        return save({"direction": self.vectors}, {k: json.dumps(v) for k, v in origin.items()})

    def was_fitted_on(self, entry: Entry) -> bool:
        """Whether the item's photo shaped it or chose its layer. Format 1 knows only names."""
        if self.origin.contents is None:
            return entry.item.photo.name in self.origin.images
        return entry.content in self.origin.contents

    def check_model(self, fingerprint: str | None) -> None:
        """Equal widths prove nothing: Qwen3-VL-8B and LLaVA-7B are both 4,096 wide."""
        model = self.origin.model
        if fingerprint != model.fingerprint:
            raise InputError(
                f"The direction was fitted on another model's weights ({model.pretrained}). "
                "Fit one for this model with `harness study`. (float16 also changes a float32 "
                "checkpoint's weights.)"
            )

    def steer(
        self, layer: Layers | None, alpha: float | None, intervention: str | Intervention | None
    ) -> Steer:
        """What is not given is as in its study, and α is −1."""
        alpha = -1.0 if alpha is None else float(alpha)
        intervention = Registry().interventions[intervention or self.origin.intervention]
        layer = self.origin.layers if layer is None else layer
        if layer is None:
            raise InputError("The direction's study chose no layer. Give one with --layer.")
        if not np.isfinite(alpha):
            raise InputError(f"--alpha must be a finite number, not {alpha}.")
        return Steer(self.vectors, parse_layers(layer, len(self.vectors)), alpha, intervention)
