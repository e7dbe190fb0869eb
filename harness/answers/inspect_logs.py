"""inspect-ai's logs as plain rows: a `.json` log is one object, and `.eval` a zip of its parts."""

import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from harness.data.json_files import Decoder, as_row
from harness.data.rows import KNOWN, Row, column_name, well_formed
from harness.data.sample import digest
from harness.errors import InputError
from harness.requests import Failure, Reply

if sys.version_info >= (3, 14):
    from zipfile import ZipFile
else:
    from backports.zstd.zipfile import ZipFile


def read(path: Path, log: Mapping[str, Any] | None = None) -> tuple[list[Row], str, str]:
    """The rows, the model and the task: of an archive, or of the `log` that was read from JSON."""
    try:
        if log:
            header, rows = log["eval"], [_row(path, one) for one in log.get("samples") or ()]
        else:
            with ZipFile(path) as archive:
                names = dict.fromkeys(archive.namelist())  # A retried sample is there twice.
                first = "header.json" if "header.json" in names else "_journal/start.json"
                kept = [first, *(name for name in names if name.startswith("samples/"))]
                parts = (Decoder().decode(archive.read(name).decode()) for name in kept)
                header, rows = next(parts)["eval"], [_row(path, one) for one in parts]
        return rows, header["model"], header["task"].rpartition("/")[2]
    except Exception as error:  # from the zip, its codecs or a changed layout, with no common base
        raise InputError(f"{path} is not a whole log of inspect-ai's: {error!r}.") from None


def _row(path: Path, sample: Mapping[str, Any]) -> Row:
    asked = sample["input"]
    if isinstance(asked, list):
        asked = [message for message in asked if message["role"] == "user"][-1]["content"]
    photos = [photo for photo in _parts(sample, asked, "image") if photo != "<base64-data-removed>"]
    about = {
        name: v for k, v in sample["metadata"].items() if (name := column_name(k)) not in KNOWN
    }
    fields = {
        "id": sample["id"],
        "condition": f"epoch {sample['epoch']}" if sample["epoch"] != "1" else "",
        "image_id": digest(photos) if photos else "",
        "question": "\n".join(_parts(sample, asked, "text")),
        "choices": sample.get("choices"),
        "answer": sample["target"],
        "response": _reply(sample),
    }
    return as_row(path, f"sample {sample['id']}", fields, about)


def _reply(sample: Mapping[str, Any]) -> Reply:
    if not (choices := sample["output"].get("choices")):
        return Failure((sample.get("error") or {}).get("message", "no reply in its log"))
    text = "\n".join(_parts(sample, choices[0]["message"]["content"], "text"))
    stop = choices[0].get("stop_reason")
    is_cut = stop in ("max_tokens", "model_length")
    return Reply(well_formed(text), truncated=is_cut, refused=stop == "content_filter")


def _parts(sample: Mapping[str, Any], content: Any, kind: str) -> list[str]:
    """A message's texts or images. Long ones are stored once, among the attachments."""
    parts = [{"type": "text", "text": content}] if isinstance(content, str) else content
    found, stored = (p[kind] for p in parts if p["type"] == kind), sample.get("attachments", {})
    return [stored.get(one.removeprefix("attachment://"), one) for one in found]
