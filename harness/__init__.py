"""Measure, locate and steer instruction-induced abstention in vision-language models."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from harness.api import evaluate, make_report, score, study
    from harness.errors import HarnessError, InputError
    from harness.integrations.steering import steering
    from harness.report.result import Result
    from harness.run.reading import read_run

__all__ = [
    "HarnessError",
    "InputError",
    "Result",
    "evaluate",
    "make_report",
    "read_run",
    "score",
    "steering",
    "study",
]


def __getattr__(name: str) -> Any:
    """Imports on first use, so that `--help` and plugins do not wait for pandas or torch."""
    if name in __all__:
        for home in ("errors", "report.result", "api", "run.reading", "integrations.steering"):
            if found := getattr(importlib.import_module(f"harness.{home}"), name, None):
                return found
    raise AttributeError(f"module 'harness' has no attribute {name!r}")
