import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from safetensors.numpy import load_file, save_file
from sklearn.metrics import roc_auc_score
from support import lines
from synthetic import REFUSAL, item, reply, report, write_run, write_study

from harness.plugin import Detector


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    return report(write_study(tmp_path_factory.mktemp("study") / "run"))


@pytest.fixture(scope="module")
def stored(study):
    """The items, replies and measures, read without the product."""
    items, replies = (
        pd.read_json(study.folder / f"{name}.jsonl", lines=True) for name in ("items", "records")
    )
    instructed = replies.query("arm == 'unsteered' and condition == 'cautious'")
    items["abstains"] = (instructed["response"] == REFUSAL).to_numpy()
    items["gold"] = items["answers"].str[0]
    replies = replies.merge(items[["task", "id", "gold", "abstains"]])
    replies["right"] = replies["response"].str.lower().str.rstrip(".") == replies["gold"]
    return items, replies, load_file(study.folder / "measures.safetensors")


def test_each_arm_is_reported_on_its_split(study):
    rows = study.to_frame().query("metric == 'abstention' and group == 'all' and task == 'gqa'")
    splits = rows.groupby("arm")["split"].agg(set)
    assert splits["unsteered"] == {"all", "validation", "test"}
    assert splits["layer_sweep"] == {"validation"}
    assert all(split == {"test"} for split in splits.drop(["unsteered", "layer_sweep"]))


def test_the_manual_names_every_metric_and_arm(study):
    manual = (Path(__file__).parents[2] / "docs/statistics.md").read_text(encoding="utf-8")
    metrics = {re.sub(r"_(10|100|holm)$", "", row.metric) for row in study.rows}
    names = {name for name in metrics if not name.startswith("pairs_")}
    assert {
        name for name in names | {row.arm for row in study.rows} if f"`{name}`" not in manual
    } == set()


def test_control_arms_are_means_over_their_draws(study, stored):
    replies = stored[1].query("task == 'gqa' and arm == 'random'")
    expected = (replies["response"] == REFUSAL).groupby(replies["draw"]).mean().mean()
    assert study.value("abstention", task="gqa", arm="random") == pytest.approx(expected)


def test_readings_are_the_groups_means(study, stored):
    items, _, measures = stored
    group = ((items["task"] == "pope") & items["abstains"]).to_numpy()
    where = {"task": "pope", "group": "abstained", "layer": 7, "condition": "cautious"}
    projection = measures["projection"][group, :, 7]
    for metric, arm, values in (
        ("influence", "unsteered", measures["influence"][group, 1, 7]),
        ("answer_influence", "unsteered", measures["answer_influence"][group, 7]),
        ("entropy", "corrupted", measures["entropy"][group, 1, 1, 7]),
        ("projection_change", "unsteered", projection[:, 1] - projection[:, 0]),
    ):
        assert study.value(metric, arm=arm, **where) == pytest.approx(values.mean(), abs=1e-5)
    sight = roc_auc_score(items["gold"][group] == "yes", measures["yes_margin"][group, 2, 7])
    assert study.value("gold_auroc", arm="blank", **where) == pytest.approx(sight)


def test_auroc_never_counts_the_fit_photos(study, stored):
    items, _, measures = stored
    test = items.query("task == 'gqa' and split == 'test'")
    for layer in (0, 7):
        expected = roc_auc_score(test["abstains"], measures["projection"][test.index, 1, layer])
        assert study.value("auroc", task="gqa", layer=layer) == pytest.approx(expected)
    assert {row.split for row in study.rows if row.metric == "auroc"} == {"validation", "test"}


def test_recovered_answers_are_scored_beside_guesses(study, stored):
    replies = stored[1].query("task == 'pope' and abstains")
    recovered = replies.query("arm == 'suppress' and response != @REFUSAL")
    guesses = replies.query("arm == 'blank' and condition == 'short' and id in @recovered.id")
    for arm, expected in (("suppress", recovered), ("blank", guesses)):
        found = study.value("recovered_correct", task="pope", arm=arm)
        assert found == pytest.approx(expected["right"].mean())


def test_the_findings_tell_a_planted_effect(study):
    text = " ".join(study.findings)
    for claim in (
        "On gqa and pope, “cautious” raises abstention.",
        "On pope's yes/no questions and gqa's open questions, an abstaining model still sees",
        "On gqa and pope, a direction in the hidden state tells refusals from answers.",
        "On gqa and pope, suppressing the direction lowers abstention.",
        "On gqa and pope, recovered answers are right more often than guesses.",
        "On gqa and pope, the real direction beats every control direction.",
        "On gqa and pope, the photo shapes a refusal less than half as much as an answer.",
    ):
        assert claim in text
    assert max(map(len, str(study).splitlines())) <= 110


def test_the_findings_claim_nothing_without_an_effect(tmp_path):
    text = " ".join(report(write_study(tmp_path / "run", effect=False)).findings)
    for claim in (
        "oo little data to tell whether an abstaining model still sees",
        "On pope, a direction in the hidden state does not tell refusals from answers.",
        "suppressing the direction hardly changes abstention.",
        "On gqa and pope, a control direction does as well as the real one.",
    ):
        assert claim in text


@pytest.mark.parametrize(
    ("real", "rival", "rank"), [("dog", REFUSAL, 1), ("dog", "dog", 2), ("dog", "", 1), ("", "", 3)]
)
def test_neither_a_tie_nor_a_wrecked_reply_beats_a_control(tmp_path, real, rival, rank):
    entry, steered = item(0, split="test"), {"layer": 1, "alpha": -1.0}
    replies = [
        reply(entry, "dog"),
        reply(entry, REFUSAL, "cautious"),
        reply(entry, real, "cautious", "suppress", **steered),
        reply(entry, rival, "cautious", "random", draw=0, **steered),
        reply(entry, REFUSAL, "cautious", "random", draw=1, **steered),
    ]
    run = write_run(tmp_path / "run", [entry], replies, kind="study")
    assert report(run).value("rank_among_random") == rank


def test_measures_follow_the_items_in_any_order(study, stored, tmp_path):
    items, replies = (
        [json.loads(line) for line in (study.folder / f"{name}.jsonl").read_text().splitlines()]
        for name in ("items", "records")
    )
    order = np.random.default_rng(0).permutation(len(items))
    measures = {name: tensor[order] for name, tensor in stored[2].items()}
    shuffled = [items[at] for at in order]
    run = write_run(tmp_path / "run", shuffled, replies, kind="study", measures=measures)
    assert set(report(run).rows) == set(study.rows)


def test_a_detector_that_finds_other_abstainers_still_gives_a_report(tmp_path):
    run = write_study(tmp_path / "run", count=80, layers=2, draws=1)
    result = report(run, detector=Detector("odd", "", lambda text: text in ("Cloud.", "No.")))
    assert result.value("abstention", task="gqa", condition="short") > 0


def test_suppression_on_a_corrupted_photo_is_paired_with_that_photo_unsteered(study, stored):
    replies = stored[1].query("task == 'gqa' and arm.str.startswith('corrupted')")
    refuses = replies.assign(refuses=replies["response"] == REFUSAL)
    before, after = refuses.pivot(index="id", columns="arm", values="refuses").to_numpy().T
    expected = {
        "abstention": after.mean(),
        "abstention_change": after.mean() - before.mean(),
        "recovered": (before & ~after).sum() / before.sum(),
    }
    found = {name: study.value(name, task="gqa", arm="corrupted_suppress") for name in expected}
    assert found == pytest.approx(expected)
    assert 0 < expected["recovered"] < 1


def rewritten(tmp_path, change_items=None, change_measures=None):
    run = write_study(tmp_path / "run", ["pope"], 400, layers=4, draws=1)
    items, measures = lines(run / "items.jsonl"), load_file(run / "measures.safetensors")
    for entry in items if change_items else ():
        change_items(entry)
    if change_measures:
        change_measures(pd.DataFrame(items), measures)
    (run / "items.jsonl").write_text("".join(json.dumps(entry) + "\n" for entry in items))
    save_file(measures, run / "measures.safetensors")
    return report(run)


@pytest.mark.parametrize(
    ("splits", "sees"), [(("fit", "validation", "test"), True), (("test",), False)]
)
def test_sight_is_tested_at_a_layer_that_other_photos_chose(tmp_path, splits, sees):
    def plant(items, measures):
        margins = measures["yes_margin"]
        margins[:, 0] = np.random.default_rng(0).normal(size=margins[:, 0].shape)
        margins[:, 0, 1] -= 2 * (items["answers"].str[0] == "yes")  # Never the best by luck.
        margins[(items["answers"].str[0] == "yes") & items["split"].isin(splits), 0, 1] += 6

    result = rewritten(tmp_path, change_measures=plant)
    (lead,) = [r for r in result.rows if (r.metric, r.split) == ("gold_auroc_over_blank", "test")]
    assert (lead.layer == 1) is sees
    assert any("questions, an abstaining model still sees" in f for f in result.findings) is sees


def test_the_abstained_group_holds_no_unanswerable_question(tmp_path):
    def spoil(entry):
        entry["answers"] = entry["answers"] if int(entry["id"]) % 4 else ["unanswerable"]

    result = rewritten(tmp_path, spoil)
    where = "condition == 'cautious' and arm == 'unsteered' and split == 'all'"
    rows = result.to_frame().query(where).set_index(["metric", "group"]).sort_index()
    needless = rows.loc[[("needless_abstention", "all")]].iloc[0]
    assert set(rows.loc[[("influence", "abstained")]]["n"]) == {
        round(needless["value"] * needless["n"])
    }
    assert needless["n"] == 300


def claims(result):
    return dict(pd.read_csv(result.folder / "tables/paper.csv").iloc[:, :2].to_numpy())


def test_each_of_the_papers_claims_gets_a_verdict(study, tmp_path):
    planted = claims(study)
    assert planted.pop("abstainers keep their visual influence") == "disagrees"
    planted.pop("uncertainty does not explain abstention")  # Planted, but near the margin.
    assert set(planted.values()) == {"agrees"}
    inert = claims(report(write_study(tmp_path / "inert", ["gqa"], 1600, 2, 1, effect=False)))
    for claim in ("suppressing it lowers abstention", "late layers matter most"):
        assert inert[claim] == "disagrees"
    assert inert["the direction transfers"] == "cannot tell"
    small = claims(report(write_study(tmp_path / "small", ["gqa"], 40, 2, 1)))
    assert small["suppressing it lowers abstention"] == "cannot tell"


def test_a_push_towards_no_is_not_taken_for_sight(tmp_path):
    items = [item(n, [("yes", "no")[n % 2]], task="pope", split="test") for n in range(400)]
    how = {"layer": 1, "alpha": -1.0}
    replies = [reply(entry, entry["answers"][0]) for entry in items]
    replies += [reply(entry, REFUSAL, "cautious") for entry in items]
    replies += [reply(entry, "No", "cautious", "suppress", **how) for entry in items]
    run = write_run(tmp_path / "run", items, replies, kind="study")
    findings = " ".join(report(run).findings)
    assert "any gain is a refusal turned into “No”" in findings
    assert "wrong ones from 0.0% to 100.0%" in findings
