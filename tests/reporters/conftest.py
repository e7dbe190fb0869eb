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
            f"\\documentclass{{article}}\\usepackage{{graphicx}}\\begin{{document}}\n{body}\n\\end{{document}}"
        )
        command = ["pdflatex", "-interaction=batchmode", "-no-shell-escape", "paper.tex"]
        subprocess.run(command, cwd=tmp_path, capture_output=True, check=False)
        log = (tmp_path / "paper.log").read_text(errors="replace")
        assert "Output written" in log
        return re.findall(r"(?m)^(?:!|Overfull|LaTeX Warning: Float too large).*", log)

    return complaints


# Follows each link as a reader would, and reads what the explorer then counts.
FOLLOW = """async (links) => {
  const found = [];
  for (const link of links) {
    if (location.hash !== link.hash) [explorer.ariaBusy, location.hash] = [true, link.hash];
    while (explorer.ariaBusy !== "false") await new Promise((done) => setTimeout(done));
    const chips = [...document.querySelectorAll(".arm:has(p button)")].map((arm) =>
      [...arm.querySelectorAll(".chips button")].map((one) => one.textContent.split(" ")),
    );
    found.push([link.textContent, link.hash, about.textContent + " " + count.textContent, chips]);
  }
  return found;
}"""


@pytest.fixture
def wrong_links():
    """The links of a page whose number is not what the explorer counts behind them."""

    def is_right(text, address, said, chips):
        count, among = map(int, re.search(r"(\d+) of (\d+) (?:replies|question)", said).groups())
        if " of " in text:
            return text == f"{count} of {among}"
        value = float(text.replace("−", "-").removesuffix(" points").rstrip("%"))
        if changed := re.search(r"changed=(\w+)", address):
            if "random" in address or "shuffled" in address:  # A mean over draws.
                return count > 0 or value == 0
            before, after = (int(dict(arm).get(changed[1], 0)) for arm in chips)
            count, value = abs(after - before), abs(value)
        if "." not in text:
            return value == count
        return value == pytest.approx(100 * count / among, abs=0.051)

    def follow(page, links="a.number"):
        found = page.locator(links).evaluate_all(FOLLOW)
        assert len(found) >= 20
        return [link[:3] for link in found if not is_right(*link)]

    return follow
