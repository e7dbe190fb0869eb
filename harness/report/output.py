"""Writes a report's files, and removes those of an earlier report that it no longer has."""

import gc
import json
from collections.abc import Sequence
from pathlib import Path

from harness.errors import HarnessError
from harness.plugin import Reporter
from harness.report.content import Document
from harness.store.files import replacing
from harness.store.manifest import FORMAT_VERSION, MANIFEST

RESULTS = "results.json"


def write(document: Document, detector: str, reporters: Sequence[Reporter], output: Path) -> None:
    files: dict[str, str | bytes] = {}
    # Drawing makes much garbage, and each collection would walk the whole heap again.
    gc.freeze()
    try:
        for reporter in reporters:
            files |= reporter.write(document)
    finally:
        gc.unfreeze()
    for name in files:
        if not _is_report_file(output, name):
            raise HarnessError(f"A reporter may not write {name}, which is no file of a report.")
    for name in _earlier(output) - files.keys():
        (output / name).unlink(missing_ok=True)
    # First, so that the list of files is there whenever any of them is.
    for name, content in {RESULTS: _results(document, detector, sorted(files)), **files}.items():
        with replacing(output / name) as partial:
            partial.write_bytes(
                content.encode(errors="replace") if isinstance(content, str) else content
            )


def sentences(document: Document) -> list[str]:
    return [
        f"{model}: {finding}" if model and len(document.models) > 1 else str(finding)
        for model, findings in document.findings.items()
        for finding in findings
    ]


def _results(document: Document, detector: str, files: list[str]) -> str:
    """A row a line, which keeps the file small and its changes readable."""
    encode = json.JSONEncoder(ensure_ascii=False, allow_nan=False, separators=(",", ":")).encode
    about = {
        "format_version": FORMAT_VERSION,
        "detector": detector,
        "findings": sentences(document),
        "notes": document.notes,
        "files": files,
    }
    head = "".join(f"{encode(key)}:{encode(value)},\n" for key, value in about.items())
    rows = ",\n".join(encode(row._asdict()) for row in document.rows)
    return f'{{{head}"rows":[\n{rows}\n]}}\n'


def _earlier(output: Path) -> set[str]:
    """Only what an earlier report listed: the folder may hold a user's own figures too."""
    try:
        listed = json.loads((output / RESULTS).read_bytes())["files"]
        return {name for name in listed if _is_report_file(output, name)}
    except (OSError, ValueError, KeyError, TypeError):
        return set()


def _is_report_file(output: Path, name: str) -> bool:
    """In the folder, and none of the run's own."""
    path = (output / name).resolve()
    is_stored = path.name in (MANIFEST, RESULTS) or path.suffix in (".jsonl", ".safetensors")
    return output.resolve() in path.parents and not is_stored
