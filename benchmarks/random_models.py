"""Random-weight models with the published configurations and processors, small or at full size."""

import json
from pathlib import Path

import torch
import transformers as hf
from safetensors.torch import save_file

from harness.plugin import ModelOptions
from harness_plugins.models.phi3v import Phi3VCheckpoint
from harness_plugins.models.phi3v_model import Phi3Vision

FOLDERS = {
    "qwen3vl": "Qwen3-VL-8B-Instruct",
    "llava": "llava-v1.6-vicuna-7b-hf",
    "phi3v": "Phi-3-vision-128k-instruct",
}
SMALL_TEXT = {
    "hidden_size": 64,
    "intermediate_size": 96,
    "num_hidden_layers": 4,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "head_dim": 16,
}
SMALL_TOWER = {"hidden_size": 32, "intermediate_size": 48}


def draw_weights(model):
    """Values for a model on the meta device, cut from one pool: billions take too long to draw.

    They are larger than transformers' own, under which attention is nearly uniform and wrong
    positions would go unseen.
    """
    torch.manual_seed(0)
    pool = torch.randn(2**20 + 7)
    weights = {}
    for name, empty in model.state_dict().items():
        if empty.ndim == 1:
            scale = 0.1
        else:
            fan_in = 1 if "embed_tokens.weight" in name else empty[0].numel()
            scale = (2 if "q_proj" in name or "qkv" in name else 1) * fan_in**-0.5
        is_gain = empty.ndim == 1 and name.endswith("weight")
        noise = pool.roll(int(torch.randint(len(pool), ())))[: empty.numel()]
        values = (is_gain + scale * noise).to(empty.dtype).repeat(-(-empty.numel() // len(pool)))
        weights[name] = values[: empty.numel()].view(empty.shape)
    return weights


def build(config, dtype=torch.float32):
    with torch.device("meta"):
        empty = hf.AutoModelForImageTextToText.from_config(config, dtype=dtype)
    weights = draw_weights(empty)
    return type(empty).from_pretrained(None, config=config, state_dict=weights, dtype=dtype)


def qwen3vl(checkpoints, small=True, **text):
    folder = Path(checkpoints, FOLDERS["qwen3vl"])
    config = hf.AutoConfig.from_pretrained(folder)
    if small:
        if not text:
            text = SMALL_TEXT
            config.text_config.rope_parameters["mrope_section"] = [4, 2, 2]
        config.text_config.update(text)
        tower = {"depth": 3, "num_heads": 2, "deepstack_visual_indexes": [0, 1, 2]}
        width = {"out_hidden_size": config.text_config.hidden_size}
        config.vision_config.update(SMALL_TOWER | tower | width)
    generation = hf.GenerationConfig.from_pretrained(folder)
    return config, hf.AutoProcessor.from_pretrained(folder), generation


def llava(checkpoints, small=True):
    folder = Path(checkpoints, FOLDERS["llava"])
    config = hf.AutoConfig.from_pretrained(folder)
    if small:
        config.text_config.update(SMALL_TEXT)
        config.vision_config.update(
            SMALL_TOWER | {"num_hidden_layers": 2, "num_attention_heads": 2}
        )
    # Phi's is a Llama tokenizer too.
    tokenizer = hf.TokenizersBackend(
        tokenizer_file=str(Path(checkpoints, FOLDERS["phi3v"], "tokenizer.json")),
        bos_token="<s>",
        eos_token="</s>",
        extra_special_tokens={"image_token": "<image>"},
    )
    config.image_token_index = tokenizer.image_token_id
    processor = hf.LlavaNextProcessor(
        hf.AutoImageProcessor.from_pretrained(folder),
        tokenizer,
        patch_size=14,
        vision_feature_select_strategy="default",
        num_additional_image_tokens=1,
        chat_template=(folder / "chat_template.jinja").read_text(),
    )
    return config, processor, hf.GenerationConfig.from_pretrained(folder)


def save(parts, folder, dtype=torch.float32):
    config, processor, generation = parts
    model = build(config, dtype)
    model.generation_config = generation or model.generation_config
    model.save_pretrained(folder)
    processor.save_pretrained(folder)
    return folder


def phi3v_config(checkpoints):
    folder = Path(checkpoints, FOLDERS["phi3v"])
    return Phi3VCheckpoint(ModelOptions({"pretrained": str(folder)})).config


def save_named(name, checkpoints, folder, small):
    """A checkpoint folder for `--model NAME --model-args pretrained=FOLDER`."""
    if name != "phi3v":
        parts = {"qwen3vl": qwen3vl, "llava": llava}[name](checkpoints, small)
        return save(parts, folder, torch.float32 if small else parts[0].dtype or torch.bfloat16)
    published = Path(checkpoints, FOLDERS[name])
    config, settings = (
        phi3v_config(checkpoints),
        json.loads((published / "config.json").read_text()),
    )
    if small:
        cut = {"hidden_size": 192, "intermediate_size": 64, "num_hidden_layers": 3}
        cut |= {"num_attention_heads": 2, "num_key_value_heads": 2}
        settings |= cut
        config.update(cut | {"tower_depth": 2, "tower_mlp_width": 32})
    with torch.device("meta"):
        model = Phi3Vision._from_config(config, dtype=torch.bfloat16)
    folder.mkdir(parents=True, exist_ok=True)
    for file in published.glob("*.json"):
        if "index" not in file.name:
            (folder / file.name).write_bytes(file.read_bytes())
    (folder / "config.json").write_text(json.dumps(settings))
    weights = {published_name(key): value for key, value in draw_weights(model).items()}
    save_file(weights, folder / "model.safetensors", metadata={"format": "pt"})
    return folder


def published_name(name):
    """transformers drops CLIP's `vision_model.` prefix as it loads."""
    return name.replace("img_processor.", "img_processor.vision_model.")
