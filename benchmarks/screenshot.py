"""Takes the picture of a report's first screen that the README shows.

python benchmarks/screenshot.py reports/smolvlm-500m/report.html docs/report.png

A third argument, such as '#replies', names another view.
"""

import shutil
import sys
from pathlib import Path

from playwright.sync_api import sync_playwright


def main(report: str, picture: str, view: str = "") -> None:
    with sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 1240, "height": 800}, device_scale_factor=1.5)
        page.goto(Path(report).resolve().as_uri() + view)
        if view.startswith("#replies"):
            page.wait_for_selector("#explorer[aria-busy=false]")
        elif not view and (answer := page.locator(".answer").bounding_box()):
            bottom = answer["y"] + answer["height"]  # Ends under the figure, and not across it.
            page.set_viewport_size({"width": 1240, "height": round(bottom) + 10})
        page.screenshot(path=picture)


if __name__ == "__main__":
    main(*sys.argv[1:])
