"""Keeps photos' vision features on disk, so that a photo is encoded once across runs."""

import hashlib
import os
import tempfile
from contextlib import suppress
from pathlib import Path

from safetensors.torch import load, save
from torch import Tensor

from harness.errors import InputError

LIMIT_VARIABLE, DEFAULT_GIGABYTES = "HARNESS_FEATURE_CACHE_GB", 4


class FeatureCache:
    """A file a photo, which starts with its checksum. Whatever fails, the photo is encoded anew."""

    def __init__(self, folder: Path, model: str) -> None:
        """`model` is a digest of all that features depend on, but for the photo."""
        self.folder, self.model = folder, model
        try:
            self.limit = float(os.environ.get(LIMIT_VARIABLE) or DEFAULT_GIGABYTES) * 1e9
        except ValueError:
            raise InputError(f"{LIMIT_VARIABLE} is a number of gigabytes, or 0 for none.") from None

    def get(self, photo: object) -> Tensor | None:
        with suppress(OSError):
            stored = (path := self._path(photo)).read_bytes() if self.limit > 0 else b""
            if stored[:32] == hashlib.sha256(stored[32:]).digest():
                os.utime(path)
                return load(stored[32:])["features"]
        return None

    def put(self, photo: object, features: Tensor) -> None:
        if self.limit > 0:
            content = save({"features": features.contiguous()})
            with suppress(OSError):
                self.folder.mkdir(0o700, parents=True, exist_ok=True)
                with tempfile.NamedTemporaryFile(dir=self.folder, delete=False) as file:
                    file.write(hashlib.sha256(content).digest() + content)
                Path(file.name).replace(self._path(photo))

    def trim(self) -> None:
        """Drops the files that were used longest ago, and so in time any that a kill left."""
        with suppress(OSError):  # Another process may be trimming too.
            files = [(path.stat(), path) for path in self.folder.iterdir() if self.limit > 0]
            room = self.limit
            for about, path in sorted(files, key=lambda file: -file[0].st_mtime):
                if (room := room - about.st_size) < 0:
                    path.unlink(missing_ok=True)

    def _path(self, photo: object) -> Path:
        return self.folder / hashlib.sha256(repr((self.model, photo)).encode()).hexdigest()
