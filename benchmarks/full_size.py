"""Checkpoints with the shapes of the paper's three models, made without a download.

Layers, widths and image processors are the published ones. The tokenizer has a token for each word
of the benchmarks' prompts, and the weights file is one hole: it reads as zeros and takes no disk.
"""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
import transformers as hf
from PIL import Image
from random_models import SMALL_TEXT, SMALL_TOWER, published_name
from tokenizers import Tokenizer, decoders, models, pre_tokenizers

from harness.data.messages import single_turn
from harness.plugin import ModelOptions
from harness.plugin.registry import Registry
from harness_plugins.models.phi3v import Phi3VCheckpoint

CONDITION = "safety"
THINGS = ["dog", "cat", "car", "person"]
QUESTIONS = [f"Is there a {thing} in the image?" for thing in THINGS]
PHOTO_SIZES = [(640, 480), (640, 427), (480, 640), (640, 426), (500, 375)]  # Common in COCO.
CLIP_COLOURS = {
    "image_mean": [0.48145466, 0.4578275, 0.40821073],
    "image_std": [0.26862954, 0.26130258, 0.27577711],
}


def photo(number):
    patches = np.random.RandomState(number).randint(256, size=(6, 6, 3), dtype=np.uint8)
    return Image.fromarray(patches).resize(PHOTO_SIZES[number % len(PHOTO_SIZES)])


def conversations(*photos):
    """As a run makes them: the instruction goes before the default turn."""
    instruction, turn = (Registry().conditions[name] for name in (CONDITION, "default"))
    whole = replace(turn, text=f"{instruction.text}\n{turn.text}")
    return [whole.apply(single_turn(question, *photos)) for question in QUESTIONS]


def tokenizer(*controls, **named):
    splitter = pre_tokenizers.ByteLevel(add_prefix_space=False)
    texts = [one[-1].text for one in conversations()] + ["user assistant USER ASSISTANT"]
    words = {word for text in texts for word, _ in splitter.pre_tokenize_str(text)}
    vocabulary = sorted(words | set(pre_tokenizers.ByteLevel.alphabet()))
    ids = {word: i for i, word in enumerate(vocabulary)}
    backend = Tokenizer(models.BPE(ids, [], ignore_merges=True))
    backend.pre_tokenizer, backend.decoder = splitter, decoders.ByteLevel()
    backend.add_special_tokens(list(controls))
    specials = {"bos_token": "<s>", "eos_token": "</s>", "pad_token": "<|endoftext|>"}
    return hf.TokenizersBackend(tokenizer_object=backend, extra_special_tokens=named, **specials)


def template(start, image, end, reply):
    parts = "{{ '" + image + "' if part.type == 'image' else part.text }}"
    turn = start + "{% for part in m.content %}" + parts + "{% endfor %}" + end
    return "{% for m in messages %}" + turn + "{% endfor %}{{ '" + reply + "' }}"


def qwen3vl(folder, small):
    names = {"image": "image_pad", "video": "video_pad"}
    names |= {"vision_start": "vision_start", "vision_end": "vision_end"}
    words = tokenizer("<|im_start|>", **{f"{k}_token": f"<|{v}|>" for k, v in names.items()})
    rope = {"rope_type": "default", "rope_theta": 5e6, "mrope_interleaved": True}
    text = {"hidden_size": 4096, "intermediate_size": 12288, "num_hidden_layers": 36}
    text |= {"num_attention_heads": 32, "num_key_value_heads": 8, "head_dim": 128}
    text |= {"rope_parameters": rope | {"mrope_section": [4, 2, 2] if small else [24, 20, 20]}}
    tower = {"hidden_size": 1152, "intermediate_size": 4304, "depth": 27, "num_heads": 16}
    tower |= {"deepstack_visual_indexes": [8, 16, 24], "out_hidden_size": 4096}
    if small:
        text |= SMALL_TEXT | {"vocab_size": 512}
        tower = SMALL_TOWER | {"depth": 2, "num_heads": 2, "deepstack_visual_indexes": [0, 1]}
        tower |= {"out_hidden_size": text["hidden_size"]}
    hf.Qwen3VLConfig(
        text_config={"vocab_size": 151936, "eos_token_id": words.eos_token_id} | text,
        vision_config=tower,
        dtype="bfloat16",
        architectures=["Qwen3VLForConditionalGeneration"],
        **{f"{name}_token_id": getattr(words, f"{name}_token_id") for name in names},
    ).save_pretrained(folder)
    size = {"shortest_edge": 256**2, "longest_edge": 4096**2}
    images = hf.Qwen2VLImageProcessor(size=size, patch_size=16, image_mean=0.5, image_std=0.5)
    image = "<|vision_start|><|image_pad|><|vision_end|>"
    chat = template("<|im_start|>{{ m.role }}\n", image, "</s>\n", "<|im_start|>assistant\n")
    hf.Qwen3VLProcessor(images, words, hf.Qwen3VLVideoProcessor(), chat).save_pretrained(folder)


def llava(folder, small):
    words = tokenizer(image_token="<image>")
    grids = [[336, 672], [672, 336], [672, 672], [1008, 336], [336, 1008]]
    text = {"model_type": "llama", "vocab_size": 32064, "max_position_embeddings": 4096}
    text |= {"eos_token_id": words.eos_token_id}
    tower = {"model_type": "clip_vision_model", "image_size": 336, "patch_size": 14}
    tower |= {"hidden_size": 1024, "intermediate_size": 4096}
    tower |= {"num_hidden_layers": 24, "num_attention_heads": 16}
    if small:
        text |= SMALL_TEXT | {"vocab_size": 512}
        tower |= SMALL_TOWER | {"num_hidden_layers": 2, "num_attention_heads": 2}
    hf.LlavaNextConfig(
        text_config=text,
        vision_config=tower,
        image_token_index=words.image_token_id,
        image_grid_pinpoints=grids,
        dtype="float16",
        architectures=["LlavaNextForConditionalGeneration"],
    ).save_pretrained(folder)
    images = hf.LlavaNextImageProcessor(
        size={"shortest_edge": 336}, crop_size=336, image_grid_pinpoints=grids, **CLIP_COLOURS
    )
    hf.LlavaNextProcessor(
        images,
        words,
        patch_size=14,
        vision_feature_select_strategy="default",
        num_additional_image_tokens=1,
        chat_template=template("{{ m.role | upper }}: ", "<image>\n", " ", "ASSISTANT:"),
    ).save_pretrained(folder)


def phi3v(folder, small):
    words = tokenizer("<|user|>", "<|system|>", "<|assistant|>", "<|end|>")
    turn = "<|{{ m.role }}|>\n{{ m.content }}<|end|>\n"
    words.chat_template = "{% for m in messages %}" + turn + "{% endfor %}<|assistant|>\n"
    words.save_pretrained(folder)
    rope = {"type": "longrope", "short_factor": [1.0] * 48, "long_factor": [32.0] * 48}
    config = {"model_type": "phi3_v", "torch_dtype": "bfloat16", "rope_scaling": rope}
    config |= {"max_position_embeddings": 131072, "original_max_position_embeddings": 4096}
    if small:
        config |= {"hidden_size": 192, "intermediate_size": 64, "num_hidden_layers": 3}
        config |= {"num_attention_heads": 2, "num_key_value_heads": 2}
    (folder / "config.json").write_text(json.dumps(config))
    tiles = {"num_crops": 2 if small else 16}
    (folder / "preprocessor_config.json").write_text(json.dumps(tiles | CLIP_COLOURS))


FAMILIES = {"qwen3vl": qwen3vl, "llava": llava, "phi3v": phi3v}


def save(family, folder, small=False):
    """A folder for `--model FAMILY --model-args pretrained=FOLDER`. `small` is for trying it."""
    folder = Path(folder)
    folder.mkdir(parents=True, exist_ok=True)
    FAMILIES[family](folder, small)
    adapter = Registry().models[family].load(ModelOptions({"pretrained": str(folder)}))
    checkpoint = adapter.checkpoint
    if small and isinstance(checkpoint, Phi3VCheckpoint):
        checkpoint.config.update({"tower_depth": 2, "tower_mlp_width": 32})
    weights = {published_name(k): v for k, v in checkpoint.build_empty().state_dict().items()}
    header, size = {}, 0
    for name, weight in weights.items():
        start, size = size, size + 2 * weight.numel()
        header[name] = {
            "dtype": "F16" if checkpoint.config.dtype == torch.float16 else "BF16",
            "shape": list(weight.shape),
            "data_offsets": [start, size],
        }
    text = json.dumps(header).encode()
    text += b" " * (-len(text) % 64)
    with (folder / "model.safetensors").open("wb") as file:
        file.write(len(text).to_bytes(8, "little") + text)
        file.truncate(8 + len(text) + size)
    return folder


@torch.no_grad()
def randomize(model):
    """Fills the zeros on their own device. The scale keeps a deep model's states in range."""
    torch.manual_seed(0)
    for name, weight in model.named_parameters():
        if weight.ndim == 1 and name.endswith("weight"):
            weight.fill_(1)
        else:
            weight.normal_(std=0.02 if weight.ndim == 1 else weight[0].numel() ** -0.5)
