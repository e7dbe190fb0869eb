"""How each run was made, so that a reader can repeat it."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from harness.report.content import Document


class Origin(NamedTuple):
    model: str
    command: str
    prompts: Mapping[str, str]
    facts: Mapping[str, str]


def origins(document: Document) -> Iterator[Origin]:
    for model in document.models:
        scorers = model.replies["scorer"].value_counts()
        verdicts = ", ".join(f"{n:,} by {scorer}" for scorer, n in scorers.items() if n)
        for run in model.runs:
            made = run.manifest
            parts = {
                "Model": made.model,
                "Settings": made.settings,
                "Engine": vars(made.engine) if made.engine else {},
                "Versions": made.versions,
            }
            facts = {name: line for name, part in parts.items() if (line := _spelled(part))}
            prompts = {name: text for name, text in made.prompts.items() if text}
            yield Origin(model.name, made.command, prompts, {"Verdicts": verdicts, **facts})


def _spelled(entries: Mapping[str, Any]) -> str:
    return ", ".join(
        f"{name}=({_spelled(value)})" if isinstance(value, Mapping) else f"{name}={value}"
        for name, value in entries.items()
        if value not in (None, "", {}, [], ())
    )
