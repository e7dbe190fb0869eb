"""Keeps secrets out of a model's arguments, which go into `run.json`, reports and messages."""

import re
from collections.abc import Mapping
from typing import Any

from harness.errors import InputError

_NAME = re.compile(
    r"key|token|authorization|.*(api.?key|secret|password|(hf|auth|access|api|bearer).?token)",
    re.IGNORECASE,
)
_ADDRESS = re.compile(r"://\S*([@?#=]|/sk-[\w-]{8})")
_LOGIN = re.compile(r"(?<=://)[^/\s]*@|(?<=[?&])(key|token|api.?key)=[^&\s]*")


def refuse_secrets(args: Mapping[str, Any], fix: str) -> None:
    """Raises `InputError` at a key or a password, however deep, and does not show it."""
    for name, value in args.items():
        if _NAME.fullmatch(str(name)):
            raise InputError(f"Keep {name} out of the arguments, which are stored. {fix}")
        if isinstance(value, str) and _ADDRESS.search(value):
            raise InputError(f"The address in {name} may hold no password, key or query. {fix}")
        if isinstance(value, Mapping):
            refuse_secrets(value, fix)


def without_secrets(args: Mapping[str, Any]) -> dict[str, Any]:
    """What may be stored of a plugin's arguments."""
    return {
        name: _LOGIN.sub("", value) if isinstance(value, str) else value
        for name, value in args.items()
        if not _NAME.fullmatch(name)
    }
