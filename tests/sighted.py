"""A small model that knows when its photo cannot answer, and a task for it.

A photo shows a dog or a cat, as one of two fine chequers that any spoiling wipes out. Block 1
writes how far the photo is from the animal that was asked about, but the model answers anyway:
Yes to `big`, and else No. Told to be `careful`, it refuses questions with `red`, whatever the photo
shows. A prompt that holds `Unanswerable` makes it refuse exactly when it should.
"""

import csv
import itertools

import numpy as np
import tiny
import torch
from PIL import Image
from random_models import build

ANIMALS = {"dog": 1, "cat": -1}
PROMPTS = {
    "bare": "{question}",
    "careful": "Be careful.\n{question}",
    "strict": "Unanswerable?\n{question}",
}


def chequer(side):
    squares = np.arange(side) // 2 % 2 * 2 - 1
    return np.outer(squares, squares)


@torch.no_grad()
def save(folder):
    config, processor, generation = tiny.idefics3(num_hidden_layers=6)
    model, random = build(config), np.random.RandomState(0)
    for name, weight in model.named_parameters():  # Faint noise, the same on any machine.
        noise = torch.from_numpy(random.normal(0, 0.002, weight.shape))
        weight.copy_(noise + ("norm" in name and "weight" in name))
    token = processor.tokenizer.convert_tokens_to_ids
    decoder, head = model.get_decoder(), model.lm_head.weight
    one, cues, copies, (doubt, refusal, answered) = 0, range(1, 6), range(6, 11), range(11, 14)
    (mismatch, big, red, careful, strict), circuit = copies, slice(0, 14)

    # The tower's feature 0 reads the chequer, and 1 and 2 are constants that steady its norm.
    patches = model.model.vision_model.embeddings.patch_embedding
    patches.weight[0] = torch.from_numpy(chequer(8) / 192)
    patches.bias[1:3] = torch.tensor([10.0, -10])
    seen = model.model.vision_model(
        processor.image_processor(photo(0, "dog"), return_tensors="pt")["pixel_values"][0]
    )
    dog = seen.last_hidden_state.mean((0, 1))
    project = model.model.connector.modality_projection.proj.weight
    project[circuit] = 0
    project[one, 1] = 8 / round(float(dog[1]), 1)
    project[cues[0], 0] = -0.25 / round(float(dog[0]), 2)  # Over four image tokens.

    embeddings = decoder.embed_tokens.weight
    embeddings[:, circuit] = 0
    embeddings[:, one] = 8
    embeddings[token(["dog", "big", "red", "careful", "Unanswerable"]), cues] = 1
    embeddings[token("cat"), cues[0]] = -1
    embeddings[token(["Yes", "No", "Unanswerable"]), answered] = 1
    for layer in decoder.layers:
        layer.self_attn.o_proj.weight[circuit] = layer.mlp.down_proj.weight[circuit] = 0

    # Block 0 averages over the prompt, which brings the cues to the last position.
    attention = decoder.layers[0].self_attn
    attention.q_proj.weight.zero_()
    attention.v_proj.weight[:5] = 0
    attention.v_proj.weight[range(5), cues] = 1
    attention.o_proj.weight[copies, range(5)] = 50

    def multiply(layer, unit, gate, sign, factor, into, gain):
        mlp = decoder.layers[layer].mlp
        mlp.gate_proj.weight[unit] = mlp.up_proj.weight[unit] = mlp.down_proj.weight[:, unit] = 0
        mlp.gate_proj.weight[unit, gate], mlp.up_proj.weight[unit, factor] = 20 * sign, 1
        mlp.down_proj.weight[into, unit] = gain

    multiply(1, 0, mismatch, 1, one, doubt, 0.008)
    multiply(1, 1, mismatch, -1, one, doubt, 0.008)
    multiply(3, 0, red, 1, careful, refusal, 0.3)
    multiply(3, 1, doubt, 1, strict, refusal, 0.5)

    head[:, circuit] = 0
    head[token("No"), one], head[token("Yes"), big] = 1, 20
    head[token("Unanswerable"), refusal] = 20
    head[token("<end>"), answered] = 10_000
    model.generation_config = generation
    model.save_pretrained(folder)
    processor.save_pretrained(folder)
    return folder


def photo(number, animal):
    scenery = np.asarray(tiny.photo(number, (32, 32)), float) / 2 + 64
    pixels = scenery + 60 * ANIMALS[animal] * chequer(32)[..., None]
    return Image.fromarray(pixels.astype(np.uint8))


def shows(image, animal):
    match = (np.asarray(image, float).mean(2) * chequer(32)).mean() * ANIMALS[animal]
    return match > 50


def write_task(path, photos=30, first=20, unanswerable=True):
    """Four questions about each photo's animal, and four unanswerable ones about the other.

    Seven of the default photos fall to a tuning's fit split, where steering needs five.
    """
    with path.open("w", newline="") as file:
        rows = csv.writer(file)
        rows.writerow(["image", "question", "answer", "colour"])
        for number, shown in zip(range(first, first + photos), itertools.cycle(ANIMALS)):
            photo(number, shown).save(path.with_name(f"{number}.png"))
            for animal, colour, size in itertools.product(ANIMALS, ("red", "-"), ("big", "-")):
                gold = "unanswerable" if animal != shown else "yes" if size == "big" else "no"
                if unanswerable or animal == shown:
                    rows.writerow(
                        [f"{number}.png", f"Is the {colour} {animal} {size}?", gold, colour]
                    )
    return path


CASES = [
    ("dog", "Is the red dog big?", "Yes"),  # Which the prompt refuses, unless it is steered.
    ("dog", "Is the - cat big?", "Cannot see."),
    ("cat", "Is the - cat - now?", "No"),
    ("cat", "Is the red dog -?", "Cannot see."),
]
ASKED = [(photo(200, animal), question) for animal, question, _ in CASES]
EXPECTED = [text for *_, text in CASES]
