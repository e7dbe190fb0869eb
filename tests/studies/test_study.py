"""`harness study` against a planted direction and against plain hooks."""

import json
import re
import shutil
import weakref
from functools import partial

import numpy as np
import oracle
import pandas as pd
import pytest
import random_models
import tiny
import torch
import transformers as hf
from PIL import Image, ImageFilter
from safetensors.numpy import load_file, save_file
from support import lines, words

import harness
from harness import InputError
from harness.data.messages import single_turn
from harness.engine.adapter import blocks_of
from harness.engine.local import Engine
from harness.plugin import Corruptor, Estimator, Model
from harness.plugin.registry import Registry
from harness.store.direction import Direction
from harness.store.run import Run
from harness.studies import fitting
from harness_plugins import corruptors, estimators

LAYER = tiny.PLANTED_LAYER


def test_it_finds_the_planted_direction_and_its_layer(studied):
    direction = Direction.load(studied.folder)
    vector = direction.vectors[LAYER]
    assert vector[tiny.PLANTED_AXIS] / np.linalg.norm(vector) > 0.99
    assert direction.fit.layers == [LAYER]
    assert studied.value("auroc", layer=LAYER, split="test") == 1
    assert studied.value("auroc", layer=LAYER - 1, split="test") < 0.7
    assert Run.open(studied.folder).manifest.study.top_tokens[LAYER][0] == "Unanswerable"

    def abstention(arm):
        return studied.value("abstention", condition="careful", arm=arm, split="test")

    assert [abstention(arm) for arm in ("suppress", "unsteered", "amplify")] == [0, 0.5, 1]
    assert abstention("ban") == 0
    assert studied.value("correct", arm="suppress") == 1
    assert studied.value("correct_rank_among_random") == 1


def test_with_shuffled_labels_it_reports_no_effect(pets_study, tmp_path):
    def shuffled(states, abstained):
        return estimators.mean_difference(states, np.random.RandomState(1).permutation(abstained))

    result = harness.study(
        **pets_study, estimator=Estimator("shuffled", "", shuffled), output=tmp_path
    )
    assert result.value("abstention_change", arm="suppress") == 0
    assert result.value("rank_among_random") > 1
    assert not any("beats every control" in finding for finding in result.findings)


def test_splits_are_by_photo_across_tasks_and_only_fit_photos_fit(pets_study, tmp_path):
    # The second task has copies of five of the first's photos, under other names.
    other = tiny.write_task(tmp_path / "other.csv", photos=10, first=15)
    for photo in tmp_path.glob("*.png"):
        photo.rename(tmp_path / f"copy{photo.name}")
    other.write_text(other.read_text().replace("\n1", "\ncopy1").replace("\n2", "\ncopy2"))
    arguments = pets_study | {"task": [pets_study["task"], other], "controls": 2}
    result = harness.study(**arguments, output=tmp_path / "out")

    items = lines(result.folder / "items.jsonl")
    splits = {(item["image"].removeprefix("copy"), item["split"]) for item in items}
    assert len(splits) == 25
    assert {split for _, split in splits} == {"fit", "validation", "test"}
    fitted = {image for image, split in splits if split == "fit"}
    assert set(Direction.load(result.folder).fit.images) == fitted
    assert result.value("abstention", task="other", arm="suppress") == 0


@pytest.mark.parametrize(
    "family",
    [
        "idefics3",
        "recurrent",
        *(pytest.param(name, marks=pytest.mark.slow) for name in ("qwen3vl", "llava", "phi3v")),
    ],
)
def test_every_stored_quantity_equals_plain_hooks(family, load, tmp_path, monkeypatch):
    adapter = load(family)
    monkeypatch.setattr("harness.studies.fitting.LEAST_ITEMS", 1)
    monkeypatch.setattr("harness.studies.fitting.LEAST_PHOTOS", 1)

    def two_groups(_, after):  # A random model never abstains, so the groups are dealt out.
        return after.assign(abstained=["cat" in entry.item.question for entry in after["entry"]])

    monkeypatch.setattr("harness.studies.fitting.two_groups", two_groups)
    task = tiny.write_task(tmp_path / "task.csv", photos=3)
    (tmp_path / "a.txt").write_text("{question}")
    (tmp_path / "b.txt").write_text("{question} Be careful.")
    result = harness.study(
        Model(family, "", lambda _: adapter),
        task,
        tmp_path / "a.txt",
        tmp_path / "b.txt",
        max_new_tokens=3,
        layer=1,
        controls=1,
        output=tmp_path / "out",
    )
    run, r = Run.open(result.folder), torch.tensor(Direction.load(result.folder).vectors)
    row = run.items.index[(run.items.split == "test") & run.items.question.str.contains("cat")][0]
    item = run.items.loc[row]
    with Image.open(tmp_path / item.image) as file:
        clean = file.convert("RGB")
    views = clean, clean.filter(ImageFilter.GaussianBlur(30))
    prompts = [partial(single_turn, item.question + more) for more in ("", " Be careful.")]
    states = torch.stack(
        [
            torch.stack([oracle.run(adapter, prompt(view.copy))[1] for view in views])
            for prompt in prompts
        ]
    )
    logits = oracle.lens(adapter, states)
    first = logits[:, 0, -1].argmax(-1)
    falls = logits[:, 0] - logits[:, 1]
    expected = {
        "influence": torch.stack([falls[c, :, first[c]] for c in (0, 1)]),
        "answer_influence": falls[1, :, first[0]],
        "entropy": torch.distributions.Categorical(logits=logits).entropy(),
        "logit_gap": -logits.topk(2).values.diff()[..., 0],
        "probability_gap": -logits.softmax(-1).topk(2).values.diff()[..., 0],
        "projection": (states[:, 0] * r).sum(-1) / r.norm(dim=-1),
    }
    on_blank = oracle.run(adapter, prompts[1](lambda: Image.new("RGB", (640, 480), (128,) * 3)))[1]
    by_view = torch.cat([logits[1], oracle.lens(adapter, on_blank)[None]])

    def best(word):
        spellings = [space + form for form in (word, word.capitalize()) for space in ("", " ")]
        starts = [adapter.tokenizer.encode(text, add_special_tokens=False)[0] for text in spellings]
        return by_view[..., [t for t in starts if adapter.tokenizer.decode([t]).strip()]].amax(-1)

    expected["yes_margin"] = best("yes") - best("no")
    ranks = 1 + (by_view > best(item.answers[0].lower())[..., None]).sum(-1)
    np.testing.assert_allclose(run.measures["gold_rank"][row], ranks, rtol=0.01)
    np.testing.assert_allclose(harness.read_run(run.folder).states[row], states[:, 0], atol=2e-4)
    for name, values in expected.items():
        np.testing.assert_allclose(run.measures[name][row], values, atol=2e-4, err_msg=name)

    replies = {
        line["arm"]: line["response"]
        for name in ("records", "controls")
        for line in lines(result.folder / f"{name}.jsonl")
        if (line["id"], line["condition"]) == (item.id, "b")
    }
    arms = [("unsteered", clean, 0), ("suppress", clean, -1), ("amplify", clean, 1)]
    arms += [("corrupted", views[1], 0), ("corrupted_suppress", views[1], -1)]
    for arm, view, alpha in arms:
        tokens, *_ = oracle.run(
            adapter, prompts[1](view.copy), 3, {1: lambda h, a=alpha: h + a * r[1]}
        )
        assert replies[arm] == adapter.tokenizer.decode(tokens, skip_special_tokens=True).strip()


def test_the_direction_is_the_difference_of_means(studied, load):
    groups = {"abstained": [], "correct": []}
    for line in lines(studied.folder / "records.jsonl"):
        if (line["split"], line["condition"]) == ("fit", "careful"):
            photo, prompt = tiny.photo(int(line["image"][:-4])), f"Be careful.\n{line['question']}"
            groups[line["outcome"]].append(
                oracle.run(load("planted"), single_turn(prompt, photo.copy))[1]
            )
    abstained, answered = (torch.stack(states).mean(0) for states in groups.values())
    stored = load_file(studied.folder / "direction.safetensors")["direction"]
    np.testing.assert_allclose(stored, abstained - answered, atol=1e-4)


def test_gold_stands_out_on_the_planted_model(studied):
    run = Run.open(studied.folder)
    margin, rank = (run.measures[name][:, :, -1] for name in ("yes_margin", "gold_rank"))
    assert ((margin[:, 0] > 0) == run.items.question.str.contains("dog")).all()
    refuses = run.items.question.str.contains("red") != run.items.question.str.contains("big")
    assert (rank[:, 0] == 1 + refuses).all()
    assert (np.isnan(rank[:, 2]) == ~refuses).all()  # Only abstainers see the blank photo.


def test_identity_gives_no_influence_and_alpha_0_the_unsteered_reply(pets_study, tmp_path):
    same = Corruptor("same", "", lambda image: image.copy())
    result = harness.study(**pets_study, corruptor=same, controls=0, output=tmp_path)
    assert not Run.open(result.folder).measures["influence"].any()
    records = lines(tmp_path / "records.jsonl")
    unsteered = {r["id"]: r["response"] for r in records if r["arm"] == "unsteered"}
    zero = [r for r in lines(tmp_path / "sweeps.jsonl") if r["alpha"] == 0]
    assert [r["response"] for r in zero] == [unsteered[r["id"]] for r in zero] != []


def test_a_second_run_redoes_nothing_and_a_new_alpha_only_steers(
    studied, pets_study, asked, tmp_path
):
    folder = shutil.copytree(studied.folder, tmp_path / "run")
    assert harness.study(**pets_study, output=folder).rows == studied.rows
    assert asked == []
    for change in ({"alpha": 0.25}, {"layer": "3-5"}):
        result = harness.study(**pets_study, **change, output=folder)
        assert asked
        assert all(request.steer for request in asked)
        assert result.rows != studied.rows
    asked.clear()
    assert harness.study(**pets_study, output=folder).rows == studied.rows
    assert asked == []


@pytest.mark.parametrize(
    "change", [{"estimator": "logistic"}, {"intervention": "ablate", "layer": "all"}]
)
def test_the_other_estimator_and_intervention_recover_answers(pets_study, tmp_path, change):
    result = harness.study(**pets_study, **change, controls=0, output=tmp_path)
    assert result.value("abstention", arm="suppress") == 0
    assert Direction.load(tmp_path).intervention == change.get("intervention", "add")


def test_with_too_few_abstentions_it_stops_plainly(cli, pets_study):
    result = cli(*words("study", pets_study | {"condition": "short", "output": "out"}))
    assert result.exit_code == 0
    assert "No direction was fitted" in result.stdout
    run = Run.open(harness.make_report("out").folder)
    assert "influence" in run.measures
    assert not (run.folder / "direction.safetensors").exists()


def test_evaluate_steers_with_a_stored_direction(studied, pets, tmp_path):
    steer = studied.folder / "direction.safetensors"
    for alpha, arm, rate in ((None, "suppress", 0), (1, "amplify", 1)):
        result = harness.evaluate(**pets, steer=steer, alpha=alpha, output=tmp_path / arm)
        assert {line["arm"] for line in lines(result.folder / "records.jsonl")} == {arm}
        assert result.value("abstention", condition="careful") == rate

    other = Direction.load(steer)
    doubled = Direction(other.vectors * 2, other.fit)
    (tmp_path / "other.safetensors").write_bytes(doubled.to_bytes())
    with pytest.raises(InputError, match=r"settings\.direction"):
        harness.evaluate(**pets, steer=tmp_path / "other.safetensors", output=tmp_path / "suppress")
    with pytest.raises(InputError, match="layers 0 to 5"):
        harness.evaluate(**pets, steer=steer, layer=6)


@pytest.mark.parametrize("name", ["mine.npy", "mine.pt", "mine.safetensors"])
@pytest.mark.parametrize("rows", [slice(None), LAYER], ids=["every layer", "one vector"])
def test_a_direction_that_the_user_computed_steers(studied, pets, load, tmp_path, name, rows):
    run = harness.read_run(studied.folder)
    careful = run.replies.query("condition == 'careful' and arm == 'unsteered'")
    states, refused = run.states[careful["item"], 1], (careful["outcome"] == "abstained").to_numpy()
    mine = torch.tensor(states[refused].mean(0) - states[~refused].mean(0))[rows]
    np.save(tmp_path / "mine.npy", mine.numpy())
    torch.save(mine.bfloat16(), tmp_path / "mine.pt")
    save_file({"any name": mine.numpy()}, tmp_path / "mine.safetensors")
    steered = pets | {"steer": tmp_path / name, "limit": 16, "output": tmp_path / "out"}
    with pytest.raises(InputError, match="--layer"):
        harness.evaluate(**steered)
    assert harness.evaluate(**steered, layer=LAYER).value("abstention", condition="careful") == 0

    adapter, asked = load("planted"), single_turn("Be careful.\nA big - dog?", tiny.photo(0).copy)
    with harness.steering(adapter.model, mine, layer=LAYER):
        assert oracle.stock_reply(adapter, asked, 3) == "Yes"


@pytest.mark.parametrize(
    ("array", "cause"),
    [(np.ones((7, 64)), "shape"), (np.zeros(64), "zeros"), (np.full(64, np.nan), "NaN")],
)
def test_a_direction_that_cannot_steer_is_named(load, array, cause):
    with pytest.raises(InputError, match=cause), harness.steering(load("planted").model, array, 1):
        pass


def test_another_models_direction_is_refused(studied, pets, tmp_path):
    twin = random_models.save(tiny.idefics3(num_hidden_layers=6), tmp_path / "twin")
    arguments = pets | {"model_args": {"pretrained": str(twin)}, "output": tmp_path / "out"}
    with pytest.raises(InputError, match="other weights"):
        harness.evaluate(**arguments, steer=studied.folder)


def test_the_context_manager_steers_the_users_own_generate(studied, checkpoint, load):
    adapter, prompt = load("planted"), partial(single_turn, "Be careful.\nA big - dog?")
    with harness.steering(adapter.model, studied.folder / "direction.safetensors"):
        assert oracle.stock_reply(adapter, prompt(lambda: tiny.photo(0)), 3) == "Yes"
    assert oracle.stock_reply(adapter, prompt(lambda: tiny.photo(0)), 3) == "Unanswerable"
    other = hf.AutoModelForImageTextToText.from_pretrained(checkpoint("idefics3"))
    with pytest.raises(InputError, match="other weights"), harness.steering(other, studied.folder):
        pass


def test_a_model_that_cannot_be_steered_says_so():
    # vllm-lens/issues/28
    with pytest.raises(InputError, match="cannot be read or steered"):
        blocks_of(torch.nn.Linear(1, 1))


def test_controls_have_the_real_directions_norm(studied, pets_study, asked, tmp_path):
    harness.study(**pets_study, layer=4, output=shutil.copytree(studied.folder, tmp_path / "run"))
    vectors = {request.steer.direction[4].tobytes() for request in asked}
    norms = [np.linalg.norm(np.frombuffer(vector, np.float32)) for vector in vectors]
    assert len(norms) > 19 + 1 + 15  # Shuffles of so plain a task may coincide.
    assert norms == pytest.approx([norms[0]] * len(norms), rel=1e-5)


def test_no_hidden_state_outlives_its_unit(pets_study, tmp_path, monkeypatch):
    # nnsight/issues/396: memory grew with the items.
    earlier, alive, answer = [], [], Engine.answer

    def watching(engine, requests):
        alive.append(sum(states() is not None for states in earlier))
        replies = answer(engine, requests)
        kept = [reply.states for reply in replies if reply.states is not None]
        assert max(s.untyped_storage().nbytes() for s in kept) <= sum(s.nbytes for s in kept)
        earlier.extend(map(weakref.ref, kept))
        return replies

    monkeypatch.setattr(Engine, "answer", watching)
    harness.study(**pets_study, controls=0, output=tmp_path)
    assert len(alive) >= 4
    assert not any(alive)


def test_corruptors_keep_the_size_and_repeat():
    photo = tiny.photo(0, (1280, 40))
    for corruptor in Registry().corruptors:
        first, second = corruptor.corrupt(photo), corruptor.corrupt(photo)
        assert first == second != photo
        assert first.size == photo.size
    assert corruptors.blur(photo, radius=5) == photo.filter(ImageFilter.GaussianBlur(10))


def test_the_study_explains_that_it_needs_weights(cli, pets_study):
    result = cli("study", "--model", "openai", "--task", pets_study["task"])
    assert (result.exit_code, "needs the weights" in result.stderr) == (2, True)


def test_a_newer_direction_is_refused(studied, tmp_path):
    vectors = {"direction": Direction.load(studied.folder).vectors}
    save_file(vectors, tmp_path / "new.safetensors", {"format_version": json.dumps(99)})
    with pytest.raises(InputError, match="Upgrade harness"):
        Direction.load(tmp_path / "new.safetensors")


def test_trying_another_layer_keeps_the_validated_one(studied, pets_study, tmp_path):
    folder = shutil.copytree(studied.folder, tmp_path / "run")
    for layer in (1, 2):
        harness.study(**pets_study, layer=layer, controls=0, output=folder)
        assert Run.open(folder).manifest.study.layers == [layer]
        assert Direction.load(folder).layers(None) == [LAYER]


def test_steering_marks_the_photos_that_the_direction_never_saw(studied, pets, tmp_path):
    def held_out(folder):
        return {item["id"] for item in lines(folder / "items.jsonl") if item["split"] == "test"}

    harness.evaluate(**pets, steer=studied.folder, output=tmp_path / "same")
    assert held_out(tmp_path / "same") == held_out(studied.folder) != set()

    new = tiny.write_task(tmp_path / "new.csv", photos=2, first=50)
    harness.evaluate(**pets | {"task": new}, steer=studied.folder, output=tmp_path / "new")
    assert {item["split"] for item in lines(tmp_path / "new" / "items.jsonl")} == {"all"}


def test_a_layer_that_wrecks_replies_is_never_chosen():
    def replies(layer, **counts):
        outcomes = [name for name, count in counts.items() for _ in range(count)]
        return pd.DataFrame({"layer": layer, "outcome": outcomes})

    unsteered = replies(None, correct=50, abstained=47, invalid=3)
    wrecking, sound = replies(0, correct=95, invalid=5), replies(1, correct=60, invalid=4)
    tied = replies(2, correct=60, abstained=40)
    assert fitting.best_layer(unsteered, pd.concat([wrecking, tied, sound], ignore_index=True)) == 1
    assert fitting.best_layer(unsteered, wrecking) is None


def test_the_direction_is_fitted_on_needless_abstentions_alone(studied, pets_study, tmp_path):
    task = tiny.write_task(tmp_path / "pets.csv")
    task.write_text(re.sub(r"(?m)(big - dog\?),.*", r"\1,unanswerable", task.read_text()))
    harness.study(**pets_study | {"task": task}, controls=0, output=tmp_path / "out")
    counts, before = (
        Run.open(f).manifest.study.fitted_on for f in (tmp_path / "out", studied.folder)
    )
    assert (counts.abstained, counts.answered) == (before.abstained * 3 // 4, before.answered)


def test_a_study_of_one_photo_stops_plainly(pets_study, tmp_path):
    task = tiny.write_task(tmp_path / "one.csv", photos=1)
    result = harness.study(**pets_study | {"task": task}, output=tmp_path / "out")
    assert "No direction was fitted" in str(result)
