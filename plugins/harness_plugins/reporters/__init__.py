"""The built-in output formats, each imported when it is first used."""

from collections.abc import Iterator

from harness.plugin import Reporter, hookimpl, lazy


@hookimpl
def harness_reporters() -> Iterator[Reporter]:
    yield Reporter("terminal", "The summary and its table", text=lazy(f"{__name__}.terminal:text"))
    yield Reporter(
        "html",
        "report.html, one offline page with the replies behind every number",
        lazy(f"{__name__}.page:write"),
        html=lazy(f"{__name__}.page:notebook"),
    )
    yield Reporter("markdown", "report.md and tables/*.md", lazy(f"{__name__}.markdown:write"))
    yield Reporter("csv", "tables/*.csv, unrounded", lazy(f"{__name__}.csv:write"))
    yield Reporter("latex", "tables/*.tex, at an article's width", lazy(f"{__name__}.latex:write"))
    yield Reporter("figures", "figures/*.png and *.pdf", lazy(f"{__name__}.figures:write"))
