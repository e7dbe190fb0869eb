"""lmms-eval's sample logs, whose layout has changed over its releases, as plain rows."""

import re
from collections.abc import Sequence
from dataclasses import replace
from string import ascii_uppercase
from typing import Any

from harness.data.columns import PHOTO_IDS
from harness.data.json_files import as_row
from harness.data.rows import Row, column_name

_CHOICE = re.compile(r"^\(?([A-Z])[.):] +(.*)$", re.MULTILINE)


def flatten(rows: list[Row]) -> list[Row]:
    """Any other file's rows stay as they are."""
    if len(rows) == 1 and isinstance(logs := rows[0].fields.get("logs"), list):
        rows = [as_row(rows[0].origin, f"entry {n}", log) for n, log in enumerate(logs, 1)]
    if not rows or not all({"doc_id", "filtered_resps"} <= row.fields.keys() for row in rows):
        return rows
    prompts = [str(_first(row.fields.get("input") or row.fields.get("arguments"))) for row in rows]
    return list(map(_flat, rows, prompts, _without_instruction(prompts)))


def _flat(row: Row, prompt: str, asked: str) -> Row:
    fields = row.fields
    doc = {column_name(name): value for name, value in (fields.get("doc") or {}).items()}
    reply = _first(fields["filtered_resps"])
    if not isinstance(reply, str | None) or _is_likelihood(fields["filtered_resps"]):
        raise row.error("log-likelihoods, not a reply. Score a task that generates text.")
    gold = fields.get("target")
    if gold in ("answer", "answers", "None", "", None):  # It logs the name of a field it lacks.
        gold = doc.get("answers") or doc.get("answer")
    question, choices = _split_choices(asked, gold)
    # Without the document, its ids survive only inside the metrics.
    sources = [doc, *(value for value in fields.values() if isinstance(value, dict))]
    known = {n: s[n] for s in reversed(sources) for n in ("question_id", *PHOTO_IDS) if n in s}
    return replace(
        row,
        fields={name: doc[name] for name in ("category", "subject", "topic") if name in doc}
        | {"question_id": doc.get("id"), **known, "id": fields["doc_id"]}
        | {"prompt": prompt, "question": question, "choices": choices}
        | {"answer": gold, "response": reply},
    )


def _first(value: Any) -> Any:
    while isinstance(value, list | dict) and value:
        value = next(iter(value.values() if isinstance(value, dict) else value))
    return value


def _is_likelihood(responses: Any) -> bool:
    """Each choice then has a number, and whether the model would have picked it."""
    return isinstance(responses, list) and any(
        isinstance(pair, list) and len(pair) == 2 and str(pair[1]) in ("True", "False")
        for pair in responses
    )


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


def _split_choices(asked: str, gold: object) -> tuple[str, list[str]]:
    lines = list(_CHOICE.finditer(asked))
    letters = "".join(line[1] for line in lines)
    listed = lines[max(letters.rfind("A"), 0) :]
    letters = "".join(line[1] for line in listed)
    if len(listed) < 2 or not ascii_uppercase.startswith(letters) or gold not in list(letters):
        return asked, []
    return asked[: listed[0].start()].strip() or asked, [line[2] for line in listed]
