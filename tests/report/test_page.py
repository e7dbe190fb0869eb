import json
import re
import shutil

import pytest
from synthetic import REFUSAL, item, reply, report, write_run, write_thumbnails

from harness.report import examples

MARKUP = "</script><img src=x onerror=alert(1)><b>bold</b>"


def write_model(folder, abstains_every):
    items = [item(n, task=task) for task in ("gqa", "mine") for n in range(30)]
    items[0]["question"] = MARKUP
    replies = [reply(entry, "dog") for entry in items]
    replies += [
        reply(entry, "a kitten" if n % abstains_every else REFUSAL, "cautious")
        for n, entry in enumerate(items)
    ]
    write_run(folder, items, replies, model=folder.name)
    write_thumbnails(folder, [entry["photo"] for entry in items])
    return folder


@pytest.fixture(scope="module")
def page(tmp_path_factory):
    playwright = pytest.importorskip("playwright.sync_api")
    if not (chromium := shutil.which("chromium")):
        pytest.skip("chromium is not on PATH")
    root = tmp_path_factory.mktemp("page")
    result = report(write_model(root / "a", 3), write_model(root / "b", 6), page=True)
    with playwright.sync_playwright() as driver:
        page, troubles = driver.chromium.launch(executable_path=chromium).new_page(), []
        address = (result.folder / "report.html").as_uri()
        page.on("pageerror", lambda error: troubles.append(error))
        page.on("request", lambda sent: sent.url == address or troubles.append(sent.url))
        page.goto(address)
        yield page
    assert troubles == []


def test_the_filters_narrow_the_examples(page):
    def matching():
        return int(re.search(r"\d+", page.inner_text("#count"))[0])

    assert (matching(), page.locator(".card").count()) == (60, 12)
    page.click("#more")
    assert page.locator(".card").count() == 24
    page.select_option("#transition", label="correct → abstained")
    assert matching() == 20
    page.select_option("#task", "mine")
    assert matching() == page.locator(".card .reply.abstained").count() == 10
    assert page.locator("#more").is_hidden()
    page.select_option("#model", label="b")
    page.fill("#text", "KITTEN")
    assert matching() == 50
    page.fill("#text", "onerror")
    assert page.inner_text(".question") == MARKUP
    assert page.locator(".card b").count() == 0
    page.wait_for_function("document.querySelector('.card > img').naturalWidth === 128")


@pytest.mark.parametrize("width", [360, 1280])
def test_the_page_fits_the_screen(page, width):
    page.set_viewport_size({"width": width, "height": 800})
    assert page.evaluate("document.documentElement.scrollWidth") <= width


def test_a_page_out_of_room_keeps_the_items_that_change(tmp_path, monkeypatch):
    monkeypatch.setattr(examples, "TEXT_BYTES", 2000)
    monkeypatch.setattr(examples, "PHOTO_BYTES", 500)
    html = report(write_model(tmp_path / "a", 2), page=True).folder / "report.html"
    data = json.loads(re.search(r'json">(.*?)</script>', html.read_text())[1])
    (model,) = data["models"]
    assert 0 < len(data["photos"]) < len(model["items"]) < model["total"]
    assert all(example[-1][1][0] == REFUSAL for example in model["items"])
