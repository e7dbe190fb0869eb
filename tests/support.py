"""Small things that many test files need."""

import json


def lines(path):
    return [json.loads(line) for line in path.read_bytes().splitlines()]


def words(command, arguments):
    """Keyword arguments as a command line."""
    spelled = [command]
    for name, value in arguments.items():
        if isinstance(value, dict):
            value = [f"{key}={setting}" for key, setting in value.items()]
        value = ",".join(map(str, value)) if isinstance(value, list) else str(value)
        spelled += [f"--{name.replace('_', '-')}", value]
    return spelled


def results_of(folder):
    """The files that must not depend on how a run was interrupted or spread."""
    patterns = ("items.jsonl", "records.jsonl", "sweeps.jsonl", "controls.jsonl", "results.json")
    patterns += ("measures.safetensors", "tables/*")
    paths = [path for pattern in patterns for path in sorted(folder.glob(pattern))]
    return {str(path.relative_to(folder)): path.read_bytes() for path in paths}
