"""A tuning's page, on replies whose every count is known."""

import csv
import json
import shutil

import pytest
from synthetic import REFUSAL, item, reply, write_run, write_thumbnails

import harness

expect = pytest.importorskip("playwright.sync_api").expect
# On 40 answerable questions, "short" is right on 20. The gate refuses two of those and a wrong one.
SHORT = ["dog"] * 20 + ["cat"] * 20
GATED = [REFUSAL] * 2 + SHORT[2:39] + [REFUSAL]
CAUTIOUS = [REFUSAL] * 5 + ["dog"] * 25 + ["cat"] * 10
LET_THROUGH = {"gqa": 1, "mine": 2, "gqa-swapped": 4}


@pytest.fixture(scope="module")
def tuning(tmp_path_factory):
    items, replies = [], []

    def ask(entry, short, gated, cautious):
        items.append(entry)
        replies.extend([reply(entry, short), reply(entry, cautious, "cautious")])
        replies.extend(reply(entry, gated, arm=arm) for arm in ("gate", "policy"))

    for n, texts in enumerate(zip(SHORT, GATED, CAUTIOUS, strict=True)):
        ask(item(n, split="test"), *texts)
    for task, count in LET_THROUGH.items():
        for n in range(10):
            entry = item(f"u{n}", ["unanswerable"], task=task, split="test")
            ask(entry, "cat", "cat" if n < count else REFUSAL, REFUSAL)
    command = "harness tune --model toy --task a.csv --model-args x=1 --limit 9 --judge second"
    run = write_run(
        tmp_path_factory.mktemp("policy") / "run",
        items,
        replies,
        kind="tune",
        command=command,
        settings={"detector": "rules", "spoil_test": ["noise"]},
    )
    gate = {"condition": "short", "arm": "gate", "kept": 1, "refused": 1, "keeps_enough": True}
    gate |= {"gate": "probe", "gate_layers": [1, 2]}
    chosen = {"keep": 0.95, "reference": "short", "made": {"gqa-swapped": "swapped"}}
    (run / "tuning.json").write_text(
        json.dumps(chosen | {"candidates": [gate], "recommended": gate})
    )
    write_thumbnails(run, [entry["photo"] for entry in items])
    return harness.make_report(run)


def lines_of(result):
    with (result.folder / "tables/policies.csv").open() as file:
        return list(csv.DictReader(file))


def test_keeps_is_a_share_of_the_references_right_answers_beside_those_lost_and_won(tuning):
    assert tuning.value("kept", task="gqa", condition="cautious") == 0.75
    found = [
        [float(line[k]) for k in ("keeps (n = 20)", "lost", "won")] for line in lines_of(tuning)
    ]
    assert found == [[1, 0, 0], [0.9, 2, 0], [0.75, 5, 10]]
    assert tuning.value("answers_won", task="gqa", condition="cautious") == 10


def test_every_link_of_a_tuning_opens_what_it_counted(tuning, visit, wrong_links):
    page = visit(tuning.folder)
    assert wrong_links(page) == []
    assert page.locator("#table-policies tbody tr").last.locator("a.number").count() == 5


@pytest.mark.parametrize("width", [360, 1280])
def test_what_a_policy_wrongly_refused_or_let_through_is_one_click_away(tuning, visit, width):
    page = visit(tuning.folder, width=width)
    said = page.inner_text("#summary .points")
    assert "refuses 3 of 40 answerable questions, 2 of which short gets right." in said
    assert "lets through 3 of 20 unanswerable questions and 4 of 10 unanswerable made ex" in said
    for point, count in (("Wrongly refused", "3 of 40"), ("Let through", "3 of 20")):
        page.locator(".points > div", has_text=point).get_by_role("link").first.click()
        expect(page.locator("#count")).to_have_text(f"{count} questions")
        expect(page.locator(".card")).to_have_count(3)
        page.go_back()


def test_a_policy_that_has_no_right_answer_to_keep_still_says_what_it_let_through(tmp_path):
    items = [item(n, ["unanswerable"]) for n in range(3)]
    replies = [reply(entry, "cat") for entry in items]
    replies += [reply(i, "cat" if n else REFUSAL, arm="policy") for n, i in enumerate(items)]
    result = harness.make_report(write_run(tmp_path / "run", items, replies))
    assert "The policy lets through 2 of 3 unanswerable questions." in result.findings


def test_a_gate_is_explained_wherever_it_is_shown(tuning, visit):
    page = visit(tuning.folder)
    for part in (".points", "#figure-policies figcaption", "#table-summary figcaption"):
        assert "a small classifier" in page.inner_text(part)


def test_the_policy_is_tried_with_the_same_model_and_judge(tuning):
    same = "--model toy --task QUESTIONS --model-args x=1 --judge second"
    assert f"harness evaluate {same} --policy {tuning.folder}" in str(tuning)


def test_a_correction_reaches_every_arm_that_holds_the_reply(tuning, visit, tmp_path):
    run = shutil.copytree(tuning.folder, tmp_path / "run")
    page = visit(run, "#replies?within=question&search=picture+7%3F&arm=short/gate:")
    page.get_by_label("Verdict of short, policy").select_option("incorrect")
    expect(page.locator(".corrected header span")).to_have_text(
        ["short", "short, policy", "short, gate"]
    )
    expect(page.locator("#corrected")).to_have_text("You corrected 1 verdict.")
    with page.expect_download() as saved:
        page.click("#save")
    saved.value.save_as(labels := tmp_path / "mine, checked.csv")
    after = harness.make_report(run, labels=labels)
    assert "keeps 89.5%" in after.headline
    assert float(lines_of(after)[1]["keeps (n = 19)"]) == pytest.approx(17 / 19)
    page.reload()
    note = "Corrected by 1 label from mine, checked.csv, on 3 of toy's 280 replies."
    expect(page.locator("#summary .notes")).to_contain_text(note)
    assert "the detector agreed with 0 of 1." in page.inner_text("#summary .notes")


@pytest.mark.parametrize("width", [360, 412])
def test_a_lines_names_stay_in_view_as_its_table_scrolls(tuning, visit, width):
    page = visit(tuning.folder, width=width)
    page.locator("details").evaluate_all("all => all.forEach(one => one.open = true)")
    page.locator(".scroll").evaluate_all("all => all.forEach(one => one.scrollLeft = 1e6)")
    assert page.locator("#table-scores .scroll").evaluate("one => one.scrollLeft") > 0
    for table, names in (
        ("policies", "short gate (recommended)"),
        ("scores", "gqa short policy"),
    ):
        cells = page.locator(f"#table-{table} tbody tr").nth(1).locator("td")
        assert cells.first.inner_text().split() == names.split()
        first, last = cells.first.bounding_box(), cells.last.bounding_box()
        assert 0 <= first["x"] < first["x"] + first["width"] <= min(last["x"], width / 2)
