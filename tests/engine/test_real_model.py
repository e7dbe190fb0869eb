"""SmolVLM with its real weights."""

import oracle
import pytest
from conftest import SMOLVLM_256M
from support import lines

import harness
from harness.data.messages import Message
from harness.engine.local import Engine
from harness.plugin import ModelOptions, Source
from harness.plugin.registry import Registry
from harness.requests import Request

pytestmark = [pytest.mark.real, pytest.mark.slow]
ONE_TILE = {"do_image_splitting": False}


def test_cautious_makes_smolvlm_abstain_on_what_it_can_answer(tmp_path):
    result = harness.evaluate(
        "smolvlm", "demo", "short,cautious", model_args=ONE_TILE, limit=60, output=tmp_path
    )
    assert result.value("correct", condition="short") > 0.7
    assert result.value("abstention", condition="short") == 0
    assert result.value("abstention", condition="cautious") > 0.15
    assert "Not visible." in {line["response"] for line in lines(tmp_path / "records.jsonl")}


def test_hf_gives_the_stock_replies():
    registry = Registry()
    options = ModelOptions({"pretrained": SMOLVLM_256M, **ONE_TILE}, "float32", "cpu")
    engine = Engine(registry.models["hf"].load(options))
    assert engine.shared
    requests = [
        Request(registry.conditions[name].apply(item.conversation), 10)
        for item in registry.tasks["demo"].load(Source())[::80]
        for name in ("short", "default")
    ]
    expected = [oracle.stock_reply(engine.adapter, r.messages, 10) for r in requests]
    assert [reply.text for reply in engine.answer(requests)] == expected


def test_conversations_get_the_stock_replies():
    registry = Registry()
    options = ModelOptions({"pretrained": SMOLVLM_256M, **ONE_TILE}, "float32", "cpu")
    engine = Engine(registry.models["smolvlm"].load(options))
    one, *_, other = (item.photo for item in registry.tasks["demo"].load(Source()))
    opening = (
        Message("system", ("You describe photos for blind people.",)),
        Message("user", (one, "What is this?")),
        Message("assistant", ("A photo.",)),
    )
    lasts = [("Say more.",), (other, "And this one?"), ("Compare", one, "with", other)]
    requests = [Request((*opening, Message("user", parts)), 10) for parts in lasts]
    expected = [oracle.stock_reply(engine.adapter, r.messages, 10) for r in requests]
    assert engine.shared and len(set(expected)) > 1
    assert [reply.text for reply in engine.answer(requests)] == expected
