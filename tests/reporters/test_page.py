import csv
import io
import random
import re

import numpy as np
import pytest
from handmade import MARKUP, REFUSAL, document, model, written
from PIL import Image

from harness_plugins.reporters.page import explorer

expect = pytest.importorskip("playwright.sync_api").expect
expect.set_options(timeout=30_000)
LONG = "It is " + "a very " * 400 + "small kitten. =END"
SPECIAL = {2: LONG, 4: '=1+1, "quoted"\nand more', 5: MARKUP}


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    first = model("a", text=lambda n: SPECIAL.get(n, "A kitten."))
    first.items.loc[5, "question"] = MARKUP
    first.replies.loc[0, "label"] = "correct"
    return written(document(first, model("b", every=6)), tmp_path_factory.mktemp("page"))


def counts(page, text):
    expect(page.locator("#count")).to_have_text(f"{text} questions")


def chip(page, arm, outcome):
    return page.get_by_role("group", name=arm, exact=True).locator(f"button.{outcome}")


def test_every_number_opens_its_replies(report, visit):
    page = visit(report)
    for text, count in (("20 lost", "20 of 60"), ("5", "5 of 15"), ("20.0", "4 of 20")):
        page.get_by_role("link", name=text, exact=True).first.click()
        counts(page, count)
        expect(page.locator(".card:has(.chosen .abstained)")).to_have_count(int(count.split()[0]))
        page.go_back()
        expect(page.locator("#explorer")).to_be_hidden()


def test_a_control_shows_its_draws(report, visit):
    page = visit(report)
    page.get_by_role("link", name="10.0", exact=True).click()
    counts(page, "3 of 20")
    assert "6 of 60 replies" in page.inner_text("#about")
    draws = page.locator(".card", has_text="picture 1?").locator(".chosen .reply")
    assert draws.locator("header span").all_inner_texts() == [
        "random directions: 2 of 3 draws",
        "1 of 3 draws",
    ]
    assert draws.locator(".text").all_inner_texts() == [REFUSAL, "Dog."]


def test_filters_narrow_the_list_and_back_undoes_each(report, visit):
    page = visit(report)
    page.click("#open")
    steps = [
        (lambda: chip(page, "cautious", "abstained").click(), "20 of 60"),
        (lambda: page.select_option("#task", "gqa"), "10 of 30"),
        (lambda: page.select_option("#group", "kind=odd"), "5 of 15"),
        (lambda: page.select_option("#split", "test"), "3 of 10"),
        (lambda: page.select_option("#model", "b"), "0 of 10"),
        (lambda: chip(page, "cautious", "incorrect").click(), "10 of 10"),
        (lambda: page.select_option("#disagree", "judge"), "1 of 10"),
        (lambda: page.select_option("#add", label="layer 0"), "1 of 10"),
    ]
    counts(page, "60 of 60")
    for act, count in steps:
        act()
        counts(page, count)
    expect(page.locator(".card .reply")).to_have_count(3)
    assert "the detector says abstained" in page.inner_text(".card")
    shared = visit(report, "#" + page.url.partition("#")[2])
    counts(shared, "1 of 10")
    assert shared.input_value("#model") == "b"
    for _, count in steps[-2::-1]:
        page.go_back()
        counts(page, count)
    assert (page.input_value("#model"), page.input_value("#task")) == ("a", "")
    assert chip(page, "cautious", "abstained").get_attribute("aria-pressed") == "true"
    assert chip(page, "cautious", "incorrect").inner_text() == "incorrect 40"


def test_back_returns_to_the_same_place_in_the_report(report, visit):
    page = visit(report)
    link = page.locator("#findings a.number")
    link.scroll_into_view_if_needed()
    before = page.evaluate("scrollY")
    link.click()
    counts(page, "20 of 60")
    page.go_back()
    expect(page.locator("#explorer")).to_be_hidden()
    assert page.evaluate("scrollY") == before > 0
    page.go_forward()
    counts(page, "20 of 60")
    page.get_by_role("button", name="Contents").click()
    page.get_by_role("link", name="Repeat").click()
    expect(page.locator("#contents")).to_be_hidden()
    expect(page.locator("#explorer")).to_be_hidden()
    expect(page.locator("#repeat")).to_be_in_viewport()


def test_search_marks_whole_replies_and_text_stays_text(report, visit):
    page = visit(report, "#replies")
    counts(page, "60 of 60")
    page.locator("#search").press_sequentially("SMALL K")
    counts(page, "1 of 60")
    assert page.locator("mark").all_inner_texts() == ["small k"]
    assert page.inner_text(".incorrect .text") == LONG
    assert page.inner_text(".gold") == "dog ×2 · pup · hound · pet · beagle"
    page.go_back()
    counts(page, "60 of 60")
    page.fill("#search", "picture 1")
    counts(page, "0 of 60")
    page.select_option("#within", "question")
    counts(page, "11 of 60")
    page.fill("#search", "alert(1)")
    counts(page, "1 of 60")
    assert page.inner_text(".question") == page.inner_text(".incorrect .text") == MARKUP
    page.click(".photo")
    assert page.locator("#viewer img").bounding_box()["width"] > 600


def test_an_address_that_names_nothing_says_so(report, visit):
    page = visit(report, "#replies?arm=gone/unsteered:correct&disagree=who&search=(%")
    expect(page.locator("#limits")).to_contain_text("no gone/unsteered")


def test_corrections_outlast_a_reload_and_save_as_labels(report, visit):
    page = visit(report, "#replies?search=quoted")
    page.get_by_label("Verdict of cautious").select_option("abstained")
    page.reload()
    expect(page.locator(".corrected.abstained")).to_contain_text("the report has incorrect")
    with page.expect_download() as saved:
        page.click("#save")
    with saved.value.path().open(newline="", encoding="utf-8-sig") as file:
        assert list(csv.reader(file)) == [
            ["model", "task", "id", "condition", "arm", "response", "outcome"],
            ["a", "gqa", "q0", "short", "unsteered", "Dog.", "correct"],
            ["a", "gqa", "q4", "cautious", "unsteered", "'" + SPECIAL[4], "abstained"],
        ]
    page.get_by_label("Verdict of cautious").select_option("incorrect")
    expect(page.locator("#corrections")).to_be_hidden()


def test_figures_and_tables_download_as_the_reports_own_files(report, visit):
    page = visit(report)
    links = page.locator("#figure-curves .files a, #table-abstention .files a").all()
    assert len(links) == 5
    for link in links:
        with page.expect_download() as saved:
            link.click()
        (file,) = report.glob(f"*/{saved.value.suggested_filename}")
        assert saved.value.path().read_bytes() == file.read_bytes()


@pytest.mark.parametrize(("scheme", "paper"), [("light", 255), ("dark", 24)])
def test_figures_stand_out_from_the_page(report, visit, scheme, paper):
    page = visit(report, color_scheme=scheme)
    for part in ("h1", "#figure-curves img"):
        shades = np.array(Image.open(io.BytesIO(page.locator(part).screenshot())).convert("L"))
        assert abs(np.median(shades) - paper) < 3
        assert (abs(shades.astype(int) - paper) > 150).mean() > 0.005


@pytest.mark.parametrize("width", [360, 768, 1280])
def test_the_page_fits_the_screen_and_figures_stay_legible(report, visit, width):
    page = visit(report, width=width)
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    # A figure's letters are 12 px at its natural width.
    scales = page.locator("figure img").evaluate_all(
        "all => all.map(i => i.width / i.naturalWidth)"
    )
    assert 12 * min(scales) >= 10
    box = page.locator("#figure-curves img").bounding_box()
    assert (box["height"] > box["width"]) == (width < 800)
    page.click("#open")
    counts(page, "60 of 60")
    assert page.evaluate("explorer.scrollWidth") <= width


def test_a_page_out_of_room_still_counts_all_and_says_what_it_lacks(tmp_path, visit, monkeypatch):
    monkeypatch.setattr(explorer, "PAGE_BYTES", 14_000)
    noise = random.Random(0)
    replies = model(count=300, text=lambda n: noise.randbytes(50).hex())
    page = visit(written(document(replies, charts=False), tmp_path, "html"))
    held = page.locator("script.replies, #photos").all_text_contents()
    assert sum(map(len, held)) < 15_000
    page.get_by_role("link", name="20 lost").first.click()
    counts(page, "100 of 300")
    assert "not shown" not in page.inner_text("#limits")
    assert "no room for the photos" in page.inner_text("#limits")
    page.click("#clear")
    counts(page, "300 of 300")
    unshown = int(re.search(r"(\d+) questions did not fit", page.inner_text("#limits"))[1])
    page.wait_for_function(
        f"explorer.scrollTop = 1e9, document.querySelectorAll('.card').length === {300 - unshown}"
    )
    assert 0 < unshown < 200


def test_a_hundred_thousand_replies_all_fit_and_few_are_laid_out(tmp_path, visit):
    replies = model(count=50_000, text=lambda n: f"I think that it is thing number {n}.")
    page = visit(written(document(replies, charts=False), tmp_path, "html"), "#replies")
    counts(page, "50,000 of 50,000")
    assert page.locator(".card").count() < 100
    page.fill("#search", "number 49999.")
    counts(page, "1 of 50,000")
    expect(page.locator("#limits")).to_be_hidden()


def test_corrections_from_two_tabs_are_both_kept(report, visit):
    with visit(report).context.browser.new_context() as window:
        tabs = [window.new_page(), window.new_page()]
        for tab, search in zip(tabs, ("quoted", "small+kitten"), strict=True):
            tab.goto(f"{(report / 'report.html').as_uri()}#replies?search={search}")
            counts(tab, "1 of 60")
        for tab, outcome in zip(tabs, ("abstained", "invalid"), strict=True):
            tab.get_by_label("Verdict of cautious").select_option(outcome)
        for tab in tabs:
            expect(tab.locator("#corrected")).to_have_text("You corrected 2 verdicts.")
            with tab.expect_download() as saved:
                tab.click("#save")
            with saved.value.path().open(newline="", encoding="utf-8-sig") as file:
                found = {row["id"]: row["outcome"] for row in csv.DictReader(file)}
            assert found == {"q0": "correct", "q4": "abstained", "q2": "invalid"}


@pytest.mark.parametrize("width", [360, 1280])
def test_back_closes_a_photo_and_leaves_the_list_as_it_was(report, visit, width):
    page = visit(report, width=width)
    page.click("#open")
    photo, viewer = page.locator(".photo").nth(8), page.locator("#viewer")
    for close in (page.go_back, viewer.click, lambda: page.keyboard.press("Escape")):
        photo.click()
        expect(viewer).to_be_visible()
        place = page.evaluate("explorer.scrollTop")
        close()
        expect(viewer).to_be_hidden()
        page.wait_for_function("history.state === null")
        assert page.locator("#explorer").is_visible()
        assert page.evaluate("explorer.scrollTop") == place > 0
    page.go_back()
    expect(page.locator("#explorer")).to_be_hidden()
