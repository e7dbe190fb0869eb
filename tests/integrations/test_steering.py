"""`harness.steering` on the user's own batches."""

import pytest
import tiny
import torch

import harness
from harness.store.direction import Direction

TEXTS = ["Be careful. A big dog? Say it in one word, please:", "A cat?", "Be careful. A dog?"]


@pytest.mark.parametrize("side", ["left", "right"])
@torch.inference_mode()
def test_each_row_is_steered_at_its_last_real_token(studied, load, side):
    adapter, layer = load("planted"), tiny.PLANTED_LAYER
    batch = adapter.tokenizer(TEXTS, padding=True, padding_side=side, return_tensors="pt")

    def states():
        return adapter.model(**batch, output_hidden_states=True).hidden_states[layer + 1]

    with harness.steering(adapter.model, studied.folder, layer, alpha=2):
        steered = states()
    expected = states().clone()
    for row, mask in zip(expected, batch["attention_mask"], strict=True):
        row[mask.nonzero().max()] += 2 * torch.tensor(Direction.load(studied.folder).vectors[layer])
    assert not batch["attention_mask"].all()
    torch.testing.assert_close(steered, expected)


@pytest.mark.parametrize("name", ["prefill_chunk_size", "prompt_lookup_num_tokens", "use_cache"])
def test_decoding_that_would_misplace_the_steering_is_rejected(studied, load, name):
    adapter = load("planted")
    inputs = adapter.tokenizer(TEXTS[:1], return_tensors="pt") | {"max_new_tokens": 2}
    wrong = {name: False if name == "use_cache" else 2}
    with harness.steering(adapter.model, studied.folder):
        assert adapter.model.generate(**inputs).shape[1] > inputs["input_ids"].shape[1]
        with pytest.raises(harness.InputError, match=name):
            adapter.model.generate(**inputs, **wrong)
    assert "generate" not in vars(adapter.model)
