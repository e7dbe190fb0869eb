import re
import shutil
import subprocess

import pytest


@pytest.fixture(scope="module")
def browser():
    playwright = pytest.importorskip("playwright.sync_api")
    if not (chromium := shutil.which("chromium")):
        pytest.skip("chromium is not on PATH")
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=chromium)


@pytest.fixture
def visit(browser):
    """Opens a report's page. It may raise no error and fetch nothing."""
    pages, troubles = [], []

    def opened(folder, view="", width=1280, **options):
        page = browser.new_page(viewport={"width": width, "height": 800}, **options)
        address = (folder / "report.html").as_uri()
        page.on("pageerror", lambda error: troubles.append(error))
        page.on("request", lambda sent: sent.url.startswith(address) or troubles.append(sent.url))
        page.goto(address + view)
        pages.append(page)
        return page

    yield opened
    for page in pages:
        page.close()
    assert troubles == []


@pytest.fixture
def compiled(tmp_path):
    """What pdfLaTeX complains of in an article of these tables."""
    if not shutil.which("pdflatex"):
        pytest.skip("pdflatex is not on PATH")

    def complaints(tables):
        body = "\n\\clearpage\n".join(tables)
        (tmp_path / "paper.tex").write_text(
            f"\\documentclass{{article}}\\begin{{document}}\n{body}\n\\end{{document}}"
        )
        command = ["pdflatex", "-interaction=batchmode", "-no-shell-escape", "paper.tex"]
        subprocess.run(command, cwd=tmp_path, capture_output=True, check=False)
        log = (tmp_path / "paper.log").read_text(errors="replace")
        assert "Output written" in log
        return re.findall(r"(?m)^(?:!|Overfull|LaTeX Warning: Float too large).*", log)

    return complaints
