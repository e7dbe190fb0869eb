"""Writes a report's files, and removes those of an earlier report that it no longer has."""

import gc
import json
from pathlib import Path

from harness.report.document import Document
from harness.report.examples import Gallery, browser_data, example_table
from harness.report.formats import FORMATS
from harness.store.files import replacing
from harness.store.manifest import FORMAT_VERSION


def write(document: Document, output: Path, page: bool) -> None:
    galleries = [Gallery(sheets) for sheets, _ in document.models]
    files: dict[str, str | bytes] = {}
    if page:
        # Drawing makes much garbage, and each collection would walk the whole heap again.
        gc.freeze()
        try:
            document.draw()
        finally:
            gc.unfreeze()
        files["report.html"] = document.render("page.html", examples=browser_data(galleries))
    files["report.md"] = document.render("report.md")
    for table in [*document.tables(), example_table(galleries)]:
        files |= {f"tables/{table.name}.{end}": form(table) for end, form in FORMATS.items()}
    for picture in document.pictures:
        files |= {f"figures/{picture.stem}.{end}": data for end, data in picture.files.items()}

    for name in _earlier(output) - files.keys():
        (output / name).unlink()
    # First, so that the list of files is there whenever any of them is.
    for name, content in {"results.json": _results(document, sorted(files)), **files}.items():
        with replacing(output / name) as partial:
            partial.write_bytes(
                content.encode(errors="replace") if isinstance(content, str) else content
            )


def _results(document: Document, files: list[str]) -> str:
    """A row a line, which keeps the file small and its changes readable."""
    encode = json.JSONEncoder(ensure_ascii=False, allow_nan=False, separators=(",", ":")).encode
    about = {
        "format_version": FORMAT_VERSION,
        "detector": document.subjects[0].detector,
        "findings": document.sentences(),
        "notes": document.notes,
        "files": files,
    }
    head = "".join(f"{encode(key)}:{encode(value)},\n" for key, value in about.items())
    rows = ",\n".join(encode(row._asdict()) for row in document.rows)
    return f'{{{head}"rows":[\n{rows}\n]}}\n'


def _earlier(output: Path) -> set[str]:
    """Only what an earlier report listed: the folder may hold a user's own figures too."""
    try:
        listed = set(json.loads((output / "results.json").read_bytes())["files"])
    except (OSError, ValueError, KeyError, TypeError):
        return set()
    found = (
        path for pattern in ("report.*", "figures/*", "tables/*") for path in output.glob(pattern)
    )
    return listed & {path.relative_to(output).as_posix() for path in found}
