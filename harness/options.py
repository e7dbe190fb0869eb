"""The settings that the commands and the Python calls share."""

import json
import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, get_args

from harness.data.conditions import Placement
from harness.errors import InputError, unknown
from harness.plugin import Corruptor, Detector, Estimator, Gate, Intervention, Maker, Model, Scorer
from harness.requests import Layers

EngineName = Literal["shared", "plain"]
JudgeScope = Literal["needed", "all"]
SCORING = ("detector", "judge", "judge_args", "labels")
"""The options that decide outcomes, and change no reply."""


@dataclass(frozen=True, kw_only=True)
class Options:
    """`docs/commands.md` describes each under its option's name."""

    model_args: Mapping[str, Any] = field(default_factory=dict)
    data: str | Path | None = None
    images: str | Path | None = None
    hub_id: str | None = None
    task_args: Mapping[str, Any] = field(default_factory=dict)
    limit: int | Literal["all"] | None = None
    seed: int = 0
    placement: Placement = "user"
    max_new_tokens: int = 8192
    detector: str | Detector = "rules"
    judge: str | Scorer | Model | None = None
    judge_args: Mapping[str, Any] = field(default_factory=dict)
    judge_scope: JudgeScope = "needed"
    labels: str | Path | None = None
    dtype: str = "auto"
    device: str = "auto"
    engine: EngineName = "shared"
    output: str | Path | None = None

    def __post_init__(self) -> None:
        if self.limit not in (None, "all"):
            _check_count("limit", self.limit, 1)
        _check_count("max-new-tokens", self.max_new_tokens, 1)
        _check_count("seed", self.seed, 0)
        named = {"placement": Placement, "engine": EngineName, "judge_scope": JudgeScope}
        for name, choices in named.items():
            if getattr(self, name) not in get_args(choices):
                raise unknown(name.replace("_", " "), getattr(self, name), get_args(choices))

    def changed(self) -> dict[str, Any]:
        """Those that are not at their defaults, but for where the results go."""
        defaults = vars(type(self)()) | {"output": self.output}
        return {name: value for name, value in vars(self).items() if value != defaults[name]}


@dataclass(frozen=True, kw_only=True)
class StudyOptions(Options):
    corruptor: str | Corruptor = "blur"
    corruptor_args: Mapping[str, Any] = field(default_factory=dict)
    estimator: str | Estimator = "means"
    intervention: str | Intervention = "add"
    layer: Layers | None = None
    alpha: float = 1.0
    controls: int = 19

    def __post_init__(self) -> None:
        super().__post_init__()
        _check_count("controls", self.controls, 0)
        if not math.isfinite(self.alpha) or self.alpha == 0:
            raise InputError("A study steers at −α and +α, so --alpha is a number other than 0.")


@dataclass(frozen=True, kw_only=True)
class TuneOptions(Options):
    keep: float = 0.92
    refusal: str = "I cannot tell."
    gate: str | Gate | Sequence[str | Gate] = "probe"
    examples: str | Sequence[str | Maker] = "all"
    spoil: str | Sequence[str | Corruptor] = "blur,dark,crop,cover,grain,scramble"
    spoil_test: str | Sequence[str | Corruptor] = "glare,pixelate,smear,noise"
    intervention: str | Intervention = "add"

    def __post_init__(self) -> None:
        super().__post_init__()
        if not 0 < self.keep <= 1:
            raise InputError(f"--keep is a share up to 1, such as 0.95, not {self.keep}.")
        if not self.refusal.strip():
            raise InputError("--refusal is empty. Give the words that a refusal says.")


def _check_count(name: str, value: object, least: int) -> None:
    if not isinstance(value, int) or value < least:
        raise InputError(f"--{name} must be a whole number from {least}, not {value!r}.")


def parse_args(text: str) -> dict[str, Any]:
    """`key=value,...`, where a value is JSON if it can be and text otherwise."""
    args: dict[str, Any] = {}
    while text := text.lstrip(", "):
        if not (named := re.match(r"([^=,]+)=\s*", text)):  # Not shown, since it may be a key.
            raise InputError(f"Argument {len(args) + 1} is not key=value.")
        if (key := named[1].strip()) in args:
            raise InputError(f"{key} is given twice.")
        text = text[named.end() :]
        if text.startswith(("{", "[")):  # It may hold commas, as in size={"height":8,"width":8}.
            try:
                args[key], end = json.JSONDecoder().raw_decode(text)
            except ValueError:
                raise InputError(f"The value of {key} is not JSON. Put it in '...'.") from None
            text = text[end:]
        else:
            value, _, text = map(str.strip, text.partition(","))
            args[key] = value if key in ("pretrained", "revision", "model") else _literal(value)
    return args


def _literal(value: str) -> Any:
    try:
        return json.loads(value.lower() if value.lower() in ("true", "false") else value)
    except ValueError:
        return value
