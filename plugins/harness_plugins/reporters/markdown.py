"""The report without its replies, and each table alone, as a repository shows them."""

import re
import textwrap
from collections.abc import Iterator

from tabulate import tabulate

from harness.errors import one_line
from harness.report.blocks import Sentence, Table, plain
from harness.report.chart import Chart
from harness.report.content import Document
from harness_plugins.reporters.examples import examples
from harness_plugins.reporters.origins import origins
from harness_plugins.reporters.text import numeric

# An underscore inside a word is plain in Markdown, and `]` and `(` are harmless without `[`.
_MARKS = re.compile(r"[\\`*|~$#]|\[(?![-+\d., ]+\](?!\())|(?<![^\W_])_|_(?![^\W_])")


def write(document: Document) -> dict[str, str]:
    paragraphs = [*_summary(document), *_findings(document), *_sections(document)]
    paragraphs += _repeat(document)
    tables = {f"tables/{t.name}.md": as_markdown(t) for t in [*document.tables, examples(document)]}
    return {"report.md": "\n\n".join(filter(None, paragraphs)) + "\n", **tables}


def as_markdown(table: Table) -> str:
    lines = [[escape(str(entry)) for entry in line] for line in table.lines]
    align = ["right" if is_number else "left" for is_number in numeric(table)]
    headers = list(map(escape, table.headers))
    return tabulate(lines, headers, "pipe", disable_numparse=True, colalign=align) + "\n"


def escape(text: str) -> str:
    text = one_line(text).replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
    return re.sub(r"^[-+=](?![\d.])", r"\\\g<0>", _MARKS.sub(r"\\\g<0>", text))


def _said(sentence: Sentence) -> str:
    return escape(plain(sentence))


def _code(text: str) -> str:
    """Indented, since no text can end such a block."""
    return textwrap.indent("\n".join(map(one_line, text.splitlines())), "    ")


def _summary(document: Document) -> Iterator[str]:
    summary = document.summary
    yield f"# {escape(document.title)}"
    yield f"**{_said(summary.headline)}**"
    yield from (f"**{escape(label)}.** {_said(said)}" for label, said in summary.points)
    yield _code(summary.command)
    yield from _block(summary.chart)
    yield from _block(summary.table)
    yield from (f"> {escape(note)}" for note in document.notes)


def _findings(document: Document) -> Iterator[str]:
    found = {model: findings for model, findings in document.findings.items() if findings}
    if found:
        yield "## Findings"
    for model, findings in found.items():
        if len(document.models) > 1:
            yield f"### {escape(model or 'Across models')}"
        yield "\n".join(
            " ".join([f"- **{_said(finding.headline)}**", *map(_said, finding.details)])
            for finding in findings
        )


def _sections(document: Document) -> Iterator[str]:
    for section in document.body:
        yield f"## {escape(section.title)}"
        yield escape(section.lead)
        for block in section.blocks:
            yield from _block(block)


def _block(block: Table | Chart | None) -> Iterator[str]:
    if isinstance(block, Chart):
        yield f"![{escape(block.title)}](figures/{block.name}.png)"
        yield escape(block.caption)
    elif isinstance(block, Table) and block.is_folded:
        yield f"Table: [{escape(block.title)}](tables/{block.name}.md)"
    elif isinstance(block, Table):
        yield from (
            f"### {escape(block.title)}",
            escape(block.caption),
            as_markdown(block).rstrip(),
        )


def _repeat(document: Document) -> Iterator[str]:
    yield "## Repeat"
    for origin in origins(document):
        yield f"### {escape(origin.model)}"
        yield _code(origin.command)
        for name, prompt in origin.prompts.items():
            yield from (f"Prompt “{escape(name)}”:", _code(prompt))
        yield "\n".join(f"- {name}: {escape(text)}" for name, text in origin.facts.items())
