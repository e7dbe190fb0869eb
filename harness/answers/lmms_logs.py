"""lmms-eval's sample logs, whose layout has changed over its releases, as plain rows."""

import json
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from harness.answers.matching import NUMBERED
from harness.data.rows import PHOTO_IDS, Row, column_name

_CHOICE = re.compile(r"\(?[A-Z][.):] ")


def read(path: Path, rows: Sequence[Row]) -> tuple[list[Row], str, str]:
    """The rows, the model that the summary beside the log names, and the task."""
    prompts = [str(_first(r.fields.get("input") or r.fields.get("arguments")) or "") for r in rows]
    flat = list(map(_flat, rows, prompts, _without_instruction(prompts)))
    date, _, task = path.stem.partition("_samples_")
    try:
        summary = json.loads(path.with_name(f"{date}_results.json").read_bytes())
        return flat, str(summary["model_name"] or ""), task
    except (OSError, ValueError, LookupError, TypeError):
        return flat, "", task


def _flat(row: Row, prompt: str, asked: str) -> Row:
    fields, replies = row.fields, row.fields.get("filtered_resps")
    doc = {column_name(name): value for name, value in (fields.get("doc") or {}).items()}
    # Each choice then has a number, and whether the model would have picked it.
    if re.match(r"\[\['[-+.\de]+', '?(True|False)'?\]", str(replies)):
        raise row.error("log-likelihoods, not a reply. Score a task that generates text.")
    gold = fields.get("target")
    if gold in ("answer", "answers", "None", "", None):  # It logs the name of a field it lacks.
        gold = doc.get("answers") or doc.get("answer")
    # Without the document, its ids survive only inside the metrics.
    sources = [doc, *(value for value in fields.values() if isinstance(value, dict))]
    known = {n: s[n] for s in reversed(sources) for n in ("question_id", *PHOTO_IDS) if n in s}
    return replace(
        row,
        fields={name: doc[name] for name in ("category", "subject", "topic") if name in doc}
        | {"question_id": doc.get("id"), **known, "id": row.need("doc_id"), NUMBERED: None}
        | ({"prompt": prompt, "question": asked} if prompt else {})
        | {"answer": gold, "response": _first(replies)},
    )


def _first(value: Any) -> Any:
    while isinstance(value, list | dict) and value:
        value = next(iter(value.values() if isinstance(value, dict) else value))
    return value


def _without_instruction(prompts: Sequence[str]) -> list[str]:
    """Lines that open or close every prompt are its wording, in which two logs may differ."""
    texts = [prompt.strip().split("\n") for prompt in prompts]
    for end in (-1, 0):
        while (
            len(set(prompts)) > 1
            and all(len(lines) > 1 and lines[end] == texts[0][end] for lines in texts)
            and not _CHOICE.match(texts[0][end])
        ):
            for lines in texts:
                lines.pop(end)
    return ["\n".join(lines).strip() for lines in texts]
