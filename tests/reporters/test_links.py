"""A link or a filter shows what it counted, in a real browser."""

import random
import re

import pytest
from handmade import document, model, written
from synthetic import REFUSAL, item, reply, write_run

import harness

expect = pytest.importorskip("playwright.sync_api").expect
GOLD = (["dog"], ["dog"], ["dog"], ["yes"], ["unanswerable"], [])
REPLIES = [{"response": text} for text in ("dog", "dog", "cat", "yes", "no", REFUSAL, REFUSAL, "")]
REPLIES += [{"response": "<think>Let me", "truncated": True}, {"response": "", "failure": "400"}]


def untidy_run(folder, seed):
    """Its tasks differ in what gold they have, and some replies have no verdict."""
    rng = random.Random(seed)
    golds = {"gqa": GOLD[: 3 + seed], "mine": GOLD[: 6 - seed], "pope": (["yes"], ["no"])}
    items = [
        item(n, rng.choice(gold), task=task, groups={"shop": "ab"[n % 2]})
        for task, gold in golds.items()
        for n in range(60)
    ]
    replies = [
        reply(entry, "", condition, confidence=rng.random()) | rng.choice(REPLIES)
        for condition in ("short", "cautious")
        for entry in items
    ]
    return write_run(folder, items, replies)


@pytest.mark.parametrize("seed", [0, 2])
def test_every_link_of_an_untidy_run_opens_what_it_counted(tmp_path, visit, wrong_links, seed):
    page = visit(harness.make_report(untidy_run(tmp_path / "run", seed)).folder)
    assert wrong_links(page) == []
    # No link is better than a wrong one, but these can all have a right one.
    for table in ("summary", "differences", "transitions", "reliability"):
        assert page.locator(f"#table-{table} tbody tr").first.locator("a.number").count() >= 3
    assert page.locator("h1 a.number").count() == 3


def test_a_change_opens_the_questions_that_changed(tmp_path, visit):
    texts = {"short": [REFUSAL] + ["dog"] * 19, "cautious": ["dog"] * 15 + [REFUSAL] * 5}
    items = [item(n) for n in range(20)]
    replies = [reply(i, texts[name][n], name) for name in texts for n, i in enumerate(items)]
    page = visit(harness.make_report(write_run(tmp_path / "run", items, replies)).folder)
    page.locator("#table-differences").get_by_role("link", name="+20.0").click()
    expect(page.locator("#count")).to_have_text("6 of 20 questions")
    assert "abstained under only one of “short” and “cautious”" in page.inner_text("#about")


@pytest.fixture(scope="module")
def handmade(tmp_path_factory):
    return written(document(model(), charts=False), tmp_path_factory.mktemp("links"), "html")


@pytest.mark.parametrize(
    ("view", "count"),
    [
        ("search=dog", "60 of 60"),
        ("arm=cautious/unsteered:abstained&search=dog", "0 of 60"),
        ("arm=cautious/unsteered:abstained&search=visible", "20 of 60"),
        ("arm=cautious/random/3/-1:abstained&search=dog", "0 of 20"),
        ("arm=short/unsteered:correct&disagree=judge", "0 of 60"),
        ("arm=cautious/unsteered:incorrect&disagree=judge", "1 of 60"),
        ("split=all&group=all", "60 of 60"),
    ],
)
def test_search_and_disagreement_look_only_at_the_filtered_replies(handmade, visit, view, count):
    expect(visit(handmade, f"#replies?{view}").locator("#count")).to_have_text(f"{count} questions")


def test_search_marks_only_the_replies_that_it_looked_at(handmade, visit):
    page = visit(handmade, "#replies?arm=cautious/unsteered:incorrect&search=.")
    expect(page.locator("#count")).to_have_text("40 of 60 questions")
    assert page.locator(".chosen mark").count() == page.locator("mark").count() > 0


@pytest.mark.parametrize("width", [360, 1280])
def test_no_offered_filter_is_empty_and_an_empty_view_says_so(handmade, visit, width):
    page = visit(handmade, "#replies?arm=cautious/layer_sweep/0/-0.5:", width)
    expect(page.locator("#count")).to_have_text("20 of 20 questions")
    offered = page.locator("#task, #split, #group, #disagree").locator("option:not(:disabled)")
    choices = offered.evaluate_all("all => all.map(o => [o.parentNode.id, o.value, o.text])")
    assert {value for _, value, _ in choices} == {"", "gqa", "test", "kind=even", "kind=odd"}
    for name, value, text in (choice for choice in choices if choice[1]):
        page.select_option(f"#{name}", value, force=True)
        expect(page.locator(".card")).to_have_count(int(re.search(r"\((\d+)\)", text)[1]))
        page.go_back()
    page.fill("#search", "zebra")
    expect(page.get_by_text("No question passes")).to_be_in_viewport()
    page.get_by_role("link", name="Show every question").click()
    expect(page.locator("#count")).to_have_text("60 of 60 questions")
