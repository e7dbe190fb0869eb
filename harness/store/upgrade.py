"""Brings what an earlier release stored into today's form, as it is read. No file changes."""

import json
import shlex
from itertools import pairwise
from pathlib import Path
from typing import Any


def manifest(content: dict[str, Any]) -> dict[str, Any]:
    if content["format_version"] > 2:
        return content
    words = shlex.split(content["command"])
    options = {word[2:]: value for word, value in pairwise(words) if word.startswith("--")}
    return content | {"options": options, "engine": content.get("engine") or None}


def item(line: dict[str, Any]) -> dict[str, Any]:
    """Format 1 knew an item only by its id, and a photo only by its name."""
    key = f"{line['task']}\n{line['id']}"
    return {"choices": [], "answerable": None, "content": "", "key": key, "messages": []} | line


def photo_keys(line: dict[str, Any], version: int) -> list[str]:
    """What an item's thumbnails are stored under."""
    return [line["photo"]] if version < 3 else [key for key in line["content"].split("+") if key]


def format_1_readings(folder: Path) -> dict[str, tuple[Path, int]]:
    """There, a unit's tensors have a row for each item of its replies, in their order."""
    places: dict[str, tuple[Path, int]] = {}
    for split in ("fit", "validation", "test"):
        for path in folder.glob(f"work/{split}-*.safetensors"):
            lines = map(json.loads, path.with_suffix(".jsonl").read_bytes().splitlines())
            items = dict.fromkeys(item(line)["key"] for line in lines)
            places |= {key: (path, row) for row, key in enumerate(items)}
    return places
