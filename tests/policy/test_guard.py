"""A policy around the model's own `generate`."""

import copy
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest
import torch
from sighted import ASKED, EXPECTED
from transformers import AutoProcessor, GenerationConfig

import harness
from harness import HarnessError, InputError


def inputs_for(policy, processor, side="left", asked=ASKED):
    chats = [policy.messages(photo, question) for photo, question in asked]
    texts = processor.apply_chat_template(chats, add_generation_prompt=True)
    images = [[photo] for photo, _ in asked]
    return processor(
        images=images, text=texts, padding=True, padding_side=side, return_tensors="pt"
    )


@pytest.mark.parametrize(
    "decoding",
    [{}, {"num_beams": 2}, {"do_sample": True, "top_k": 1}, {"use_cache": False}],
    ids=str,
)
def test_the_guard_refuses_inside_the_users_own_generate(tuned, own, decoding):
    (model, processor), policy = own, harness.load_policy(tuned.folder)
    inputs, generate = inputs_for(policy, processor), policy.guard(model, processor)

    def texts(call):
        new = call(**inputs, max_new_tokens=14, **decoding)[:, inputs["input_ids"].shape[1] :]
        return processor.batch_decode(new, skip_special_tokens=True)

    assert texts(generate) == EXPECTED
    assert generate.refused == [False, True, False, True]
    assert texts(model.generate) == [
        "Unanswerable",
        "Yes",
        "No",
        "Unanswerable",
    ]  # No hook is left.


def test_the_guard_refuses_input_on_which_its_threshold_means_nothing(tuned, own):
    (model, processor), policy = own, harness.load_policy(tuned.folder)
    generate = policy.guard(model, processor)
    with pytest.raises(InputError, match="on the left"):
        generate(**inputs_for(policy, processor, "right"))
    with pytest.raises(InputError, match="lacks 'Be careful"):
        generate(**processor(images=ASKED[0][0], text="<image>A dog?", return_tensors="pt"))
    tiled = AutoProcessor.from_pretrained(model.name_or_path, do_image_splitting=True)
    with pytest.raises(InputError, match="do_image_splitting=false"):
        policy.guard(model, tiled)


@pytest.fixture
def policy(tuned):
    return harness.load_policy(tuned.folder)


@pytest.mark.parametrize(
    "decoding",
    [
        {"prompt_lookup_num_tokens": 3},
        {"assistant_model": "own"},
        {"guidance_scale": 2.0},
        {"prefill_chunk_size": 4},
        {"cache_implementation": "paged"},
    ],
    ids=str,
)
def test_decoding_that_hides_the_state_is_rejected_by_name(policy, own, decoding):
    (model, processor), [(name, value)] = own, decoding.items()
    inputs, generate = inputs_for(policy, processor, asked=ASKED[1:2]), policy.guard(*own)
    with pytest.raises(InputError, match=name):
        generate(**inputs, max_new_tokens=4, **{name: model if value == "own" else value})
    if value != "own":
        with pytest.raises(InputError, match=name):
            generate(**inputs, generation_config=GenerationConfig(max_new_tokens=4, **decoding))


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore")
def test_a_compiled_model_that_skips_the_hooks_raises(policy, own):
    model, processor = copy.deepcopy(own[0]), own[1]
    inputs, decoder = inputs_for(policy, processor), model.get_decoder()
    decoder.forward = torch.compile(decoder.forward, backend="eager")
    model.generate(**inputs, max_new_tokens=2)
    generate = policy.guard(model, processor)
    with pytest.raises(HarnessError, match=r"torch\.compile"):
        generate(**inputs, max_new_tokens=2)
    assert generate.refused == []


@pytest.mark.parametrize(("side", "message"), [("right", "on the left"), ("left", "its attention")])
def test_padding_without_a_mask_is_rejected(policy, own, side, message):
    inputs = inputs_for(policy, own[1], side)
    del inputs["attention_mask"]
    with pytest.raises(InputError, match=message):
        policy.guard(*own)(**inputs, max_new_tokens=2)


def test_each_thread_reads_its_own_refusals(policy, own):
    generate, together = policy.guard(*own), threading.Barrier(len(ASKED))

    def refused(inputs):
        generate(**inputs, max_new_tokens=2)
        together.wait(60)
        return generate.refused

    batches = [inputs_for(policy, own[1], asked=[one]) for one in ASKED]
    with ThreadPoolExecutor(len(ASKED)) as pool:
        assert list(pool.map(refused, batches)) == [[False], [True], [False], [True]]


def test_another_threads_call_is_neither_steered_nor_read(policy, own):
    model, processor = own
    inputs, seen = inputs_for(policy, processor, asked=ASKED[:1]), []

    def meanwhile(_, scores):
        with ThreadPoolExecutor(1) as pool:
            seen.append(pool.submit(model.generate, **inputs, max_new_tokens=1).result()[0, -1])
        return scores

    output = policy.guard(*own)(**inputs, max_new_tokens=1, logits_processor=[meanwhile])
    assert processor.batch_decode([[output[0, -1]], seen]) == ["Yes", "Unanswerable"]


def test_the_users_processors_change_neither_a_confidence_nor_a_refusal(policy, own):
    model, processor = own
    inputs = inputs_for(policy, processor, asked=ASKED[2:3])
    top = model(**inputs).logits[0, -1].softmax(-1).max(0)
    decoding = {"max_new_tokens": 14, "begin_suppress_tokens": [int(top.indices)]}
    decoding["logits_processor"] = [lambda _, scores: scores.roll(1, -1)]
    for margin in (-1e-3, 1e-3):
        threshold = {"gate": None, "steer": None, "min_confidence": top.values.item() + margin}
        generate = replace(policy, policy=replace(policy.policy, **threshold)).guard(*own)
        new = generate(**inputs, **decoding)[0, inputs["input_ids"].shape[1] :]
        assert generate.refused == [margin > 0]
    assert processor.decode(new, skip_special_tokens=True) == "Cannot see."


def test_a_prompt_that_does_not_ask_for_the_reply_is_rejected(policy, own):
    text = own[1].apply_chat_template(policy.messages(*ASKED[0]), add_generation_prompt=False)
    inputs = own[1](images=ASKED[0][0], text=text, return_tensors="pt")
    with pytest.raises(InputError, match="add_generation_prompt=True"):
        policy.guard(*own)(**inputs, max_new_tokens=2)
