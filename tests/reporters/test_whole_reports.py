"""The reporters on what the analyses really say."""

import json
import shutil
import subprocess
from pathlib import Path

import pytest
from synthetic import REFUSAL, item, reply, write_run, write_study, write_thumbnails

import harness

expect = pytest.importorskip("playwright.sync_api").expect


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    run = write_study(tmp_path_factory.mktemp("whole") / "run", ["gqa", "pope"], 80, 4, draws=3)
    return harness.make_report(run).folder


def test_the_explorer_counts_what_the_analyses_counted(study, visit, wrong_links):
    page = visit(study)
    links = "#summary a.number, #findings a.number, tr:nth-child(-n+2) a.number"
    assert wrong_links(page, links) == []
    for table in ("summary", "steering", "controls", "sweeps", "recovered"):
        assert page.locator(f"#table-{table} tr:nth-child(-n+2) a.number").count() >= 6


@pytest.mark.skipif(not shutil.which("pdftotext"), reason="pdftotext is not on PATH")
def test_a_figures_pdf_says_what_its_marks_and_terms_mean(study):
    texts = {
        path.stem: " ".join(subprocess.check_output(["pdftotext", path, "-"], text=True).split())
        for path in study.glob("figures/*.pdf")
    }
    assert len(texts) == 12
    unbounded = {name for name, text in texts.items() if "95% interval" not in text}
    assert unbounded == {"controls", "joint"}
    assert "gqa: beats 6 of 6" in texts["controls"]
    for name in ("steering", "layer-sweep", "risk-coverage"):
        assert "“Suppressed” takes it from the hidden state" in texts[name]
    assert "on gqa" in texts["layer-sweep"]


def test_a_study_fits_a_phone_and_each_finding_leads_to_its_section(study, visit):
    page = visit(study, width=360)
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
    targets = page.locator("nav a:not(#open), dt a").evaluate_all("all => all.map(a => a.hash)")
    assert len(targets) > 20
    assert {page.locator(target).count() for target in set(targets)} == {1}


def test_a_studys_tables_compile_and_fit_an_article(study, compiled):
    tables = [path.read_text() for path in study.glob("tables/*.tex")]
    assert len(tables) > 15
    assert compiled(tables) == []


def test_two_runs_photos_of_one_name_stay_apart(tmp_path, visit):
    runs = {"gqa": 0, "mine": 40}
    for task, noise in runs.items():
        entry = item(0, photo="1.png", task=task)
        write_run(tmp_path / task, [entry], [reply(entry, "Dog.")], model=task)
        write_thumbnails(tmp_path / task, ["1.png"], noise)
    joined = harness.make_report([tmp_path / task for task in runs], output=tmp_path / "both")
    for task in runs:
        stored = json.loads((tmp_path / task / "thumbnails.jsonl").read_text())["webp"]
        page = visit(joined.folder, f"#replies?model={task}")
        assert page.get_attribute(".photo img", "src").endswith(stored)


def test_labels_saved_from_the_page_change_the_report(tmp_path, visit):
    texts = ["Dog.", REFUSAL, '=1+1, "a\r\ndog" 猫', "Cat."]
    items = [item(f"-{n}") for n in range(len(texts))]
    run = write_run(tmp_path / "run", items, list(map(reply, items, texts)))
    before = harness.make_report(run)
    assert (before.value("abstention"), before.value("invalid")) == (0.25, 0)
    for search, outcome in (("1%2B1", "abstained"), ("cat", "invalid")):
        page = visit(run, f"#replies?search={search}")
        page.locator(".reply select").select_option(outcome)
        with page.expect_download() as saved:
            page.click("#save")
        saved.value.save_as(tmp_path / "labels.csv")
        after = harness.make_report(run, labels=tmp_path / "labels.csv")
        page.reload()
        expect(page.locator(f".reply.{outcome}")).to_contain_text("labelled")
        expect(page.locator("#corrections")).to_be_hidden()
    assert (after.value("abstention"), after.value("invalid")) == (0.5, 0.25)
    page = visit(run, "#replies?disagree=label")
    expect(page.locator("#count")).to_have_text("2 of 4 questions")


def test_a_card_shows_a_conversations_turns_and_photos(tmp_path, visit):
    run = shutil.copytree(Path(__file__).parents[1] / "format-3", tmp_path / "run")
    page = visit(harness.make_report(run).folder, "#replies?search=kind&within=question")
    card = page.locator(".card")
    card.wait_for()
    assert card.locator(".turn").all_inner_texts() == [
        "system: Be kind.",
        "user: [photo 1] What is it?",
        "assistant: A dog.",
    ]
    first, second = (photo.bounding_box() for photo in card.locator(".photo img").all())
    assert first["y"] + first["height"] <= second["y"]
