"""One offline page: the report, and an explorer of the replies behind each of its numbers."""

import base64
import re
from functools import cache, partial
from pathlib import Path

import jinja2

from harness.report.blocks import Table
from harness.report.content import Document, drawing_of
from harness.report.tables import HEADERS
from harness_plugins.reporters.csv import as_csv
from harness_plugins.reporters.latex import as_latex
from harness_plugins.reporters.markdown import as_markdown
from harness_plugins.reporters.origins import origins
from harness_plugins.reporters.page.explorer import address, packed
from harness_plugins.reporters.text import columns, numeric, typeset, unbroken

TABLE_FILES = (("CSV", "csv", as_csv), ("LaTeX", "tex", as_latex), ("Markdown", "md", as_markdown))


def write(document: Document) -> dict[str, str]:
    page = _template("page.html.jinja").render(
        report=document,
        origins=origins(document),
        explorer=packed(document),
        address=partial(address, document),
    )
    return {"report.html": page}


def notebook(document: Document) -> str:
    return _template("notebook.html.jinja").render(report=document, address=lambda replies: "")


def _uri(content: str | bytes, kind: str = "application/octet-stream") -> str:
    data = content.encode(errors="replace") if isinstance(content, str) else content
    return f"data:{kind};base64,{base64.b64encode(data).decode()}"


def _bounded(table: Table) -> list[bool]:
    """For each column, whether it has intervals."""
    return [any(getattr(entry, "interval", "") for entry in column) for column in columns(table)]


def _name_columns(table: Table) -> int:
    """How many of the first columns say what a line is about. In a table of words, one does."""
    is_value = [
        is_number and header not in ("layer", HEADERS["alpha"])
        for header, is_number in zip(table.headers, numeric(table), strict=True)
    ]
    return is_value.index(True) if any(is_value) else 1


@cache
def _template(name: str) -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=jinja2.select_autoescape(["html.jinja"]),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals["TABLE_FILES"] = TABLE_FILES
    environment.tests["table"] = lambda block: isinstance(block, Table)
    environment.filters |= {
        "anchor": lambda title: "section-" + re.sub(r"\W+", "-", title.lower()),
        "bounded": _bounded,
        "drawing": drawing_of,
        "name_columns": _name_columns,
        "numeric": numeric,
        "typeset": typeset,
        "unbroken": unbroken,
        "uri": _uri,
    }
    return environment.get_template(name)
