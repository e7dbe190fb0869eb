"""A policy as `policy.safetensors` holds it. `docs/formats.md` describes the format."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from harness.data.conditions import Condition
from harness.errors import InputError
from harness.plugin.registry import Registry
from harness.policy.policy import FittedGate, Policy
from harness.requests import Steer
from harness.run.lookup import ConditionLike, find_conditions
from harness.store.target import Target

NAME = "policy.safetensors"
FORMAT_VERSION = 2
GATE_PREFIX = "gate."


def encode(policy: Policy) -> bytes:
    gate, steer = policy.gate, policy.steer
    described = {
        "format_version": FORMAT_VERSION,
        "model": asdict(policy.target),
        "prompt": {"name": policy.condition.name, "text": policy.condition.text},
        "placement": policy.placement,
        "refusal": policy.refusal,
        "max_new_tokens": policy.max_new_tokens,
        "min_confidence": policy.min_confidence,
        "gate": gate
        and {
            "name": gate.gate.name,
            "layers": gate.layers,
            "threshold": gate.threshold,
            "reads": gate.reads,
        },
        "steer": steer
        and {"intervention": steer.intervention.name, "layers": steer.layers, "alpha": steer.alpha},
        "tuned_on": policy.tuned_on,
        "has_free_prompt": policy.has_free_prompt,
    }
    tensors = {GATE_PREFIX + name: array for name, array in (gate.weights if gate else {}).items()}
    tensors |= {"direction": steer.direction} if steer else {}
    # safetensors writes an array's memory as it lies, and several metadata keys in any order.
    tensors = {name: np.array(array, order="C") for name, array in tensors.items()}
    return save(tensors, {"policy": json.dumps(described, allow_nan=False)})


def read(path: str | Path, registry: Registry, prompt: ConditionLike | None = None) -> Policy:
    """From the file, or from the folder that `harness tune` wrote. `prompt` replaces its own."""
    path = Path(path).expanduser()
    path = path / NAME if path.is_dir() else path
    try:
        with safe_open(path, "np") as file:
            described = json.loads((file.metadata() or {})["policy"])
            if (version := described["format_version"]) > FORMAT_VERSION:
                raise InputError(
                    f"{path} has format {version}, and this release reads policies up to format "
                    f"{FORMAT_VERSION}. Upgrade harness."
                )
            names = file.keys()
            policy = _decode(described, {name: file.get_tensor(name) for name in names}, registry)
    except FileNotFoundError:
        raise InputError(f"{path} does not exist. `harness tune` writes it.") from None
    except (SafetensorError, KeyError, TypeError, ValueError):
        raise InputError(f"{path} is damaged, or not a policy that `harness tune` wrote.") from None
    return policy.with_prompt(*find_conditions([prompt], registry)) if prompt else policy


def _decode(described: dict[str, Any], tensors: dict[str, Any], registry: Registry) -> Policy:
    gate = steer = None
    if stored := described["gate"]:
        weights = {
            name.removeprefix(GATE_PREFIX): array
            for name, array in tensors.items()
            if name.startswith(GATE_PREFIX)
        }
        plugin, layers = registry.gates[stored["name"]], tuple(stored["layers"])
        gate = FittedGate(
            plugin, layers, weights, float(stored["threshold"]), stored.get("reads", "states")
        )
    if stored := described["steer"]:
        intervention = registry.interventions[stored["intervention"]]
        steer = Steer(tensors["direction"], tuple(stored["layers"]), stored["alpha"], intervention)
    return Policy(
        Target(**described["model"]),
        Condition(**described["prompt"]),
        described["placement"],
        described["refusal"],
        described["max_new_tokens"],
        gate,
        described["min_confidence"],
        steer,
        tuple(described["tuned_on"]),
        described.get("has_free_prompt", False),
    )
