"""A fine-tune that peft saved as a LoRA: a few weights to add to another checkpoint."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from transformers.utils.hub import cached_file

from harness.errors import InputError, listing

CONFIG = "adapter_config.json"
OPTIONAL: dict[str, Any] = {
    "_raise_exceptions_for_missing_entries": False,
    "_raise_exceptions_for_connection_errors": False,
}


@dataclass(frozen=True)
class Lora:
    name: str
    revision: str | None
    base: str
    base_revision: str | None
    has_processor: bool

    @classmethod
    def find(cls, name: str, revision: str | None) -> Self | None:
        """The LoRA in a folder or Hub repository, if it holds one."""

        def find_file(file: str) -> str | None:
            return cached_file(name, file, revision=revision, **OPTIONAL)

        if (path := find_file(CONFIG)) is None:
            return None
        config = json.loads(Path(path).read_text(encoding="utf-8"))
        base, base_revision = config.get("base_model_name_or_path"), config.get("revision")
        if any(Path(name).glob("model*.safetensors")):
            base, base_revision = name, revision
        elif not base or (base.startswith((".", "/")) and not Path(base).is_dir()):
            raise InputError(
                f"{name} holds a LoRA whose base model, {base}, is not here. "
                f"Correct base_model_name_or_path in its {CONFIG}."
            )
        has_processor = any(map(find_file, ("preprocessor_config.json", "processor_config.json")))
        return cls(name, revision, base, base_revision, has_processor)

    def apply(self, model: Any, report: Mapping[str, Any]) -> None:
        """It stays beside the weights: merged into 16 bits, its small changes would round away."""
        if self.base != self.name:  # Otherwise transformers has loaded it, and `report` is of it.
            where = {"revision": self.revision}
            report = model.load_adapter(self.name, adapter_kwargs=where).to_dict()
        if odd := sorted({*report["missing_keys"], *report["unexpected_keys"]}):
            raise InputError(f"The LoRA {self.name} does not fit {self.base}: {listing(odd, 3)}.")
