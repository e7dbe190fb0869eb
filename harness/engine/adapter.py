"""The contract between the engine and a model family.

The defaults suit a transformers model that writes its image features over image tokens and runs a
causal decoder. A family overrides the few methods in which it differs.
"""

import copy
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import Any, ClassVar, Self

import torch
from PIL.Image import Image
from torch import Tensor, nn

from harness.data.messages import Message
from harness.engine.checkpoint import Checkpoint
from harness.engine.hardware import send
from harness.errors import InputError
from harness.requests import ModelOptions

TEXT_INPUTS = ("input_ids", "attention_mask", "token_type_ids", "mm_token_type_ids")
OWN_TEMPLATE_KWARGS = {"messages", "add_generation_prompt", "continue_final_message"}


@dataclass(frozen=True)
class Pixels:
    """A photo after the processor."""

    tensors: dict[str, Tensor]
    """The arguments of the model's `get_image_features`."""
    placeholder: str
    """The text that the template's one image token expands to."""


class Adapter:
    pretrained: ClassVar[str | None] = None
    """The checkpoint to load unless the user names another."""
    model_types: ClassVar[tuple[str, ...]] = ()
    """If given, a checkpoint with another `model_type` is refused."""
    checkpoint_class: ClassVar[type[Checkpoint]] = Checkpoint
    must_share: ClassVar[bool] = True
    """Whether `harness check` fails when the model has to run on the plain path."""
    encodes_in_threads: ClassVar[bool] = False
    """Whether `encode` may run in two threads at once, which is faster on a CPU."""
    host_inputs: ClassVar[tuple[str, ...]] = ()
    """Sizes that the vision tower only reads. On a GPU each reading would make the host wait."""
    rope_functions: ClassVar[tuple[str, ...]] = ()
    """Functions in the model's source files that apply Llama's RoPE. A GPU gets a faster one."""

    def __init_subclass__(cls) -> None:
        """A subclass's own encoding gets one photo at a time, unless it says otherwise."""
        own = vars(cls).keys()
        if own & {"preprocess", "encode", "vision_outputs"}:
            for name in {"encode_together", "encodes_in_threads"} - own:
                setattr(cls, name, vars(Adapter)[name])

    def __init__(self, checkpoint: Checkpoint) -> None:
        self.checkpoint = checkpoint
        self.config = checkpoint.config
        if self.model_types and self.config.model_type not in self.model_types:
            raise InputError(
                f"{checkpoint.name} is of the type {self.config.model_type}, not "
                f"{' or '.join(self.model_types)}. Try --model hf."
            )
        self.processor = checkpoint.processor
        self.tokenizer = self.processor.tokenizer
        self._check_template_kwargs()

    @classmethod
    def load(cls, options: ModelOptions) -> Self:
        return cls(cls.checkpoint_class(options, cls.pretrained))

    def with_own_processor(self) -> Self:
        """A copy for another thread. A tokenizer keeps the padding of its last call as state."""
        twin = copy.copy(self)
        twin.processor, twin.tokenizer = copy.deepcopy((self.processor, self.tokenizer))
        return twin

    # The model's parts.

    @property
    def model(self) -> Any:
        return self.checkpoint.model

    @property
    def decoder(self) -> Any:
        """The text model, with `layers`, `norm` and `rotary_emb`."""
        return self.model.get_decoder()

    @cached_property
    def blocks(self) -> Sequence[nn.Module]:
        return blocks_of(self.decoder)

    def logits(self, hidden: Tensor) -> Tensor:
        """Any block's output `[..., width]` through the final norm and the head."""
        normed = self.decoder.norm(hidden.to(self.decoder.norm.weight.device))
        logits: Tensor = self.model.get_output_embeddings()(normed)
        scale, cap = self.logit_scale_and_cap
        if scale != 1:
            logits = logits * scale
        return (logits / cap).tanh() * cap if cap else logits

    @cached_property
    def logit_scale_and_cap(self) -> tuple[float, float | None]:
        """What `forward` does to the head's output, found by passing it two known logits.

        Configs do not tell: each family names these its own way, and some ignore their own.
        """
        model, small, huge = self.model, 2**-20, 2.0**60
        known = torch.tensor([[[small, huge]]], device=model.device)
        token = torch.zeros(1, 1, dtype=torch.long, device=model.device)
        head = model.get_output_embeddings()
        with torch.inference_mode(), head.register_forward_hook(lambda *_: known):
            low, high = model(input_ids=token, use_cache=False).logits.flatten().tolist()
        return round(low / small, 6), high if high < huge**0.5 else None

    @property
    def stop_tokens(self) -> list[int]:
        stops = self.model.generation_config.eos_token_id or self.tokenizer.eos_token_id
        return [stops] if isinstance(stops, int) else list(stops)

    @property
    def context(self) -> int:
        """The most tokens that a prompt and its reply may have."""
        return int(getattr(self.config.get_text_config(), "max_position_embeddings", 2**20))

    @property
    def shareable_length(self) -> int:
        """Past this length a window hides keys or RoPE rescales them, so they cannot be shared."""
        text = self.config.get_text_config()
        rope = getattr(text, "rope_parameters", None) or {}
        rescales = rope.get("rope_type") == "longrope"
        limits = (
            getattr(text, "sliding_window", None),
            getattr(text, "attention_chunk_size", None),
            rope["original_max_position_embeddings"] if rescales else None,
        )
        return min([self.context, *filter(None, limits)])

    # The plain path, which is the model's own pipeline.

    def render_chat(self, turns: Sequence[Message], ask_for_reply: bool = True) -> str:
        # Always lists of parts: some templates silently drop a plain string.
        messages = [
            {"role": turn.role, "content": turn.content(lambda _: {"type": "image"})}
            for turn in turns
        ]
        rendered = self.processor.apply_chat_template(
            messages,
            add_generation_prompt=ask_for_reply,
            continue_final_message=not ask_for_reply,
            **self.checkpoint.chat_template_kwargs,
        )
        return str(rendered)

    def inputs(self, images: Sequence[Image], text: str, **extra: Any) -> Any:
        """The arguments of the model's `forward` for one rendered prompt."""
        return self.processor(
            images=[list(images)] if images else None,
            text=[text],
            add_special_tokens=self._needs_special_tokens(text),
            return_tensors="pt",
            **extra,
        )

    def for_model(self, inputs: Mapping[str, Tensor]) -> dict[str, Tensor]:
        """On the model's device, and pixels in its dtype."""
        device, dtype = self.model.device, self.model.dtype
        return {
            name: send(value, device, dtype if value.is_floating_point() else None)
            for name, value in inputs.items()
        }

    # The shared path, which takes that pipeline apart.

    def preprocess(self, image: Image) -> Pixels:
        inputs = self.inputs(
            [image], self.processor.image_token, return_text_replacement_offsets=True
        )
        [[expansion]] = inputs.pop("text_replacement_offsets")
        tensors = {name: value for name, value in inputs.items() if name not in TEXT_INPUTS}
        return Pixels(tensors, expansion["replacement"])

    def tokenize(self, texts: Sequence[str], photos: Sequence[Pixels]) -> list[list[int]]:
        """Whole prompts, because tokenizing pieces would move the boundaries."""
        if photos:
            placeholders = [*(pixels.placeholder for pixels in photos), ""]
            pieces = (text.split(self.processor.image_token) for text in texts)
            texts = ["".join(chain(*zip(some, placeholders, strict=True))) for some in pieces]
        special = self._needs_special_tokens(texts[0])
        return list(self.tokenizer(list(texts), add_special_tokens=special)["input_ids"])

    def encode(self, pixels: Pixels) -> Tensor:
        """A photo's features, with one row for each image token."""
        features = self.vision_outputs(pixels).pooler_output
        return torch.cat([part.flatten(end_dim=-2) for part in features])

    def encode_together(self, photos: Sequence[Pixels]) -> Tensor:
        """Each photo's `encode` after the last's. A GPU gains if they pass the tower at once."""
        return torch.cat([self.encode(pixels) for pixels in photos])

    def vision_outputs(self, pixels: Pixels, **extra: Any) -> Any:
        moved = {k: v for k, v in pixels.tensors.items() if k not in self.host_inputs}
        inputs = pixels.tensors | self.for_model(moved) | extra
        return self.model.get_image_features(**inputs, return_dict=True)

    def joined(self, photos: Sequence[Pixels], dim: int = 0) -> Pixels:
        """Several photos as one, with the tensors joined on the device where they will be used."""
        tensors = {}
        for name in photos[0].tensors:
            parts = [pixels.tensors[name] for pixels in photos]
            if name not in self.host_inputs:
                parts = [self.for_model({name: part})[name] for part in parts]
            tensors[name] = torch.cat(parts, dim)
        return Pixels(tensors, "".join(pixels.placeholder for pixels in photos))

    def positions(self, ids: Tensor, photos: Sequence[Pixels]) -> Tensor:
        """The decoder's `position_ids` for one prompt `[length]`, as `[..., 1, length]`."""
        return torch.arange(len(ids))[None]

    def embed(self, ids: Tensor, is_image: Tensor, features: Tensor | None) -> dict[str, Any]:
        """The decoder's arguments for `ids` `[1, tokens]`, with `features` at `is_image`."""
        embeds = self.decoder.get_input_embeddings()(ids)
        if features is not None:
            embeds = embeds.masked_scatter(
                is_image[..., None].to(embeds.device), features.to(embeds)
            )
        return {"inputs_embeds": embeds}

    def _check_template_kwargs(self) -> None:
        """A template ignores a name that it does not know, and the model would think on."""
        for name in self.checkpoint.chat_template_kwargs:
            source = getattr(self.processor, "chat_template", None) or self.tokenizer.chat_template
            if name not in set(re.findall(r"\w+", str(source))) - OWN_TEMPLATE_KWARGS:
                raise InputError(
                    f"The chat template of {self.checkpoint.title} takes no {name!r}. "
                    "Remove it from chat_template_kwargs."
                )

    def _needs_special_tokens(self, text: str) -> bool:
        bos = self.tokenizer.bos_token
        return not (bos and text.startswith(bos))


def blocks_of(decoder: Any) -> Sequence[nn.Module]:
    if not hasattr(decoder, "layers"):
        raise InputError(
            f"{type(decoder).__name__} has no `layers`, so it cannot be read or steered. "
            "Write an adapter that names its blocks."
        )
    return list(decoder.layers)
