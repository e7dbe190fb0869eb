"""Each figure as a file for slides and one for a paper."""

from harness.report.content import Document, drawing_of


def write(document: Document) -> dict[str, bytes]:
    return {
        f"figures/{chart.name}.{suffix}": content
        for chart in document.charts
        for suffix, content in (("png", drawing_of(chart).png), ("pdf", drawing_of(chart).pdf))
    }
