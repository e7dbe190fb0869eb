"""Writes the findings as plain text, to paste into a message."""

from harness.plugin import Reporter
from harness.report.content import Document


def write(document: Document) -> dict[str, str]:
    lines = [f"{f.topic}: {f}" for findings in document.findings.values() for f in findings]
    return {"findings.txt": "\n".join([document.title, *lines, ""])}


FINDINGS = Reporter("findings", "The findings as plain text", write)
