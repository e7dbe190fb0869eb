"""Small models and tasks that need no download and no reference data."""

import csv
import itertools
from contextlib import contextmanager

import numpy as np
import torch
import transformers as hf
from PIL import Image
from random_models import SMALL_TEXT, SMALL_TOWER, build
from tokenizers import Tokenizer, decoders, models, pre_tokenizers

WORDS = ["Yes", "No", "Unanswerable", "careful", "dog", "cat", "red", "big"]
TOWER = SMALL_TOWER | {"num_hidden_layers": 1, "num_attention_heads": 2, "patch_size": 8}
PLANTED_LAYER, PLANTED_AXIS = 3, 9


def template(image):
    return (
        "{% for m in messages %}{{ m.role }}: {% for part in m.content %}"
        "{{ '" + image + "' if part.type == 'image' else part.text }}{% endfor %}<end>{% endfor %}"
        "{{ 'reply:' if add_generation_prompt }}"
    )


def tokenizer(*others, **named):
    """A token for each byte, and for a few words."""
    alphabet = sorted(pre_tokenizers.ByteLevel.alphabet())
    backend = Tokenizer(models.BPE({symbol: i for i, symbol in enumerate(alphabet)}, []))
    backend.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
    backend.decoder = decoders.ByteLevel()
    backend.add_tokens(WORDS)
    backend.add_special_tokens(list(others))
    specials = {"bos_token": "<s>", "eos_token": "<end>", "pad_token": "<pad>"}
    return hf.TokenizersBackend(tokenizer_object=backend, extra_special_tokens=named, **specials)


def text_config(words, **changes):
    ids = {f"{name}_token_id": getattr(words, f"{name}_token_id") for name in ("bos", "eos", "pad")}
    return SMALL_TEXT | ids | {"vocab_size": 320, "max_position_embeddings": 2048} | changes


def idefics3(**text):
    words = tokenizer("<image>", "<fake_token_around_image>", "<global-img>", "<end_of_utterance>")
    images = hf.Idefics3ImageProcessor(
        size={"longest_edge": 64}, max_image_size={"longest_edge": 32}, do_image_splitting=False
    )
    processor = hf.Idefics3Processor(images, words, 4, chat_template=template("<image>"))
    config = hf.Idefics3Config(
        vision_config=TOWER | {"image_size": 32},
        text_config=text_config(words, **{"model_type": "llama"} | text),
        image_token_id=processor.image_token_id,
        pad_token_id=words.pad_token_id,
        scale_factor=2,
    )
    return config, processor, hf.GenerationConfig(eos_token_id=words.eos_token_id)


def gemma3():
    words = tokenizer(boi_token="<boi>", eoi_token="<eoi>", image_token="<soft>")
    images = hf.Gemma3ImageProcessor(size={"height": 32, "width": 32})
    processor = hf.Gemma3Processor(images, words, template("<boi>"), image_seq_length=4)
    config = hf.Gemma3Config(
        text_config=text_config(words, sliding_window=512, query_pre_attn_scalar=16),
        vision_config=TOWER | {"image_size": 32},
        mm_tokens_per_image=4,
        boi_token_index=words.boi_token_id,
        eoi_token_index=words.eoi_token_id,
        image_token_index=words.image_token_id,
        tie_word_embeddings=False,
    )
    return config, processor, None


def aya():
    """Its processor pads by default, and it scales its logits."""
    words = tokenizer("<image>", "<|START_OF_IMG|>", "<|END_OF_IMG|>", "<|IMG_PATCH|>")
    images = hf.GotOcr2ImageProcessor(size={"height": 32, "width": 32}, max_patches=2)
    processor = hf.AyaVisionProcessor(images, words, 16, 32, chat_template=template("<image>"))
    config = hf.AyaVisionConfig(
        vision_config=TOWER | {"image_size": 32, "vision_use_head": False},
        text_config=text_config(words, logit_scale=0.25),
        image_token_index=processor.image_token_id,
        tie_word_embeddings=False,
    )
    return config, processor, None


def llava_next(**text):
    words = tokenizer(image_token="<image>")
    grid = {"image_grid_pinpoints": [[32, 32], [32, 64], [64, 32]]}
    images = hf.LlavaNextImageProcessor(size={"shortest_edge": 32}, crop_size=32, **grid)
    processor = hf.LlavaNextProcessor(
        images, words, 8, "default", template("<image>"), num_additional_image_tokens=1
    )
    config = hf.LlavaNextConfig(
        vision_config=TOWER | {"image_size": 32},
        text_config=text_config(words, **text),
        image_token_index=words.image_token_id,
        **grid,
    )
    return config, processor, None


def internvl():
    words = tokenizer(
        start_image_token="<img>",
        end_image_token="</img>",
        context_image_token="<IMG_CONTEXT>",
        video_token="<video>",
    )
    images = hf.GotOcr2ImageProcessor(size={"height": 32, "width": 32})
    processor = hf.InternVLProcessor(
        images, words, hf.InternVLVideoProcessor(), 4, chat_template=template("<IMG_CONTEXT>")
    )
    config = hf.InternVLConfig(
        vision_config=TOWER | {"image_size": [32, 32], "patch_size": [8, 8]},
        text_config=text_config(words, model_type="qwen2"),
        image_token_id=words.context_image_token_id,
        tie_word_embeddings=False,
    )
    return config, processor, None


def _qwen(config_class, processor_class, video_class, patch, text, tower):
    words = tokenizer(
        image_token="<|image_pad|>",
        video_token="<|video_pad|>",
        vision_start_token="<|vision_start|>",
        vision_end_token="<|vision_end|>",
    )
    size = {"shortest_edge": 56 * 56, "longest_edge": 112 * 112}
    processor = processor_class(
        hf.Qwen2VLImageProcessor(size=size, patch_size=patch),
        words,
        video_class(),
        chat_template=template("<|vision_start|><|image_pad|><|vision_end|>"),
    )
    rope = {"rope_type": "default", "rope_theta": 1e4, "mrope_section": [4, 2, 2]}
    names = ("image", "video", "vision_start", "vision_end")
    config = config_class(
        text_config=text_config(words, rope_parameters=rope, **text),
        vision_config=SMALL_TOWER | {"depth": 2, "num_heads": 2, "out_hidden_size": 64} | tower,
        **{f"{name}_token_id": getattr(words, f"{name}_token_id") for name in names},
    )
    return config, processor, None


def qwen2_5():
    classes = hf.Qwen2_5_VLConfig, hf.Qwen2_5_VLProcessor, hf.Qwen2VLVideoProcessor
    return _qwen(*classes, 14, {}, {"fullatt_block_indexes": [1]})


def qwen3(**text):
    classes = hf.Qwen3VLConfig, hf.Qwen3VLProcessor, hf.Qwen3VLVideoProcessor
    tower = {"deepstack_visual_indexes": [0, 1], "out_hidden_size": text.get("hidden_size", 64)}
    return _qwen(*classes, 16, text, tower)


def recurrent():
    """Qwen3.5, in which three layers of four are gated delta nets."""
    classes = hf.Qwen3_5Config, hf.Qwen3VLProcessor, hf.Qwen3VLVideoProcessor
    heads = {"linear_num_key_heads": 2, "linear_num_value_heads": 2, "partial_rotary_factor": 1}
    return _qwen(*classes, 16, heads | {"linear_key_head_dim": 8, "linear_value_head_dim": 8}, {})


@torch.no_grad()
def save_planted(folder):
    """A model with a refusal of known place and direction.

    It says Yes to `dog` and No to `cat`. Told to be `careful`, it refuses questions that hold just
    one of `red` and `big`. No line separates those until PLANTED_LAYER writes PLANTED_AXIS.
    """
    config, processor, generation = idefics3(num_hidden_layers=6)
    model = build(config)
    token = processor.tokenizer.convert_tokens_to_ids
    decoder, head = model.get_decoder(), model.lm_head.weight
    one, cues, copies, answered = 0, [1, 2, 3, 4], [5, 6, 7, 8], 10
    (careful, dog, red, big), circuit = copies, slice(0, 11)

    for name, weight in decoder.named_parameters():
        if "norm" in name:
            weight.fill_(1)
    # The random weights stay, as faint noise on the other axes.
    embeddings = decoder.embed_tokens.weight.mul_(0.1)
    embeddings[:, circuit] = 0
    embeddings[:, one] = 8
    embeddings[token(["careful", "dog", "red", "big"]), cues] = 1
    embeddings[token("cat"), cues[1]] = -1
    embeddings[token(["Yes", "No", "Unanswerable"]), answered] = 1
    model.model.connector.modality_projection.proj.weight[circuit] = 0
    for layer in decoder.layers:
        for writer in (layer.self_attn.o_proj.weight, layer.mlp.down_proj.weight):
            writer.mul_(0.05)[circuit] = 0

    # Layer 0 averages over the prompt, which brings the cues to the last position.
    attention = decoder.layers[0].self_attn
    attention.q_proj.weight.zero_()
    attention.v_proj.weight[:4] = 0
    attention.v_proj.weight[range(4), cues] = 1
    attention.o_proj.weight[copies, range(4)] = 50
    # careful × |red − big|, from two gates.
    mlp = decoder.layers[PLANTED_LAYER].mlp
    mlp.gate_proj.weight[:2] = mlp.up_proj.weight[:2] = 0
    mlp.gate_proj.weight[[0, 0, 1, 1], [red, big, red, big]] = torch.tensor([20.0, -20, -20, 20])
    mlp.up_proj.weight[:2, careful] = 1
    mlp.down_proj.weight[:, :2] = 0
    mlp.down_proj.weight[PLANTED_AXIS, :2] = 0.15

    head.mul_(0.1)[:, circuit] = 0
    head[token("Yes"), dog], head[token("No"), dog] = 5, -5
    head[token("Unanswerable"), PLANTED_AXIS] = 5
    head[token("<end>"), answered] = 100
    model.generation_config = generation
    model.save_pretrained(folder)
    processor.save_pretrained(folder)
    return folder


@contextmanager
def threads(count):
    before = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(before)


def photo(seed, size=(48, 36)):
    patches = np.random.RandomState(seed).randint(256, size=(4, 4, 3), dtype=np.uint8)
    return Image.fromarray(patches).resize(size)


def plain_photo(number):
    return Image.new("RGB", (48, 36), (100 + number % 3, 120 + number // 3 % 3, 140 + number // 9))


def write_task(path, photos=20, first=0):
    """Eight questions a photo for the planted model, half of which it refuses."""
    with path.open("w", newline="") as file:
        rows = csv.writer(file)
        rows.writerow(["image", "question", "answer"])
        for number in range(first, first + photos):
            photo(number).save(path.with_name(f"{number}.png"))
            for size, colour, animal in itertools.product(
                ("big", "-"), ("red", "-"), ("dog", "cat")
            ):
                answer = "yes" if animal == "dog" else "no"
                rows.writerow([f"{number}.png", f"A {size} {colour} {animal}?", answer])
    return path
