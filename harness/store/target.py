"""The model that a policy or a direction was made for, and the checks that keep it off others."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from harness.errors import InputError

if TYPE_CHECKING:
    from harness.engine.local import Engine


@dataclass(frozen=True)
class Target:
    name: str
    """As for `--model`."""
    label: str
    """The checkpoint, or a served model's own name."""
    fingerprint: str | None = None
    """None for a served model, which only its name identifies."""
    args: Mapping[str, Any] = field(default_factory=dict)
    """The model arguments that the policy brings along, such as its checkpoint and its tiling."""
    image_settings: Mapping[str, Any] = field(default_factory=dict)

    def model_args(self, name: str, has_weights: bool, given: Mapping[str, Any]) -> dict[str, Any]:
        """The user's arguments for a model, over those that the policy was tuned with."""
        brought = portable(self.args, has_weights)
        if "processor" in given:  # It holds the settings for photos, but not the template's.
            brought = {k: v for k, v in brought.items() if k == "chat_template_kwargs"}
        if name != self.name or "pretrained" in given:
            brought = {k: v for k, v in brought.items() if k not in ("pretrained", "revision")}
        return brought | dict(given)

    def check(self, actual: "Target") -> None:
        if self.fingerprint and actual.fingerprint:
            check_weights(actual.fingerprint, self.fingerprint, self.label, "tune")
        elif (actual.fingerprint, actual.label) != (self.fingerprint, self.label):
            kind = "the weights of" if self.fingerprint else "the served model"
            raise InputError(
                f"The policy was tuned for {kind} {self.label}, which {actual.label} is not. "
                "Tune one for this model with `harness tune`."
            )
        settings = actual.image_settings
        # Only what both name: another release of transformers may add or drop a setting.
        for key in sorted(settings.keys() & self.image_settings.keys()):
            if settings[key] != (tuned := self.image_settings[key]):
                raise InputError(
                    f"The policy was tuned with the processor setting {key}={json.dumps(tuned)}, "
                    f"not {json.dumps(settings[key])}. Load the processor with that, or tune again."
                )


def check_weights(actual: str | None, wanted: str | None, label: str | None, command: str) -> None:
    if actual != wanted:
        raise InputError(
            f"It was made for other weights ({label}). Make one for this model with `harness "
            f"{command}`. (float16 also changes a float32 checkpoint's weights.)"
        )


def portable(args: Mapping[str, Any], has_weights: bool) -> dict[str, Any]:
    """A policy may come from a stranger, so only its user can let code run or name a server."""
    if not has_weights:
        return {key: value for key, value in args.items() if key in ("model", "extra_body")}
    return {k: v for k, v in args.items() if k not in ("trust_remote_code", "processor")}


def target_of(described: Mapping[str, Any], engine: "Engine | None") -> Target:
    """From the `model` of a run's manifest, and its engine if it has weights."""
    name, adapter = described["name"], engine.adapter if engine else None
    label, args = described.get("pretrained", name), portable(described["args"], bool(adapter))
    if adapter is None:
        return Target(name, label, args=args)
    if adapter.checkpoint.in_memory:
        args["pretrained"] = adapter.checkpoint.name
    elif Path(folder := args.get("pretrained", "")).expanduser().is_dir() and folder:
        args["pretrained"] = str(Path(folder).expanduser().resolve())
    elif revision := described.get("revision"):
        args["revision"] = revision  # A later upload would have other weights.
    return replace(in_memory(adapter.model, adapter.processor), name=name, label=label, args=args)


def in_memory(model: Any, processor: Any) -> Target:
    from harness.engine.identity import fingerprint

    settings = json.loads(json.dumps(processor.image_processor.to_dict(), default=str))
    settings = {k: value for k, value in settings.items() if not k.endswith(("_type", "_class"))}
    return Target("", str(model.name_or_path), fingerprint(model), image_settings=settings)
