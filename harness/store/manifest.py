"""What `run.json` says about how a run was made."""

import json
import platform
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import fields
from importlib.metadata import version
from pathlib import Path
from typing import Any

from harness.data.conditions import Condition
from harness.data.sample import Sample, digest
from harness.options import Options
from harness.store import folder as store
from harness.store.files import slug
from harness.store.run import FORMAT_VERSION

LIBRARIES = ("vlm-harness", "torch", "transformers", "pillow", "numpy")


def start(
    kind: str,
    command: str,
    sample: Sample,
    conditions: Sequence[Condition],
    settings: Mapping[str, Any],
) -> dict[str, Any]:
    manifest = {
        "format_version": FORMAT_VERSION,
        "finished": False,
        "kind": kind,
        "command": command,
        "tasks": sample.describe(),
        "prompts": {condition.name: condition.text for condition in conditions},
        "settings": settings,
        "versions": {"python": platform.python_version()} | {n: version(n) for n in LIBRARIES},
    }
    return dict(as_json(manifest))


def as_json(content: Any) -> Any:
    """As it will read back. An object, such as a model in memory, becomes its class's name."""
    return json.loads(json.dumps(content, default=_name))


def default_folder(manifest: Mapping[str, Any], name: str, *model: Any) -> Path:
    """Named after all that a run may not change, so that the same command finds it again."""
    identity = [*store.fixed_settings(manifest), *as_json(model)]
    words = [manifest["kind"], name, "+".join(manifest["tasks"])]
    return Path("reports", f"{slug('-'.join(words))[:80]}-{digest(identity)[:8]}")


def command_line(kind: str, options: Options, **named: Any) -> str:
    """The command that repeats a run, whether it came from a shell or from Python."""
    defaults = type(options)()
    changed = {
        field.name: value
        for field in fields(options)
        if (value := getattr(options, field.name)) != getattr(defaults, field.name)
    }
    words = ["harness", kind]
    for name, value in (named | changed).items():
        if value is not None and name != "output":
            words += [f"--{name.replace('_', '-')}", _spell(value)]
    return shlex.join(words)


def _spell(value: Any) -> str:
    if isinstance(value, Mapping):
        spelled = {k: v if isinstance(v, str) else json.dumps(v) for k, v in as_json(value).items()}
        return ",".join(f"{key}={text}" for key, text in spelled.items())
    if isinstance(value, list | tuple):
        return ",".join(map(_spell, value))
    return str(as_json(value))


def _name(thing: Any) -> str:
    if isinstance(thing, Path):
        return str(thing)
    return str(getattr(thing, "name", type(thing).__name__))
