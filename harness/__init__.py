"""Measure, locate and steer instruction-induced abstention in vision-language models."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from harness.api import compare, evaluate, export, make_report, score, study, tune
    from harness.errors import HarnessError, InputError
    from harness.integrations.steering import steering
    from harness.policy.shipped import load_policy
    from harness.report.result import Result
    from harness.run.reading import read_run

__all__ = [
    "HarnessError",
    "InputError",
    "Result",
    "compare",
    "evaluate",
    "export",
    "load_policy",
    "make_report",
    "read_run",
    "score",
    "steering",
    "study",
    "tune",
]


def __getattr__(name: str) -> Any:
    """Imports on first use, so that `--help` and plugins do not wait for pandas or torch."""
    if name in __all__:
        for home in ("errors", "api", "run.reading", "policy.shipped", "integrations.steering"):
            if found := getattr(importlib.import_module(f"harness.{home}"), name, None):
                return found
    raise AttributeError(f"module 'harness' has no attribute {name!r}")
