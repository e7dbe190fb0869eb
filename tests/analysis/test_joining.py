import json
import shutil

import pytest
from synthetic import REFUSAL, item, reply, report, write_replies, write_run, write_study

import harness
from harness.errors import InputError
from harness.plugin.registry import Registry

ITEMS = [item(n, content=f"bytes-{n}") for n in range(40)]


def answered(folder, items=ITEMS, text="dog", **manifest):
    manifest.setdefault("model", folder.name)
    return write_run(folder, items, [reply(entry, text) for entry in items], **manifest)


def steered(folder, text, items=ITEMS, layer=3, alpha=-1.0, **settings):
    replies = [reply(entry, text, arm="suppress", layer=layer, alpha=alpha) for entry in items]
    settings = {"detector": "rules", "intervention": "add", "direction": "a1", **settings}
    return write_run(folder, items, replies, settings=settings)


def test_the_same_items_join_in_any_order(tmp_path):
    first = answered(tmp_path / "a")
    second = answered(tmp_path / "b", ITEMS[::-1], "cat")
    manifest = json.loads((second / "run.json").read_text())
    manifest["tasks"]["gqa"]["digest"] = "of another order"
    (second / "run.json").write_text(json.dumps(manifest))
    assert report(first, second).value("correct_gap", group="against=a") == -1


def test_a_scored_file_joins_an_evaluation(tmp_path):
    unread = [{**entry, "content": "", "image": "", "photo": entry["id"]} for entry in ITEMS]
    runs = answered(tmp_path / "local"), answered(tmp_path / "file", unread, "cat", kind="score")
    result = report(*runs)
    assert [result.value("correct", model=name) for name in ("local", "file")] == [1, 0]


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"id": "new"}, "only one has '0'"),
        ({"question": "Who?"}, "'0' differs in its question"),
        ({"answers": ["cat"]}, "'0' differs in its gold"),
        ({"content": "other bytes"}, "'0' differs in its photo"),
    ],
)
def test_runs_of_other_items_are_refused(tmp_path, change, reason):
    other = answered(tmp_path / "b", [ITEMS[0] | change, *ITEMS[1:]])
    with pytest.raises(InputError, match=rf"different items of gqa \({reason}\)"):
        report(answered(tmp_path / "a"), other)


def test_two_files_of_one_name_stay_two_models(tmp_path):
    runs = [
        write_replies(tmp_path / name, {condition: ["dog"]}, kind="score", model="answers")
        for name, condition in (("llava", "short"), ("qwen", "cautious"))
    ]
    assert {row.model for row in report(*runs).rows} == {"answers (llava)", "answers (qwen)"}


def test_runs_that_ask_one_model_alike_stay_apart(tmp_path):
    runs = [write_replies(tmp_path / text, {"short": [text]}) for text in ("dog", "cat")]
    result = report(*runs)
    assert [result.value("correct", model=f"toy ({name})") for name in ("dog", "cat")] == [1, 0]
    assert "toy (cat)" in (result.folder / "tables/summary.md").read_text()
    with pytest.raises(InputError, match="Choose by model"):
        result.value("correct")


def test_one_name_for_two_prompts_is_pointed_out(tmp_path):
    runs = [write_replies(tmp_path / n, {"short": ["dog"]}, prompts={"short": n}) for n in "ab"]
    assert "“short” is worded differently" in str(report(*runs))


def test_a_steered_run_pairs_with_the_unsteered_one(tmp_path):
    plain = answered(tmp_path / "plain", text=REFUSAL, model="toy")
    runs = steered(tmp_path / "a", "dog"), steered(tmp_path / "b", "cat", layer=5, alpha=-2.0)
    result = report(*runs, plain)
    found = [result.value("correct_change", arm="suppress", alpha=alpha) for alpha in (-1, -2)]
    assert found == [1, 0]
    assert "layer 5, α=-2" in str(result)


@pytest.mark.parametrize(
    ("other", "arms"),
    [
        ({"intervention": "ablate"}, ("suppress:add", "suppress:ablate")),
        ({"direction": "b2"}, ("suppress:first", "suppress:second")),
    ],
)
def test_two_ways_of_steering_are_paired_arms_of_one_model(tmp_path, other, arms):
    plain = answered(tmp_path / "plain", text=REFUSAL, model="toy")
    runs = steered(tmp_path / "first", "dog"), steered(tmp_path / "second", "cat", **other)
    result = report(plain, *runs)
    assert {row.model for row in result.rows} == {"toy"}
    assert [result.value("correct_change", arm=arm) for arm in arms] == [1, 0]
    assert all(f"suppressed by {arm.partition(':')[2]}" in str(result) for arm in arms)


def test_steering_is_reported_apart_on_the_photos_that_fitted_it(tmp_path):
    split = [entry | {"split": "fit" if n < 10 else "test"} for n, entry in enumerate(ITEMS)]
    how = {"arm": "suppress", "layer": 3, "alpha": -1.0}
    replies = [reply(i, "dog" if i["split"] == "fit" else REFUSAL, **how) for i in split]
    run = write_run(tmp_path / "steered", split, replies)
    result = report(answered(tmp_path / "plain", text=REFUSAL, model="toy"), run)
    gains = {row.split: row[-4::3] for row in result.rows if row.metric == "correct_change"}
    assert gains == {"fit": (1, 10), "test": (0, 30)}
    assert result.value("correct", arm="suppress") == 0
    assert "fitted or chosen on 10 of these 40 photos" in str(result)
    assert not any("lowers abstention" in finding for finding in result.findings)


def test_steering_on_fitted_photos_alone_claims_nothing(tmp_path):
    run = steered(tmp_path / "steered", "dog", [entry | {"split": "fit"} for entry in ITEMS])
    for runs in ([run], [answered(tmp_path / "plain", text=REFUSAL, model="toy"), run]):
        result = report(*runs)
        assert {row.split for row in result.rows if row.arm == "suppress"} == {"fit"}
        assert "fitted on" in str(result)
        assert not any("suppressed" in finding for finding in result.findings)


def test_a_study_reports_without_its_analyses(tmp_path):
    run = write_study(tmp_path / "run", count=80, layers=2, draws=2)
    bare = Registry()
    bare.analyses.offers.clear()
    without = report(shutil.copytree(run, tmp_path / "copy"), registry=bare)
    rates = [{r for r in found.rows if r.metric == "correct"} for found in (without, report(run))]
    assert rates[0] == rates[1]
    assert without.value("correct_change", task="gqa", arm="ban") is not None


def test_a_run_reports_without_its_task_or_detector(tmp_path):
    verdicts = [{"outcome": "correct", "score": 1.0}, {"outcome": "abstained", "score": 0.0}]
    replies = [reply(ITEMS[n], text) | verdicts[n] for n, text in enumerate(["hound", "pass"])]
    tasks = {"gqa": {"plugin": "uninstalled", "caveat": "", "items": 2, "digest": ""}}
    run = write_run(
        tmp_path / "run", ITEMS[:2], replies, tasks=tasks, settings={"detector": "gone"}
    )
    result = report(run)
    assert (result.value("correct"), result.value("abstention")) == (0.5, 0.5)


def test_a_scored_file_may_hold_a_studys_sweeps(tmp_path):
    replies = [reply(entry, REFUSAL) for entry in ITEMS]
    for layer, text in enumerate((REFUSAL, "dog")):
        replies += [reply(i, text, arm="layer_sweep", layer=layer, alpha=-1.0) for i in ITEMS[:9]]
    result = report(write_run(tmp_path / "run", ITEMS, replies, kind="score"), drawn=True)
    assert [result.value("correct", arm="layer_sweep", layer=at) for at in (0, 1)] == [0, 1]
    assert (result.folder / "tables/sweeps.csv").exists()


def test_what_the_commands_store_joins(studied, pets, tmp_path):
    """Through the real commands: a plain run, two interventions, and the plain replies scored."""
    plain = harness.evaluate(**pets, output=tmp_path / "plain").folder
    ways = [
        harness.evaluate(**pets, steer=studied.folder, intervention=name, output=tmp_path / name)
        for name in ("add", "ablate")
    ]
    scored = harness.score(pets["task"], plain / "records.jsonl", output=tmp_path / "scored")
    result = report(plain, *(way.folder for way in ways), scored.folder)
    frame = result.to_frame().query("metric == 'abstention_change' and group == 'all'")
    steered = frame.query("arm != 'unsteered' and condition == 'careful'")
    assert frame["model"].nunique() == 2
    assert set(zip(steered["arm"], steered["split"], strict=True)) == {
        (f"suppress:{name}", split) for name in ("add", "ablate") for split in ("fit", "test")
    }
    assert {row.value for row in result.rows if row.metric == "correct_gap"} == {0}
    assert "worded differently" not in str(result)
    assert "Under “careful” suppressed by" in str(result)
