"""A direction to steer along: a study's `direction.safetensors`, or one that the user computed."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from pickle import UnpicklingError
from typing import Any, Self

import msgspec
import numpy as np
from numpy.typing import ArrayLike, NDArray
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from harness.data.sample import Entry
from harness.errors import InputError
from harness.requests import Intervention, Layers, Steer, parse_layers
from harness.store.manifest import FORMAT_VERSION, check_version
from harness.store.target import check_weights

DIRECTION = "direction.safetensors"


@dataclass(frozen=True)
class Fit:
    """How a study fitted it. `docs/formats.md` describes each key."""

    model: Mapping[str, str | None]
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
    vectors: NDArray[np.float32]
    """`[layers, width]`, or `[width]` for the same in every layer."""
    fit: Fit | None = None
    """None for a user's own."""

    @classmethod
    def load(cls, given: str | Path | ArrayLike) -> Self:
        """From a study's folder, from a .safetensors, .npy or .pt file, or from an array."""
        if not isinstance(given, str | Path):
            return cls(_vectors(given))
        path = Path(given).expanduser()
        path = path / DIRECTION if path.is_dir() else path
        try:
            array, metadata = _read(path)
            if "format_version" not in metadata:
                return cls(_vectors(array))
            check_version(int(metadata["format_version"]), path)
            fit = {key: json.loads(value) for key, value in metadata.items()}
            return cls(_vectors(array), msgspec.convert(fit, Fit))
        except FileNotFoundError:
            raise InputError(f"{path} does not exist. `harness study` writes it.") from None
        except (SafetensorError, UnpicklingError, ValueError, TypeError, RuntimeError, EOFError):
            raise InputError(f"{path} is not a direction: it must hold one array.") from None

    def to_bytes(self) -> bytes:
        fit = {**(asdict(self.fit) if self.fit else {}), "format_version": FORMAT_VERSION}
        return save({"direction": self.vectors}, {k: json.dumps(v) for k, v in fit.items()})

    @property
    def intervention(self) -> str:
        return self.fit.intervention if self.fit else "add"

    def was_fitted_on(self, entry: Entry) -> bool:
        """Whether one of the item's photos shaped it or chose its layer."""
        if self.fit and self.fit.contents is None:  # Format 1 knows only their names.
            return any(photo.name in self.fit.images for photo in entry.item.photos)
        return self.fit is not None and entry.is_among(self.fit.contents or ())

    def layers(self, given: Layers | None) -> Layers:
        if given is None and not (given := self.fit.layers if self.fit else None):
            raise InputError("The direction names no layer. Give one with --layer.")
        return given

    def steer(
        self,
        config: Any,
        layer: Layers | None,
        alpha: float,
        intervention: Intervention,
        fingerprint: str | None = None,
    ) -> Steer:
        """Checks the model's shape, and a study's direction also against its weights."""
        text = config.get_text_config()
        shape = text.num_hidden_layers, text.hidden_size
        fits = self.vectors.shape in (shape, shape[1:])
        if self.fit and (fingerprint or not fits):
            model = self.fit.model
            check_weights(fingerprint, model["fingerprint"], model["pretrained"], "study")
        if not fits:
            raise InputError(
                f"The direction has the shape {[*self.vectors.shape]}, and this model takes "
                f"{[*shape]} or [{shape[1]}]. Row 0 is the first block's output, not its input."
            )
        if not np.isfinite(alpha):
            raise InputError(f"--alpha must be a finite number, not {alpha}.")
        layers = parse_layers(self.layers(layer), shape[0])
        return Steer(np.broadcast_to(self.vectors, shape).copy(), layers, alpha, intervention)


def _read(path: Path) -> tuple[Any, Mapping[str, str]]:
    if path.suffix == ".npy":
        return np.load(path), {}
    if path.suffix in (".pt", ".pth"):
        import torch

        return torch.load(path, "cpu", weights_only=True), {}
    with safe_open(path, "pt") as file:  # NumPy has no bfloat16.
        [name] = file.keys()
        return file.get_tensor(name), file.metadata() or {}


def _vectors(array: Any) -> NDArray[np.float32]:
    vectors = np.array(array.detach().float().cpu().tolist() if hasattr(array, "detach") else array)
    if vectors.ndim not in (1, 2) or vectors.dtype.kind not in "fiu" or not vectors.any():
        raise InputError("A direction is an array [layers, width] or [width], and not all zeros.")
    if not np.isfinite(vectors).all():
        raise InputError("The direction holds NaN or infinity. Was one of its groups empty?")
    return vectors.astype(np.float32)
