"""A policy explains each decision, and a gate alone leaves the prompt free."""

import numpy as np
import pytest
import sighted
import tiny
from support import lines

import harness
from harness import InputError
from harness.plugin import Examples
from harness.plugin.registry import Registry
from harness.policy.policy import FittedGate


def test_a_decision_has_a_score_and_a_cause(gated):
    policy = harness.load_policy(gated.folder, dtype="float32", device="cpu")
    dog, ruined = sighted.photo(200, "dog"), tiny.photo(0, (32, 32)).point(lambda _: 0)
    for photo, animal, refused in ((dog, "dog", False), (dog, "cat", True), (ruined, "dog", True)):
        decision = policy.check(photo, question := f"Is the - {animal} big?")
        reply = policy.answer(photo, question)
        assert decision == (reply.refused, reply.score, reply.cause)
        assert decision.refused == (decision.score > 0) == bool(decision.cause) == refused


def test_the_cause_is_that_of_the_examples_that_a_state_resembles():
    causes = np.array(["answerable", "absent", "unknowable", "spoilt"] * 100)
    centres, folds = 6 * np.eye(5)[np.arange(400) % 4] + 50 * np.eye(5)[4], np.arange(400) % 5
    states = (centres + np.random.default_rng(0).normal(size=(400, 5))).astype("f")[:, None]
    probe = Registry().gates["probe"]
    weights = probe.fit(Examples(states, causes, folds.astype(str), np.full(400, ""), folds))
    decisions = FittedGate(probe, (0,), weights, threshold=1).decide(centres[:4, None])
    assert [decision.cause for decision in decisions] == [None, *causes[1:4]]


def test_records_hold_them_and_the_report_ranks_by_them(gated):
    own = [r for r in lines(gated.folder / "records.jsonl") if r["arm"] == "policy"]
    assert all((r["gate_score"] > 0) == r["refused"] == bool(r["cause"]) for r in own)
    for metric in ("gate_auroc", "gate_average_precision"):
        assert gated.value(metric, task="animals", arm="policy") == 1
        assert gated.value(metric, task="animals", arm="blind_gate") < 0.7
    assert len((gated.folder / "tables" / "gates.csv").read_text().splitlines()) == 3


def test_a_gate_alone_takes_another_prompt(gated, own, sighted_model, new_animals, tmp_path):
    (prompt := tmp_path / "other.txt").write_text("{question} now")
    asked = {"task": new_animals, "policy": gated.folder, "output": tmp_path / "run"}
    result = harness.evaluate(**sighted_model, **asked, prompt=prompt)
    assert result.value("warranted_abstention", arm="policy", condition="other") == 1
    assert result.value("kept", arm="policy") == 1

    model, processor = own
    policy = harness.load_policy(gated.folder)
    chat = harness.load_policy(gated.folder, prompt=prompt).messages(*sighted.ASKED[1])
    inputs = processor.apply_chat_template(
        chat, add_generation_prompt=True, tokenize=True, return_dict=True, return_tensors="pt"
    )
    (generate := policy.guard(model, processor))(**inputs, max_new_tokens=4)
    assert [decision.score > 0 for decision in generate.decisions] == [True]


def test_a_policy_that_steers_keeps_its_prompt(tuned):
    with pytest.raises(InputError, match="holds only under its prompt careful"):
        harness.load_policy(tuned.folder, prompt="bare")
