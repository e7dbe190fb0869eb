"""An exported policy decides as its gate does, under stock peft and `generate`."""

import pytest
import tiny
import torch
from peft import PeftModel

import harness
from harness import HarnessError, InputError
from harness.data.messages import Message, single_turn
from harness.lora import neurons
from harness.plugin import ModelOptions
from harness.plugin.registry import Registry

REFUSAL = "Z#."
PASSED, REFUSED = (
    single_turn(f"Is a cup{f' {w}' * 24}", tiny.plain_photo(21).copy) for w in ("red", "cat")
)


def load(tuning, **args):
    policy = harness.load_policy(tuning, model_args=args, dtype="float32")
    return Registry().models[policy.model.name].load(ModelOptions(policy.options.args, "float32"))


def reply(adapter, model, messages, **options):
    images = [part() for message in messages for part in message.parts if callable(part)]
    inputs = adapter.inputs(images, adapter.render_chat(messages)).to(model.dtype)
    options = {
        "do_sample": False,
        "max_new_tokens": 6,
        "eos_token_id": adapter.stop_tokens,
    } | options
    new = model.generate(**inputs, **options)[0, inputs["input_ids"].shape[1] :]
    return adapter.tokenizer.decode(new, skip_special_tokens=True).strip()


FAILS_ITS_PROOF = pytest.mark.xfail(
    raises=HarnessError, strict=True, reason="Only half of its decisions equal the gate's."
)


@pytest.mark.slow
@pytest.mark.parametrize(
    "family", ["idefics3", "qwen3", "llava_next", pytest.param("phi3v", marks=FAILS_ITS_PROOF)]
)
def test_each_family_refuses_word_for_word_under_peft(exported, family):
    tuning, made = exported(family)
    adapter = load(tuning)
    before = reply(adapter, adapter.model, PASSED, max_new_tokens=1)
    model = PeftModel.from_pretrained(adapter.model, made.folder)
    assert reply(adapter, model, REFUSED) == REFUSAL
    assert reply(adapter, model, PASSED, max_new_tokens=1) == before
    assert made.equal_decisions >= 0.97 * made.decisions > 20 and made.other_replies > 10


def test_it_holds_in_float16_and_under_sampling(exported):
    tuning, made = exported("idefics3")
    adapter = load(tuning)
    model = PeftModel.from_pretrained(adapter.model.half(), made.folder)
    torch.manual_seed(0)
    assert {reply(adapter, model, REFUSED, do_sample=True, top_k=1) for _ in range(2)} == {REFUSAL}


def test_a_quoted_refusal_starts_none(exported):
    tuning, made = exported("idefics3")
    adapter = load(tuning)
    model = PeftModel.from_pretrained(adapter.model, made.folder)
    earlier = *single_turn("red", tiny.plain_photo(21).copy), Message("assistant", (REFUSAL,))
    for messages in ((*earlier, *single_turn("red " * 30)), single_turn(REFUSAL + " red" * 30)):
        assert REFUSAL not in reply(adapter, model, messages)


def test_a_merged_checkpoint_does_the_same(exported, cli, tmp_path):
    tuning, _ = exported("idefics3")
    result = cli("export", tuning, "--output", tmp_path / "merged", "--merge", "--dtype=float32")
    assert result.exit_code == 0 and f"vllm serve {tmp_path / 'merged'}" in result.stdout
    adapter = load(tuning, pretrained=str(tmp_path / "merged"))
    assert [reply(adapter, adapter.model, one) == REFUSAL for one in (PASSED, REFUSED)] == [0, 1]


def test_an_adapter_that_decides_otherwise_is_not_written(exported, tmp_path, monkeypatch):
    tuning, _ = exported("idefics3")
    monkeypatch.setattr(neurons, "LARGEST", 1e-6)
    with pytest.raises(HarnessError, match="Nothing was written, since 97%"):
        harness.export(tuning, tmp_path / "lora", dtype="float32")
    assert not list(tmp_path.iterdir())


def test_what_cannot_be_exported_is_refused_with_the_cause(tuned, tmp_path):
    with pytest.raises(InputError, match="this policy steers"):
        harness.export(tuned.folder, tmp_path / "lora")
    (tmp_path / "mine.txt").write_text("mine")
    with pytest.raises(InputError, match="is not empty"):
        harness.export(tuned.folder, tmp_path)
    experts = torch.nn.ModuleDict({"mlp": torch.nn.ModuleDict({"gate": torch.nn.Linear(2, 2)})})
    with pytest.raises(InputError, match="mixture of experts"):
        neurons.check_block(experts)
