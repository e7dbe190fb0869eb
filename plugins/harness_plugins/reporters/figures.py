"""Each figure as a file for slides and one for a paper."""

from harness.report.content import Document


def write(document: Document) -> dict[str, bytes]:
    return {
        f"figures/{chart.name}.{suffix}": content
        for chart in document.charts
        for suffix, content in (("png", chart.drawing.png), ("pdf", chart.drawing.pdf))
    }
