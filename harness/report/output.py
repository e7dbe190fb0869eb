"""Writes a report's files, and removes those of an earlier report that it no longer has."""

import json
import logging
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from harness.errors import HarnessError
from harness.report.blocks import plain
from harness.report.content import Document
from harness.report.plugins import Reporter
from harness.report.result import Result
from harness.report.wording import series
from harness.store.files import replacing
from harness.store.manifest import FORMAT_VERSION, MANIFEST

RESULTS = "results.json"
log = logging.getLogger(__name__)


def write(
    document: Document,
    detector: str,
    reporters: Sequence[Reporter],
    output: Path,
    failures: dict[str, Exception],
) -> Result:
    """The first note names the `failures`, to which it adds any reporter that raises."""
    notes = [describe_failures(failures), *document.notes] if failures else document.notes
    noted = replace(document, notes=notes)
    files: dict[str, str | bytes] = {}
    texts, html = [], ""
    try:
        for reporter in reporters:
            files |= reporter.write(noted)
            texts.append(reporter.text(noted))
            html += reporter.html(noted)
    except Exception as error:
        # All start again, so that every format says what is missing.
        failures[f"the reporter {reporter.name}"] = error
        reporters = [other for other in reporters if other is not reporter]
        return write(document, detector, reporters, output, failures)
    for name, failure in failures.items():
        log.debug("Where %s failed:", name, exc_info=failure)
    _replace_files(output, files, _results(noted, detector, sorted(files)))
    text, headline = "\n\n".join(filter(None, texts)), plain(document.summary.headline)
    return Result(output, document.rows, _sentences(document), text, html, headline)


def describe_failures(failures: Mapping[str, Exception]) -> str:
    named = [f"{name} ({type(error).__name__}: {error})" for name, error in failures.items()]
    return (
        f"The report is incomplete: it lacks {series(named)}. "
        "Fix or remove what failed, and run `harness report` again."
    )


def _replace_files(output: Path, files: Mapping[str, str | bytes], results: str) -> None:
    for name in files:
        if not _is_report_file(output, name):
            raise HarnessError(f"A reporter may not write {name}, which is no file of a report.")
    for name in _earlier(output) - files.keys():
        (output / name).unlink(missing_ok=True)
    # First, so that the list of files is there whenever any of them is.
    for name, content in {RESULTS: results, **files}.items():
        with replacing(output / name) as partial:
            partial.write_bytes(
                content.encode(errors="replace") if isinstance(content, str) else content
            )


def _sentences(document: Document) -> list[str]:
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
        "findings": _sentences(document),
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
