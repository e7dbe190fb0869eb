"""Times the page's explorer in Chromium, on 100,000 synthetic replies of 3 and of 60 words.

python benchmarks/page.py
"""

import random
import shutil
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from playwright.sync_api import Browser, sync_playwright

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
import handmade

ITEMS = 50_000
WORDS = (Path(__file__).parents[1] / "docs" / "statistics.md").read_text().split()
# Resolves when the explorer has drawn the frame that follows `action`.
TIMED = """async () => {
  const start = performance.now();
  %s;
  do await new Promise(requestAnimationFrame); while (explorer.ariaBusy !== "false");
  await new Promise((done) => setTimeout(done));
  return performance.now() - start;
}"""
ACTIONS = {
    "opens": "explorer.ariaBusy = true; location.hash = '#replies'",
    "filters": "explorer.ariaBusy = true; document.querySelector('.chips button').click()",
    "searches": "search.value = 'interval'; search.oninput()",
}


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def measure(browser: Browser, words: int, folder: Path) -> None:
    rng = random.Random(0)
    model = handmade.model(count=ITEMS)
    model.replies["response"] = [" ".join(rng.choices(WORDS, k=words)) for _ in model.replies.index]
    content, file = handmade.document(model, charts=False), folder / "report.html"
    written = seconds(lambda: handmade.written(content, folder, "html"))
    page = browser.new_page()
    loaded = seconds(lambda: page.goto(file.as_uri()))
    steps = [f"{name} in {page.evaluate(TIMED % js) / 1000:.2f} s" for name, js in ACTIONS.items()]
    print(
        f"{len(model.replies):,} replies of {words} words: {file.stat().st_size / 1e6:.1f} MB, "
        f"written in {written:.1f} s, loads in {loaded:.2f} s, {', '.join(steps)}.",
        page.inner_text("#limits"),
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, sync_playwright() as driver:
        chromium = driver.chromium.launch(executable_path=shutil.which("chromium"))
        for length in (3, 60):
            measure(chromium, length, Path(folder))
