"""Describes a run that is about to start: its manifest, its command and its default folder."""

import json
import platform
from collections.abc import Collection, Mapping
from importlib.metadata import version
from pathlib import Path
from typing import Any

from harness.code_digest import code_digest
from harness.data.sample import Sample, digest
from harness.secrets import without_secrets
from harness.store.files import slug
from harness.store.manifest import Manifest, TaskRecord, command_line

LIBRARIES = ("vlm-harness", "torch", "transformers", "pillow", "numpy")


def describe(
    kind: str,
    given: Mapping[str, object],
    model: Mapping[str, Any],
    sample: Sample,
    prompts: Mapping[str, str],
    settings: Mapping[str, Any],
    plugins: Collection[Any] = (),
) -> Manifest:
    return Manifest(
        kind=kind,
        command=command_line(kind, spelled(given)),
        options=spelled(given),
        model=as_json(model),
        tasks=task_records(sample),
        prompts=prompts,
        settings=as_json(settings),
        code={type(plugin).__name__.lower(): code_digest(plugin) for plugin in plugins},
        versions={"python": platform.python_version()} | {n: version(n) for n in LIBRARIES},
    )


def task_records(sample: Sample) -> dict[str, TaskRecord]:
    tasks = {}
    for named in sample.tasks:
        keys = sorted(entry.key for entry in sample.entries if entry.task == named.name)
        task, total = named.task, sample.totals.get(named.name)
        tasks[named.name] = TaskRecord(task.name, task.caveat, len(keys), digest(keys), total)
    return tasks


def as_json(content: Any) -> Any:
    """As it will read back, without secrets. An object, such as a model, becomes its name."""
    return json.loads(json.dumps(content, default=_name), object_hook=without_secrets)


def default_folder(manifest: Manifest, resumable: Collection[str], *details: Any) -> Path:
    """Named after all but its `resumable` settings, so that the same command finds it again."""
    identity = [
        {name: task.digest for name, task in manifest.tasks.items()},
        [*manifest.tasks, *manifest.prompts.items()],
        {name: value for name, value in manifest.settings.items() if name not in resumable},
        manifest.model,
        manifest.code,
        details,
    ]
    words = [manifest.kind, manifest.model["name"], "+".join(manifest.tasks)]
    return Path("reports", f"{slug('-'.join(words))[:80]}-{digest(identity)[:8]}")


def spelled(given: Mapping[str, object]) -> dict[str, str]:
    """Python's arguments as a command's options."""
    return {k.replace("_", "-"): _spell(value) for k, value in given.items() if value is not None}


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
